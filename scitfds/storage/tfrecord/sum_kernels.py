"""Compiled checking of the sums beside a shard. `checksums.record_sums` is the plain version.

A `table` has a row for each file: how many records share a sum (0 if it has none), the bytes in
a sum, where its first lies in `sums`, and its salt.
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
    little_endian,
    word,
)
from scitfds.storage.tfrecord.framing import FRAME_BYTES
from scitfds.support.jit import copy_bytes, inlined, kernel

GROUP, WIDTH, PLACE, SALT = range(4)
# The rows of `runs`, in which a run is whole groups around some records that follow each other.
# After those of `Ranges`: the end of its records among all, its first group's first record there,
# and that group's sum.
FILE, OFFSET, SIZE, LANDING, STOP, FIRST, EXPECTED = range(7)
FILLED = -2  # in place of a descriptor: the run has been read already
_RUN_BYTES = 128 << 10
_FACTOR = np.uint64(FACTOR)


@inlined
def _folded(state: np.uint64, address: int) -> np.uint64:
    """With the CRC of one more record."""
    return (state + np.uint64(word(address))) * _FACTOR


@inlined
def _sum_of(state: np.uint64, width: int, salt: int) -> int:
    return (int(np.int64(state >> np.uint64(64 - 8 * width))) ^ salt) & ((1 << 8 * width) - 1)


@kernel
def check_blocks(
    buffer: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    faults: np.ndarray,
) -> None:
    """Each range must take its file's CRC from `before` to `after`."""
    base = int(np.int64(buffer.ctypes.data))
    for n in range(len(places)):
        if faults[n] == OK and crc32c(before[n], base + places[n], sizes[n]) != after[n]:
            faults[n] = OTHER_BUILD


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
    base = int(np.int64(buffer.ctypes.data))
    for n in range(len(rows)):
        file = files[n]
        if table[file, GROUP] and faults[n] == OK:
            width = table[file, WIDTH]
            state = _folded(np.uint64(0), base + places[n] + sizes[n] - 4)
            at = table[file, PLACE] + (rows[n] - firsts[file]) * width
            if _sum_of(state, width, table[file, SALT]) != little_endian(sums, at, width):
                faults[n] = OTHER_BUILD


@kernel
def plan_runs(
    files: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    firsts: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
    runs: np.ndarray,
) -> int:
    """Fills columns of `runs`. Returns their number, or `~n` if the offsets near `rows[n]` are bad.

    What lies far apart in memory is fetched here, where many fetches can wait at once.
    """
    count = n = landing = 0
    while n < len(rows):
        file, stop = files[n], n + 1
        while stop < len(rows) and rows[stop] == rows[stop - 1] + 1 and files[stop] == file:
            if starts[rows[stop]] - starts[rows[n]] > _RUN_BYTES:
                break
            stop += 1
        first, end, group = firsts[file], firsts[file + 1], max(1, table[file, GROUP])
        number = (rows[n] - first) // group
        low = first + number * group
        high = min(end, low + (rows[stop - 1] - low) // group * group + group)
        is_before = starts[first] <= starts[low] <= starts[rows[n]]
        if not (is_before and starts[rows[stop - 1] + 1] <= starts[high] <= starts[end]):
            return ~n
        runs[FILE, count], runs[OFFSET, count] = file, starts[low] - starts[first]
        runs[SIZE, count], runs[LANDING, count] = starts[high] - starts[low], landing
        runs[STOP, count], runs[FIRST, count] = stop, low
        width = table[file, WIDTH]
        runs[EXPECTED, count] = little_endian(sums, table[file, PLACE] + number * width, width)
        landing, count, n = landing + runs[SIZE, count], count + 1, stop
    return count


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
    buffer: np.ndarray,
    faults: np.ndarray,
) -> None:
    """Reads each run whose descriptor is not -1, and checks and copies the frames it is for."""
    window = np.empty(0 if len(filled) or not len(fds) else runs[SIZE, : len(fds)].max(), np.uint8)
    target, sound = int(np.int64(buffer.ctypes.data)), 0
    for run in range(len(fds)):
        if fds[run] == -1:
            continue
        file, held = runs[FILE, run], runs[SIZE, run]
        if fds[run] == FILLED:
            base = int(np.int64(filled.ctypes.data)) + runs[LANDING, run]
        else:
            base = int(np.int64(window.ctypes.data))
            held = fill(fds[run], base, held, file_offsets[run])
        start, stop, shift = runs[STOP, run - 1] if run else 0, runs[STOP, run], runs[OFFSET, run]
        for n in range(start, stop):
            if offsets[n] - shift + sizes[n] > held:
                faults[n] = UNREADABLE if held < 0 else TRUNCATED
            elif faults[n] == OK:
                faults[n], sound = frame_fault(base + offsets[n] - shift, sizes[n], sound)
                copy_bytes(target + places[n], base + offsets[n] - shift, sizes[n])
        group, width = table[file, GROUP], table[file, WIDTH]
        row, expected, at, n = runs[FIRST, run], runs[EXPECTED, run], 0, start
        while group and n < stop:
            end, state, is_own, due = min(row + group, firsts[file + 1]), np.uint64(0), True, n
            for member in range(row, end):
                if n < stop and member == rows[n]:
                    is_own, n = is_own and at == offsets[n] - shift, n + 1
                at += word(base + at) + FRAME_BYTES if at + FRAME_BYTES <= held else FRAME_BYTES
                state = _folded(state, base + at - 4) if at <= held else state
            if not is_own or at > held or _sum_of(state, width, table[file, SALT]) != expected:
                for bad in range(due, n):
                    faults[bad] = faults[bad] or (
                        OTHER_BUILD if held == runs[SIZE, run] else TRUNCATED
                    )
            row = end
            if n < stop:
                place = table[file, PLACE] + (row - firsts[file]) // group * width
                expected = little_endian(sums, place, width)
