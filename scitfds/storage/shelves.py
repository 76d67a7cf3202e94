"""Room for copies of shards: in a folder that processes share, or in memory.

A copy is a sparse file of a flag for each piece, and then the shard's bytes, or its first pieces.
It has its full size from the start, so the folder's size is known before anything is fetched.
"""

import contextlib
import dataclasses
import fcntl
import itertools
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import filelock

from scitfds.errors import DatasetError, UsageError
from scitfds.storage.remote_store import REQUEST_BYTES
from scitfds.support.arguments import whole_number
from scitfds.support.types import PathLike

PIECE_BYTES = REQUEST_BYTES
_OWN = re.compile(r"[0-9a-f]{32}\.(copy|lease)")
_DEFAULT_SHARE = 0.8  # of the room on the disk


class Shelf(NamedTuple):
    """For each shard: the file of its copy, where that begins, and how many bytes it can hold."""

    paths: list[str]
    starts: list[int]
    room: list[int]
    holder: IO[bytes]  # the room is kept while this is open
    is_shared: bool


def num_pieces(size: int) -> int:
    return -(-size // PIECE_BYTES)


def in_memory(sizes: Sequence[int]) -> Shelf:
    """As a file, so that it is read as shards are, and shared with forked workers."""
    has_memfd = hasattr(os, "memfd_create")
    file = open(os.memfd_create("scitfds"), "r+b") if has_memfd else tempfile.TemporaryFile()  # noqa: SIM115
    *starts, total = itertools.accumulate((num_pieces(n) + n for n in sizes), initial=0)
    file.truncate(total)
    return Shelf([f"/dev/fd/{file.fileno()}"] * len(sizes), starts, list(sizes), file, False)


@dataclasses.dataclass(frozen=True)
class CacheFolder:
    folder: Path
    size: int | None

    @classmethod
    def of(cls, cache_dir: PathLike | None, cache_size: int | None) -> "CacheFolder | None":
        if cache_dir is None and cache_size is None:
            return None
        if not isinstance(cache_dir, str | os.PathLike) or "://" in os.fspath(cache_dir):
            raise UsageError("A cache needs cache_dir, a folder on a local disk.")
        size = None if cache_size is None else whole_number("cache_size", cache_size, 1)
        return cls(Path(cache_dir).expanduser().absolute(), size)

    def reserve(self, keys: Sequence[str], sizes: Sequence[int]) -> Shelf:
        """Makes room by deleting the copies that were opened longest ago, and are not in use.

        In a random order every piece is as likely to come next, so a split that does not fit
        keeps its first part, and evicts none of its own.
        """
        names = [f"{key}.copy" for key in keys]
        wanted = {name: size for name, size in zip(names, sizes, strict=True) if size}
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self.folder / "scitfds.lock"):
                in_use = self._in_use()
                lease = open(self.folder / f"{uuid.uuid4().hex}.lease", "xb", buffering=0)  # noqa: SIM115
                fcntl.flock(lease, fcntl.LOCK_EX)
                lease.write(" ".join(wanted).encode())
                room = self._allot(wanted, in_use)
        except OSError as error:
            cause = f"the cache cannot be kept here ({error.strerror})"
            raise DatasetError(self.folder, cause, "Choose another cache_dir.") from error
        paths = [str(self.folder / name) for name in names]
        return Shelf(paths, [0] * len(names), [room.get(name, 0) for name in names], lease, True)

    def _in_use(self) -> set[str]:
        """A lease is locked for as long as its reader lives."""
        names = set[str]()
        for path in (p for p in self.folder.glob("*.lease") if _OWN.fullmatch(p.name)):
            with open(path, "r+") as lease:
                try:
                    fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()
                except BlockingIOError:
                    names.update(lease.read().split())
        return names

    def _allot(self, wanted: Mapping[str, int], in_use: set[str]) -> dict[str, int]:
        stats = {e.name: e.stat() for e in os.scandir(self.folder) if _OWN.fullmatch(e.name)}
        held = {name: stat.st_size for name, stat in stats.items()}
        taken = sum(stat.st_blocks * 512 for stat in stats.values())
        limit = self.size or int(_DEFAULT_SHARE * (shutil.disk_usage(self.folder).free + taken))
        free = limit - sum(held.values())
        lacking = sum(max(0, num_pieces(n) + n - held.get(k, 0)) for k, n in wanted.items())
        idle = (name for name in held if name.endswith(".copy") and name not in in_use)
        for name in sorted(idle, key=lambda name: (name in wanted, stats[name].st_mtime)):
            if free >= (0 if name in wanted else lacking):
                break
            (self.folder / name).unlink()
            free += held.pop(name)
        room = {}
        for name, size in wanted.items():
            before, flags = held.get(name, 0), num_pieces(size)
            most = max(0, before + max(0, free) - flags)
            room[name] = size if size <= most else most - most % PIECE_BYTES
            if room[name]:
                with open(self.folder / name, "ab") as file, contextlib.suppress(PermissionError):
                    file.truncate(flags + room[name])
                    os.utime(file.fileno())
                free -= flags + room[name] - before
        return room
