"""The links of a group, and where a path through soft and external ones ends."""

import os
import posixpath
from pathlib import Path
from typing import NamedTuple, TypeAlias

import h5py

from scitfds.formats.hdf5.files import get, open_file

_MAX_LINKS = 16  # as in HDF5
ObjectID: TypeAlias = h5py.h5g.GroupID | h5py.h5d.DatasetID | h5py.h5t.TypeID


class Link(NamedTuple):
    name: bytes
    kind: int
    address: int  # only of a hard link


def links_in(group: h5py.h5g.GroupID) -> list[Link]:
    """In h5py's order. Its own iterator searches the group again for each."""
    links: list[Link] = []
    made: dict[bytes, int] = {}

    def note(name: bytes, link: h5py.h5l.LinkInfo) -> None:
        links.append(Link(name, link.type, link.u))
        if link.corder_valid:
            made[name] = link.corder

    group.links.iterate(note, info=True)
    if made and group.get_create_plist().get_link_creation_order() & h5py.h5p.CRT_ORDER_TRACKED:
        links.sort(key=lambda link: made[link.name])
    return links


def opened(group: h5py.Group, name: bytes) -> h5py.HLObject:
    """`group[name]` in a file that is only read, in half the time."""
    return wrapped(h5py.h5o.open(group.id, name))


def wrapped(found: ObjectID) -> h5py.HLObject:
    if isinstance(found, h5py.h5d.DatasetID):
        return h5py.Dataset(found, readonly=True)
    return h5py.Group(found) if isinstance(found, h5py.h5g.GroupID) else h5py.Datatype(found)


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
