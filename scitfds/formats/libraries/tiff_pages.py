"""Parts of a TIFF's series, from only the tiles or strips that they touch."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import tifffile

from scitfds.formats.direct.boxes import GZIP, grid_of
from scitfds.formats.direct.layouts import Chunked
from scitfds.formats.stamps import stamp_of

Decode: TypeAlias = Callable[..., tuple[np.ndarray | None, object, object]]
Pages: TypeAlias = Sequence[tifffile.TiffPage]  # or frames, which have what is asked of them here
# None, LZW, Deflate twice, PackBits, LZMA and Zstandard: these need no more tags than `_kind` has.
_PLAIN_CODECS = {1, 5, 8, 32946, 32773, 34925, 50000}
_FILTERS = {1: (), 8: (GZIP,), 32946: (GZIP,)}
_MOST_DECODERS = 1024
# Up to so many are decoded sooner than the kernels are set up.
_FEW_SEGMENTS = 8
_decoders: dict[Hashable, Decode] = {}


class _Geometry(NamedTuple):
    shape: tuple[int, ...]  # of the series
    dtype: np.dtype
    first: int  # so many axes count the pages
    own: tuple[tuple[int, int], ...]  # each later axis, and its place among a page's five
    page: tuple[int, ...]
    segment: tuple[int, ...]

    @property
    def chunks(self) -> tuple[int, ...]:
        """A tile may be larger than its image."""
        steps = {axis: self.segment[place] for axis, place in self.own}
        return tuple(steps.get(axis, 1) for axis in range(len(self.shape)))


class _Coding(NamedTuple):
    file: str  # if it is another one of an OME set
    kind: Hashable  # with the geometry, all that tifffile's decoder depends on
    jpegtables: bytes | None


class Segments(NamedTuple):
    """An `Array.key`: where each tile or strip lies, which takes longer to find than to read."""

    series: int
    geometry: _Geometry
    fill: float
    codings: tuple[_Coding, ...]
    coding_of: tuple[int, ...]  # each page
    places: bytes  # an offset and a size for each segment of each page

    @property
    def _places(self) -> np.ndarray:
        return np.frombuffer(self.places, np.int64).reshape(len(self.coding_of), -1, 2)

    def read(
        self, path: Path, ranges: Sequence[slice], opened: Callable[[], tifffile.TiffPageSeries]
    ) -> np.ndarray:
        """`opened` is asked only for a decoder that this process has not met."""
        geometry, places = self.geometry, self._places
        shape, first = geometry.shape, geometry.first
        cuts = [*ranges, *[slice(None)] * (len(shape) - len(ranges))]
        wanted = [range(length)[cut] for length, cut in zip(shape, cuts, strict=True)]
        values = np.empty([*map(len, wanted)], geometry.dtype)
        if not values.size:
            return values
        part = [range(1)] * len(geometry.page)
        for axis, place in geometry.own:
            part[place] = wanted[axis]
        touched = _touched(geometry, part)
        pages = [0]
        for some, length in zip(wanted[:first], shape, strict=False):
            pages = [page * length + at for page in pages for at in some]
        each = zip(pages, values.reshape(-1, *map(len, part)), strict=True)
        for coding, alike in itertools.groupby(each, lambda pair: self.coding_of[pair[0]]):
            other, kind, tables = self.codings[coding]
            if not (decode := _decoders.get((geometry, kind))):
                if len(_decoders) > _MOST_DECODERS:
                    _decoders.clear()
                decode = cast(Pages, opened())[self.coding_of.index(coding)].keyframe.decode
                _decoders[geometry, kind] = decode
            with open(other or path, "rb") as file:
                for (page, out), (number, target, source) in itertools.product(alike, touched):
                    (offset, size), segment = places[page, number].tolist(), None
                    if offset and size:
                        file.seek(offset)
                        segment = decode(file.read(size), number, jpegtables=tables)[0]
                    out[target] = self.fill if segment is None else segment[None][source]
        return values

    def layout(self, path: Path, page: tifffile.TiffPage) -> Chunked | None:
        """If they are all that HDF5's chunks could be."""
        geometry, places = self.geometry, self._places.reshape(-1, 2)
        dtype, count = geometry.dtype, math.prod(geometry.segment)
        filters = _FILTERS.get(page.compression)
        if filters is None or len(self.codings) > 1 or self.codings[0].file:
            return None
        if len(places) <= _FEW_SEGMENTS or not places.all() or count != math.prod(geometry.chunks):
            return None
        coded = page.predictor, page.fillorder, page.bitspersample
        if coded != (1, 1, 8 * dtype.itemsize) or page.is_subsampled:
            return None
        is_whole = page.is_tiled or not page.imagelength % geometry.segment[2]
        if not (is_whole if filters else (places[:, 1] == count * dtype.itemsize).all()):
            return None
        table, stored = np.pad(places, [(0, 0), (0, 1)]), dtype.newbyteorder(page.parent.byteorder)
        return Chunked(path, stored, geometry.shape, geometry.chunks, filters, table, None)


def segments_of(
    number: int, series: tifffile.TiffPageSeries, pages: Pages, fill: float
) -> Segments | None:
    """None if only tifffile can put the series together."""
    keyframes = {id(page.keyframe): page.keyframe for page in pages}
    geometry, *others = {_geometry(series, one) for one in keyframes.values()}
    if geometry is None or others:
        return None
    count = math.prod(grid_of(geometry.page, geometry.segment))
    if any(count != len(one) for page in pages for one in (page.dataoffsets, page.databytecounts)):
        return None
    kinds = {key: _kind(one) for key, one in keyframes.items()}
    codings, coding_of = dict[_Coding, int](), []
    for page in pages:
        file = "" if page.parent is series.parent else page.parent.filehandle.path
        coding = _Coding(file, kinds[id(page.keyframe)], page.jpegtables)
        coding_of.append(codings.setdefault(coding, len(codings)))
    places = np.array([(page.dataoffsets, page.databytecounts) for page in pages], np.int64)
    listed = tuple(codings), tuple(coding_of), places.swapaxes(1, 2).tobytes()
    return Segments(number, geometry, fill, *listed)


def _kind(page: tifffile.TiffPage) -> Hashable:
    if page.compression not in _PLAIN_CODECS or page.is_subsampled:
        return stamp_of(Path(page.parent.filehandle.path)), page.offset
    codes = page.compression, page.predictor, page.fillorder, page.planarconfig, page.is_tiled
    return *map(int, codes), page.bitspersample, page.parent.byteorder


def _geometry(series: tifffile.TiffPageSeries, page: tifffile.TiffPage) -> _Geometry | None:
    """None if the series is its pages in some other shape."""
    shape = series.shape
    places = [place for place, length in enumerate(page.shaped) if length > 1]
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    axes = axes[max(0, len(axes) - len(places)) :]
    first = axes[0] if axes else len(shape)
    is_alike = [shape[axis] for axis in axes] == [page.shaped[place] for place in places]
    if not is_alike or math.prod(shape[:first]) != len(series):
        return None
    if series.transform or page.jpegheader:
        return None
    if page.is_tiled:
        segment = 1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[-1]
    else:
        segment = 1, 1, min(page.rowsperstrip, page.imagelength), *page.shaped[-2:]
    own = tuple(zip(axes, places, strict=True))
    return _Geometry(shape, series.dtype, first, own, page.shaped, segment)


def _touched(
    geometry: _Geometry, part: Sequence[range]
) -> list[tuple[int, tuple[slice, ...], tuple[slice, ...]]]:
    """The number of each segment that a part of a page meets, and where they meet in each."""
    found: list[tuple[int, tuple[slice, ...], tuple[slice, ...]]] = [(0, (), ())]
    for some, length, step in zip(part, geometry.page, geometry.segment, strict=True):
        cuts, count = [], -(-length // step)
        for start in range(some.start - some.start % step, some.stop, step):
            low, high = max(some.start, start), min(some.stop, start + step)
            target = slice(low - some.start, high - some.start)
            cuts.append((start // step, target, slice(low - start, high - start)))
        found = [(n * count + at, (*t, a), (*s, b)) for n, t, s in found for at, a, b in cuts]
    return found
