"""TFRecord files as a random-access format."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from scitfds.errors import DatasetError
from scitfds.loading.descriptors import Descriptors
from scitfds.storage.manifest import REBUILD
from scitfds.storage.tfrecord import frame_kernels as io_kernels
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, MAX_RECORD_BYTES, damaged
from scitfds.tf.stored import Stored, check_count

_SCAN_RECORDS = 1 << 16
_SCAN_THREADS = 8
_MAP_OFFSETS_BYTES = 16 << 20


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
    """What the indexed engine reads from. Several threads call it at once."""

    @property
    def record_bytes(self) -> int:
        """The size of a typical record."""

    def __len__(self) -> int: ...

    def read(self, indices: np.ndarray, scratch: Callable[[int], np.ndarray]) -> Records:
        """The records, CRC-checked. `scratch(size)` lends a buffer that it may use."""

    def misfit(self, index: int, cause: str) -> Exception:
        """The error for a record that does not hold what its features say."""


class RecordIndex:
    """Where the records of some files are, numbered as if the files were one."""

    def __init__(self, paths: Sequence[str], counts: Sequence[int], offsets: np.ndarray) -> None:
        self.paths, self.offsets = paths, offsets
        self.firsts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
        self.bases = offsets[self.firsts]
        self._files = Descriptors(paths)

    @classmethod
    def scanned(cls, paths: Sequence[str]) -> "RecordIndex":
        with ThreadPoolExecutor(_SCAN_THREADS) as pool:
            ends = list(pool.map(_scan, paths))
        bases = np.cumsum([0, *(some[-1] if len(some) else 0 for some in ends)])
        shifted = (some + base for some, base in zip(ends, bases, strict=False))
        return cls(paths, list(map(len, ends)), np.concatenate([bases[:1], *shifted]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def whereabouts(self, row: int) -> tuple[str, int]:
        shard = int(self.firsts.searchsorted(row, "right")) - 1
        return self.paths[shard], row - int(self.firsts[shard])

    def frame_sizes(self, rows: np.ndarray) -> np.ndarray:
        sizes = self.offsets[rows + 1] - self.offsets[rows]
        if len(rows) and not FRAME_BYTES <= sizes.min() <= sizes.max() <= MAX_RECORD_BYTES + 16:
            path = self.whereabouts(int(rows[0]))[0]
            remedy = "Delete the scitfds_offsets files beside it; the loader works without them."
            raise DatasetError(path, "its record offsets are damaged", remedy)
        return sizes

    def read_into(
        self, rows: np.ndarray, sizes: np.ndarray, buffer: np.ndarray, places: np.ndarray
    ) -> None:
        shards = self.firsts.searchsorted(rows, "right") - 1
        offsets = self.offsets[rows] - self.bases[shards]

        def read(fds: np.ndarray, some: Any) -> None:
            bad, why = io_kernels.read_frames(fds, offsets[some], sizes[some], buffer, places[some])
            if bad >= 0:
                raise damaged(*self.whereabouts(int(rows[some][bad])), io_kernels.CAUSES[why])

        held = self._files.held[shards]
        read(held, slice(None))
        for shard in set(shards[held < 0].tolist()):
            some = np.flatnonzero(shards == shard)
            with self._files.opened(shard) as fd:
                read(np.full(len(some), fd), some)


def _scan(path: str) -> np.ndarray:
    found, position = [], 0
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            while position < size:
                ends = np.empty(min(_SCAN_RECORDS, size // FRAME_BYTES + 1), np.int64)
                count, why = io_kernels.scan_frames(file.fileno(), position, size, ends)
                found.append(ends[:count].copy())
                if why != io_kernels.OK:
                    raise damaged(path, sum(map(len, found)), io_kernels.CAUSES[why])
                position = int(ends[count - 1])
    except OSError as error:
        raise DatasetError(path, f"cannot open the shard ({error.strerror})", REBUILD) from None
    return np.concatenate(found) if found else np.empty(0, np.int64)


@dataclasses.dataclass(frozen=True)
class Stretch:
    """Rows `start` to `stop` of an index."""

    index: RecordIndex
    start: int
    stop: int


class Selection:
    """A `RecordSource` made of stretches, one after the other."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches = stretches
        self.firsts = np.cumsum([0, *(some.stop - some.start for some in stretches)])
        ends = (some.index.offsets[[some.start, some.stop]] for some in stretches)
        self.record_bytes = sum(int(stop - start) for start, stop in ends) // max(1, len(self))

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def whereabouts(self, index: int) -> tuple[str, int]:
        number = int(self.firsts.searchsorted(index, "right")) - 1
        stretch = self.stretches[number]
        return stretch.index.whereabouts(index - int(self.firsts[number]) + stretch.start)

    def misfit(self, index: int, cause: str) -> Exception:
        return damaged(*self.whereabouts(index), cause)

    def read(self, indices: np.ndarray, scratch: Callable[[int], np.ndarray]) -> Records:
        groups: list[tuple[int, Any]] = [(0, slice(None))]
        if len(self.stretches) > 1:
            numbers = self.firsts.searchsorted(indices, "right") - 1
            groups = [(n, np.flatnonzero(numbers == n)) for n in set(numbers.tolist())]
        rows, sizes = np.empty_like(indices), np.empty_like(indices)
        for number, some in groups:
            stretch = self.stretches[number]
            rows[some] = indices[some] + (stretch.start - self.firsts[number])
            sizes[some] = stretch.index.frame_sizes(rows[some])
        places = sizes.cumsum() - sizes
        buffer = scratch(int(sizes.sum()))
        for number, some in groups:
            self.stretches[number].index.read_into(rows[some], sizes[some], buffer, places[some])
        return Records(buffer, places + HEADER_BYTES, sizes - FRAME_BYTES)


def select(stored: Stored, split: Any) -> Selection:
    """The records of a split or slice, in file order, with every shard's size checked."""
    instructions = stored.instructions(split)
    if stored.manifest is not None:
        stored.check_shards(instructions)
    touched = {os.fspath(piece.filename) for piece in instructions}
    homes: dict[str, tuple[RecordIndex, int]] = {}
    for name, info in stored.info.splits.items():
        counts = dict(zip(map(os.fspath, info.filepaths), info.shard_lengths, strict=True))
        if touched.intersection(counts):
            index = _recorded_index(stored, name, counts) or _scanned_index(counts, touched)
            homes |= {path: (index, int(index.firsts[n])) for n, path in enumerate(index.paths)}
    stretches: list[Stretch] = []
    for piece in instructions:
        index, first = homes[os.fspath(piece.filename)]
        start, stop = first + piece.skip, first + piece.skip + piece.take
        if stretches and (stretches[-1].index, stretches[-1].stop) == (index, start):
            start = stretches.pop().start
        stretches.append(Stretch(index, start, stop))
    return Selection(stretches)


def _recorded_index(stored: Stored, name: str, counts: dict[str, int]) -> RecordIndex | None:
    split = stored.manifest.splits[name] if stored.manifest else None
    if split is None or split.offsets is None:
        return None
    path = os.path.join(stored.folder, split.offsets)
    try:
        mapped = os.path.getsize(path) > _MAP_OFFSETS_BYTES
        offsets = np.asarray(np.load(path, "r" if mapped else None, allow_pickle=False))
    except (OSError, ValueError, EOFError):
        return None
    if offsets.dtype != np.int64 or offsets.shape != (sum(counts.values()) + 1,):
        return None
    index = RecordIndex(list(counts), list(counts.values()), offsets)
    fits = np.diff(index.bases).tolist() == [shard.size for shard in split.shards]
    return index if fits else None


def _scanned_index(counts: dict[str, int], touched: set[str]) -> RecordIndex:
    index = RecordIndex.scanned([path for path in counts if path in touched])
    for path, found in zip(index.paths, np.diff(index.firsts).tolist(), strict=True):
        check_count(path, found, counts[path])
    return index
