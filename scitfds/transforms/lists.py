"""Values whose shape varies: nested lists with arrays at the bottom."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from scitfds.support.types import Listed


def arrays_in(values: Listed) -> Iterator[np.ndarray]:
    if isinstance(values, list):
        for row in values:
            yield from arrays_in(row)
    else:
        yield values


def mapped(function: Callable[[np.ndarray], np.ndarray], values: Listed) -> Listed:
    return (
        [mapped(function, row) for row in values] if isinstance(values, list) else function(values)
    )


def _extent(values: Listed) -> list[int]:
    if not isinstance(values, list):
        return list(np.shape(values))
    return [len(values), *map(max, itertools.zip_longest(*map(_extent, values), fillvalue=0))]


def padded(values: Listed, like: np.ndarray) -> np.ndarray:
    """One array, filled up with zeros or empty strings. `like` is it for a batch of no rows."""
    if not isinstance(values, list):
        return values
    first, extent = next(arrays_in(values), None), _extent(values)
    shape = like.shape if first is None else ()
    dtype = (like if first is None else first).dtype
    out = np.full((*extent, *shape[len(extent) :]), b"" if dtype.hasobject else 0, dtype)
    _fill(out, values)
    return out


def _fill(out: np.ndarray, rows: Sequence[Listed]) -> None:
    for number, row in enumerate(rows):
        if isinstance(row, list):
            _fill(out[number], row)
        else:
            out[number, ...][tuple(slice(length) for length in row.shape)] = row
