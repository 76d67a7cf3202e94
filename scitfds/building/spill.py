"""The first pass of a spilled split: each part becomes a file of records and an index of them.

TFDS orders a split by the hash of its keys and picks the shard count from its total size, so where
neither is known beforehand, no shard can be written until every part has been encoded.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from scitfds.building import runners
from scitfds.building.buildable import Buildable
from scitfds.building.encoding import JOIN_LIMIT, Encoder
from scitfds.building.generation import ExampleError, blaming, columns_of
from scitfds.building.spilled_records import SHORT_BYTES, check_of, checks_of, rearranged, sliced
from scitfds.formats.hdf5 import raw
from scitfds.formats.parts import Key, Part
from scitfds.storage.tfrecord.encoding import Buffer, EncodedRecords
from scitfds.support.files import atomic_path
from scitfds.support.machine import is_numba_loaded
from scitfds.support.ragged import offsets_of
from scitfds.tf import tfds_private

_HASH = [("high", "<u8"), ("low", "<u8")]
_RECORD = [("offset", "<u8"), ("size", "<u4"), ("check", "<u4")]
# A key's hash, its record, and its turn in its job. The job is filled in when indexes are merged.
INDEX = np.dtype([*_HASH, *_RECORD, ("job", "<u4"), ("turn", "<u4")])
# Small records are sorted in runs of this size, so that a shard finds its own side by side.
_RUN_BYTES = 16 << 20
_ROWS_FOR_KERNEL = 1 << 17  # keys count rows, and fewer do not repay importing Numba
_RUN_RECORDS = 1 << 16
_ENCODE_BYTES = 2 << 20
# They hand the GIL over so often that two at once take twice as long as one after the other.
_brief_jobs = threading.Lock()


@dataclasses.dataclass(frozen=True)
class SpillJob:
    parts: Sequence[Part]
    split: str
    ordered: bool
    limit: int | None
    data_path: Path
    index_path: Path  # it appears last
    read_once: bool  # its sources would push the spill out of the page cache
    is_brief: bool = False  # each of its parts is so small that Python does nearly all the work

    @property
    def expected(self) -> int | None:
        counts = [count for part in self.parts if (count := part.expected_examples) is not None]
        return sum(counts) if self.limit is None and counts else None

    def part_at(self, turn: int) -> Part:
        """The one that gave the job's example of this number, as far as their counts tell."""
        counts = (part.expected_examples for part in self.parts)
        ends = np.cumsum([turn + 1 if count is None else count for count in counts])
        return self.parts[int(ends.searchsorted(turn, "right"))]

    def count(self) -> int:
        return self.index_path.stat().st_size // INDEX.itemsize

    def discard(self) -> None:
        self.index_path.unlink(missing_ok=True)
        self.data_path.unlink(missing_ok=True)


def spill(builder: Buildable, job: SpillJob) -> int:
    """Encodes the job's parts, unless that is done. Returns the number of examples."""
    raw.read_once.set(job.read_once)  # for this worker's thread
    if not job.index_path.exists():
        with (
            _brief_jobs if job.is_brief else contextlib.nullcontext(),
            atomic_path(job.index_path) as index_path,
            atomic_path(job.data_path) as data_path,
            open(index_path, "wb") as index,
            open(data_path, "wb", buffering=256 << 10) as data,
        ):
            writer = _Writer(index, data, job.ordered)
            for hashes, records in _encoded(builder, job):
                runners.stop_if_cancelled()
                writer.add(hashes, records)
            writer.flush()
    return job.count()


def encoded_part(
    builder: Buildable, part: Part, limit: int | None = None
) -> Iterator[tuple[Sequence[Key], EncodedRecords]]:
    """The part's keys and records, a few at a time. Large ones may be views of its values."""
    encoder = Encoder(builder.info.features)
    step = max(1, _ENCODE_BYTES // max(1, sum(leaf.nbytes for leaf in encoder.leaves)))
    with blaming(part):
        for keys, columns in columns_of(builder, part):
            count = len(keys) if limit is None else min(len(keys), limit)
            for first in range(0, count, step):
                cut = slice(first, min(first + step, count))
                yield keys[cut], encoder.encode([column[cut] for column in columns])
            if limit is not None and not (limit := limit - count):
                return


def _encoded(builder: Buildable, job: SpillJob) -> Iterator[tuple[np.ndarray, EncodedRecords]]:
    left = job.limit
    for part in job.parts:
        with blaming(part):
            for keys, records in encoded_part(builder, part, left):
                yield hash_keys(job.split, keys), records
                if left is not None and not (left := left - len(keys)):
                    return


def hash_keys(split: str, keys: Sequence[Key]) -> np.ndarray:
    """The two halves of the hash by which TFDS orders each key."""
    is_array = isinstance(keys, np.ndarray) and keys.dtype == np.int64
    if is_array and (is_numba_loaded() or np.max(keys, initial=0) >= _ROWS_FOR_KERNEL):
        from scitfds.building.key_kernels import MOST_SALT_BYTES, md5_of_integers

        if len(salt := split.encode()) <= MOST_SALT_BYTES:
            words = np.empty((len(keys), 4), np.uint32)
            md5_of_integers(np.frombuffer(salt, np.uint8), np.ascontiguousarray(keys), words)
            return words.view(">u8")
    keys = keys.tolist() if isinstance(keys, np.ndarray) else keys
    if set(map(type, keys)) == {int}:  # the same MD5 as TFDS's, without its cost for each call
        salted, digests = hashlib.md5(split.encode(), usedforsecurity=False), []
        for key in keys:
            (state := salted.copy()).update(str(key).encode())
            digests.append(state.digest())
    else:
        try:
            digests = [n.to_bytes(16, "big") for n in map(tfds_private.key_hasher(split), keys)]
        except (TypeError, UnicodeError) as error:
            raise ExampleError(f"a key is not a Python integer or valid text ({error})") from error
    return np.frombuffer(b"".join(digests), ">u8").reshape(-1, 2)


class _Writer:
    def __init__(self, index: BinaryIO, data: BinaryIO, ordered: bool) -> None:
        self._index, self._data, self._ordered = index, data, ordered
        self._hashes: list[np.ndarray] = []
        self._sizes: list[np.ndarray] = []
        self._small = bytearray()
        self._held = self._written = 0

    def add(self, hashes: np.ndarray, records: EncodedRecords) -> None:
        if records.sizes.max() <= JOIN_LIMIT:
            self._hashes.append(hashes)
            self._sizes.append(records.sizes)
            self._small += records.end_to_end()
            self._held += len(hashes)
            if len(self._small) >= _RUN_BYTES or self._held >= _RUN_RECORDS:
                self.flush()
            return
        # Large records are views that the builder may overwrite, and are read back one by one.
        self.flush()
        checks = np.fromiter(map(check_of, records), np.uint32)
        pieces = itertools.chain.from_iterable(records)
        self._write(hashes, np.arange(len(hashes)), records.sizes, checks, pieces)

    def flush(self) -> None:
        if not self._held:
            return
        hashes, sizes = np.concatenate(self._hashes), np.concatenate(self._sizes)
        data = memoryview(self._small)
        self._hashes, self._sizes, self._small, self._held = [], [], bytearray(), 0
        order = np.arange(len(sizes)) if self._ordered else hashes[:, 0].astype("=u8").argsort()
        starts, sizes = offsets_of(sizes)[order], sizes[order]
        pieces: Sequence[Buffer]
        if sizes.mean() < SHORT_BYTES:
            joined, checks = rearranged(data, starts, sizes)
            pieces = [joined]
        else:
            checks = checks_of(pieces := sliced(data, starts, starts + sizes))
        self._write(hashes.take(order, 0), order, sizes, checks, pieces)

    def _write(
        self,
        hashes: np.ndarray,
        turns: np.ndarray,
        sizes: np.ndarray,
        checks: np.ndarray,
        pieces: Iterable[Buffer],
    ) -> None:
        index = np.zeros(len(sizes), INDEX)
        index["high"], index["low"], index["size"], index["check"] = *hashes.T, sizes, checks
        index["offset"] = self._data.tell() + np.cumsum(sizes) - sizes
        index["turn"] = self._written + turns
        self._data.writelines(pieces)
        self._index.write(index.data)
        self._written += len(index)
