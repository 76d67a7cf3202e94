"""Compiled copying of boxes out of chunks, from memory or from a file.

`boxes` has a row for each: its corner, its counts, the strides of its target, and that address.
`geometry` has the shape of a chunk, the number of chunks on each axis, and a chunk's strides.
`visits` has a row for each chunk and run of boxes that meet: its number, and the run's bounds.
"""

import numpy as np

from scitfds.storage.tfrecord.frame_kernels import fill
from scitfds.support.jit import copy_bytes, inlined, kernel

# Reading this much more costs about as much as another call to the system.
CALL_BYTES = 4096
_LONG_BYTES = 16 * CALL_BYTES
CHUNK, GRID, STRIDES = range(3)
# The rows of a kernel's working space, with a number for each axis.
_ORIGIN, _LENGTHS, _TARGET, _PLACE, _OUTER, _WHOLE = range(6)
_WORK_ROWS = 6
# Along one axis: a count, and the strides of the source and the target.
_Walk = tuple[int, int, int]


@kernel
def list_visits(boxes: np.ndarray, geometry: np.ndarray) -> np.ndarray:
    """Neighbours in `boxes` that meet the same chunks make one run."""
    rank, total = geometry.shape[1], 0
    firsts, spans = np.empty((len(boxes), rank), np.int64), np.empty((len(boxes), rank), np.int64)
    cells = np.zeros(len(boxes), np.int64)  # for the first of each run
    for n in range(len(boxes)):
        count, is_new = 1, n == 0
        for axis in range(rank):
            first = boxes[n, axis] // geometry[CHUNK, axis]
            span = (boxes[n, axis] + boxes[n, rank + axis] - 1) // geometry[CHUNK, axis] - first + 1
            firsts[n, axis], spans[n, axis], count = first, span, count * span
            is_new = is_new or first != firsts[n - 1, axis] or span != spans[n - 1, axis]
        if is_new:
            cells[n], total = count, total + count
    visits, stop = np.empty((total, 3), np.int64), len(boxes)
    for n in range(len(boxes) - 1, -1, -1):
        total -= cells[n]
        for number in range(cells[n]):
            cell, step, rest = 0, 1, number
            for axis in range(rank - 1, -1, -1):
                cell += (firsts[n, axis] + rest % spans[n, axis]) * step
                rest, step = rest // spans[n, axis], step * geometry[GRID, axis]
            visits[total + number, 0], visits[total + number, 1] = cell, n
            visits[total + number, 2] = stop
        stop = n if cells[n] else stop
    return visits


@inlined
def end_of_chunk(visits: np.ndarray, first: int) -> int:
    stop = first + 1
    while stop < len(visits) and visits[stop, 0] == visits[first, 0]:
        stop += 1
    return stop


@inlined
def _enter(cell: int, geometry: np.ndarray, work: np.ndarray) -> None:
    for axis in range(geometry.shape[1] - 1, -1, -1):
        work[_ORIGIN, axis] = cell % geometry[GRID, axis] * geometry[CHUNK, axis]
        cell //= geometry[GRID, axis]


@inlined
def _overlap(boxes: np.ndarray, n: int, geometry: np.ndarray, work: np.ndarray) -> tuple[int, int]:
    """Of a box with the chunk that was entered: its offset there, and its target."""
    rank = geometry.shape[1]
    offset, target = 0, boxes[n, 3 * rank]
    for axis in range(rank):
        origin, corner = work[_ORIGIN, axis], boxes[n, axis]
        low = max(origin, corner)
        high = min(origin + geometry[CHUNK, axis], corner + boxes[n, rank + axis])
        work[_LENGTHS, axis], work[_TARGET, axis] = high - low, boxes[n, 2 * rank + axis]
        offset += (low - origin) * geometry[STRIDES, axis]
        target += (low - corner) * work[_TARGET, axis]
    return offset, target


@inlined
def _copy_lines(source: int, target: int, lines: _Walk, items: _Walk, size: int) -> None:
    count, step, stride = items
    for _ in range(lines[0]):
        for n in range(count):
            copy_bytes(target + n * stride, source + n * step, size)
        source, target = source + lines[1], target + lines[2]


@kernel
def _copy(source: int, target: int, size: int, geometry: np.ndarray, work: np.ndarray) -> None:
    line = geometry.shape[1] - 1
    while line >= 0 and (
        work[_LENGTHS, line] == 1 or geometry[STRIDES, line] == work[_TARGET, line] == size
    ):
        size, line = size * work[_LENGTHS, line], line - 1
    if line < 0:
        copy_bytes(target, source, size)
        return
    items, lines = (work[_LENGTHS, line], geometry[STRIDES, line], work[_TARGET, line]), (1, 0, 0)
    if line > 0:
        line -= 1
        lines = work[_LENGTHS, line], geometry[STRIDES, line], work[_TARGET, line]
    axis = 0
    while axis >= 0:
        # h5py's own chunks are often a few bytes wide. A constant size is one move.
        if size == 4:
            _copy_lines(source, target, lines, items, 4)
        elif size == 8:
            _copy_lines(source, target, lines, items, 8)
        elif size == 2:
            _copy_lines(source, target, lines, items, 2)
        elif size == 1:
            _copy_lines(source, target, lines, items, 1)
        else:
            _copy_lines(source, target, lines, items, size)
        axis = line - 1
        while axis >= 0 and work[_PLACE, axis] + 1 == work[_LENGTHS, axis]:
            source -= geometry[STRIDES, axis] * work[_PLACE, axis]
            target -= work[_TARGET, axis] * work[_PLACE, axis]
            work[_PLACE, axis], axis = 0, axis - 1
        if axis >= 0:
            source, target = source + geometry[STRIDES, axis], target + work[_TARGET, axis]
            work[_PLACE, axis] += 1


@kernel
def scatter(
    chunk: int, visits: np.ndarray, boxes: np.ndarray, geometry: np.ndarray, item: int
) -> None:
    """Serves the visits to one chunk, which lies at an address."""
    work = np.zeros((_WORK_ROWS, geometry.shape[1]), np.int64)
    _enter(visits[0, 0], geometry, work)
    for visit in range(len(visits)):
        for n in range(visits[visit, 1], visits[visit, 2]):
            offset, target = _overlap(boxes, n, geometry, work)
            _copy(chunk + offset, target, item, geometry, work)


@kernel
def _read_box(
    fd: int,
    offset: int,
    target: int,
    item: int,
    geometry: np.ndarray,
    work: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """One read covers the inner axes, short gaps included, and `run` steps of the next one."""
    axis, span, run, is_direct = geometry.shape[1] - 1, item, 1, True
    while axis >= 0:
        length, stride = work[_LENGTHS, axis], geometry[STRIDES, axis]
        if length > 1 and not (is_direct and stride == work[_TARGET, axis] == span):
            is_long = span >= len(scratch) or (is_direct and span >= _LONG_BYTES)
            if is_long or stride - span > CALL_BYTES:
                break
            run = min(length, (len(scratch) - span) // stride + 1)
            is_direct = is_direct and run == 1
            if run < length:
                break
        span, run, axis = span + stride * (length - 1), 1, axis - 1
    last, landing = axis, int(np.int64(scratch.ctypes.data))
    for axis in range(last + 1):
        work[_WHOLE, axis], work[_LENGTHS, axis] = work[_LENGTHS, axis], 1
    while True:
        size = span
        if last >= 0:
            work[_LENGTHS, last] = min(run, work[_WHOLE, last] - work[_OUTER, last])
            size += geometry[STRIDES, last] * (work[_LENGTHS, last] - 1)
        if fill(fd, target if is_direct else landing, size, offset) != size:
            return False
        if not is_direct:
            _copy(landing, target, item, geometry, work)
        axis, step = last, run
        while axis >= 0 and work[_OUTER, axis] + step >= work[_WHOLE, axis]:
            offset -= geometry[STRIDES, axis] * work[_OUTER, axis]
            target -= work[_TARGET, axis] * work[_OUTER, axis]
            work[_OUTER, axis], axis, step = 0, axis - 1, 1
        if axis < 0:
            return True
        offset += geometry[STRIDES, axis] * step
        target += work[_TARGET, axis] * step
        work[_OUTER, axis] += step


@kernel
def read_uncompressed(
    fd: int,
    offsets: np.ndarray,
    visits: np.ndarray,
    boxes: np.ndarray,
    geometry: np.ndarray,
    item: int,
    scratch: np.ndarray,
) -> bool:
    """`offsets` has the place of each visit's chunk. Boxes that lie close share a read."""
    work = np.zeros((_WORK_ROWS, geometry.shape[1]), np.int64)
    first, landing = 0, int(np.int64(scratch.ctypes.data))
    while first < len(visits):
        stop, base = end_of_chunk(visits, first), offsets[first]
        _enter(visits[first, 0], geometry, work)
        low, high, count, apart = 2**62, 0, 0, 0
        for visit in range(first, stop):
            for n in range(visits[visit, 1], visits[visit, 2]):
                offset, span = _overlap(boxes, n, geometry, work)[0], item
                for axis in range(geometry.shape[1]):
                    span += (work[_LENGTHS, axis] - 1) * geometry[STRIDES, axis]
                low, high, count = min(low, offset), max(high, offset + span), count + 1
                apart += span + CALL_BYTES
        if count > 1 and high - low <= min(apart, len(scratch), count * 2 * CALL_BYTES):
            if fill(fd, landing, high - low, base + low) != high - low:
                return False
            scatter(landing - low, visits[first:stop], boxes, geometry, item)
        else:
            for visit in range(first, stop):
                for n in range(visits[visit, 1], visits[visit, 2]):
                    offset, target = _overlap(boxes, n, geometry, work)
                    if not _read_box(fd, base + offset, target, item, geometry, work, scratch):
                        return False
        first = stop
    return True


@kernel
def read_apart(
    fd: int,
    offsets: np.ndarray,
    shapes: np.ndarray,
    boxes: np.ndarray,
    item: int,
    scratch: np.ndarray,
) -> bool:
    """Each box is in an array of its own, which lies in one piece at its offset."""
    rank = shapes.shape[1]
    work, geometry = np.zeros((_WORK_ROWS, rank), np.int64), np.ones((3, rank), np.int64)
    for n in range(len(boxes)):
        stride = item
        for axis in range(rank - 1, -1, -1):
            geometry[CHUNK, axis], geometry[STRIDES, axis] = shapes[n, axis], stride
            stride *= shapes[n, axis]
        offset, target = _overlap(boxes, n, geometry, work)
        if not _read_box(fd, offsets[n] + offset, target, item, geometry, work, scratch):
            return False
    return True
