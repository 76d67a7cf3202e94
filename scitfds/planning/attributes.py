"""HDF5 attributes and short arrays as JSON."""

from typing import Any

import h5py
import numpy as np

_DIMENSION_SCALES = ("DIMENSION_LIST", "REFERENCE_LIST", "DIMENSION_LABELS")
_NETCDF = ("_Netcdf4Dimid", "_Netcdf4Coordinates", "_NCProperties", "_nc3_strict")
_MATLAB = ("MATLAB_class", "MATLAB_int_decode", "MATLAB_fields", "MATLAB_empty", "H5PATH")
_PYTABLES = ("CLASS", "VERSION", "FLAVOR", "FILTERS", "NROWS", "EXTDIM", "PYTABLES_FORMAT_VERSION")


class NotJson(Exception):
    pass


def read_attributes(node: h5py.HLObject) -> dict[str, Any]:
    """Attributes as h5py gives them, except for those that it cannot read."""
    found = {}
    for name in node.attrs if h5py.h5a.get_num_attrs(node.id) else ():
        try:
            found[text(name)] = node.attrs[name]
        except (OSError, TypeError, ValueError, KeyError):
            found[text(name)] = None
    return found


def users_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Without what HDF5, netCDF, MATLAB and PyTables keep for themselves."""
    hidden = [*_DIMENSION_SCALES, *_NETCDF, *_MATLAB]
    if text(attributes.get("CLASS")) == "DIMENSION_SCALE":
        hidden += ["CLASS", "NAME"]
    elif "CLASS" in attributes and "VERSION" in attributes:
        hidden += [*_PYTABLES, *(name for name in attributes if name.startswith("FIELD_"))]
        hidden += [] if text(attributes.get("TITLE")) else ["TITLE"]
    return {name: value for name, value in attributes.items() if name not in hidden}


def text(value: Any) -> str:
    """A name or an attribute as text; empty if it is anything else."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.reshape(-1)[0]
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else ""


def as_json(value: Any) -> Any:
    """Raises `NotJson` for references, and for floats that Python's would round."""
    if isinstance(value, h5py.Empty) or value is None:
        return None
    if isinstance(value, str | bytes):
        return text(value)
    if isinstance(value, bool | int | float):
        return value
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.char in "gG":
        raise NotJson
    array: Any = np.asarray(value)
    if array.dtype.names:
        return {name: as_json(array[name]) for name in array.dtype.names}
    if array.dtype.kind in "mM":
        return array.astype(str).tolist()
    return array.tolist() if array.dtype.kind in "biuf" else as_json(array.tolist())


def attributes_as_json(attributes: dict[str, Any]) -> dict[str, Any]:
    found = {}
    for name, value in attributes.items():
        # netCDF and others store one number as an array of one.
        lone = isinstance(value, np.ndarray) and value.shape == (1,) and value.dtype.kind in "biuf"
        try:
            found[name] = as_json(value[0] if lone else value)
        except NotJson:
            found[name] = None
    return found
