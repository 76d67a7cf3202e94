"""Disk space and the page cache: checking for room first, and giving it back early."""

import contextlib
import ctypes
import functools
import os
import shutil
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import psutil

from scitfds.errors import DatasetError
from scitfds.formats.parts import Part
from scitfds.support.console import format_bytes

MIN_HOLE_BYTES = 128 << 10
_READ_AHEAD_BYTES = 512 << 10
_KEEP_SIZE_AND_PUNCH = 0x01 | 0x02
_fallocate = getattr(ctypes.CDLL(None), "fallocate", None)


def punch_hole(path: Path, offset: int, size: int) -> bool:
    """Frees a range inside a file, where the file system can."""
    with contextlib.suppress(FileNotFoundError), open(path, "r+b", buffering=0) as file:
        arguments = _KEEP_SIZE_AND_PUNCH, ctypes.c_int64(offset), ctypes.c_int64(size)
        return _fallocate is not None and _fallocate(file.fileno(), *arguments) == 0
    return False


@functools.cache
def _memory_limit() -> int:
    """The page cache counts against the limit of a container, or of a job under SLURM."""
    limits, groups = [psutil.virtual_memory().total], Path("/proc/self/cgroup")
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, kinds, group = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(kinds)
        for folder in (Path(group), *Path(group).parents) if name else ():
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                limits.append(int(Path(f"/sys/fs/cgroup/{kinds}/{folder}/{name}").read_text()))
    return min(limits)


def crowds_the_cache(size: int) -> bool:
    """Linux starts writing back at about this share of the memory in any case."""
    return size > _memory_limit() // 8


def fits_the_cache(size: int) -> bool:
    """With room for as much again to be written."""
    return size < _memory_limit() // 3


def evict(path: Path) -> None:
    """Moves a finished file out of the page cache, where it would push out what is still needed."""

    def flush_and_drop(file: BinaryIO) -> None:
        with file, contextlib.suppress(OSError):
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    if hasattr(os, "posix_fadvise"):  # on the side, so that the next shard need not wait
        threading.Thread(target=flush_and_drop, args=[path.open("r+b", buffering=0)]).start()


def prefetch(path: Path, ranges: Iterable[tuple[int, int]]) -> None:
    """Has the disk fetch ranges of a file all at once, and nothing around them."""
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            for offset, size in ranges:
                for done in range(0, size, _READ_AHEAD_BYTES):  # one call fetches only so much
                    piece = offset + done, min(size - done, _READ_AHEAD_BYTES)
                    os.posix_fadvise(file.fileno(), *piece, os.POSIX_FADV_WILLNEED)


def used_bytes(folder: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())


def check_space(
    work: Path, splits: Iterable[tuple[Sequence[Part], bool]], record_bytes: int
) -> None:
    """Refuses a build that cannot fit. The sizes are lower bounds, so one that can never is.

    Each split comes with whether it is spilled.
    """
    probe = work / "probe"
    probe.write_bytes(b"\0")
    frees_early = record_bytes >= MIN_HOLE_BYTES and punch_hole(probe, 0, 1)
    probe.unlink()
    stored = peak = 0
    for parts, is_spilled in splits:
        size = sum(max(part.nbytes, record_bytes * (part.expected_examples or 0)) for part in parts)
        stored += size
        # Otherwise the split being written is on disk twice.
        peak = max(peak, stored + size if is_spilled and not frees_early else stored)
    needed = peak - used_bytes(work)
    free = shutil.disk_usage(work).free
    if needed > free:
        cause = f"the build needs at least {format_bytes(needed)} of disk space"
        cause += f", and {format_bytes(free)} is free"
        raise DatasetError(work.parent, cause, "Free some, or choose another --data_dir.")
