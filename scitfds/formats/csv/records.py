"""Splitting text into records, one at a time. The plain way, which also knows line numbers."""

import dataclasses
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scitfds.errors import SourceError
from scitfds.formats.csv.options import WHITESPACE
from scitfds.formats.csv.spellings import SPREADSHEET_ERRORS

# No text has it, so each line is one cell.
NO_DELIMITER = "\x1f"
PADDING = " \t"
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


class QuoteError(ValueError):
    def __init__(self, line: int, unfinished: bool) -> None:
        self.line = line
        self.unfinished = unfinished  # more text could still close the quote


def unclosed_quote(path: Path, line: int) -> SourceError:
    cause = f"a quote that opens on line {line:,} is not closed at the end of a cell"
    remedy = "Close it or, if quotes are ordinary characters here, give --no_quotes."
    return SourceError(path, cause, remedy)


class CsvRecord(NamedTuple):
    cells: list[str]  # none for a blank line
    line: int
    start: int
    stop: int
    is_comment: bool = False


@dataclasses.dataclass(frozen=True)
class Dialect:
    """How a table's rows are written.

    Attributes:
        width: Cells in a row; 0 while that is unknown.
        hash_may_be_data: The first column is text, so a full row such as `#ff0000,red` is data.
    """

    delimiter: str
    quotes: bool = True
    comments: bool = True
    width: int = 0
    hash_may_be_data: bool = False

    def records(self, text: str, line: int = 1) -> Iterator[CsvRecord]:
        at = 0
        while at < len(text):
            match = _LINE.match(text, at)
            assert match is not None
            content, stop, lines = match[1], match.end(), 1
            is_comment = self.comments and self._is_comment(content.lstrip(" "))
            if is_comment or not content.strip(PADDING + "\x1a"):
                cells: list[str] = []
            elif self.quotes and '"' in content:
                cells, stop = self._quoted_cells(text, at, line)
                lines = count_lines(text[at:stop].encode())
            else:
                cells = self.split(content)
            yield CsvRecord(cells, line, at, stop, is_comment)
            at, line = stop, line + lines

    def split(self, content: str) -> list[str]:
        if self.delimiter == WHITESPACE:
            return re.split(r"[ \t]+", content.strip(PADDING))
        return [cell.strip(PADDING) for cell in content.split(self.delimiter)]

    def _is_comment(self, content: str) -> bool:
        if not content.startswith(("#", "%", "//")):
            return content.startswith("```") and self.delimiter not in content
        if content.startswith(SPREADSHEET_ERRORS):
            return False
        if not self.hash_may_be_data or content[:2] in ("#", "# ", "##"):
            return True
        unquoted = re.sub(r'"[^"]*"?', "x", content) if self.quotes else content
        return len(self.split(unquoted)) != self.width

    def _quoted_cells(self, text: str, at: int, line: int) -> tuple[list[str], int]:
        opening, quoted, bare, ending = _cell_patterns(self.delimiter)
        cells = []
        while True:
            match = quoted.match(text, at)
            if match and (end := ending.match(text, match.end())):
                cells.append(match[1].replace('""', '"'))
            elif opening.match(text, at) and (not match or re.search(r"[\r\n]", match[1])):
                raise QuoteError(line, unfinished=not match)
            else:  # quotes within a cell, as in `5" disk` or `"Best" buy`, are part of it
                match = bare.match(text, at)
                assert match is not None
                cells.append(match[0].strip(PADDING))
                end = ending.match(text, match.end())
                assert end is not None
            at = end.end()
            if end["last"] is not None:
                return cells, at


@functools.cache
def _cell_patterns(delimiter: str) -> list[re.Pattern[str]]:
    spaced = delimiter == WHITESPACE
    pad = " *" if delimiter == "\t" else r"[ \t]*"
    marks = r" \t" if spaced else re.escape(delimiter)
    separator = r"[ \t]+" if spaced else pad + marks
    patterns = (
        pad + '"',
        pad + r'"([^"]*(?:""[^"]*)*)"(?!")',
        rf"{pad}[^{marks}\r\n]*",
        rf"(?P<last>{pad}(?:\r\n?|\n|\Z))|{separator}",
    )
    return [re.compile(pattern) for pattern in patterns]


def count_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + lone_returns


def whole_lines_end(data: bytes | bytearray) -> int:
    """Where the last whole line ends. A carriage return at the very end may await its line feed."""
    return max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1


def without_last_lines(data: bytes, count: int) -> bytes:
    """Blank lines do not count."""
    for _ in range(min(count, len(data))):
        data = data.rstrip()
        data = data[: whole_lines_end(data)]
    return data


def padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def filled_width(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width
