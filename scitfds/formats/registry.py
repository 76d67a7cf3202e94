"""The formats that `inspect` and `convert` know, and which one a file has."""

import os
from collections.abc import Sequence
from pathlib import Path

from scitfds.errors import SourceError, reading
from scitfds.formats import rivals
from scitfds.formats.base import Claim, FolderFormat, Format, FormatOptions, first_bytes, suffix
from scitfds.formats.csv.format import Csv
from scitfds.formats.hdf5.format import SIGNATURE as HDF5_SIGNATURE
from scitfds.formats.hdf5.format import Hdf5
from scitfds.formats.libraries.known import MATLAB_5, NETCDF_3, OF_IMAGES, PICTURES
from scitfds.formats.npy.format import MAGIC as NPY_SIGNATURE
from scitfds.formats.npy.format import Npy
from scitfds.formats.parquet.format import Parquet
from scitfds.formats.tfrecord.format import TfRecord
from scitfds.formats.unread import Unread, unread_format
from scitfds.formats.zarr.documents import is_store
from scitfds.formats.zarr.format import Zarr, ZippedZarr

_HDF5, _CSV, _ZARR, _ZIPPED_ZARR = Hdf5(), Csv(), Zarr(), ZippedZarr()
_PARQUET, _NPY = Parquet(), Npy()
# In a folder, these come after the others, since they are as often previews or copies of the data.
_LATER: list[Format] = [*OF_IMAGES, _ZIPPED_ZARR]
FORMATS: list[Format] = [_HDF5, _CSV, TfRecord(), _PARQUET, _NPY, _ZARR, NETCDF_3, MATLAB_5]
FORMATS += _LATER
_IMAGES_BY_SUFFIX = {ending: format for format in OF_IMAGES for ending in format.suffixes}
# In a folder, no other format is asked about such a file, since each would open it.
_BY_SUFFIX: dict[str, Format] = {".npy": _NPY, ".npz": _NPY, ".parquet": _PARQUET}
_SIGNED: list[tuple[bytes, Format]] = [(HDF5_SIGNATURE, _HDF5), (NPY_SIGNATURE, _NPY)]
# An archive often has both versions of netCDF, or of MATLAB.
OF_ONE_FAMILY = {_HDF5, NETCDF_3, MATLAB_5}
# A format, and the files that it takes.
Claimed = tuple[Format | None, list[Path]]


def all_options() -> list[FormatOptions[object]]:
    return [format.options for format in FORMATS if format.options]


def all_names() -> str:
    return f"{', '.join(format.name for format in FORMATS[:-1])} or {FORMATS[-1].name}"


def format_of(path: Path) -> Format:
    if not (is_file := path.is_file()) and is_store(path):
        return _ZARR
    if not is_file or not os.access(path, os.R_OK):
        cause = "permission denied" if is_file else "it is not a regular file"
        raise SourceError(path, cause, "Check the path, any link in it, and the permissions.")
    # Most files are what their suffix says, and it takes long to tell whether one is text.
    if image := _image_format(path):
        return image
    if (start := first_bytes(path)).startswith(b"version https://git-lfs"):
        raise SourceError(path, "it is a Git LFS pointer", "Fetch the file with `git lfs pull`.")
    if signed := next((format for first, format in _SIGNED if start.startswith(first)), None):
        return signed
    claims: dict[Format, Claim] = {}
    for format in sorted(FORMATS, key=lambda one: one is _CSV):
        with reading(path):
            claims[format] = format.claim(path)
        if claims[format] is Claim.STRONG:
            return format
    weak = _IMAGES_BY_SUFFIX.get(suffix(path)) or next(filter(claims.get, FORMATS), None)
    if known := unread_format(path):
        raise known.refusal(path)
    if weak:
        return weak
    cause = f"not an {all_names()} file" if start else "the file is empty"
    raise SourceError(path, cause, "Check the path, or copy or download the file again.")


def _image_format(path: Path) -> Format | None:
    """If its suffix and its first bytes agree."""
    format = _IMAGES_BY_SUFFIX.get(suffix(path))
    return format if format and format.claim(path) is Claim.STRONG else None


def sources_in(folder: Path, paths: Sequence[Path]) -> list[Path]:
    """Of the files and stores in a folder, those of one format, as its own library picks them."""
    below = {path: path.relative_to(folder) for path in paths}
    finished = [path for path in paths if not is_unfinished(below[path])]
    for format in (format for format in FORMATS if isinstance(format, FolderFormat)):
        seen = [path for path in finished if not format.ignores(below[path])]
        if len(seen) < len(finished) and (best := _best_claimed(seen))[0] is format:
            return best[1]
    return _best_claimed(finished)[1]


def is_unfinished(path: Path) -> bool:
    """Spark and Hadoop leave the output of failed and repeated tasks in this folder."""
    return "_temporary" in path.parts


def _best_claimed(paths: Sequence[Path]) -> Claimed:
    """A file of a format that is not read may be among them, so that it gets refused by name."""
    others = [path for path in paths if not _image_format(path)]
    format, first = _best_among([one for one in FORMATS if one not in _LATER], others)
    kind, later = _best_among(_LATER, paths)
    later = rivals.without_gzipped_copies(later)
    if kind in (None, PICTURES) and format in (None, _CSV):
        unread = {path: known for path in others if (known := _unread(path))}
        scans = [path for path, known in unread.items() if known.is_data]
        if len(scans) > len(later):
            kind, later = None, scans
        elif unread and not later and rivals.are_notes(first):
            return None, [max(unread, key=lambda path: rivals.total_bytes([path]))]
    if not (first and later):
        return (format, first) if first else (kind, later)
    if format is not _CSV:
        wins = kind is not PICTURES and rivals.outweigh(later, first)
    elif kind in (None, PICTURES):
        wins = rivals.are_notes(first) or rivals.are_labelled_by(later, first)
    else:
        wins = len(later) > len(first) or rivals.total_bytes(later) > rivals.total_bytes(first)
    return (kind, later) if wins else (format, first)


def _unread(path: Path) -> Unread | None:
    return None if suffix(path) in (".csv", *PICTURES.suffixes) else unread_format(path)


def _best_among(formats: Sequence[Format], paths: Sequence[Path]) -> Claimed:
    """Of the formats with only a weak claim, the one with the most bytes wins."""
    weak, owners = [], [(path, _BY_SUFFIX.get(path.suffix.lower())) for path in paths]
    for format in formats:
        asked = (path for path, owner in owners if owner in (None, format))
        claims = [(path, _claim_in_folder(format, path)) for path in asked]
        if strong := [path for path, claim in claims if claim is Claim.STRONG]:
            return format, strong
        if claimed := [path for path, claim in claims if claim]:
            weak.append((format, claimed))
    if len(weak) == 1:
        return weak[0]
    return max(weak, key=lambda pair: rivals.total_bytes(pair[1]), default=(None, []))


def _claim_in_folder(format: Format, path: Path) -> Claim:
    with reading(path):
        return format.claim_in_folder(path)
