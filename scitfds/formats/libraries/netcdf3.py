"""netCDF-3, by SciPy, with the conventions of netCDF-4."""

import contextlib
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from scipy.io import netcdf_file, netcdf_variable

from scitfds.formats.attributes import Attribute, Attributes, text
from scitfds.formats.contents import Contents
from scitfds.formats.hdf5.netcdf import default_fills
from scitfds.formats.libraries.adapter import LibraryFile, add
from scitfds.formats.libraries.placed import Place
from scitfds.formats.marks import marks_in


class _Header(netcdf_file):
    """SciPy makes each attribute one of Python's, where a `data` or a `mode` replaces its own."""

    def _read_att_array(self) -> dict[str, Attribute]:
        return {f"@{name}": value for name, value in super()._read_att_array().items()}


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[LibraryFile]:
    """SciPy maps the file, but nothing is read through the map."""
    with open(path, "rb") as file:
        try:
            header = _Header(file, mmap=True)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # or it warns that they use the map
            raise
        with header:
            yield NetcdfFile(header)


class NetcdfFile(LibraryFile):
    def __init__(self, header: netcdf_file) -> None:
        self._header = header

    def describe(self, contents: Contents) -> None:
        if self._header._recs < 0:  # SciPy would show no records
            raise NotImplementedError("it was streamed, and does not say how many records it has")
        if said := _attributes(self._header._attributes):
            contents.attributes[()] = said
        for name, variable in self._header.variables.items():
            self._add(contents, _decoded(name), variable)
        contents.default_fills = default_fills(contents)
        contents.marks = marks_in(contents)

    def _add(self, contents: Contents, name: str, variable: netcdf_variable) -> None:
        values, dims = variable.data, tuple(map(_decoded, variable.dimensions))
        offset = values.ctypes.data - self._header._mm_buf.ctypes.data if values.size else 0
        place = Place(offset, stride=0 if values.flags.c_contiguous else values.strides[0])
        facts = {"dims": dims, "is_coordinate": dims[:1] == (name,)}
        facts["unlimited"] = (0,) if variable.isrec else ()
        said = _attributes(variable._attributes)
        add(contents, (name,), place, values.shape, values.dtype, said, **facts)


def _decoded(name: str) -> str:
    """SciPy takes UTF-8 for Latin-1."""
    return text(name.encode("latin-1"))


def _attributes(stored: Mapping[str, Attribute]) -> Attributes:
    def native(value: Attribute) -> Attribute:
        if isinstance(value, np.ndarray | np.generic):  # one number is an array in netCDF-4 too
            return np.ravel(value).astype(value.dtype.newbyteorder("="))
        return value

    return {_decoded(name.removeprefix("@")): native(value) for name, value in stored.items()}
