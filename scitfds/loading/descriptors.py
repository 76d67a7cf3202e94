"""Open shards, within the process's limit on open files."""

import contextlib
import os
import resource
import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.errors import DatasetError
from scitfds.storage.manifest import REBUILD

_held: set[int] = set()  # by all loaders of this process


def _limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 4096 if soft == resource.RLIM_INFINITY else min(soft // 4, 4096)


def _inode(file: str | int) -> int:
    try:
        return os.stat(file).st_ino
    except OSError:  # reported if the shard is ever needed
        return -1


def _close_all(opened: list[int]) -> None:
    for fd in opened:
        _held.discard(fd)
        os.close(fd)


class Descriptors:
    """Keeps the first shards it meets open, and opens the others for each read.

    In a random order every shard is as likely to come next, so eviction would gain nothing.
    There is no lock here, which keeps it safe to fork.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        self.held = np.full(len(paths), -1, np.int64)
        self._inodes = [_inode(path) for path in paths]
        self._opened: list[int] = []
        weakref.finalize(self, _close_all, self._opened).atexit = False

    @contextlib.contextmanager
    def opened(self, shard: int) -> Iterator[int]:
        path = self.paths[shard]
        try:
            fd = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise DatasetError(path, f"cannot open the shard ({error.strerror})", REBUILD) from None
        keep = self.held[shard] < 0 and len(_held) < _limit()
        try:
            # A rebuilt shard would pass every CRC, and mix two datasets in one run.
            if _inode(fd) != self._inodes[shard]:
                keep = False
                cause = "the shard was replaced while it was being read"
                raise DatasetError(path, cause, "Load the dataset again.")
            yield fd
        finally:
            if keep:
                _held.add(fd)
                self._opened.append(fd)
                self.held[shard] = fd
            else:
                os.close(fd)
