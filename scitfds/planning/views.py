"""Tables made of other tables."""

import bisect
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.parts import Field
from scitfds.formats.tables import Table
from scitfds.planning.elements import TEXT
from scitfds.planning.schema import check_example_size, least_bytes, nested_fields
from scitfds.support import nests

Flat = dict[nests.KeyPath, Any]


@dataclasses.dataclass(kw_only=True)
class BaseTable:
    """The attributes of a `Table`. A `Draft` holds what there is to say about these tables."""

    path: Path
    fields: dict[str, Any]
    num_rows: int
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)
    notices: list[str] = dataclasses.field(default_factory=list)
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(kw_only=True)
class CutTable(BaseTable):
    """A table that is read in blocks which end at `cuts`."""

    cuts: list[tuple[int, int]]

    def ranges(self) -> list[tuple[int, int]]:
        return self.cuts

    def cuts_within(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        place = bisect.bisect_right(self.cuts, start, key=lambda cut: cut[1])
        while place < len(self.cuts) and self.cuts[place][0] < stop:
            yield max(self.cuts[place][0], start), min(self.cuts[place][1], stop)
            place += 1


def count_rows(block: Flat) -> int:
    return len(next(iter(block.values())))


@dataclasses.dataclass
class Renamed(BaseTable):
    """Some of a table's columns under new names, and text that is the same in every row."""

    table: Table
    names: Mapping[nests.KeyPath, nests.KeyPath]
    constants: Mapping[nests.KeyPath, str]

    def ranges(self) -> list[tuple[int, int]]:
        return self.table.ranges()

    def read(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        for block in map(nests.flatten, self.table.read(start, stop)):
            rows = count_rows(block)
            constants = {name: np.full(rows, text, object) for name, text in self.constants.items()}
            yield nests.nest({**{new: block[old] for old, new in self.names.items()}, **constants})


def renamed(
    table: Table,
    names: Mapping[nests.KeyPath, nests.KeyPath | None],
    constants: Mapping[nests.KeyPath, str] | None = None,
) -> Table:
    """A column that `names` maps to None is left out; one that it does not mention is kept."""
    if not names and not constants:
        return table
    before = nests.flatten(table.fields)
    kept = {old: new for old in before if (new := names.get(old, old))}
    fields = [(new, before[old]) for old, new in kept.items()]
    fields += [(name, Field(TEXT)) for name in constants or {}]
    nested = nested_fields(table.path, fields)
    return Renamed(
        table, kept, constants or {}, path=table.path, fields=nested, num_rows=table.num_rows
    )


@dataclasses.dataclass
class Windowed(BaseTable):
    """Each `size` rows of a table as one. The last gets what is left."""

    table: Table
    size: int

    def ranges(self) -> list[tuple[int, int]]:
        firsts = (-(-start // self.size) for start, _ in self.table.ranges())
        return list(itertools.pairwise(sorted({*firsts, self.num_rows})))

    def read(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        held: list[Flat] = []
        rows = start * self.size, min(stop * self.size, self.table.num_rows)
        for block in self.table.read(*rows):
            held.append(nests.flatten(block))
            if whole := sum(map(count_rows, held)) // self.size * self.size:
                columns = _concatenated(held)
                yield self._windows({name: column[:whole] for name, column in columns.items()})
                held = [{name: column[whole:] for name, column in columns.items()}]
        if sum(map(count_rows, held)):
            yield self._windows(_concatenated(held))

    def _windows(self, block: Flat) -> dict[str, Any]:
        count = -(-count_rows(block) // self.size)
        return nests.nest({k: v.reshape(count, -1, *v.shape[1:]) for k, v in block.items()})


def _concatenated(blocks: Sequence[Flat]) -> Flat:
    def as_array(column: Any) -> np.ndarray:
        is_text = not isinstance(column, np.ndarray) and isinstance(column[0], str | bytes)
        return np.array(column, object) if is_text else np.asarray(column)

    blocks = [block for block in blocks if count_rows(block)]
    return {name: np.concatenate([as_array(block[name]) for block in blocks]) for name in blocks[0]}


def windowed(table: Table, size: int) -> Table:
    length = None if table.num_rows % size else size
    fields = {}
    for name, field in nests.flatten(table.fields).items():
        if None in field.shape:
            cause = f"'{nests.joined(name)}' varies in length, so its rows cannot form a window"
            raise SourceError(table.path, cause, "Leave it out with --skip.")
        fields[name] = Field(field.dtype, (length, *field.shape), doc=field.doc)
    check_example_size(table.path, least_bytes(table.fields) * min(size, table.num_rows))
    rows = -(-table.num_rows // size)
    return Windowed(table, size, path=table.path, fields=nests.nest(fields), num_rows=rows)


@dataclasses.dataclass
class SideBySide(CutTable):
    """The columns of several tables with the same rows."""

    tables: Sequence[Table]

    def read(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        for rows in self.cuts_within(start, stop):
            blocks = [read_whole(table, *rows) for table in self.tables]
            yield nests.nest({name: column for block in blocks for name, column in block.items()})


def read_whole(table: Table, start: int, stop: int) -> Flat:
    return _concatenated([*map(nests.flatten, table.read(start, stop))])


def side_by_side(tables: Sequence[Table]) -> Table:
    path, rows = tables[0].path, tables[0].num_rows
    fields = [item for table in tables for item in nests.flatten(table.fields).items()]
    step = max(1, min(t.ranges()[0][1] for t in tables) // len(tables)) if rows else 1
    cuts = [(at, min(at + step, rows)) for at in range(0, rows, step)]
    return SideBySide(
        tables, path=path, fields=nested_fields(path, fields), num_rows=rows, cuts=cuts
    )
