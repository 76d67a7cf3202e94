"""What netCDF, NeXus, MATLAB, PyTables and Keras say in the attributes of an HDF5 file."""

import re

import numpy as np

from scitfds.formats.attributes import Attributes, text
from scitfds.formats.contents import Contents, Marks
from scitfds.formats.hdf5 import netcdf
from scitfds.support.nests import KeyPath

_DIMENSION_SCALES = ("DIMENSION_LIST", "REFERENCE_LIST", "DIMENSION_LABELS")
_MATLAB = ("MATLAB_class", "MATLAB_int_decode", "MATLAB_fields", "MATLAB_empty", "H5PATH")
_KERAS = {"keras_version", "layer_names", "model_config"}
_PYTABLES = ("CLASS", "VERSION", "FLAVOR", "FILTERS", "NROWS", "EXTDIM", "PYTABLES_FORMAT_VERSION")


def users_attributes(attributes: Attributes) -> Attributes:
    """Without what HDF5, netCDF, MATLAB and PyTables keep for themselves."""
    hidden = [*_DIMENSION_SCALES, *netcdf.OWN_ATTRIBUTES, *_MATLAB]
    if text(attributes.get("CLASS")) == "DIMENSION_SCALE":
        hidden += ["CLASS", "NAME"]
    elif "CLASS" in attributes and "VERSION" in attributes:
        hidden += [*_PYTABLES, *(name for name in attributes if name.startswith("FIELD_"))]
        hidden += [] if text(attributes.get("TITLE")) else ["TITLE"]
    return {name: value for name, value in attributes.items() if name not in hidden}


def marks_in(contents: Contents) -> Marks:
    paths = [array.path for array in contents.arrays]
    marks = Marks(signals={p: _axes(contents, p) for p in paths if _is_signal(contents, p)})
    while step := text(contents.attribute(marks.default_group, "default")):
        marks.default_group += (step,)
    for path, attributes in contents.attributes.items():
        if axis := text(attributes.get("axis")):
            marks.axes[path] = axis.upper()
        hints = text(attributes.get("interpretation")), text(attributes.get("IMAGE_VERSION"))
        if "image" in hints or "1.2" in hints:
            marks.images.add(path)
    keras = _KERAS & contents.attributes.get((), {}).keys()
    marks.is_model = bool(keras) or {path[-2:-1] for path in paths} == {("vars",)}
    return marks


def _is_signal(contents: Contents, path: KeyPath) -> bool:
    if text(contents.attribute(path[:-1], "NX_class")) != "NXdata":
        return False
    old_mark = contents.attribute(path, "signal")
    named = text(contents.attribute(path[:-1], "signal")) == path[-1]
    return named or "1" in (text(old_mark), *map(str, np.asarray(old_mark).flat))


def _axes(contents: Contents, signal: KeyPath) -> tuple[str, ...]:
    listed = contents.attribute(signal[:-1], "axes")
    listed = contents.attribute(signal, "axes") if listed is None else listed
    axes = [name for item in np.asarray(listed).flat for name in re.split("[:,]", text(item))]
    return tuple(f"axis {place}" if name == "." else name for place, name in enumerate(axes))
