"""From files, folders and globs to a list of files of one kind."""

import dataclasses
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

import h5py

from scitfds.errors import SourceError, UsageError
from scitfds.formats import csv
from scitfds.formats import tfrecord as records
from scitfds.formats.discovery import find_files, natural_key
from scitfds.planning import names

HDF5, RECORDS, TEXT = "HDF5", "TFRecord", "CSV"
_NETCDF_3 = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".nxs", ".h5ad", ".nwb", ".mat")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
_TEXT_SUFFIXES = (".txt", ".dat", ".data")
_RECORDS_NAME = re.compile(r"\.tfrecords?(-[0-9]+-of-[0-9]+)?(\.gz)?$", re.IGNORECASE)
_OTHER_FORMATS = {
    _NETCDF_3: ("netCDF-3, which is not HDF5", "Rewrite it with `nccopy -k netCDF-4 IN OUT`."),
    (b"MATLAB 5",): ("a MATLAB file from before 7.3", "Save it again with the '-v7.3' option."),
    (b"\x0e\x03\x13\x01",): ("HDF4, not HDF5", "Rewrite it with `h4toh5`."),
    (b"version https://git-lfs",): ("a Git LFS pointer", "Fetch the file with `git lfs pull`."),
}
SYNTHETIC_NOTE = "SYNTHETIC.txt"


@dataclasses.dataclass(frozen=True)
class Files:
    """
    Attributes:
        passed_over: Files in the given folders that are of another kind.
    """

    kind: str
    root: Path
    paths: tuple[Path, ...]
    passed_over: tuple[Path, ...] = ()

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()


def find_sources(given: Sequence[str]) -> Files:
    matches = [Path(os.path.abspath(path)) for one in given for path in _expanded(one)]
    if not matches:
        raise UsageError("No source is given. Name a file, a folder or a glob.")
    if matches == sorted(matches):  # a shell's order, which has 10 before 2
        matches.sort(key=natural_key)
    kinds: dict[Path, str] = {}
    passed_over = []
    for match in matches:
        found, others = _in_folder(match) if match.is_dir() else ([match], [])
        kinds.update({path: kind_of(path) for path in found})
        passed_over += others
    # Two names for one file would give every example twice.
    paths = tuple({path.resolve(): path for path in reversed(kinds)}.values())[::-1]
    for path in paths:
        if kinds[path] != kinds[paths[0]]:
            cause = f"it is {kinds[path]}, but {paths[0]} is {kinds[paths[0]]}"
            raise SourceError(path, cause, "Convert one kind of file at a time.")
    root = os.path.commonpath([match if match.is_dir() else match.parent for match in matches])
    return Files(kinds[paths[0]], Path(root), paths, tuple(passed_over))


def as_word(path: str) -> str:
    """A path as an argument that cannot be taken for a flag."""
    return f"./{path}" if path.startswith("-") else path


def _expanded(given: str) -> list[str]:
    if "://" in given:
        raise SourceError(given, "sources must be local files", "Download or mount it first.")
    path = os.path.expanduser(given)
    found = [path] if os.path.lexists(path) else sorted(glob.glob(path, recursive=True))
    if not found:
        cause = "nothing matches it" if glob.has_magic(path) else "no such file or folder"
        raise SourceError(given, cause, "Check the path.")
    return found


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _in_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """The sources in a folder, and the other files. Built datasets in it are neither."""
    every = find_files(folder, ["*"])
    built = {path.parent for path in every if path.name == "dataset_info.json"} - {folder}
    every = [
        path
        for path in every
        if path.parent not in built
        and path.name != SYNTHETIC_NOTE
        and (path.is_file() or not path.exists())
    ]
    # A file with a telling suffix is taken even if it is damaged, so that it gets refused.
    for is_source in (
        lambda path: (
            _suffix(path) in _HDF5_SUFFIXES
            or h5py.is_hdf5(path)
            or _head(path).startswith(_NETCDF_3)
        ),
        lambda path: _suffix(path) in _TABLE_SUFFIXES,
        _is_records,
        lambda path: _suffix(path) in _TEXT_SUFFIXES,
    ):
        if found := dict.fromkeys(filter(is_source, every)):
            return list(found), [path for path in every if path not in found]
    held = names.listed(path.name for path in every) or "nothing"
    cause = f"it holds no HDF5, CSV or TFRecord files, but {held}"
    raise SourceError(folder, cause, "Check the path. For pictures, build image_archive.")


def _is_records(path: Path) -> bool:
    named = _RECORDS_NAME.search(path.name)
    return bool(named) or (path.is_file() and records.looks_like_tfrecord(path))


def _head(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(32)
    except OSError:
        return b""


def kind_of(path: Path) -> str:
    """By signature. The suffix only decides which error a damaged file gets."""
    if not path.is_file() or not os.access(path, os.R_OK):
        cause = "permission denied" if path.is_file() else "it is not a regular file"
        raise SourceError(path, cause, "Check the path, any link in it, and the permissions.")
    if h5py.is_hdf5(path):
        return HDF5
    head = _head(path)
    for signatures, (what, remedy) in _OTHER_FORMATS.items():
        if head.startswith(signatures):
            raise SourceError(path, f"it is {what}", remedy)
    if _is_records(path):
        return RECORDS
    named_hdf5 = path.suffix.lower() in _HDF5_SUFFIXES
    if (csv.looks_like_text(path) and (not named_hdf5 or _is_delimited(path))) or _suffix(
        path
    ) in _TABLE_SUFFIXES:
        return TEXT
    cause = "the file is empty" if not head else "not an HDF5, CSV or TFRecord file"
    raise SourceError(path, cause, "Check the path, or copy or download the file again.")


def _is_delimited(path: Path) -> bool:
    """Tells a table under an HDF5 suffix from an error page that a download saved there."""
    with open(path, "rb") as file:
        lines = file.read(1 << 16).splitlines()[:3]
    counts = ({line.count(mark) for line in lines} for mark in (b",", b";", b"\t"))
    return len(lines) > 2 and any(len(some) == 1 and some != {0} for some in counts)
