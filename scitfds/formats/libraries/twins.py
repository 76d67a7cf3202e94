"""TIFF files of one image that differ only in its values. tifffile is asked about the first."""

import functools
import os
from typing import NamedTuple

from scitfds.formats.attributes import Attributes
from scitfds.formats.contents import Array, Contents
from scitfds.formats.direct.layouts import SMALL_BYTES, Contiguous
from scitfds.formats.npy.reader import NpyArray


class _First(NamedTuple):
    array: Array
    stored: NpyArray
    attributes: Attributes
    around: bytes


@functools.lru_cache(maxsize=16)
def _latest(size: int, suffix: str) -> list[_First]:
    return []


def _around(contents: Contents, stored: NpyArray) -> bytes:
    with open(contents.path, "rb", buffering=0) as file:
        return file.read(stored.offset) + os.pread(file.fileno(), SMALL_BYTES, stored.end)


def note(contents: Contents) -> None:
    if len(contents.arrays) != 1 or contents.skipped or contents.problems or not contents.layouts:
        return
    size, array = contents.stamps[0].size, contents.arrays[0]
    if isinstance(stored := array.key, NpyArray) and size - stored.nbytes <= SMALL_BYTES:
        said = {**contents.attributes.get(array.path, {})}
        first = _First(array, stored, said, _around(contents, stored))
        _latest(size, contents.path.suffix)[:] = [first]


def describe_as_twin(contents: Contents) -> bool:
    """False unless all its other bytes are those of a file that was noted."""
    for array, stored, said, around in _latest(contents.stamps[0].size, contents.path.suffix)[:1]:
        if _around(contents, stored) == around:
            contents.arrays.append(array.named(array.name))
            contents.attributes.update({array.path: {**said}} if said else {})
            where = stored.dtype, stored.shape, stored.offset
            contents.layouts[stored] = Contiguous(contents.path, *where)
            return True
    return False
