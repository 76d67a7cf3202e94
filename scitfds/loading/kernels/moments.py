"""Sums for the mean and the deviation, in many lanes at once. NumPy is the plain way."""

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
def _add_row(row: np.ndarray, state: np.ndarray) -> None:
    for lane in range(len(row)):
        shift = state[SHIFT * LANES + lane]
        x, n = _known(row[lane], shift)
        _add(state, lane, n, x - shift, (x - shift) * (x - shift), x, x)


@kernel
def _add_rows(
    first: np.ndarray, second: np.ndarray, third: np.ndarray, fourth: np.ndarray, state: np.ndarray
) -> None:
    for lane in range(min(len(first), LANES)):
        shift = state[SHIFT * LANES + lane]
        (a, k), (b, m) = _known(first[lane], shift), _known(second[lane], shift)
        (c, n), (d, o) = _known(third[lane], shift), _known(fourth[lane], shift)
        low, high = _less(_less(a, b), _less(c, d)), _more(_more(a, b), _more(c, d))
        a, b, c, d = a - shift, b - shift, c - shift, d - shift
        squares = (a * a + b * b) + (c * c + d * d)
        _add(state, lane, (k + m) + (n + o), (a + b) + (c + d), squares, low, high)


@kernel
def _less(a: float, b: float) -> float:
    return a if a < b else b


@kernel
def _more(a: float, b: float) -> float:
    return a if a > b else b


@kernel
def _add(
    state: np.ndarray,
    lane: int,
    count: float,
    total: float,
    squares: float,
    low: float,
    high: float,
) -> None:
    state[COUNT * LANES + lane] += count
    state[SUM * LANES + lane] += total
    state[SQUARES * LANES + lane] += squares
    state[LOW * LANES + lane] = _less(low, state[LOW * LANES + lane])
    state[HIGH * LANES + lane] = _more(high, state[HIGH * LANES + lane])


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
            while at + 3 * width + lanes <= end:
                rest = values[at + width :]
                _add_rows(values[at : at + lanes], rest, rest[width:], rest[2 * width :], state)
                at += 4 * width
            for start in range(at, end, width):
                _add_row(values[start : min(start + lanes, end)], state)
            for figure in range(6):
                for lane in range(lanes):
                    out[figure, tile, column + lane] = state[figure * LANES + lane]
