"""Where the records of some TFRecord files are, and the checked reading of their frames."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from scitfds.errors import DatasetError
from scitfds.storage.blocks import Blocks
from scitfds.storage.checksums import Checksums
from scitfds.storage.stores import ByteStore, LocalStore, Ranges, cannot_open, read_again
from scitfds.storage.tfrecord import frame_kernels, sum_kernels
from scitfds.storage.tfrecord.framing import FRAME_BYTES, damaged

_SCAN_RECORDS = 1 << 16
_SCAN_THREADS = 8
# Of two bytes each. Any further record is read with its group every time.
_MOST_TAGS = 32 << 20
# Rows that are a power of two apart would all compete for one place in the processor's cache.
_STAGGER = 8

# Reads and checks frames from descriptors in a way of its own. It is given the descriptors, the
# ranges, the buffer, the faults to set, and for each range its row among those asked for. It
# passes over a range whose descriptor is -1, and forgets what it took from any that has a fault.
DirectReader = Callable[[np.ndarray, Ranges, np.ndarray, np.ndarray, np.ndarray], None]


class RecordIndex:
    """The records are numbered as if the files were one.

    Attributes:
        shards: The number of each file in `checksums`.
        is_grouped: Whether some records are so small that they share a sum with their neighbours.
    """

    checksums: Checksums | None = None
    blocks: Blocks | None = None
    is_scanned = is_grouped = False

    def __init__(self, store: ByteStore, counts: Sequence[int], offsets: np.ndarray) -> None:
        self.store, self.offsets = store, offsets
        self.firsts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
        self.bases = offsets[self.firsts]
        self.shards = np.arange(len(counts))
        self._sums = np.zeros((len(counts), 4), np.int64), np.empty(0, np.uint8)
        self._confirmed = np.zeros(len(counts), bool)

    @classmethod
    def scanned(
        cls, paths: Sequence[str], scan: Callable[[str], np.ndarray] | None = None
    ) -> "RecordIndex":
        """`scan` gives the end of each record of a file that is not local."""
        with ThreadPoolExecutor(_SCAN_THREADS) as pool:
            ends = list(pool.map(scan or _scan, paths))
        bases = np.cumsum([0, *(some[-1] if len(some) else 0 for some in ends)])
        shifted = (some + base for some, base in zip(ends, bases, strict=False))
        index = cls(LocalStore(paths), list(map(len, ends)), np.concatenate([bases[:1], *shifted]))
        index.is_scanned = True
        return index

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def tie(self, checksums: Checksums, shards: Sequence[int]) -> None:
        """From now on, a record must be the one that its build wrote."""
        self.checksums, self.shards = checksums, np.array(shards, np.int64)
        entries = ((checksums.entries[n], checksums.places[n, 0]) for n in shards)
        table = np.array([(e.group, e.width, place, e.salt) for e, place in entries], np.int64)
        self._sums = table, checksums.sums
        self.blocks = Blocks(checksums, shards)
        self.is_grouped = bool((table[:, sum_kernels.GROUP] > 1).any())
        self._tags = np.zeros(min(len(self), _MOST_TAGS) if self.is_grouped else 0, np.uint16)

    def is_tied(self, file: int) -> bool:
        return bool(self._sums[0][file, sum_kernels.GROUP])

    def whereabouts(self, row: int) -> tuple[str, int]:
        file = self._file_of(row)
        return self.store.paths[file], row - int(self.firsts[file])

    def _file_of(self, row: int) -> int:
        return int(self.firsts.searchsorted(row, "right")) - 1

    def frames(self, rows: np.ndarray, first_place: int) -> Ranges:
        """Where some records lie, framing included, and their places end to end in a buffer."""
        found = np.empty((4, len(rows) + _STAGGER), np.int64)[:, : len(rows)]
        ranges = Ranges(found[0], found[1], found[2], found[3])
        bad = frame_kernels.find_frames(self.offsets, self.firsts, rows, first_place, *ranges)
        if bad >= 0:
            raise self._bad_offsets(self._file_of(int(rows[bad])))
        return ranges

    def read(
        self,
        rows: np.ndarray,
        frames: Ranges,
        buffer: np.ndarray,
        slots: np.ndarray,
        direct: DirectReader | None = None,
    ) -> None:
        """Puts the frames in their places. `direct` is told their `slots`."""
        faults = self._read(self.store, rows, frames, buffer, slots, direct)
        if np.count_nonzero(faults):  # sooner than `any`, which counts for a single record
            read_again(
                self.store,
                faults,
                lambda bad: self._extent(rows[bad], frames.some(bad)),
                lambda store, bad: self._read(
                    store, rows[bad], frames.some(bad), buffer, slots[bad], direct
                ),
            )
            self.refuse(rows, faults)

    def _read(
        self,
        store: ByteStore,
        rows: np.ndarray,
        frames: Ranges,
        buffer: np.ndarray,
        slots: np.ndarray,
        direct: DirectReader | None,
    ) -> np.ndarray:
        """Returns the fault of each frame."""
        faults = np.zeros(len(rows), np.int64)
        if self.is_grouped:
            self._read_groups(store, rows, frames, buffer, faults)
        elif direct is not None and (local := store.local(frames)):
            files, there = local
            files.with_descriptors(
                there.files, lambda fds: direct(fds, there, buffer, faults, slots)
            )
            self.check(rows, frames, buffer, faults, with_crcs=False)
            if np.count_nonzero(faults):
                direct(np.full_like(rows, -1), there, buffer, faults, slots)
        else:
            store.fill(frames, buffer, faults)
            self.check(rows, frames, buffer, faults, with_crcs=True)
        return faults

    def check(
        self,
        rows: np.ndarray,
        frames: Ranges,
        buffer: np.ndarray,
        faults: np.ndarray,
        with_crcs: bool,
    ) -> None:
        """Unless `is_grouped`. Without `with_crcs`, only the last 4 bytes of a frame are needed."""
        where = frames.files, frames.places, frames.sizes, rows, self.firsts
        sum_kernels.check_singly(buffer, *where, *self._sums, with_crcs, faults)

    def _runs(self, rows: np.ndarray, frames: Ranges) -> tuple[np.ndarray, Ranges]:
        runs = np.empty((sum_kernels.EXPECTED + 1, len(rows) + _STAGGER), np.int64)
        where = frames.files, frames.offsets, frames.sizes, rows, self.offsets, self.firsts
        if (count := sum_kernels.plan_runs(*where, *self._sums, self._tags, runs)) < 0:
            raise self._bad_offsets(int(frames.files[~count]))
        return runs, Ranges(runs[0, :count], runs[1, :count], runs[2, :count], runs[3, :count])

    def _extent(self, rows: np.ndarray, frames: Ranges) -> Ranges:
        """All that is read for them."""
        return self._runs(rows, frames)[1] if self.is_grouped else frames

    def _read_groups(
        self,
        store: ByteStore,
        rows: np.ndarray,
        frames: Ranges,
        buffer: np.ndarray,
        faults: np.ndarray,
    ) -> None:
        runs, spans = self._runs(rows, frames)
        rest = *frames[1:], rows, self.firsts, *self._sums, self._tags, buffer, faults
        if local := store.local(spans):
            files, there = local
            files.with_descriptors(
                there.files,
                lambda fds: sum_kernels.take_runs(fds, there.offsets, runs, buffer[:0], *rest),
            )
        else:  # what cannot be read stays zeros, which no check passes
            filled = np.zeros(spans.sizes.sum(), np.uint8)
            store.fill(spans, filled, np.zeros_like(spans.files))
            fds = np.full_like(spans.files, sum_kernels.FILLED)
            sum_kernels.take_runs(fds, spans.offsets, runs, filled, *rest)

    def confirm_offsets(self, files: np.ndarray) -> None:
        """A part of a record has no frame to show that it is of the record that was asked for."""
        for file in set(files[~self._confirmed[files]].tolist()):
            if not self._offsets_fit(file):
                self.refuse(self.firsts[file : file + 1], np.array([frame_kernels.OTHER_BUILD]))
            self._confirmed[file] = True

    def _offsets_fit(self, file: int) -> bool:
        own = self.offsets[self.firsts[file] : self.firsts[file + 1] + 1]
        return not self.checksums or self.checksums.fit_offsets(int(self.shards[file]), own)

    def refuse(self, rows: np.ndarray, faults: np.ndarray) -> None:
        """If there is a fault. It may be that of a file beside the shard."""
        if not faults.any():
            return
        # Damage to one record also fails the sum that its neighbours share.
        is_damaged = (faults != 0) & (faults != frame_kernels.OTHER_BUILD)
        bad = int((is_damaged if is_damaged.any() else faults != 0).argmax())
        file = self._file_of(row := int(rows[bad]))
        if not self.is_scanned and not self._offsets_fit(file):
            raise self._bad_offsets(file)
        may_be_sums = not is_damaged.any()
        if may_be_sums and self.checksums and not self.checksums.are_intact(int(self.shards[file])):
            raise self.checksums.refusal()
        raise damaged(*self.whereabouts(row), frame_kernels.CAUSES[faults[bad]])

    def _bad_offsets(self, file: int) -> DatasetError:
        remedy = "Delete the scitfds_offsets files beside it; the loader works without them."
        cause = "its record offsets are damaged, or from another build"
        return DatasetError(self.store.paths[file], cause, remedy)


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
