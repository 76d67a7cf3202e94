"""Parquet files as tables: a pass over the columns that may hold nulls or classes, then rows."""

import collections
import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from scitfds.errors import SourceError
from scitfds.formats.blocks import BLOCK_BYTES
from scitfds.formats.contents import TEXT
from scitfds.formats.parquet import files
from scitfds.formats.parquet.columns import (
    LeafReader,
    LeafScan,
    exceeds_floats,
    readings_of,
    units_of,
)
from scitfds.formats.parquet.files import Layout
from scitfds.formats.parquet.folders import partitions_of
from scitfds.formats.parquet.huggingface import Classes
from scitfds.formats.parquet.leaves import NO_VALUES, own_metadata
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import Chunking, Seeking, distinct_names, listed
from scitfds.support.nests import KeyPath, Tree, joined, nest
from scitfds.support.types import NOT_A_TIME, Json

# A column that is not stored: a folder's name, or an index that pandas keeps as three numbers.
Implied = str | int | range


class ParquetTable(Seeking):
    """A `Table`."""

    def __init__(
        self,
        layout: Layout,
        readings: Mapping[KeyPath, LeafReader],
        implied: Mapping[str, Implied],
        metadata: Mapping[str, Json],
        notices: Sequence[str],
        skipped: Mapping[str, str],
    ) -> None:
        self.path, self.num_rows, self.stamps = layout.path, layout.num_rows, (layout.stamp,)
        self.metadata, self.notices, self.skipped = metadata, notices, skipped
        self._groups, self._int96_unit = layout.groups, layout.int96_unit
        self._stored = layout.stored_columns(reading.leaf for reading in readings.values())
        self._readings, self._implied = readings, implied if readings else {}
        fields = {name: reading.field for name, reading in readings.items()}
        fields |= {
            (name,): Field(_spread(v, np.arange(0)).dtype) for name, v in self._implied.items()
        }
        self.fields, self._names = nest(fields), list(fields)

    def ranges(self) -> list[tuple[int, int]]:
        """Whole row groups: Arrow reaches a row only by decoding those before it in its group."""
        ranges: list[tuple[int, int]] = []
        nbytes = BLOCK_BYTES
        for group in self._groups:
            if nbytes + group.nbytes > BLOCK_BYTES:
                ranges.append((group.start, group.stop))
                nbytes = 0
            ranges[-1], nbytes = (ranges[-1][0], group.stop), nbytes + group.nbytes
        return ranges

    def chunking(self) -> Chunking:
        return Chunking.of([0, *(group.stop for group in self._groups)])

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        groups = [
            (group, stop) for group in self._groups if group.start < stop and start < group.stop
        ]
        for row, count, batch in self._batches(groups, self._stored):
            if (first := max(start, row)) < (last := min(stop, row + count)):
                some = {n: column[first - row : last - row] for n, column in batch.items()}
                yield nest(self._block(some, np.arange(first, last), self._names))

    def picked(
        self, rows: np.ndarray, names: Sequence[KeyPath]
    ) -> Iterator[dict[KeyPath, ColumnValues]]:
        wanted = {self._readings[name].leaf.column for name in names if name in self._readings}
        if not wanted:
            yield self._block({}, rows, names)
            return
        ends = np.searchsorted(rows, [group.stop for group in self._groups])
        places = np.flatnonzero(np.diff(ends, prepend=0))
        groups = [(self._groups[place], int(rows[ends[place] - 1]) + 1) for place in places]
        stored = {leaf: column for leaf, column in self._stored.items() if column in wanted}
        for row, count, batch in self._batches(groups, stored):
            if len(some := rows[slice(*np.searchsorted(rows, [row, row + count]))]):
                yield self._block({n: _at(c, some - row) for n, c in batch.items()}, some, names)

    def _batches(
        self, groups: Sequence[tuple[files.RowGroup, int]], stored: dict[int, int]
    ) -> Iterator[tuple[int, int, files.ArrowColumns]]:
        """With their first row and their length. Each group is decoded as far as its number."""
        with files.open_file(self.path, self._int96_unit) as file:
            for group, stop in groups:
                row = group.start
                for batch in files.batches(file, group, stored):
                    yield row, (count := len(next(iter(batch.values())))), batch
                    if (row := row + count) >= stop:
                        break

    def _block(
        self, batch: files.ArrowColumns, rows: np.ndarray, names: Sequence[KeyPath]
    ) -> dict[KeyPath, ColumnValues]:
        with files.explained(self.path):
            return {
                name: one.read(batch[one.leaf.column])
                if (one := self._readings.get(name))
                else _spread(self._implied[name[0]], rows)
                for name in names
            }


def _at(column: pa.Array, places: np.ndarray) -> pa.Array:
    """`places` rise."""
    if places[-1] - places[0] < len(places):
        return column.slice(int(places[0]), len(places))
    try:  # `pa.array` would import pandas
        return column.take(
            pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(places)])
        )
    except pa.ArrowNotImplementedError:  # for views of strings
        return pa.concat_arrays([column.slice(place, 1) for place in places.tolist()])


def _spread(value: Implied, rows: np.ndarray) -> np.ndarray:
    if isinstance(value, range):
        return value.start + value.step * rows
    return np.full(len(rows), value, TEXT if isinstance(value, str) else np.int64)


class _FileScan:
    """One file's columns, while their types are decided."""

    def __init__(self, layout: Layout) -> None:
        names, self.notices = distinct_names([leaf.name for leaf in layout.leaves])
        named = dict(zip(names, layout.leaves, strict=True))
        self.layout, self.readings = layout, dict[KeyPath, LeafReader]()
        self.skipped = {joined(name): one.unusable for name, one in named.items() if one.unusable}
        self.columns = {name: LeafScan(leaf) for name, leaf in named.items() if not leaf.unusable}

    def scan(self) -> None:
        unsure = [
            column
            for column in self.columns.values()
            if column.leaf.stored in self.layout.maybe_null
            or column.is_label
            or column.leaf.classes
        ]
        for batch in self.layout.scan(column.leaf for column in unsure):
            for column in unsure:
                column.add(batch[column.leaf.column])
        for name, column in self.columns.items():
            count = len(column.leaf.classes)
            # In lists, other negative codes mark what a loss should ignore.
            odd = [n for n in column.codes if n >= count or (n < -1 and not column.leaf.shape)]
            if odd:
                cause = f"'{joined(name)}' holds {max(odd)}, but the metadata names {count} classes"
                remedy = "Correct the codes, or the schema's 'huggingface' metadata."
                raise SourceError(self.layout.path, cause, remedy)

    def rounded_by_floats(self, gappy: set[KeyPath]) -> set[KeyPath]:
        leaves = {name: c.leaf for name, c in self.columns.items() if name in gappy}
        wide = {name: one for name, one in leaves.items() if one.type in (pa.int64(), pa.uint64())}
        return {
            name
            for batch in self.layout.scan(wide.values())
            for name, leaf in wide.items()
            if exceeds_floats(leaf, batch[leaf.column])
        }

    def table(self, folders: Mapping[str, Implied]) -> ParquetTable:
        readings = {name: self.readings[name] for name in self.columns if name in self.readings}
        taken = {name[0] for name in self.columns}
        implied = {**_named_range_index(self.layout), **folders}
        implied = {name: value for name, value in implied.items() if name not in taken}
        metadata, notices = self._metadata(), [*self.notices, *self._null_notices()]
        return ParquetTable(self.layout, readings, implied, metadata, notices, self.skipped)

    def _metadata(self) -> dict[str, Json]:
        classes: dict[str, Json] = {}
        units, attributes = {}, {"/": own_metadata(self.layout.key_values)}
        for path, reading in self.readings.items():
            name, kind, said = joined(path), reading.leaf.type, dict(reading.leaf.attributes)
            units[name] = units_of(kind) or said.get("units") or said.get("unit")
            if pa.types.is_timestamp(kind) and kind.tz:
                said["time_zone"] = kind.tz
            if reading.leaf.shape and reading.field.dtype == np.int64:
                classes[name] = [*reading.leaf.classes]
            if reading.field.class_names and pa.types.is_dictionary(kind) and kind.ordered:
                if self.columns[path].has_one_ranking():
                    said["ordered"] = True
                else:
                    notice = f"The classes of '{name}' are ranked, but its row groups give no one "
                    self.notices.append(notice + "ranking, so their numbers are no ranks.")
            attributes[name] = said
        sections: dict[str, Mapping[str, Json]] = {"units": units, "attributes": attributes}
        sections["class_names"] = classes
        filled = {key: {k: v for k, v in some.items() if v} for key, some in sections.items()}
        return {key: some for key, some in filled.items() if some}

    def _null_notices(self) -> Iterator[str]:
        by_outcome = collections.defaultdict(list)
        for name, reading in self.readings.items():
            if self.columns[name].nulls:
                by_outcome[_outcome(reading)].append(joined(name))
            if self.columns[name].null_lists:
                by_outcome["empty lists"].append(joined(name))
        return (f"Nulls in {listed(some)} become {what}." for what, some in by_outcome.items())


def _outcome(reading: LeafReader) -> str:
    if reading.field.dtype != TEXT:
        named: dict[object, str] = {-1: "the class -1", NOT_A_TIME: "NaT (-2**63)"}
        return named.get(reading.missing, f"NaN in {reading.field.dtype}")
    if pa.types.is_integer(reading.leaf.type):
        return "the empty string, and the integers text: float64 would round them"
    return "the empty string"


def _named_range_index(layout: Layout) -> dict[str, range]:
    # Other writers imitate pandas' key, or copy it to a file with other rows.
    with contextlib.suppress(ValueError, LookupError, TypeError):
        (index,) = json.loads(layout.key_values[b"pandas"])["index_columns"]
        values = range(index["start"], index["stop"], index["step"])
        if index["name"] is not None and len(values) == layout.num_rows:
            return {str(index["name"]): values}
    return {}


def _share_classes(each: Sequence[_FileScan]) -> None:
    """A file that was written again without its metadata has the classes of all the others."""
    named: dict[KeyPath, set[Classes]] = collections.defaultdict(set)
    for file in each:
        for name, column in file.columns.items():
            if column.leaf.classes:
                named[name].add(column.leaf.classes)
    for file, (name, lists) in itertools.product(each, named.items()):
        own = file.columns.get(name)
        if own is None or own.leaf.classes or not pa.types.is_integer(own.leaf.type):
            continue
        cause = f"names no classes for '{joined(name)}'"
        if len(lists) > 1:
            cause = f"it {cause}, and the other files number theirs in different ways"
            raise SourceError(file.layout.path, cause, "Convert it apart.")
        own.leaf = dataclasses.replace(own.leaf, classes=next(iter(lists)))
        file.notices.append(f"A file that {cause} is taken to have those of the others.")


def tables_of(layouts: Sequence[Layout], root: Path | None) -> list[ParquetTable]:
    """A null in one file decides its column's type in all of them."""
    partitions = partitions_of([layout.path for layout in layouts], root)
    each = [*map(_FileScan, layouts)]
    _share_classes(each)
    for file in each:
        file.scan()
    gappy = {name for file in each for name, column in file.columns.items() if column.nulls}
    rounded = set().union(*(file.rounded_by_floats(gappy) for file in each))
    for name in dict.fromkeys(name for file in each for name in file.columns):
        holders = [file for file in each if name in file.columns]
        columns = [file.columns[name] for file in holders]
        if all(pa.types.is_null(column.leaf.type) for column in columns):
            for file in holders:
                file.skipped[joined(name)] = NO_VALUES
            continue
        for file, reading in zip(holders, readings_of(columns, name in rounded), strict=True):
            file.readings[name] = reading
    return [file.table(folders) for file, folders in zip(each, partitions, strict=True)]
