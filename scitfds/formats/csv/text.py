"""A file as a stream of UTF-8, whatever its compression and encoding."""

import codecs
import contextlib
import dataclasses
import io
import itertools
import lzma
import math
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import charset_normalizer

from scitfds.errors import SourceError
from scitfds.formats import archives

_PIECE_BYTES = 1 << 18
_BLOCK_BYTES = 8 << 10
_SAMPLED_BLOCKS = 32
# In order of preference. The library's own would take a short table in UTF-8 for UTF-16.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_UNMARKED = ["utf_16_le", "utf_16_be"]
# A continuation byte of UTF-8, or the second half of a pair in UTF-16.
_INSIDE_CHARACTER = re.compile(rb"[\x80-\xbf]|.?[\xdc-\xdf]", re.DOTALL)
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
            raise SourceError(path, error.strerror.lower(), "Check the path.") from error
        cause = f"the compressed file is damaged or truncated ({error})"
        raise SourceError(path, cause, "Copy or download it again.") from error


def open_text(path: Path, encoding: str | None) -> tuple[Text, list[str]]:
    """Returns notices too."""
    sample = b"" if encoding else _sample(path, _SAMPLED_BLOCKS)
    found = encoding or _encoding_of(sample)
    if found is None:
        remedy = f"Export the table as CSV. Is it text all the same? {_NAME_IT}"
        raise SourceError(path, "it is not text in Unicode or Windows-1252", remedy)
    name, notices = codecs.lookup(found).name.removesuffix("-sig"), []
    if name == "cp1252" and (word := re.search(rb"\w{0,8}[\x80-\xff][\w\x80-\xff]{0,16}", sample)):
        notices.append(
            "The file is not UTF-8, so it is read as Windows-1252. "
            f"If {word[0].decode(name)!r} looks wrong, give --encoding."
        )
    with _open(path) as file:
        return Text(path, name, name == "utf-8" and isinstance(file, io.BufferedReader)), notices


def looks_like_text(path: Path) -> bool:
    """Whether a file starts like text in any encoding, once it is decompressed."""
    try:
        start = _sample(path, 1)
    except SourceError:  # `open_csv` says what is wrong with it
        return path.is_file() and re.search(r"\.[ct]sv\b", path.name, re.I) is not None
    return _is_text(start, "latin-1") or _encoding_of(start) is not None


def _is_text(start: bytes, encoding: str) -> bool:
    """A table has few control characters, and some ASCII if only between its rows."""
    text = start.decode(encoding)
    controls = re.findall(r"[\x00-\x08\x0e-\x19\x1c-\x1f]", text)
    return len(controls) <= 1 + len(text) // 100 and min(text, default="").isascii()


def _sample(path: Path, count: int) -> bytes:
    """`count` blocks: the first, and the next ones that are not ASCII, however late they come."""
    with _open(path) as file:
        blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
        telling = itertools.islice(itertools.filterfalse(bytes.isascii, blocks), count - 1)
        data = b"".join([next(blocks, b""), *telling])
    if len(data) < count * _BLOCK_BYTES:
        return data
    # Half a character at the end would rule its encoding out.
    ends = (end for end in range(len(data) - 4, 0, -4) if not _INSIDE_CHARACTER.match(data, end))
    return data[: next(ends, None)]


def _encoding_of(sample: bytes) -> str | None:
    # The library's threshold is for prose. It would reject a table full of symbols such as °C.
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS + _UNMARKED, threshold=math.inf, preemptive_behaviour=False
    )
    fitting = [name for match in matches for name in match.could_be_from_charset]
    return next((n for n in _ENCODINGS + fitting if n in fitting and _is_text(sample, n)), None)
