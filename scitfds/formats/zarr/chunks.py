"""Decoding the chunks of a local Zarr array, without the library's event loop.

The library is the plain version. It takes over for other codecs, and to describe damage.
"""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol, cast

import google_crc32c
import numcodecs
import numpy as np
import zarr

from scitfds.errors import SourceError
from scitfds.formats.direct.boxes import Boxes, grid_of
from scitfds.formats.direct.lanes import in_lanes
from scitfds.formats.direct.layouts import Descriptors, Layout
from scitfds.formats.stamps import check_unchanged
from scitfds.formats.zarr.chunk_files import ChunkFiles, Place, number_of
from scitfds.formats.zarr.documents import REPLACE_IT
from scitfds.formats.zarr.gaps import CRC_BYTES, NO_CHUNK
from scitfds.support.types import Json

Buffer = bytes | np.ndarray
# Smaller chunks are mostly Python's work, which threads cannot share.
_MIN_SHARED_CHUNK_BYTES = 64 << 10
_BLOSC_SIZE_FIELD = slice(12, 16)


class _Decoder(Protocol):
    def decode(self, data: Buffer) -> Buffer: ...


class _Crc32c:
    def decode(self, data: Buffer) -> bytes:
        checked, crc = bytes(data[:-CRC_BYTES]), bytes(data[-CRC_BYTES:])
        if google_crc32c.value(checked).to_bytes(CRC_BYTES, "little") != crc:
            raise ValueError("its CRC is wrong")
        return checked


class _Blosc:
    def decode(self, data: Buffer) -> bytes:
        """Blosc trusts its header, and would read past the end of a chunk that is cut."""
        if len(data) < max(int.from_bytes(bytes(data[_BLOSC_SIZE_FIELD]), "little"), 16):
            raise _CutShort
        return numcodecs.blosc.decompress(data)


class _CutShort(Exception):
    pass


_DECODERS = {"zstd": numcodecs.Zstd, "gzip": numcodecs.GZip, "blosc": _Blosc, "crc32c": _Crc32c}


@dataclasses.dataclass(frozen=True)
class _Coding:
    """How an array of some shape became bytes."""

    dtype: np.dtype
    order: tuple[int, ...]  # its axes, as they are stored
    decoders: Sequence[_Decoder]

    def decode(self, data: Buffer, shape: Sequence[int]) -> np.ndarray:
        for decoder in self.decoders:
            data = decoder.decode(data)
        flat = data.ravel("A") if isinstance(data, np.ndarray) else np.frombuffer(data, np.uint8)
        stored = flat.view(self.dtype).reshape([shape[axis] for axis in self.order])
        return stored.transpose([*map(self.order.index, range(len(shape)))])


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class ZarrLayout(Layout):
    chunks: tuple[int, ...]
    files: ChunkFiles
    coding: _Coding | None = None  # None if only the library can decode it
    fill: np.ndarray | None = None
    index: _Coding | None = None  # of a shard's index
    is_index_first: bool = False

    def rows_together(self, axis: int) -> int:
        return self.chunks[axis]

    def boxes(self, boxes: Boxes, descriptors: Descriptors) -> np.ndarray | None:
        check_unchanged([self.files.document])
        if (values := self.decoded(boxes, is_exact=True)) is None:
            self.files.check_under(boxes, is_exact=True)
        return values

    def decoded(self, boxes: Boxes, is_exact: bool) -> np.ndarray | None:
        if (coding := self.coding) is None or (fill := self.fill) is None:
            return None
        from scitfds.formats.direct.gathering import Gathering

        gathering = Gathering(boxes, self.dtype, self.shape, self.chunks)
        edges, indexes = gathering.edges(), dict[Place, np.ndarray]()
        cells = np.unravel_index(gathering.visits[edges[:-1], 0], grid_of(self.shape, self.chunks))
        places = np.transpose(cells).tolist()

        def decode(first: int, stop: int) -> bool:
            for number in range(first, stop):
                try:
                    data = self._stored(places[number], indexes, is_exact)
                    chunk = fill if data is None else coding.decode(data, self.chunks)
                except SourceError:
                    raise
                except _CutShort as error:
                    cause = f"the chunk {tuple(places[number])} is damaged: it is cut short"
                    raise SourceError(self.path, cause, REPLACE_IT) from error
                except Exception:  # each codec has errors of its own
                    return False
                gathering.serve(gathering.visits[edges[number] : edges[number + 1]], chunk)
            return True

        shared = len(places) * (gathering.chunk_bytes >= _MIN_SHARED_CHUNK_BYTES)
        is_read = in_lanes(decode, range(len(places) + 1), shared * gathering.chunk_bytes)
        return gathering.values if is_read else None

    def _stored(
        self, cell: Place, indexes: dict[Place, np.ndarray], is_exact: bool
    ) -> bytes | None:
        """The bytes of a chunk, if it was written."""
        counts = grid_of(self.files.each, self.chunks)
        place, inner = zip(*map(divmod, cell, counts), strict=True)
        folders, path = self.files.folders, self.files.path_of(place)
        try:
            file = folders.open(path)
        except FileNotFoundError:
            self.files.check(place, None, is_exact)
            return None
        with file:
            offset, size = 0, file.seek(0, os.SEEK_END)
            if self.index:
                if place not in indexes:
                    indexes[place] = self._index_in(file, size, math.prod(counts), self.index)
                offset, size = indexes[place][number_of(inner, counts)].tolist()
            data = None if offset == size == NO_CHUNK else _read_at(file, offset, size)
            self.files.check(place, folders.entry_of(file, path), is_exact)
        return data

    def _index_in(
        self, file: IO[bytes], file_bytes: int, count: int, coding: _Coding
    ) -> np.ndarray:
        size = 16 * count + CRC_BYTES * len(coding.decoders)
        data = _read_at(file, 0 if self.is_index_first else file_bytes - size, size)
        return coding.decode(data, [2 * count]).reshape(count, 2)


def _read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def layout_of(folder: Path, array: zarr.Array, files: ChunkFiles) -> ZarrLayout:
    metadata, dtype, rank = array.metadata, array.dtype, array.ndim
    layout = ZarrLayout(folder, dtype, array.shape, array.chunks, files)
    if dtype.kind not in "biufc" or not rank:
        return layout
    coding: _Coding | None
    if metadata.zarr_format == 2:
        codecs = [metadata.compressor, *reversed(metadata.filters or ())]
        decoders = [_Blosc() if isinstance(c, numcodecs.Blosc) else c for c in codecs if c]
        coding = _Coding(dtype, tuple(range(rank))[:: -1 if metadata.order == "F" else 1], decoders)
    else:
        chain = [codec.to_dict() for codec in metadata.codecs]
        if len(chain) == 1 and chain[0]["name"] == "sharding_indexed":
            shard = chain[0]["configuration"]
            index = _coding_of(shard["index_codecs"], np.dtype(np.uint64), 1)
            if not index or not all(isinstance(one, _Crc32c) for one in index.decoders):
                return layout
            chain, is_first = shard["codecs"], shard["index_location"] == "start"
            layout = dataclasses.replace(layout, index=index, is_index_first=is_first)
        coding = _coding_of(chain, dtype, rank)
    if coding is None:
        return layout
    fill = np.full(1, 0 if array.fill_value is None else array.fill_value, coding.dtype)
    return dataclasses.replace(layout, dtype=coding.dtype, coding=coding, fill=fill)


def _coding_of(chain: Sequence[Mapping[str, Json]], dtype: np.dtype, rank: int) -> _Coding | None:
    order, decoders = tuple(range(rank)), list[_Decoder]()
    for codec in chain:
        name, settings = codec["name"], cast(Mapping[str, Json], codec.get("configuration") or {})
        if name == "transpose" and len(axes := cast(Sequence[int], settings["order"])) == rank:
            order = tuple(order[axis] for axis in axes)
        elif name == "bytes":
            dtype = dtype.newbyteorder(">" if settings.get("endian") == "big" else "<")
        elif name in _DECODERS:
            decoders.insert(0, _DECODERS[name]())
        else:
            return None
    return _Coding(dtype, order, decoders)
