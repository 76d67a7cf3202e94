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
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import Table, flat_blocks
from scitfds.planning.names import Renaming
from scitfds.storage.tfrecord.framing import MAX_RECORD_BYTES
from scitfds.support import nests
from scitfds.support.console import format_bytes
from scitfds.support.nests import KeyPath
from scitfds.support.types import Json

Fields = Mapping[KeyPath, Field]
BlockColumns = Mapping[KeyPath, ColumnValues]


class BaseTable:
    """All of a `Table` but `read`. What there is to say about these tables is in a `Proposal`."""

    metadata: Mapping[str, Json] = {}
    notices: Sequence[str] = ()
    skipped: Mapping[str, str] = {}

    def __init__(
        self, path: Path, fields: Iterable[tuple[KeyPath, Field]], ranges: list[tuple[int, int]]
    ) -> None:
        self.path, self.fields, self._ranges = path, _nested(path, list(fields)), ranges
        self.num_rows = ranges[-1][1] if ranges else 0

    def ranges(self) -> list[tuple[int, int]]:
        return self._ranges

    def narrowed(self, name: KeyPath) -> Table:
        """A table that still reads the feature `name`, and as little else as it can."""
        return cast(Table, self)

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


def check_example_size(path: Path, nbytes: int) -> None:
    if nbytes >= MAX_RECORD_BYTES:
        cause = f"one example would take {format_bytes(nbytes)}, over the 2 GiB limit of a record"
        raise SourceError(path, cause, "Make smaller examples with --per row, --axis or --window.")


def least_bytes(fields: Fields) -> int:
    """Of one example."""
    numbers = (field for field in fields.values() if not field.dtype.hasobject)
    return sum(math.prod(n or 0 for n in field.shape) * field.dtype.itemsize for field in numbers)


class Renamed(BaseTable):
    """`constants` are new columns, each with the same text in every row."""

    def __init__(self, table: Table, names: Renaming, constants: Mapping[KeyPath, str]) -> None:
        before = nests.flatten(table.fields)
        self._table, self._constants = table, constants
        self._names = {old: new for old in before if (new := names.get(old, old))}
        fields = [(new, before[old]) for old, new in self._names.items()]
        fields += [(name, Field(TEXT)) for name in constants]
        super().__init__(table.path, fields, table.ranges())

    def narrowed(self, name: KeyPath) -> Table:
        narrow = copy.copy(self)
        narrow._names = {old: new for old, new in self._names.items() if new == name}
        narrow._table = narrowed(self._table, next(iter(narrow._names or self._names)))
        return narrow

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[ColumnValues]]:
        for block in flat_blocks(self._table, start, stop):
            rows = count_rows(block)
            constants = {name: np.full(rows, s, object) for name, s in self._constants.items()}
            yield nests.nest({**{new: block[old] for old, new in self._names.items()}, **constants})


class WindowedTable(BaseTable):
    """Each `size` rows of a table as one. The last gets what is left."""

    def __init__(self, table: Table, size: int) -> None:
        self._table, self._size = table, size
        length, before = None if table.num_rows % size else size, nests.flatten(table.fields)
        for name, field in before.items():
            if None in field.shape:
                cause = f"'{nests.joined(name)}' varies in length, so its rows cannot form a window"
                raise SourceError(table.path, cause, "Leave it out with --skip.")
        check_example_size(table.path, least_bytes(before) * min(size, table.num_rows))
        fields = [(n, Field(f.dtype, (length, *f.shape), doc=f.doc)) for n, f in before.items()]
        edges = {-(-row // size) for rows in table.ranges() for row in rows}
        super().__init__(table.path, fields, list(itertools.pairwise(sorted(edges))))

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[ColumnValues]]:
        held: list[BlockColumns] = []
        size = self._size
        for block in self._table.read(start * size, min(stop * size, self._table.num_rows)):
            held.append(nests.flatten(block))
            if whole := sum(map(count_rows, held)) // size * size:
                columns = _concatenated(held)
                yield self._windows({name: column[:whole] for name, column in columns.items()})
                held = [{name: column[whole:] for name, column in columns.items()}]
        if sum(map(count_rows, held)):
            yield self._windows(_concatenated(held))

    def _windows(self, block: Mapping[KeyPath, np.ndarray]) -> nests.Tree[ColumnValues]:
        count = -(-count_rows(block) // self._size)
        return nests.nest({k: v.reshape(count, -1, *v.shape[1:]) for k, v in block.items()})


class SideBySide(BaseTable):
    """The columns of several tables with the same rows."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables, rows = tables, tables[0].num_rows
        fields = [item for table in tables for item in nests.flatten(table.fields).items()]
        step = max(1, min(t.ranges()[0][1] for t in tables) // len(tables)) if rows else 1
        edges = [*range(0, rows, step), rows]
        super().__init__(tables[0].path, fields, list(itertools.pairwise(edges)))

    def narrowed(self, name: KeyPath) -> Table:
        return narrowed(next(t for t in self._tables if name in nests.flatten(t.fields)), name)

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[ColumnValues]]:
        for rows in self._ranges_within(start, stop):
            blocks = [gathered(table, *rows) for table in self._tables]
            yield nests.nest({name: column for block in blocks for name, column in block.items()})


def count_rows(block: BlockColumns) -> int:
    return len(next(iter(block.values())))


def read_whole(table: Table, start: int, stop: int) -> dict[KeyPath, np.ndarray]:
    return _concatenated([*flat_blocks(table, start, stop)])


def gathered(table: Table, start: int, stop: int) -> BlockColumns:
    """The rows as one block, whether or not their lengths vary."""
    blocks = [*flat_blocks(table, start, stop)]
    return {name: chained([block[name] for block in blocks]) for name in blocks[0]}


def chained(columns: Sequence[ColumnValues]) -> ColumnValues:
    if len(columns) == 1:
        return columns[0]
    arrays = [column for column in columns if isinstance(column, np.ndarray)]
    if len(arrays) == len(columns) and len({array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    return list(itertools.chain(*columns))


def taken(column: ColumnValues, places: np.ndarray) -> ColumnValues:
    if not isinstance(column, np.ndarray):
        return [column[place] for place in places.tolist()]
    if len(column) == 1:
        return np.broadcast_to(column, (len(places), *column.shape[1:]))
    return column[places]


def _concatenated(blocks: Sequence[BlockColumns]) -> dict[KeyPath, np.ndarray]:
    def as_array(column: ColumnValues) -> np.ndarray:
        is_text = not isinstance(column, np.ndarray) and isinstance(column[0], str | bytes)
        return np.array(column, object) if is_text else np.asarray(column)

    blocks = [block for block in blocks if count_rows(block)]
    return {name: np.concatenate([as_array(block[name]) for block in blocks]) for name in blocks[0]}
