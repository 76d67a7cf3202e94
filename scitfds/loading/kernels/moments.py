"""Sums for the mean and the deviation, in many lanes at once. NumPy is the plain way.

Each kernel takes `values` as rows of `width`, a multiple of the channels, of which the last may be
short. It adds them to `figures[figure, channel]`, one tile of `TILE_ROWS` at a time.
"""

import math

import numpy as np

from scitfds.loading.kernels import strips
from scitfds.loading.kernels.direct import read_frames
from scitfds.loading.kernels.lookup import look_up_at
from scitfds.loading.kernels.strips import COUNT, HIGH, LANES, LOW, SHIFT, SQUARES, SUM
from scitfds.storage.tfrecord.frame_kernels import crc32c, fill
from scitfds.support.jit import inlined, kernel

# In `figures`, the mean is `SHIFT` plus this, and `SQUARES` are of the distances from it.
OFFSET = SUM
# Values are summed as distances from one of them, so rounding grows only with their number.
TILE_ROWS = 4096
TYPES = [np.dtype(name) for name in ("u1", "i1", "u2", "i2", "f4", "f8")]
_STRIP_ROWS = 16
# Up to so many classes of one byte are counted each in a pass, over blocks whose count fits a byte.
_FEW_CLASSES, _BLOCK = 32, 128


def width_for(rows: int, channels: int) -> int:
    """Enough rows side by side to fill whole vectors, while each lane still has many values."""
    least = strips.INTEGER_LANES // math.gcd(channels, strips.INTEGER_LANES)
    if rows < _STRIP_ROWS * least:
        return channels
    return channels * least * max(1, min(LANES // channels, rows // 256) // least)


@inlined
def _join(
    figures: np.ndarray,
    channel: int,
    count: float,
    shift: float,
    offset: float,
    squares: float,
    low: float,
    high: float,
) -> None:
    """By the formula of Chan, Golub and LeVeque."""
    before = figures[COUNT, channel]
    if before and count:
        share, own = count / (before + count), figures[SHIFT, channel]
        gap = (shift - own) + (offset - figures[OFFSET, channel])
        squares += figures[SQUARES, channel] + gap * gap * before * share
        offset = figures[OFFSET, channel] + gap * share
        # The shift follows the mean, whatever came first. The offset keeps what that rounds off.
        shift = own + offset
        moved = shift - own
        offset = (own - (shift - moved)) + (offset - moved)
        low, high = min(low, figures[LOW, channel]), max(high, figures[HIGH, channel])
    if count:
        figures[COUNT, channel], figures[SHIFT, channel] = before + count, shift
        figures[OFFSET, channel], figures[SQUARES, channel] = offset, squares
        figures[LOW, channel], figures[HIGH, channel] = low, high


@kernel
def join(figures: np.ndarray, others: np.ndarray) -> None:
    for n in range(figures.shape[1]):
        mean, ends = (others[SHIFT, n], others[OFFSET, n]), (others[LOW, n], others[HIGH, n])
        _join(figures, n, others[COUNT, n], mean[0], mean[1], others[SQUARES, n], ends[0], ends[1])


@inlined
def _strip(size: int, at: int, width: int, lanes: int) -> tuple[int, int]:
    """Its rows and lanes. The last row is one of its own if it is short."""
    if size - at < lanes:
        return 1, size - at
    is_whole = at + (_STRIP_ROWS - 1) * width + lanes <= size
    return _STRIP_ROWS if is_whole else (size - at - lanes) // width + 1, lanes


@kernel
def _add_tile(
    values: np.ndarray, at: int, width: int, lanes: int, state: np.ndarray, careful: bool
) -> bool:
    """Whether the sums are finite. Each lane's `COUNT` is less than 0 by its missing values."""
    for lane in range(lanes):
        first = 0.0
        for place in range(at + lane, len(values), width):
            if values[place] - values[place] == 0:
                first = values[place]
                break
        for figure in range(6):
            state[figure * LANES + lane] = first if figure == SHIFT or figure >= LOW else 0
    while at < len(values):
        rows, some = _strip(len(values), at, width, lanes)
        for lane in range(0, some - strips.FLOAT_LANES + 1, strips.FLOAT_LANES):
            if careful:
                strips.add_known_floats(values, at + lane, width, rows, state, lane)
            else:
                strips.add_floats(values, at + lane, width, rows, state, lane)
        for lane in range(some - some % strips.FLOAT_LANES, some):
            strips.add_known_float(values, at + lane, width, rows, state, lane)
        at += rows * width
    total = 0.0
    for lane in range(lanes):
        total += state[SUM * LANES + lane]
    return total - total == 0


@kernel
def summarize(values: np.ndarray, width: int, figures: np.ndarray) -> None:
    """Looks for missing values only once a sum has shown that there are any."""
    state, careful, channels = np.empty(6 * LANES), bool(np.False_), figures.shape[1]
    for start in range(0, len(values), TILE_ROWS * width):
        tile = values[start : start + TILE_ROWS * width]
        (rows, longer), channel = divmod(len(tile), width), 0
        for column in range(0, width, LANES):
            lanes = min(LANES, width - column)
            while not (_add_tile(tile, column, width, lanes, state, careful) or careful):
                careful = True
            for lane in range(lanes):
                count = state[COUNT * LANES + lane] + rows + (column + lane < longer)
                shift, total = state[SHIFT * LANES + lane], state[SUM * LANES + lane]
                low, high = state[LOW * LANES + lane], state[HIGH * LANES + lane]
                offset = total / max(count, 1.0)
                squares = state[SQUARES * LANES + lane] - total * offset
                _join(figures, channel, count, shift, offset, squares, low, high)
                channel = channel + 1 if channel + 1 < channels else 0


@kernel
def summarize_small(values: np.ndarray, width: int, figures: np.ndarray) -> None:
    """For integers of 8 or 16 bits, which take half the room of floats and have no rounding."""
    state, channels = np.empty(6 * LANES, np.int32), figures.shape[1]
    for start in range(0, len(values), TILE_ROWS * width):
        tile = values[start : start + TILE_ROWS * width]
        (whole_rows, longer), channel = divmod(len(tile), width), 0
        for column in range(0, width, LANES):
            lanes, at = min(LANES, width - column), column
            for n in range(len(state)):
                state[n] = 0 if n < LOW * LANES else 1 << 16 if n < HIGH * LANES else -1 << 16
            while at < len(tile):
                rows, some = _strip(len(tile), at, width, lanes)
                for lane in range(0, some - strips.INTEGER_LANES + 1, strips.INTEGER_LANES):
                    strips.add_integers(tile, at + lane, width, rows, state, lane)
                for lane in range(some - some % strips.INTEGER_LANES, some):
                    strips.add_integer(tile, at + lane, width, rows, state, lane)
                at += rows * width
            for lane in range(lanes):
                count, total = whole_rows + (column + lane < longer), state[SUM * LANES + lane]
                low, high = state[LOW * LANES + lane], state[HIGH * LANES + lane]
                upper = np.int64(state[strips.UPPER * LANES + lane]) << 16
                squares = upper + (state[strips.WRAPPED * LANES + lane] - upper & 0xFFFFFFFF)
                above = total - count * low
                offset = above / max(count, 1)
                around = squares - low * (total + above) - above * offset
                _join(figures, channel, float(count), float(low), offset, around, low, high)
                channel = channel + 1 if channel + 1 < channels else 0


@kernel
def summarize_frames(
    frames: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    buffer: np.ndarray,
    faults: np.ndarray,
    keys: tuple[np.ndarray, np.ndarray, np.ndarray],
    sinks: np.ndarray,
    small: np.ndarray | None,
    floats: np.ndarray | None,
    group: int,
    layout: np.ndarray,
    figures: np.ndarray,
) -> int:
    """Does `read_frames` for each `group`, and sums what it poured. Returns how many arrays.

    The sinks lie in `small` or in `floats`. For each, `layout` has where it starts there, an
    example's values, the width and the channels. Their figures are end to end.
    """
    (fds, offsets, sizes, places), (names, name_ends, kinds) = frames, keys
    rows, poured, count = np.arange(group), np.empty((len(sinks), group), np.bool_), 0
    for first in range(0, len(fds), group):
        stop, done = min(first + group, len(fds)), 0
        some = fds[first:stop], offsets[first:stop], sizes[first:stop], places[first:stop]
        poured[:] = False
        rest = buffer, faults[first:stop], rows, names, name_ends, kinds, sinks, poured, buffer[:0]
        read_frames(*(some + rest))
        count += int(np.count_nonzero(poured))
        for start, each, width, channels in layout:
            own = figures[done : done + 6 * channels].reshape(6, channels)
            if small is not None:
                summarize_small(small[start : start + (stop - first) * each], width, own)
            if floats is not None:
                summarize(floats[start : start + (stop - first) * each], width, own)
            done += 6 * channels
    return count


@kernel
def summarize_stored(
    fd: int,
    offset: int,
    count: int,
    small: np.ndarray | None,
    floats: np.ndarray | None,
    table: np.ndarray | None,
    crc: int,
    width: int,
    figures: np.ndarray,
) -> int:
    """Reads `count` values in pieces of whole rows. Returns the CRC so far, or -1.

    A piece goes to `small`, to `floats`, or to the first and through `table` to the second. What
    is None is not compiled.
    """
    if floats is not None:
        address, length, size = int(np.int64(floats.ctypes.data)), len(floats), floats.itemsize
    if small is not None:
        address, length, size = int(np.int64(small.ctypes.data)), len(small), small.itemsize
    for first in range(0, count, length):
        some = min(length, count - first)
        if fill(fd, address, some * size, offset + first * size) < some * size:
            return -1
        crc = crc32c(crc, address, some * size)
        if floats is not None:
            if table is not None:
                places = int(np.int64(table.ctypes.data)), int(np.int64(floats.ctypes.data))
                look_up_at(address, size, some, *places, 4, False)
            summarize(floats[:some], width, figures)
        if floats is None:  # noqa: SIM102  (Numba prunes only simple conditions)
            if small is not None:
                summarize_small(small[:some], width, figures)
    return crc


@kernel
def count_classes(values: np.ndarray, counts: np.ndarray) -> bool:
    """Adds to `counts[turn, value]`, in four turns so that equal neighbours do not wait."""
    for n in range(len(values)):
        value = np.uint64(values[n])
        if value >= np.uint64(counts.shape[1]):
            return False
        counts[n & 3, value] += 1
    return True


@kernel
def count_few_classes(values: np.ndarray, counts: np.ndarray) -> int:
    """Adds to `counts[value]` for whole blocks of small bytes. Returns how many it took."""
    for first in range(0, len(values) - _BLOCK + 1, _BLOCK):
        most = np.uint8(0)
        for n in range(_BLOCK):
            most = max(most, values[np.uint64(first + n)])
        if most >= _FEW_CLASSES:
            return first
        for code in range(most + 1):
            count = np.uint8(0)
            for n in range(_BLOCK):
                count = np.uint8(count + (values[np.uint64(first + n)] == np.uint8(code)))
            counts[code] += count
    return len(values) - len(values) % _BLOCK
