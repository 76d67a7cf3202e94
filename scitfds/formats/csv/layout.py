"""Finding the table in the first lines of a file: its delimiter, its names and its first row."""

import collections
import contextlib
import dataclasses
import itertools
import re

from scitfds.errors import SourceError
from scitfds.formats.csv import header
from scitfds.formats.csv.options import WHITESPACE, CsvOptions
from scitfds.formats.csv.records import (
    NO_DELIMITER,
    Dialect,
    QuoteError,
    Record,
    count_lines,
    filled_width,
    unclosed_quote,
)
from scitfds.formats.csv.spellings import is_value
from scitfds.formats.csv.text import Text

MAX_ROW_BYTES = 64 << 20
MAX_COLUMNS = 100_000
_HEAD_BYTES = 1 << 20
_HEAD_RECORDS = 500
_MAX_KEPT_LINES = 100
# In order of preference, where two fit equally well.
_DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)


@dataclasses.dataclass(frozen=True)
class Layout:
    text: Text
    dialect: Dialect
    names: list[str]  # one a cell; empty where the file gives none
    has_header: bool
    min_width: int  # a row may leave out the unnamed, empty cells at its end
    units: list[str]
    start: int  # the offset of the first row
    line: int
    preamble: list[str]
    notices: list[str]


def find_layout(text: Text, options: CsvOptions) -> Layout:
    head = _head(text, options.skip_lines or 0)
    skipped = "".join(re.findall(r"[^\r\n]*(?:\r\n?|\n)", head)[: options.skip_lines or 0])
    hint = re.match(r'\ufeff?"?sep=(.)"?\W*?(?:\r\n?|\n)', head)
    offset = max(len(skipped), hint.end() if hint else 0, head.startswith("\ufeff"))
    body, line = head[offset:], 1 + count_lines(head[:offset].encode())
    if options.skip_footer:
        body = without_last_lines(body.encode(), options.skip_footer).decode()
    delimiter = options.delimiter or (hint[1] if hint and hint[1].isascii() else None)
    dialect = Dialect(NO_DELIMITER, options.quotes, options.comments)
    dialect = dataclasses.replace(dialect, delimiter=delimiter or _delimiter(body, dialect))
    dialect, records = _with_width(text, dialect, body, line)
    found = header.find(records, body, dialect, options)
    dialect = dataclasses.replace(dialect, width=found.width)
    if found.width > MAX_COLUMNS:
        cause = f"it has {found.width:,} columns, over the limit of {MAX_COLUMNS:,}"
        raise SourceError(text.path, cause, "Save so wide a table as an HDF5 array.")
    above = (skipped + body[: found.table_start]).lstrip("\ufeff").splitlines()
    preamble = [line for line in above if line.strip(f' \t"{dialect.delimiter}')]
    notices = list(found.notices)
    if preamble and options.skip_lines is None:
        notices.append(
            f"{len(preamble):,} line(s) above the table are not data, starting with "
            f"{preamble[0][:60]!r}. --skip_lines sets how many."
        )
    before = head[: offset + found.data_start].encode()
    return Layout(
        text=text,
        dialect=dialect,
        names=_padded(found.names, found.width),
        has_header=bool(found.names),
        min_width=found.min_width,
        units=_padded(found.units, found.width),
        start=len(before),
        line=1 + count_lines(before),
        preamble=[line[:1000] for line in preamble[:_MAX_KEPT_LINES]],
        notices=notices,
    )


def _padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def without_last_lines(data: bytes, count: int) -> bytes:
    """Blank lines do not count."""
    for _ in range(min(count, len(data))):
        data = data.rstrip()
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
    return data


def _head(text: Text, skip_lines: int) -> str:
    data, lines = bytearray(), 0
    for piece in text.pieces():
        data += piece
        lines += count_lines(piece)
        if len(data) > MAX_ROW_BYTES or (len(data) > _HEAD_BYTES and lines > skip_lines + 20):
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]
            if not data:
                cause = f"its first line is longer than {MAX_ROW_BYTES >> 20} MiB"
                raise SourceError(text.path, cause, "Check that it is a table.")
            break
    return text.decode(data)


def _first_records(dialect: Dialect, body: str, line: int = 1) -> list[Record]:
    records, rows = [], 0
    with contextlib.suppress(QuoteError):  # reading the rows reports it
        for record in dialect.records(body, line):
            records.append(record)
            rows += any(record.cells)
            if rows == _HEAD_RECORDS:
                break
    return records


def _usual_width(rows: list[list[str]]) -> int:
    """The width of the rows that hold most of the cells. One long line may be a title."""
    counts = collections.Counter(map(len, rows))
    return max(counts, key=lambda n: (min(n, counts[n]) > 1, counts[n] * (n - 0.9)), default=0)


def _with_width(text: Text, dialect: Dialect, body: str, line: int) -> tuple[Dialect, list[Record]]:
    records = _first_records(dialect, body, line)
    rows = [record.cells for record in records if any(record.cells)]
    # Every row may start with "#", as colours do.
    hashed = [dialect.split(body[r.start : r.stop].strip()) for r in records if r.is_comment]
    hashed = [cells for cells in hashed if re.match(r"#[^# ]", cells[0])]
    width = _usual_width(rows or hashed)
    firsts = [cells[0] for cells in rows if len(cells) == width][1:]
    is_text = 2 * sum(map(is_value, firsts)) <= len(firsts)
    dialect = dataclasses.replace(dialect, width=width, hash_may_be_data=is_text)
    records = _first_records(dialect, body, line)
    if not any(any(record.cells) for record in records):
        if sum(record.stop - record.start for record in records) < len(body):
            raise unclosed_quote(text.path, line + len(records))
        raise SourceError(text.path, "it has no rows", "Export it again, or leave it out.")
    return dialect, records


def _delimiter(body: str, dialect: Dialect) -> str:
    def rows_by(delimiter: str) -> list[list[str]]:
        records = _first_records(dataclasses.replace(dialect, delimiter=delimiter), body)
        return [record.cells for record in records if any(record.cells)]

    candidates = {mark: rows_by(mark) for mark in _DELIMITERS if mark in body}
    lines = rows_by(NO_DELIMITER)
    count = max(map(len, [lines, *candidates.values()]))
    scores = {
        mark: _fit(rows, min(count, 2 * len(rows))) - 0.05 * (mark == WHITESPACE)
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
    regular = [cells for cells in rows if filled_width(cells) == width]
    if not any(is_value(cell) for cells in regular for cell in cells[:50]):
        return len(regular) < len(rows) or len(rows) == 1
    mixed = regular and 0 < sum(map(is_value, regular[0])) < width
    return one_name and bool(mixed)
