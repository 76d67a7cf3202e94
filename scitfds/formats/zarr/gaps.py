"""The chunks that a Zarr array lacks, and that the library fills in without a word."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import zarr

from scitfds.errors import SourceError

# `0.1` or `0/1` in version 2, and `c/0/1` or `c.0.1` in version 3.
_CHUNK_KEY = re.compile(r"c|(c[./])?[0-9]+([./][0-9]+)*")
_NO_CHUNK = 2**64 - 1
_CRC_BYTES = 4
# Its file within the array's folder, and its place in the grid.
ChunkFile = tuple[str, list[int]]


def missing_chunks(folder: Path, array: zarr.Array) -> tuple[int, int]:
    """How many are missing, and of how many."""
    grid = _grid(array.shape, array.chunks)
    found = list(_chunk_files(folder, _grid(array.shape, array.shards or array.chunks)))
    files = [(name, at) for name, at in found if name == _key(array, at)]
    if len(files) < len(found):
        _check_strays(folder, array, found)
    written = sum(
        _in_shard(folder / name, at, array, grid) if array.shards else 1 for name, at in files
    )
    return math.prod(grid) - written, math.prod(grid)


def _key(array: zarr.Array, place: Sequence[int]) -> str:
    return array.metadata.encode_chunk_key(tuple(place))


def _check_strays(folder: Path, array: zarr.Array, found: Sequence[ChunkFile]) -> None:
    """The library would fill in a chunk whose file is named in another way than declared."""
    names = {name for name, _ in found}
    for name, place in found:
        if (key := _key(array, place)) not in names:
            cause = f"it has a chunk '{name}', but by its metadata that would be named '{key}'"
            field = (
                "dimension_separator" if array.metadata.zarr_format == 2 else "chunk_key_encoding"
            )
            remedy = f"Correct its {field} or the names of the chunks, or leave it out with --skip."
            raise SourceError(folder, cause, remedy)


def _grid(shape: Sequence[int], chunks: Sequence[int]) -> list[int]:
    return [length and -(-length // chunk) for length, chunk in zip(shape, chunks, strict=True)]


def _chunk_files(folder: Path, grid: Sequence[int]) -> Iterator[ChunkFile]:
    """An array that has shrunk may have more, outside it."""
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        if prefix.count("/") >= len(grid):
            subfolders.clear()
        for name in (name for name in names if _CHUNK_KEY.fullmatch(prefix + name)):
            place = [*map(int, re.findall("[0-9]+", prefix + name))] if grid else []
            if not os.path.exists(file := os.path.join(parent, name)):
                remedy = "Fetch or restore what it links to, or leave the array out with --skip."
                raise SourceError(file, "it is a broken link, in place of a chunk", remedy)
            if len(place) == len(grid) and all(map(int.__lt__, place, grid)):
                yield prefix + name, place


def _in_shard(file: Path, place: Sequence[int], array: zarr.Array, grid: Sequence[int]) -> int:
    """A shard's index has an offset and a length for each of its chunks."""
    (codec,), counts = array.metadata.codecs, _grid(array.shards, array.chunks)
    size = 16 * math.prod(counts)
    with open(file, "rb") as shard:
        if codec.index_location.value == "end":
            shard.seek(-size - _CRC_BYTES * (len(codec.index_codecs) - 1), os.SEEK_END)
        offsets = np.frombuffer(shard.read(size), np.uint64)[::2].reshape(counts)
    inside = (slice(n - at * count) for n, at, count in zip(grid, place, counts, strict=True))
    return int(np.count_nonzero(offsets[tuple(inside)] != _NO_CHUNK))
