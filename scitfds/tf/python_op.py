"""Python inside a tf.data pipeline, made safe for the end of the program.

A TensorFlow thread that asks for the GIL while the interpreter shuts down is killed, and an
iterator that is still alive then waits for it for ever. So exit waits until the pipelines have
filled their buffers and gone quiet.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import numpy as np
import tensorflow as tf

P = ParamSpec("P")
R = TypeVar("R")
_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 20.0

_running: set[int] = set()
_last_call: dict[int, float] = {}  # by process: a forked child has none of our threads


def traced(function: Callable[P, R]) -> Callable[P, R]:
    """Keeps AutoGraph off our code: it is slow, and would bury our errors in its own."""
    return tf.autograph.experimental.do_not_convert(function)


def python_op(
    function: Callable[..., list[np.ndarray]], inputs: Sequence[tf.Tensor], dtypes: list[tf.DType]
) -> list[tf.Tensor]:
    """`tf.numpy_function`. Use this instead in any pipeline that runs in the background."""

    def call(*arrays: np.ndarray) -> list[np.ndarray]:
        _running.add(threading.get_ident())
        try:
            return function(*arrays)
        finally:
            _last_call[os.getpid()] = time.monotonic()
            _running.discard(threading.get_ident())

    return tf.nest.flatten(tf.numpy_function(call, inputs, dtypes))


@atexit.register
def _wait_until_quiet() -> None:
    if os.getpid() not in _last_call:
        return
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (now := time.monotonic()) < deadline:
        if not _running and now - _last_call[os.getpid()] > _PATIENCE_SECONDS / 4:
            return
        spent = time.process_time()
        time.sleep(_POLL_SECONDS)
        idle = time.process_time() - spent < _POLL_SECONDS / 50
        if idle and not _running and _last_call[os.getpid()] < now:
            return
