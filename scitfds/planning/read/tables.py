"""The base of planning's tables, and the tables that are made of other tables."""

from __future__ import annotations

import bisect
import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import TEXT
from scitfds.formats.direct.boxes import groups_of
from scitfds.formats.direct.layouts import RowExtents
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.stamps import Stamp, stamp_of
from scitfds.formats.tables import BY_ROW, Chunking, Seeking, Table, flat_blocks
from scitfds.planning.names import Renaming
from scitfds.planning.read.columns import (
    BlockColumns,
    Regions,
    as_array,
    chained,
    count_rows,
    cut,
    shapes_in,
    taken,
)
from scitfds.planning.read.readers import Readers
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.support.types import Json

Fields = Mapping[KeyPath, Field]
_LIKELY_LENGTH = 16  # of an axis that varies
# A table, and the name of a column there.
Origin = tuple[Table, KeyPath]


class BaseTable:
    """All of a `Table` but `read`. What there is to say about these tables is in a `Proposal`."""

    metadata: Mapping[str, Json] = {}
    notices: Sequence[str] = ()
    skipped: Mapping[str, str] = {}

    # Of its largest example, where the headers tell more than the fields do.
    example_bytes = 0

    def __init__(
        self,
        path: Path,
        fields: Iterable[tuple[KeyPath, Field]],
        ranges: list[tuple[int, int]],
        stamps: Iterable[Stamp] = (),
    ) -> None:
        self.path, self.fields, self._ranges = path, _nested(path, list(fields)), ranges
        self.num_rows = ranges[-1][1] if ranges else 0
        self.stamps = tuple(dict.fromkeys(stamps)) or (stamp_of(path),)

    def ranges(self) -> list[tuple[int, int]]:
        return self._ranges

    def narrowed(self, name: KeyPath) -> Table:
        """A table that still reads the feature `name`, and as little else as it can."""
        return cast(Table, self)

    def origin(self, name: KeyPath) -> Origin | None:
        """Another table, if it has this very column in the same rows."""
        return None

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        """Some rows of columns that have no other `origin`."""
        return take_plainly(cast(Table, self), rows, names, regions)

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray | None:
        """Of each row of a column that varies and has no other `origin`, if headers tell them."""
        return None

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        """Of a column that has no other `origin`."""
        return Chunking.of([0, *(stop for _, stop in self._ranges)])

    def extents(self, readers: Readers, name: KeyPath) -> RowExtents | None:
        """Of a column that has no other `origin`, if its rows lie in a file as they are."""
        return None

    def locate(self, readers: Readers, name: KeyPath) -> None:
        """Has `readers` learn where the values of a column lie."""
        self.chunking(readers, name)

    def _ranges_within(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        place = bisect.bisect_right(self._ranges, start, key=lambda rows: rows[1])
        while place < len(self._ranges) and self._ranges[place][0] < stop:
            yield max(self._ranges[place][0], start), min(self._ranges[place][1], stop)
            place += 1


def narrowed(table: Table, name: KeyPath) -> Table:
    return table.narrowed(name) if isinstance(table, BaseTable) else table


def _nested(path: Path, fields: Sequence[tuple[KeyPath, Field]]) -> nests.Tree[Field]:
    """Refuses two features that a record could not tell apart."""
    groups = {name[:depth] for name, _ in fields for depth in range(1, len(name))}
    taken = set()
    for name, _ in fields:
        if (text := nests.joined(name)) in taken or name in groups:
            cause = f"two features would both be named '{text}'"
            raise SourceError(path, cause, "Leave one out with --skip, or rename it.")
        taken.add(text)
    return nests.nest(dict(fields))


def origin_of(table: Table, name: KeyPath) -> Origin:
    while isinstance(table, BaseTable) and (below := table.origin(name)):
        table, name = below
    return table, name


def take_from(
    table: Table, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
) -> dict[KeyPath, ColumnValues]:
    """Asks each table below once, for all the columns that it holds. There is at least one row."""
    asked: dict[int, tuple[Table, dict[KeyPath, KeyPath]]] = {}
    for name in names:
        holder, own = origin_of(table, name)
        asked.setdefault(id(holder), (holder, {}))[1][own] = name
    found = {}
    for holder, outer in asked.values():
        cuts = {own: regions[name] for own, name in outer.items() if name in regions}
        if isinstance(holder, BaseTable):
            columns = holder.take(readers, rows, list(outer), cuts)
        else:
            columns = take_plainly(holder, rows, list(outer), cuts)
        found.update({name: columns[own] for own, name in outer.items()})
    return found


def take_plainly(
    table: Table, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
) -> BlockColumns:
    rises = (rows[1:] > rows[:-1]).all()
    wanted, places = (rows, None) if rises else np.unique(rows, return_inverse=True)
    picked = table.picked(wanted, names) if isinstance(table, Seeking) else None
    blocks = list(picked or _picked(table, wanted, names))
    columns = {name: chained([block[name] for block in blocks]) for name in names}
    if places is not None:
        columns = {name: taken(column, places) for name, column in columns.items()}
    return {name: cut(column, regions.get(name)) for name, column in columns.items()}


def _picked(table: Table, rows: np.ndarray, names: Sequence[KeyPath]) -> Iterator[BlockColumns]:
    """Reads, in each of the table's ranges, from the first row that is wanted to the last."""
    ranges = np.searchsorted([stop for _, stop in table.ranges()], rows, "right")
    for some in (rows[group] for group in groups_of(ranges)):
        first = int(some[0])
        for block in flat_blocks(table, first, int(some[-1]) + 1):
            low, high = np.searchsorted(some, [first, first + count_rows(block)])
            if low < high:
                yield {name: taken(block[name], some[low:high] - first) for name in names}
            first += count_rows(block)


def chunking_of(table: Table, readers: Readers, name: KeyPath) -> Chunking:
    table, name = origin_of(table, name)
    if isinstance(table, BaseTable):
        return table.chunking(readers, name)
    return table.chunking() if isinstance(table, Seeking) else Chunking.every(None, table.num_rows)


def locate_in(table: Table, readers: Readers, name: KeyPath) -> None:
    table, name = origin_of(table, name)
    if isinstance(table, BaseTable):
        table.locate(readers, name)


def shapes_of(table: Table, readers: Readers, name: KeyPath) -> np.ndarray:
    table, name = origin_of(table, name)
    shape = nests.flatten(table.fields)[name].shape
    if None not in shape or not table.num_rows:
        lengths = np.array([length or 0 for length in shape], np.int64)
        return np.broadcast_to(lengths, (table.num_rows, len(shape)))
    if isinstance(table, BaseTable) and (told := table.shapes(readers, name)) is not None:
        return told
    blocks = flat_blocks(narrowed(table, name), 0, table.num_rows)
    return np.concatenate([shapes_in(block[name], len(shape)) for block in blocks])


def largest_example(table: Table) -> int:
    """In bytes, as far as the headers tell."""
    told = table.example_bytes if isinstance(table, BaseTable) else 0
    return max(told, least_bytes(nests.flatten(table.fields)))


def least_bytes(fields: Fields) -> int:
    """Of one example."""
    numbers = (field for field in fields.values() if not field.dtype.hasobject)
    return sum(math.prod(n or 0 for n in field.shape) * field.dtype.itemsize for field in numbers)


def main_feature(fields: Fields) -> KeyPath:
    """The one that is likely to hold most."""

    def likely_bytes(name: KeyPath) -> int:
        field = fields[name]
        return math.prod(n or _LIKELY_LENGTH for n in field.shape) * field.dtype.itemsize

    return max(fields, key=lambda name: (not fields[name].dtype.hasobject, likely_bytes(name)))


class Renamed(BaseTable):
    """`constants` are new columns, each with the same text in every row."""

    def __init__(self, table: Table, names: Renaming, constants: Mapping[KeyPath, str]) -> None:
        before = nests.flatten(table.fields)
        self._table, self._constants = table, constants
        self._names = {old: new for old in before if (new := names.get(old, old))}
        fields = [(new, before[old]) for old, new in self._names.items()]
        fields += [(name, Field(TEXT)) for name in constants]
        super().__init__(table.path, fields, table.ranges(), table.stamps)
        self._old_names = {new: old for old, new in self._names.items()}
        self.example_bytes = largest_example(table)

    def origin(self, name: KeyPath) -> Origin | None:
        return None if name in self._constants else (self._table, self._old_names[name])

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        return {name: np.full(len(rows), self._constants[name], object) for name in names}

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        return BY_ROW

    def narrowed(self, name: KeyPath) -> Table:
        narrow = copy.copy(self)
        narrow._names = {old: new for old, new in self._names.items() if new == name}
        narrow.fields = nests.nest({name: nests.flatten(self.fields)[name]})
        narrow._table = narrowed(self._table, next(iter(narrow._names or self._names)))
        return narrow

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[ColumnValues]]:
        for block in flat_blocks(self._table, start, stop):
            rows = count_rows(block)
            constants = {name: np.full(rows, s, object) for name, s in self._constants.items()}
            yield nests.nest({**{new: block[old] for old, new in self._names.items()}, **constants})


class SideBySide(BaseTable):
    """The columns of several tables with the same rows."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables, rows = tables, tables[0].num_rows
        fields = [item for table in tables for item in nests.flatten(table.fields).items()]
        step = max(1, min(t.ranges()[0][1] for t in tables) // len(tables)) if rows else 1
        edges = [*range(0, rows, step), rows]
        stamps = (stamp for table in tables for stamp in table.stamps)
        super().__init__(tables[0].path, fields, list(itertools.pairwise(edges)), stamps)
        self._holders = {name: table for table in tables for name in nests.flatten(table.fields)}
        self.example_bytes = max(map(largest_example, tables))

    def origin(self, name: KeyPath) -> Origin:
        return self._holders[name], name

    def narrowed(self, name: KeyPath) -> Table:
        return narrowed(*self.origin(name))

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[ColumnValues]]:
        for rows in self._ranges_within(start, stop):
            blocks = [gathered(table, *rows) for table in self._tables]
            yield nests.nest({name: column for block in blocks for name, column in block.items()})


def read_whole(table: Table, start: int, stop: int) -> dict[KeyPath, np.ndarray]:
    fields = nests.flatten(table.fields)
    return {k: as_array(v, fields[k].dtype) for k, v in gathered(table, start, stop).items()}


def gathered(table: Table, start: int, stop: int) -> BlockColumns:
    """The rows as one block, whether or not their lengths vary."""
    blocks = [*flat_blocks(table, start, stop)]
    return {name: chained([block[name] for block in blocks]) for name in blocks[0]}
