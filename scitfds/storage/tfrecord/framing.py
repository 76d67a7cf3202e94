"""The TFRecord framing, in plain Python: length, its CRC, the record, its CRC."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c
import xxhash

from scitfds.errors import DatasetError
from scitfds.storage.manifest import REBUILD

HEADER_BYTES = 12
FRAME_BYTES = 16
MAX_RECORD_BYTES = 2**31 - 1  # protobuf's limit


def masked_crc(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def damaged(path: str | os.PathLike[str], record: int, cause: str) -> DatasetError:
    return DatasetError(path, f"record {record} {cause}", REBUILD)


def record_lengths(path: str | os.PathLike[str]) -> Iterator[int]:
    """The length of each record, from the headers alone."""
    with open(path, "rb") as file:
        size, position, record = os.fstat(file.fileno()).st_size, 0, 0
        while position < size:
            header = file.read(HEADER_BYTES)
            if len(header) < HEADER_BYTES:
                raise damaged(path, record, "is truncated")
            length, crc = struct.unpack("<QI", header)
            if crc != masked_crc(header[:8]):
                raise damaged(path, record, "has a corrupt header")
            position += length + FRAME_BYTES
            if position > size:
                raise damaged(path, record, "is truncated")
            file.seek(position)
            record += 1
            yield length


def read_records(path: str | os.PathLike[str]) -> Iterator[bytes]:
    with open(path, "rb") as file:
        for record, length in enumerate(record_lengths(path)):
            file.read(HEADER_BYTES)
            data = file.read(length)
            if file.read(4) != masked_crc(data).to_bytes(4, "little"):
                raise damaged(path, record, "is corrupt: its CRC does not match")
            yield data


def file_xxh128(path: Path) -> str:
    """Guards against accidents, not forgery. SHA-256 would take a large share of a build."""
    digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(512 << 10))
    with open(path, "rb", buffering=0) as file:
        while count := file.readinto(buffer):
            digest.update(buffer[:count])
    return digest.hexdigest()
