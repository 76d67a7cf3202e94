"""Where a path through soft and external links ends, if it leads nowhere."""

import os
import posixpath
from pathlib import Path

import h5py

from scitfds.formats.hdf5.files import get, open_file

_MAX_LINKS = 16  # as in HDF5


def dead_end(group: h5py.Group, key: str, _followed: int = 0) -> str:
    """Words for the file or object whose absence HDF5 reports only as that of `key`.

    One that is there, but cannot be read, is refused in the name of its own file.
    """
    parent = group["/"] if key.startswith("/") else group
    name, _, rest = key.lstrip("/").partition("/")
    link = parent.get(name, getlink=True) if name and _followed < _MAX_LINKS else None
    if isinstance(link, h5py.HardLink) and isinstance(child := get(parent, name), h5py.Group):
        return dead_end(child, rest.lstrip("/"), _followed)
    if isinstance(link, h5py.SoftLink):
        return dead_end(parent, posixpath.join(link.path, rest), _followed + 1)
    if not isinstance(link, h5py.ExternalLink):
        return f"'{posixpath.join(parent.name, key).rstrip('/')}' in {parent.file.filename}"
    if (target := find_file(parent.file, link.filename, prefixes("HDF5_EXT_PREFIX"))) is None:
        return link.filename
    with open_file(target) as other:
        return dead_end(other, posixpath.join(link.path, rest), _followed + 1)


def prefixes(variable: str) -> list[str]:
    return os.environ.get(variable, "").split(":")


def find_file(holder: h5py.File, name: str, first: list[str]) -> Path | None:
    """The search of HDF5's `H5F_prefix_open_file`. Only an absolute name loses its folders."""
    master, candidates = holder.filename, []
    if os.path.isabs(name):
        candidates, name = [name], os.path.basename(name)
    folders = [*filter(None, first), os.path.dirname(master), os.curdir]
    folders.append(os.path.dirname(os.path.realpath(master)))
    candidates += [os.path.join(folder, name) for folder in folders]
    return next(map(Path, filter(os.path.isfile, candidates)), None)
