"""Entries of different lengths as rows of one. Assigning through a mask is the plain way.

Entry `n` has `lengths[n]` items at the address `sources[n]`.
"""

import numpy as np

from scitfds.support.jit import kernel
from scitfds.support.joining import STREAMED_BYTES, join


@kernel
def measure(
    lengths: np.ndarray, bounds: np.ndarray, width: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """The longest entry; and for the steps between `bounds`, their widths and first items.

    A step is as wide as its longest entry, unless `width` is 0 or more.
    """
    widths, starts = np.zeros(len(bounds) - 1, np.int64), np.zeros(len(bounds), np.int64)
    longest = 0
    for step in range(len(widths)):
        own = 0
        for n in range(bounds[step], bounds[step + 1]):
            own = max(own, lengths[n])
        longest, widths[step] = max(longest, own), own if width < 0 else width
        starts[step + 1] = starts[step] + widths[step] * (bounds[step + 1] - bounds[step])
    return longest, widths, starts


@kernel
def pad(
    sources: np.ndarray,
    lengths: np.ndarray,
    item_bytes: int,
    bounds: np.ndarray,
    widths: np.ndarray,
    filler: int,
    target: int,
    mask: np.ndarray,
) -> None:
    """Makes each entry as long as its step's width, by cutting it or from the address `filler`.

    `mask` may be empty.
    """
    pieces, at = np.empty((2, 2 * bounds[-1]), np.int64), 0
    for step in range(len(widths)):
        width = widths[step]
        for n in range(bounds[step], bounds[step + 1]):
            kept = min(width, lengths[n])
            pieces[0, 2 * n], pieces[1, 2 * n] = sources[n], kept * item_bytes
            pieces[0, 2 * n + 1] = filler
            pieces[1, 2 * n + 1] = (width - kept) * item_bytes
            if len(mask):
                row = mask[at : at + width]
                for column in range(width):
                    row[column] = column < kept
            at += width
    join(target, pieces[0], pieces[1], at * item_bytes >= STREAMED_BYTES)
