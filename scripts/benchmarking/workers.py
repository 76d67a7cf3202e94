"""A process for each core, which fill a ring of batches in shared memory.

That is the best case for a library that holds a lock. Under a PyTorch DataLoader, handing over
large batches costs more than the second core gains.
"""

import contextlib
import itertools
import math
import mmap
import multiprocessing
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection

import numpy as np

from . import files

_SLOTS = 3 * files.THREADS


def filled(
    fill: Callable[[int, np.ndarray], np.ndarray], shape: tuple[int, ...]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each step, the floats that `fill` wrote and what it returned. Valid until the next."""
    memory = mmap.mmap(-1, _SLOTS * math.prod(shape) * 4)
    slots = np.frombuffer(memory, np.float32).reshape(_SLOTS, *shape)
    context, pipes = multiprocessing.get_context("fork"), list[Connection]()

    def work(pipe: Connection) -> None:
        for inherited in pipes:  # or it would outlive its parent
            inherited.close()
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                step = pipe.recv()
                pipe.send(fill(step, slots[step % _SLOTS]))

    for _ in range(files.THREADS):
        ours, theirs = context.Pipe()
        pipes.append(ours)
        context.Process(target=work, args=(theirs,), daemon=True).start()
        theirs.close()
    for step in range(_SLOTS):
        pipes[step % len(pipes)].send(step)
    for step, pipe in enumerate(itertools.cycle(pipes)):
        yield slots[step % _SLOTS], pipe.recv()
        pipe.send(step + _SLOTS)
