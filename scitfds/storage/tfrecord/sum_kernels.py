"""Compiled checking of the sums beside a shard. `checksums.record_sums` is the plain version.

A `table` has a row for each file: how many records share a sum (0 if it has none), the bytes in
a sum, where its first lies in `sums`, and its salt.

Records that share a sum are read with their whole group. Once a group has met its sum, `tags`
keeps a short sum for each member, which is then read alone. A tag of 0 is not known yet.
"""

import numpy as np

from scitfds.storage.checksums import FACTOR
from scitfds.storage.tfrecord.frame_kernels import (
    OK,
    OTHER_BUILD,
    TRUNCATED,
    UNREADABLE,
    check_frames,
    crc32c,
    fill,
    frame_fault,
    word,
)
from scitfds.storage.tfrecord.framing import FRAME_BYTES
from scitfds.support.jit import copy_bytes, inlined, kernel

GROUP, WIDTH, PLACE, SALT = range(4)
# The rows of `runs`, in which a run is whole groups around some records that follow each other.
# After those of `Ranges`: where its records stop among all, the row that it begins with, and its
# first sum. For a record that is read alone, those are -1 and its tag.
FILE, OFFSET, SIZE, LANDING, STOP, FIRST, EXPECTED = range(7)
FILLED = -2  # in place of a descriptor: the run has been read already
_RUN_BYTES = 128 << 10
_WINDOW_BYTES = 32 << 10  # of runs that are read before any is checked
_FACTOR = np.uint64(FACTOR)


@inlined
def _folded(state: np.uint64, address: int) -> np.uint64:
    """With the CRC of one more record."""
    return (state + np.uint64(word(address))) * _FACTOR


@inlined
def _sum_of(state: np.uint64, width: int, salt: int) -> int:
    return (int(np.int64(state >> np.uint64(64 - 8 * width))) ^ salt) & ((1 << 8 * width) - 1)


@inlined
def _tag_of(end: int) -> int:
    """For the address at which a frame ends."""
    return max(1, _sum_of(_folded(np.uint64(0), end - 4), 2, 0))


@inlined
def _stored(address: int, width: int) -> int:
    """The header comes before the sums, so the two bytes before a short one can be read."""
    return word(address + width - 4) >> 32 - 8 * width


@kernel
def running_crcs(piece: np.ndarray, block: int, crc: int) -> np.ndarray:
    """As in `summing`."""
    crcs, base = np.empty(-(-len(piece) // block), np.uint32), int(np.int64(piece.ctypes.data))
    for n in range(len(crcs)):
        crcs[n] = crc = crc32c(crc, base + n * block, min(block, len(piece) - n * block))
    return crcs


@kernel
def check_singly(
    buffer: np.ndarray,
    files: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    firsts: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
    with_crcs: bool,
    faults: np.ndarray,
) -> None:
    """Checks frames, or their ends, of which each has a sum to itself or none."""
    if with_crcs:
        check_frames(buffer, places, sizes, faults)
    base, stored = int(np.int64(buffer.ctypes.data)), int(np.int64(sums.ctypes.data))
    for n in range(len(rows)):
        file = files[n]
        if table[file, GROUP] and faults[n] == OK:
            width = table[file, WIDTH]
            state = _folded(np.uint64(0), base + places[n] + sizes[n] - 4)
            at = table[file, PLACE] + (rows[n] - firsts[file]) * width
            if _sum_of(state, width, table[file, SALT]) != _stored(stored + at, width):
                faults[n] = OTHER_BUILD


@kernel
def plan_runs(
    files: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    firsts: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
    tags: np.ndarray,
    runs: np.ndarray,
) -> int:
    """Fills columns of `runs`. Returns their number, or `~n` if the offsets near `rows[n]` are bad.

    What lies far apart in memory is fetched here, where many fetches can wait at once.
    """
    for n in range(len(rows)):
        runs[EXPECTED, n] = tags[rows[n]] if rows[n] < len(tags) else 0
    stored, count, n, landing = int(np.int64(sums.ctypes.data)), 0, 0, 0
    while n < len(rows):
        file, stop, size = files[n], n + 1, sizes[n]
        while stop < len(rows) and rows[stop] == rows[stop - 1] + 1:
            if files[stop] != file or size > _RUN_BYTES:
                break
            stop, size = stop + 1, size + sizes[stop]
        offset, low, expected = offsets[n], -1, runs[EXPECTED, n]
        if stop > n + 1 or not expected:
            first, end, group = firsts[file], firsts[file + 1], max(1, table[file, GROUP])
            number, width = (rows[n] - first) // group, table[file, WIDTH]
            low = first + number * group
            high = min(end, low + (rows[stop - 1] - low) // group * group + group)
            is_before = starts[first] <= starts[low] <= starts[rows[n]]
            if not (is_before and starts[rows[stop - 1] + 1] <= starts[high] <= starts[end]):
                return ~n
            offset, size = starts[low] - starts[first], starts[high] - starts[low]
            expected = _stored(stored + table[file, PLACE] + number * width, width)
        runs[FILE, count], runs[OFFSET, count], runs[SIZE, count] = file, offset, size
        runs[LANDING, count], runs[STOP, count], runs[FIRST, count] = landing, stop, low
        runs[EXPECTED, count] = expected
        landing, count, n = landing + size, count + 1, stop
    return count


@inlined
def _walk(at: int, limit: int) -> int:
    """From the address of one frame to that of the next, which may be past `limit`."""
    return at + FRAME_BYTES + (word(at) if at + FRAME_BYTES <= limit else 0)


@kernel
def take_runs(
    fds: np.ndarray,
    file_offsets: np.ndarray,
    runs: np.ndarray,
    filled: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    firsts: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
    tags: np.ndarray,
    buffer: np.ndarray,
    faults: np.ndarray,
) -> None:
    """Reads each run whose descriptor is not -1, puts its frames in place, and checks them."""
    room = max(_WINDOW_BYTES, runs[SIZE, : len(fds)].max()) if len(fds) and not len(filled) else 0
    window = np.empty(room, np.uint8) if room else filled
    target, stored = int(np.int64(buffer.ctypes.data)), int(np.int64(sums.ctypes.data))
    counts = np.empty(len(fds), np.int64)
    base = unread = stop = sound = 0
    for run in range(len(fds)):
        # Several are read at once: between system calls, a check takes several times as long.
        if run == unread:
            base, n = int(np.int64(window.ctypes.data)) - runs[LANDING, run], stop
            last = runs[LANDING, run] + len(window)
            while unread < len(fds) and runs[LANDING, unread] + runs[SIZE, unread] <= last:
                count = runs[SIZE, unread]
                if fds[unread] >= 0:
                    is_tagged = runs[FIRST, unread] < 0
                    at = target + places[n] if is_tagged else base + runs[LANDING, unread]
                    count = fill(fds[unread], at, count, file_offsets[unread])
                counts[unread], n, unread = count, runs[STOP, unread], unread + 1
        n, stop, held, row = stop, runs[STOP, run], counts[run], runs[FIRST, run]
        if fds[run] == -1:
            continue
        is_in_place = row < 0 and fds[run] != FILLED
        at = target + places[n] if is_in_place else base + runs[LANDING, run]
        shift, limit, expected = at - runs[OFFSET, run], at + held, runs[EXPECTED, run]
        for own in range(n, stop):
            if shift + offsets[own] + sizes[own] > limit:
                faults[own] = UNREADABLE if held < 0 else TRUNCATED
                continue
            faults[own], sound = frame_fault(shift + offsets[own], sizes[own], sound)
            if not is_in_place:
                copy_bytes(target + places[own], shift + offsets[own], sizes[own])
        if row < 0:
            if faults[n] == OK and _tag_of(limit) != expected:
                faults[n] = OTHER_BUILD
            continue
        file, is_alone = runs[FILE, run], stop == n + 1
        group, width = table[file, GROUP], table[file, WIDTH]
        while group and n < stop:
            end = min(row + group, firsts[file + 1])
            start, due, state, are_own = at, n, np.uint64(0), True
            for member in range(row, end):
                if n < stop and member == rows[n]:
                    are_own, n = are_own and at == shift + offsets[n], n + 1
                at = _walk(at, limit)
                state = _folded(state, at - 4) if at <= limit else state
            if not are_own or at > limit or _sum_of(state, width, table[file, SALT]) != expected:
                fault = OTHER_BUILD if held == runs[SIZE, run] else TRUNCATED
                for own in range(due, n):
                    faults[own] = faults[own] or fault
            elif is_alone and end <= len(tags):
                for member in range(row, end):
                    start = _walk(start, limit)
                    tags[member] = _tag_of(start)
            row = end
            if n < stop:
                place = table[file, PLACE] + (row - firsts[file]) // group * width
                expected = _stored(stored + place, width)
