"""The part of an HDF5 type that NumPy can hold, and how to read it."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import TEXT, Element
from scitfds.formats.direct.layouts import Contiguous, Layout
from scitfds.formats.elements import elements_in, no_type
from scitfds.formats.hdf5 import bitfields, blocks, raw
from scitfds.formats.hdf5.checks import watched
from scitfds.formats.hdf5.files import unreadable
from scitfds.support.nests import KeyPath

# For this few, the checks of the fast path cost more than the reading.
_FEW_VALUES = 1024


def elements_of(stored: h5py.h5t.TypeID) -> tuple[np.dtype | None, tuple[Element, ...]]:
    """The part of an HDF5 type that NumPy can read (None if nothing), and all its elements."""
    return decoded(stored.encode())


@functools.lru_cache(maxsize=1024)  # many small groups share a few types
def decoded(encoded: bytes) -> tuple[np.dtype | None, tuple[Element, ...]]:
    lost: list[Element] = []
    dtype = _readable(h5py.h5t.decode(encoded), (), lost)
    return dtype, (*(() if dtype is None else elements_in(dtype)), *lost)


def _readable(stored: h5py.h5t.TypeID, steps: KeyPath, lost: list[Element]) -> np.dtype | None:
    try:
        return stored.dtype
    except (TypeError, ValueError, KeyError):
        pass
    if not isinstance(stored, h5py.h5t.TypeCompoundID):
        kind = {h5py.h5t.FLOAT: "floats", h5py.h5t.INTEGER: "integers"}.get(stored.get_class())
        reason = no_type(8 * stored.get_size(), kind) if kind else "h5py cannot read its type"
        lost.append(Element(steps, TEXT, unusable=reason))
        return None
    members = []
    for place in range(stored.get_nmembers()):
        name = stored.get_member_name(place).decode(errors="backslashreplace")
        dtype = _readable(stored.get_member_type(place), (*steps, name), lost)
        members += [] if dtype is None else [(name, dtype)]
    return np.dtype(members) if members else None


def exact_layout(dataset: h5py.Dataset, paths: raw.Paths | None = None) -> Layout | None:
    """Where its values lie, if they need no more than their bytes."""
    stored = dataset.id.get_type()
    is_odd = bitfields.occur_in(stored) or any(e.unusable for e in elements_of(stored)[1])
    return None if is_odd else raw.layout_of(dataset, paths)


def one_piece(dataset: h5py.h5d.DatasetID, encoded: bytes, path: Path | None) -> Contiguous | None:
    """`exact_layout` of a written array without chunks, in few calls.

    `encoded` is its type, and `path` its `raw.plain_path`.
    """
    if (dtype := _exact_dtype(encoded)) is None or not path:
        return None
    # None if it is chunked, compact, virtual, external or never written.
    if not (offset := dataset.get_offset()):
        return None
    shape = _shared(dataset.shape)  # which for a virtual dataset would open its sources
    return Contiguous(path, dtype, shape, offset) if shape is not None and all(shape) else None


@functools.lru_cache(maxsize=1024)
def _shared(shape: tuple[int, ...] | None) -> tuple[int, ...] | None:
    return shape


@functools.lru_cache(maxsize=1024)
def _exact_dtype(encoded: bytes) -> np.dtype | None:
    stored, (dtype, elements) = h5py.h5t.decode(encoded), decoded(encoded)
    if dtype is None or bitfields.occur_in(stored) or any(e.unusable for e in elements):
        return None
    return dtype if raw.is_as_in_memory(stored, dtype) else None


def read_stored(dataset: h5py.Dataset, ranges: Sequence[slice]) -> np.ndarray:
    """The values, in as much of their type as NumPy has."""
    dtype, elements = elements_of(dataset.id.get_type())
    is_plain = not any(element.unusable or element.is_variable_length for element in elements)
    if is_plain and math.prod(dataset.shape) > _FEW_VALUES:
        return blocks.read(dataset, *ranges)
    try:
        with watched(dataset):
            return blocks.read_region(dataset, np.dtype(dtype), ranges)
    except (OSError, RuntimeError) as error:
        raise unreadable(dataset.file, f"'{dataset.name}'", error) from error
    except (TypeError, ValueError) as error:
        cause = f"h5py cannot read '{dataset.name}' ({error})"
        raise SourceError(dataset.file.filename, cause, "Leave it out with --skip.") from error
