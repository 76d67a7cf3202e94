"""Reusing large buffers. A fresh one costs a page fault for every page it is filled through."""

import collections
import contextlib
import ctypes
import math
import weakref
from collections.abc import Callable, Iterator

import numpy as np

# TensorFlow takes an array without copying it only at this alignment.
_ALIGNMENT = 64
_MIN_RECYCLED_BYTES = 32 << 10


def _aligned(size: int) -> np.ndarray:
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size]


class _Loan:
    """Owns a buffer on behalf of every array and tensor that views it."""

    def __init__(self, buffer: np.ndarray) -> None:
        self._buffer = buffer
        self.__array_interface__ = buffer.__array_interface__


class BatchBuffers:
    """Output arrays. A buffer comes back only once nothing refers to it, so no batch changes."""

    def __init__(self, spare: int) -> None:
        # By the size of a row, so that a short batch takes a full one's buffer, and adds none.
        self._free: dict[int, collections.deque[np.ndarray]] = collections.defaultdict(
            lambda: collections.deque(maxlen=spare)
        )

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        if size < _MIN_RECYCLED_BYTES or dtype.hasobject:
            return np.empty(shape, dtype)
        free = self._free[size // shape[0]]
        try:
            buffer = free.pop()
        except IndexError:
            buffer = _aligned(size)
        if len(buffer) < size:
            buffer = _aligned(size)
        loan = _Loan(buffer[:size])
        weakref.finalize(loan, free.append, buffer).atexit = False
        return np.asarray(loan).view(dtype).reshape(shape)


class Scratch:
    """Working space for raw records. Not thread-local: TensorFlow's threads forget theirs."""

    def __init__(self) -> None:
        self._free: list[np.ndarray] = []

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Callable[[int], np.ndarray]]:
        try:
            buffer = self._free.pop()
        except IndexError:
            buffer = np.empty(0, np.uint8)

        def at_least(size: int) -> np.ndarray:
            nonlocal buffer
            if len(buffer) < size:
                buffer = np.empty(size + size // 8, np.uint8)
            return buffer

        try:
            yield at_least
        finally:
            self._free.append(buffer)


def address_of(array: np.ndarray) -> int:
    """Several times as fast as `array.ctypes.data`, which counts for a table of many columns."""
    data = array.view(np.uint8).data  # Python's buffers know no bfloat16
    return ctypes.addressof(ctypes.c_char.from_buffer(data)) if array.size else 0
