"""A NumPy type as the plain values in it: an `Element` for each, and how to take them out.

h5py marks strings, sequences and enums in the metadata of a dtype, and those marks are honoured.
"""

import functools
import io
from collections.abc import Iterator
from dataclasses import replace

import h5py
import numpy as np

from scitfds.formats.contents import TEXT, Element
from scitfds.formats.tables import time_units


def elements_in(dtype: np.dtype) -> tuple[Element, ...]:
    return tuple(_walk(dtype, Element((), TEXT)))


def no_type(bits: int, kind: str) -> str:
    return f"TensorFlow has no type for its {bits}-bit {kind}"


def _walk(dtype: np.dtype, at: Element) -> Iterator[Element]:
    if dtype.subdtype:
        base, shape = dtype.subdtype
        if at.sequence is None:
            yield from _walk(base, replace(at, shape=(*at.shape, *shape)))
        else:
            yield from _walk(base, replace(at, sequence=(*at.sequence, *shape)))
    elif dtype.names:
        for name in dtype.names:
            yield from _walk(dtype[name], replace(at, steps=(*at.steps, name)))
    elif h5py.check_string_dtype(dtype) or dtype.kind in "UV":
        yield replace(at, width=0 if dtype.hasobject else dtype.itemsize)
    elif (base := h5py.check_vlen_dtype(dtype)) is not None:
        if at.sequence is not None:
            yield replace(at, unusable="it holds variable-length sequences within others")
        else:
            swapped = base.kind in "iufc" and not base.isnative and _h5py_swaps_sequences()
            inside = replace(at, steps=(*at.steps, None), sequence=(None,), swapped=swapped)
            yield from _walk(base, inside)
    else:
        yield _number(dtype, at)


def _number(dtype: np.dtype, at: Element) -> Element:
    if dtype.kind == "O":
        return replace(at, unusable="it holds references to other HDF5 objects")
    if dtype.kind in "mM":
        unit, count = np.datetime_data(dtype)
        unit = f"{count} {unit}".removeprefix("1 ")
        units = time_units(unit, utc=False) if dtype.kind == "M" else unit
        return replace(at, dtype=np.dtype(np.int64), units=units)
    if dtype.itemsize > (16 if dtype.kind == "c" else 8):
        kind = "complex numbers" if dtype.kind == "c" else "floats"
        return replace(at, unusable=no_type(8 * dtype.itemsize, kind))
    members = (h5py.check_enum_dtype(dtype) or {}).items()
    names = ((k if isinstance(k, str) else k.decode(errors="replace"), int(v)) for k, v in members)
    enum = tuple(sorted(names, key=lambda member: member[1]))
    return replace(at, dtype=np.dtype(f"{dtype.kind}{dtype.itemsize}"), enum=enum)


@functools.cache
def _h5py_swaps_sequences() -> bool:
    """h5py labels the bytes of a variable-length sequence as native, whatever their order."""
    foreign = np.dtype(np.int32).newbyteorder()
    with h5py.File(io.BytesIO(), "w") as file:
        probe = file.create_dataset("probe", (1,), h5py.vlen_dtype(foreign))
        probe[0] = np.array([1, 2], foreign)
        return bool(probe[0][0] != 1)


def extract(values: np.ndarray, element: Element) -> np.ndarray:
    """An element's part of some stored values. Sequences come as an array of arrays."""
    for place, step in enumerate(element.steps):
        if step is None:
            return _sequences(values, replace(element, steps=element.steps[place + 1 :]))
        values = values[step]
    if element.swapped:
        values = values.byteswap()
    if values.dtype.names == ("real", "imag"):  # MATLAB's complex numbers
        joined = np.empty(values.shape, element.dtype)
        joined.real, joined.imag = values["real"], values["imag"]
        return joined
    return values.astype(element.dtype, copy=False)


def _sequences(values: np.ndarray, element: Element) -> np.ndarray:
    empty = np.empty([length or 0 for length in element.sequence or ()], element.dtype)
    found = np.empty(values.size, object)
    for place, item in enumerate(values.flat):
        found[place] = empty if item is None or not len(item) else extract(item, element)
    return found.reshape(values.shape)
