"""Files that can only be decoded whole. The latest stay in memory, since each part of a build and
each batch opens its file anew.
"""

import functools
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import psutil
from isal import igzip

from scitfds.errors import SourceError
from scitfds.support.console import format_bytes

T = TypeVar("T")
# Of what can only be decoded whole.
MAX_WHOLE_BYTES = min(8 << 30, psutil.virtual_memory().total // 4)
GUNZIP = "Unpack it with `gunzip`, and it is read in parts."
# The very latest is kept whatever its size.
_KEPT_BYTES, _KEPT_FILES = 1 << 30, 8
_PIECE_BYTES = 16 << 20
_kept: dict[Hashable, tuple[object, int]] = {}


@functools.lru_cache(maxsize=1024)
def turn(version: Hashable) -> threading.Lock:
    return threading.Lock()


os.register_at_fork(after_in_child=turn.cache_clear)


def held(path: Path, decode: Callable[[Path], tuple[T, int]]) -> T:
    """`decode` gives what the file holds, which nobody may change, and its size in bytes."""
    stat = os.stat(path)
    version = stat.st_dev, stat.st_ino, stat.st_size, stat.st_ctime_ns
    with turn(version):
        known = _kept.pop(version, None)
        found = _kept[version] = known or decode(path)
    total = 0
    for count, (other, (_, nbytes)) in enumerate(reversed(_kept.copy().items())):
        total += nbytes
        if count and (total > _KEPT_BYTES or count >= _KEPT_FILES):
            _kept.pop(other, None)
    return cast(T, found[0])


def copied(values: np.ndarray, ranges: Sequence[slice]) -> np.ndarray:
    """A part of what is held, for a reader to hand out."""
    return (values[tuple(ranges)] if ranges else values).copy("K")


def inflated(path: Path) -> bytes:
    """What a gzip file holds."""
    return held(path, _inflate)


def _inflate(path: Path) -> tuple[bytes, int]:
    pieces, size = [], 0
    with igzip.open(path) as file:
        while piece := file.read(_PIECE_BYTES):
            pieces.append(piece)
            check_fits(path, "it", size := size + len(piece), GUNZIP)
    return b"".join(pieces), size


def check_fits(path: Path, subject: str, nbytes: int, remedy: str) -> None:
    if nbytes > MAX_WHOLE_BYTES:
        limit = format_bytes(MAX_WHOLE_BYTES)
        raise SourceError(
            path, f"{subject} is decoded whole, and is past the limit of {limit}", remedy
        )
