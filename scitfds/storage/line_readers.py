"""Scattered lines of bytes from some files. Only the blocks that hold them are read and checked."""

import functools
from typing import Protocol

import numpy as np

from scitfds.storage import line_kernels as kernels
from scitfds.storage.blocks import Blocks
from scitfds.storage.line_kernels import PAGE_BYTES
from scitfds.storage.stores import ByteStore, Ranges, read_again
from scitfds.storage.tfrecord.sum_kernels import FILLED
from scitfds.support.buffers import Scratch, address_of
from scitfds.support.lines import Lines
from scitfds.support.ragged import offsets_of

_FETCHED_BYTES = 16 << 20  # at a time, from a server
_NO_CRCS = np.empty((0, 0), np.int64)


class LineReader(Protocol):
    """Several threads read at once."""

    def read(self, files: np.ndarray, lines: Lines) -> np.ndarray:
        """Writes each box to its target. Returns its fault, as `frame_kernels` numbers them."""


class CheckedLines:
    def __init__(self, store: ByteStore, sizes: np.ndarray, blocks: Blocks | None) -> None:
        """`sizes` are those of the files. Without `blocks`, nothing can be checked."""
        self._store, self.sizes, self._blocks, self._scratch = store, sizes, blocks, Scratch()
        self.block_bytes = blocks.sizes if blocks else np.ones_like(sizes)

    def read(self, files: np.ndarray, lines: Lines) -> np.ndarray:
        bounds = self.block_bytes[files], self.sizes[files], 0 if self._blocks else PAGE_BYTES
        runs = kernels.plan_runs(*lines[:4], *bounds)
        boxes, offsets, sizes, *_ = runs
        spans = Ranges(files[boxes], offsets, sizes, offsets_of(sizes)[:-1])
        crcs = self._blocks.crcs_around(spans) if self._blocks and len(boxes) else _NO_CRCS
        faults = self._take(self._store, spans, runs, crcs, lines)
        found = np.zeros_like(files)
        if np.count_nonzero(faults):

            def again(store: ByteStore, bad: np.ndarray) -> np.ndarray:
                return self._take(store, spans.some(bad), *_some(bad, runs, crcs), lines)

            read_again(self._store, faults, spans.some, again)
            np.maximum.at(found, boxes, faults)
        return found

    def _take(
        self, store: ByteStore, spans: Ranges, runs: np.ndarray, crcs: np.ndarray, lines: Lines
    ) -> np.ndarray:
        faults = np.zeros_like(spans.files)
        rest = lines.starts, lines.firsts, lines.sizes, lines.targets, lines.are_streamed
        with self._scratch.borrow() as scratch:
            if local := store.local(spans):
                files, there = local
                window = _from_a_page(scratch(kernels.WINDOW_BYTES + PAGE_BYTES))
                given = there.offsets, runs, crcs, *rest, window, faults
                files.with_descriptors(there.files, lambda fds: kernels.take_runs(fds, *given))
                return faults
            turns = offsets_of(spans.sizes)[:-1] // _FETCHED_BYTES
            for own in map(functools.partial(np.equal, turns), np.unique(turns)):
                some = spans.some(own)._replace(places=offsets_of(spans.sizes[own])[:-1])
                buffer, found = scratch(some.end), np.zeros_like(some.files)
                store.fill(some, buffer, found)
                filled = np.full_like(found, FILLED), some.places
                kernels.take_runs(*(*filled, *_some(own, runs, crcs), *rest, buffer, found))
                faults[own] = found
        return faults


def _from_a_page(buffer: np.ndarray) -> np.ndarray:
    return buffer[-address_of(buffer) % PAGE_BYTES :]


def _some(chosen: np.ndarray, runs: np.ndarray, crcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return runs.compress(chosen, 1), crcs.compress(chosen, 1) if len(crcs) else crcs


class KeptLines:
    """Keeps each page once it has been read and checked. One that is never needed takes no memory.

    Two threads that fetch the same page write the same bytes.
    """

    def __init__(self, reader: CheckedLines, lows: np.ndarray, highs: np.ndarray) -> None:
        """For the bytes of each file from its low to its high."""
        self._reader = reader
        self._firsts = offsets_of(-(-highs // PAGE_BYTES) - lows // PAGE_BYTES)
        self._shifts = (self._firsts[:-1] - lows // PAGE_BYTES) * PAGE_BYTES
        self._held = np.zeros(self._firsts[-1], bool)
        self._pages = _from_a_page(np.empty((self._firsts[-1] + 1) * PAGE_BYTES, np.uint8))
        self._base = address_of(self._pages)

    def read(self, files: np.ndarray, lines: Lines) -> np.ndarray:
        shifts, faults = self._shifts[files], np.zeros_like(files)
        if len(missing := kernels.missing_pages(*lines[:4], shifts, self._held)):
            pages, places = np.unique(missing[:, 0], return_index=True)
            self._fetch(pages, missing[places, 1], files, faults)
        lines.copy(shifts + self._base)
        return faults

    def _fetch(
        self, pages: np.ndarray, boxes: np.ndarray, files: np.ndarray, faults: np.ndarray
    ) -> None:
        """Runs fit the reader's window, so no byte is written before it has been checked."""
        is_first = pages % (kernels.WINDOW_BYTES // PAGE_BYTES) == 0
        is_first[0] = True
        is_first[1:] |= (np.diff(pages) > 1) | (np.diff(boxes) != 0)
        firsts = np.flatnonzero(is_first)
        counts, owners = np.diff(firsts, append=len(pages)), files[boxes[firsts]]
        places = pages[firsts] * PAGE_BYTES
        starts = places - self._shifts[owners]
        sizes = np.minimum(counts * PAGE_BYTES, self._reader.sizes[owners] - starts)
        found = self._reader.read(owners, Lines.single(starts, sizes, places + self._base))
        self._held[pages[np.repeat(found == 0, counts)]] = True
        np.maximum.at(faults, boxes[firsts], found)
