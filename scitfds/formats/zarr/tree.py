"""Lists what a Zarr store holds, from the metadata in each of its folders."""

import base64
import contextlib
import dataclasses
import functools
import json
import math
import struct
from collections.abc import Mapping
from pathlib import Path

import zarr

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attribute, Attributes
from scitfds.formats.contents import MAX_DEPTH, TEXT, UNNAMED, Array, Contents, Element, absolute
from scitfds.formats.elements import elements_in
from scitfds.formats.marks import marks_in
from scitfds.formats.objects import mark_objects
from scitfds.formats.stamps import Stamp
from scitfds.formats.zarr.documents import REPLACE_IT
from scitfds.formats.zarr.folders import Folders, ZippedFolders
from scitfds.formats.zarr.gaps import Listing, list_chunks
from scitfds.formats.zarr.reader import open_array, open_reader, read_json
from scitfds.support.console import format_bytes
from scitfds.support.nests import KeyPath
from scitfds.support.types import Json

# A chunk is decoded whole.
MAX_CHUNK_BYTES = 2 << 30
_DIMENSIONS = "_ARRAY_DIMENSIONS"
_FILL = "_FillValue"


def read_tree(root: Path) -> Contents:
    """Consolidated metadata is not used: it may be older than the arrays."""
    contents, listings = Contents(root), dict[KeyPath, Listing]()
    folders = Folders() if root.is_dir() else ZippedFolders(contents.stamps[0])
    _visit(contents, folders, (), {}, listings)
    files = {key: listing.files for key, listing in listings.items()}
    _, sizes, times = zip(Stamp(root, 0, 0), *(one.stamp for one in listings.values()), strict=True)
    contents.open = functools.partial(open_reader, files)
    if root.is_dir():
        contents.stamps = (Stamp(root, sum(sizes), max(times)),)
    contents.marks = marks_in(contents)
    mark_objects(contents)
    return contents


def _visit(
    contents: Contents,
    folders: Folders,
    key: KeyPath,
    groups: dict[Path, KeyPath],
    listings: dict[KeyPath, Listing],
) -> None:
    folder, path = contents.path.joinpath(*key), key or UNNAMED
    if len(key) > MAX_DEPTH:
        cause = f"its groups are nested deeper than {MAX_DEPTH}"
        raise SourceError(contents.path, cause, "Copy the arrays into a flatter store.")
    if (file := folders.document_in(folder)) is None:
        contents.skipped[key] = "it is a folder with no Zarr metadata"
        return
    try:
        stamp, document = folders.stamp(file), read_json(folders, file)
        attributes = _attributes(folders, file, document)
        if file.name == ".zarray" or document.get("node_type") == "array":
            return _add_array(contents, folders, key, stamp, attributes, listings)
        below = folders.subfolders(folder)
    except (SourceError, OSError) as error:
        unread = SourceError(folder, f"it cannot be read ({error})", REPLACE_IT)
        contents.problems[path] = error if isinstance(error, SourceError) else unread
        if key:
            return
        raise contents.problems[path] from error
    if (first := groups.setdefault(folder.resolve(), key)) != key:
        contents.skipped[key] = f"it is another name for '{absolute(first)}'"
        return
    contents.attributes.update({key: attributes} if attributes else {})
    for name in below:
        _visit(contents, folders, (*key, name), groups, listings)


def _attributes(folders: Folders, file: Path, document: Mapping[str, Json]) -> Attributes:
    apart = file.with_name(".zattrs")
    is_apart = file.name != "zarr.json" and folders.has(apart)
    found = read_json(folders, apart) if is_apart else document.get("attributes") or {}
    if not isinstance(found, dict):
        raise SourceError(file, "its attributes are no JSON object", REPLACE_IT)
    return {name: _attribute(value) for name, value in found.items()}


def _attribute(value: Attribute | dict[str, Json]) -> Attribute:
    holds_more = isinstance(value, list) and any(isinstance(v, list | dict) for v in value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) or holds_more else value


def _add_array(
    contents: Contents,
    folders: Folders,
    key: KeyPath,
    document: Stamp,
    attributes: Attributes,
    listings: dict[KeyPath, Listing],
) -> None:
    folder, path = contents.path.joinpath(*key), key or UNNAMED
    if attributes.get("encoding-type") == "null":  # AnnData's None, which would read as False
        contents.skipped[path] = "it holds no values"
        return
    stored = open_array(folders, folder)
    try:
        listings[key] = list_chunks(folders, folder, document, stored)
    except (ValueError, OverflowError, ZeroDivisionError, NotImplementedError) as error:
        cause = f"its chunks are damaged, or lie on no regular grid ({error})"
        raise SourceError(folder, cause, REPLACE_IT) from error
    shape, chunks, dtype = stored.shape, stored.chunks, stored.dtype
    if math.prod(chunks) * dtype.itemsize > MAX_CHUNK_BYTES:
        cause = f"has chunks past the limit of {format_bytes(MAX_CHUNK_BYTES)}"
        return contents.refuse(path, cause, "Save it in smaller ones, or leave it out with --skip.")
    missing, count, *_ = listings[key]
    if missing:
        contents.gaps[path] = [
            f"{contents.path}: {missing:,} of the {count:,} chunks of '{absolute(path)}' were "
            "never written, so they hold fill values. Zarr also omits chunks of only those."
        ]
    _restore_fill_value(stored, attributes)
    names = attributes.pop(_DIMENSIONS, None)
    names = getattr(stored.metadata, "dimension_names", None) or names
    dims = tuple(str(name or "") for name in names) if isinstance(names, list | tuple) else ()
    dims = dims if len(dims) == len(shape) else ()
    contents.attributes.update({path: attributes} if attributes else {})
    # Of objects, zarr opens only strings.
    elements = (Element((), TEXT),) if dtype.kind in "OT" else elements_in(dtype)
    is_coordinate = dims[:1] == path[-1:]
    chunks = tuple(max(1, length) for length in chunks) or None
    array = Array(key, path, path, folder.resolve(), shape, elements, chunks, dims)
    contents.add(dataclasses.replace(array, is_coordinate=is_coordinate))


def _restore_fill_value(stored: zarr.Array, attributes: Attributes) -> None:
    """xarray's `_FillValue`, as netCDF has it. Without xarray, a `fill_value` masks nothing."""
    if stored.metadata.zarr_format == 2:
        if _DIMENSIONS in attributes and stored.fill_value is not None:
            attributes[_FILL] = stored.fill_value
    elif isinstance(coded := attributes.get(_FILL), str) and stored.dtype.kind == "f":
        with contextlib.suppress(ValueError, struct.error):  # another writer's "NaN"
            (attributes[_FILL],) = struct.unpack("<d", base64.b64decode(coded, validate=True))
