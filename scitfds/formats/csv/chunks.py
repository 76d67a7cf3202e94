"""The rows of a file, a few MiB at a time, as columns of strings."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scitfds.errors import SourceError
from scitfds.formats.csv import records
from scitfds.formats.csv.options import WHITESPACE
from scitfds.formats.csv.records import PADDING, CsvRecord, QuoteError
from scitfds.formats.csv.sniffing import MAX_ROW_BYTES, CsvFile

CHUNK_BYTES = 2 << 20
# Each column of each chunk costs some calls, so a wide table needs larger chunks.
_BYTES_PER_COLUMN = 4 << 10


@dataclasses.dataclass
class CsvChunk:
    columns: list[pa.StringArray]
    size: int  # the bytes that it was made from
    comments: int = 0
    empty_rows: int = 0
    repeated_headers: int = 0
    lines: int = 0


def read_chunks(
    file: CsvFile, start: int, line: int, stop: int | None = None, skip_footer: int = 0
) -> Iterator[CsvChunk]:
    """`start` and `stop` are offsets at which a row begins."""
    wanted = size = max(CHUNK_BYTES, min(_BYTES_PER_COLUMN * file.dialect.width, 32 << 20))
    pieces, pending, final = file.text.pieces(start, stop), bytearray(), False
    while not final:
        while len(pending) < wanted and not final:
            piece = next(pieces, b"")
            pending += piece
            final = not piece
        end = None if final else records.whole_lines_end(pending)
        data = records.without_last_lines(bytes(pending[:end]), skip_footer)
        chunk = parse_fast(file, data) or parse_plain(file, data, line, final)
        chunk.lines = records.count_lines(data[: chunk.size])
        del pending[: chunk.size]
        if len(pending) > MAX_ROW_BYTES:
            cause = f"the row at line {line + chunk.lines:,} is over {MAX_ROW_BYTES >> 20} MiB long"
            raise SourceError(file.text.path, cause, "Close its quote, or give --no_quotes.")
        line, wanted = line + chunk.lines, max(size, 2 * len(pending))
        if file.dialect.width > 1:
            chunk.empty_rows = _drop(chunk, [""] * file.dialect.width)
            # Joining files leaves their headers behind.
            if any(file.names) and not any(name[:1].isdigit() for name in file.names[:2]):
                chunk.repeated_headers = _drop(chunk, file.names)
        yield chunk


def parse_fast(file: CsvFile, data: bytes) -> CsvChunk | None:
    """Equal to `parse_plain`, or None for text that has anything irregular in it."""
    dialect, size = file.dialect, len(data)
    quoted = dialect.quotes and b'"' in data
    if quoted and not _has_regular_quotes(data, dialect.delimiter):
        return None
    marks = any(mark in data for mark in (b"#", b"%", b"`", b"//"))
    marked = marks and re.search(rb"[\r\n] *(?:[#%`]|//)", b"\n" + data)
    if not data or marked or dialect.width == 1 or data.startswith("\ufeff".encode()):
        return None
    if dialect.delimiter == WHITESPACE:
        if quoted or b"\v" in data or b"\f" in data:
            return None
        data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    names = [str(place) for place in range(dialect.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=size + 1),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter, quote_char=quoted and '"', newlines_in_values=quoted
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    if any(mark != dialect.delimiter and mark.encode() in data for mark in PADDING):
        columns = [pc.ascii_trim(column, PADDING) for column in columns]
    return CsvChunk(columns, size)


def _has_regular_quotes(data: bytes, delimiter: str) -> bool:
    """Whether quotes only ever wrap a whole cell, with no padding that Arrow would blur."""
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    opening, closing = quotes[::2], quotes[1::2]
    outside = np.concatenate([codes[opening - 1], codes[closing + 1]])
    inside = np.concatenate([codes[opening + 1], codes[closing - 1]])
    return bool(
        len(opening) == len(closing)
        and np.isin(outside, list(f'{delimiter}\r\n"'.encode())).all()
        and not np.isin(inside[outside != ord('"')], list(PADDING.encode())).any()
    )


def parse_plain(file: CsvFile, data: bytes, line: int, final: bool) -> CsvChunk:
    text, width = file.text.decode(data, line), file.dialect.width
    rows, comments, blanks, end = [], 0, 0, 0
    try:
        for record in file.dialect.records(text, line):
            if record.cells:
                rows.append(record.cells if len(record.cells) == width else _fitted(file, record))
            comments += record.is_comment
            blanks += not record.cells and not record.is_comment
            end = record.stop
    except QuoteError as error:
        if final or not error.unfinished:
            raise records.unclosed_quote(file.text.path, error.line) from error
    columns = zip(*rows, strict=True) if rows else [()] * width
    arrays = [pa.array(column, pa.string()) for column in columns]
    # In a table of one column, a blank line may have been meant as a value.
    return CsvChunk(arrays, len(text[:end].encode()), comments, blanks if width == 1 else 0)


def _fitted(file: CsvFile, record: CsvRecord) -> list[str]:
    """A row that differs from the others only in empty cells at its end."""
    cells, width = record.cells, file.dialect.width
    if any(cells) and (len(cells) < file.min_width or records.filled_width(cells) > width):
        raise SourceError(
            file.text.path,
            f"line {record.line:,} has {len(cells)} cell(s) where the table has {width}, "
            f"starting with {cells[0][:40]!r}",
            "Mend the line. If it lies above or below the table, give --skip_lines or "
            "--skip_footer; if cells are split wrongly, give --delimiter.",
        )
    return records.padded(cells, width)


def _drop(chunk: CsvChunk, cells: list[str]) -> int:
    """Removes the rows that equal `cells`, and counts them."""
    same = pa.scalar(True)
    for column, cell in zip(chunk.columns, cells, strict=True):
        same = pc.and_(same, pc.equal(column, cell))
        if not same.true_count:
            return 0
    chunk.columns = [column.filter(pc.invert(same)) for column in chunk.columns]
    return int(same.true_count)
