"""Compiled reading of scattered lines of bytes, by the blocks that hold them."""

import numpy as np

from scitfds.storage.tfrecord.frame_kernels import OTHER_BUILD, TRUNCATED, UNREADABLE, crc32c, fill
from scitfds.storage.tfrecord.sum_kernels import FILLED
from scitfds.support.jit import fence, kernel
from scitfds.support.lines import put

# The rows of `runs`, each of which is neighbouring blocks, and the lines of one box in them.
BOX, OFFSET, SIZE, FIRST, STOP = range(5)
# Small enough that the CRC and the copy find the bytes still in the core's own cache.
WINDOW_BYTES = 256 << 10
PAGE_BYTES = 4 << 10


@kernel
def plan_runs(
    starts: np.ndarray,
    firsts: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    blocks: np.ndarray,
    ends: np.ndarray,
    gap: int,
) -> np.ndarray:
    """`blocks` and `ends` are those of each box's file. A run goes on over up to `gap` bytes."""
    runs, count = np.empty((counts.sum(), STOP + 1), np.int64), 0
    for box in range(len(firsts)):
        high, block = -1 - gap, blocks[box]
        for line in range(firsts[box], firsts[box] + counts[box]):
            start, stop = starts[line], starts[line] + sizes[box]
            if stop > high:
                low = start - start % block
                if low > high + gap:
                    runs[count, BOX], runs[count, OFFSET], runs[count, FIRST] = box, low, line
                    count += 1
                high = max(stop, min(stop + -stop % block, ends[box]))
                runs[count - 1, SIZE] = high - runs[count - 1, OFFSET]
            runs[count - 1, STOP] = line + 1
    return runs[:count].T.copy()


@kernel
def take_runs(
    fds: np.ndarray,
    places: np.ndarray,
    runs: np.ndarray,
    crcs: np.ndarray,
    starts: np.ndarray,
    firsts: np.ndarray,
    sizes: np.ndarray,
    targets: np.ndarray,
    is_streamed: bool,
    window: np.ndarray,
    faults: np.ndarray,
) -> None:
    """Reads each run whose descriptor is not -1 from its place there, or in the `window`.

    It must take its file's CRC from `crcs[0]` to `crcs[1]`, if there are any.
    """
    base = int(np.int64(window.ctypes.data))
    for run in range(len(fds)):
        if fds[run] == -1 or faults[run]:
            continue
        box, line, total = runs[BOX, run], runs[FIRST, run], runs[SIZE, run]
        crc, size = crcs[0, run] if len(crcs) else 0, sizes[box]
        if fds[run] != FILLED and not len(crcs) and total == size < PAGE_BYTES:  # one short line
            held = fill(fds[run], targets[box] + (line - firsts[box]) * size, size, places[run])
            faults[run] = 0 if held == size else UNREADABLE if held < 0 else TRUNCATED
            continue
        for done in range(0, total, WINDOW_BYTES):
            low, count = runs[OFFSET, run] + done, min(WINDOW_BYTES, total - done)
            at = base + places[run] + done if fds[run] == FILLED else base
            held = count if fds[run] == FILLED else fill(fds[run], at, count, places[run] + done)
            if held < count:
                faults[run] = UNREADABLE if held < 0 else TRUNCATED
                break
            if len(crcs):
                crc = crc32c(crc, at, count)
                if done + count == total and crc != crcs[1, run]:
                    faults[run] = OTHER_BUILD
                    break
            while line < runs[STOP, run] and starts[line] < low + count:
                start, stop = max(starts[line], low), min(starts[line] + size, low + count)
                target = targets[box] + (line - firsts[box]) * size + start - starts[line]
                put(target, at + start - low, stop - start, is_streamed)
                if stop < starts[line] + size:
                    break
                line += 1
    fence()


@kernel
def missing_pages(
    starts: np.ndarray,
    firsts: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    shifts: np.ndarray,
    held: np.ndarray,
) -> np.ndarray:
    """The pages that the lines need and `held` lacks, and for each, a box that needs it."""
    found = [0][:0]
    for box in range(len(firsts)):
        own, page = starts[firsts[box] : firsts[box] + counts[box]], 0
        if len(own):  # most often all between its ends is there, which is soon seen
            low, high = own[0] + shifts[box], own[-1] + shifts[box] + sizes[box] - 1
            between = held[low // PAGE_BYTES : high // PAGE_BYTES + 1].view(np.uint8)
            if len(between) < 16 * len(own) and between.min():
                continue
        for line in range(len(own)):
            start = own[line] + shifts[box]
            page = max(page, start // PAGE_BYTES)
            while page * PAGE_BYTES < start + sizes[box]:
                if not held[page]:
                    found.extend((page, box))
                page += 1
    return np.array(found, np.int64).reshape(len(found) // 2, 2)
