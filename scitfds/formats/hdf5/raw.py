"""Reading stored bytes with `pread`, for the layouts that are simple enough.

h5py runs every call under one lock, inflating included. Here it only says where the bytes are.
Any case that is not handled, damage included, returns None and goes to h5py.
"""

import collections
import contextvars
import functools
import itertools
import math
import operator
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import deflate
import h5py
import numpy as np

from scitfds.formats.hdf5 import bitfields
from scitfds.formats.hdf5.checks import reports_chunk_places
from scitfds.support.machine import usable_cores

T = TypeVar("T")
Region = Sequence[tuple[int, int]]
Overlap = tuple[int, slice, slice]

_SHUFFLE, _GZIP = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE
_HANDLED_FILTERS = ((), (_GZIP,), (_SHUFFLE, _GZIP))
# Below this, Python's cost per chunk outweighs what the lock costs.
_MIN_CHUNK_BYTES = 4 << 10
_MIN_SHARED_BYTES = 1 << 20
_SHORT_AXIS = 32
_MAX_LINE_BYTES = 1 << 20
_MAX_TABLE_CHUNKS = 1 << 22

_tables: collections.OrderedDict[tuple[object, ...], np.ndarray] = collections.OrderedDict()
_tables_lock = threading.Lock()
_readers: set[int] = set()
# While it is set, whole rows of contiguous arrays leave the page cache once they are read.
read_once = contextvars.ContextVar("read_once", default=False)


class _Unhandled(Exception):
    pass


def read(dataset: h5py.Dataset, ranges: Sequence[slice]) -> np.ndarray | None:
    stored = dataset.id.get_type()
    if not _stored_as_in_memory(dataset, stored) or len(ranges) > dataset.ndim:
        return None
    padded = [*ranges, *[slice(None)] * (dataset.ndim - len(ranges))]
    bounds = [cut.indices(length) for cut, length in zip(padded, dataset.shape, strict=True)]
    if any(step != 1 or start >= stop for start, stop, step in bounds):
        return None
    region = [(start, stop) for start, stop, _ in bounds]
    fd = dataset.file.id.get_vfd_handle()
    try:
        block = (_read_chunked if dataset.chunks else _read_contiguous)(dataset, fd, region)
    except (_Unhandled, deflate.DeflateError):
        return None
    return bitfields.without_padding(block, stored)


def _stored_as_in_memory(dataset: h5py.Dataset, stored: h5py.h5t.TypeID) -> bool:
    dtype, file = dataset.dtype, dataset.file
    return bool(
        dataset.shape
        and dtype.kind in "iufcV"
        and not dtype.hasobject
        and dtype.subdtype is None
        and (file.driver, file.mode) == ("sec2", "r")
        # HDF5 releases disagree on whether addresses count the user block.
        and file.userblock_size == 0
        and stored.equal(bitfields.memory_type(stored, dtype))
    )


def _fill(fd: int, target: np.ndarray, offset: int) -> None:
    view = target.reshape(-1).view(np.uint8).data
    while view.nbytes:
        count = os.preadv(fd, [view], offset)
        if not count:
            raise _Unhandled
        view, offset = view[count:], offset + count


def _read_contiguous(dataset: h5py.Dataset, fd: int, region: Region) -> np.ndarray:
    base, shape, dtype = dataset.id.get_offset(), dataset.shape, dataset.dtype
    if base is None:  # compact, virtual, external or never written
        raise _Unhandled
    block = np.empty([stop - start for start, stop in region], dtype)
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    if block.shape[1:] == shape[1:]:
        _fill(fd, block, first := base + region[0][0] * row_bytes)
        if read_once.get() and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(fd, first, block.nbytes, os.POSIX_FADV_DONTNEED)
        return block
    # One read a row, covering its range on the second axis.
    plane = np.empty((block.shape[1], *shape[2:]), dtype)
    if not _MIN_CHUNK_BYTES <= plane.nbytes <= 16 * block[0].nbytes:
        raise _Unhandled
    base += region[1][0] * (row_bytes // shape[1])
    inner = (slice(None), *itertools.starmap(slice, region[2:]))
    for row, target in enumerate(block, start=region[0][0]):
        whole = target.shape == plane.shape
        _fill(fd, target if whole else plane, base + row * row_bytes)
        if not whole:
            target[...] = plane[inner]
    return block


def _read_chunked(dataset: h5py.Dataset, fd: int, region: Region) -> np.ndarray:
    chunks, dtype = dataset.chunks, dataset.dtype
    chunk_bytes = math.prod(chunks) * dtype.itemsize
    properties = dataset.id.get_create_plist()
    filters = tuple(properties.get_filter(i)[0] for i in range(properties.get_nfilters()))
    if filters not in _HANDLED_FILTERS or chunk_bytes < _MIN_CHUNK_BYTES:
        raise _Unhandled
    table = _chunk_table(dataset, fd)
    block = np.empty([stop - start for start, stop in region], dtype)

    def copy_chunk(overlap: Sequence[Overlap], target: np.ndarray) -> None:
        cell, inside_chunk, _ = zip(*overlap, strict=True)
        offset, size, skipped_filters = table[cell].tolist()
        if not size or skipped_filters:
            raise _Unhandled
        raw = os.pread(fd, size, offset)
        values = np.frombuffer(deflate.zlib_decompress(raw, chunk_bytes) if filters else raw, "u1")
        if values.size != chunk_bytes:
            raise _Unhandled
        if _SHUFFLE in filters:
            values = _unshuffle(values, dtype.itemsize)
        _copy(values.view(dtype).reshape(chunks)[inside_chunk], target)

    def copy_one(overlap: Sequence[Overlap]) -> None:
        copy_chunk(overlap, block[tuple(inside for *_, inside in overlap)])

    def copy_line(overlap: Sequence[Overlap]) -> None:
        """Joins narrow chunks in the cache. One by one, each would touch the same far memory."""
        target = block[tuple(inside for *_, inside in overlap)]
        line = np.empty_like(target)
        for last in axes[-1]:
            copy_chunk((*overlap, last), line[..., last[2]])
        target[...] = line

    axes = [_overlaps(*bounds, length) for bounds, length in zip(region, chunks, strict=True)]
    is_narrow = chunks[-1] * dtype.itemsize <= _SHORT_AXIS
    by_line = is_narrow and chunk_bytes < chunk_bytes * len(axes[-1]) <= _MAX_LINE_BYTES
    cells = list(itertools.product(*(axes[:-1] if by_line else axes)))
    _for_each(copy_line if by_line else copy_one, cells, share=block.nbytes >= _MIN_SHARED_BYTES)
    return block


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """NumPy loops innermost over the last axis, which in h5py's chunks is often a few bytes."""
    line_bytes = target.shape[-1] * target.itemsize
    if target.ndim > 1 and target.shape[-1] > 1 and line_bytes <= _SHORT_AXIS:
        source, target = (array.view(f"V{line_bytes}")[..., 0] for array in (source, target))
        row_lines = math.prod(target.shape[1:])
        # NumPy makes one long loop of evenly spaced lines by itself.
        is_even = target.strides[0] == row_lines * target.strides[-1]
        if not is_even and row_lines <= _SHORT_AXIS < len(target):
            for inner in itertools.product(*map(range, target.shape[1:])):
                column: tuple[slice | int, ...] = (slice(None), *inner)
                target[column] = source[column]
            return
    target[...] = source


def _unshuffle(values: np.ndarray, itemsize: int) -> np.ndarray:
    items = np.empty((values.size // itemsize, itemsize), np.uint8)
    for place, plane in enumerate(values.reshape(itemsize, -1)):
        items[:, place] = plane
    return items.reshape(-1)


def _overlaps(start: int, stop: int, length: int) -> list[Overlap]:
    """For each chunk along one axis: its number, and the overlap as it and the block see it."""
    overlaps = []
    for cell in range(start // length, (stop - 1) // length + 1):
        first = cell * length
        low, high = max(start, first), min(stop, first + length)
        overlaps.append((cell, slice(low - first, high - first), slice(low - start, high - start)))
    return overlaps


def _chunk_table(dataset: h5py.Dataset, fd: int) -> np.ndarray:
    """Offset, size and filter mask by chunk position. Kept, since every part of a file needs it."""
    chunks = dataset.chunks
    grid = [-(-length // chunk) for length, chunk in zip(dataset.shape, chunks, strict=True)]
    if math.prod(grid) > _MAX_TABLE_CHUNKS or not reports_chunk_places(dataset):
        raise _Unhandled
    stat = os.fstat(fd)
    address = h5py.h5o.get_info(dataset.id).addr
    key = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_ctime_ns, address, dataset.shape)
    with _tables_lock:
        if key not in _tables:
            table = np.zeros((*grid, 3), np.int64)

            def note(chunk: "h5py.h5d.StoreInfo") -> None:
                cell = tuple(map(operator.floordiv, chunk.chunk_offset, chunks))
                table[cell] = chunk.byte_offset, chunk.size, chunk.filter_mask

            try:
                dataset.id.chunk_iter(note)
            except (IndexError, RuntimeError) as error:
                raise _Unhandled from error
            _tables[key] = table
            while len(_tables) > 1024 or sum(t.size for t in _tables.values()) > table.size + 2**22:
                _tables.popitem(last=False)
        _tables.move_to_end(key)
        return _tables[key]


@functools.cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits the object but not its threads."""
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="scitfds-inflate")


def _for_each(job: Callable[[T], None], items: Sequence[T], share: bool) -> None:
    """Runs `job` on every item, on as many cores as other readers leave idle."""

    def run(some: Sequence[T]) -> None:
        for item in some:
            job(item)

    _readers.add(threading.get_ident())
    try:
        lanes = max(1, usable_cores() // len(_readers)) if share else 1
        size = -(-len(items) // lanes)
        shares = [items[first : first + size] for first in range(0, len(items), size)]
        others = [_pool(os.getpid()).submit(run, some) for some in shares[1:]]
        try:
            run(shares[0])
        finally:
            for other in others:
                other.result()
    finally:
        _readers.discard(threading.get_ident())
