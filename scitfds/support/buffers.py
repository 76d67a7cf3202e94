"""Reusing large buffers. A fresh one costs a page fault for every page it is filled through."""

import collections
import contextlib
import ctypes
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scitfds.support.machine import usable_cores

# TensorFlow takes an array without copying it only at this alignment.
_ALIGNMENT = 64
_MIN_RECYCLED_BYTES = 32 << 10
_MOST_SLACK = 4


class _Buffer(NamedTuple):
    memory: np.ndarray
    interface: Mapping[str, object]


def _aligned(size: int) -> _Buffer:
    """With room to spare, for values of varying shape. Pages that stay untouched cost nothing."""
    raw = np.empty(size + size // 8 + _ALIGNMENT, np.uint8)
    memory = raw[-raw.ctypes.data % _ALIGNMENT :]
    return _Buffer(memory, memory.__array_interface__)


class _Loan:
    """Owns a buffer on behalf of every array and tensor that views it."""

    __slots__ = ("__array_interface__", "_buffer", "_free")

    def __init__(self, buffer: _Buffer, free: collections.deque[_Buffer]) -> None:
        self._buffer, self._free, self.__array_interface__ = buffer, free, buffer.interface

    def __del__(self) -> None:
        self._free.append(self._buffer)


class BatchBuffers:
    """Output arrays. A buffer comes back only once nothing refers to it, so no batch changes."""

    def __init__(self, spare: int | None = None, arrays: int = 1) -> None:
        """`spare` of one kind are kept. Default: for each of `arrays`, all that are under way."""
        spare = spare or arrays * (2 * usable_cores() + 1)
        # By the size of a row, so that a short batch takes a full one's buffer, and adds none.
        self._free: dict[int, collections.deque[_Buffer]] = collections.defaultdict(
            lambda: collections.deque(maxlen=spare)
        )

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        if size < _MIN_RECYCLED_BYTES or dtype.hasobject:
            return np.empty(shape, dtype)
        free = self._free[size // shape[0]]
        return np.ndarray(shape, dtype, np.asarray(_Loan(_fitting(free, size), free)))


def _fitting(free: collections.deque[_Buffer], size: int) -> _Buffer:
    try:
        for _ in range(len(free)):
            buffer = free.pop()
            if len(buffer.memory) > _MOST_SLACK * size:  # it would go uncounted in the budget
                free.appendleft(buffer)
            elif len(buffer.memory) >= size:
                return buffer
    except IndexError:  # another thread was quicker
        pass
    return _aligned(size)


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


def addresses_of(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([*map(address_of, arrays)], np.int64)
