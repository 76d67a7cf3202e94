"""Telling titles, column names and units from the first rows of data."""

import dataclasses
import itertools
import re

from scitfds.formats.csv.options import WHITESPACE, CsvOptions
from scitfds.formats.csv.records import CsvRecord, Dialect, filled_width
from scitfds.formats.csv.spellings import MISSING, is_value

_SAMPLED_ROWS = 60
_SAMPLED_COLUMNS = 500


@dataclasses.dataclass
class Header:
    width: int
    min_width: int
    table_start: int  # places in the text
    data_start: int
    names: list[str] = dataclasses.field(default_factory=list)
    units: list[str] = dataclasses.field(default_factory=list)
    notices: list[str] = dataclasses.field(default_factory=list)


def find(records: list[CsvRecord], text: str, dialect: Dialect, options: CsvOptions) -> Header:
    filled = [record for record in records if any(record.cells)]
    width = dialect.width
    used = max((filled_width(r.cells) for r in filled if len(r.cells) == width), default=width)
    rows = [r for r in filled if len(r.cells) >= used and filled_width(r.cells) <= width]
    if not rows or (options.skip_lines is not None and rows[0] is not filled[0]):
        return _as_written(filled[0], options)
    top = _TopRows(rows[:_SAMPLED_ROWS], used, dialect, options)
    place = 0 if options.skip_lines is not None else top.titles()
    first = rows[place]
    named = top.is_header(place) if options.header is None else options.header
    above = filled[: filled.index(first)]
    if above and named and first is filled[-1]:  # names without rows: the table lies above
        return _as_written(filled[0], options)
    if above and not (named and top.typed) and above[-1] not in rows:
        if not named and len(above[-1].cells) == width - 1 and text[first.start] == '"':
            # R writes row names, and no name for them.
            return Header(width, width, above[-1].start, above[-1].stop, ["", *above[-1].cells])
        if _may_be_row(above[-1].cells, dialect):
            alike = (r for r in above if len(r.cells) == len(above[-1].cells))
            return _as_written(next(alike), options)
    found = Header(width, width, first.start, first.start)
    comment = [record for record in records[: records.index(first)] if record.is_comment][-1:]
    if comment and options.header is None and not (named and top.typed):
        _take_commented_names(found, comment[0], text, dialect, next_is_header=named)
    if named and not found.names:
        found.names, found.data_start, found.min_width = first.cells, first.stop, used
        _take_units(found, top, rows, place + 1)
    if options.header is None and not found.names:
        found.notices.append(
            f"Line {first.line} looks like data, so the columns are named column_1, column_2 and "
            "so on. If it holds their names: --header."
        )
    elif options.header is None and any(map(is_value, found.names[:_SAMPLED_COLUMNS])):
        found.notices.append(f"Line {first.line} names the columns. If it is data: --no_header.")
    return found


def _may_be_row(cells: list[str], dialect: Dialect) -> bool:
    """Whether a line above the table could be its header or a ragged row, and not a title."""
    if all(map(is_value, cells)):
        return True
    if dialect.delimiter == WHITESPACE:
        return len(cells) > 1 and abs(len(cells) - dialect.width) == 1
    return len(cells) > 1


def _as_written(first: CsvRecord, options: CsvOptions) -> Header:
    """The table starts at this record, so that rows of another width are reported."""
    width = len(first.cells)
    if options.header is False or (options.header is None and any(map(is_value, first.cells))):
        return Header(width, width, first.start, first.start)
    return Header(width, filled_width(first.cells), first.start, first.stop, first.cells)


def _take_units(found: Header, top: "_TopRows", rows: list[CsvRecord], place: int) -> None:
    if place < len(rows) - 1 and top.is_units(place):
        cells = rows[place].cells
        found.units = ["" if c in MISSING else re.sub(r"^[(\[](.*)[)\]]$", r"\1", c) for c in cells]
        found.data_start = rows[place].stop
        found.notices.append(
            f"Line {rows[place].line} is read as units. If it holds the names of the columns: "
            f"--skip_lines {rows[place].line - 1}."
        )


def _take_commented_names(
    found: Header, comment: CsvRecord, text: str, dialect: Dialect, next_is_header: bool
) -> None:
    """`numpy.savetxt` and many instruments write the names as the last comment."""
    line = text[comment.start : comment.stop].strip(" \r\n")
    # A column may itself be called "#".
    if dialect.delimiter == WHITESPACE or not line.startswith("#" + dialect.delimiter):
        line = re.sub(r"^(#+ *|(%|//) +)" if dialect.delimiter == WHITESPACE else "^#+ *", "", line)
    names = [cell.strip('"') for cell in dialect.split(line)]
    if len(names) != dialect.width or any(is_value(name) or name.endswith(":") for name in names):
        return
    # Where the next line could be the header too, the comment must not read like a sentence.
    if next_is_header and (len(names) == 1 or " " in line):
        return
    found.names, found.table_start = names, comment.start
    found.notices.append(f"The comment on line {comment.line} names the columns.")


class _TopRows:
    """Compares a row with the columns below it. `typed` are the columns that hold values."""

    def __init__(
        self, rows: list[CsvRecord], width: int, dialect: Dialect, options: CsvOptions
    ) -> None:
        self._spaced = dialect.delimiter == WHITESPACE
        self._lines = [row.line for row in rows]
        width = min(width, _SAMPLED_COLUMNS)
        self._missing = {*MISSING, *options.missing_values}
        self._rows = [row.cells[:width] for row in rows]
        self._values = [list(map(is_value, row)) for row in self._rows]
        lower = range(len(rows) // 2, len(rows))
        self.typed = [
            column
            for column in range(width)
            if sum(self._values[n][column] for n in lower)
            > sum(self._is_word(n, column) for n in lower) / 2
        ]

    def _is_word(self, row: int, column: int) -> bool:
        return not self._values[row][column] and self._rows[row][column] not in self._missing

    def _count_words(self, row: int) -> int:
        return sum(self._is_word(row, column) for column in self.typed)

    def _count_values(self, row: int) -> int:
        return sum(self._values[row][column] for column in self.typed)

    def titles(self) -> int:
        """How many rows at the top are titles, which spreadsheets pad to the table's width."""
        filled = [sum(map(bool, row)) for row in self._rows]
        if not self.typed:
            lone = [row[0] != "" and not any(row[1:]) for row in self._rows]
            return lone.index(False) if False in lone else 0
        if place := self._names_after_gap():
            return place
        for place, row in enumerate(self._rows[:-1]):
            is_fullest = filled[place] > max(filled[:place], default=0)
            if self._could_be_names(place) and (is_fullest or self._is_detail(place - 1)):
                return place + (self._is_sentence(place) and self._could_be_names(place + 1))
            is_sparse = 2 * filled[place] <= len(row) and self._is_word(place, 0)
            if self._count_values(place) and not (is_sparse or self._is_detail(place)):
                break
        return 0

    def _is_detail(self, place: int) -> bool:
        """Such as `Exported:,today` or `Created,2020-01-01`."""
        has_key = 0 in self.typed and self._is_word(place, 0) and any(self._values[place])
        return has_key or self._rows[place][0].endswith(":")

    def _is_sentence(self, place: int) -> bool:
        row = self._rows[place]
        return self._spaced and bool(re.fullmatch(r"[A-Z][a-z]+( [a-z]{2,})+\.?", " ".join(row)))

    def _could_be_names(self, place: int) -> bool:
        return self._count_words(place) == len(self.typed) and all(self._rows[place][1:])

    def _names_after_gap(self) -> int:
        """A blank line tells the header from a title that happens to have as many cells."""
        for place in range(1, len(self._rows) - 1):
            if self._lines[place] > self._lines[place - 1] + 1 and self._could_be_names(place):
                bracketed = any(cell.startswith(("(", "[")) for cell in self._rows[place])
                if not bracketed and self._count_values(place + 1):
                    return place
            if not self._count_words(place):
                break
        return 0

    def is_header(self, place: int) -> bool:
        row, below = self._rows[place], self._rows[place + 1 :]
        if not self.typed:
            recurs = (cell in (other[n] for other in below) for n, cell in enumerate(row))
            return not all(recurs)
        return self._count_words(place) > 0 or self._has_numbers_for_names(row, below)

    def _has_numbers_for_names(self, row: list[str], below: list[list[str]]) -> bool:
        """Years, wavelengths, or the 0, 1, 2 that pandas writes for a frame without names."""
        columns = [column for column in self.typed if column or row[0]]
        if len(columns) < 2 or not below or not all(row[n].isdecimal() for n in columns):
            return False
        names = [int(row[column]) for column in columns]
        if any(left >= right for left, right in itertools.pairwise(names)):
            return False
        cells = [other[column] for other in below for column in columns]
        if names[0] >= 1900 and names[-1] <= 2100:
            return not any(re.fullmatch(r"(19|20)\d\d", other[columns[0]]) for other in below)
        counts = names == list(range(len(names)))
        if counts and not row[0]:
            return True
        has_integers = any(cell.lstrip("-").isdecimal() for cell in cells)
        return (counts or columns[0] > 0) and not has_integers

    def is_units(self, place: int) -> bool:
        row = self._rows[place]
        if not self.typed or any(self._values[place]):
            return False
        others = [cell for n, cell in enumerate(row) if n not in self.typed or len(row) == 1]
        if not all(re.fullmatch(r"-?|[(\[].*[)\]]|(?i:units?:?)", cell) for cell in others):
            return False
        dashes = set(row) - {""} == {"-"} and not any("-" in r for r in self._rows[place + 1 :])
        return self._count_words(place) > 0 or dashes
