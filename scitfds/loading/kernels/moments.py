"""Sums for the mean and the deviation, in many lanes at once. NumPy is the plain way.

Each kernel takes `values` as rows as wide as `out`, of which the last may be short, and sets
`out[figure, tile, column]` for each `TILE_ROWS` of them. The number of rows that a helper adds is
a constant, so that its inner loop unrolls and the outer one takes vectors.
"""

import numpy as np

from scitfds.loading.kernels.lookup import look_up_at
from scitfds.storage.tfrecord.frame_kernels import crc32c, fill
from scitfds.support.jit import inlined, kernel

COUNT, SHIFT, SUM, SQUARES, LOW, HIGH = range(6)
LANES = 512
# Values are summed as distances from one of them, so rounding grows only with their number.
TILE_ROWS = 4096
_AT_ONCE = 8
# 32 bits hold a tile's squares of 16-bit integers as two halves.
_UPPER, _LOWER = SQUARES, SHIFT


@inlined
def _add_rows(
    values: np.ndarray, at: int, width: int, lanes: int, state: np.ndarray, rows: int, careful: bool
) -> None:
    for lane in range(min(lanes, LANES)):
        shift, count, total, squares = state[SHIFT * LANES + lane], -0.0, -0.0, -0.0
        low, high = state[LOW * LANES + lane], state[HIGH * LANES + lane]
        for row in range(rows):
            value = float(np.float64(values[np.uint64(at + row * width + lane)]))
            # A missing value is replaced by one that changes no sum and no extreme.
            is_known = not careful or value - value == 0
            value, count = value if is_known else shift, count + (1.0 if is_known else 0.0)
            total, squares = total + (value - shift), squares + (value - shift) * (value - shift)
            low, high = low if low < value else value, high if high > value else value
        state[COUNT * LANES + lane] += count
        state[SUM * LANES + lane] += total
        state[SQUARES * LANES + lane] += squares
        state[LOW * LANES + lane], state[HIGH * LANES + lane] = low, high


@kernel
def _add_tile(
    values: np.ndarray, at: int, width: int, lanes: int, state: np.ndarray, careful: bool
) -> bool:
    """Whether the sums are finite."""
    for lane in range(lanes):
        first = 0.0
        for place in range(at + lane, len(values), width):
            if values[place] - values[place] == 0:
                first = values[place]
                break
        for figure in range(6):
            state[figure * LANES + lane] = first if figure == SHIFT or figure >= LOW else 0
    while at + (_AT_ONCE - 1) * width + lanes <= len(values):
        if careful:
            _add_rows(values, at, width, lanes, state, _AT_ONCE, True)
        else:
            _add_rows(values, at, width, lanes, state, _AT_ONCE, False)
        at += _AT_ONCE * width
    for start in range(at, len(values), width):
        _add_rows(values, start, width, min(lanes, len(values) - start), state, 1, True)
    total = 0.0
    for lane in range(lanes):
        total += state[SUM * LANES + lane]
    return total - total == 0


@kernel
def summarize(values: np.ndarray, out: np.ndarray) -> None:
    """Looks for missing values only once a sum has shown that there are any."""
    width, state, careful = out.shape[2], np.empty(6 * LANES), bool(np.False_)
    for tile in range(out.shape[1]):
        some = values[tile * TILE_ROWS * width : (tile + 1) * TILE_ROWS * width]
        for column in range(0, width, LANES):
            lanes = min(LANES, width - column)
            while not (_add_tile(some, column, width, lanes, state, careful) or careful):
                careful = True
            for figure in range(6):
                for lane in range(lanes):
                    out[figure, tile, column + lane] = state[figure * LANES + lane]


@inlined
def _add_small_rows(
    values: np.ndarray, at: int, width: int, lanes: int, state: np.ndarray, rows: int
) -> None:
    for lane in range(min(lanes, LANES)):
        total, upper, both = np.int32(0), np.int32(0), np.int32(0)
        low, high = state[LOW * LANES + lane], state[HIGH * LANES + lane]
        for row in range(rows):
            value = np.int32(values[np.uint64(at + row * width + lane)])
            square = np.uint32(value * value)
            total, upper = np.int32(total + value), np.int32(upper + np.int32(square >> 16))
            both, low, high = np.int32(both + np.int32(square)), min(low, value), max(high, value)
        state[COUNT * LANES + lane] += rows
        state[SUM * LANES + lane] += total
        state[_UPPER * LANES + lane] += upper
        state[_LOWER * LANES + lane] += both - (upper << 16)
        state[LOW * LANES + lane], state[HIGH * LANES + lane] = low, high


@kernel
def summarize_small(values: np.ndarray, out: np.ndarray) -> None:
    """For integers of 8 or 16 bits, which take half the room of floats and have no rounding."""
    width, state = out.shape[2], np.empty(6 * LANES, np.int32)
    for tile in range(out.shape[1]):
        some = values[tile * TILE_ROWS * width : (tile + 1) * TILE_ROWS * width]
        for column in range(0, width, LANES):
            lanes, at = min(LANES, width - column), column
            for place in range(len(state)):
                state[place] = (
                    0 if place < LOW * LANES else 1 << 16 if place < HIGH * LANES else -1 << 16
                )
            while at + (_AT_ONCE - 1) * width + lanes <= len(some):
                _add_small_rows(some, at, width, lanes, state, _AT_ONCE)
                at += _AT_ONCE * width
            for start in range(at, len(some), width):
                _add_small_rows(some, start, width, min(lanes, len(some) - start), state, 1)
            for lane in range(lanes):
                count, lower, total, upper, low, high = state[lane::LANES]
                own = out[:, tile, column + lane]
                own[COUNT], own[SHIFT], own[LOW], own[HIGH] = count, low, low, high
                own[SUM] = total - count * low
                own[SQUARES] = (upper << 16) + lower - low * (2 * total - count * low)


@kernel
def summarize_stored(
    fd: int,
    offset: int,
    count: int,
    small: np.ndarray | None,
    floats: np.ndarray | None,
    table: np.ndarray | None,
    crc: int,
    out: np.ndarray,
) -> int:
    """Reads `count` values in pieces, with a tile `out[n]` for each. Returns the CRC so far, or -1.

    A piece goes to `small`, to `floats`, or to the first and through `table` to the second. What
    is None is not compiled.
    """
    if floats is not None:
        address, length, width = int(np.int64(floats.ctypes.data)), len(floats), floats.itemsize
    if small is not None:
        address, length, width = int(np.int64(small.ctypes.data)), len(small), small.itemsize
    for n in range(len(out)):
        some = min(length, count - n * length)
        if fill(fd, address, some * width, offset + n * length * width) < some * width:
            return -1
        crc = crc32c(crc, address, some * width)
        if floats is not None:
            if table is not None:
                places = int(np.int64(table.ctypes.data)), int(np.int64(floats.ctypes.data))
                look_up_at(address, width, some, *places, 4, False)
            summarize(floats[:some], out[n])
        if floats is None:  # noqa: SIM102  (Numba prunes only simple conditions)
            if small is not None:
                summarize_small(small[:some], out[n])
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
