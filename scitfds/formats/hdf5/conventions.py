"""The attributes that HDF5, netCDF, MATLAB and PyTables keep for themselves."""

from scitfds.formats.attributes import Attributes, text
from scitfds.formats.hdf5 import netcdf

_DIMENSION_SCALES = ("DIMENSION_LIST", "REFERENCE_LIST", "DIMENSION_LABELS")
_MATLAB = ("MATLAB_class", "MATLAB_int_decode", "MATLAB_fields", "MATLAB_empty", "H5PATH")
_PYTABLES = ("CLASS", "VERSION", "FLAVOR", "FILTERS", "NROWS", "EXTDIM", "PYTABLES_FORMAT_VERSION")


def users_attributes(attributes: Attributes) -> Attributes:
    hidden = [*_DIMENSION_SCALES, *netcdf.OWN_ATTRIBUTES, *_MATLAB]
    if text(attributes.get("CLASS")) == "DIMENSION_SCALE":
        hidden += ["CLASS", "NAME"]
    elif "CLASS" in attributes and "VERSION" in attributes:
        hidden += [*_PYTABLES, *(name for name in attributes if name.startswith("FIELD_"))]
        hidden += [] if text(attributes.get("TITLE")) else ["TITLE"]
    return {name: value for name, value in attributes.items() if name not in hidden}
