"""HDF5 as a `Format`. It includes netCDF-4, NeXus, MATLAB 7.3 and pandas stores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import h5py

from scitfds.errors import SourceError
from scitfds.formats.base import Claim, first_bytes, suffix
from scitfds.formats.contents import Contents
from scitfds.formats.hdf5.tree import read_tree
from scitfds.support.types import Json

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".nxs", ".h5ad", ".nwb", ".mat")
_NETCDF_3 = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_PREDECESSORS = {
    _NETCDF_3: ("netCDF-3, which is not HDF5", "Rewrite it with `nccopy -k netCDF-4 IN OUT`."),
    (b"MATLAB 5",): ("a MATLAB file from before 7.3", "Save it again with the '-v7.3' option."),
    (b"\x0e\x03\x13\x01",): ("HDF4, not HDF5", "Rewrite it with `h4toh5`."),
}


class Hdf5:
    name = "HDF5"
    options = None

    def claim(self, path: Path) -> Claim:
        if h5py.is_hdf5(path):
            return Claim.STRONG
        start = first_bytes(path)
        for signatures, (what, remedy) in _PREDECESSORS.items():
            if start.startswith(signatures):
                raise SourceError(path, f"it is {what}", remedy)
        return Claim.NONE

    def claim_in_folder(self, path: Path) -> Claim:
        ours = suffix(path) in SUFFIXES or h5py.is_hdf5(path)
        return Claim.of(strong=ours or first_bytes(path).startswith(_NETCDF_3))

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        return [read_tree(path) for path in paths]
