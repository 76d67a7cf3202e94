"""Copies between rows that hold all features and an array for each. Indexing is the plain way."""

import numpy as np

from scitfds.support.jit import copy_bytes, kernel

# The rows of a tile stay in the first-level cache while each feature is taken from them.
_TILE_BYTES = 16 << 10


@kernel
def gather(rows: np.ndarray, indices: np.ndarray, sizes: np.ndarray, targets: np.ndarray) -> None:
    """Feature `n` takes `sizes[n]` bytes of each row, and its array is at `targets[n]`."""
    width = rows.shape[1]
    tile = max(1, _TILE_BYTES // width)
    for first in range(0, len(indices), tile):
        some, column = indices[first : first + tile], np.int64(rows.ctypes.data)
        for number in range(len(sizes)):
            size = sizes[number]
            target = targets[number] + first * size
            if size == 8:  # the compiler needs a constant to avoid a call
                for n in range(len(some)):
                    copy_bytes(target + 8 * n, column + some[n] * width, 8)
            elif size == 4:
                for n in range(len(some)):
                    copy_bytes(target + 4 * n, column + some[n] * width, 4)
            else:
                for n in range(len(some)):
                    copy_bytes(target + size * n, column + some[n] * width, size)
            column += size


@kernel
def scatter(rows: np.ndarray, indices: np.ndarray, sizes: np.ndarray, sources: np.ndarray) -> None:
    """The reverse of `gather`."""
    for n in range(len(indices)):
        target = np.int64(rows.ctypes.data) + indices[n] * rows.shape[1]
        for number in range(len(sizes)):
            copy_bytes(target, sources[number] + n * sizes[number], sizes[number])
            target += sizes[number]
