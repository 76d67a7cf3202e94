"""The TFRecord framing, in plain Python: length, its CRC, the record, its CRC."""

import functools
import io
import struct
from collections.abc import Callable, Iterator
from typing import IO

import google_crc32c
import xxhash

from scitfds.errors import DatasetError
from scitfds.storage.manifest import REBUILD
from scitfds.storage.remote import RemotePath
from scitfds.support.types import PathLike

HEADER_BYTES = 12
FRAME_BYTES = 16
MAX_RECORD_BYTES = 2**31 - 1  # protobuf's limit
PIECE_BYTES = 512 << 10  # of a file that is hashed: it stays in the core's cache
# These complete the sentence "record 7 ...".
TRUNCATED = "is truncated"
BAD_HEADER = "has a corrupt header"
BAD_CRC = "is corrupt: its CRC does not match"
OTHER_BUILD = "does not match the dataset's checksums: the shard is corrupt, or from another build"
# The remedy for files that may belong to two builds.
MIXED = f"If the dataset is being copied or uploaded, load it again when that is over. {REBUILD}"
# Makes the error for a record's number and its fault.
Refusal = Callable[[int, str], Exception]


def masked_crc(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def declared_length(header: bytes) -> int | None:
    """The length of the record after a header, or None if this is no header."""
    if len(header) < HEADER_BYTES:
        return None
    length, crc = struct.unpack_from("<QI", header)
    return length if crc == masked_crc(header[:8]) else None


def _headers(stream: IO[bytes], refuse: Refusal, number: int) -> Iterator[tuple[int, int]]:
    while header := stream.read(HEADER_BYTES):
        length = declared_length(header)
        if length is None:
            raise refuse(number, TRUNCATED if len(header) < HEADER_BYTES else BAD_HEADER)
        if length > MAX_RECORD_BYTES:
            raise refuse(number, "is over the 2 GiB limit of a tf.train.Example")
        yield number, length
        number += 1


def records_in(stream: IO[bytes], refuse: Refusal, first: int = 0) -> Iterator[bytes]:
    """CRC-checked records, from a stream that stands at record number `first`."""
    for number, length in _headers(stream, refuse, first):
        record, crc = stream.read(length), stream.read(4)
        if len(crc) < 4:
            raise refuse(number, TRUNCATED)
        if masked_crc(record) != int.from_bytes(crc, "little"):
            raise refuse(number, BAD_CRC)
        yield record


def lengths_in(stream: IO[bytes], refuse: Refusal) -> Iterator[int]:
    """The length of each record, from the headers alone where the stream can seek."""
    for number, length in _headers(stream, refuse, 0):
        if stream.seekable():
            stream.seek(stream.tell() + length + 3)
        else:
            stream.read(length + 3)
        if not stream.read(1):
            raise refuse(number, TRUNCATED)
        yield length


def damaged(path: PathLike, record: int, cause: str) -> DatasetError:
    return DatasetError(
        path, f"record {record} {cause}", MIXED if cause == OTHER_BUILD else REBUILD
    )


def read_records(shard: PathLike) -> Iterator[bytes]:
    with _opened(shard) as file:
        yield from records_in(file, functools.partial(damaged, shard))


def record_lengths(shard: PathLike) -> Iterator[int]:
    with _opened(shard) as file:
        yield from lengths_in(file, functools.partial(damaged, shard))


def file_xxh128(path: PathLike) -> str:
    """Guards against accidents, not forgery. SHA-256 would take a large share of a build."""
    digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(PIECE_BYTES))
    with _opened(path) as file:
        while count := file.readinto(buffer):
            digest.update(buffer[:count])
    return digest.hexdigest()


def _opened(path: PathLike) -> io.BufferedReader:
    return path.open() if isinstance(path, RemotePath) else open(path, "rb")
