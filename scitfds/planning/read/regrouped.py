"""Rows of several tables in another order, as one table."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from scitfds.formats import blocks
from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import BY_ROW, Chunking, Reach, Table
from scitfds.planning.read.columns import BlockColumns, Regions, chained, cut, taken
from scitfds.planning.read.extended import runs_at
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.tables import (
    BaseTable,
    chunking_of,
    largest_example,
    least_bytes,
    locate_in,
    narrowed,
    take_from,
    take_plainly,
)
from scitfds.support.nests import KeyPath, Tree, flatten, nest
from scitfds.support.ragged import offsets_of, spread

# For a row's numbers, and for each Python object in it.
_INDEX_BYTES, _OBJECT_BYTES = 24, 64
# Some rows of one table, which do not fall.
_Fetch = Callable[[Table, np.ndarray], BlockColumns]


def stable_order(codes: np.ndarray) -> np.ndarray:
    """As a stable `argsort` of numbers from 0 up. NumPy sorts values several times as fast."""
    bits = len(codes).bit_length()
    if int(codes.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(codes, kind="stable")
    packed = codes << bits
    packed |= np.arange(len(codes))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def _rising(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """With the place of each among them, unless they rise already."""
    if (rows[1:] >= rows[:-1]).all():
        return rows, None
    low, high = rows.min(), rows.max() + 1
    if high - low == len(rows):  # all rows of a span need no sort
        is_wanted, places = np.zeros(len(rows), bool), rows - low
        is_wanted[places] = True
        if is_wanted.all():
            return np.arange(low, high), places
    places = np.empty_like(order := stable_order(rows))
    places[order] = np.arange(len(order))
    return rows[order], places


def row_bytes(table: Table) -> int:
    """About what a row takes while it is gathered."""
    fields = flatten(table.fields)
    objects = sum(field.dtype.hasobject or None in field.shape for field in fields.values())
    stored = sum(stamp.size for stamp in table.stamps) // max(1, table.num_rows) if objects else 0
    return least_bytes(fields) + stored + objects * _OBJECT_BYTES + _INDEX_BYTES


class Regrouped(BaseTable):
    """Runs of rows, counted through all sources end to end. Each range is gathered in one pass.

    Args:
        own: The source whose path and fields it has.
        tables: The sources that it has rows of, by the number of their first row.
    """

    def __init__(
        self,
        own: Table,
        tables: Mapping[int, Table],
        starts: np.ndarray,
        lengths: np.ndarray,
        ranges: list[tuple[int, int]],
    ) -> None:
        self._tables, self._starts, self._firsts = dict(tables), starts, offsets_of(lengths)
        stamps = (stamp for table in (own, *tables.values()) for stamp in table.stamps)
        super().__init__(own.path, flatten(own.fields).items(), ranges, stamps)
        self.example_bytes = max(map(largest_example, (own, *tables.values())))

    def _gathered(self, rows: np.ndarray, fetch: _Fetch) -> BlockColumns:
        rows, places = _rising(rows)
        cuts = itertools.pairwise([*np.searchsorted(rows, [*self._tables]), len(rows)])
        each = zip(self._tables.items(), cuts, strict=True)
        found = [{**fetch(table, rows[a:b] - first)} for (first, table), (a, b) in each if a < b]
        columns = ((name, chained([some.pop(name) for some in found])) for name in [*found[0]])
        return {name: one if places is None else taken(one, places) for name, one in columns}

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        runs = runs_at(self._firsts, rows)
        found = self._gathered(
            rows + (self._starts[runs] - self._firsts[runs]),
            lambda table, some: take_from(table, readers, some, names, {}),
        )
        return {name: cut(found[name], regions.get(name)) for name in names}

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        reaches = (chunking_of(table, readers, name).reach for table in self._tables.values())
        if (reach := max(reaches, default=Reach.ROW)) is Reach.ROW:
            return BY_ROW
        if reach is Reach.NONE:
            return Chunking.every(None, self.num_rows)
        return super().chunking(readers, name)

    def locate(self, readers: Readers, name: KeyPath) -> None:
        for table in self._tables.values():
            locate_in(table, readers, name)

    def only(self, names: Sequence[KeyPath]) -> Regrouped:
        narrow, fields = copy.copy(self), flatten(self.fields)
        narrow.fields = nest({name: fields[name] for name in names})
        return narrow

    def narrowed(self, name: KeyPath) -> Table:
        narrow = self.only([name])
        narrow._tables = {first: narrowed(table, name) for first, table in self._tables.items()}
        return narrow

    def _source_rows(self, start: int, stop: int) -> np.ndarray:
        low, high = runs_at(self._firsts, np.array([start, stop - 1]))
        firsts = self._firsts[low : high + 2]
        edges = firsts.clip(start, stop)
        return spread(self._starts[low : high + 1] + (edges - firsts)[:-1], np.diff(edges))

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        names, step = [*flatten(self.fields)], blocks.MAX_BLOCK_ROWS
        for low, high in self._ranges_within(start, stop) if start < stop else ():
            rows = self._source_rows(low, high)
            found = self._gathered(rows, lambda table, some: take_plainly(table, some, names, {}))
            for first in range(0, high - low, step):
                yield nest({name: found[name][first : first + step] for name in names})
            del rows, found  # before the next ones are read
