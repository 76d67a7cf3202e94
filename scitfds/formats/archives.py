"""Opening zips, tars and compressed files, with errors that name the archive and the member."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from scitfds.errors import SourceError

DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    struct.error,
    tarfile.TarError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)
FETCH_AGAIN = "Copy or download the archive again."
_PIECE_BYTES = 1 << 20
_DECOMPRESSORS = {rb"\x1f\x8b": gzip, rb"BZh[1-9]1AY&SY": bz2, rb"\xfd7zXZ\x00": lzma}


def is_hidden(parts: Sequence[str]) -> bool:
    """Whether a path is an operating system's litter."""
    return any(p == "__MACOSX" or (p.startswith(".") and p not in (".", "..")) for p in parts)


def decompressed(file: io.BufferedReader) -> IO[bytes]:
    """What a gzip, bzip2 or xz stream holds. Any other is returned as it is."""
    for signature, module in _DECOMPRESSORS.items():
        if re.match(signature, file.peek(10)):
            return module.open(file)
    return file


@contextlib.contextmanager
def reading(shown: str | Path) -> Iterator[None]:
    """Turns what the archive modules raise into an error that names `shown`."""
    try:
        yield
    except DAMAGE as error:
        cause = f"the archive is damaged or cut short ({error})"
        raise SourceError(shown, cause, FETCH_AGAIN) from error
    except RuntimeError as error:  # a password, or a compression method that Python lacks
        cause = "it is encrypted" if "encrypted" in str(error) else f"it cannot be read ({error})"
        raise SourceError(shown, cause, "Unpack the archive, and point at the folder.") from error
    except OSError as error:
        raise SourceError(shown, error.strerror or str(error), FETCH_AGAIN) from error


def open_zip(path: Path) -> zipfile.ZipFile:
    with reading(path):
        if not zipfile.is_zipfile(path):
            raise SourceError(path, why_no_zip(path), FETCH_AGAIN)
        return zipfile.ZipFile(path)


def why_no_zip(path: Path) -> str:
    with open(path, "rb") as file:
        head = file.read(512)
    if head.startswith(b"PK"):
        return "the zip is truncated"
    return "it is a web page, not a zip" if head.lstrip().startswith(b"<") else "not a zip file"


def pieces(file: zipfile.ZipFile, name: str, shown: Path) -> Iterator[bytes]:
    with reading(shown), file.open(name) as member:
        while piece := member.read(_PIECE_BYTES):
            yield piece
