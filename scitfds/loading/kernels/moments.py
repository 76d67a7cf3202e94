"""Sums for the mean and the deviation, in many lanes at once. NumPy is the plain way."""

import numba
import numpy as np

from scitfds.support.jit import kernel

COUNT, SHIFT, SUM, SQUARES, LOW, HIGH = range(6)
LANES = 256
# Values are summed as distances from one of them, so rounding grows only with their number.
TILE_ROWS = 1024


@kernel
def _known(value: float, shift: float) -> tuple[float, float]:
    """A missing value counts as none, and is replaced by one that changes no sum or extreme."""
    is_finite = value - value == 0
    return (float(np.float64(value)) if is_finite else shift), (1.0 if is_finite else 0.0)


@kernel
def _add_rows(
    values: np.ndarray, at: int, width: int, lanes: int, state: np.ndarray, rows: int
) -> None:
    """`rows` is a constant, so that the inner loop unrolls and the outer one takes vectors."""
    numba.literally(rows)
    for lane in range(min(lanes, LANES)):
        shift, count, total, squares = state[SHIFT * LANES + lane], -0.0, -0.0, -0.0
        low, high = state[LOW * LANES + lane], state[HIGH * LANES + lane]
        for row in range(rows):
            value, known = _known(values[np.uint64(at + row * width + lane)], shift)
            count, total = count + known, total + (value - shift)
            squares += (value - shift) * (value - shift)
            low, high = low if low < value else value, high if high > value else value
        state[COUNT * LANES + lane] += count
        state[SUM * LANES + lane] += total
        state[SQUARES * LANES + lane] += squares
        state[LOW * LANES + lane], state[HIGH * LANES + lane] = low, high


@kernel
def summarize(values: np.ndarray, out: np.ndarray) -> None:
    """Takes `values` as rows as wide as `out`, of which the last may be short.

    Sets `out[figure, tile, column]` for each `TILE_ROWS` of them.
    """
    width, state = out.shape[2], np.empty(6 * LANES)
    for tile in range(out.shape[1]):
        end = min((tile + 1) * TILE_ROWS * width, len(values))
        for column in range(0, width, LANES):
            lanes, at = min(LANES, width - column), tile * TILE_ROWS * width + column
            state[:] = 0
            for lane in range(lanes):
                for place in range(at + lane, end, width):
                    value, count = _known(values[place], 0.0)
                    if count:
                        for figure in (SHIFT, LOW, HIGH):
                            state[figure * LANES + lane] = value
                        break
            while at + 7 * width + lanes <= end:
                _add_rows(values, at, width, lanes, state, 8)
                at += 8 * width
            for start in range(at, end, width):
                _add_rows(values, start, width, min(lanes, end - start), state, 1)
            for figure in range(6):
                for lane in range(lanes):
                    out[figure, tile, column + lane] = state[figure * LANES + lane]
