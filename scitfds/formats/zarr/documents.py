"""The files that make a folder a Zarr group or array. Finding them needs no zarr library."""

import os
from pathlib import Path

# In the order in which the zarr library prefers them.
DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
REPLACE_IT = "Copy or download the store again, with its hidden files."


def document_in(folder: Path) -> Path | None:
    """The file that describes a group or an array, if `folder` is one."""
    return next((folder / name for name in DOCUMENTS if os.path.lexists(folder / name)), None)


def is_store(path: Path) -> bool:
    return path.is_dir() and document_in(path) is not None
