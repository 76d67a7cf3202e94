"""Delimited files as tables: one pass to survey them, then any rows on demand."""

import bisect
import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scitfds.errors import SourceError, UsageError
from scitfds.formats.csv import schema
from scitfds.formats.csv.chunks import read_chunks
from scitfds.formats.csv.layout import Layout, find_layout
from scitfds.formats.csv.options import CsvOptions
from scitfds.formats.csv.survey import Survey
from scitfds.formats.csv.text import open_text
from scitfds.formats.hdf5.blocks import MAX_BLOCK_ROWS
from scitfds.formats.parts import Field
from scitfds.formats.tables import distinct_names, listed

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
    fields: dict[str, Any]
    metadata: dict[str, Any]
    notices: list[str]
    skipped: dict[str, str]
    layout: Layout
    marks: list[Mark]
    readings: dict[str, tuple[int, schema.Type, str]]  # each column's place, type and spelling
    missing_values: tuple[str, ...]

    def ranges(self) -> list[tuple[int, int]]:
        marks = self.marks
        if not self.layout.text.seekable:
            marks = _thinned(marks, _MAX_UNSEEKABLE_RANGES)
        return [(a.row, b.row) for a, b in itertools.pairwise(marks) if a.row < b.row]

    def read(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        stop = min(stop, self.num_rows)
        if start >= stop:
            return
        rows = [mark.row for mark in self.marks]
        row, offset, line = self.marks[bisect.bisect_right(rows, start) - 1]
        end = self.marks[bisect.bisect_left(rows, stop)].offset
        for chunk in read_chunks(self.layout, offset, line, end):
            last = min(stop - row, len(chunk.columns[0]))
            for first in range(max(0, start - row), last, MAX_BLOCK_ROWS):
                yield self._convert(chunk.columns, slice(first, min(first + MAX_BLOCK_ROWS, last)))
            row += len(chunk.columns[0])
            if row >= stop:
                return
        raise self._changed()

    def _convert(self, columns: list[Any], rows: slice) -> dict[str, Any]:
        try:
            return {
                name: kind.convert(columns[place][rows], spelling, self.missing_values)
                for name, (place, kind, spelling) in self.readings.items()
            }
        except ValueError:
            raise self._changed() from None

    def _changed(self) -> SourceError:
        return SourceError(self.path, "it changed while it was read", "Run the command again.")


def _thinned(marks: list[Mark], count: int) -> list[Mark]:
    return [*marks[: -1 : max(1, -(-(len(marks) - 1) // count))], marks[-1]]


@dataclasses.dataclass
class _Scan:
    layout: Layout
    places: dict[str, int]
    marks: list[Mark]
    surveyed: schema.Surveyed


def open_tables(paths: Sequence[str | os.PathLike[str]], options: CsvOptions) -> list[CsvTable]:
    scans = [_start_scan(Path(path), options) for path in paths]
    if not scans:
        return []
    _check_names(scans, options, named_only=True)
    for scan in scans:
        _survey(scan, options)
    blank = _blank_columns(scans)
    for scan, name in itertools.product(scans, blank):
        scan.surveyed.columns.pop(name, None)
    _check_names(scans, options, named_only=False)
    types = schema.decide([scan.surveyed for scan in scans])
    return [_table(scan, types, blank, options) for scan in scans]


def _start_scan(path: Path, options: CsvOptions) -> _Scan:
    text, notices = open_text(path, options.encoding)
    layout = find_layout(text, options)
    labels = [(name or f"column_{place + 1}",) for place, name in enumerate(layout.names)]
    names, renamed = distinct_names(labels)
    places = {name: place for place, (name,) in enumerate(names)}
    surveys = {name: Survey(options, name in options.text_columns) for name in places}
    notices += layout.notices + renamed
    surveyed = schema.Surveyed(path, layout.dialect.delimiter, surveys, notices)
    return _Scan(layout, places, [Mark(0, layout.start, layout.line)], surveyed)


def _check_names(scans: list[_Scan], options: CsvOptions, named_only: bool) -> None:
    def names(scan: _Scan) -> list[str]:
        given = scan.layout.names
        return [n for n in scan.surveyed.columns if given[scan.places[n]] or not named_only]

    first = scans[0]
    if unknown := [name for name in options.text_columns if name not in first.places]:
        raise UsageError(
            f"--text_columns names {listed(unknown)}, but {first.surveyed.path} has "
            f"{listed(list(first.places), 40)}."
        )
    expected = set(names(first))
    for scan in scans[1:]:
        found = set(names(scan))
        changes = {"lacks": sorted(expected - found), "adds": sorted(found - expected)}
        if found != expected:
            how = " and ".join(f"{verb} {listed(some)}" for verb, some in changes.items() if some)
            cause = f"its columns differ from those of {first.surveyed.path}: it {how}"
            raise SourceError(scan.surveyed.path, cause, "Convert the files separately.")


def _survey(scan: _Scan, options: CsvOptions) -> None:
    layout, marks = scan.layout, scan.marks
    fillers: collections.Counter[str] = collections.Counter()
    last_labels = None
    for chunk in read_chunks(layout, layout.start, layout.line, None, options.skip_footer or 0):
        for survey, cells in zip(scan.surveyed.columns.values(), chunk.columns, strict=True):
            survey.add(cells)
        row, offset, line = marks[-1]
        count = len(chunk.columns[0])
        marks.append(Mark(row + count, offset + chunk.size, line + chunk.lines))
        fillers.update({label: getattr(chunk, name) for name, label in _FILLERS.items()})
        last_labels = chunk.columns[0] if count else last_labels
    if options.skip_footer is None and last_labels is not None and layout.dialect.width > 1:
        _refuse_totals(scan.surveyed.path, last_labels[-1000:].to_pylist())
    if passed := [f"{count:,} {label}" for label, count in fillers.items() if count]:
        scan.surveyed.notices.append(f"Passed over {', '.join(passed)}.")


def _refuse_totals(path: Path, labels: list[str]) -> None:
    if len(labels) > 1 and _TOTALS.fullmatch(labels[-1]) and labels[-1] not in labels[:-1]:
        cause = f"the last row starts with {labels[-1]!r}, so it may be totals and not an example"
        raise SourceError(
            path, cause, "Give --skip_footer 1 to drop it, or --skip_footer 0 to keep it."
        )


def _blank_columns(scans: list[_Scan]) -> list[str]:
    """Columns with neither a name nor a value, as a delimiter at the end of each line makes."""
    blank: dict[str, bool] = {}
    for scan in scans:
        for name, survey in scan.surveyed.columns.items():
            used = scan.layout.names[scan.places[name]] or survey.count or any(survey.missing)
            blank[name] = blank.get(name, True) and not used
    return [name for name, is_blank in blank.items() if is_blank]


def _table(
    scan: _Scan, types: dict[str, schema.Type], blank: list[str], options: CsvOptions
) -> CsvTable:
    layout, surveyed = scan.layout, scan.surveyed
    units = {name: kind.units or layout.units[scan.places[name]] for name, kind in types.items()}
    metadata = {
        "units": {name: unit for name, unit in units.items() if unit},
        "attributes": {"preamble": layout.preamble} if layout.preamble else {},
    }
    return CsvTable(
        path=surveyed.path,
        num_rows=scan.marks[-1].row,
        fields={name: Field(kind.dtype) for name, kind in types.items()},
        metadata={key: value for key, value in metadata.items() if value},
        notices=surveyed.notices,
        skipped={name: "it has no name and no values" for name in blank if name in scan.places},
        layout=layout,
        marks=_thinned(scan.marks, _MAX_MARKS),
        readings={
            name: (scan.places[name], kind, surveyed.spellings.get(name, "."))
            for name, kind in types.items()
        },
        missing_values=options.missing_values,
    )
