"""What marks a file as netCDF-4, and the value that it has where none was written."""

import numpy as np

from scitfds.formats.attributes import Attributes, text
from scitfds.formats.contents import Contents
from scitfds.support.nests import KeyPath

DIMENSION_ONLY = "This is a netCDF dimension but not a netCDF variable"
RENAMED = "_nc4_non_coord_"
OWN_ATTRIBUTES = ("_Netcdf4Dimid", "_Netcdf4Coordinates", "_NCProperties", "_nc3_strict")
# NC_FILL_SHORT and its kin in netcdf.h. A byte has too few values to give one up.
_DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.9692099683868690e36,
    "f8": 9.9692099683868690e36,
}


def is_marked(attributes: Attributes) -> bool:
    """Only netCDF writes these, on the root or on a variable."""
    is_dimension = text(attributes.get("NAME")).startswith(DIMENSION_ONLY)
    return is_dimension or not attributes.keys().isdisjoint(OWN_ATTRIBUTES)


def default_fills(contents: Contents) -> dict[KeyPath, np.generic]:
    """What the netCDF4 library masks in variables without a `_FillValue`, even in no-fill mode."""
    fills = {}
    for array in contents.arrays:
        element, own = array.elements[0], contents.attributes.get(array.path, {})
        fill = _DEFAULT_FILLS.get(element.dtype.str[1:])
        if fill is not None and not element.steps and "_FillValue" not in own:
            fills[array.path] = element.dtype.type(fill)
    return fills
