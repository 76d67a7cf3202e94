"""Boxes in an array, and the plain way to read many of them: a few at a time, by their bounds."""

import itertools
import math
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from scitfds.formats.contents import Array, ArrayReader

# HDF5's numbers for the filters that the kernels undo.
GZIP, SHUFFLE, FLETCHER = 1, 2, 3
# Reading past this much costs about as much as another call to a format's library.
_NEAR_BYTES = 64 << 10
# So many boxes of one small shape are picked out together.
_MANY_BOXES, _FEW_VALUES = 8, 128


class Boxes(NamedTuple):
    """Their values are given end to end, each box in C order. Both are int64 (boxes, axes)."""

    corners: np.ndarray
    counts: np.ndarray

    def some(self, chosen: np.ndarray | slice) -> "Boxes":
        return Boxes(self.corners[chosen], self.counts[chosen])

    def joined(self) -> "Boxes":
        """One box with the same values, if each follows the one before along the first axis."""
        corners, counts = self
        if len(counts) < 2 or not counts.size:
            return self
        follow = (corners[1:, 0] == corners[:-1, 0] + counts[:-1, 0]).all()
        if not (follow and all((one[:, 1:] == one[0, 1:]).all() for one in self)):
            return self
        return Boxes(corners[:1], np.append(counts[:, 0].sum(), counts[0, 1:])[None])

    def edges(self) -> np.ndarray:
        """Where the values of each start, and where those of the last end."""
        edges = np.zeros(len(self.counts) + 1, np.int64)
        np.multiply.reduce(self.counts, 1).cumsum(out=edges[1:])
        return edges


def one_box(shape: Sequence[int], ranges: Sequence[slice]) -> Boxes | None:
    """None unless `ranges` of the first axes make a box with some values."""
    cuts = [*ranges, *[slice(None)] * (len(shape) - len(ranges))]
    axes = [range(length)[cut] for length, cut in zip(shape, cuts, strict=False)]
    if len(cuts) > len(shape) or any(axis.step != 1 or not axis for axis in axes):
        return None
    return Boxes(*np.array([[[axis.start for axis in axes]], [[*map(len, axes)]]], np.int64))


def grid_of(shape: Sequence[int], chunks: Sequence[int]) -> list[int]:
    return [length and -(-length // chunk) for length, chunk in zip(shape, chunks, strict=True)]


def box_of(values: npt.ArrayLike, start: Sequence[int], stop: Sequence[int]) -> np.ndarray:
    cuts: tuple[slice | EllipsisType, ...] = (*map(slice, start, stop), ...)
    return np.asarray(values)[cuts]


def groups_of(keys: np.ndarray) -> Iterator[np.ndarray]:
    """The places of equal keys, in the order of the keys. A key may be a row of numbers."""
    keys = keys[:, None] if keys.ndim == 1 else keys
    order = np.lexsort(keys.T[::-1]) if keys.size else np.arange(len(keys))
    cuts = np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(1)) + 1
    edges = [0, *cuts.tolist(), len(keys)] if len(keys) else []
    return (order[start:stop] for start, stop in itertools.pairwise(edges))


def no_values(array: Array, count: int) -> list[np.ndarray]:
    """Room for so many of each element."""
    return [np.empty((count, *e.shape), object if e.sequence else e.dtype) for e in array.elements]


def read_plainly(reader: ArrayReader, array: Array, boxes: Boxes) -> list[np.ndarray]:
    """Boxes that start in one chunk, or near each other, are read as one."""
    edges = boxes.edges()
    if len(edges) == 2 and edges[1]:
        (start,), (count,) = boxes
        read = reader.read(array, *map(slice, start.tolist(), (start + count).tolist()))
        return [np.reshape(one, (edges[1], *np.shape(one)[len(count) :])) for one in read]
    flats, filled = no_values(array, edges[-1]), np.flatnonzero(np.diff(edges))
    for group in groups_of(boxes.corners[filled] // _neighbourhood(array)):
        corners, counts = boxes.some(places := filled[group])
        low, high = corners.min(0), (corners + counts).max(0)
        read = reader.read(array, *map(slice, low.tolist(), high.tolist()))
        size = int(counts[0].prod())
        if len(places) >= _MANY_BOXES and size <= _FEW_VALUES and (counts == counts[0]).all():
            targets = edges[places, None] + np.arange(size)
            within = np.indices(counts[0]).reshape(array.ndim, 1, size)
            sources = tuple((corners - low).T[..., None] + within)
            for flat, values in zip(flats, read, strict=True):
                flat[targets] = np.asarray(values)[sources]
            continue
        starts, stops = (corners - low).tolist(), (corners + counts - low).tolist()
        for place, start, stop in zip(places.tolist(), starts, stops, strict=True):
            for flat, values in zip(flats, read, strict=True):
                box = box_of(values, start, stop)
                flat[edges[place] : edges[place + 1]].reshape(box.shape)[...] = box
    return flats


def _neighbourhood(array: Array) -> np.ndarray:
    lengths = list(array.chunks or (1,) * array.ndim)
    item = max(1, sum(element.nbytes for element in array.elements))
    for axis in reversed(range(array.ndim)):
        needed = -(-array.shape[axis] // lengths[axis])
        lengths[axis] *= max(1, min(needed, _NEAR_BYTES // (item * math.prod(lengths))))
    return np.array(lengths, np.int64)
