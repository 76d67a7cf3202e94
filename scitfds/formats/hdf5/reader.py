"""Reads the arrays of an HDF5 file, whatever their type."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array
from scitfds.formats.hdf5 import blocks, matlab
from scitfds.formats.hdf5.elements import elements_of, extract
from scitfds.formats.hdf5.files import REPLACE_IT, open_file
from scitfds.formats.hdf5.raw import Region

# For this few, the checks of the fast path cost more than the reading.
_FEW_VALUES = 1024


class Hdf5Reader:
    """An `ArrayReader`."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file

    def read(self, array: Array, axis: int = 0, rows: slice | None = None) -> list[np.ndarray]:
        dataset = self._file[array.key]
        ranges = [slice(None)] * array.ndim
        if rows is not None:
            ranges[axis] = rows
        if isinstance(array, matlab.MatlabArray):
            values = matlab.read(dataset, array.matlab_class, ranges, array.elements[0], _stored)
        else:
            values = _stored(dataset, ranges)
        return [extract(values, element) for element in array.elements]

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        # HDF5 never compresses variable-length values.
        files = {self._file[array.key].file for array in arrays if array.is_variable_length}
        return sum(file.id.get_filesize() for file in files)


@contextlib.contextmanager
def open_reader(path: Path) -> Iterator[Hdf5Reader]:
    with open_file(path) as file:
        yield Hdf5Reader(file)


def _stored(dataset: h5py.Dataset, ranges: Sequence[slice]) -> np.ndarray:
    dtype, elements = elements_of(dataset.id.get_type())
    is_plain = not any(element.unusable or element.is_variable_length for element in elements)
    if is_plain and math.prod(dataset.shape) > _FEW_VALUES:
        return blocks.read(dataset, *ranges)
    bounds = [cut.indices(length)[:2] for cut, length in zip(ranges, dataset.shape, strict=False)]
    bounds += [(0, length) for length in dataset.shape[len(bounds) :]]
    try:
        return _read_region(dataset, dtype, bounds)
    except (OSError, TypeError, ValueError) as error:
        cause = f"h5py cannot read '{dataset.name}' ({error})"
        remedy = REPLACE_IT if isinstance(error, OSError) else "Leave it out with --skip."
        raise SourceError(dataset.file.filename, cause, remedy) from error


def _read_region(dataset: h5py.Dataset, dtype: np.dtype | None, bounds: Region) -> np.ndarray:
    """Unlike indexing, this reads a compound in part, and keeps one sequence in its array."""
    counts = tuple(stop - start for start, stop in bounds)
    values = np.zeros(counts, dtype)
    if not values.size:
        return values
    stored, memory = dataset.id.get_space(), h5py.h5s.ALL
    if counts:
        stored.select_hyperslab(tuple(start for start, _ in bounds), counts)
        memory = h5py.h5s.create_simple(counts)
    try:
        dataset.id.read(memory, stored, values, h5py.h5t.py_create(dtype))
    except ValueError as error:
        if "NULL pointer" not in str(error) or h5py.check_vlen_dtype(dtype) is None:
            raise
        return _read_one_by_one(dataset, dtype, bounds, counts)
    return values


def _read_one_by_one(
    dataset: h5py.Dataset, dtype: np.dtype | None, bounds: Region, counts: tuple[int, ...]
) -> np.ndarray:
    """h5py fails on an empty sequence of compounds. Here it becomes None."""
    values = np.empty(counts, object)
    for place in np.ndindex(counts) if values.size > 1 else ():
        one = [(start + at, start + at + 1) for (start, _), at in zip(bounds, place, strict=True)]
        values[place] = _read_region(dataset, dtype, one).flat[0]
    return values
