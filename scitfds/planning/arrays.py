"""An HDF5 array as its headers describe it, and reading from it."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5.files import REPLACE_IT
from scitfds.planning import matlab
from scitfds.planning.elements import TEXT, Element, elements_of, extract
from scitfds.planning.names import listed, matches
from scitfds.support import nests

# For this few, the checks of the fast path cost more than the reading.
_FEW_VALUES = 1024


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Array:
    """
    Attributes:
        key: Its path in the file, as HDF5 spells it.
        path: The same as text.
        name: `path` without what tells examples or splits apart.
        shape, chunks: As its writer saw them, which for MATLAB is the reverse of HDF5's order.
        dims: The name of each axis, or "", where the file names any.
        unlimited: The axes that may grow.
        matlab: Its MATLAB class, if any.
        identity: Equal for two links to one array.
    """

    key: bytes
    path: nests.KeyPath
    name: nests.KeyPath
    shape: tuple[int, ...]
    elements: tuple[Element, ...]
    chunks: tuple[int, ...] | None = None
    dims: tuple[str, ...] = ()
    unlimited: tuple[int, ...] = ()
    is_scale: bool = False
    matlab: str = ""
    identity: Any = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> int:
        """Numbers and strings in it, with a sequence counted as one."""
        return math.prod(self.shape) * sum(math.prod(e.shape) for e in self.elements)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * sum(element.nbytes for element in self.elements)

    @property
    def varies(self) -> bool:
        """True if `nbytes` is only a guess."""
        return any(element.varies for element in self.elements)

    @property
    def is_text(self) -> bool:
        return all(element.dtype == TEXT for element in self.elements)

    @property
    def is_numbers(self) -> bool:
        """True for an array of one plain number type."""
        first = self.elements[0]
        return not (first.steps or first.enum or first.shape) and first.dtype.kind in "iufc"

    @property
    def kind(self) -> tuple[Any, ...]:
        """Equal for arrays that could be the same feature of two examples."""
        return self.ndim, *((e.steps, e.dtype.str, e.shape, e.inner) for e in self.elements)

    @property
    def summary(self) -> str:
        """Its shape and type, for a person."""
        first = self.elements[0]
        if first.path:
            return f"{self.shape} compound of {listed(e.path for e in self.elements)}"
        kind = "enum" if first.enum else "text" if first.dtype == TEXT else first.dtype.name
        return f"{(*self.shape, *first.shape)} {'variable-length ' * bool(first.inner)}{kind}"

    def is_named(self, pattern: str) -> bool:
        return matches(pattern, self.path) or matches(pattern, self.name)

    def named(self, name: nests.KeyPath) -> "Array":
        return dataclasses.replace(self, name=name)

    def read(self, file: h5py.File, axis: int = 0, rows: slice | None = None) -> list[np.ndarray]:
        """The values of each element, in `rows` along `axis` or in the whole array."""
        dataset = file[self.key]
        ranges = [slice(None)] * self.ndim
        if rows is not None:
            ranges[axis] = rows
        if self.matlab:
            values = matlab.read(dataset, self.matlab, ranges, self.elements[0], _read_stored)
        else:
            values = _read_stored(dataset, ranges)
        return [extract(values, element) for element in self.elements]


def total_bytes(arrays: Iterable[Array]) -> int:
    return sum(array.nbytes for array in arrays)


def largest(arrays: Iterable[Array]) -> Array:
    return max(arrays, key=lambda array: array.nbytes)


def _read_stored(dataset: h5py.Dataset, ranges: Sequence[slice]) -> np.ndarray:
    dtype, elements = elements_of(dataset.id.get_type())
    is_plain = not any(element.unusable or element.varies for element in elements)
    if is_plain and math.prod(dataset.shape) > _FEW_VALUES:
        return hdf5_blocks.read(dataset, *ranges)
    bounds = [cut.indices(length)[:2] for cut, length in zip(ranges, dataset.shape, strict=False)]
    bounds += [(0, length) for length in dataset.shape[len(bounds) :]]
    try:
        return _read_region(dataset, dtype, bounds)
    except (OSError, TypeError, ValueError) as error:
        cause = f"h5py cannot read '{dataset.name}' ({error})"
        remedy = REPLACE_IT if isinstance(error, OSError) else "Leave it out with --skip."
        raise SourceError(dataset.file.filename, cause, remedy) from None


def _read_region(dataset: h5py.Dataset, dtype: Any, bounds: Sequence[Any]) -> np.ndarray:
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
    dataset: h5py.Dataset, dtype: np.dtype, bounds: Sequence[Any], counts: tuple[int, ...]
) -> np.ndarray:
    """h5py fails on an empty sequence of compounds. Here it becomes None."""
    values = np.empty(counts, object)
    for place in np.ndindex(counts) if values.size > 1 else ():
        one = [(start + at, start + at + 1) for (start, _), at in zip(bounds, place, strict=True)]
        values[place] = _read_region(dataset, dtype, one).flat[0]
    return values
