"""A library's arrays, attributes and axes as `Contents`, and its failures as errors."""

import contextlib
import dataclasses
import functools
import importlib
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

import numpy as np

from scitfds.errors import ScitfdsError, SourceError, reading
from scitfds.formats.attributes import Attributes
from scitfds.formats.base import Claim, first_bytes, suffix
from scitfds.formats.contents import REPLACE_IT, Array, Contents, Element, absolute
from scitfds.formats.describers import describe_each
from scitfds.formats.direct.layouts import Contiguous
from scitfds.formats.elements import elements_in, extract
from scitfds.formats.npy import reader as npy
from scitfds.formats.npy.extents import Extent
from scitfds.support.console import format_bytes
from scitfds.support.nests import KeyPath, joined
from scitfds.support.types import Json

# Of what a library can only decode whole.
MAX_WHOLE_BYTES = 2 << 30
IMAGE: KeyPath = ("image",)


class LibraryFile(Protocol):
    """An open file. A module of this folder gives one from its `open_file(path)`."""

    def describe(self, contents: Contents) -> None:
        """Calls `add` for each array."""

    def read(self, key: Hashable, ranges: Sequence[slice]) -> np.ndarray:
        """`ranges` of the first axes, for an array that was given no `Place`."""


@dataclasses.dataclass(frozen=True)
class LibraryFormat:
    name: str
    module: str  # in this folder
    extra: str  # of setup.py, which installs the library
    signature: bytes  # a pattern for the first bytes, after any gzip is undone
    suffixes: tuple[str, ...] = ()  # a file with one of these is taken even if it is damaged
    options: None = None

    def claim(self, path: Path) -> Claim:
        if re.match(self.signature, first_bytes(path, unzipped=self.may_be_zipped), re.DOTALL):
            return Claim.STRONG
        return Claim.of(weak=suffix(path) in self.suffixes)

    def claim_in_folder(self, path: Path) -> Claim:
        return Claim.of(weak=suffix(path) in self.suffixes and not path.is_dir())

    @property
    def may_be_zipped(self) -> bool:
        return self.module in ("nifti", "fits")

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        return describe_each(self.described, paths)

    def described(self, path: Path) -> Contents:
        contents = Contents(path, open=functools.partial(open_reader, self, path))
        if self.claim(path) is not Claim.STRONG:
            cause = f"not a {self.name} file" if first_bytes(path) else "the file is empty"
            raise SourceError(path, cause, REPLACE_IT)
        with self.failures(path), self.open_file(path) as file:
            file.describe(contents)
        return contents

    def open_file(self, path: Path) -> AbstractContextManager[LibraryFile]:
        try:
            module = importlib.import_module(f"{__package__}.{self.module}")
        except ImportError as error:
            cause = f"reading {self.name} needs the {error.name} library"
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
                cause = f"the {self.name} file is damaged or cut short ({said})"
                raise SourceError(path, cause, REPLACE_IT) from error


def install(extra: str) -> str:
    return f"Run `pip install 'scitfds[{extra}]'`."


@dataclasses.dataclass(frozen=True)
class Place:
    """Where the library says that an array lies in one piece. It is read without the library."""

    offset: int
    fortran_order: bool = False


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
        place, size = key, contents.stamps[0].size
        whole = Extent(joined(path), 0, size, size)
        key = npy.NpyArray(whole, place.offset, shape, dtype, place.fortran_order)
        check_whole(contents, place.offset + key.nbytes)
        facts["chunks"] = npy.chunks_of(key)
        if key.nbytes:
            lies = place.offset, place.fortran_order
            contents.layouts[key] = Contiguous(contents.path, dtype, shape, *lies)
    elements = _elements(dtype) if isinstance(dtype, np.dtype) else dtype
    contents.add(Array(key, path, path, path, shape, elements, **facts))  # type: ignore[arg-type]


_elements = functools.lru_cache(maxsize=256)(elements_in)


def check_whole(contents: Contents, end: int) -> None:
    """Its headers say that the file has `end` bytes or more."""
    if (lacking := end - contents.stamps[0].size) > 0:
        cause = f"it is truncated: {lacking:,} bytes or more are missing at its end"
        raise SourceError(contents.path, cause, REPLACE_IT)


def is_too_large(contents: Contents, path: KeyPath, nbytes: int, remedy: str) -> bool:
    """Refuses an array of which so much must be decoded at once."""
    if nbytes > MAX_WHOLE_BYTES:
        cause = (
            f"'{absolute(path)}' can only be decoded {format_bytes(nbytes)} at a time, past the "
            f"limit of {format_bytes(MAX_WHOLE_BYTES)}"
        )
        contents.problems[path] = SourceError(contents.path, cause, remedy)
    return nbytes > MAX_WHOLE_BYTES


def box(shape: Sequence[int], ranges: Sequence[slice]) -> list[range]:
    cuts = [*ranges, *[slice(None)] * (len(shape) - len(ranges))]
    return [range(length)[cut] for length, cut in zip(shape, cuts, strict=True)]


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
        if isinstance(array.key, npy.NpyArray):
            return self._direct.read(array, *ranges)
        with self._format.failures(self._path):
            values = np.asarray(self._library.read(array.key, ranges))
        return [extract(values, element) for element in array.elements]

    def layout(self, array: Array) -> Contiguous | None:
        return self._direct.layout(array) if isinstance(array.key, npy.NpyArray) else None

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        return self._path.stat().st_size * any(array.is_variable_length for array in arrays)


@contextlib.contextmanager
def open_reader(format: LibraryFormat, path: Path) -> Iterator[LibraryReader]:
    with contextlib.ExitStack() as stack:
        yield LibraryReader(format, path, stack)
