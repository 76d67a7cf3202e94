"""TFRecord files as a random-access format."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np

from scitfds.errors import DatasetError
from scitfds.storage.caching import CachedStore
from scitfds.storage.remote_store import RemoteStore
from scitfds.storage.stores import ByteStore, LocalStore, Ranges, cannot_open
from scitfds.storage.tfrecord import frame_kernels
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, damaged

_SCAN_RECORDS = 1 << 16
_SCAN_THREADS = 8

# Lends a buffer of at least so many bytes.
Scratch = Callable[[int], np.ndarray]
# Reads and checks frames from descriptors in a way of its own. It is given the descriptors, the
# ranges, the buffer, the faults to set, and for each range its row among those asked for.
DirectReader = Callable[[np.ndarray, Ranges, np.ndarray, np.ndarray, np.ndarray], None]


def fresh(size: int) -> np.ndarray:
    return np.empty(size, np.uint8)


@dataclasses.dataclass(frozen=True)
class Records:
    """Serialized records, somewhere in one buffer of bytes."""

    buffer: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, records: Sequence[bytes]) -> "Records":
        lengths = np.array([len(record) for record in records], np.int64)
        buffer = np.frombuffer(bytearray().join(records), np.uint8)
        return cls(buffer, np.cumsum(lengths) - lengths, lengths)

    def as_bytes(self) -> list[bytes]:
        view = self.buffer.data
        pairs = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [bytes(view[start : start + length]) for start, length in pairs]


class RecordSource(Protocol):
    """Numbered records. Several threads read at once."""

    @property
    def record_bytes(self) -> int:
        """The size of a typical record."""

    @property
    def reads_directly(self) -> bool:
        """Whether `read` uses its `direct`. Otherwise it holds each record whole."""

    def __len__(self) -> int: ...

    def read(
        self, indices: np.ndarray, scratch: Scratch = fresh, direct: DirectReader | None = None
    ) -> Records:
        """The records, CRC-checked."""

    def refusal(self, index: int, cause: str) -> Exception:
        """The error for a record that does not hold what its features say."""


class RecordIndex:
    """Where the records of some files are, numbered as if the files were one."""

    def __init__(self, store: ByteStore, counts: Sequence[int], offsets: np.ndarray) -> None:
        self.store, self.offsets = store, offsets
        self.firsts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
        self.bases = offsets[self.firsts]

    @classmethod
    def scanned(
        cls, paths: Sequence[str], scan: Callable[[str], np.ndarray] | None = None
    ) -> "RecordIndex":
        """`scan` gives the end of each record of a file that is not local."""
        with ThreadPoolExecutor(_SCAN_THREADS) as pool:
            ends = list(pool.map(scan or _scan, paths))
        bases = np.cumsum([0, *(some[-1] if len(some) else 0 for some in ends)])
        shifted = (some + base for some, base in zip(ends, bases, strict=False))
        return cls(LocalStore(paths), list(map(len, ends)), np.concatenate([bases[:1], *shifted]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def whereabouts(self, row: int) -> tuple[str, int]:
        shard = int(self.firsts.searchsorted(row, "right")) - 1
        return self.store.paths[shard], row - int(self.firsts[shard])

    def frames(self, rows: np.ndarray, first_place: int) -> Ranges:
        """Where some records lie, framing included, and their places end to end in a buffer."""
        ranges = Ranges(*np.empty((4, len(rows)), np.int64))
        bad = frame_kernels.find_frames(self.offsets, self.firsts, rows, first_place, *ranges)
        if bad >= 0:
            remedy = "Delete the scitfds_offsets files beside it; the loader works without them."
            path = self.whereabouts(int(rows[bad]))[0]
            raise DatasetError(path, "its record offsets are damaged", remedy)
        return ranges


def _scan(path: str) -> np.ndarray:
    found, position = [], 0
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            while position < size:
                ends = np.empty(min(_SCAN_RECORDS, size // FRAME_BYTES + 1), np.int64)
                count, why = frame_kernels.scan_frames(file.fileno(), position, size, ends)
                found.append(ends[:count].copy())
                if why != frame_kernels.OK:
                    raise damaged(path, sum(map(len, found)), frame_kernels.CAUSES[why])
                position = int(ends[count - 1])
    except OSError as error:
        raise cannot_open(path, error) from error
    return np.concatenate(found) if found else np.empty(0, np.int64)


@dataclasses.dataclass(frozen=True)
class Stretch:
    """Rows `start` to `stop` of an index."""

    index: RecordIndex
    start: int
    stop: int


class Selection:
    """A `RecordSource` made of stretches, one after the other."""

    held_bytes = 0  # of memory, for copies of remote records

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches = stretches
        self.firsts = np.cumsum([0, *(some.stop - some.start for some in stretches)])
        ends = (some.index.offsets[[some.start, some.stop]] for some in stretches)
        self.record_bytes = sum(int(stop - start) for start, stop in ends) // max(1, len(self))

    def __len__(self) -> int:
        return int(self.firsts[-1])

    @property
    def stores(self) -> set[ByteStore]:
        return {stretch.index.store for stretch in self.stretches}

    @property
    def costs_requests(self) -> bool:
        """Whether some records come from a server each time that they are read."""
        return any(map(_asks_a_server, self.stores))

    @property
    def reads_directly(self) -> bool:
        return not self.costs_requests

    def whereabouts(self, index: int) -> tuple[str, int]:
        number = int(self.firsts.searchsorted(index, "right")) - 1
        stretch = self.stretches[number]
        return stretch.index.whereabouts(index - int(self.firsts[number]) + stretch.start)

    def refusal(self, index: int, cause: str) -> Exception:
        return damaged(*self.whereabouts(index), cause)

    def frames(self, indices: np.ndarray) -> list[tuple[ByteStore, Ranges, np.ndarray]]:
        """Where the records lie in each store, and their places among `indices`."""
        groups = [(0, np.arange(len(indices)))]
        if len(self.stretches) > 1:
            numbers = self.firsts.searchsorted(indices, "right") - 1
            groups = [(n, np.flatnonzero(numbers == n)) for n in set(numbers.tolist())]
        reads, total = [], 0
        for number, rows in groups:
            stretch = self.stretches[number]
            shift = stretch.start - int(self.firsts[number])
            ranges = stretch.index.frames(indices[rows] + shift, total)
            total += int(ranges.sizes.sum())
            reads.append((stretch.index.store, ranges, rows))
        return reads

    def read(
        self, indices: np.ndarray, scratch: Scratch = fresh, direct: DirectReader | None = None
    ) -> Records:
        reads = self.frames(indices)
        total = sum(
            int(ranges.places[-1] + ranges.sizes[-1]) for _, ranges, rows in reads[-1:] if len(rows)
        )
        records = Records(scratch(total), np.empty_like(indices), np.empty_like(indices))
        for store, ranges, rows in reads:
            faults = _read_or_mend(store, ranges, records.buffer, rows, direct)
            for bad in faults.nonzero()[0][:1]:
                whereabouts = self.whereabouts(int(indices[rows[bad]]))
                raise damaged(*whereabouts, frame_kernels.CAUSES[faults[bad]])
            records.starts[rows] = ranges.places + HEADER_BYTES
            records.lengths[rows] = ranges.sizes - FRAME_BYTES
        return records


def _asks_a_server(store: ByteStore) -> bool:
    if isinstance(store, CachedStore):
        return not store.holds_all and _asks_a_server(store.inner)
    return isinstance(store, RemoteStore)


def _read_or_mend(
    store: ByteStore,
    ranges: Ranges,
    buffer: np.ndarray,
    rows: np.ndarray,
    direct: DirectReader | None,
) -> np.ndarray:
    """A fault in a copy is none of the dataset's: it is fetched anew, or else passed by."""
    faults = _read_frames(store, ranges, buffer, rows, direct)
    if isinstance(store, CachedStore) and faults.any():
        store.mend(ranges.some(bad := faults != 0))
        faults[bad] = _read_frames(store, ranges.some(bad), buffer, rows[bad], direct)
        if (bad := faults != 0).any():
            faults[bad] = _read_or_mend(store.inner, ranges.some(bad), buffer, rows[bad], direct)
    return faults


def _read_frames(
    store: ByteStore,
    ranges: Ranges,
    buffer: np.ndarray,
    rows: np.ndarray,
    direct: DirectReader | None,
) -> np.ndarray:
    """Returns the fault of each frame."""
    faults = np.zeros(len(rows), np.int64)
    if direct is not None and (local := store.local(ranges)):
        files, there = local
        files.with_descriptors(there.files, lambda fds: direct(fds, there, buffer, faults, rows))
    else:
        store.fill(ranges, buffer, faults)
        frame_kernels.check_frames(buffer, ranges.places, ranges.sizes, faults)
    return faults
