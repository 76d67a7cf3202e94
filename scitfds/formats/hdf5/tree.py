"""Lists what an HDF5 file holds, from its headers."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from h5py.h5d import DatasetID
from h5py.h5g import GroupID

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attribute, Attributes, attribute_as_json, text
from scitfds.formats.contents import MAX_DEPTH, Array, Contents, absolute
from scitfds.formats.describers import describe_each
from scitfds.formats.direct.boxes import grid_of
from scitfds.formats.direct.layouts import SMALL_BYTES, Contiguous, is_plain
from scitfds.formats.hdf5 import conventions, matlab, netcdf
from scitfds.formats.hdf5 import files as hdf5
from scitfds.formats.hdf5.checks import Backing, check_readable
from scitfds.formats.hdf5.elements import decoded, exact_layout, one_piece
from scitfds.formats.hdf5.links import Link, ObjectID, dead_end, links_in, wrapped
from scitfds.formats.hdf5.raw import Paths, plain_path
from scitfds.formats.marks import marks_in
from scitfds.formats.objects import mark_objects
from scitfds.formats.pandas.format import frames_in
from scitfds.formats.stamps import stamp_of
from scitfds.support.nests import KeyPath

# Groups that link to each other can make a small file unfold into billions of paths.
MAX_REPEATED_GROUPS = 20_000
# Listing these takes as long as opening a file many times, and their array may go unused.
_MOST_CHUNKS = 1 << 14
_LINKS_A_SHARE = 512
# Each header is met once, and takes HDF5 tens of times its stored size. The cache may still grow.
_CACHE_BYTES = 256 << 10
_MEND_THE_LINK = "Mend the link, or leave it out with --skip."

# An object's file, and its address there.
ObjectAddress = tuple[bytes, int]
_HARD = h5py.h5l.TYPE_HARD
_name = functools.lru_cache(maxsize=1024)(text)  # many groups have arrays of the same names


class _Place(NamedTuple):
    """Of a group."""

    key: bytes
    path: KeyPath
    way: tuple[ObjectAddress, ...]  # the groups that lead to it, and itself


def read_tree(contents: Contents, locate: bool) -> Contents:
    """Fills in `contents`, which only names its file so far.

    The layouts of small arrays are always noted: asking h5py again costs more than reading them.
    """
    path, walker = contents.path, _Walker(contents, locate)
    with _walking(path) as file:
        plain_path(file, walker.paths)  # so that its first array too can be taken as bare
        root = h5py.h5o.open(file.id, b"/")
        attributes = _attributes(root)
        contents.synthetic = hdf5.is_set(attributes.get(hdf5.SYNTHETIC_ATTRIBUTE))
        walker.visit_group(root, _Place(b"", (), (_identity(root),)), attributes)
        if walker.is_netcdf:
            contents.default_fills = netcdf.default_fills(contents)
        contents.frames = frames_in(path, file, walker.pandas_groups)
    contents.marks = marks_in(contents)
    mark_objects(contents)
    return contents


@contextlib.contextmanager
def _walking(path: Path) -> Iterator[h5py.File]:
    with hdf5.open_file(path) as file:
        try:
            cache = file.id.get_mdc_config()
            cache.set_initial_size, cache.initial_size, cache.min_size = 1, *[_CACHE_BYTES] * 2
            file.id.set_mdc_config(cache)
            yield file
        except (*hdf5.FAILURES, TypeError) as error:
            raise hdf5.unreadable(file, "the file", error) from error


def _walk_some(
    path: Path, locate: bool, place: _Place, struct: bool, links: Sequence[Link]
) -> "_Walker":
    walker = _Walker(Contents(path), locate)
    with _walking(path) as file:
        walker.visit_links(h5py.h5o.open(file.id, place.key or b"/"), place, struct, links)
    return walker


class _Walker:
    def __init__(self, contents: Contents, locate: bool) -> None:
        self.contents, self._locates = contents, locate
        self._chunks, self.paths, self._is_plain = 0, Paths(), is_plain.get()
        self.pandas_groups: list[KeyPath] = []
        self.is_netcdf = False
        self._groups: set[ObjectAddress] = set()
        self._repeats = 0
        self._dimensions: dict[ObjectAddress, str] = {}

    @property
    def problems(self) -> dict[KeyPath, SourceError]:
        return self.contents.problems

    def visit_group(self, group: GroupID, place: _Place, attributes: Attributes) -> None:
        path, (*above, identity) = place.path, place.way
        file = self.contents.path
        if identity in above:
            target = absolute(path[: above.index(identity)])
            return self._refuse(path, f"leads back to '{target}', which makes a link cycle")
        if len(path) > MAX_DEPTH:
            cause = f"its groups are nested deeper than {MAX_DEPTH}"
            raise SourceError(file, cause, "Copy the arrays into a flatter file.")
        self._note_groups({identity})
        if attributes:
            if text(attributes.get("CLASS")) == "TINDEX":
                return
            if "pandas_type" in attributes:
                return self.pandas_groups.append(path)
            self.is_netcdf = self.is_netcdf or netcdf.is_marked(attributes)
            self._note_attributes(path, attributes)
        links, struct = links_in(group), "MATLAB_class" in attributes
        if len(links) > _LINKS_A_SHARE and _are_apart(links):
            self._visit_on_all_cores(group, place, struct, links)
        else:
            self.visit_links(group, place, struct, links)

    def visit_links(
        self, group: GroupID, place: _Place, struct: bool, links: Sequence[Link]
    ) -> None:
        siblings: dict[ObjectAddress, str] = {}
        # Hard links first, so that a soft link is the one taken for a second name.
        for name, kind, address in sorted(links, key=lambda link: link.kind != _HARD):
            key, below = place.key + b"/" + name, (*place.path, _name(name))
            node = None if below[-1] in matlab.HIDDEN else self._follow(group, name, kind, below)
            if node is None:
                continue
            is_told = kind == _HARD and not self._is_plain
            identity = (place.way[-1][0], address) if is_told else _identity(node)
            if isinstance(node, DatasetID):
                if struct or self._is_plain or not self._add_if_bare(node, key, below, identity):
                    self._visit_array(wrapped(node), key, below, identity, struct)
            elif isinstance(node, GroupID):
                if (first := siblings.setdefault(identity, below[-1])) == below[-1]:
                    inside = _Place(key, below, (*place.way, identity))
                    self.visit_group(node, inside, _attributes(node))
                else:
                    self.contents.skipped[below] = f"it is another name for '{first}'"

    def _visit_on_all_cores(
        self, group: GroupID, place: _Place, struct: bool, links: Sequence[Link]
    ) -> None:
        step = _LINKS_A_SHARE
        self.visit_links(group, place, struct, links[:step])
        # Each share would search the file for the names of dimensions again, and list its chunks.
        if self._dimensions or self._chunks:
            return self.visit_links(group, place, struct, links[step:])
        walk = functools.partial(_walk_some, self.contents.path, self._locates, place, struct)
        shares = [links[first : first + step] for first in range(step, len(links), step)]
        for other in describe_each(walk, shares):
            self.contents.extend(other.contents)
            self.pandas_groups += other.pandas_groups
            self.is_netcdf |= other.is_netcdf
            self._repeats += other._repeats
            self._note_groups(other._groups)

    def _note_groups(self, groups: set[ObjectAddress]) -> None:
        self._repeats += len(groups & self._groups)
        self._groups |= groups
        if self._repeats > MAX_REPEATED_GROUPS:
            cause = f"its links lead to the same groups over {MAX_REPEATED_GROUPS:,} times"
            raise SourceError(
                self.contents.path, cause, "Copy the arrays into a file without them."
            )

    def _follow(self, group: GroupID, name: bytes, kind: int, path: KeyPath) -> ObjectID | None:
        try:
            node = h5py.h5o.open(group, name)
        except (KeyError, OSError, RuntimeError) as error:
            if kind == _HARD:
                raise
            self._note_broken(wrapped(group), name, error, path)
            return None
        if kind != _HARD:
            self._note_linked([Path(wrapped(node).file.filename)])
        return node

    def _note_broken(self, group: h5py.Group, name: bytes, error: Exception, path: KeyPath) -> None:
        target = group.id.links.get_val(name)
        if "too many links" in str(error):
            return self._refuse(path, "is part of a link cycle")
        try:
            gone = dead_end(group, name.decode(errors="surrogateescape"))
        except SourceError as fault:  # its target is there, but cannot be read
            self.contents.problems[path] = fault
            return
        if isinstance(target, tuple):
            file, key = map(text, target)
            self._refuse(path, f"is a broken external link to '{key}' in {file}: {gone} is gone")
        elif "external" in str(error) or "unable to open file" in str(error):
            cause = f"leads to '{text(target)}', through a broken external link: {gone} is gone"
            self._refuse(path, cause)
        else:
            reason = f"it is a soft link to '{text(target)}', which is not there"
            self.contents.skipped[path] = reason

    def _refuse(self, path: KeyPath, cause: str) -> None:
        self.contents.refuse(path, cause, _MEND_THE_LINK)

    def _note_linked(self, files: list[Path]) -> None:
        others = (file.absolute() for file in files if not file.samefile(self.contents.path))
        self.contents.linked.update({file: stamp_of(file) for file in others})

    def _note_attributes(self, path: KeyPath, attributes: Attributes) -> None:
        if not attributes:
            return
        if kept := conventions.users_attributes(attributes):
            self.contents.attributes[path] = kept
        self.contents.lost_attributes += (
            (path, k) for k, v in kept.items() if not _has_json_form(v)
        )

    def _add_if_bare(
        self, dataset: DatasetID, key: bytes, path: KeyPath, identity: ObjectAddress
    ) -> bool:
        """`_visit_array` for one that lies in one piece and has no attributes, in few calls."""
        if not (file := self.paths.get(identity[0])) or path[-1].startswith(netcdf.RENAMED):
            return False
        if _has_attributes(dataset):
            return False
        stored = dataset.get_type().encode()
        if piece := one_piece(dataset, stored, file):
            self._add(Array(key, path, path, identity, piece.shape, decoded(stored)[1]), piece)
        return bool(piece)

    def _add(self, array: Array, piece: Contiguous | None) -> None:
        self.contents.add(array)
        if piece and (self._locates or array.nbytes <= SMALL_BYTES):
            self.contents.layouts[array.key] = piece

    def _visit_array(
        self,
        dataset: h5py.Dataset,
        key: bytes,
        path: KeyPath,
        identity: ObjectAddress,
        struct: bool,
    ) -> None:
        attributes = hdf5.attributes_of(dataset)
        self.is_netcdf = self.is_netcdf or (bool(attributes) and netcdf.is_marked(attributes))
        if attributes and text(attributes.get("NAME")).startswith(netcdf.DIMENSION_ONLY):
            return
        path = (*path[:-1], path[-1].removeprefix(netcdf.RENAMED))
        self._note_attributes(path, attributes)
        try:
            stored = dataset.id.get_type().encode()
            piece = one_piece(dataset.id, stored, plain_path(dataset, self.paths))
            backing = Backing() if piece else check_readable(dataset)
        except SourceError as error:
            self.contents.problems[path] = error
            return
        if dataset.shape is None:
            self.contents.skipped[path] = "it holds no values"
            return
        if backing.files:
            self._note_linked(backing.files)
        if backing.attributes:
            self.contents.pieces[path] = backing.attributes
        if backing.gaps:
            self.contents.gaps[path] = backing.gaps
        elements, chunks = decoded(stored)[1], None if piece else dataset.chunks
        array = Array(key, path, path, identity, dataset.shape, elements, chunks)
        if (struct or "MATLAB_class" in attributes) and (name := matlab.class_of(dataset)):
            shape, elements = matlab.describe(dataset, name)
            chunks = array.chunks[::-1] if array.chunks and name != "char" else None
            array = replace(array, shape=shape, elements=elements, chunks=chunks, column_major=True)
        elif attributes or array.chunks:  # any other has no named or growing axes
            array = self._with_axes(array, dataset, attributes)
        self._add(array, None if array.column_major else piece)
        if self._locates and not (piece or array.column_major) and self._is_worth_locating(array):
            with contextlib.suppress(*hdf5.FAILURES):  # for whoever reads it to report
                self.contents.layouts[key] = exact_layout(dataset, self.paths)

    def _is_worth_locating(self, array: Array) -> bool:
        count = math.prod(grid_of(array.shape, array.chunks)) if array.chunks else 0
        self._chunks += count if (fits := self._chunks + count <= _MOST_CHUNKS) else 0
        return fits

    def _with_axes(self, array: Array, dataset: h5py.Dataset, attributes: Attributes) -> Array:
        is_scale = text(attributes.get("CLASS")) == "DIMENSION_SCALE"
        dims = self._dims(dataset, attributes.get("DIMENSION_LIST"))
        if is_scale and not dims and array.ndim:
            dims = (array.path[-1], *[""] * (array.ndim - 1))
        growing = enumerate(dataset.maxshape) if array.chunks else ()
        unlimited = tuple(axis for axis, most in growing if most is None)
        array = replace(array, dims=dims, unlimited=unlimited, is_coordinate=is_scale)
        return _with_labels(array, attributes.get("DIMENSION_LABELS"))

    def _dims(self, dataset: h5py.Dataset, scales: Attribute) -> tuple[str, ...]:
        """The names of the dimension scales on each axis."""
        if not isinstance(scales, np.ndarray):
            return ()
        try:
            found = [dataset.file[axis[0]] if len(axis) else None for axis in scales]
        except (TypeError, ValueError, KeyError, IndexError):  # copied from another file
            return ()
        names = tuple("" if scale is None else self._dimension_name(scale) for scale in found)
        return names if len(names) == dataset.ndim else ()

    def _dimension_name(self, scale: h5py.Dataset) -> str:
        # HDF5 searches the whole file for the name behind a reference.
        identity = _identity(scale.id)
        if identity not in self._dimensions:
            self._dimensions[identity] = text(scale.name).rpartition("/")[2]
        return self._dimensions[identity]


def _are_apart(links: Sequence[Link]) -> bool:
    """Whether none can be another name for a sibling."""
    return len({link.address for link in links if link.kind == _HARD}) == len(links)


def _with_labels(array: Array, stored: Attribute) -> Array:
    """Labels name the axes that no dimension scale does."""
    labels = [text(label) for label in stored.flat] if isinstance(stored, np.ndarray) else []
    if len(labels) != array.ndim or not any(labels):
        return array
    dims = tuple(array.dimension(axis) or label for axis, label in enumerate(labels))
    return replace(array, dims=dims, labels=frozenset(dims).difference(array.dims))


def _has_json_form(value: Attribute) -> bool:
    is_number = isinstance(value, np.ndarray | np.generic) and value.dtype.char in "?bhilBHILefd"
    return is_number or attribute_as_json(value) is not None


def _has_attributes(node: ObjectID) -> bool:
    try:
        return bool(h5py.h5a.get_num_attrs(node))
    except RuntimeError:  # for `attributes_of` to report
        return True


def _attributes(node: ObjectID) -> Attributes:
    return hdf5.attributes_of(wrapped(node)) if _has_attributes(node) else {}


def _identity(node: ObjectID) -> ObjectAddress:
    return h5py.h5f.get_name(node), h5py.h5g.get_objinfo(node).objno[0]
