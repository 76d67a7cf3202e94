"""Tables that add columns to another: of its file, its group or its sequence."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.formats.blocks import BLOCK_BYTES
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import BY_ROW, Chunking, Table, flat_blocks
from scitfds.planning.read.columns import BlockColumns, Regions, count_rows, cut, taken
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.tables import (
    BaseTable,
    Fields,
    Origin,
    chunking_of,
    gathered,
    largest_example,
    least_bytes,
    locate_in,
    narrowed,
    shapes_of,
    take_from,
)
from scitfds.support import nests
from scitfds.support.nests import KeyPath


class Extended(BaseTable):
    """`added` are worked out from the rows' numbers, or from the column `needs`, or replace it."""

    def __init__(self, table: Table, added: Fields, needs: KeyPath = ()) -> None:
        self._table: Table | None = table
        self._added, self._needs = added, needs
        before = nests.flatten(table.fields)
        fields = [(n, added.get(n, f) if n == needs else f) for n, f in before.items()]
        fields += [item for item in added.items() if item[0] != needs]
        step = max(1, BLOCK_BYTES // max(1, least_bytes(added)))
        ranges = [(n, min(n + step, b)) for a, b in table.ranges() for n in range(a, b, step)]
        super().__init__(table.path, fields, ranges, table.stamps)
        self.example_bytes = largest_example(table)

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        raise NotImplementedError

    def origin(self, name: KeyPath) -> Origin | None:
        return (self._table, name) if self._table and name not in self._added else None

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        block: BlockColumns = {}
        if self._table and self._needs:
            block = take_from(self._table, readers, rows, [self._needs], {})
        columns = self._columns(block, rows)
        return {name: cut(columns[name], regions.get(name)) for name in names}

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        if self._table and self._needs:
            return chunking_of(self._table, readers, self._needs)
        return BY_ROW

    def locate(self, readers: Readers, name: KeyPath) -> None:
        if self._table and self._needs:
            locate_in(self._table, readers, self._needs)

    def narrowed(self, name: KeyPath) -> Table:
        if self._table is None:
            return self
        if name not in self._added:
            return narrowed(self._table, name)
        narrow = copy.copy(self)
        narrow._table = narrowed(self._table, self._needs) if self._needs else None
        return narrow

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[ColumnValues]]:
        for first, last in self._ranges_within(start, stop):
            for block in flat_blocks(self._table, first, last) if self._table else [{}]:
                reached = first + count_rows(block) if block else last
                if reached > first:
                    yield nests.nest({**block, **self._columns(block, np.arange(first, reached))})
                first = reached
                del block  # before the next one is read


class Repeated(Extended):
    """Row n of `whole` goes with each row from `starts[n]` to the next start."""

    def __init__(self, table: Table, whole: Table, starts: np.ndarray) -> None:
        super().__init__(table, nests.flatten(whole.fields))
        self.whole, self._starts = whole, starts
        self.stamps = tuple(dict.fromkeys([*self.stamps, *whole.stamps]))
        self.example_bytes = max(self.example_bytes, largest_example(whole))

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        return take_from(self.whole, readers, runs_at(self._starts, rows), names, regions)

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray:
        return shapes_of(self.whole, readers, name)[runs_of(self._starts, 0, self.num_rows)]

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        edges = np.append(self._starts, self.num_rows)
        return chunking_of(self.whole, readers, name).mapped(edges.__getitem__)

    def locate(self, readers: Readers, name: KeyPath) -> None:
        locate_in(self.whole, readers, name)

    def narrowed(self, name: KeyPath) -> Table:
        narrow = super().narrowed(name)
        if isinstance(narrow, Repeated) and name in self._added:
            narrow.whole = narrowed(self.whole, name)
        return narrow

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        runs = runs_at(self._starts, rows)
        columns = gathered(self.whole, int(runs[0]), int(runs[-1]) + 1)
        return {name: taken(column, runs - runs[0]) for name, column in columns.items()}


class Numbered(Extended):
    """Adds each row's sequence, counted from `first`, and its step there."""

    def __init__(
        self, table: Table, names: tuple[KeyPath, KeyPath], starts: np.ndarray, first: int
    ) -> None:
        super().__init__(table, dict.fromkeys(names, Field(np.dtype(np.int64))))
        self._starts, self._first = starts, first

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        runs = runs_at(self._starts, rows)
        counts = runs + self._first, rows - self._starts[runs]
        return dict(zip(self._added, counts, strict=True))


def runs_at(starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row, the last of the `starts` that is not past it."""
    return np.searchsorted(starts, rows, "right") - 1


def runs_of(starts: np.ndarray, first: int, last: int) -> np.ndarray:
    return runs_at(starts, np.arange(first, last))
