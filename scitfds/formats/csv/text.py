"""A file as a stream of UTF-8, whatever its compression and encoding."""

import bz2
import codecs
import contextlib
import dataclasses
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from scitfds.errors import SourceError

_PIECE_BYTES = 1 << 18
_PROBE_BYTES = 8 << 10
_OPENERS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NAME_IT = "Name its encoding with --encoding, such as cp1251, cp1250, shift_jis or gbk."


@dataclasses.dataclass(frozen=True)
class Text:
    """Offsets count bytes of the UTF-8 stream."""

    path: Path
    encoding: str
    seekable: bool  # otherwise, reaching an offset means reading all that comes before it

    def pieces(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        with _open(self.path) as file:
            at = file.seek(start) if self.seekable else 0
            pieces = _read_all(file)
            for piece in pieces if self.encoding == "utf-8" else self._recoded(pieces):
                if stop is not None and at >= stop:
                    return
                wanted = piece[max(0, start - at) : None if stop is None else stop - at]
                at += len(piece)
                if wanted:
                    yield wanted

    def _recoded(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from (text.encode() for text in codecs.iterdecode(pieces, self.encoding))
        except UnicodeError as error:
            cause = f"it is not {self.encoding} text throughout ({error})"
            raise SourceError(self.path, cause, _NAME_IT) from None


def _read_all(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_PIECE_BYTES), b"")


def _decompressor(path: Path) -> Callable[..., Any] | None:
    with open(path, "rb") as file:
        start = file.read(10)
    return next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)


@contextlib.contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    try:
        with (_decompressor(path) or open)(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise SourceError(path, error.strerror.lower(), "Check the path.") from None
        cause = f"the compressed file is damaged or truncated ({error})"
        raise SourceError(path, cause, "Copy or download it again.") from None


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 5 and min(even, odd) <= max(even, odd) / 20:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _probe(path: Path) -> bytes:
    with _open(path) as file:
        return file.read(_PROBE_BYTES)


def _is_text(start: bytes) -> bool:
    text = start.decode(_wide_encoding(start) or "latin-1", "replace")
    controls = re.findall(r"[\x00-\x08\x0e-\x19\x1c-\x1f\ufffd]", text)
    return len(controls) <= 1 + len(text) // 100


def looks_like_text(path: str | os.PathLike[str]) -> bool:
    """Whether a file starts like text, once it is decompressed."""
    try:
        return _is_text(_probe(Path(path)))
    except SourceError:  # `open_csv` says what is wrong with it
        return Path(path).is_file() and re.search(r"\.[ct]sv\b", Path(path).name, re.I) is not None


def open_text(path: Path, encoding: str | None) -> tuple[Text, list[str]]:
    """Settles the encoding from the whole file. Returns notices too."""
    start, notices = _probe(path), []
    if encoding is None and not _is_text(start):
        raise SourceError(path, "it is not text", "Export the table as CSV.")
    name = codecs.lookup(encoding or _wide_encoding(start) or "utf-8").name.removesuffix("-sig")
    if name == "utf-8" and (line := _first_line_not_utf8(path)):
        if encoding or start.startswith(codecs.BOM_UTF8) or not _looks_western(path):
            raise SourceError(path, f"line {line:,} is not UTF-8", _NAME_IT)
        name = "cp1252"
        notices.append(
            f"Line {line:,} is not UTF-8, so the file is read as Windows-1252. "
            "If letters look wrong, give --encoding."
        )
    return Text(path, name, name == "utf-8" and not _decompressor(path)), notices


def _first_line_not_utf8(path: Path) -> int | None:
    decoder, line = codecs.getincrementaldecoder("utf-8")(), 1
    with _open(path) as file:
        try:
            for piece in _read_all(file):
                decoder.decode(piece)
                line += piece.count(b"\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object.count(b"\n", 0, error.start)
    return None


def _looks_western(path: Path) -> bool:
    """Western text has lone accents among ASCII letters; other scripts have runs of high bytes."""
    lone = clustered = 0
    with _open(path) as file:
        for piece in _read_all(file):
            for run in () if piece.isascii() else re.findall(rb"[\x80-\xff]+", piece):
                is_utf8 = run.decode(errors="ignore").encode() == run
                if len(run) > 2 or is_utf8:
                    clustered += len(run)
                else:
                    lone += len(run)
            if lone + clustered > 10_000:
                break
    return lone > clustered
