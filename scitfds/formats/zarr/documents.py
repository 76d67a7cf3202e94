"""The files that make a folder a Zarr group or array. Finding them needs no zarr library."""

import os
import zipfile
from pathlib import Path

# In the order in which the zarr library prefers them.
DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
REPLACE_IT = "Copy or download the store again, with its hidden files."


def document_in(folder: Path) -> Path | None:
    """The file that describes a group or an array, if `folder` is one."""
    return next((folder / name for name in DOCUMENTS if os.path.lexists(folder / name)), None)


def is_store(path: Path) -> bool:
    return path.is_dir() and document_in(path) is not None


def store_in_zip(archive: zipfile.ZipFile) -> str:
    """What the names in its store start with. Raises `LookupError` unless it holds just one."""
    places = (name.rpartition("/") for name in archive.namelist())
    folders = [above + slash for above, slash, name in places if name in DOCUMENTS]
    root = min(folders, key=len, default=None)
    if root is None or not all(folder.startswith(root) for folder in folders):
        raise LookupError(archive.filename)
    return root
