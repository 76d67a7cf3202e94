"""TIFF, with OME-TIFF, ImageJ's stacks and GeoTIFF, by tifffile."""

import contextlib
import enum
import json
import logging
import math
import operator
import re
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import tifffile

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attribute, Attributes
from scitfds.formats.contents import REPLACE_IT, Contents, absolute
from scitfds.formats.libraries import twins
from scitfds.formats.libraries.adapter import (
    IMAGE,
    LibraryFile,
    add,
    check_whole,
    image_axes,
    install,
)
from scitfds.formats.libraries.held import check_fits
from scitfds.formats.libraries.placed import Place
from scitfds.formats.libraries.tiff_pages import Pages, Segments, segments_of
from scitfds.formats.stamps import stamp_of
from scitfds.support.nests import KeyPath

# These say how the values are laid out and compressed, which is undone.
_OF_STORAGE = {254, 255, 256, 257, 258, 259, 266, 273, 277, 278, 279, 284, 317, 322, 323, 324}
_OF_STORAGE |= {325, 330, 339, 347, 513, 514, 530, 32997, 32998, 50674}
_OF_PLACE = ("ModelTransformationTag", "ModelPixelScaleTag", "ModelTiepointTag")
_NODATA = 42113
_PIXEL_IS_POINT = 2
_FLOAT32_LIMIT = 2.0**128 - 2.0**103  # from here on, a number rounds to infinity
# As in OME-Zarr. tifffile's Q is an axis of which the file says nothing.
_AXES = {**tifffile.TIFF.AXES_NAMES, **{code: code.lower() for code in "TCZYX"}}
_AXES |= {"S": "band", "I": "page", "Q": ""}
_ONLY_SHAPE = re.compile(r'\{"shape": \[[0-9, ]*\]\}')
_PREVIEWS = ("Thumbnail", "Label", "Macro", "Overview")


class _Complaints(logging.Filter, threading.local):
    """tifffile logs damage, and goes on with the pages that it could read."""

    heard: list[logging.LogRecord] | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if self.heard is not None:
            self.heard.append(record)
        return self.heard is None


_complaints = _Complaints()
tifffile.logger().addFilter(_complaints)


@contextlib.contextmanager
def _strictly() -> Iterator[None]:
    heard = _complaints.heard = list[logging.LogRecord]()
    try:
        yield
    finally:
        _complaints.heard = None
    if errors := [record for record in heard if record.levelno >= logging.ERROR]:
        raise ValueError(errors[0].getMessage())


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[LibraryFile]:
    with contextlib.ExitStack() as stack:
        yield TiffFile(path, stack)


class TiffFile(LibraryFile):
    """An array's key is `Segments`, or the number of its series."""

    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        self._path, self._stack, self._series = path, stack, list[tifffile.TiffPageSeries]()

    @property
    def _every(self) -> Sequence[tifffile.TiffPageSeries]:
        if not self._series:
            with _strictly():
                every = self._opened()
                # tifffile makes a series of each page that was written by a call of its own.
                kinds = {(one.kind, len(one), one.shape, one.dtype) for one in every}
                if len(every) > 1 == len(kinds) and kinds.pop()[:2] == ("shaped", 1):
                    every = self._opened(is_shaped=False)
            self._series = every
        return self._series

    def _opened(self, **flags: bool) -> list[tifffile.TiffPageSeries]:
        file = tifffile.TiffFile(self._path, **flags)  # type: ignore[arg-type]
        every = self._stack.enter_context(file).series
        # tifffile takes all pages to have the first one's type and size, if three of them do.
        if every and every[0].kind == "uniform":
            pages = cast(Pages, every[0])
            if len({page.aspage().hash for page in pages}) > 1:
                return self._opened(**flags, is_uniform=False)
        return every

    def describe(self, contents: Contents) -> None:
        if twins.describe_as_twin(contents):
            return
        if not self._every:
            raise ValueError("it has no image")
        with _strictly():
            for number, path in self._paths(contents).items():
                _add_series(contents, path, number, self._every[number])
        twins.note(contents)

    def _paths(self, contents: Contents) -> dict[int, KeyPath]:
        """Series that are alike are sibling groups, and so examples. Others are features."""
        kept = {}
        for number, one in enumerate(self._every):
            if number and (one.keyframe.is_reduced or one.name in _PREVIEWS):
                contents.skipped[(f"series_{number}",)] = "it is a preview"
            else:
                kept[number] = one.axes, one.dtype
        if len(kept) > 1 == len(set(kept.values())):
            return {number: (f"series_{number}", *IMAGE) for number in kept}
        return {n: (f"{IMAGE[0]}_{place}",) if place else IMAGE for place, n in enumerate(kept)}

    def read(self, key: Hashable, ranges: Sequence[slice]) -> np.ndarray:
        if isinstance(key, Segments):
            return key.read(self._path, ranges, lambda: self._every[key.series])
        return self._every[cast(int, key)].asarray(maxworkers=1)[tuple(ranges)]


def _add_series(
    contents: Contents, path: KeyPath, number: int, series: tifffile.TiffPageSeries
) -> None:
    page = series.keyframe
    if page.dtype is None:
        contents.skipped[path] = f"NumPy has no type for its {page.bitspersample}-bit values"
        return
    if not _is_decodable(page):
        cause = f"has a compression ({_plain(page.compression)!r}) for which no codec is installed"
        return contents.refuse(path, cause, f"{install('tiff')} If that is done, save it again.")
    if len(series.levels) > 1:
        contents.skipped[(*path[:-1], "levels")] = "they are smaller copies of the image"
    facts = image_axes([_AXES.get(code, "") for code in series.axes])
    key: Hashable = number
    dtype, is_plain = series.dtype, not (series.transform or series.is_multifile)
    if is_plain and dtype.kind != "b" and (offset := series.dataoffset):
        key, dtype = Place(offset), dtype.newbyteorder(page.parent.byteorder)
    else:
        pages, chunks = _whole_pages(contents, path, series), series.shape
        if segments := segments_of(number, series, pages, _fill(page)):
            key, chunks = segments, tuple(map(min, series.shape, segments.geometry.chunks))
            contents.layouts[key] = segments.layout(contents.path, page)
        remedy = "Save it in tiles, as with `gdal_translate -co TILED=YES`."
        nbytes = math.prod(chunks) * dtype.itemsize
        check_fits(contents.path, f"a strip of '{absolute(path)}'", nbytes, remedy)
        facts["chunks"] = chunks
    add(contents, path, key, series.shape, dtype, _attributes(series), **facts)


def _is_decodable(page: tifffile.TiffPage) -> bool:
    known = tifffile.TIFF
    return page.compression in known.DECOMPRESSORS and page.predictor in known.UNPREDICTORS


def _whole_pages(contents: Contents, path: KeyPath, series: tifffile.TiffPageSeries) -> Pages:
    """tifffile fills in what is not there."""
    unwritten, pages = 0, list(series)
    for page in pages:
        if page is None:
            cause = f"planes of '{absolute(path)}' that its metadata lists are missing"
            remedy = f"If they are in other files, put those beside it. {REPLACE_IT}"
            raise SourceError(contents.path, cause, remedy)
        if page.parent is series.parent:
            check_whole(contents, max(map(operator.add, page.dataoffsets, page.databytecounts)))
        elif not (other := Path(page.parent.filehandle.path)).samefile(contents.path):
            _note_other(contents, other)
        unwritten += page.databytecounts.count(0)
    if unwritten:
        contents.gaps[path] = [
            f"{contents.path}: {unwritten:,} tiles or strips of '{absolute(path)}' were never "
            f"written, so they hold {_fill(series.keyframe)}."
        ]
    return cast(Pages, pages)


def _note_other(contents: Contents, other: Path) -> None:
    """Each file of an OME set gives the whole image, so only the first is to be a source."""
    if other > contents.path.resolve():
        contents.linked[other] = stamp_of(other)
    elif (stamp := stamp_of(other)) not in contents.stamps:
        contents.stamps = (*contents.stamps, stamp)


def _attributes(series: tifffile.TiffPageSeries) -> Attributes:
    """The tags of its first page, and what GeoTIFF's mean."""
    page = series.keyframe
    tags = {tag.code: tag for tag in page.tags.values()[::-1] if tag.code not in _OF_STORAGE}
    said = {tag.name: _plain(tag.value) for _, tag in sorted(tags.items())}
    if _ONLY_SHAPE.fullmatch(str(said.get("ImageDescription"))):
        del said["ImageDescription"]
    if _NODATA in tags:
        del said[tags[_NODATA].name]
        said["nodata"] = _nodata(page)
    keys = page.geotiff_tags or {}
    if (transform := _geotransform(said, keys)) is not None:
        said["geotransform"] = transform
    return said | {name: _plain(value) for name, value in keys.items() if name.endswith("GeoKey")}


def _nodata(page: tifffile.TiffPage) -> float | str:
    """As a number of the image's type, since one value has many spellings."""
    spelled = str(page.tags.valueof(_NODATA))
    with contextlib.suppress(ValueError):
        return int(spelled)
    with contextlib.suppress(ValueError):
        number = float(spelled.replace(",", "."))
        if page.dtype == np.float32 and abs(number) < _FLOAT32_LIMIT:
            number = float(np.float32(number))
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return spelled


def _fill(page: tifffile.TiffPage) -> float:
    """What was never written. tifffile has 0 for GDAL's usual `nodata` of floats."""
    is_float = _NODATA in page.tags and page.dtype is not None and page.dtype.kind == "f"
    nodata = _nodata(page) if is_float else ""
    return page.nodata if isinstance(nodata, str) else nodata


def _geotransform(said: Attributes, keys: Mapping[str, object]) -> np.ndarray | None:
    """As GDAL gives it: x = t[0] + column * t[1] + row * t[2], from the first pixel's corner."""
    matrix, scale, point = (cast(np.ndarray | None, said.get(name)) for name in _OF_PLACE)
    if scale is not None and point is not None:
        column, row, _, x, y = np.ravel(point)[:5]
        rows = [[x - column * scale[0], scale[0], 0], [y + row * scale[1], 0, -scale[1]]]
        transform = np.array(rows, np.float64)
    elif matrix is not None:
        transform = np.reshape(matrix, (4, 4))[:2, [3, 0, 1]].astype(np.float64)
    else:
        return None
    if keys.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT:
        transform[:, 0] -= transform[:, 1:].sum(1) / 2
    return transform.ravel()


def _plain(value: object) -> Attribute:
    if isinstance(value, enum.Enum):
        return value.value if type(value).__module__.endswith("geodb") else value.name
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8) if b"\0" in value else value
    with contextlib.suppress(ValueError):
        if (numbers := np.asarray(value)).dtype.kind in "biuf":
            return numbers
    return json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
