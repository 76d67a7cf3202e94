"""Where the bytes of shards come from."""

import contextlib
import fcntl
import os
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from scitfds.errors import DatasetError
from scitfds.storage import page_cache
from scitfds.storage.manifest import REBUILD
from scitfds.storage.tfrecord import frame_kernels
from scitfds.support import descriptors


class Identity(NamedTuple):
    size: int
    version: int | str  # differs once another file has taken the name


class Ranges(NamedTuple):
    """For each range: its file's number, its offset and size there, and its place in a buffer."""

    files: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    places: np.ndarray

    def some(self, chosen: np.ndarray | slice) -> "Ranges":
        return Ranges(*(column[chosen] for column in self))

    @property
    def end(self) -> int:
        """Of the last in the buffer."""
        return int(self.places[-1] + self.sizes[-1]) if len(self.places) else 0


class ByteStore(Protocol):
    """Some files, by number. Several threads read at once."""

    paths: Sequence[str]

    @property
    def is_local(self) -> bool:
        """Whether they are plain files on this machine, and not copies in a cache."""

    @property
    def costs_requests(self) -> bool:
        """Whether some bytes come from a server each time that they are read."""

    @property
    def inner(self) -> "ByteStore | None":
        """The store that it keeps copies of, if it is a cache."""

    def identity(self, file: int) -> Identity: ...

    def fill(self, ranges: Ranges, buffer: np.ndarray, faults: np.ndarray) -> None:
        """Reads each range to its place, or notes a fault of `frame_kernels` for it."""

    def read(self, file: int, start: int, stop: int) -> memoryview:
        """One long range. What cannot be read is zeros, which fail a record's CRC."""

    def local(self, ranges: Ranges) -> "tuple[LocalStore, Ranges] | None":
        """Where the ranges lie in local files, if they do."""

    def is_ready(self, ranges: Ranges) -> bool:
        """Whether there is nothing to gain from `expect` for ranges like these."""

    def expect(self, ranges: Ranges) -> None:
        """Begins to fetch what will soon be read."""

    def mend(self, ranges: Ranges) -> None:
        """Forgets any copies of ranges that are damaged."""


def read_by_filling(store: ByteStore, file: int, start: int, stop: int) -> memoryview:
    buffer = np.zeros(stop - start, np.uint8)
    store.fill(Ranges(*np.array([[file], [start], [stop - start], [0]])), buffer, np.zeros(1, int))
    return buffer.data


def read_again(
    store: ByteStore,
    faults: np.ndarray,
    extent: Callable[[np.ndarray], Ranges],
    read: Callable[[ByteStore, np.ndarray], np.ndarray],
) -> None:
    """A fault in a copy is none of the dataset's: it is fetched anew, or else passed by.

    Both functions take a mask of what is at fault. They give its ranges, and its new faults.
    """
    while store.inner and faults.any():
        store.mend(extent(faults != 0))
        for source in (store, store.inner):
            if (bad := faults != 0).any():
                faults[bad] = read(source, bad)
        store = store.inner


def _close_all(opened: list[int]) -> None:
    for fd in opened:
        descriptors.held.discard(fd)
        os.close(fd)


def _identity(file: str | int) -> Identity:
    try:
        stat = os.stat(file)
    except OSError:  # reported if the shard is ever needed
        return Identity(-1, -1)
    # A file system soon gives the inode of a deleted file to a new one.
    return Identity(stat.st_size, f"{stat.st_ino} {stat.st_mtime_ns}")


def _stop_noting_access(fd: int) -> None:
    """That is a tenth of a small read. The first read has shown that the file is in use."""
    with contextlib.suppress(OSError, AttributeError):  # only its owner may, and only on Linux
        fcntl.fcntl(fd, fcntl.F_SETFL, os.O_NOATIME)


def cannot_open(path: str, error: OSError) -> DatasetError:
    return DatasetError(path, f"cannot open the shard ({error.strerror})", REBUILD)


class LocalStore:
    """Keeps the first files it meets open, within the process's limit, and opens others anew.

    In a random order every shard is as likely to come next, so eviction would gain nothing.
    There is no lock here, which keeps it safe to fork.
    """

    is_local, costs_requests, inner = True, False, None

    def __init__(self, paths: Sequence[str], are_fixed: bool = True) -> None:
        self.paths, self._are_fixed = paths, are_fixed
        self._identities = [_identity(path) for path in paths]
        self._fds = np.full(len(paths), -1, np.int64)
        self._opened: list[int] = []
        self._warmer = page_cache.Warmer(paths, sum(size for size, _ in self._identities))
        weakref.finalize(self, _close_all, self._opened).atexit = False

    def identity(self, file: int) -> Identity:
        return self._identities[file]

    def fill(self, ranges: Ranges, buffer: np.ndarray, faults: np.ndarray) -> None:
        self.with_descriptors(
            ranges.files, lambda fds: frame_kernels.read_ranges(fds, *ranges[1:], buffer, faults)
        )

    def read(self, file: int, start: int, stop: int) -> memoryview:
        return read_by_filling(self, file, start, stop)

    def local(self, ranges: Ranges) -> "tuple[LocalStore, Ranges]":
        return self, ranges

    def is_ready(self, ranges: Ranges) -> bool:
        found: list[bool] = []

        def look(fds: np.ndarray) -> None:
            pairs = zip(fds.tolist(), (ranges.offsets + ranges.sizes // 2).tolist(), strict=True)
            found.extend(page_cache.holds(fd, offset) for fd, offset in pairs if fd >= 0)

        with contextlib.suppress(DatasetError):  # for the read to report, in its turn
            self.with_descriptors(ranges.files, look)
        return all(found)

    def expect(self, ranges: Ranges) -> None:
        self._warmer.start(*ranges[:3])

    def mend(self, ranges: Ranges) -> None:
        pass

    def with_descriptors(self, files: np.ndarray, read: Callable[[np.ndarray], None]) -> None:
        """Calls `read` until each of `files` has had its descriptor. The others are -1."""
        fds = self._fds[files]
        read(fds)
        if not np.count_nonzero(fds < 0):
            return
        for file in set(files[fds < 0].tolist()):
            path = self.paths[file]
            try:
                fd = os.open(path, os.O_RDONLY)
            except OSError as error:
                raise cannot_open(path, error) from error
            keep = False
            try:
                # A rebuilt shard would pass every CRC, and mix two datasets in one run.
                if self._are_fixed and _identity(fd).version != self.identity(file).version:
                    cause = "the shard was truncated or replaced while it was being read"
                    raise DatasetError(path, cause, "Load the dataset again.")
                read(np.where(files == file, fd, -1))
                keep = self._fds[file] < 0 and descriptors.room() > 0
            finally:
                if keep:
                    _stop_noting_access(fd)
                    descriptors.held.add(fd)
                    self._opened.append(fd)
                    self._fds[file] = fd
                else:
                    os.close(fd)
