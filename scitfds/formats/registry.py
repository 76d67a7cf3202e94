"""The formats that `inspect` and `convert` know, and which one a file has."""

import os
from collections.abc import Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats.base import Claim, Format, FormatOptions, first_bytes
from scitfds.formats.csv.format import Csv
from scitfds.formats.hdf5.format import Hdf5
from scitfds.formats.npy.format import Npy
from scitfds.formats.parquet.format import Parquet
from scitfds.formats.tfrecord.format import TfRecord
from scitfds.formats.zarr.format import Zarr, is_store
from scitfds.storage.manifest import size_and_mtime

_ZARR = Zarr()
FORMATS: list[Format] = [Hdf5(), Csv(), TfRecord(), Parquet(), Npy(), _ZARR]


def all_options() -> list[FormatOptions[object]]:
    return [format.options for format in FORMATS if format.options]


def all_names() -> str:
    return f"{', '.join(format.name for format in FORMATS[:-1])} or {FORMATS[-1].name}"


def format_of(path: Path) -> Format:
    if is_store(path):
        return _ZARR
    if not path.is_file() or not os.access(path, os.R_OK):
        cause = "permission denied" if path.is_file() else "it is not a regular file"
        raise SourceError(path, cause, "Check the path, any link in it, and the permissions.")
    if first_bytes(path).startswith(b"version https://git-lfs"):
        raise SourceError(path, "it is a Git LFS pointer", "Fetch the file with `git lfs pull`.")
    weak = None
    for format in FORMATS:
        claim = format.claim(path)
        if claim is Claim.STRONG:
            return format
        weak = weak or (format if claim else None)
    if weak:
        return weak
    cause = f"not an {all_names()} file" if first_bytes(path) else "the file is empty"
    raise SourceError(path, cause, "Check the path, or copy or download the file again.")


def sources_among(paths: Sequence[Path]) -> list[Path]:
    """Of the files and stores in a folder, those of the one format with the best claim.

    Of the formats with only a weak claim, the one with the most bytes wins.
    """
    weak = []
    for format in FORMATS:
        claims = {path: format.claim_in_folder(path) for path in paths}
        if strong := [path for path in paths if claims[path] is Claim.STRONG]:
            return strong
        weak.append([path for path in paths if claims[path]])
    return max(filter(None, weak), key=_total_bytes, default=[])


def _total_bytes(paths: Sequence[Path]) -> int:
    return sum(size_and_mtime(path)[0] for path in paths if path.exists())
