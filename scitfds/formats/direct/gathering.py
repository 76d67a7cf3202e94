"""Gathers boxes from the chunks that they meet, visiting each chunk once.

The readers here give None for damage, and leave it to the format's library to say what is wrong.
"""

import math
from collections.abc import Sequence

import numpy as np

from scitfds.formats.direct import box_kernels, filter_kernels
from scitfds.formats.direct.boxes import Boxes, grid_of
from scitfds.formats.direct.lanes import in_lanes
from scitfds.support.buffers import address_of

# What is read along with some gaps stays in the core's cache.
_SCRATCH_BYTES = 256 << 10
_BAND_BYTES, _MOST_COLUMNS = 8 << 20, 32


def _aimed(boxes: Boxes, dtype: np.dtype, flip: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Room for their values, and the boxes as the kernels take them. A scalar gets an axis."""
    if dtype.hasobject:
        raise TypeError("bytes from a file must never be taken for pointers")
    edges, rank = boxes.edges(), max(1, boxes.counts.shape[1])
    values, aimed = np.empty(edges[-1], dtype), np.zeros((len(edges) - 1, 3 * rank + 1), np.int64)
    corners, counts, strides = (
        aimed[:, first : first + rank][:, :: -1 if flip else 1] for first in (0, rank, 2 * rank)
    )
    corners[:], counts[:] = boxes if boxes.counts.shape[1] else (0, 1)
    strides[:, -1] = dtype.itemsize
    for axis in range(rank - 1, 0, -1):
        strides[:, axis - 1] = strides[:, axis] * counts[:, axis]
    aimed[:, -1] = address_of(values) + edges[:-1] * dtype.itemsize
    return values, aimed if boxes.counts.all() else aimed[edges[1:] > edges[:-1]]


class Gathering:
    """`visits` are in the order of their chunks."""

    def __init__(
        self,
        boxes: Boxes,
        dtype: np.dtype,
        shape: Sequence[int],
        chunks: Sequence[int],
        flip: bool = False,
    ) -> None:
        """With `flip`, the boxes have their axes in reverse."""
        self.values, aimed = _aimed(boxes, dtype, flip)
        self.item, self.chunk_bytes = dtype.itemsize, math.prod(chunks) * dtype.itemsize
        strides = [math.prod(chunks[axis + 1 :]) * self.item for axis in range(len(chunks))]
        self.geometry = np.array([chunks, grid_of(shape, chunks), strides], np.int64)
        corners = aimed[:, : len(chunks)]
        # The kernels trust them, and an edge chunk holds junk past the end.
        if (corners < 0).any() or (corners + aimed[:, len(chunks) : 2 * len(chunks)] > shape).any():
            raise IndexError(f"a box reaches outside an array of the shape {tuple(shape)}")
        self.boxes = aimed[np.lexsort((corners // self.geometry[0]).T[::-1])]
        visits = box_kernels.list_visits(self.boxes, self.geometry)
        self.visits = visits[visits[:, 0].argsort(kind="stable")]

    def edges(self) -> list[int]:
        """Where the visits to each chunk start, and where the last ones end."""
        cuts = np.flatnonzero(self.visits[1:, 0] != self.visits[:-1, 0]) + 1
        return [0, *cuts.tolist(), len(self.visits)] if len(self.visits) else [0]

    def serve(self, visits: np.ndarray, chunk: np.ndarray) -> None:
        """The visits to one chunk, from its values in any order of axes, or from one value."""
        geometry = self.geometry.copy()
        geometry[box_kernels.STRIDES] = chunk.strides if chunk.size > 1 else 0
        box_kernels.scatter(chunk.ctypes.data, visits, self.boxes, geometry, self.item)

    def read_uncompressed(self, fd: int, offsets: np.ndarray) -> bool:
        rest = self.boxes, self.geometry, self.item, np.empty(_SCRATCH_BYTES, np.uint8)
        return box_kernels.read_uncompressed(fd, offsets, self.visits, *rest)


def from_contiguous(
    fd: int, boxes: Boxes, dtype: np.dtype, shape: Sequence[int], offset: int, fortran_order: bool
) -> np.ndarray | None:
    """The array is taken as chunks of whole rows, so that boxes which lie close share a read."""
    shape = (shape[::-1] if fortran_order else shape) or (1,)
    rows = max(1, _SCRATCH_BYTES // (math.prod(shape[1:]) * dtype.itemsize))
    gathering = Gathering(boxes, dtype, shape, (rows, *shape[1:]), fortran_order)
    offsets = offset + gathering.visits[:, 0] * gathering.chunk_bytes
    return gathering.values if gathering.read_uncompressed(fd, offsets) else None


def from_each(
    fd: int, boxes: Boxes, dtype: np.dtype, shapes: np.ndarray, offsets: np.ndarray
) -> np.ndarray | None:
    """Each box is in a contiguous array of its own."""
    values, aimed = _aimed(boxes, dtype)
    is_filled = boxes.counts.all(1)
    offsets = offsets[is_filled]
    shapes = shapes[is_filled] if shapes.shape[1] else np.ones((len(offsets), 1), np.int64)
    scratch = np.empty(_SCRATCH_BYTES, np.uint8)
    is_read = box_kernels.read_apart(fd, offsets, shapes, aimed, values.itemsize, scratch)
    return values if is_read else None


def from_chunks(
    fd: int,
    boxes: Boxes,
    dtype: np.dtype,
    shape: Sequence[int],
    chunks: Sequence[int],
    filters: Sequence[int],
    table: np.ndarray,
    fill: np.ndarray | None,
) -> np.ndarray | None:
    if filters and not filter_kernels.CAN_INFLATE:
        return None
    chunk_bytes = math.prod(chunks) * dtype.itemsize
    # Chunks of one column each are inflated side by side, so that rows are written in one pass.
    is_band = filters and fill is None and chunks[-1] == 1 and len(shape) > 1
    is_band = is_band and shape[-1] <= min(_MOST_COLUMNS, _BAND_BYTES // chunk_bytes)
    width = shape[-1] if is_band and (boxes.counts[:, -1] == shape[-1]).all() else 1
    gathering = Gathering(boxes, dtype, shape, (*chunks[:-1], chunks[-1] * width))
    if width > 1:
        gathering.geometry[box_kernels.STRIDES] //= width
        gathering.geometry[box_kernels.STRIDES, -1] = chunk_bytes
    if fill is not None:
        visits, is_written = gathering.visits, table[gathering.visits[:, 0], 1] > 0
        for visit in np.flatnonzero(~is_written):
            gathering.serve(visits[visit : visit + 1], fill)
        gathering.visits = visits[is_written]
    places, codes = table.reshape(-1, width, 3)[gathering.visits[:, 0]], np.array(filters, np.int64)

    def inflate(start: int, stop: int) -> bool:
        rest = gathering.boxes, gathering.geometry, gathering.item, chunk_bytes
        visits = gathering.visits[start:stop]
        return filter_kernels.read_filtered(fd, places[start:stop], codes, visits, *rest)

    if filters:
        edges = gathering.edges()
        is_read = in_lanes(inflate, edges, (len(edges) - 1) * gathering.chunk_bytes)
    else:
        is_read = gathering.read_uncompressed(fd, places[:, 0, 0].copy())
    return gathering.values if is_read else None
