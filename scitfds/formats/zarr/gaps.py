"""The chunks that a Zarr array lacks, and that the library fills in without a word."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import zarr

from scitfds.errors import SourceError
from scitfds.formats.direct.boxes import grid_of
from scitfds.formats.stamps import Stamp
from scitfds.formats.zarr.chunk_files import ChunkFiles, mark_of, number_of
from scitfds.formats.zarr.folders import Folders

# `0.1` or `0/1` in version 2, and `c/0/1` or `c.0.1` in version 3.
_CHUNK_KEY = re.compile(r"c|(c[./])?[0-9]+([./][0-9]+)*")
NO_CHUNK = 2**64 - 1
CRC_BYTES = 4


class _Found(NamedTuple):
    name: str  # within the array's folder
    place: list[int]
    mark: int
    size: int
    mtime_ns: int


class Listing(NamedTuple):
    missing: int
    total: int  # of chunks, with those that are missing
    files: ChunkFiles
    stamp: Stamp  # of all its files


def list_chunks(folders: Folders, folder: Path, document: Stamp, array: zarr.Array) -> Listing:
    each = array.shards or array.chunks
    grid, file_grid = grid_of(array.shape, array.chunks), grid_of(array.shape, each)
    found = list(_chunk_files(folders, folder, file_grid))
    own = sorted((f for f in found if f.name == _key(array, f.place)), key=lambda f: f.place)
    if len(own) < len(found):
        _check_strays(folder, array, found)
    written = sum(
        _in_shard(folders.open(folder / f.name), f.place, array, grid) if array.shards else 1
        for f in own
    )
    numbers = np.array([number_of(one.place, file_grid) for one in own], np.int64)
    marks, template = np.array([one.mark for one in own], np.int64), _key(array, ["{}"] * len(grid))
    files = ChunkFiles(folders, folder, document, template, array.shape, each, numbers, marks)
    size, newest = sum(f.size for f in own), max((f.mtime_ns for f in own), default=0)
    stamp = Stamp(folder, size + document.size, max(newest, document.mtime_ns))
    return Listing(math.prod(grid) - written, math.prod(grid), files, stamp)


def _key(array: zarr.Array, place: Sequence[int | str]) -> str:
    return array.metadata.encode_chunk_key(tuple(place))


def _check_strays(folder: Path, array: zarr.Array, found: Sequence[_Found]) -> None:
    """The library would fill in a chunk whose file is named in another way than declared."""
    names = {one.name for one in found}
    for name, place, *_ in found:
        if (key := _key(array, place)) not in names:
            cause = f"it has a chunk '{name}', but by its metadata that would be named '{key}'"
            field = (
                "dimension_separator" if array.metadata.zarr_format == 2 else "chunk_key_encoding"
            )
            remedy = f"Correct its {field} or the names of the chunks, or leave it out with --skip."
            raise SourceError(folder, cause, remedy)


def _chunk_files(folders: Folders, folder: Path, grid: Sequence[int]) -> Iterator[_Found]:
    """An array that has shrunk may have more, outside it."""
    for parent, subfolders, names in folders.walk(folder):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        if prefix.count("/") >= len(grid):
            subfolders.clear()
        for name in (name for name in names if _CHUNK_KEY.fullmatch(prefix + name)):
            place = [*map(int, re.findall("[0-9]+", prefix + name))] if grid else []
            try:
                entry = folders.entry(file := os.path.join(parent, name))
            except OSError as error:
                remedy = "Fetch or restore what it links to, or leave the array out with --skip."
                raise SourceError(
                    file, "it is a broken link, in place of a chunk", remedy
                ) from error
            if len(place) == len(grid) and all(map(int.__lt__, place, grid)):
                yield _Found(prefix + name, place, mark_of(entry), *entry)


def _in_shard(
    shard: IO[bytes], place: Sequence[int], array: zarr.Array, grid: Sequence[int]
) -> int:
    """A shard's index has an offset and a length for each of its chunks."""
    (codec,), counts = array.metadata.codecs, grid_of(array.shards, array.chunks)
    size = 16 * math.prod(counts)
    with shard:
        if codec.to_dict()["configuration"]["index_location"] == "end":
            shard.seek(-size - CRC_BYTES * (len(codec.index_codecs) - 1), os.SEEK_END)
        offsets = np.frombuffer(shard.read(size), np.uint64)[::2].reshape(counts)
    inside = (slice(n - at * count) for n, at, count in zip(grid, place, counts, strict=True))
    return int(np.count_nonzero(offsets[tuple(inside)] != NO_CHUNK))
