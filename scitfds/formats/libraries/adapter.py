"""A library's arrays, attributes and axes as `Contents`, and its failures as errors."""

import contextlib
import dataclasses
import functools
import importlib
import itertools
import re
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from scitfds.errors import ScitfdsError, SourceError, reading
from scitfds.formats.attributes import Attributes
from scitfds.formats.base import Claim, first_bytes, suffix
from scitfds.formats.contents import REPLACE_IT, Array, Contents, Element
from scitfds.formats.describers import describe_each
from scitfds.formats.direct.boxes import one_box
from scitfds.formats.direct.layouts import Contiguous, Layout
from scitfds.formats.elements import elements_in, extract
from scitfds.formats.libraries.datasums import Summed, SummedLayout
from scitfds.formats.libraries.held import GUNZIP, check_fits
from scitfds.formats.libraries.placed import Gzipped, Place, Spelled
from scitfds.formats.npy import reader as npy
from scitfds.formats.npy.extents import Extent
from scitfds.support.nests import KeyPath, joined
from scitfds.support.types import Json

IMAGE: KeyPath = ("image",)
FIRST_SERIES: KeyPath = ("series_0", *IMAGE)
_VAGUE_SUFFIX = ".fit"  # of FITS files, and of the text that fitting programs write


class LibraryFile:
    """An open file. A module of this folder gives one from its `open_file(path)`."""

    def describe(self, contents: Contents) -> None:
        """Calls `add` for each array."""
        raise NotImplementedError

    def read(self, key: Hashable, ranges: Sequence[slice]) -> np.ndarray:
        """`ranges` of the first axes, for an array that was given no `Place`."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class LibraryFormat:
    name: str
    module: str  # in this folder
    extra: str  # of setup.py, which installs the library
    signature: bytes  # a pattern for the first bytes, after any gzip is undone
    suffixes: tuple[str, ...] = ()  # a file with one of these is taken even if it is damaged
    may_be_gzipped: bool = False
    options: None = None

    def claim(self, path: Path) -> Claim:
        if re.match(self.signature, first_bytes(path, self.may_be_gzipped), re.DOTALL):
            return Claim.STRONG
        return Claim.of(weak=suffix(path) in self.suffixes)

    def claim_in_folder(self, path: Path) -> Claim:
        is_ours = (ending := suffix(path)) in self.suffixes and not path.is_dir()
        return Claim.of(weak=is_ours or (ending == _VAGUE_SUFFIX and bool(self.claim(path))))

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        every = describe_each(self.described, paths)
        _widen_whole_numbers(every)
        _group_lone_images(every)
        return every

    def described(self, path: Path) -> Contents:
        contents = Contents(path, open=functools.partial(open_reader, self, path))
        if self.claim(path) is not Claim.STRONG:
            cause = f"not a {self.name} file" if first_bytes(path) else "the file is empty"
            raise SourceError(path, cause, REPLACE_IT)
        # A library warns of damage, which is an error here, and of what concerns only writers.
        with warnings.catch_warnings(), self.failures(path):
            warnings.simplefilter("ignore")
            with self.open_file(path) as file:
                file.describe(contents)
        return contents

    def open_file(self, path: Path) -> AbstractContextManager[LibraryFile]:
        try:
            module = importlib.import_module(f"{__package__}.{self.module}")
        except ImportError as error:
            cause = f"reading {self.name} needs the {str(error.name).partition('.')[0]} library"
            raise SourceError(path, cause, install(self.extra)) from error
        return module.open_file(path)

    @contextlib.contextmanager
    def failures(self, path: Path) -> Iterator[None]:
        with reading(path):
            try:
                yield
            except Exception as error:  # each library and codec has errors of its own
                if isinstance(error, ScitfdsError) or getattr(error, "errno", None):
                    raise
                said = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
                if isinstance(error, NotImplementedError | MemoryError):
                    cause = f"its library cannot read it ({said})"
                    raise SourceError(path, cause, "Save the arrays in another way.") from error
                cause = f"the {self.name} file is damaged or cut short ({said})"
                raise SourceError(path, cause, REPLACE_IT) from error


def _widen_whole_numbers(every: Sequence[Contents]) -> None:
    """A header of text may spell one exposure as 1 and the next as 1.5. They are one feature."""
    owned = [pair for contents in every for pair in contents.attributes.items()]
    reals = {(path, k) for path, some in owned for k, v in some.items() if type(v) is float}
    for contents, (path, name) in itertools.product(every, reals):
        if type(value := contents.attribute(path, name)) is int and float(value) == value:
            contents.attributes[path][name] = float(value)


def _group_lone_images(every: Sequence[Contents]) -> None:
    """Where each series of some files is an example, so is the only one of another file."""
    if not any(array.path == FIRST_SERIES for contents in every for array in contents.arrays):
        return
    for contents in (one for one in every if [a.path for a in one.arrays] == [IMAGE]):
        moved = dataclasses.replace(contents.arrays[0], path=FIRST_SERIES, name=FIRST_SERIES)
        contents.arrays = [moved]
        contents.attributes = dict.fromkeys([FIRST_SERIES], contents.attributes.get(IMAGE, {}))
        contents.gaps = dict.fromkeys([FIRST_SERIES], contents.gaps[IMAGE]) if contents.gaps else {}


def install(extra: str) -> str:
    return f"Run `pip install 'scitfds[{extra}]'`."


def image_axes(names: Sequence[str]) -> dict[str, object]:
    """For `add`."""
    dims = tuple(names) if any(names) else ()
    return {"dims": dims, "labels": frozenset(dims), "is_image": True}


def add(
    contents: Contents,
    path: KeyPath,
    key: Hashable,
    shape: Sequence[int],
    dtype: np.dtype | tuple[Element, ...],
    attributes: Attributes,
    **facts: object,
) -> None:
    """`key` is a `Place`, or what the library finds it by. `facts` are fields of an `Array`."""
    shape = tuple(map(int, shape))
    contents.attributes.update({path: attributes} if attributes else {})
    if isinstance(key, Place):
        assert isinstance(dtype, np.dtype)
        place, (key, more) = key, _placed(contents, path, key, shape, dtype)
        facts |= more
        if place.spells:
            key = Spelled(key, dtype, place.spells)
            dtype = np.dtype(bool) if place.spells == "bool" else dtype
    elements = _elements(dtype) if isinstance(dtype, np.dtype) else dtype
    contents.add(Array(key, path, path, path, shape, elements, **facts))  # type: ignore[arg-type]


_elements = functools.lru_cache(maxsize=256)(elements_in)


def _placed(
    contents: Contents, path: KeyPath, place: Place, shape: tuple[int, ...], dtype: np.dtype
) -> tuple[Hashable, dict[str, object]]:
    size, lies = place.gzipped or contents.stamps[0].size, (place.offset, place.fortran_order)
    extent = Extent(joined(path), 0, size, size)
    stored = npy.NpyArray(extent, place.offset, shape, dtype, place.fortran_order, place.stride)
    check_whole(contents, stored.end, place.gzipped)
    if place.gzipped:
        check_fits(contents.path, "it", place.gzipped, GUNZIP)
        return Gzipped(stored), {"is_streamed": True}
    if stored.nbytes and not (place.stride or place.spells):
        contents.layouts[stored] = Contiguous(contents.path, dtype, shape, *lies)
    return stored, {"chunks": npy.chunks_of(stored)}


def check_whole(contents: Contents, end: int, inflated_bytes: int = 0) -> None:
    """Its headers say that the file has `end` bytes or more."""
    if (lacking := end - (inflated_bytes or contents.stamps[0].size)) > 0:
        cause = f"it is truncated: {lacking:,} bytes or more are missing at its end"
        raise SourceError(contents.path, cause, REPLACE_IT)


class LibraryReader:
    """An `ArrayReader`. It opens the file with the library only if an array needs that."""

    def __init__(self, format: LibraryFormat, path: Path, stack: contextlib.ExitStack) -> None:
        self._format, self._path, self._stack = format, path, stack

    @functools.cached_property
    def _direct(self) -> npy.NpyReader:
        return self._stack.enter_context(npy.open_reader(self._path))

    @functools.cached_property
    def _library(self) -> LibraryFile:
        return self._stack.enter_context(self._format.open_file(self._path))

    def read(self, array: Array, *ranges: slice) -> list[np.ndarray]:
        if isinstance(key := array.key, Summed):
            key.check(one_box(key.shape, ranges))
            array = dataclasses.replace(array, key=key.stored)
        if isinstance(array.key, npy.NpyArray):
            return self._direct.read(array, *ranges)
        with self._format.failures(self._path):
            if isinstance(array.key, Spelled):
                as_stored = (Element((), array.key.dtype),)
                letters = dataclasses.replace(array, key=array.key.stored, elements=as_stored)
                values = array.key.read(self._path, array.path, *self.read(letters, *ranges))
            elif isinstance(array.key, Gzipped):
                values = array.key.read(self._path, ranges)
            else:
                values = np.asarray(self._library.read(array.key, ranges))
        return [extract(values, element) for element in array.elements]

    def layout(self, array: Array) -> Layout | None:
        if isinstance(key := array.key, Summed):
            stored = self.layout(dataclasses.replace(array, key=key.stored))
            return stored and SummedLayout(stored.path, stored.dtype, stored.shape, key, stored)
        return self._direct.layout(array) if isinstance(array.key, npy.NpyArray) else None

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        return self._path.stat().st_size * any(array.is_variable_length for array in arrays)


@contextlib.contextmanager
def open_reader(format: LibraryFormat, path: Path) -> Iterator[LibraryReader]:
    with contextlib.ExitStack() as stack:
        yield LibraryReader(format, path, stack)
