"""Which items of a long array belong to each row: by a ragged index, or in fixed windows."""

import bisect
import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from scitfds.formats.contents import Array, ArrayReader, along
from scitfds.support.nests import KeyPath

_STEP = 1 << 16


@dataclasses.dataclass(frozen=True)
class IntVector:
    """Integers or flags: an array, a field of a compound, or one column of an array of pairs."""

    array: Array  # with one element
    axis: int = 0
    column: int = 0

    @property
    def name(self) -> KeyPath:
        return (*self.array.name, *self.array.elements[0].path)

    def __len__(self) -> int:
        return self.array.shape[self.axis]

    def _stored(self, reader: ArrayReader, start: int, stop: int) -> np.ndarray:
        (values,) = reader.read(self.array, *along(self.axis, start, min(stop, len(self))))
        return values if values.ndim == 1 else values.take(self.column, 1 - self.axis)

    def read(self, reader: ArrayReader, start: int, stop: int) -> np.ndarray:
        return self._stored(reader, start, stop).astype(np.int64)

    def stored_blocks(self, reader: ArrayReader) -> Iterator[np.ndarray]:
        return (self._stored(reader, start, start + _STEP) for start in range(0, len(self), _STEP))

    def blocks(self, reader: ArrayReader) -> Iterator[np.ndarray]:
        return (block.astype(np.int64) for block in self.stored_blocks(reader))


@dataclasses.dataclass(frozen=True)
class RaggedIndex:
    """Gives each of `total` items to a row."""

    form: str  # what `vector` holds: one of `choices.FORMS`
    vector: IntVector
    total: int
    sums: tuple[int, ...] = ()  # for counts: their running total before each block of the vector
    row_ids: IntVector | None = None  # for ids: each row's own, in rising order

    row_length = None

    @property
    def rows(self) -> int:
        return len(self.row_ids) if self.row_ids else len(self.vector) - (self.form == "bounds")

    def offsets(self, reader: ArrayReader, start: int, stop: int) -> np.ndarray:
        """Where each of the rows begins, and where the last one ends."""
        if self.row_ids:
            return self._offsets_of_ids(reader, self.row_ids.read(reader, start, stop))
        if self.form == "counts":
            block, skipped = divmod(start, _STEP)
            counts = self.vector.read(reader, start - skipped, stop)
            return np.cumsum(np.append(self.sums[block], counts))[skipped:]
        if self.form == "ends":
            ends = self.vector.read(reader, max(start - 1, 0), stop)
            return ends if start else np.append(0, ends)
        starts = self.vector.read(reader, start, stop + 1)
        return starts if len(starts) > stop - start else np.append(starts, self.total)

    def _offsets_of_ids(self, reader: ArrayReader, wanted: np.ndarray) -> np.ndarray:
        """They end in -1 if an item among them matches no row."""

        def id_at(place: int) -> int:
            return self.vector.read(reader, place, place + 1)[0]

        low = bisect.bisect_left(range(self.total), wanted[0], key=id_at)
        high = bisect.bisect_right(range(self.total), wanted[-1], lo=low, key=id_at)
        ids = self.vector.read(reader, low, high)
        matched = np.all(wanted[1:] > wanted[:-1]) and np.isin(ids, wanted).all()
        return np.append(low + np.searchsorted(ids, wanted), high if matched else -1)

    def _all_offsets(self, reader: ArrayReader) -> Iterator[np.ndarray]:
        step = min(_STEP, 16 * _STEP * self.rows // self.total + 1) if self.row_ids else _STEP
        for start in range(0, self.rows, step):
            yield self.offsets(reader, start, min(start + step, self.rows))

    def every_offset(self, reader: ArrayReader) -> np.ndarray:
        return np.concatenate([*(some[:-1] for some in self._all_offsets(reader)), [self.total]])

    def longest_row(self, reader: ArrayReader) -> int:
        return max((int(np.diff(some).max()) for some in self._all_offsets(reader)), default=0)

    def leaves_nothing_out(self, reader: ArrayReader) -> bool:
        reached = 0
        for offsets in self._all_offsets(reader):
            if offsets[0] != reached or offsets[-1] < reached:
                return False
            reached = offsets[-1]
        return reached == self.total

    def agrees_with(self, other: "RaggedIndex", reader: ArrayReader) -> bool:
        pairs = zip(self._all_offsets(reader), other._all_offsets(reader), strict=True)
        return all(itertools.starmap(np.array_equal, pairs))


@dataclasses.dataclass(frozen=True)
class FlagIndex(RaggedIndex):
    """Flags do not tell where a row starts without all that come before, so it holds `edges`."""

    edges: np.ndarray = dataclasses.field(kw_only=True, compare=False)

    @property
    def rows(self) -> int:
        return len(self.edges) - 1

    def offsets(self, reader: ArrayReader, start: int, stop: int) -> np.ndarray:
        return self.edges[start : stop + 1]


@dataclasses.dataclass(frozen=True)
class FixedWindows:
    """Gives each `size` items to one row. The last row gets what is left."""

    size: int
    total: int

    @property
    def rows(self) -> int:
        return -(-self.total // self.size)

    @property
    def row_length(self) -> int | None:
        return None if self.total % self.size else self.size

    def offsets(self, reader: ArrayReader, start: int, stop: int) -> np.ndarray:
        return np.minimum(np.arange(start, stop + 1) * min(self.size, self.total), self.total)

    def every_offset(self, reader: ArrayReader) -> np.ndarray:
        return self.offsets(reader, 0, self.rows)

    def longest_row(self, reader: ArrayReader) -> int:
        return min(self.size, self.total)


RowIndex = RaggedIndex | FixedWindows
