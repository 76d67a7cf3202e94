"""Histograms whose bins each cover as many of the values that can occur."""

from typing import NamedTuple

import numpy as np

_BINS = 32
_MOST_SINGLE = 128  # so many possible values each get a bin
_MOST_ON_A_GRID = 1 << 13  # among more, one value more or less in a bin does not show
_LEAST_ON_A_GRID = 16
_PROBED = 1 << 16


class Bins(NamedTuple):
    """Of equal width. The edges are in units of Max - Min, and counted from Min."""

    counts: tuple[int, ...] = ()
    start: float = 0
    stop: float = 1


def bins_of(values: np.ndarray, low: float, high: float) -> Bins:
    """`values` are finite, and `low` and `high` are ints if they are."""
    if low == high:
        return Bins((len(values),))
    if isinstance(low, int):  # a float would round large ones
        above = values.astype(np.uint64) - np.uint64(low % 2**64)
        places = above / float(high - low)
    else:
        scale = max(abs(low), abs(high))  # differences near 1e308 would overflow
        places = (values.astype(np.float64) / scale - low / scale) / (
            high / scale - low / scale or 1
        )
    if not (steps := _grid_steps(values, places, high - low)):
        counts = np.bincount((places * _BINS).astype(int).clip(0, _BINS - 1), minlength=_BINS)
        return Bins(tuple(counts.tolist()))
    width = _width(steps + 1)
    numbers = np.rint(places * steps).astype(int).clip(0, steps) // width
    counts = np.bincount(numbers, minlength=steps // width + 1)
    return Bins(tuple(counts.tolist()), -0.5 / steps, (width * len(counts) - 0.5) / steps)


def _grid_steps(values: np.ndarray, places: np.ndarray, span: float) -> int:
    """From the least to the greatest, if all lie on a grid such as whole numbers or tenths."""
    if len(values) > _PROBED:
        some = np.random.default_rng(0).integers(len(values), size=_PROBED)
        values, places = values[some], places[some]
    seen = np.unique(np.append(places, (0, 1)))
    gaps = np.diff(seen)
    gaps = gaps[gaps > 0.5 / _MOST_ON_A_GRID]
    if len(seen) >= _LEAST_ON_A_GRID and len(gaps):
        # The mean of the single steps, as each is rounded.
        steps = round(1 / gaps[gaps < 1.5 * gaps.min()].mean())
        # A few tight clusters are no grid.
        is_fine = steps + 1 >= _LEAST_ON_A_GRID
        if is_fine and np.abs(seen * steps - np.rint(seen * steps)).max() < 0.05:
            return steps
    is_whole = values.dtype.kind != "f" or not (values % 1).any()
    return int(span) if is_whole and span % 1 == 0 and span <= _MOST_ON_A_GRID else 0


def _width(possible: int) -> int:
    """How many of them share a bin, such that the last bin lacks the fewest."""
    if possible <= _MOST_SINGLE:
        return 1
    for coarsest in (2, 3, 4):  # fewer bins, only where the last would look like a dip
        widths = range(-(-possible // (2 * _BINS)), coarsest * possible // _BINS + 1)
        width = min(widths, key=lambda n: (round(-possible % n / n, 2), abs(possible / n - _BINS)))
        if -possible % width <= width / 4:
            break
    return width
