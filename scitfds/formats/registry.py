"""The formats that `inspect` and `convert` know, and which one a file has."""

import os
from collections.abc import Sequence
from pathlib import Path

from scitfds.errors import SourceError, reading
from scitfds.formats.base import Claim, FolderFormat, Format, FormatOptions, first_bytes
from scitfds.formats.csv.format import Csv
from scitfds.formats.hdf5.format import Hdf5
from scitfds.formats.libraries.known import OF_IMAGES
from scitfds.formats.npy.format import Npy
from scitfds.formats.parquet.format import Parquet
from scitfds.formats.tfrecord.format import TfRecord
from scitfds.formats.zarr.documents import is_store
from scitfds.formats.zarr.format import Zarr
from scitfds.storage.manifest import size_and_mtime

_CSV, _ZARR = Csv(), Zarr()
FORMATS: list[Format] = [Hdf5(), _CSV, TfRecord(), Parquet(), Npy(), _ZARR, *OF_IMAGES]
# A format, and the files that it takes.
Claimed = tuple[Format | None, list[Path]]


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
        with reading(path):
            claim = format.claim(path)
        if claim is Claim.STRONG:
            return format
        weak = weak or (format if claim else None)
    if weak:
        return weak
    cause = f"not an {all_names()} file" if first_bytes(path) else "the file is empty"
    raise SourceError(path, cause, "Check the path, or copy or download the file again.")


def sources_in(folder: Path, paths: Sequence[Path]) -> list[Path]:
    """Of the files and stores in a folder, those of one format, as its own library picks them."""
    finished = [path for path in paths if not is_unfinished(path.relative_to(folder))]
    for format in (format for format in FORMATS if isinstance(format, FolderFormat)):
        seen = [path for path in finished if not format.ignores(path.relative_to(folder))]
        if len(seen) < len(finished) and (best := _best_claimed(seen))[0] is format:
            return best[1]
    return _best_claimed(finished)[1]


def is_unfinished(path: Path) -> bool:
    """Spark and Hadoop leave the output of failed and repeated tasks in this folder."""
    return "_temporary" in path.parts


def _best_claimed(paths: Sequence[Path]) -> Claimed:
    """Images may be the data, with a table of labels, or previews of the data."""
    other = _best_among([format for format in FORMATS if format not in OF_IMAGES], paths)
    images = _best_among(OF_IMAGES, paths)
    if not (images[1] and other[1]):
        return images if images[1] else other
    are_more = len(images[1]) > len(other[1]), _total_bytes(images[1]) > _total_bytes(other[1])
    return images if (any if other[0] is _CSV else all)(are_more) else other


def _best_among(formats: Sequence[Format], paths: Sequence[Path]) -> Claimed:
    """Of the formats with only a weak claim, the one with the most bytes wins."""
    weak = []
    for format in formats:
        claims = {path: _claim_in_folder(format, path) for path in paths}
        if strong := [path for path in paths if claims[path] is Claim.STRONG]:
            return format, strong
        if claimed := [path for path in paths if claims[path]]:
            weak.append((format, claimed))
    return max(weak, key=lambda pair: _total_bytes(pair[1]), default=(None, []))


def _claim_in_folder(format: Format, path: Path) -> Claim:
    with reading(path):
        return format.claim_in_folder(path)


def _total_bytes(paths: Sequence[Path]) -> int:
    return sum(size_and_mtime(path)[0] for path in paths if path.exists())
