"""The records of a file, whether it is plain, GZIP or ZLIB."""

import contextlib
import importlib
import io
import os
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from scitfds.errors import SourceError
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, MAX_RECORD_BYTES, masked_crc

# As `tf.data.TFRecordDataset` spells them.
PLAIN, GZIP, ZLIB = "", "GZIP", "ZLIB"
RESTORE = "Restore the file from a copy, or leave it out."
_PIECE_BYTES = 64 << 10
EITHER_WRAPPER = zlib.MAX_WBITS | 32


class _Inflated(io.RawIOBase):
    """Reads on through several streams, which is what `cat a.gz b.gz` makes."""

    def __init__(self, file: Any) -> None:
        self._file, self._inflater = file, zlib.decompressobj(EITHER_WRAPPER)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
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
def opened(path: str) -> Iterator[Any]:
    """Only `load_records` passes a URL, and it has TensorFlow loaded by then."""
    remote: Any = None
    if "://" in path:
        remote = importlib.import_module("tensorflow")
    failures = (OSError, remote.errors.OpError) if remote else OSError
    try:
        with remote.io.gfile.GFile(path, "rb") if remote else open(path, "rb") as file:
            yield file
    except failures as error:
        cause = f"cannot read the file ({getattr(error, 'strerror', None) or error})"
        raise SourceError(path, cause, "Check the path and the permissions.") from None
    except zlib.error as error:
        raise SourceError(path, f"its compressed data is damaged ({error})", RESTORE) from None


def declared_length(header: bytes) -> int | None:
    """The length of the record after a header, or None if this is no header."""
    if len(header) < HEADER_BYTES:
        return None
    length, crc = struct.unpack_from("<QI", header)
    return length if crc == masked_crc(header[:8]) else None


def wrapper_of(head: bytes) -> str:
    """By a file's first bytes. A plain file may start like the others, so its CRC goes first."""
    if declared_length(head) is not None or len(head) < 2:
        return PLAIN
    if head.startswith(b"\x1f\x8b"):
        return GZIP
    return ZLIB if head[0] & 0x8F == 8 and (head[0] << 8 | head[1]) % 31 == 0 else PLAIN


def compression_of(path: str | os.PathLike[str]) -> str:
    """PLAIN, GZIP or ZLIB, whatever the name of the file says."""
    with opened(os.fspath(path)) as file:
        return wrapper_of(file.read(HEADER_BYTES))


@contextlib.contextmanager
def _stream(path: str) -> Iterator[tuple[Any, bool]]:
    with opened(path) as file:
        compressed = wrapper_of(file.read(HEADER_BYTES)) != PLAIN
        file.seek(0)
        yield io.BufferedReader(_Inflated(file), _PIECE_BYTES) if compressed else file, compressed


def looks_like_tfrecord(path: str | os.PathLike[str]) -> bool:
    try:
        with _stream(os.fspath(path)) as (stream, _):
            return declared_length(stream.read(HEADER_BYTES)) is not None
    except SourceError:
        return False


def bad_record(path: str, number: int, cause: str, remedy: str = RESTORE) -> SourceError:
    return SourceError(path, f"record {number} {cause}", remedy)


def _length(path: str, number: int, header: bytes) -> int:
    length = declared_length(header)
    if length is None and not number:
        cause = "it is not a TFRecord file, plain, GZIP or ZLIB (or its start is corrupt)"
        raise SourceError(path, cause, "Check the path, or narrow the pattern to leave it out.")
    if length is None:
        cut = len(header) < HEADER_BYTES
        raise bad_record(path, number, "is truncated" if cut else "has a corrupt header")
    if length > MAX_RECORD_BYTES:
        raise bad_record(path, number, "is over the 2 GiB limit of a tf.train.Example")
    return length


def read_records(path: str, number: int = 0, offset: int = 0) -> Iterator[bytes]:
    """CRC-checked records. In a plain file, it can start with record `number` at `offset`."""
    with _stream(path) as (stream, _):
        if offset:
            stream.seek(offset)
        while header := stream.read(HEADER_BYTES):
            record, crc = stream.read(_length(path, number, header)), stream.read(4)
            if len(crc) < 4:
                raise bad_record(path, number, "is truncated")
            if masked_crc(record) != int.from_bytes(crc, "little"):
                raise bad_record(path, number, "is corrupt: its CRC does not match")
            yield record
            number += 1


def frame_sizes(path: str) -> Iterator[int]:
    """The bytes that each record takes when not compressed. Reads as little as it can."""
    with _stream(path) as (stream, compressed):
        number = position = 0
        while header := stream.read(HEADER_BYTES):
            size = _length(path, number, header) + FRAME_BYTES
            position += size
            if compressed:
                stream.read(size - HEADER_BYTES - 1)
            else:
                stream.seek(position - 1)
            if not stream.read(1):
                raise bad_record(path, number, "is truncated")
            yield size
            number += 1


def only_record(path: str) -> bytes:
    """The record of a file that was taken to hold just one."""
    records = read_records(path)
    first = next(records, None)
    if first is None or next(records, None) is not None:
        found = "no record" if first is None else "several records"
        cause = f"it holds {found}, but the files that were sampled hold one each"
        raise SourceError(path, cause, "Use scan_all, which reads every file first.")
    return first
