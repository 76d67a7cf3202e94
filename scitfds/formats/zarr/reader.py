"""Opening and reading the arrays of a Zarr store."""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import zarr

from scitfds.errors import SourceError, reading
from scitfds.formats.contents import Array
from scitfds.formats.direct.boxes import one_box
from scitfds.formats.direct.layouts import repays_kernels
from scitfds.formats.elements import extract
from scitfds.formats.zarr.chunk_files import ChunkFiles
from scitfds.formats.zarr.chunks import ZarrLayout, layout_of
from scitfds.formats.zarr.documents import REPLACE_IT
from scitfds.formats.zarr.folders import Folders
from scitfds.support.nests import KeyPath
from scitfds.support.types import Json

_PICKLE_CODEC = re.compile(r'"(id|name)": "[^"]*pickle', re.IGNORECASE)
_SAMPLE = 1024
_OBJECT_BYTES = 64


def read_json(folders: Folders, file: Path) -> dict[str, Json]:
    try:
        with folders.open(file) as opened:
            content = json.load(opened)
        if not isinstance(content, dict):
            raise ValueError("it is no JSON object")
    except (OSError, ValueError, RecursionError) as error:
        raise SourceError(file, f"it cannot be read ({error})", REPLACE_IT) from error
    return content


def open_array(folders: Folders, folder: Path) -> zarr.Array:
    """From the very metadata that is checked here, whatever else the store says of it."""
    if (file := folders.document_in(folder)) is None:
        raise SourceError(folder, "the array is gone", REPLACE_IT)
    document = read_json(folders, file)
    codecs = [document.get(key) for key in ("codecs", "filters", "compressor")]
    if _PICKLE_CODEC.search(json.dumps(codecs)):
        remedy = "Save it as numbers or text, or leave it out with --skip."
        raise SourceError(folder, "it holds pickled objects, which scitfds never loads", remedy)
    # Before zarr 2.8 the store chose the separator, and an array did not record it.
    if file.name == ".zarray" and not document.get("dimension_separator"):
        with reading(folder):
            document |= {"dimension_separator": "/"} if folders.is_nested(folder) else {}
    try:
        return zarr.Array.from_dict(folders.for_library(folder), document)
    except Exception as error:  # zarr raises whatever its parsers and plug-ins do
        cause = f"zarr cannot open it ({type(error).__name__}: {str(error)[:300]})"
        remedy = "Install the codec that it needs, if any, or leave it out with --skip."
        raise SourceError(folder, cause, remedy) from error


class ZarrReader:
    """An `ArrayReader`. An array's key is its path in the store."""

    def __init__(self, files: Mapping[KeyPath, ChunkFiles]) -> None:
        self._files = files
        self._arrays: dict[KeyPath, tuple[zarr.Array, ZarrLayout]] = {}

    def _open(self, array: Array) -> tuple[zarr.Array, ZarrLayout]:
        if (key := cast(KeyPath, array.key)) not in self._arrays:
            files = self._files[key]
            stored = open_array(files.folders, files.folder)
            self._arrays[key] = stored, layout_of(files.folder, stored, files)
        return self._arrays[key]

    def layout(self, array: Array) -> ZarrLayout:
        return self._open(array)[1]

    def read(self, array: Array, *ranges: slice) -> list[np.ndarray]:
        layout = self.layout(array)
        box = one_box(layout.shape, ranges)
        is_large = box and repays_kernels(int(box.counts.prod()) * layout.dtype.itemsize)
        if box and is_large and (flat := layout.decoded(box, is_exact=False)) is not None:
            return [extract(flat.reshape(box.counts[0]), one) for one in array.elements]
        found = self._by_library(array, ranges)
        if box:  # the library fills in a chunk that is gone
            layout.files.check_under(box, is_exact=False)
        return found

    def _by_library(self, array: Array, ranges: tuple[slice, ...]) -> list[np.ndarray]:
        stored, layout = self._open(array)
        try:
            values = np.asarray(stored[ranges], stored.dtype)
            return [extract(values, element) for element in array.elements]
        except Exception as error:  # each codec has errors of its own
            cause = f"a chunk is damaged ({type(error).__name__}: {str(error)[:300]})"
            raise SourceError(layout.path, cause, REPLACE_IT) from error

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        """A guess from the first strings, since their stored size says little."""
        total = 0
        for array in (a for a in arrays if a.is_variable_length and a.size):
            rows = max(1, _SAMPLE // math.prod(array.shape[1:]))
            (sample,) = self.read(array, *[slice(rows)][: array.ndim])
            total += array.size * (_OBJECT_BYTES + sum(map(len, sample.flat)) // sample.size)
        return total


@contextlib.contextmanager
def open_reader(files: Mapping[KeyPath, ChunkFiles]) -> Iterator[ZarrReader]:
    yield ZarrReader(files)
