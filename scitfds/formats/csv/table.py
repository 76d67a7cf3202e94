"""Delimited files as tables: one pass to decide the types, then any rows on demand."""

import bisect
import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scitfds.errors import SourceError, UsageError
from scitfds.formats.csv import schema
from scitfds.formats.csv.chunks import read_chunks
from scitfds.formats.csv.columns import Column
from scitfds.formats.csv.options import CsvOptions
from scitfds.formats.csv.sniffing import CsvFile, sniff
from scitfds.formats.hdf5.blocks import MAX_BLOCK_ROWS
from scitfds.formats.parts import Field
from scitfds.formats.tables import distinct_names, listed
from scitfds.support.types import Json, PathLike

_MAX_MARKS = 1024
# Each range of a compressed or recoded file reads all that lies before it again.
_MAX_UNSEEKABLE_RANGES = 8
_TOTALS = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)
_FILLERS = {
    "comments": "comment line(s) (--no_comments reads them as rows)",
    "empty_rows": "empty row(s)",
    "repeated_headers": "repeat(s) of the header",
}


class Mark(NamedTuple):
    """A place where reading can start."""

    row: int
    offset: int
    line: int


@dataclasses.dataclass
class CsvTable:
    """A `Table`."""

    path: Path
    num_rows: int
    fields: dict[str, Field]
    metadata: dict[str, Json]
    notices: list[str]
    skipped: dict[str, str]
    file: CsvFile
    marks: list[Mark]
    readings: dict[str, tuple[int, schema.Type, str]]  # each column's place, type and spelling
    missing_values: tuple[str, ...]

    def ranges(self) -> list[tuple[int, int]]:
        marks = self.marks
        if not self.file.text.seekable:
            marks = _thinned(marks, _MAX_UNSEEKABLE_RANGES)
        return [(a.row, b.row) for a, b in itertools.pairwise(marks) if a.row < b.row]

    def read(self, start: int, stop: int) -> Iterator[dict[str, np.ndarray]]:
        stop = min(stop, self.num_rows)
        if start >= stop:
            return
        rows = [mark.row for mark in self.marks]
        row, offset, line = self.marks[bisect.bisect_right(rows, start) - 1]
        end = self.marks[bisect.bisect_left(rows, stop)].offset
        for chunk in read_chunks(self.file, offset, line, end):
            last = min(stop - row, len(chunk.columns[0]))
            for first in range(max(0, start - row), last, MAX_BLOCK_ROWS):
                yield self._convert(chunk.columns, slice(first, min(first + MAX_BLOCK_ROWS, last)))
            row += len(chunk.columns[0])
            if row >= stop:
                return
        raise self._changed()

    def _convert(self, columns: list[pa.Array], rows: slice) -> dict[str, np.ndarray]:
        try:
            return {
                name: kind.convert(columns[place][rows], spelling, self.missing_values)
                for name, (place, kind, spelling) in self.readings.items()
            }
        except ValueError as error:
            raise self._changed() from error

    def _changed(self) -> SourceError:
        return SourceError(self.path, "it changed while it was read", "Run the command again.")


def _thinned(marks: list[Mark], count: int) -> list[Mark]:
    return [*marks[: -1 : max(1, -(-(len(marks) - 1) // count))], marks[-1]]


class _Scan:
    """One file on its way to a `CsvTable`."""

    def __init__(self, path: Path, options: CsvOptions) -> None:
        self.path, self.options, self.file = path, options, sniff(path, options)
        labels = [(name or f"column_{place + 1}",) for place, name in enumerate(self.file.names)]
        names, renamed = distinct_names(labels)
        self.file.notices.extend(renamed)
        self.columns = {
            name: Column(self.file, place, name, options) for place, (name,) in enumerate(names)
        }
        self.marks = [Mark(0, self.file.start, self.file.line)]
        self.skipped: dict[str, str] = {}

    def read_every_row(self) -> None:
        file, footer = self.file, self.options.skip_footer
        fillers: collections.Counter[str] = collections.Counter()
        last_labels = None
        for chunk in read_chunks(file, file.start, file.line, None, footer or 0):
            for column, cells in zip(self.columns.values(), chunk.columns, strict=True):
                column.add(cells)
            row, offset, line = self.marks[-1]
            count = len(chunk.columns[0])
            self.marks.append(Mark(row + count, offset + chunk.size, line + chunk.lines))
            fillers.update({label: getattr(chunk, name) for name, label in _FILLERS.items()})
            last_labels = chunk.columns[0] if count else last_labels
        if footer is None and last_labels is not None and file.dialect.width > 1:
            _refuse_totals(self.path, last_labels[-1000:].to_pylist())
        if passed := [f"{count:,} {label}" for label, count in fillers.items() if count]:
            file.notices.append(f"Passed over {', '.join(passed)}.")

    def as_table(self, types: dict[str, schema.Type]) -> CsvTable:
        file, columns = self.file, self.columns
        units = {
            name: kind.units or file.units[columns[name].place] for name, kind in types.items()
        }
        metadata: dict[str, Json] = {
            "units": {name: unit for name, unit in units.items() if unit},
            "attributes": {"preamble": file.preamble} if file.preamble else {},
        }
        return CsvTable(
            path=self.path,
            num_rows=self.marks[-1].row,
            fields={name: Field(kind.dtype) for name, kind in types.items()},
            metadata={key: value for key, value in metadata.items() if value},
            notices=file.notices,
            skipped=self.skipped,
            file=file,
            marks=_thinned(self.marks, _MAX_MARKS),
            readings={
                n: (columns[n].place, kind, columns[n].spelling) for n, kind in types.items()
            },
            missing_values=self.options.missing_values,
        )


def open_tables(paths: Sequence[PathLike], options: CsvOptions) -> list[CsvTable]:
    scans = [_Scan(Path(path), options) for path in paths]
    if not scans:
        return []
    if unknown := [name for name in options.text_columns if name not in scans[0].columns]:
        raise UsageError(
            f"--text_columns names {listed(unknown)}, but {scans[0].path} has "
            f"{listed(list(scans[0].columns), 40)}."
        )
    _check_same_names({s.path: {n for n, c in s.columns.items() if c.is_named} for s in scans})
    for scan in scans:
        scan.read_every_row()
    _skip_blank_columns(scans)
    _check_same_names({scan.path: set(scan.columns) for scan in scans})
    types = schema.decide([scan.columns for scan in scans])
    return [scan.as_table(types) for scan in scans]


def _check_same_names(names: dict[Path, set[str]]) -> None:
    first, expected = next(iter(names.items()))
    for path, found in names.items():
        if found != expected:
            changes = {"lacks": sorted(expected - found), "adds": sorted(found - expected)}
            how = " and ".join(f"{verb} {listed(some)}" for verb, some in changes.items() if some)
            cause = f"its columns differ from those of {first}: it {how}"
            raise SourceError(path, cause, "Convert the files separately.")


def _refuse_totals(path: Path, labels: list[str]) -> None:
    if len(labels) > 1 and _TOTALS.fullmatch(labels[-1]) and labels[-1] not in labels[:-1]:
        cause = f"the last row starts with {labels[-1]!r}, so it may be totals and not an example"
        raise SourceError(
            path, cause, "Give --skip_footer 1 to drop it, or --skip_footer 0 to keep it."
        )


def _skip_blank_columns(scans: list[_Scan]) -> None:
    """Those with neither a name nor a value, as a delimiter at the end of each line makes."""
    columns = (column for scan in scans for column in scan.columns.values())
    used = {c.name for c in columns if c.is_named or c.count or any(c.missing)}
    for scan in scans:
        scan.skipped = {n: "it has no name and no values" for n in scan.columns if n not in used}
        scan.columns = {name: column for name, column in scan.columns.items() if name in used}
