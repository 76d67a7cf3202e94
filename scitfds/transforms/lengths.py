"""How long the examples of a batch are, however they are nested."""

import numpy as np

from scitfds.support.ragged import Ragged, Values


def least_lengths(values: Values, axis: int) -> np.ndarray:
    """Of each example along one of its axes. Of its shortest part, if it has several."""
    length = values.shape[1 + axis]
    if length is not None or not isinstance(values, Ragged):
        return np.full(len(values), length, np.int64)
    if axis < len(values.leading):
        return values.extents[:, axis]
    least = np.full(len(values), np.iinfo(np.int64).max)
    owners = np.repeat(np.arange(len(values)), values.lengths)
    np.minimum.at(least, owners, least_lengths(values.values, axis - 1))
    return least
