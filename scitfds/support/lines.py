"""A box in an array is some lines of bytes. Slicing one array at a time is the plain way."""

from typing import NamedTuple

import numpy as np

from scitfds.support.jit import (
    LINE_BYTES,
    copy_bytes,
    fence,
    inlined,
    kernel,
    prefetch_near,
    stream_line,
)
from scitfds.support.joining import STREAMED_BYTES, ask_for

_AHEAD_BYTES = 2 << 10
_MOST_LINES_AHEAD = 16


class Lines(NamedTuple):
    """Those of a box rise, are of one size, and are to be written end to end.

    Attributes:
        starts: Of all lines, in a file or in memory. The others have an entry for each box.
        firsts: Where its lines begin among the `starts`.
        targets: Addresses.
    """

    starts: np.ndarray
    firsts: np.ndarray
    counts: np.ndarray
    sizes: np.ndarray
    targets: np.ndarray

    @classmethod
    def single(cls, starts: np.ndarray, sizes: np.ndarray, targets: np.ndarray) -> "Lines":
        return cls(starts, np.arange(len(starts)), np.sign(sizes), sizes, targets)

    @classmethod
    def of_boxes(
        cls,
        arrays: np.ndarray,
        shapes: np.ndarray,
        corners: np.ndarray,
        boxes: np.ndarray,
        item: int,
        target: int,
    ) -> "Lines":
        """`arrays` has where each starts, in C order. The next three are (arrays, axes)."""
        return cls(*_lines(arrays, shapes, corners, boxes, item, target))

    def some(self, boxes: np.ndarray) -> "Lines":
        return Lines(self.starts, *(column[boxes] for column in self[1:]))

    @property
    def are_streamed(self) -> bool:
        return bool(self.counts @ self.sizes >= STREAMED_BYTES)

    def copy(self, shifts: np.ndarray | None = None) -> None:
        """From memory, at the `starts` plus each box's shift."""
        _copy(*self, np.zeros_like(self.sizes) if shifts is None else shifts, self.are_streamed)


@kernel
def _lines(
    arrays: np.ndarray,
    shapes: np.ndarray,
    corners: np.ndarray,
    boxes: np.ndarray,
    item: int,
    target: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    firsts, counts = np.empty_like(arrays), np.empty_like(arrays)
    sizes, targets, outer = np.empty_like(arrays), np.empty_like(arrays), np.empty_like(arrays)
    total = 0
    for n in range(len(arrays)):
        axis, size, count = shapes.shape[1], item, 1
        while axis:  # a line runs on through each axis that is whole
            axis -= 1
            size *= boxes[n, axis]
            if boxes[n, axis] != shapes[n, axis]:
                break
        for before in range(axis):
            count *= boxes[n, before]
        firsts[n], counts[n], sizes[n], outer[n] = total, count if size else 0, size, axis
        targets[n], target, total = target, target + count * size, total + counts[n]
    starts = np.empty(total, np.int64)
    for n in range(len(arrays)):
        own, stride, done = starts[firsts[n] : firsts[n] + counts[n]], item, 1
        if not len(own):
            continue
        own[0] = arrays[n]
        for axis in range(shapes.shape[1]):
            own[0] += (corners[n, axis] * shapes[n, axis + 1 :].prod()) * item
        for axis in range(shapes.shape[1] - 1, -1, -1):
            for step in range(1, boxes[n, axis] if axis < outer[n] else 1):
                for line in range(done):
                    own[step * done + line] = own[line] + step * stride
            done *= boxes[n, axis] if axis < outer[n] else 1
            stride *= shapes[n, axis]
    return starts, firsts, counts, sizes, targets


@inlined
def put(target: int, source: int, size: int, is_streamed: bool) -> None:
    """A copy that may go past the cache. End with a `fence`."""
    if is_streamed and (target | size) % LINE_BYTES == 0:
        for done in range(0, size, LINE_BYTES):
            stream_line(target + done, source + done)
    else:
        copy_bytes(target, source, size)


@kernel
def _copy(
    starts: np.ndarray,
    firsts: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    targets: np.ndarray,
    shifts: np.ndarray,
    is_streamed: bool,
) -> None:
    for n in range(len(firsts)):
        size, target, count = sizes[n], targets[n], counts[n]
        ahead, following = min(_MOST_LINES_AHEAD, 1 + _AHEAD_BYTES // max(1, size)), n
        following += n + 1 < len(firsts) and counts[n + 1] > 0
        is_aligned = is_streamed and (target | size) % LINE_BYTES == 0
        for line in range(count):
            source = starts[firsts[n] + line] + shifts[n]
            if line + ahead < count:
                later = starts[firsts[n] + line + ahead] + shifts[n]
            else:
                skipped = min(line + ahead - count, counts[following] - 1)
                later = starts[firsts[following] + skipped] + shifts[following]
            if is_aligned:  # asked for line by line, so that reads and writes take turns
                for done in range(0, size, LINE_BYTES):
                    prefetch_near(
                        later + done if size < _AHEAD_BYTES else source + done + _AHEAD_BYTES
                    )
                    stream_line(target + done, source + done)
                prefetch_near(later + size - 1)
            else:
                ask_for(later, size)
                copy_bytes(target, source, size)
            target += size
    fence()
