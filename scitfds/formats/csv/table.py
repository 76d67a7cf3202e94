"""Delimited files as tables: one pass to decide the types, then any rows on demand."""

import bisect
import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.blocks import MAX_BLOCK_ROWS
from scitfds.formats.csv import schema
from scitfds.formats.csv.chunks import read_chunks
from scitfds.formats.csv.columns import ColumnScan
from scitfds.formats.csv.options import CsvOptions
from scitfds.formats.csv.sniffing import sniff
from scitfds.formats.parts import Field
from scitfds.formats.stamps import stamp_of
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


class SeekPoint(NamedTuple):
    """A place where reading can start."""

    row: int
    offset: int
    line: int


class CsvTable:
    """A `Table`, once `open_tables` has scanned it and set its types."""

    def __init__(self, path: Path, options: CsvOptions) -> None:
        self.stamps = (stamp_of(path),)
        self.path, self._options, self.file = path, options, sniff(path, options)
        labels = [(name or f"column_{place + 1}",) for place, name in enumerate(self.file.names)]
        names, renamed = distinct_names(labels)
        self.notices = self.file.notices
        self.notices += renamed
        self.columns = {
            n: ColumnScan(self.file, place, n, options) for place, (n,) in enumerate(names)
        }
        self.skipped: dict[str, str] = {}

    def scan(self) -> None:
        """Shows every cell to its column, and notes where reading can start."""
        file, footer = self.file, self._options.skip_footer
        fillers: collections.Counter[str] = collections.Counter()
        marks, last_labels = [SeekPoint(0, file.start, file.line)], None
        for chunk in read_chunks(file, file.start, file.line, None, footer or 0):
            for column, cells in zip(self.columns.values(), chunk.columns, strict=True):
                column.add(cells)
            (row, offset, line), count = marks[-1], len(chunk.columns[0])
            marks.append(SeekPoint(row + count, offset + chunk.size, line + chunk.lines))
            fillers.update({label: getattr(chunk, name) for name, label in _FILLERS.items()})
            last_labels = chunk.columns[0] if count else last_labels
        self._marks, self.num_rows = _thinned(marks, _MAX_MARKS), marks[-1].row
        if footer is None and last_labels is not None and file.dialect.width > 1:
            _refuse_totals(self.path, last_labels[-1000:].to_pylist())
        if passed := [f"{count:,} {label}" for label, count in fillers.items() if count]:
            self.notices.append(f"Passed over {', '.join(passed)}.")

    def set_types(self, types: dict[str, schema.Type]) -> None:
        # A table travels to workers, which need little of what the scan found.
        columns, self.columns = self.columns, {}
        self._readings = {n: (columns[n].place, t, columns[n].spelling) for n, t in types.items()}
        self.fields = {name: Field(kind.dtype) for name, kind in types.items()}
        units = {n: kind.units or self.file.units[columns[n].place] for n, kind in types.items()}
        self.metadata: dict[str, Json] = {}
        if any(units.values()):
            self.metadata["units"] = {name: unit for name, unit in units.items() if unit}
        if self.file.preamble:
            self.metadata["attributes"] = {"preamble": self.file.preamble}

    def ranges(self) -> list[tuple[int, int]]:
        limit = _MAX_MARKS if self.file.text.seekable else _MAX_UNSEEKABLE_RANGES
        pairs = itertools.pairwise(_thinned(self._marks, limit))
        return [(a.row, b.row) for a, b in pairs if a.row < b.row]

    def read(self, start: int, stop: int) -> Iterator[dict[str, np.ndarray]]:
        stop = min(stop, self.num_rows)
        if start >= stop:
            return
        changed = SourceError(self.path, "it changed while it was read", "Run the command again.")
        rows, missing = [mark.row for mark in self._marks], self._options.missing_values
        row, offset, line = self._marks[bisect.bisect_right(rows, start) - 1]
        end = self._marks[bisect.bisect_left(rows, stop)].offset
        for chunk in read_chunks(self.file, offset, line, end):
            last = min(stop - row, len(chunk.columns[0]))
            for first in range(max(0, start - row), last, MAX_BLOCK_ROWS):
                some = slice(first, min(first + MAX_BLOCK_ROWS, last))
                try:
                    yield {
                        name: kind.convert(chunk.columns[place][some], spelling, missing)
                        for name, (place, kind, spelling) in self._readings.items()
                    }
                except ValueError as error:
                    raise changed from error
            row += len(chunk.columns[0])
            if row >= stop:
                return
        raise changed


def _thinned(marks: list[SeekPoint], count: int) -> list[SeekPoint]:
    return [*marks[: -1 : max(1, -(-(len(marks) - 1) // count))], marks[-1]]


def open_tables(paths: Sequence[PathLike], options: CsvOptions) -> list[CsvTable]:
    tables = [CsvTable(Path(path), options) for path in paths]
    if not tables:
        return []
    if unknown := [n for n in options.text_columns if all(n not in t.columns for t in tables)]:
        raise UsageError(
            f"--text_columns names {listed(unknown)}, but {tables[0].path} has "
            f"{listed(list(tables[0].columns), 40)}."
        )
    _check_same_names({t.path: {n for n, c in t.columns.items() if c.is_named} for t in tables})
    for table in tables:
        table.scan()
    _skip_blank_columns(tables)
    _check_same_names({table.path: set(table.columns) for table in tables})
    types = schema.decide([table.columns for table in tables])
    for table in tables:
        table.set_types({name: kind for name, kind in types.items() if name in table.columns})
    return tables


def _check_same_names(names: dict[Path, set[str]]) -> None:
    """A file may lack some, as a test set does its target. Planning decides on that."""
    first, expected = max(names.items(), key=lambda pair: len(pair[1]))
    for path, found in names.items():
        if not found <= expected:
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


def _skip_blank_columns(tables: list[CsvTable]) -> None:
    """Those with neither a name nor a value, as a delimiter at the end of each line makes."""
    columns = (column for table in tables for column in table.columns.values())
    used = {c.name for c in columns if c.is_named or c.count or any(c.missing)}
    for table in tables:
        table.skipped = {n: "it has no name and no values" for n in table.columns if n not in used}
        table.columns = {name: column for name, column in table.columns.items() if name in used}
