"""Copies between examples kept in memory and an array for each feature. The plain way is indexing.

Feature `n` of example `i` takes `sizes[n]` bytes at the address `bases[n] + i * strides[n]`.
"""

import numpy as np

from scitfds.support.jit import copy_bytes, inlined, kernel, prefetch

# The rows of a tile stay in the first-level cache while each feature is taken from them.
_TILE_BYTES = 8 << 10
_LINE_BYTES = 64
# Beyond this, the processor sees for itself what comes next.
_MOST_PREFETCHED_BYTES = 1 << 10
_EXAMPLES_AHEAD = 4


@inlined
def _ask_for(address: int, size: int) -> None:
    for line in range(0, min(size, _MOST_PREFETCHED_BYTES) + _LINE_BYTES - 1, _LINE_BYTES):
        prefetch(address + line)


@kernel
def are_held(held: np.ndarray, indices: np.ndarray) -> bool:
    count = 0
    for index in indices:
        count += held[index]
    return count == len(indices)


@kernel
def gather(
    bases: np.ndarray, width: int, sizes: np.ndarray, indices: np.ndarray, targets: np.ndarray
) -> None:
    """From rows of `width` bytes that hold all features, to the arrays at `targets`."""
    tile = max(1, _TILE_BYTES // max(_LINE_BYTES, width))
    for first in range(0, len(indices), tile):
        some = indices[first : first + tile]
        for index in indices[first + tile : first + 2 * tile]:
            _ask_for(bases[0] + index * width, width)
        for number in range(len(sizes)):
            size, column = sizes[number], bases[number]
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


@kernel
def gather_runs(
    bases: np.ndarray, sizes: np.ndarray, indices: np.ndarray, targets: np.ndarray
) -> None:
    """From an array for each feature, with one copy for each run of neighbours."""
    edges, runs = np.empty(len(indices) + 1, np.int64), 0
    for n in range(len(indices)):
        edges[runs] = n
        runs += n == 0 or indices[n] != indices[n - 1] + 1
    edges[runs] = len(indices)
    for number in range(len(sizes)):
        size, column = sizes[number], bases[number]
        for run in range(runs):
            first, length = edges[run], (edges[run + 1] - edges[run]) * size
            if run + _EXAMPLES_AHEAD < runs:
                _ask_for(column + indices[edges[run + _EXAMPLES_AHEAD]] * size, length)
            copy_bytes(targets[number] + first * size, column + indices[first] * size, length)


@kernel
def scatter(
    bases: np.ndarray,
    strides: np.ndarray,
    sizes: np.ndarray,
    indices: np.ndarray,
    sources: np.ndarray,
) -> None:
    """The reverse of both."""
    for n in range(len(indices)):
        for number in range(len(sizes)):
            target = bases[number] + indices[n] * strides[number]
            copy_bytes(target, sources[number] + n * sizes[number], sizes[number])


@kernel
def offsets_at(lengths: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """For each column of `lengths`, the offsets of these examples."""
    offsets = np.empty((lengths.shape[1], len(indices) + 1), np.int64)
    offsets[:, 0] = 0
    for n in range(len(indices)):
        for number in range(len(offsets)):
            offsets[number, n + 1] = offsets[number, n] + lengths[indices[n], number]
    return offsets


@kernel
def move_varying(
    places: np.ndarray, offsets: np.ndarray, item_bytes: np.ndarray, arrays: np.ndarray, keep: bool
) -> None:
    """Between the address of each example, where its features lie end to end, and flat arrays."""
    for n in range(len(places)):
        place = places[n]
        if n + _EXAMPLES_AHEAD < len(places):
            ahead = n + _EXAMPLES_AHEAD
            first_bytes = (offsets[0, ahead + 1] - offsets[0, ahead]) * item_bytes[0]
            _ask_for(places[ahead], first_bytes * len(arrays))
        for number in range(len(arrays)):
            size = (offsets[number, n + 1] - offsets[number, n]) * item_bytes[number]
            flat = arrays[number] + offsets[number, n] * item_bytes[number]
            copy_bytes(place if keep else flat, flat if keep else place, size)
            place += size
