"""The records of a file, whether it is plain, GZIP or ZLIB."""

import contextlib
import functools
import io
import os
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from scitfds.errors import SourceError
from scitfds.storage.tfrecord import examples, framing
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, declared_length
from scitfds.support.types import PathLike

# As `tf.data.TFRecordDataset` spells them.
PLAIN, GZIP, ZLIB = "", "GZIP", "ZLIB"
RESTORE = "Restore the file from a copy, or leave it out."
_PIECE_BYTES = 64 << 10
EITHER_WRAPPER = zlib.MAX_WBITS | 32
# Only `load_records` takes URLs, and it puts TensorFlow's file systems here.
open_url: Callable[[str], contextlib.AbstractContextManager[IO[bytes]]] | None = None


class _Inflated(io.RawIOBase):
    """Reads on through several streams, which is what `cat a.gz b.gz` makes."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._inflater = file, zlib.decompressobj(EITHER_WRAPPER)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while True:
            ended = self._inflater.eof
            data = self._inflater.unused_data if ended else self._inflater.unconsumed_tail
            data = data or self._file.read(_PIECE_BYTES)
            if ended and not data:
                return 0
            if ended:
                self._inflater = zlib.decompressobj(EITHER_WRAPPER)
            if piece := self._inflater.decompress(data, min(len(buffer), 4 * _PIECE_BYTES)):
                buffer[: len(piece)] = piece
                return len(piece)
            if not data and not self._inflater.eof:
                raise zlib.error("it is truncated")


@contextlib.contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    try:
        with open_url(path) if open_url and "://" in path else open(path, "rb") as file:
            yield file
    except OSError as error:
        cause = f"cannot read the file ({error.strerror or error})"
        raise SourceError(path, cause, "Check the path and the permissions.") from error
    except zlib.error as error:
        raise SourceError(path, f"its compressed data is damaged ({error})", RESTORE) from error


def wrapper_of(head: bytes) -> str:
    """By a file's first bytes. A plain file may start like the others, so its CRC goes first."""
    if declared_length(head) is not None or len(head) < 2:
        return PLAIN
    if head.startswith(b"\x1f\x8b"):
        return GZIP
    return ZLIB if head[0] & 0x8F == 8 and (head[0] << 8 | head[1]) % 31 == 0 else PLAIN


def compression_of(path: PathLike) -> str:
    """PLAIN, GZIP or ZLIB, whatever the name of the file says."""
    with opened(os.fspath(path)) as file:
        return wrapper_of(file.read(HEADER_BYTES))


@contextlib.contextmanager
def _stream(path: str) -> Iterator[IO[bytes]]:
    with opened(path) as file:
        compressed = wrapper_of(file.read(HEADER_BYTES)) != PLAIN
        file.seek(0)
        yield io.BufferedReader(_Inflated(file), _PIECE_BYTES) if compressed else file


def looks_like_tfrecord(path: PathLike) -> bool:
    try:
        with _stream(os.fspath(path)) as stream:
            return declared_length(stream.read(HEADER_BYTES)) is not None
    except SourceError:
        return False


def bad_record(path: str, number: int, cause: str, remedy: str = RESTORE) -> SourceError:
    if (
        not number
        and cause in (framing.TRUNCATED, framing.BAD_HEADER)
        and not looks_like_tfrecord(path)
    ):
        cause = "it is not a TFRecord file, plain, GZIP or ZLIB (or its start is corrupt)"
        return SourceError(path, cause, "Check the path, or narrow the pattern to leave it out.")
    return SourceError(path, f"record {number} {cause}", remedy)


def read_records(path: str, number: int = 0, offset: int = 0) -> Iterator[bytes]:
    """CRC-checked records. In a plain file, it can start with record `number` at `offset`."""
    with _stream(path) as stream:
        if offset:
            stream.seek(offset)
        yield from framing.records_in(stream, functools.partial(bad_record, path), number)


def frame_sizes(path: str) -> Iterator[int]:
    """The bytes that each record takes when not compressed. Reads as little as it can."""
    with _stream(path) as stream:
        for length in framing.lengths_in(stream, functools.partial(bad_record, path)):
            yield length + FRAME_BYTES


def parse(path: str, number: int, record: bytes) -> examples.Lists:
    try:
        return examples.parse(record, strict=True)
    except ValueError as error:
        remedy = "Read such records with tf.data.TFRecordDataset and a parser of your own."
        raise bad_record(path, number, str(error), remedy) from error


def only_record(path: str) -> bytes:
    """The record of a file that was taken to hold just one."""
    records = read_records(path)
    first = next(records, None)
    if first is None or next(records, None) is not None:
        found = "no record" if first is None else "several records"
        cause = f"it holds {found}, but the files that were sampled hold one each"
        raise SourceError(path, cause, "Use scan_all, which reads every file first.")
    return first
