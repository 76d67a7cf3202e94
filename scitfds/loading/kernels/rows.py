"""Copies between examples kept in memory and an array for each feature. The plain way is indexing.

Feature `n` of example `i` takes `sizes[n]` bytes at the address `bases[n] + i * strides[n]`.
"""

import numpy as np

from scitfds.support.jit import LINE_BYTES, copy_bytes, kernel
from scitfds.support.joining import ask_for, join

# The rows of a tile stay in the first-level cache while each feature is taken from them.
_TILE_BYTES = 8 << 10


@kernel
def are_held(held: np.ndarray, starts: np.ndarray, length: int) -> bool:
    count = 0
    for start in starts:
        for index in range(start, start + length):
            count += held[index]
    return count == len(starts) * length


@kernel
def gather(
    bases: np.ndarray,
    strides: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    length: int,
    targets: np.ndarray,
    is_streamed: bool,
) -> None:
    """Runs of `length` examples. Those features that share rows come first, and take no runs."""
    shared = np.count_nonzero(strides != sizes)
    width = strides[0] if shared else 0
    tile = max(1, _TILE_BYTES // max(LINE_BYTES, width))
    for first in range(0, len(starts) if shared else 0, tile):
        some = starts[first : first + tile]
        for index in starts[first + tile : first + 2 * tile]:
            ask_for(bases[0] + index * width, width)
        for number in range(shared):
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
    sources, pieces = np.empty_like(starts), np.empty_like(starts)
    for number in range(shared, len(sizes)):
        for n in range(len(starts)):
            sources[n], pieces[n] = (
                bases[number] + starts[n] * sizes[number],
                sizes[number] * length,
            )
        join(targets[number], sources, pieces, is_streamed)


@kernel
def scatter(
    bases: np.ndarray,
    strides: np.ndarray,
    sizes: np.ndarray,
    indices: np.ndarray,
    sources: np.ndarray,
) -> None:
    """The reverse, for single examples."""
    for n in range(len(indices)):
        for number in range(len(sizes)):
            target = bases[number] + indices[n] * strides[number]
            copy_bytes(target, sources[number] + n * sizes[number], sizes[number])


@kernel
def heap_up(
    place: int, offsets: np.ndarray, item_bytes: np.ndarray, arrays: np.ndarray
) -> np.ndarray:
    """Writes flat arrays to an address, with each example's entries end to end.

    Returns a row for each example: its address, and then the lengths of its entries.
    """
    rows = np.empty((offsets.shape[1] - 1, 1 + len(arrays)), np.int64)
    for n in range(len(rows)):
        rows[n, 0] = place
        for number in range(len(arrays)):
            rows[n, 1 + number] = length = offsets[number, n + 1] - offsets[number, n]
            source = arrays[number] + offsets[number, n] * item_bytes[number]
            copy_bytes(place, source, length * item_bytes[number])
            place += length * item_bytes[number]
    return rows


@kernel
def locate(rows: np.ndarray, item_bytes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From such rows: for each feature, the addresses of its entries, and their offsets."""
    addresses = np.empty((len(item_bytes), len(rows)), np.int64)
    offsets = np.empty((len(item_bytes), len(rows) + 1), np.int64)
    offsets[:, 0] = 0
    for n in range(len(rows)):
        place = rows[n, 0]
        for number in range(len(item_bytes)):
            addresses[number, n] = place
            offsets[number, n + 1] = offsets[number, n] + rows[n, 1 + number]
            place += rows[n, 1 + number] * item_bytes[number]
    return addresses, offsets
