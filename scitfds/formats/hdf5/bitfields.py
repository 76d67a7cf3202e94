"""Bitfields that fill only part of their bytes, as booleans do from PyTables 3.12 on.

h5py shows them as unsigned integers, but has no conversion for them. So they are read in the file's
own type, and the bits around the value, which HDF5 leaves undefined, are cleared afterwards.
"""

import ctypes
import struct
from collections.abc import Callable

import numpy as np
from h5py import h5t

# HDF5's `hvl_t`.
_SEQUENCE = np.dtype([("length", np.uintp), ("address", np.uintp)])


def occur_in(stored: h5t.TypeID) -> bool:
    return bool(stored.detect_class(h5t.BITFIELD))


def read(
    stored: h5t.TypeID,
    dtype: np.dtype,
    shape: tuple[int, ...],
    fill: Callable[[np.ndarray, h5t.TypeID], object],
) -> np.ndarray:
    """What `fill` reads into an array, given the type that the array has for HDF5."""
    if isinstance(stored, h5t.TypeVlenID):
        fill(found := np.zeros(shape, _SEQUENCE), stored)
        return _sequences(found, stored.get_super())
    fill(values := np.zeros(shape, dtype), memory_type(stored, dtype))
    return without_padding(values, stored)


def memory_type(stored: h5t.TypeID, dtype: np.dtype) -> h5t.TypeID:
    """h5py's type for `dtype`, but with the bitfields that the file has."""
    if isinstance(stored, h5t.TypeBitfieldID):
        return stored
    if isinstance(stored, h5t.TypeArrayID) and dtype.subdtype and occur_in(stored):
        base, shape = dtype.subdtype
        return h5t.array_create(memory_type(stored.get_super(), base), shape)
    if isinstance(stored, h5t.TypeCompoundID) and dtype.fields and occur_in(stored):
        compound = h5t.create(h5t.COMPOUND, dtype.itemsize)
        for name, (member, offset, *_) in dtype.fields.items():
            compound.insert(name.encode(), offset, memory_type(_member(stored, name), member))
        return compound
    return h5t.py_create(dtype)


def without_padding(values: np.ndarray, stored: h5t.TypeID) -> np.ndarray:
    """Changes `values` in place."""
    if isinstance(stored, h5t.TypeBitfieldID):
        # h5py has no call for these. They follow the 10 bytes that every encoded type starts with.
        offset, precision = struct.unpack_from("<HH", stored.encode(), 10)
        if offset:
            values >>= offset
        if precision < 8 * values.itemsize:
            values &= (1 << precision) - 1
    elif isinstance(stored, h5t.TypeArrayID):
        without_padding(values, stored.get_super())
    elif isinstance(stored, h5t.TypeCompoundID) and occur_in(stored):
        for name in values.dtype.names or ():
            without_padding(values[name], _member(stored, name))
    return values


def _member(compound: h5t.TypeCompoundID, name: str) -> h5t.TypeID:
    return compound.get_member_type(compound.get_member_index(name.encode()))


def _sequences(found: np.ndarray, item: h5t.TypeID) -> np.ndarray:
    """Takes over the memory that HDF5 allocated for each sequence, as h5py does for other types."""
    free, dtype = ctypes.CDLL(None).free, item.dtype
    sequences = np.empty(found.size, object)
    for place, (length, address) in enumerate(found.reshape(-1).tolist()):
        data = bytearray(ctypes.string_at(address, length * dtype.itemsize))
        free(ctypes.c_void_p(address))
        sequences[place] = without_padding(np.frombuffer(data, dtype), item)
    return sequences.reshape(found.shape)
