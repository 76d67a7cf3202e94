"""Finds one element of each class in each of some patches."""

import numpy as np

from scitfds.support.jit import kernel
from scitfds.transforms.kernels.draws import fraction


@kernel
def marked(classes: np.ndarray, patches: np.ndarray, keys: np.ndarray, most: int) -> np.ndarray:
    """In these rows of bytes, where 0 is no class: the row, each class, and a place of that.

    Of more than `most` classes in a row, it takes the rarest.
    """
    found = [0][:0]
    left = np.empty(256, np.int64)
    for patch in patches:
        row = classes[patch]
        left[:] = 0
        for value in row:
            if value:
                left[value] += 1
        if np.count_nonzero(left) > most:
            left[np.where(left > 0, left, len(row) + 1).argsort(kind="mergesort")[most:]] = 0
        for value in range(1, len(left)):
            if left[value]:
                left[value] = 1 + int(fraction(keys[patch], value) * left[value])
        for place in range(len(row)):
            if row[place]:
                left[row[place]] -= 1
                if not left[row[place]]:
                    found.extend((patch, int(np.int64(row[place])), place))
    return np.array(found, np.int64).reshape(len(found) // 3, 3)
