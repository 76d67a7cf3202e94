"""The formats that `inspect` and `convert` know, and which one a file has."""

import os
from collections.abc import Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats.base import Claim, Format, FormatOptions, first_bytes
from scitfds.formats.csv.format import Csv
from scitfds.formats.hdf5.format import Hdf5
from scitfds.formats.tfrecord.format import TfRecord

FORMATS: list[Format] = [Hdf5(), Csv(), TfRecord()]


def all_options() -> list[FormatOptions[object]]:
    return [format.options for format in FORMATS if format.options]


def all_names() -> str:
    return f"{', '.join(format.name for format in FORMATS[:-1])} or {FORMATS[-1].name}"


def format_of(path: Path) -> Format:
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
    """Of the files in a folder, those of the one format with the best claim."""
    for claim in (Claim.STRONG, Claim.WEAK):
        for format in FORMATS:
            if found := [path for path in paths if format.claim_in_folder(path) is claim]:
                return found
    return []
