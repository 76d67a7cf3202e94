"""Finding the table in the first lines of a file: its delimiter, its names and its first row."""

import collections
import contextlib
import dataclasses
import itertools
import re
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats.base import suffix
from scitfds.formats.csv import header, records
from scitfds.formats.csv.options import WHITESPACE, CsvOptions
from scitfds.formats.csv.records import NO_DELIMITER, CsvRecord, Dialect, QuoteError
from scitfds.formats.csv.spellings import is_value
from scitfds.formats.csv.text import Text, open_text

MAX_ROW_BYTES = 64 << 20
MAX_COLUMNS = 100_000
_HEAD_BYTES = 1 << 20
_HEAD_RECORDS = 500
_MAX_KEPT_LINES = 100
# In order of preference, where two fit equally well.
_DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)
_XYZ_SUFFIXES = (".xyz", ".extxyz")
_XYZ = re.compile(r"\ufeff?[ \t]*(?P<count>[0-9]{1,9})[ \t]*\r?\n(?P<comment>.*)\n")
_ATOM = re.compile(r"\s*([A-Z][a-zA-Z]?\w{0,3}|[0-9]{1,3})(\s+[-+]?[0-9.]+([eEdD][-+]?[0-9]+)?){3}")


@dataclasses.dataclass(frozen=True)
class CsvFile:
    """A file, and where and how its table is written."""

    text: Text
    dialect: Dialect
    names: list[str]  # one a cell; empty where the file gives none
    min_width: int  # a row may leave out the unnamed, empty cells at its end
    units: list[str]
    start: int  # the offset of the first row
    line: int
    preamble: list[str]
    notices: list[str]


def sniff(path: Path, options: CsvOptions) -> CsvFile:
    text, notices = open_text(path, options.encoding)
    head = _head(text, options.skip_lines or 0)
    _refuse_molecules(path, head, options)
    skipped = "".join(re.findall(r"[^\r\n]*(?:\r\n?|\n)", head)[: options.skip_lines or 0])
    hint = re.match(r'\ufeff?"?sep=(.)"?\W*?(?:\r\n?|\n)', head)
    offset = max(len(skipped), hint.end() if hint else 0, head.startswith("\ufeff"))
    body, line = head[offset:], 1 + records.count_lines(head[:offset].encode())
    if options.skip_footer:
        body = records.without_last_lines(body.encode(), options.skip_footer).decode()
    delimiter = options.delimiter or (hint[1] if hint and hint[1].isascii() else None)
    dialect = Dialect(delimiter or _delimiter(body, options), options.quotes, options.comments)
    dialect, top = _with_width(text, dialect, body, line)
    found = header.find(top, body, dialect, options)
    dialect = dataclasses.replace(dialect, width=found.width)
    if found.width > MAX_COLUMNS:
        cause = f"it has {found.width:,} columns, over the limit of {MAX_COLUMNS:,}"
        raise SourceError(path, cause, "Save so wide a table as an HDF5 array.")
    above = (skipped + body[: found.table_start]).lstrip("\ufeff").splitlines()
    preamble = [line for line in above if line.strip(f' \t"{dialect.delimiter}')]
    notices += found.notices
    if preamble and options.skip_lines is None:
        notices.append(
            f"{len(preamble):,} line(s) above the table are not data, starting with "
            f"{preamble[0][:60]!r}. --skip_lines sets how many."
        )
    before = head[: offset + found.data_start].encode()
    return CsvFile(
        text=text,
        dialect=dialect,
        names=records.padded(found.names, found.width),
        min_width=found.min_width,
        units=records.padded(found.units, found.width),
        start=len(before),
        line=1 + records.count_lines(before),
        preamble=[line[:1000] for line in preamble[:_MAX_KEPT_LINES]],
        notices=notices,
    )


def _refuse_molecules(path: Path, head: str, options: CsvOptions) -> None:
    """XYZ has, for each structure: its number of atoms, a comment, and a line for each atom."""
    if options.skip_lines is None and (start := _XYZ.match(head)):
        is_extended = re.search(r"\b(Properties|Lattice) *=", start["comment"], re.IGNORECASE)
        atoms = head[start.end() :].splitlines()[: int(start["count"])]
        # Under another name, a table below its number of rows may look the same.
        is_plain = suffix(path) in _XYZ_SUFFIXES and all(map(_ATOM.match, atoms))
        if is_extended or is_plain:
            cause = (
                f"it is {'extended ' if is_extended else ''}XYZ, which holds structures of atoms"
            )
            remedy = (
                "Read it with `ase.io.read`, and save each structure as a group of an HDF5 file."
            )
            raise SourceError(path, f"{cause} and is no table", remedy)


def _head(text: Text, skip_lines: int) -> str:
    data, lines = bytearray(), 0
    for piece in text.pieces():
        data += piece
        lines += records.count_lines(piece)
        if len(data) > MAX_ROW_BYTES or (len(data) > _HEAD_BYTES and lines > skip_lines + 20):
            data = data[: records.whole_lines_end(data)]
            if not data:
                cause = f"its first line is longer than {MAX_ROW_BYTES >> 20} MiB"
                raise SourceError(text.path, cause, "Check that it is a table.")
            break
    return text.decode(data)


def _first_records(dialect: Dialect, body: str, line: int = 1) -> list[CsvRecord]:
    top, rows = [], 0
    with contextlib.suppress(QuoteError):  # reading the rows reports it
        for record in dialect.records(body, line):
            top.append(record)
            rows += any(record.cells)
            if rows == _HEAD_RECORDS:
                break
    return top


def _usual_width(rows: list[list[str]]) -> int:
    """The width of the rows that hold most of the cells. One long line may be a title."""
    counts = collections.Counter(map(len, rows))
    return max(counts, key=lambda n: (min(n, counts[n]) > 1, counts[n] * (n - 0.9)), default=0)


def _with_width(
    text: Text, dialect: Dialect, body: str, line: int
) -> tuple[Dialect, list[CsvRecord]]:
    top = _first_records(dialect, body, line)
    rows = [record.cells for record in top if any(record.cells)]
    # Every row may start with "#", as colours do.
    hashed = [dialect.split(body[r.start : r.stop].strip()) for r in top if r.is_comment]
    hashed = [cells for cells in hashed if re.match(r"#[^# ]", cells[0])]
    width = _usual_width(rows or hashed)
    firsts = [cells[0] for cells in rows if len(cells) == width][1:]
    is_text = 2 * sum(map(is_value, firsts)) <= len(firsts)
    dialect = dataclasses.replace(dialect, width=width, hash_may_be_data=is_text)
    top = _first_records(dialect, body, line)
    if not any(any(record.cells) for record in top):
        if sum(record.stop - record.start for record in top) < len(body):
            raise records.unclosed_quote(text.path, line + len(top))
        raise SourceError(text.path, "it has no rows", "Export it again, or leave it out.")
    return dialect, top


def _delimiter(body: str, options: CsvOptions) -> str:
    def rows_by(delimiter: str) -> list[list[str]]:
        top = _first_records(Dialect(delimiter, options.quotes, options.comments), body)
        return [record.cells for record in top if any(record.cells)]

    candidates = {mark: rows_by(mark) for mark in _DELIMITERS if mark in body}
    lines = rows_by(NO_DELIMITER)
    count = max(map(len, [lines, *candidates.values()]))
    scores = {
        mark: _fit(rows, min(count, 2 * len(rows))) - (0.05 if mark == WHITESPACE else 0)
        for mark, rows in candidates.items()
        if _usual_width(rows) > 1
    }
    if not scores:
        hashed = next((mark for mark in _DELIMITERS[:-1] if mark in body and not lines), None)
        return hashed or NO_DELIMITER
    best = max(scores, key=scores.__getitem__)
    return NO_DELIMITER if _is_one_column(best, candidates[best], lines) else best


def _fit(rows: list[list[str]], count: int) -> float:
    """High where rows have one width, and their cells are values."""
    width = _usual_width(rows)
    regular = [cells for cells in rows if len(cells) == width]
    cells = [cell for row in regular[-20:] for cell in row[:50]]
    leftovers = sum(bool(re.search(r'[\t;|"]|\S,\S*$', c)) and not is_value(c) for c in cells)
    return len(regular) / count + (sum(map(is_value, cells)) - leftovers / 2) / len(cells) / 2


def _is_one_column(delimiter: str, rows: list[list[str]], lines: list[list[str]]) -> bool:
    """Whether the delimiter is only part of the values, as in `1,5` or `Ada Lovelace`."""
    one_name = len(rows[0]) == 1
    if (one_name or delimiter == WHITESPACE) and len(lines) > 1:
        # Digits with spaces between them are columns, not thousands.
        cells = (cell for cell, *_ in itertools.islice(lines, 1, 50))
        if all(is_value(cell) and not re.fullmatch(r"[-\d.]+( [\d.]+)+", cell) for cell in cells):
            return True
    if delimiter != WHITESPACE:
        return False
    width = _usual_width(rows)
    regular = [cells for cells in rows if records.filled_width(cells) == width]
    if not any(is_value(cell) for cells in regular for cell in cells[:50]):
        return len(regular) < len(rows) or len(rows) == 1
    mixed = regular and 0 < sum(map(is_value, regular[0])) < width
    return one_name and bool(mixed)
