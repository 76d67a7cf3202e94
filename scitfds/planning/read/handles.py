"""A table that stays open, and gives any rows, columns and regions."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.errors import UsageError
from scitfds.formats.direct.layouts import RowExtents
from scitfds.formats.parts import ColumnValues
from scitfds.formats.stamps import Stamp, check_unchanged
from scitfds.formats.tables import Chunking, Table
from scitfds.planning.read.columns import Regions
from scitfds.planning.read.readers import Layouts, Readers
from scitfds.planning.read.tables import (
    BaseTable,
    chunking_of,
    locate_in,
    origin_of,
    shapes_of,
    take_from,
)
from scitfds.support.nests import KeyPath, flatten, joined
from scitfds.support.types import Region


class ChunkIndex(NamedTuple):
    """Where the values of a table's arrays lie. It pickles."""

    stamps: Sequence[Stamp]
    layouts: Layouts


class OpenTable:
    """Safe on many threads at once, and in a forked process. Columns go by their paths."""

    def __init__(self, table: Table, index: ChunkIndex | None) -> None:
        self.table, self.fields = table, flatten(table.fields)
        self._readers = Readers(index.layouts if index and index.stamps == table.stamps else None)
        weakref.finalize(self, self._readers.close).atexit = False

    def __enter__(self) -> OpenTable:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its files. A later read opens them again."""
        self._readers.close()

    def take(
        self,
        rows: np.ndarray,
        columns: Iterable[KeyPath] | None = None,
        regions: Mapping[KeyPath, Region] | None = None,
    ) -> dict[KeyPath, ColumnValues]:
        """`rows` are in any order, and may repeat. A region has a corner for each of them.

        A column is one array if its shape is fixed or cut to a fixed one. Any other may be a list.
        """
        rows, names = np.asarray(rows, np.int64), list(self.fields if columns is None else columns)
        if len(rows) and not (rows.min() >= 0 and rows.max() < self.table.num_rows):
            raise IndexError(f"{self.table.path} has only {self.table.num_rows:,} rows")
        cuts = {n: self._checked(n, r, len(rows)) for n, r in (regions or {}).items() if n in names}
        with self._vouched():
            found = take_from(self.table, self._readers, rows, names, cuts) if len(rows) else {}
        return {name: self._stacked(name, found.get(name, []), cuts) for name in names}

    def shapes(self, column: KeyPath) -> np.ndarray:
        """Of each row, as (rows, axes). Values are read only where no header tells it."""
        with self._vouched():
            return shapes_of(self.table, self._readers, column)

    def chunking(self, column: KeyPath) -> Chunking:
        with self._vouched():
            return chunking_of(self.table, self._readers, column)

    def chunk_bytes(self, column: KeyPath) -> np.ndarray:
        """What each run of `chunking` takes once it is decoded, with a pointer for each text."""
        edges, field = self.chunking(column).edges, self.fields[column]
        if None not in field.shape or not len(edges):
            return np.diff(edges) * math.prod(n or 0 for n in field.shape) * field.dtype.itemsize
        ends = np.append(0, self.shapes(column).prod(1).cumsum())
        return np.diff(ends[edges]) * field.dtype.itemsize

    def extents(self, column: KeyPath) -> RowExtents | None:
        """None unless each row lies in a file as it is, but for its byte order."""
        table, name = origin_of(self.table, column)
        with self._vouched():
            return table.extents(self._readers, name) if isinstance(table, BaseTable) else None

    def index(self) -> ChunkIndex:
        """To be given to `open_table`, which then need not ask the format's library again."""
        with self._vouched(), self._readers.session():
            for column in self.fields:
                locate_in(self.table, self._readers, column)
        return ChunkIndex(self.table.stamps, {**self._readers.layouts})

    def check(self) -> None:
        """Raises if a file has changed. For whoever has read by `extents`."""
        check_unchanged(self.table.stamps)

    @contextlib.contextmanager
    def _vouched(self) -> Iterator[None]:
        try:
            yield
        finally:  # a change is also the better account of any failure
            self.check()

    def _checked(self, name: KeyPath, region: Region, count: int) -> Region:
        rank = len(self.fields[name].shape)
        axes = tuple(axis % rank for axis in region.axes if -rank <= axis < rank)
        corners = np.asarray(region.corners, np.int64)
        if len(set(axes)) < len(region.axes) or min(region.shape, default=0) < 0:
            raise UsageError(f"'{joined(name)}' has no {region.shape} along {region.axes}.")
        if corners.shape != (count, len(region.shape)) or len(axes) != len(region.shape):
            raise ValueError(f"corners of shape {corners.shape} do not fit the rows and the axes")
        return Region(axes, corners, tuple(region.shape))

    def _stacked(self, name: KeyPath, column: ColumnValues, regions: Regions) -> ColumnValues:
        if isinstance(column, np.ndarray):
            return column
        field, region = self.fields[name], regions.get(name)
        lengths = dict(zip(region.axes, region.shape, strict=True)) if region else {}
        shape = [lengths.get(axis, length) for axis, length in enumerate(field.shape)]
        if None in shape:
            return column
        stack = np.empty([len(column), *(length or 0 for length in shape)], field.dtype)
        for place, row in enumerate(column):
            stack[place, ...] = row
        return stack


def open_table(table: Table, index: ChunkIndex | None = None) -> OpenTable:
    """Opens no file yet. An `index` of other files, or of older ones, is passed over."""
    return OpenTable(table, index)
