"""Ties: which items of a long array belong to each row, by offsets, counts or ids."""

import bisect
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from scitfds.planning.arrays import Array
from scitfds.support import nests

_STEP = 1 << 16


@dataclasses.dataclass(frozen=True)
class Vector:
    """A run of integers: an array, a field of a compound, or one column of an array of pairs."""

    array: Array  # with one element
    axis: int = 0
    column: int = 0

    @property
    def name(self) -> nests.KeyPath:
        return (*self.array.name, *self.array.elements[0].path)

    def __len__(self) -> int:
        return self.array.shape[self.axis]

    def read(self, file: h5py.File, start: int, stop: int) -> np.ndarray:
        (values,) = self.array.read(file, self.axis, slice(start, stop))
        values = values if values.ndim == 1 else values.take(self.column, 1 - self.axis)
        return values.astype(np.int64)

    def blocks(self, file: h5py.File) -> Iterator[np.ndarray]:
        for start in range(0, len(self), _STEP):
            yield self.read(file, start, min(start + _STEP, len(self)))


def vectors_in(array: Array) -> list[Vector]:
    integers = [element for element in array.elements if element.is_integer and not element.shape]
    axis = 1 if array.ndim == 2 and array.shape[0] == 1 else 0
    width = 1 if array.ndim == 1 else array.shape[1 - axis] if array.ndim == 2 else 0
    return [
        Vector(dataclasses.replace(array, elements=(element,)), axis, column)
        for element in integers
        for column in range(width if width <= 2 and array.count else 0)
    ]


@dataclasses.dataclass(frozen=True)
class Summary:
    """What one pass over a vector showed.

    Attributes:
        sums: The running total before each block and after the last. Empty if the values cannot
            be counts.
    """

    first: int
    last: int
    rising: bool
    sums: tuple[int, ...]


def summarize(file: h5py.File, vector: Vector, most: int) -> Summary:
    """Stops early once the values neither rise nor can add up to `most` or less."""
    first, last, rising, countable, sums = None, 0, True, True, [0]
    for block in vector.blocks(file):
        if first is None:
            first = last = int(block[0])
        rising = rising and block[0] >= last and bool(np.all(block[1:] >= block[:-1]))
        last = int(block[-1])
        sums.append(sums[-1] + int(block.sum()))
        countable = countable and block.min() >= 0 and block.max() <= most and sums[-1] <= most
        if not rising and not countable:
            break
    return Summary(first or 0, last, bool(rising), tuple(sums) if countable else ())


def forms_that_fit(summary: Summary, total: int) -> list[str]:
    """The ways to read a vector that give each of `total` items to exactly one row."""
    rises_from_zero = summary.rising and summary.first == 0
    fits = {
        "bounds": rises_from_zero and summary.last == total,
        "counts": summary.sums[-1:] == (total,),
        "ends": summary.rising and summary.first >= 0 and summary.last == total,
        "starts": rises_from_zero and summary.last <= total,
    }
    return [form for form, fit in fits.items() if fit]


@dataclasses.dataclass(frozen=True)
class Tie:
    """
    Attributes:
        total: The number of items.
        sums: For counts, as in `Summary`.
        keys: For ids: each row's own id, in rising order.
    """

    form: str
    index: Vector
    total: int
    sums: tuple[int, ...] = ()
    keys: Vector | None = None

    length = None  # of one row's items

    @property
    def rows(self) -> int:
        return len(self.keys) if self.keys else len(self.index) - (self.form == "bounds")

    def bounds(self, file: h5py.File, start: int, stop: int) -> np.ndarray:
        """Where each of the rows begins, and where the last one ends."""
        if self.keys:
            return np.append(*self._spans(file, start, stop))[: stop - start + 1]
        if self.form == "counts":
            block, skipped = divmod(start, _STEP)
            counts = self.index.read(file, start - skipped, stop)
            return np.cumsum(np.append(self.sums[block], counts))[skipped:]
        if self.form == "ends":
            ends = self.index.read(file, max(start - 1, 0), stop)
            return ends if start else np.append(0, ends)
        starts = self.index.read(file, start, min(stop + 1, len(self.index)))
        return starts if len(starts) > stop - start else np.append(starts, self.total)

    def _spans(self, file: h5py.File, start: int, stop: int) -> tuple[np.ndarray, int]:
        """Where each row's ids begin, and where the last one's end, or -1 if some match no row."""
        keys: Any = self.keys and self.keys.read(file, start, stop)

        def id_at(place: int) -> int:
            return self.index.read(file, place, place + 1)[0]

        low = bisect.bisect_left(range(self.total), keys[0], key=id_at)
        high = bisect.bisect_right(range(self.total), keys[-1], lo=low, key=id_at)
        ids = self.index.read(file, low, high)
        matched = np.all(keys[1:] > keys[:-1]) and np.isin(ids, keys).all()
        return low + np.searchsorted(ids, keys), high if matched else -1

    def all_bounds(self, file: h5py.File) -> Iterator[np.ndarray]:
        step = _STEP if not self.keys else min(_STEP, 16 * _STEP * self.rows // self.total + 1)
        for start in range(0, self.rows, step):
            yield self.bounds(file, start, min(start + step, self.rows))

    def longest(self, file: h5py.File) -> int:
        return max((int(np.diff(bounds).max()) for bounds in self.all_bounds(file)), default=0)

    def leaves_nothing_out(self, file: h5py.File) -> bool:
        reached = 0
        for bounds in self.all_bounds(file):
            if bounds[0] != reached or bounds[-1] < reached:
                return False
            reached = bounds[-1]
        return reached == self.total

    def agrees_with(self, other: "Tie", file: h5py.File) -> bool:
        pairs = zip(self.all_bounds(file), other.all_bounds(file), strict=True)
        return all(itertools.starmap(np.array_equal, pairs))


@dataclasses.dataclass(frozen=True)
class Every:
    """Ties each `size` items to one row. The last row gets what is left."""

    size: int
    total: int

    @property
    def rows(self) -> int:
        return -(-self.total // self.size)

    @property
    def length(self) -> int | None:
        return None if self.total % self.size else self.size

    def bounds(self, file: h5py.File, start: int, stop: int) -> np.ndarray:
        return np.minimum(np.arange(start, stop + 1) * min(self.size, self.total), self.total)

    def longest(self, file: h5py.File) -> int:
        return min(self.size, self.total)
