"""Reusing large buffers. A fresh one costs a page fault for every page it is filled through."""

import collections
import contextlib
import math
import weakref
from collections.abc import Callable, Iterator

import numpy as np

# TensorFlow takes an array without copying it only at this alignment.
_ALIGNMENT = 64
_MIN_RECYCLED_BYTES = 1 << 20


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
        self._free: dict[int, collections.deque[np.ndarray]] = collections.defaultdict(
            lambda: collections.deque(maxlen=spare)
        )

    def empty(self, shape: tuple[int, ...], dtype: np.dtype, recycle: bool = True) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        if size < _MIN_RECYCLED_BYTES:
            return np.empty(shape, dtype)
        if not recycle:
            return _aligned(size).view(dtype).reshape(shape)
        free = self._free[size]
        try:
            buffer = free.pop()
        except IndexError:
            buffer = _aligned(size)
        loan = _Loan(buffer)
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
