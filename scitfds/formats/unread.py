"""Formats that are known and not read, so that an intact file is not taken for a damaged one."""

import re
from pathlib import Path
from typing import NamedTuple

from scitfds.errors import SourceError
from scitfds.formats.base import first_bytes, suffix

_SAVE = "and save the arrays as HDF5 or with `np.savez`."
_UNPACK = "Unpack it, and point at the folder."
_TRUST = "If you trust it, load it in Python"
_XYZ_HEAD = rb"[ \t]*[0-9]+[ \t]*\r?\n"
_XYZ_ATOM = rb"[ \t]*[A-Za-z]{1,2}[0-9]*([ \t]+-?[0-9]*\.[0-9eE+-]*){3}"
_ZIP, _PICKLE = rb"PK\x03\x04", rb"\x80[\x02-\x05]"


class Unread(NamedTuple):
    """A file is one if it has `signature`, or one of `suffixes` and the looser `start`."""

    what: str
    remedy: str
    signature: bytes = b"(?!)"
    suffixes: tuple[str, ...] = ()
    start: bytes = b"(?!)"
    is_data: bool = True  # a table that lists such files holds only their labels

    def refusal(self, path: Path) -> SourceError:
        return SourceError(path, f"it is {self.what}, which scitfds does not read", self.remedy)


# The first that fits counts.
_KNOWN = [
    Unread(
        "DICOM",
        "Make NIfTI files of it, as with `dcm2niix`.",
        rb".{128}DICM",
        (".dcm", ".ima"),
        b"[^<]",
    ),
    Unread(
        "GRIB",
        "Make a netCDF file of it, as with `grib_to_netcdf` or xarray's cfgrib engine.",
        rb"GRIB...[\x01\x02]",
        (".grib", ".grib2", ".grb", ".grb2"),
        rb".*GRIB",  # after the header of a bulletin
    ),
    Unread(
        "a ROOT file", "Write its trees as Parquet, with uproot and `ak.to_parquet`.", rb"root\0"
    ),
    Unread(
        "an XYZ file of molecules",
        "Read it with `ase.io.read`, and save each structure as a group of an HDF5 file.",
        _XYZ_HEAD + rb"([^\n]*(Lattice|Properties)=|[^\n]*\n" + _XYZ_ATOM + b")",
        (".xyz", ".extxyz"),
        _XYZ_HEAD + rb"(?![ \t]*-?[0-9.]+([ \t]+-?[0-9.]+){2})",  # and no cloud of points
    ),
    Unread("HDF4", "Rewrite it with `h4toh5`.", rb"\x0e\x03\x13\x01"),
    Unread("netCDF's CDF-5", "Rewrite it with `nccopy -k netCDF-4 IN OUT`.", rb"CDF\x05"),
    Unread(
        "a MATLAB 4 file or Octave's text",
        "Save it again with the '-v7' option.",
        rb"# Created by Octave",
        (".mat",),
        rb"([\0-\x34]\0\0\0|\0\0[\x03\x04].).{8}[\0\x01]\0\0[\0\x01]",
    ),
    Unread(
        "half of a NIfTI or Analyze pair",
        "Make one .nii file of both, with `nib-convert IN.hdr OUT.nii`.",
        rb".{344}ni1\0|.{4}ni2\0",
        (".hdr",),
        rb"\x5c\x01\0\0|\0\0\x01\x5c",
    ),
    Unread("an MRC or CCP4 map", f"Read it with mrcfile, {_SAVE}", rb".{208}MAP [\x44\x11]"),
    Unread(
        "a FreeSurfer volume",
        "Make a NIfTI file of it, with `nib-convert IN.mgz OUT.nii`.",
        suffixes=(".mgz", ".mgh"),
        start=rb"\0\0\0\x01",
    ),
    Unread("NRRD", "Make a NIfTI file of it, as with SimpleITK.", rb"NRRD000"),
]
# These may be copies of a table beside them.
_CONTAINERS = [
    Unread("an Arrow or Feather file", "Save the table as Parquet.", rb"ARROW1\0"),
    Unread("an SQLite database", "Export a table as Parquet or CSV.", rb"SQLite format 3\0"),
    Unread(
        "a spreadsheet",
        "Save the sheet as CSV.",
        suffixes=(".xlsx", ".xlsm", ".xls", ".ods"),
        start=_ZIP + rb"|\xd0\xcf\x11\xe0",
    ),
    Unread(
        "a PyTorch file, and so a pickle",
        f"{_TRUST} with `torch.load`, {_SAVE}",
        _ZIP + rb".{26}[^/]*/data\.pkl",
        (".pt", ".pth", ".ckpt"),
        _ZIP + b"|" + _PICKLE,
    ),
    Unread(
        "a pickle",
        f"{_TRUST}, {_SAVE}",
        rb"\x80([\x04\x05]\x95|[\x02\x03][]}c(])",
        (".pkl", ".pickle", ".joblib"),
        rb"[^<]",
    ),
    Unread("a tar archive", f"{_UNPACK} For pictures, build image_archive.", rb".{257}ustar"),
    Unread("a zip archive", f"{_UNPACK} For pictures, build image_archive.", _ZIP),
    Unread("a 7-Zip or RAR archive", _UNPACK, rb"7z\xbc\xaf|Rar!\x1a"),
    Unread(
        "a compressed file of arrays",
        "Unpack it with `gunzip`.",
        rb"\x89HDF\r\n|CDF[\x01\x02]|\x93NUMPY|II[*+]\0|MM\0[*+]|MATLAB [57]\.",
    ),
]
_KNOWN += [one._replace(is_data=False) for one in _CONTAINERS]
_BY_NAME = {
    r"\.(tar\.\w+|tbz2?|txz)$": Unread("a compressed tar archive", _UNPACK, is_data=False),
    r"\.(fits?|nii|tiff?|nc4?|mat|h5|hdf5|npy)\.(bz2|xz|zst|z)$": Unread(
        "a compressed file of arrays", "Unpack it first.", is_data=False
    ),
}


def unread_format(path: Path) -> Unread | None:
    """Of a file that no format has a strong claim to."""
    start, ending = first_bytes(path, unzipped=True), suffix(path)
    for known in _KNOWN:
        patterns = (known.signature, known.start) if ending in known.suffixes else [known.signature]
        if any(re.match(pattern, start, re.DOTALL) for pattern in patterns):
            return known
    if ending == ".img" and (header := path.with_name(path.name.replace(".img", ".hdr"))) != path:
        return unread_format(header)
    return next((one for name, one in _BY_NAME.items() if re.search(name, path.name, re.I)), None)
