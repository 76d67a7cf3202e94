"""Reading HDF5 arrays in chunk-aligned blocks."""

import contextlib
import functools
import math
from collections.abc import Iterable, Sequence

import h5py
import numpy as np

from scitfds.formats.blocks import block_ranges
from scitfds.formats.direct.boxes import Boxes, box_of
from scitfds.formats.direct.layouts import is_plain, plain_reads
from scitfds.formats.hdf5 import bitfields
from scitfds.formats.hdf5 import raw as hdf5_raw
from scitfds.formats.hdf5.checks import watched
from scitfds.formats.hdf5.files import unreadable

__all__ = ["plain_reads", "read", "read_region", "row_ranges"]


def read(dataset: h5py.Dataset, *ranges: slice) -> np.ndarray:
    """Equal to `dataset[ranges]` bit for bit, but mostly outside h5py's global lock."""
    try:
        block = None if is_plain.get() else hdf5_raw.read(dataset, ranges)
        if block is not None:
            return block
        with watched(dataset):
            if bitfields.occur_in(dataset.id.get_type()) or _may_map_bits(dataset):
                return read_region(dataset, dataset.dtype, ranges)
            return dataset[ranges]
    except (OSError, RuntimeError) as error:
        raise unreadable(dataset.file, f"'{dataset.name}'", error) from error


def read_alike(
    dataset: h5py.Dataset, corners: np.ndarray, shape: Sequence[int]
) -> Iterable[np.ndarray]:
    """Boxes of one shape that lie side by side. They are read together."""
    boxes = Boxes(corners, np.tile(shape, (len(corners), 1)))
    with contextlib.suppress(OSError, RuntimeError):  # for `read` to report
        if not is_plain.get() and (values := hdf5_raw.read_alike(dataset, boxes)) is not None:
            return values
    low = corners.min(0)
    block = read(dataset, *map(slice, low.tolist(), (corners.max(0) + shape).tolist()))
    return [box_of(block, corner, corner + shape) for corner in corners - low]


def read_region(dataset: h5py.Dataset, dtype: np.dtype, ranges: Sequence[slice]) -> np.ndarray:
    """Unlike indexing, this reads a compound in part, and keeps one sequence in its array."""
    padded = [*ranges, *[slice(None)] * (dataset.ndim - len(ranges))]
    axes = [range(length)[cut] for cut, length in zip(padded, dataset.shape, strict=True)]
    counts = tuple(map(len, axes))
    if 0 in counts:
        return np.zeros(counts, dtype)
    selected, memory = dataset.id.get_space(), h5py.h5s.ALL
    if counts:
        starts, steps = tuple(axis.start for axis in axes), tuple(axis.step for axis in axes)
        selected.select_hyperslab(starts, counts, steps)
        memory = h5py.h5s.create_simple(counts)
    fill = functools.partial(dataset.id.read, memory, selected)
    if bitfields.occur_in(stored := dataset.id.get_type()):
        return bitfields.read(stored, dtype, counts, fill)
    try:
        fill(values := np.zeros(counts, dtype), h5py.h5t.py_create(dtype))
    except OSError as error:
        if "conversion path" not in str(error) or not _may_map_bits(dataset):
            raise
        fill(values, h5py.h5t.STD_B8LE)  # HDF5 widens one bitfield to another
    except ValueError as error:
        if "NULL pointer" not in str(error) or h5py.check_vlen_dtype(dtype) is None:
            raise
        # h5py fails on an empty sequence of compounds. Read alone, it becomes None.
        values = np.empty(counts, object)
        for place in np.ndindex(counts) if values.size > 1 else ():
            one = [slice(axis[at], axis[at] + 1) for axis, at in zip(axes, place, strict=True)]
            values[place] = read_region(dataset, dtype, one).flat[0]
    return values


def _may_map_bits(dataset: h5py.Dataset) -> bool:
    """h5py shows a bitfield as uint8, so that is the type of a virtual dataset made from one."""
    return bool(dataset.is_virtual and dataset.id.get_type().equal(h5py.h5t.STD_U8LE))


def row_ranges(
    *datasets: h5py.Dataset, start: int = 0, stop: int | None = None, axis: int = 0
) -> list[tuple[int, int]]:
    """Cuts rows `start` to `stop` of arrays that are read together into `(start, stop)` blocks.

    Cuts fall on the chunk boundaries of the largest array, within the memory budget.
    """

    def row_bytes(dataset: h5py.Dataset) -> int:
        others = (length for place, length in enumerate(dataset.shape) if place != axis)
        return math.prod(others) * dataset.dtype.itemsize

    sizes = [(row_bytes(d), d.chunks[axis] if d.chunks else 1) for d in datasets]
    return block_ranges(sizes, start, datasets[0].shape[axis] if stop is None else stop)
