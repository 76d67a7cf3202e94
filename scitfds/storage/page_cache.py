"""Looking into the system's cache of files, and filling it from a few threads.

`posix_fadvise` would fill it with small pages, from which later epochs read at half the speed.
"""

import contextlib
import os
from collections.abc import Iterable, Sequence

import numpy as np

from scitfds.support.threads import Fetchers

_THREADS = 8
_SMALL_BYTES = 1 << 20
_PIECE_BYTES = 4 << 20
# A file, an offset and a size.
Span = tuple[int, int, int]


def holds(fd: int, offset: int) -> bool:
    """True too where the system cannot tell."""
    try:
        os.preadv(fd, [bytearray(1)], offset, os.RWF_NOWAIT)
    except (OSError, AttributeError) as error:
        return not isinstance(error, BlockingIOError)
    return True


class Warmer:
    def __init__(self, paths: Sequence[str], total_bytes: int) -> None:
        self._paths, self._fetchers = paths, Fetchers(_THREADS)
        self._fits = 4 * total_bytes < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._turn = 0

    def start(self, files: np.ndarray, offsets: np.ndarray, sizes: np.ndarray) -> None:
        """Small records bring their neighbours, if those will still be there when they are due."""
        if self._fits and len(sizes) and sizes.mean() < _SMALL_BYTES:
            offsets, sizes = offsets - offsets % _PIECE_BYTES, np.full_like(sizes, _PIECE_BYTES)
        spans = [*dict.fromkeys(zip(files.tolist(), offsets.tolist(), sizes.tolist(), strict=True))]
        self._turn += 1
        for first in range(min(_THREADS, len(spans))):
            self._fetchers.submit(self._read, (self._turn, spans[first::_THREADS]))

    def _read(self, job: tuple[int, Iterable[Span]]) -> None:
        turn, spans = job
        with contextlib.suppress(OSError), open(os.devnull, "wb", buffering=0) as nowhere:
            for file, offset, size in spans:
                if turn < self._turn - 1:  # the reader has been there by now
                    break
                fd = os.open(self._paths[file], os.O_RDONLY)
                try:
                    os.sendfile(nowhere.fileno(), fd, offset, size)
                finally:
                    os.close(fd)
