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

from scitfds.errors import SourceError
from scitfds.formats import archives
from scitfds.formats.csv import encodings

_PIECE_BYTES = 1 << 18
_BLOCK_BYTES, _MAX_BLOCK_BYTES = 32 << 10, 16 << 20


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
            raise SourceError(self.path, cause, encodings.NAME_IT) from error

    def decode(self, data: bytes | bytearray, line: int = 1) -> str:
        """Whole lines from `pieces`, of which the first is number `line`."""
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line += data.count(b"\n", 0, error.start)
            raise SourceError(
                self.path, f"line {line:,} is not UTF-8", encodings.NAME_IT
            ) from error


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
    data = b"" if encoding else _beyond_ascii(path)
    found = encoding or encodings.encoding_of(path, data)
    name, notices = codecs.lookup(found).name.removesuffix("-sig"), []
    if data and not name.startswith("utf"):
        word = encodings.first_word(data.decode(name))
        notices.append(f"The file is not UTF-8. It is read as {name}, which gives {word!r}.")
    with _open(path) as file:
        return Text(path, name, name == "utf-8" and isinstance(file, io.BufferedReader)), notices


def looks_like_text(path: Path) -> bool:
    """Whether a file starts like text in any encoding, once it is decompressed."""
    try:
        with _open(path) as file:
            start = _whole_characters(file)
    except SourceError:  # `open_csv` says what is wrong with it
        return path.is_file() and re.search(r"\.[ct]sv\b", path.name, re.I) is not None
    return encodings.is_text(start.decode("latin-1")) or bool(encodings.readings(start))


def _beyond_ascii(path: Path) -> bytes:
    """The first lines that depend on the encoding. Numbers around them would drown them out."""
    with _open(path) as file:
        while block := _whole_characters(file):
            if b"\0" in block:  # UTF-16 or UTF-32
                return block
            if not block.isascii():
                return b"".join(line for line in block.splitlines(True) if not line.isascii())
    return b""


def _whole_characters(file: IO[bytes]) -> bytes:
    """The next block. Half a character at its end would rule its encoding out."""
    block = bytearray(file.read(_BLOCK_BYTES))
    while not block[-2:].isascii() and len(block) < _MAX_BLOCK_BYTES and (more := file.read(4)):
        block += more
    return bytes(block)
