""".npy and .npz files as a `Format`."""

import dataclasses
import functools
import io
import struct
import tokenize
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from scitfds.errors import SourceError, reading
from scitfds.formats import archives
from scitfds.formats.attributes import text
from scitfds.formats.base import Claim, first_bytes
from scitfds.formats.contents import MAX_DEPTH, REPLACE_IT, UNNAMED, Array, Contents
from scitfds.formats.describers import describe_each
from scitfds.formats.direct.layouts import Contiguous
from scitfds.formats.elements import elements_in
from scitfds.formats.npy.extents import Extent
from scitfds.formats.npy.reader import NpyArray, chunks_of, open_reader
from scitfds.formats.objects import mark_objects
from scitfds.support.nests import KeyPath
from scitfds.support.types import Json

MAX_HEADER_BYTES = 1 << 18
MAGIC = np.lib.format.MAGIC_PREFIX
# By version: how the header's length is stored, and its encoding.
_HEADERS = {(1, 0): ("<H", "latin-1"), (2, 0): ("<I", "latin-1"), (3, 0): ("<I", "utf-8")}
_PARSING = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, tokenize.TokenError)
# A zip member's own header, which ends with the lengths of its name and its extra field.
_LOCAL_HEADER = struct.Struct("<26xHH")
_SPARSE_FORMATS = ("csr", "csc", "bsr", "dia", "coo")
_elements = functools.lru_cache(maxsize=64)(elements_in)


class Npy:
    name = "NumPy"
    options = None

    def claim(self, path: Path) -> Claim:
        named = path.suffix.lower() in (".npy", ".npz")
        return Claim.of(strong=named or first_bytes(path).startswith(MAGIC))

    def claim_in_folder(self, path: Path) -> Claim:
        return Claim.of(weak=bool(self.claim(path)))

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        return describe_each(_described, paths)


def _described(path: Path) -> Contents:
    contents, start = Contents(path, open=functools.partial(open_reader, path)), first_bytes(path)
    if start.startswith(MAGIC):
        size = contents.stamps[0].size
        with reading(path), open(path, "rb") as file:
            _add_array(contents, UNNAMED, file, Extent("", 0, size, size))
    elif start.startswith(b"PK"):
        _add_members(contents)
        _mark_sparse(contents)
        mark_objects(contents)
    elif start.startswith(b"\x80"):
        remedy = "If you trust it, load it in Python and save the arrays with `np.savez`."
        raise SourceError(path, "it is a pickle, which scitfds never loads", remedy)
    else:
        raise SourceError(path, "not a NumPy file" if start else "the file is empty", REPLACE_IT)
    return contents


def _add_members(contents: Contents) -> None:
    path, seen = contents.path, set()
    with archives.open_zip(path) as archive, open(path, "rb") as file, archives.reading(path):
        for member in (member for member in archive.infolist() if not member.is_dir()):
            name = tuple(filter(None, member.filename.removesuffix(".npy").split("/"))) or UNNAMED
            if name in seen or len(name) > MAX_DEPTH:
                fault = "is in it twice" if name in seen else f"is nested deeper than {MAX_DEPTH}"
                raise SourceError(path, f"'{member.filename}' {fault}", "Save the arrays again.")
            seen.add(name)
            if not member.filename.endswith(".npy") or name[0] == "__MACOSX":
                contents.skipped[name] = "it is not a .npy file"
            elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                cause = "has a compression that NumPy does not write"
                contents.refuse(
                    name, cause, "Save it with `np.savez`, or leave it out with --skip."
                )
            else:
                with archive.open(member) as stream:
                    _add_array(contents, name, stream, _extent(file, member))


def _extent(file: IO[bytes], member: zipfile.ZipInfo) -> Extent:
    file.seek(member.header_offset)
    lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    start, deflated = file.tell() + sum(lengths), member.compress_type == zipfile.ZIP_DEFLATED
    sizes = member.file_size, member.compress_size
    return Extent(member.filename, start, *sizes, member.CRC, deflated)


def _add_array(contents: Contents, path: KeyPath, stream: IO[bytes], extent: Extent) -> None:
    try:
        shape, fortran_order, dtype = _read_header(stream)
    except (*_PARSING, struct.error) as error:
        return contents.refuse(path, f"has a damaged header ({str(error)[:200]})", REPLACE_IT)
    if dtype.hasobject:
        remedy = "Save it as numbers or fixed-width text, or leave it out with --skip."
        return contents.refuse(path, "holds pickled objects, which scitfds never loads", remedy)
    stored = NpyArray(extent, stream.tell(), shape, dtype, fortran_order)
    if (spare := extent.size - stored.offset - stored.nbytes) < 0:
        contents.refuse(path, f"is truncated: its last {-spare:,} bytes are missing", REPLACE_IT)
    elif spare:
        cause = f"is followed by {spare:,} more bytes, as when `np.save` appends to a file"
        contents.refuse(path, cause, "Save each array to its own file, or all with `np.savez`.")
    elif not dtype.itemsize:
        contents.skipped[path] = "it holds no values"
    else:
        array = Array(stored, path, path, path, shape, _elements(dtype), chunks_of(stored))
        contents.add(dataclasses.replace(array, is_streamed=True) if extent.deflated else array)
        if extent.crc is None and dtype.kind in "biufc" and stored.nbytes:
            lies = stored.offset, fortran_order
            contents.layouts[stored] = Contiguous(contents.path, dtype, shape, *lies)


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if (version := np.lib.format.read_magic(stream)) not in _HEADERS:
        raise ValueError(f"no known format has the version {version}")
    length_format, encoding = _HEADERS[version]
    (length,) = struct.unpack(length_format, stream.read(struct.calcsize(length_format)))
    if length > MAX_HEADER_BYTES:
        raise ValueError(f"it is longer than the limit of {MAX_HEADER_BYTES:,} bytes")
    # NumPy has no public parser for version 3. With its names escaped, it is version 2.
    return _parsed(stream.read(length).decode(encoding).encode("ascii", "backslashreplace"))


@functools.lru_cache(maxsize=64)
def _parsed(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    escaped = io.BytesIO(struct.pack("<I", len(header)) + header)
    shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(escaped, len(header))
    if min(shape, default=0) < 0 or dtype.subdtype:
        raise ValueError(f"no array has the shape {shape} and the type {dtype}")
    return shape, fortran_order, dtype


def _mark_sparse(contents: Contents) -> None:
    """Says of a matrix from `scipy.sparse.save_npz` what AnnData says of its own."""
    arrays = {array.path: array for array in contents.arrays}
    format, shape = arrays.get(("format",)), arrays.get(("shape",))
    if not (format and shape and UNNAMED in arrays and format.size == 1 and shape.ndim == 1):
        return
    with contents.open() as reader:
        kind, lengths = text(reader.read(format)[0]), reader.read(shape)[0]
    if kind in _SPARSE_FORMATS:
        contents.attributes[()] = {"encoding-type": f"{kind}_matrix", "shape": lengths}
        contents.arrays.remove(shape)  # or it would be a feature of a matrix with two rows
