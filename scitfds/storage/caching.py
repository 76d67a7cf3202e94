"""A `ByteStore` that fetches another's bytes in large pieces, and keeps them on a `Shelf`."""

import collections
import contextlib
import fcntl
import os
import threading
import weakref
from collections.abc import Iterator, Sequence

import numpy as np
import xxhash

from scitfds.errors import DatasetError
from scitfds.storage.shelves import PIECE_BYTES, Shelf, num_pieces
from scitfds.storage.stores import ByteStore, LocalStore, Ranges, read_by_filling
from scitfds.support.console import warn
from scitfds.support.ragged import spread
from scitfds.support.threads import Fetchers

_IN_FLIGHT = 16
_MOST_EXPECTED = 256  # they are fetched even if the loop is left
_HELD, _MISSING = b"\1", b"\0"


class CachedStore:
    """A piece's flag is set after its bytes are written. Readers' checks find any damage."""

    is_local = False

    def __init__(self, inner: ByteStore, sizes: Sequence[int], shelf: Shelf) -> None:
        self.inner, self.paths, self.identity = inner, inner.paths, inner.identity
        self._shelf, self._sizes, self._room = shelf, sizes, np.array(shelf.room)
        counts = list(map(num_pieces, sizes))
        self._firsts, self._shifts = np.cumsum([0, *counts]), np.add(shelf.starts, counts)
        self._copies = LocalStore(shelf.paths, are_fixed=False)
        self._held = np.zeros(self._firsts[-1], bool)
        self._fetchers = Fetchers(_IN_FLIGHT)
        # By process, and then by piece or file.
        self._locks: dict[tuple[int, int | str], threading.Lock] = {}
        self._expected = collections.deque[int]()
        self._is_whole = False
        weakref.finalize(self, shelf.holder.close)

    @property
    def holds_all(self) -> bool:
        return bool((self._room == self._sizes).all())

    @property
    def costs_requests(self) -> bool:
        return not self.holds_all and self.inner.costs_requests

    def read(self, file: int, start: int, stop: int) -> memoryview:
        return read_by_filling(self, file, start, stop)

    def fill(self, ranges: Ranges, buffer: np.ndarray, faults: np.ndarray) -> None:
        self._fetch(ranges)
        fits, found = self._fit(ranges), np.zeros_like(faults)
        try:
            self._copies.fill(self._there(ranges.some(fits)), buffer, found[: fits.sum()])
        except DatasetError as error:
            self._give_up(error.args[1])
            fits[:] = False
        if not fits.all():
            self.inner.fill(ranges.some(~fits), buffer, found[fits.sum() :])
        faults[np.argsort(~fits, kind="stable")] = found

    def local(self, ranges: Ranges) -> tuple[LocalStore, Ranges] | None:
        self._fetch(ranges)
        is_here = self._is_whole or self._fit(ranges).all()
        return (self._copies, self._there(ranges)) if is_here and self._open(ranges) else None

    def is_ready(self, ranges: Ranges) -> bool:
        there = self._there(ranges.some(self._fit(ranges)))
        return not self._missing(ranges) and self._copies.is_ready(there)

    def expect(self, ranges: Ranges) -> None:
        missing = self._missing(ranges)
        if not missing:
            self._copies.expect(self._there(ranges.some(self._fit(ranges))))
        self._expected = collections.deque(missing[:_MOST_EXPECTED])
        for _ in missing[:_IN_FLIGHT]:
            self._fetchers.submit(self._fetch_expected, self._expected)

    def _fetch_expected(self, queue: collections.deque[int]) -> None:
        """One at a time, so that what is needed now comes between. An error ends it unheard."""
        if queue and queue is self._expected:
            self._fetch_piece(queue.popleft())
            self._fetchers.submit(self._fetch_expected, queue)

    def mend(self, ranges: Ranges) -> None:
        """Forgets the pieces of records that are damaged."""
        self._is_whole = False
        for piece in set(self._pieces(ranges).tolist()):
            self._held[piece] = False
            with contextlib.suppress(OSError), self._opened(piece) as (fd, _, flag):
                os.pwrite(fd, _MISSING, flag)

    def is_whole(self, file: int) -> bool:
        """Whether some run has fetched all of a shard."""
        count = num_pieces(self._sizes[file])
        with contextlib.suppress(OSError), self._opened(self._firsts[file]) as (fd, _, flag):
            return os.pread(fd, count, flag) == _HELD * count
        return False

    def keep_only_if(self, file: int, xxh128: str | None) -> None:
        """Forgets the copy of a shard, unless it is whole and has this hash."""
        size, digest = self._sizes[file], xxhash.xxh3_128()
        if xxh128 and self.is_whole(file):
            with contextlib.suppress(DatasetError):
                for start in range(0, size, PIECE_BYTES):
                    at = int(self._shifts[file]) + start
                    digest.update(self._copies.read(file, at, at + min(PIECE_BYTES, size - start)))
        if digest.hexdigest() != xxh128:
            self.mend(Ranges(*np.array([[file], [0], [self._room[file]], [0]])))

    def _fit(self, ranges: Ranges) -> np.ndarray:
        return ranges.offsets + ranges.sizes <= self._room[ranges.files]

    def _there(self, ranges: Ranges) -> Ranges:
        return ranges._replace(offsets=ranges.offsets + self._shifts[ranges.files])

    def _open(self, ranges: Ranges) -> bool:
        try:
            self._copies.with_descriptors(ranges.files, lambda _: None)
        except DatasetError as error:
            self._give_up(error.args[1])
            return False
        return True

    def _pieces(self, ranges: Ranges) -> np.ndarray:
        files, offsets, sizes, _ = ranges.some(self._fit(ranges))
        firsts = offsets // PIECE_BYTES
        counts = (offsets + sizes - 1) // PIECE_BYTES - firsts + 1
        return spread(self._firsts[files] + firsts, counts)

    def _missing(self, ranges: Ranges) -> list[int]:
        if self._is_whole:
            return []
        pieces = self._pieces(ranges)
        return list(dict.fromkeys(pieces[~self._held[pieces]].tolist()))

    def _fetch(self, ranges: Ranges) -> None:
        if missing := self._missing(ranges):
            self._fetchers.each(self._fetch_piece, missing)
        self._is_whole = self._is_whole or bool(self._held.all() and self.holds_all)

    def _fetch_piece(self, piece: int) -> None:
        with self._lock(piece):
            try:
                if not self._held[piece]:
                    self._write_piece(piece)
            except OSError as error:  # the disk is full, or the folder was deleted
                self._give_up(str(error.strerror))
        self._locks.pop((os.getpid(), piece), None)

    def _lock(self, subject: int | str) -> threading.Lock:
        return self._locks.setdefault((os.getpid(), subject), threading.Lock())

    def _write_piece(self, piece: int) -> None:
        with self._opened(piece) as (fd, file, flag):
            if self._room[file] and os.pread(fd, 1, flag) != _HELD:
                with self._alone_with(f"{self._shelf.paths[file]}.{flag}.lock"):
                    if os.pread(fd, 1, flag) != _HELD:
                        start = (piece - int(self._firsts[file])) * PIECE_BYTES
                        stop = min(start + PIECE_BYTES, self._sizes[file])
                        content = self.inner.read(file, start, stop)
                        # Writers to one file would spin for their turn in the kernel.
                        with self._lock(self._shelf.paths[file]):
                            os.pwrite(fd, content, int(self._shifts[file]) + start)
                            os.pwrite(fd, _HELD, flag)
            self._held[piece] = True

    @contextlib.contextmanager
    def _alone_with(self, lock: str) -> Iterator[None]:
        """Ranks want the same pieces at the same time, and one fetch serves them all."""
        if not self._shelf.is_shared:
            yield
            return
        with open(lock, "wb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(lock)
                fcntl.flock(file, fcntl.LOCK_UN)  # a forked process may have it open too

    @contextlib.contextmanager
    def _opened(self, piece: int) -> Iterator[tuple[int, int, int]]:
        """The descriptor of its copy, its shard's number, and the place of its flag."""
        file = int(self._firsts.searchsorted(piece, "right")) - 1
        flag = self._shelf.starts[file] + piece - int(self._firsts[file])
        with open(self._shelf.paths[file], "r+b", buffering=0) as copy:
            yield copy.fileno(), file, flag

    def _give_up(self, cause: str) -> None:
        if self._room.any():
            self._room[:], self._is_whole = 0, False
            folder = os.path.dirname(self._shelf.paths[0])
            warn(f"The cache in {folder} cannot be used ({cause}). Reading on without it.")
