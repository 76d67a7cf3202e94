"""Entries of different lengths as rows of one. Assigning through a mask is the plain way."""

import numpy as np

from scitfds.support.jit import copy_bytes, kernel


@kernel
def longest(firsts: np.ndarray, ends: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Of the entries between each two `bounds`."""
    widths = np.zeros(len(bounds) - 1, np.int64)
    for step in range(len(widths)):
        for n in range(bounds[step], bounds[step + 1]):
            widths[step] = max(widths[step], ends[n] - firsts[n])
    return widths


@kernel
def pad(
    source: int,
    firsts: np.ndarray,
    ends: np.ndarray,
    item_bytes: int,
    bounds: np.ndarray,
    widths: np.ndarray,
    starts: np.ndarray,
    filler: int,
    target: int,
    mask: np.ndarray,
) -> None:
    """Makes each entry of a step as long as that step's width, by cutting or from `filler`.

    A step's rows begin `starts[step]` items after the address `target`, and as many in `mask`,
    which may be empty.
    """
    for step in range(len(widths)):
        width, at = widths[step], starts[step]
        for n in range(bounds[step], bounds[step + 1]):
            kept = min(width, ends[n] - firsts[n])
            place = target + at * item_bytes
            copy_bytes(place, source + firsts[n] * item_bytes, kept * item_bytes)
            copy_bytes(place + kept * item_bytes, filler, (width - kept) * item_bytes)
            if len(mask):
                row = mask[at : at + width]
                for column in range(width):
                    row[column] = column < kept
            at += width


@kernel
def as_fixed_strings(content: np.ndarray, offsets: np.ndarray, most_bytes: int) -> np.ndarray:
    """Rows that end in zeros. Empty if a string is too long, or ends in a zero of its own."""
    width = 1
    for n in range(len(offsets) - 1):
        length = offsets[n + 1] - offsets[n]
        if length > most_bytes or (length and not content[offsets[n + 1] - 1]):
            return np.empty((0, 0), np.uint8)
        width = max(width, length)
    rows = np.zeros((len(offsets) - 1, width), np.uint8)
    source, target = np.int64(content.ctypes.data), np.int64(rows.ctypes.data)
    for n in range(len(rows)):
        copy_bytes(target + n * width, source + offsets[n], offsets[n + 1] - offsets[n])
    return rows
