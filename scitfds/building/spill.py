"""The first pass of a build: each part becomes a file of records and an index of them.

TFDS orders a split by the hash of its keys and picks the shard count from its total size, so no
shard can be written until every part has been encoded.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import deflate
import numpy as np

from scitfds import tfds_private
from scitfds.building import runners
from scitfds.building.encoding import Encoder, Record
from scitfds.building.generation import blaming, columns_of
from scitfds.building.workspace import atomic_path
from scitfds.errors import SourceError
from scitfds.sources.parts import Key, Part

INDEX = np.dtype(
    [
        ("high", "<u8"),  # the two halves of the key's hash
        ("low", "<u8"),
        ("offset", "<u8"),
        ("size", "<u4"),
        ("crc", "<u4"),
        ("job", "<u4"),  # filled in when indexes are merged
    ]
)
# Records are sorted in runs of this size, so that a shard finds its own side by side.
_RUN_BYTES = 16 << 20
_RUN_RECORDS = 1 << 16
_ENCODE_BYTES = 8 << 20


@dataclasses.dataclass(frozen=True)
class SpillJob:
    parts: Sequence[Part]
    split: str
    ordered: bool
    limit: int | None
    stem: Path

    @property
    def index_path(self) -> Path:
        """Appears last, so it marks the job as done."""
        return self.stem.with_suffix(".index")

    @property
    def data_path(self) -> Path:
        return self.stem.with_suffix(".data")

    def count(self) -> int:
        return self.index_path.stat().st_size // INDEX.itemsize


def spill(builder: Any, job: SpillJob) -> int:
    """Encodes the job's parts, unless that is done. Returns the number of examples."""
    if not job.index_path.exists():
        with (
            atomic_path(job.index_path) as index_path,
            atomic_path(job.data_path) as data_path,
            open(index_path, "wb") as index,
            open(data_path, "wb", buffering=256 << 10) as data,
        ):
            for hashes, records in _runs(builder, job):
                index.write(_write_run(hashes, records, job.ordered, data).data)
    return job.count()


def _runs(builder: Any, job: SpillJob) -> Iterator[tuple[list[int], list[Record]]]:
    hashes: list[int] = []
    records: list[Record] = []
    size = 0
    for some_hashes, some_records in _encoded(builder, job):
        runners.stop_if_cancelled()
        hashes += some_hashes
        records += some_records
        size += sum(map(len, itertools.chain.from_iterable(some_records)))
        if size >= _RUN_BYTES or len(records) >= _RUN_RECORDS:
            yield hashes, records
            hashes, records, size = [], [], 0
    if records:
        yield hashes, records


def _encoded(builder: Any, job: SpillJob) -> Iterator[tuple[list[int], list[Record]]]:
    features = builder.info.features
    encoder, hash_key = Encoder(features), tfds_private.key_hasher(job.split)
    step = max(1, _ENCODE_BYTES // max(1, sum(leaf.nbytes for leaf in encoder.leaves)))
    left = job.limit
    for part in job.parts:
        with blaming(part):
            for keys, columns in columns_of(builder, features, part):
                count = len(keys) if left is None else min(len(keys), left)
                for first in range(0, count, step):
                    cut = slice(first, min(first + step, count))
                    records = encoder.encode([column[cut] for column in columns])
                    yield hash_keys(hash_key, keys[cut], part), [*map(_own, records)]
                if left is not None and not (left := left - count):
                    return


def _own(record: Record) -> Record:
    """Copies views of small arrays: the builder may overwrite them while the run is gathered."""
    if len(record) == 1 or sum(map(len, record)) >= _RUN_BYTES:
        return record
    return (b"".join(record),)


def hash_keys(hash_key: Callable[[Key], int], keys: Sequence[Key], part: Part) -> list[int]:
    try:
        return list(map(hash_key, keys.tolist() if isinstance(keys, np.ndarray) else keys))
    except (TypeError, UnicodeError) as error:
        remedy = "Keys must be Python integers or valid text."
        raise SourceError(part.path, f"an example has a bad key ({error})", remedy) from None


def _write_run(
    hashes: list[int], records: list[Record], ordered: bool, file: BinaryIO
) -> np.ndarray:
    if not ordered:
        order = sorted(range(len(hashes)), key=hashes.__getitem__)
        hashes, records = [hashes[i] for i in order], [records[i] for i in order]
    index = np.zeros(len(records), INDEX)
    index["high"] = np.array([value >> 64 for value in hashes], np.uint64)
    index["low"] = np.array([value & (2**64 - 1) for value in hashes], np.uint64)
    index["size"] = sizes = np.array([sum(map(len, record)) for record in records])
    index["offset"] = file.tell() + np.cumsum(sizes) - sizes
    index["crc"] = list(map(_crc, records))
    file.writelines(itertools.chain.from_iterable(records))
    return index


def _crc(record: Record) -> int:
    crc = 0
    for piece in record:
        crc = deflate.crc32(piece, crc)
    return crc
