"""A file as a stream of UTF-8, whatever its compression and encoding."""

import codecs
import contextlib
import dataclasses
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import chardet

from scitfds.errors import SourceError
from scitfds.formats import archives

_PIECE_BYTES = 1 << 18
_BLOCK_BYTES = 32 << 10
# What spreadsheets and instruments write. The library's others only bring false matches.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (932, 949, *range(1250, 1257))),
    *("gb18030", "big5", "euc-jp", "koi8-r"),
]
# The library's figures are low on tables. Under this one, it is often wrong.
_LEAST_CONFIDENCE = 0.045
_NAME_IT = "Name its encoding with --encoding, such as cp1252, cp1251, shift_jis or gbk."


@dataclasses.dataclass(frozen=True)
class Text:
    """Offsets count bytes of the UTF-8 stream."""

    path: Path
    encoding: str
    seekable: bool  # otherwise, reaching an offset means reading all that comes before it

    def pieces(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        with _open(self.path) as file:
            at = file.seek(start) if self.seekable else 0
            pieces = iter(lambda: file.read(_PIECE_BYTES), b"")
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
            raise SourceError(self.path, cause, _NAME_IT) from error

    def decode(self, data: bytes | bytearray, line: int = 1) -> str:
        """Whole lines from `pieces`, of which the first is number `line`."""
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line += data.count(b"\n", 0, error.start)
            raise SourceError(self.path, f"line {line:,} is not UTF-8", _NAME_IT) from error


@contextlib.contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    try:
        with open(path, "rb") as file, archives.decompressed(file) as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.strerror:
            remedy = "Check the path, and the disk that it is on."
            raise SourceError(path, error.strerror.lower(), remedy) from error
        cause = f"the compressed file is damaged or truncated ({error})"
        raise SourceError(path, cause, "Copy or download it again.") from error


def open_text(path: Path, encoding: str | None) -> tuple[Text, list[str]]:
    """Returns notices too."""
    encoding, notices = (encoding, []) if encoding else _encoding_of(path)
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    with _open(path) as file:
        return Text(path, name, name == "utf-8" and isinstance(file, io.BufferedReader)), notices


def _encoding_of(path: Path) -> tuple[str, list[str]]:
    encoding, confidence = _detected(data := _beyond_ascii(path))
    if encoding is None:
        remedy = f"Export the table as CSV. Is it text all the same? {_NAME_IT}"
        raise SourceError(path, "it is not text in any usual encoding", remedy)
    if encoding.startswith("utf"):
        return encoding, []
    word = re.search(r"\w{0,8}[^\0-\x7f][^\0-/;|]{0,16}", text := data.decode(encoding, "replace"))
    # Code pages that share these characters, such as é and °, tie. The commonest stands for them.
    encoding = "cp1252" if text == data.decode("cp1252", "replace") else encoding
    reading = f"{encoding}, which gives {word and word[0]!r}"
    if encoding != "cp1252" and confidence < _LEAST_CONFIDENCE:
        cause = f"it is not UTF-8, and has too few words to be sure that it is {reading}"
        raise SourceError(path, cause, _NAME_IT)
    return encoding, [f"The file is not UTF-8. It is read as {reading}."]


def looks_like_text(path: Path) -> bool:
    """Whether a file starts like text in any encoding, once it is decompressed."""
    try:
        with _open(path) as file:
            return _detected(file.read(_BLOCK_BYTES + 1))[0] is not None
    except SourceError:  # `open_csv` says what is wrong with it
        return path.is_file() and re.search(r"\.[ct]sv\b", path.name, re.I) is not None


def _detected(data: bytes) -> tuple[str | None, float]:
    found = chardet.detect(
        data, max_bytes=_BLOCK_BYTES, include_encodings=_ENCODINGS, compat_names=False
    )
    return found["encoding"], found["confidence"]


def _beyond_ascii(path: Path) -> bytes:
    """The first lines that depend on the encoding, however late they come."""
    with _open(path) as file:
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            if b"\0" in block:  # UTF-16 or UTF-32, whose lines end otherwise
                return block
            if not block.isascii():
                return b"".join(line for line in block.splitlines(True) if not line.isascii())
    return b""
