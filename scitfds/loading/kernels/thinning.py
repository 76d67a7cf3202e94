"""Reads some features of large records, and skips the rest. Whole records are the plain way."""

import numpy as np

from scitfds.storage.tfrecord.example_kernels import ENTRY_HEAD_BYTES, FIRST_FIELD, field, number_of
from scitfds.storage.tfrecord.frame_kernels import declared_length, fill
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES
from scitfds.support.jit import copy_bytes, kernel

HEAD_BYTES = 6  # a tag, and a length that always takes five bytes
_WINDOW_BYTES = 512
_SLASH = ord("/")


@kernel
def _is_wanted(window: np.ndarray, key: int, end: int, names: np.ndarray, ends: np.ndarray) -> bool:
    """A feature may have keys of its own below its name, such as `x/shape`."""
    for stop in range(key + 1, end + 1):
        is_name = stop == end or window[stop] == _SLASH
        if is_name and number_of(window, key, stop - key, names, ends) >= 0:
            return True
    return False


@kernel
def _thin(
    fd: int,
    offset: int,
    size: int,
    out: np.ndarray,
    names: np.ndarray,
    name_ends: np.ndarray,
    most: int,
    window: np.ndarray,
) -> int:
    """Makes `out` a record of up to `most` wanted entries. Returns its length, or -1."""
    base, target = int(np.int64(window.ctypes.data)), int(np.int64(out.ctypes.data))
    ahead, end = len(window) - _WINDOW_BYTES, size - 4
    first, held = 0, min(len(window), size)
    if fill(fd, base, held, offset) < held or declared_length(window, 0) != size - FRAME_BYTES:
        return -1
    at, stop = field(window, HEADER_BYTES, end, FIRST_FIELD)
    length, found = HEAD_BYTES, 0
    while stop == end and at < end and found < most:
        if min(at + ahead, size) > first + held:
            first, held = at, min(len(window), size - at)
            if fill(fd, base, held, offset + first) < held:
                return -1
        inside, after = field(window, at - first, end - first, FIRST_FIELD)
        key, key_end = field(window, inside, after, FIRST_FIELD)
        if key < 0:
            return -1
        count = first + after - at
        if _is_wanted(window, key, min(key_end, held), names, name_ends):
            if length + count > len(out):
                return -1
            if after <= held:
                copy_bytes(target + length, base + at - first, count)
            elif fill(fd, target + length, count, offset + at) < count:
                return -1
            length, found = length + count, found + 1
        at += count
    out[0] = FIRST_FIELD
    for place in range(HEAD_BYTES - 1):
        out[1 + place] = (length - HEAD_BYTES) >> 7 * place & 0x7F | (0x80 if place < 4 else 0)
    return length if stop == end else -1


@kernel
def thin_frames(
    fds: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    lengths: np.ndarray,
    names: np.ndarray,
    name_ends: np.ndarray,
    most: int,
) -> None:
    """Fills a row of `out` and of `lengths` for each frame whose descriptor is not -1."""
    longest = int(np.diff(name_ends).max())
    window = np.empty(_WINDOW_BYTES + ENTRY_HEAD_BYTES + longest, np.uint8)
    for n in range(len(fds)):
        if fds[n] >= 0:
            row = rows[n]
            lengths[row] = _thin(
                fds[n], offsets[n], sizes[n], out[row], names, name_ends, most, window
            )
