"""`Standardize` in one pass, while the values are in the cache. Its `apply` is the plain way."""

import numpy as np

from scitfds.support.jit import inlined, kernel


@inlined
def _scale_span(
    source: np.ndarray, target: np.ndarray, terms: np.ndarray, column: int, run: int
) -> None:
    working = terms.dtype.type
    if run == 1:
        a, b, c = terms[0, column:], terms[1, column:], terms[2, column:]
        for n in range(len(target)):
            target[n] = (working(source[n]) - a[n]) * b[n] + c[n]
    else:
        centre, factor, rest = terms[0, column], terms[1, column], terms[2, column]
        for n in range(len(target)):
            target[n] = (working(source[n]) - centre) * factor + rest


@kernel
def scale(
    values: np.ndarray | None, out: np.ndarray, first: int, terms: np.ndarray, run: int
) -> None:
    """`out = (values - a) * b + c`, with a column of `terms` for each `run` values, in a cycle.

    `first` values came before. None takes the values from `out`: given as two arrays, they might
    overlap in any way, and the compiler would not use vectors.
    """
    period, done = terms.shape[1], 0
    while done < len(out):
        column = (first + done) // run % period
        count = min(period - column if run == 1 else run - (first + done) % run, len(out) - done)
        target = out[done : done + count]
        if values is None:
            _scale_span(target, target, terms, column, run)
        if values is not None:
            _scale_span(values[done : done + count], target, terms, column, run)
        done += count
