"""HDF5 as a `Format`. It includes netCDF-4, NeXus, MATLAB 7.3 and pandas stores."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

import h5py
import numpy as np

from scitfds.formats.base import Claim, first_bytes, suffix
from scitfds.formats.contents import Array, Contents, absolute
from scitfds.formats.describers import describe_each
from scitfds.formats.direct.layouts import Layout
from scitfds.formats.elements import extract
from scitfds.formats.hdf5 import matlab
from scitfds.formats.hdf5.elements import exact_layout, read_stored
from scitfds.formats.hdf5.files import FAILURES, h5py_lock, open_file, unreadable
from scitfds.formats.hdf5.links import opened
from scitfds.formats.hdf5.tree import read_tree
from scitfds.support.types import Json

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".nxs", ".h5ad", ".nwb", ".mat")
SIGNATURE = b"\x89HDF\r\n\x1a\n"  # which a user block moves
_NETCDF_3 = (b"CDF\x01", b"CDF\x02", b"CDF\x05")


class Hdf5:
    name = "HDF5"
    options = None

    def claim(self, path: Path) -> Claim:
        return Claim.of(strong=first_bytes(path).startswith(SIGNATURE) or h5py.is_hdf5(path))

    def claim_in_folder(self, path: Path) -> Claim:
        ours = suffix(path) in SUFFIXES or h5py.is_hdf5(path)
        return Claim.of(strong=ours or first_bytes(path).startswith(_NETCDF_3))

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        return describe_each(_described, paths)

    def locate(self, paths: Sequence[Path]) -> list[Contents]:
        return describe_each(functools.partial(_described, locate=True), paths)


def _described(path: Path, locate: bool = False) -> Contents:
    contents = Contents(path, open=functools.partial(open_reader, path), turn=h5py_lock)
    return read_tree(contents, locate)


class Hdf5Reader:
    """An `ArrayReader`."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file

    def read(self, array: Array, *given: slice) -> list[np.ndarray]:
        ranges = [*given, *[slice(None)] * (array.ndim - len(given))]
        try:
            dataset = opened(self._file, cast(bytes, array.key))
            if array.column_major:
                values = matlab.read(dataset, ranges, array.elements[0])
            else:
                values = read_stored(dataset, ranges)
        except FAILURES as error:
            raise unreadable(self._file, f"'{absolute(array.path)}'", error) from error
        return [extract(values, element) for element in array.elements]

    def layout(self, array: Array) -> Layout | None:
        try:
            return None if array.column_major else exact_layout(self._file[array.key])
        except FAILURES as error:
            raise unreadable(self._file, f"'{absolute(array.path)}'", error) from error

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        # HDF5 never compresses variable-length values.
        files = {self._file[array.key].file for array in arrays if array.is_variable_length}
        return sum(file.id.get_filesize() for file in files)


@contextlib.contextmanager
def open_reader(path: Path) -> Iterator[Hdf5Reader]:
    with open_file(path) as file:
        yield Hdf5Reader(file)
