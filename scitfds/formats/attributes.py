"""Attributes and short arrays as text and as JSON."""

from typing import TypeAlias

import numpy as np

from scitfds.support.types import Json

Attribute: TypeAlias = np.ndarray | np.generic | str | bytes | complex | list["Attribute"] | None
Attributes: TypeAlias = dict[str, Attribute]


def text(value: Attribute) -> str:
    """A name or an attribute as text; empty if it is anything else."""
    if value is None:
        return ""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.reshape(-1)[0]
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else ""


def as_json(value: Attribute) -> Json:
    """Raises `TypeError` for references, and for floats that Python's would round."""
    if isinstance(value, str | bytes):
        return text(value)
    if isinstance(value, bool | int | float | None):
        return value
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.char in "gG":
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    array: np.ndarray = np.asarray(value)
    if array.dtype.names:
        return {name: as_json(array[name]) for name in array.dtype.names}
    if array.dtype.kind in "mM":
        return array.astype(str).tolist()
    return array.tolist() if array.dtype.kind in "biuf" else as_json(array.tolist())


def attribute_as_json(value: Attribute) -> Json:
    """None where JSON cannot hold it."""
    # netCDF and others store one number as an array of one.
    if isinstance(value, np.ndarray) and value.shape == (1,) and value.dtype.kind in "biuf":
        value = value[0]
    try:
        return as_json(value)
    except TypeError:
        return None
