"""Reading stored bytes with `pread`, for the layouts that are simple enough.

h5py runs every call under one lock, inflating included. Here it only says where the bytes are.
Any case that is not handled, damage included, returns None and goes to h5py.
"""

import collections
import contextlib
import contextvars
import math
import operator
import os
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from h5py._objects import phil

from scitfds.formats.direct.boxes import FLETCHER, GZIP, SHUFFLE, Boxes, grid_of, one_box
from scitfds.formats.direct.layouts import (
    Chunked,
    Contiguous,
    repays_kernels,
)
from scitfds.formats.hdf5 import bitfields
from scitfds.formats.hdf5.checks import reports_chunk_places

# By HDF5's name for an open file: its path, if its bytes can be read where HDF5 says they are.
Paths = dict[bytes, Path | None]
_MAX_TABLE_CHUNKS = 1 << 22

_tables: collections.OrderedDict[tuple[object, ...], np.ndarray] = collections.OrderedDict()
# While it is set, whole rows of contiguous arrays leave the page cache once they are read.
read_once = contextvars.ContextVar("read_once", default=False)


def read(dataset: h5py.Dataset, ranges: Sequence[slice]) -> np.ndarray | None:
    if not dataset.shape or (box := one_box(dataset.shape, ranges)) is None:
        return None
    values = read_alike(dataset, box)
    return None if values is None else values[0]


def read_alike(dataset: h5py.Dataset, boxes: Boxes) -> np.ndarray | None:
    """Boxes of one shape, stacked."""
    shape = (len(boxes.counts), *boxes.counts[0].tolist())
    is_one_piece = shape[0] == 1 and not dataset.chunks and shape[2:] == dataset.shape[1:]
    if not (is_one_piece or repays_kernels(math.prod(shape) * dataset.dtype.itemsize)):
        return None
    if (layout := layout_of(dataset)) is None:
        return None
    fd = dataset.file.id.get_vfd_handle()
    if is_one_piece and isinstance(layout, Contiguous):
        values = _whole_rows(layout, fd, boxes)
    else:
        values = layout.boxes(boxes, lambda _: contextlib.nullcontext(fd))
    if values is None:
        return None
    return bitfields.without_padding(values.reshape(shape), dataset.id.get_type())


def _whole_rows(layout: Contiguous, fd: int, box: Boxes) -> np.ndarray | None:
    values, row = np.empty(box.counts.prod(), layout.dtype), math.prod(layout.shape[1:])
    first = layout.offset + int(box.corners[0, 0]) * row * values.itemsize
    view = values.view(np.uint8).data
    while view.nbytes:
        if not (count := os.preadv(fd, [view], first + values.nbytes - view.nbytes)):
            return None
        view = view[count:]
    if read_once.get() and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(fd, first, values.nbytes, os.POSIX_FADV_DONTNEED)
    return values


def layout_of(dataset: h5py.Dataset, paths: Paths | None = None) -> Contiguous | Chunked | None:
    """The values of bitfields still have their padding there. `paths` saves asking h5py again."""
    dtype, shape, chunks = dataset.dtype, dataset.shape, dataset.chunks
    path = plain_path(dataset, {} if paths is None else paths)
    if not (path and dataset.size and is_as_in_memory(dataset.id.get_type(), dtype)):
        return None
    if not chunks:
        # None if it is compact, virtual, external or never written.
        offset = dataset.id.get_offset()
        return None if offset is None else Contiguous(path, dtype, shape, offset)
    properties = dataset.id.get_create_plist()
    stages = [properties.get_filter(place) for place in range(properties.get_nfilters())]
    filters = tuple(code for code, *_ in stages)
    # Edge chunks may be stored unfiltered. That shows, unless the only filter is the shuffle.
    if not set(filters) <= {GZIP, SHUFFLE, FLETCHER} or set(filters) == {SHUFFLE}:
        return None
    if any(code == SHUFFLE and values != (dtype.itemsize,) for code, _, values, _ in stages):
        return None
    if (table := _chunk_table(dataset, dataset.file)) is None:
        return None
    if not filters and not np.isin(table[:, 1], (0, math.prod(chunks) * dtype.itemsize)).all():
        return None
    fill = None
    if not table[:, 1].all():
        cell = np.unravel_index(table[:, 1].argmin(), grid_of(shape, chunks))
        if bitfields.occur_in(dataset.id.get_type()):
            return None
        fill = dataset[tuple(slice(n * c, n * c + 1) for n, c in zip(cell, chunks, strict=True))]
    return Chunked(path, dtype, shape, chunks, filters, table, fill)


def plain_path(node: h5py.Dataset | h5py.File, paths: Paths) -> Path | None:
    if (name := h5py.h5f.get_name(node.id)) not in paths:
        file = node if isinstance(node, h5py.File) else node.file
        # HDF5 releases disagree on whether addresses count the user block.
        is_plain = (file.driver, file.mode, file.userblock_size) == ("sec2", "r", 0)
        paths[name] = Path(file.filename) if is_plain else None
    return paths[name]


def is_as_in_memory(stored: h5py.h5t.TypeID, dtype: np.dtype) -> bool:
    return bool(
        dtype.kind in "biufcSV"
        and not dtype.hasobject
        and dtype.subdtype is None
        and stored.equal(bitfields.memory_type(stored, dtype))
    )


def _chunk_table(dataset: h5py.Dataset, file: h5py.File) -> np.ndarray | None:
    """Offset, size and filter mask of each chunk. Kept, since every part of a file needs it."""
    chunks = dataset.chunks
    grid = grid_of(dataset.shape, chunks)
    if math.prod(grid) > _MAX_TABLE_CHUNKS or not reports_chunk_places(dataset):
        return None
    stat = os.fstat(file.id.get_vfd_handle())
    address = h5py.h5o.get_info(dataset.id).addr
    key = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_ctime_ns, address, dataset.shape)
    with phil:
        if key not in _tables:
            table = np.zeros((*grid, 3), np.int64)

            def note(chunk: "h5py.h5d.StoreInfo") -> None:
                cell = tuple(map(operator.floordiv, chunk.chunk_offset, chunks))
                table[cell] = chunk.byte_offset, chunk.size, chunk.filter_mask

            try:
                dataset.id.chunk_iter(note)
            except (IndexError, OverflowError, RuntimeError):
                return None
            if (table[..., 0] + table[..., 1]).max() > stat.st_size:
                return None
            _tables[key] = table.reshape(-1, 3)
            while len(_tables) > 1024 or sum(t.size for t in _tables.values()) > table.size + 2**22:
                _tables.popitem(last=False)
        _tables.move_to_end(key)
        return _tables[key]
