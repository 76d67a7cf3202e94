"""`Standardize` in one pass, while the values are in the cache."""

import numpy as np

from scitfds.support.jit import inlined, kernel
from scitfds.transforms.base import FILL_ROW, MISSING_ROW
from scitfds.transforms.kernels.floats import use_wide_vectors

TERMS = MISSING_ROW + 1


@inlined
def _scale_span(
    source: np.ndarray, target: np.ndarray, terms: np.ndarray, column: int, run: int, masks: bool
) -> None:
    working, fill, missing = terms.dtype.type, terms[FILL_ROW, 0], terms[MISSING_ROW, 0]
    if run == 1:
        a, b, c = terms[0, column:], terms[1, column:], terms[2, column:]
        for n in range(len(target)):
            value = working(source[n])
            scaled = (value - a[n]) * b[n] + c[n]
            target[n] = missing if masks and _is_missing(value, fill) else scaled
    else:
        centre, factor, rest = terms[0, column], terms[1, column], terms[2, column]
        for n in range(len(target)):
            value = working(source[n])
            scaled = (value - centre) * factor + rest
            target[n] = missing if masks and _is_missing(value, fill) else scaled


@inlined
def _is_missing(value: float, fill: float) -> bool:
    return (value - value != 0) | (value == fill)


@kernel
def scale(
    values: np.ndarray | None, out: np.ndarray, first: int, terms: np.ndarray, run: int
) -> None:
    """`out = (values - a) * b + c`, with a column of `terms` for each `run` values, in a cycle.

    `first` values came before. None takes the values from `out`: given as two arrays, they might
    overlap in any way, and the compiler would not use vectors.
    """
    use_wide_vectors()
    period, done = terms.shape[1], 0
    masks = not (np.isnan(terms[FILL_ROW, 0]) and np.isnan(terms[MISSING_ROW, 0]))
    while done < len(out):
        column = (first + done) // run % period
        count = min(period - column if run == 1 else run - (first + done) % run, len(out) - done)
        target = out[done : done + count]
        if values is None:
            _scale_span(target, target, terms, column, run, masks)
        if values is not None:
            _scale_span(values[done : done + count], target, terms, column, run, masks)
        done += count
