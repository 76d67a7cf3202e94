"""Copies scattered pieces of memory end to end. `np.concatenate` is the plain way."""

import numpy as np

from scitfds.support.jit import (
    LINE_BYTES,
    copy_bytes,
    fence,
    inlined,
    kernel,
    prefetch,
    stream_line,
)

# A larger output leaves the core's cache before it is used, so it is written past it.
STREAMED_BYTES = 2 << 20
# Shorter pieces would seldom fill a line.
_LEAST_STREAMED_PIECE = 2 * LINE_BYTES
_AHEAD_BYTES = 4 << 10
_MOST_PIECES_AHEAD = 16
# Beyond this, the processor sees for itself what comes next.
_MOST_PREFETCHED_BYTES = 2 << 10


@inlined
def ask_for(address: int, size: int) -> None:
    stop = address + min(size, _MOST_PREFETCHED_BYTES)
    for line in range(address - address % LINE_BYTES, stop, LINE_BYTES):
        prefetch(line)


@kernel
def join(target: int, sources: np.ndarray, sizes: np.ndarray, is_streamed: bool) -> None:
    """All three are in bytes, and the first two are addresses."""
    count = len(sources)
    usual = sizes.sum() // max(1, count)
    ahead = min(_MOST_PIECES_AHEAD, 2 + _AHEAD_BYTES // max(1, usual))
    is_streamed &= usual >= _LEAST_STREAMED_PIECE and target % LINE_BYTES == 0
    line = np.empty(LINE_BYTES, np.uint8)  # the one that two pieces share
    begun, held = np.int64(line.ctypes.data), 0
    for n in range(count):
        if n + ahead < count:
            ask_for(sources[n + ahead], sizes[n + ahead])
        source, size = sources[n], sizes[n]
        if not is_streamed:
            copy_bytes(target, source, size)
            target += size
            continue
        if held:
            some = min(size, LINE_BYTES - held)
            copy_bytes(begun + held, source, some)
            source, size, held = source + some, size - some, held + some
            if held < LINE_BYTES:
                continue
            stream_line(target, begun)
            target += LINE_BYTES
        held = size % LINE_BYTES
        for at in range(0, size - held, LINE_BYTES):
            stream_line(target + at, source + at)
        target += size - held
        copy_bytes(begun, source + size - held, held)
    if is_streamed:
        copy_bytes(target, np.int64(line.ctypes.data), held)  # which keeps `line` until here
        fence()
