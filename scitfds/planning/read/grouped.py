"""Runs of neighbouring rows of a table, each as one row."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.runs import Runs
from scitfds.formats.tables import BY_ROW, Chunking, Table, flat_blocks
from scitfds.planning.read.columns import (
    BlockColumns,
    Regions,
    as_array,
    as_rows,
    chained,
    count_rows,
    cut,
    end_to_end,
)
from scitfds.planning.read.extended import Extended
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.regrouped import Regrouped, row_bytes
from scitfds.planning.read.tables import (
    BaseTable,
    chunking_of,
    least_bytes,
    locate_in,
    narrowed,
    take_from,
)
from scitfds.support.nests import KeyPath, Tree, flatten, joined, nest
from scitfds.support.ragged import offsets_of, spread

_VALUES, _LENGTHS = "values", "lengths"
_LEAST_RANGE_BYTES = 16 << 20


class Grouped(BaseTable):
    """Row n has the rows from `edges[n]` to the next edge. `shared` has one value for each."""

    def __init__(
        self,
        table: Table,
        edges: np.ndarray,
        shared: Mapping[KeyPath, np.ndarray],
        length: int | None = None,
    ) -> None:
        self._table, self._edges, self._before = table, edges, flatten(table.fields)
        self._shared = {name: some for name, some in shared.items() if name in self._before}
        # For each feature but the shared ones, the column that it is made of.
        self._columns: dict[KeyPath, KeyPath] = {}
        fields: list[tuple[KeyPath, Field]] = []
        for name, field in self._before.items():
            if name in shared:
                fields.append((name, Field(field.dtype, (), field.class_names, field.doc)))
            else:
                fields += (own := self._fields_of(table, name, field, length))
                self._columns |= {feature: name for feature, _ in own}
        each = {name: field for name, field in self._before.items() if name not in shared}
        super().__init__(table.path, fields, _ranges_of(table, edges), table.stamps)
        self.example_bytes = least_bytes(each) * int(np.diff(edges).max(initial=0))

    @staticmethod
    def _fields_of(
        table: Table, name: KeyPath, field: Field, length: int | None
    ) -> list[tuple[KeyPath, Field]]:
        """No tensor holds lists of lists, so they become `values` and `lengths`."""
        if None in field.shape[1:]:
            cause = f"'{joined(name)}' is {field.summary}, so its rows cannot form a group"
            raise SourceError(table.path, cause, "Leave it out with --skip, or add --steps.")
        if None not in field.shape:
            return [(name, Field(field.dtype, (length, *field.shape), doc=field.doc))]
        lengths = Field(np.dtype(np.int64), (None,))
        return [((*name, _VALUES), field), ((*name, _LENGTHS), lengths)]

    def _needed(self, names: Sequence[KeyPath]) -> list[KeyPath]:
        return [*dict.fromkeys(self._columns[name] for name in names if name in self._columns)]

    def _folded(self, block: BlockColumns, edges: np.ndarray) -> dict[KeyPath, ColumnValues]:
        found: dict[KeyPath, ColumnValues] = {}
        for name, column in block.items():
            if None not in (field := self._before[name]).shape:
                found[name] = as_rows(
                    as_array(column[: edges[-1]], field.dtype), np.diff(edges)[:, None]
                )
                continue
            lists = end_to_end(column)
            found[(*name, _VALUES)] = Runs(lists.values, lists.edges[edges])
            found[(*name, _LENGTHS)] = Runs(lists.lengths, edges)
        return found

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        found: dict[KeyPath, ColumnValues] = {n: some[rows] for n, some in self._shared.items()}
        if needed := self._needed(names):
            starts = self._edges[rows]
            lengths = self._edges[rows + 1] - starts
            block = take_from(self._table, readers, spread(starts, lengths), needed, {})
            found |= self._folded(block, offsets_of(lengths))
        return {name: cut(found[name], regions.get(name)) for name in names}

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray | None:
        if name != self._columns[name] and name[-1] == _VALUES:
            return None
        inner = np.array(flatten(self.fields)[name].shape[1:], np.int64)
        return np.column_stack([np.diff(self._edges), np.tile(inner, (self.num_rows, 1))])

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        if name in self._shared:
            return BY_ROW
        return chunking_of(self._table, readers, self._columns[name]).mapped(
            self._edges.searchsorted
        )

    def locate(self, readers: Readers, name: KeyPath) -> None:
        if name in self._columns:
            locate_in(self._table, readers, self._columns[name])

    def narrowed(self, name: KeyPath) -> Table:
        narrow = copy.copy(self)
        narrow._columns = {name: self._columns[name]} if name in self._columns else {}
        if narrow._columns:
            narrow._table = narrowed(self._table, self._columns[name])
        return narrow

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        for first, last, found in self._blocks(start, stop) if start < stop else ():
            yield nest({**{n: some[first:last] for n, some in self._shared.items()}, **found})

    def _blocks(self, first: int, stop: int) -> Iterator[tuple[int, int, BlockColumns]]:
        """Groups are given as soon as their last row has been read."""
        if not (needed := self._needed([*self._columns])):
            yield from ((low, high, {}) for low, high in self._ranges_within(first, stop))
            return
        edges, held = self._edges, list[BlockColumns]()
        reached = int(edges[first])
        # Moving the keys would cost as much as moving any other column.
        table = self._table.only(needed) if isinstance(self._table, Regrouped) else self._table
        for block in flat_blocks(table, reached, int(edges[stop])):
            held.append({name: block[name] for name in needed})
            reached += count_rows(held[-1])
            if (last := int(edges.searchsorted(reached, "right")) - 1) > first:
                rows = {name: chained([some[name] for some in held]) for name in needed}
                inside = edges[first : last + 1] - edges[first]
                yield first, last, self._folded(rows, inside)
                first, held = last, [{name: some[inside[-1] :] for name, some in rows.items()}]


def in_windows(table: Table, size: int) -> Grouped:
    """The last gets what is left."""
    for name, field in flatten(table.fields).items():
        if None in field.shape:
            cause = f"'{joined(name)}' varies in length, so its rows cannot form a window"
            raise SourceError(table.path, cause, "Leave it out with --skip.")
    edges = np.append(np.arange(0, table.num_rows, min(size, table.num_rows + 1)), table.num_rows)
    return Grouped(table, edges, {}, None if table.num_rows % size else size)


def _ranges_of(table: Table, edges: np.ndarray) -> list[tuple[int, int]]:
    """Those of `table`, joined where they were short only for the sake of many small examples."""
    cuts = np.unique(np.searchsorted(edges, [0, *(stop for _, stop in table.ranges())]))
    most = max(1, _LEAST_RANGE_BYTES // row_bytes(table))
    cuts = np.union1d(cuts[np.diff(edges[cuts] // most, prepend=-1) > 0], cuts[-1:])
    return list(itertools.pairwise(cuts.tolist()))


class MatrixColumn(Extended):
    """Adds one column of the feature `matrix`, which has a vector in each row."""

    def __init__(self, table: Table, matrix: KeyPath, place: int, name: KeyPath) -> None:
        super().__init__(table, {name: Field(flatten(table.fields)[matrix].dtype)}, needs=matrix)
        self._name, self._place = name, place

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        matrix = as_array(block[self._needs], self._added[self._name].dtype)
        return {self._name: matrix[:, self._place]}
