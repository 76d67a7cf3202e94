"""Picks some features from pieces of large records. Whole records are the plain way."""

import numpy as np

from scitfds.storage.tfrecord.example_kernels import (
    ENTRY_HEAD_BYTES,
    FIRST_FIELD,
    field,
    number_of,
    values_start,
)
from scitfds.support.jit import copy_bytes, inlined, kernel

HEAD_BYTES = 6  # a tag, and a length that always takes five bytes
# The rows of `walks`, which has a column for each record: its length, the start and the stop of
# the piece to read next, and the bytes and the entries that have been picked. A walk is over when
# its piece is empty, and has failed if it has picked -1 bytes.
END, START, STOP, PICKED, FOUND = range(5)
FIRST_PIECE_BYTES = 256
_SLASH = ord("/")


@inlined
def _is_wanted(window: np.ndarray, key: int, end: int, names: np.ndarray, ends: np.ndarray) -> bool:
    """A feature may have keys of its own below its name, such as `x/shape`."""
    for stop in range(key + 1, end + 1):
        is_name = stop == end or window[stop] == _SLASH
        if is_name and number_of(window, key, stop - key, names, ends) >= 0:
            return True
    return False


@kernel
def thin(
    buffer: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    walks: np.ndarray,
    out: np.ndarray,
    names: np.ndarray,
    name_ends: np.ndarray,
    kinds: np.ndarray,
    most: int,
    spans: np.ndarray,
) -> None:
    """Walks each of `rows` through its piece, towards a row of `out` with up to `most` entries.

    With `spans`, it only notes where in the record each feature's values start, and their size.
    """
    base, room = int(np.int64(buffer.ctypes.data)), out.shape[1]
    head = ENTRY_HEAD_BYTES + int(np.diff(name_ends).max())
    for n, row in enumerate(rows):
        shift, target = places[n] - walks[START, row], int(np.int64(out.ctypes.data)) + row * room
        at, held, end = places[n], walks[STOP, row] + shift, walks[END, row] + shift
        picked, found, needed = walks[PICKED, row], walks[FOUND, row], head
        if not picked:
            at, stop = field(buffer, at, end, FIRST_FIELD)
            picked = HEAD_BYTES if stop == end and at >= 0 else -1
        while picked > 0 and at < end and found < most and min(at + head, end) <= held:
            inside, after = field(buffer, at, end, FIRST_FIELD)
            key, key_end = field(buffer, inside, after, FIRST_FIELD)
            if key < 0:
                picked = -1
            elif len(spans):
                is_held = key_end <= held
                number = number_of(buffer, key, key_end - key, names, name_ends) if is_held else -1
                start = values_start(buffer, key_end, after, kinds[number]) if number >= 0 else -1
                if start >= 0:
                    spans[number, row, 0], spans[number, row, 1] = start - shift, after - start
                    found += 1
            elif _is_wanted(buffer, key, min(key_end, held), names, name_ends):
                if picked + after - at > room:
                    picked = -1
                elif after > held:
                    needed += after - at
                    break
                else:
                    copy_bytes(target + picked, base + at, after - at)
                    picked, found = picked + after - at, found + 1
            at = after
        # Among many small entries the pieces grow. After a large one they start small again.
        size = 2 * (held - places[n]) if at < held + FIRST_PIECE_BYTES else FIRST_PIECE_BYTES
        is_over = picked < 0 or found == most
        stop = at if is_over else min(at + max(size, needed), end)
        walks[START, row], walks[STOP, row] = at - shift, stop - shift
        walks[PICKED, row], walks[FOUND, row] = picked, found
        out[row, 0] = FIRST_FIELD
        for place in range(HEAD_BYTES - 1):
            low_bits = (picked - HEAD_BYTES) >> 7 * place & 0x7F
            out[row, 1 + place] = low_bits | (0x80 if place < 4 else 0)
