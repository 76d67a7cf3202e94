"""Parts of a TIFF's series, from only the tiles or strips that they touch."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias, cast

import numpy as np
import tifffile

Decode: TypeAlias = Callable[[bytes, int], tuple[np.ndarray | None, object, object]]
# None, LZW, Deflate twice, PackBits, LZMA and Zstandard: these need no tables from the file.
_PLAIN_CODECS = {1, 5, 8, 32946, 32773, 34925, 50000}
_MOST_LISTED, _MOST_DECODERS = 64, 1024
_decoders: dict[Hashable, Decode] = {}


class _Geometry(NamedTuple):
    shape: tuple[int, ...]  # of the series
    dtype: np.dtype
    first: int  # so many axes count the pages
    own: tuple[tuple[int, int], ...]  # each later axis, and its place among a page's five
    page: tuple[int, ...]
    segment: tuple[int, ...]


class _Page(NamedTuple):
    file: BinaryIO | tifffile.FileHandle
    offsets: Sequence[int]
    counts: Sequence[int]
    decode: Decode
    fill: float


class Chip(NamedTuple):
    """An `Array.key` for a small image of one page, whose tags take longer to read than it does."""

    series: int
    geometry: _Geometry
    coding: Hashable  # with the geometry, all that tifffile's decoder depends on
    offsets: tuple[int, ...]
    counts: tuple[int, ...]

    def read(
        self, path: Path, ranges: Sequence[slice], opened: Callable[[], tifffile.TiffPageSeries]
    ) -> np.ndarray:
        """`opened` is asked only for the first of its kind."""
        if not (decode := _decoders.get(kind := (self.geometry, self.coding))):
            if len(_decoders) > _MOST_DECODERS:
                _decoders.clear()
            decode = _decoders[kind] = opened().keyframe.decode
        with open(path, "rb") as file:
            page = _Page(file, self.offsets, self.counts, decode, 0)
            return _read(self.geometry, ranges, lambda _: contextlib.nullcontext(page))


def as_chip(number: int, series: tifffile.TiffPageSeries) -> Chip | None:
    page = series.keyframe
    if len(series) > 1 or series.is_multifile or page.compression not in _PLAIN_CODECS:
        return None
    offsets, counts = page.dataoffsets, page.databytecounts
    if len(counts) > _MOST_LISTED or 0 in (*offsets, *counts) or page.is_subsampled:
        return None
    codes = page.compression, page.predictor, page.fillorder, page.planarconfig, page.is_tiled
    coding = *map(int, codes), page.bitspersample, page.parent.byteorder
    geometry = _geometry(series)
    return geometry and Chip(number, geometry, coding, tuple(offsets), tuple(counts))


def read_series(
    series: tifffile.TiffPageSeries, ranges: Sequence[slice], fill: float
) -> np.ndarray:
    @contextlib.contextmanager
    def opened(number: int) -> Iterator[_Page]:
        page = cast(tifffile.TiffPage, series[number])
        file = page.parent.filehandle
        with contextlib.ExitStack() as stack:
            if file.closed:  # another file of an OME set
                file.open()
                stack.callback(file.close)
            decode = functools.partial(page.keyframe.decode, jpegtables=page.jpegtables)
            yield _Page(file, page.dataoffsets, page.databytecounts, decode, fill)

    if geometry := _geometry(series):
        return _read(geometry, ranges, opened)
    return series.asarray(maxworkers=1)[tuple(ranges)]


def chunks_of(series: tifffile.TiffPageSeries) -> tuple[int, ...]:
    if not (geometry := _geometry(series)):
        return series.shape
    steps = {axis: geometry.segment[place] for axis, place in geometry.own}
    return tuple(min(length, steps.get(axis, 1)) for axis, length in enumerate(series.shape))


def _geometry(series: tifffile.TiffPageSeries) -> _Geometry | None:
    """None if the series is its pages in some other shape, which only tifffile can put together."""
    shape, page = series.shape, series.keyframe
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


def _read(
    geometry: _Geometry,
    ranges: Sequence[slice],
    opened: Callable[[int], AbstractContextManager[_Page]],
) -> np.ndarray:
    shape, first = geometry.shape, geometry.first
    cuts = [*ranges, *[slice(None)] * (len(shape) - len(ranges))]
    wanted = [range(length)[cut] for length, cut in zip(shape, cuts, strict=True)]
    values = np.empty([*map(len, wanted)], geometry.dtype)
    if not values.size:
        return values
    part = [range(1)] * len(geometry.page)
    for axis, place in geometry.own:
        part[place] = wanted[axis]
    pages = values.reshape(-1, *map(len, part))
    for out, at in zip(pages, itertools.product(*wanted[:first]), strict=True):
        with opened(_flat(at, shape[:first])) as page:
            _read_part(geometry, page, part, out)
    return values


def _read_part(geometry: _Geometry, page: _Page, part: Sequence[range], out: np.ndarray) -> None:
    each = geometry.segment
    grid = [-(-length // step) for length, step in zip(geometry.page, each, strict=True)]
    touched = [range(r.start // n, -(-r.stop // n)) for r, n in zip(part, each, strict=True)]
    for at in itertools.product(*touched):
        target, source, number = [], [], _flat(at, grid)
        for some, place, step in zip(part, at, each, strict=True):
            low, high = max(some.start, place * step), min(some.stop, (place + 1) * step)
            target.append(slice(low - some.start, high - some.start))
            source.append(slice(low - place * step, high - place * step))
        segment = None
        if (offset := page.offsets[number]) and (count := page.counts[number]):
            page.file.seek(offset)
            segment = page.decode(page.file.read(count), number)[0]
        out[tuple(target)] = page.fill if segment is None else segment[None][tuple(source)]


def _flat(at: Sequence[int], shape: Sequence[int]) -> int:
    number = 0
    for place, length in zip(at, shape, strict=True):
        number = number * length + place
    return number
