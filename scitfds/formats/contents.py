"""What a file holds, in the same terms for every format: arrays with attributes, or tables."""

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attribute, Attributes
from scitfds.formats.stamps import Stamp, stamp_of
from scitfds.formats.tables import Table, listed
from scitfds.storage.manifest import size_and_mtime
from scitfds.support.console import format_bytes
from scitfds.support.nests import KeyPath, joined
from scitfds.support.types import Shape

TEXT = np.dtype(object)
# What an array is called where it is all that a file holds.
UNNAMED: KeyPath = ("data",)
MAX_DEPTH = 64
REPLACE_IT = "Copy or download the file again, or move it out of the source folder."
CUT_IT = "Cut it to the rows that were written"
# A header can claim any size, and the list of parts would grow with it.
MAX_LENGTH = 10**11
MAX_BYTES = 64 << 40
# From this length on, a source must have a byte for every few rows that it declares.
_VAST_LENGTH, _MAX_ROWS_A_BYTE = 10**9, 100
_TYPICAL_VARIABLE_BYTES = 64
_nbytes, _schema, _unusable = map(operator.attrgetter, ("nbytes", "schema", "unusable"))


@dataclass(frozen=True, slots=True)
class Element:
    """One plain number or string in an array's type. A compound type has several."""

    steps: tuple[str | None, ...]  # the way to it: field names, and None to enter a sequence
    dtype: np.dtype  # what it becomes: a native number type, or `TEXT`
    shape: tuple[int, ...] = ()  # its fixed axes within one stored value
    sequence: Shape | None = None  # the shape of the variable-length sequence that it is in
    width: int = 0  # the bytes of a fixed-length string
    swapped: bool = False  # the format's library hands over its bytes in the wrong order
    enum: tuple[tuple[str, int], ...] = ()
    units: str = ""  # of dates and durations
    unusable: str = ""  # why TensorFlow cannot hold it, if so
    # Worked out once, since many arrays share an element.
    nbytes: int = field(init=False, repr=False, compare=False)  # a guess if its length varies
    schema: Hashable = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        one = _TYPICAL_VARIABLE_BYTES if self.is_variable_length else self.width
        object.__setattr__(self, "nbytes", (one or self.dtype.itemsize) * math.prod(self.shape))
        object.__setattr__(self, "schema", (self.steps, self.dtype.str, self.shape, self.sequence))

    @property
    def path(self) -> KeyPath:
        return tuple(step for step in self.steps if step is not None)

    @property
    def is_variable_length(self) -> bool:
        return self.sequence is not None or (self.dtype == TEXT and not self.width)

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu" and self.sequence is None and not self.enum

    @property
    def class_names(self) -> tuple[str, ...]:
        """An enum's names, if they stand for 0, 1, 2 and so on."""
        counted = [value for _, value in self.enum] == list(range(len(self.enum)))
        return tuple(name for name, _ in self.enum) if counted else ()


@dataclass(frozen=True, slots=True)
class Division:
    """What a format says of an index: it cuts the arrays of the span `items` into `rows`."""

    items: str
    rows: str
    form: str  # as for --ragged
    by_columns: bool = False  # those rows are the columns of a matrix


@dataclass(frozen=True, slots=True, eq=False)
class Array:
    key: Hashable  # what its reader finds it by, such as its path in the file
    path: KeyPath
    name: KeyPath  # `path`, until planning takes out what tells examples or splits apart
    identity: Hashable  # equal for two links to one array
    shape: tuple[int, ...]  # as its writer saw it, like `chunks`
    elements: tuple[Element, ...]
    chunks: tuple[int, ...] | None = None
    dims: tuple[str, ...] = ()  # the name of each axis, or "", where the file names any
    labels: frozenset[str] = frozenset()  # those of `dims` that only describe this array's axes
    unlimited: tuple[int, ...] = ()  # the axes that may grow
    is_coordinate: bool = False  # it labels an axis of other arrays
    column_major: bool = False  # as in MATLAB, where examples are often the last axis
    # What its first axes run over, by the format. Axes of different spans are never the same rows.
    spans: tuple[str, ...] = ()
    whole: KeyPath | None = None  # the object, such as a sparse matrix, that it is only a part of
    divides: Division | None = None
    is_streamed: bool = False  # a value is reached only by decoding all that come before it
    is_image: bool = False  # by its format, one picture or volume: its axes are no rows

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """Numbers and strings in it, with a sequence counted as one."""
        return math.prod(self.shape) * sum(math.prod(e.shape) for e in self.elements)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * sum(map(_nbytes, self.elements))

    @property
    def item_axis(self) -> int:
        """MATLAB has no 1-D arrays: it stores a list as one row or one column."""
        return 1 if self.column_major and self.ndim == 2 and self.shape[0] == 1 else 0

    @property
    def length(self) -> int:
        return self.shape[self.item_axis]

    @property
    def is_variable_length(self) -> bool:
        return any(element.is_variable_length for element in self.elements)

    @property
    def is_text(self) -> bool:
        return all(element.dtype == TEXT for element in self.elements)

    @property
    def is_numbers(self) -> bool:
        """True for an array of one plain number type."""
        first = self.elements[0]
        return not (first.steps or first.enum or first.shape) and first.dtype.kind in "iufc"

    @property
    def schema(self) -> Hashable:
        """Equal for arrays that could be the same feature of two examples."""
        return len(self.shape), *map(_schema, self.elements)

    @property
    def summary(self) -> str:
        """Its shape and type, for a person."""
        first = self.elements[0]
        if first.path:
            return f"{self.shape} compound of {listed([joined(e.path) for e in self.elements], 6)}"
        kind = "enum" if first.enum else "text" if first.dtype == TEXT else first.dtype.name
        if first.sequence:
            kind = f"variable-length {kind}"
        return f"{(*self.shape, *first.shape)} {kind}"

    @property
    def dimensions(self) -> tuple[str, ...]:
        """Those of `dims` that arrays of the file share, as in netCDF; "" for the other axes."""
        return tuple("" if name in self.labels else name for name in self.dims)

    def dimension(self, axis: int) -> str:
        return self.dimensions[axis] if self.dims else ""

    def span(self, axis: int = 0) -> str:
        """Empty for ordinary rows, which go together if they are as many."""
        return self.spans[axis] if axis < len(self.spans) else ""

    def named(self, name: KeyPath) -> "Array":
        # A file may hold a million arrays, and `replace` takes several times as long.
        return Array(self.key, self.path, name, *_after_name(self))


_after_name = operator.attrgetter(*(one.name for one in fields(Array)[3:]))


class ArrayReader(Protocol):
    """An open file of arrays."""

    def read(self, array: Array, *ranges: slice) -> list[np.ndarray]:
        """The values of each element, within `ranges` of the first axes.

        The shape is that of what `array.key` names: records of one kind share one `Array`.
        """

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        """At most this much is in the variable-length values of `arrays`."""


class IndexedTable(Protocol):
    """A table with an index, under a key of a file that may hold more: a data frame."""

    def open(self, keep_index: bool) -> Table:
        """`keep_index` makes a feature even of an index that only counts the rows."""

    def index(self) -> Table: ...


@dataclass
class Marks:
    """What a file says of its own arrays, by a convention such as CF or NeXus."""

    signals: dict[KeyPath, tuple[str, ...]] = field(default_factory=dict)  # main data, with dims
    default_group: KeyPath = ()  # where to look for a signal first
    axes: dict[KeyPath, str] = field(default_factory=dict)  # X, Y, Z or T, for a coordinate
    images: set[KeyPath] = field(default_factory=set)
    # Integers that are stored half their range away, as FITS stores unsigned ones.
    shifted: set[KeyPath] = field(default_factory=set)
    is_model: bool = False  # it holds the weights of a model
    is_one_table: bool = False  # its groups are parts of the same rows, however alike they are


def _no_arrays() -> AbstractContextManager[ArrayReader]:
    raise TypeError("A format that lists arrays must give Contents.open")


@dataclass
class Contents:
    path: Path
    table: Callable[[], Table] | None = None  # opens the file, if one table is all it is
    frames: dict[KeyPath, IndexedTable] = field(default_factory=dict)
    arrays: list[Array] = field(default_factory=list)
    open: Callable[[], AbstractContextManager[ArrayReader]] = _no_arrays  # must be picklable
    attributes: dict[KeyPath, Attributes] = field(default_factory=dict)  # by group or array
    marks: Marks = field(default_factory=Marks)
    skipped: dict[KeyPath, str] = field(default_factory=dict)  # why it cannot be a feature
    problems: dict[KeyPath, SourceError] = field(default_factory=dict)  # raised unless left out
    lost_attributes: list[tuple[KeyPath, str]] = field(default_factory=list)  # JSON has no form
    # For an array that is put together from others: the attributes of each, by its name.
    pieces: dict[KeyPath, dict[str, Attributes]] = field(default_factory=dict)
    gaps: dict[KeyPath, list[str]] = field(default_factory=dict)  # notices of fill values
    # netCDF's own fill value, for each variable that names none.
    default_fills: dict[KeyPath, np.generic] = field(default_factory=dict)
    linked: dict[Path, Stamp] = field(default_factory=dict)  # files that hold some of its values
    synthetic: bool = False
    # Keeps the rest of the program from meeting the file while it is briefly open. Picklable too.
    turn: Callable[[], AbstractContextManager[object]] = nullcontext
    stamps: Sequence[Stamp] = ()  # of `path`, from before its headers were read
    # Of some arrays, by key: what its reader would say, noted while the file was open.
    layouts: dict[Hashable, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.stamps = self.stamps or (stamp_of(self.path),)

    def attribute(self, path: KeyPath, name: str) -> Attribute:
        return self.attributes.get(path, {}).get(name)

    def add(self, array: Array) -> None:
        """Lists as much of the array as can be stored, and says why not the rest."""
        path, elements = array.path, array.elements
        if (rows := max(array.shape or (0,))) > MAX_LENGTH or array.nbytes > MAX_BYTES:
            cause = f"is {array.summary}, past the limits of {MAX_LENGTH:,} along an axis and "
            return self.refuse(path, f"{cause}{format_bytes(MAX_BYTES)} an array")
        if rows >= _VAST_LENGTH:
            remedy = f"{CUT_IT}, or leave it out with --skip."
            if error := hollowness([self.path, *self.linked], f"'{absolute(path)}'", rows, remedy):
                self.problems[path] = error
                return
        if not any(map(_unusable, elements)):
            return self.arrays.append(array) if elements else None
        self.skipped.update({(*path, *e.path): e.unusable for e in elements if e.unusable})
        if usable := tuple(element for element in elements if not element.unusable):
            self.arrays.append(replace(array, elements=usable))

    def extend(self, other: "Contents") -> None:
        """With the lists and mappings of what was found in another part of the file."""
        for name, more in vars(other).items():
            if isinstance(more, list):
                getattr(self, name).extend(more)
            elif isinstance(more, dict):
                getattr(self, name).update(more)

    def refuse(self, path: KeyPath, cause: str, remedy: str = "Leave it out with --skip.") -> None:
        self.problems[path] = SourceError(self.path, f"'{absolute(path)}' {cause}", remedy)


class HollowError(SourceError):
    """A source that declares far more rows than it can hold real values for."""


def hollowness(
    files: Sequence[Path], subject: str, rows: int, remedy: str = f"{CUT_IT}."
) -> HollowError | None:
    """The first of `files` declares the rows, and the others hold values for it."""
    if rows < _VAST_LENGTH:
        return None
    size = sum(size_and_mtime(file)[0] for file in files)
    if rows <= size * _MAX_ROWS_A_BYTE:
        return None
    cause = (
        f"{subject} declares {rows:,} rows in {format_bytes(size)}, so nearly all are empty: from "
        f"{_VAST_LENGTH:,} rows on, the limit is {_MAX_ROWS_A_BYTE} for each stored byte"
    )
    return HollowError(files[0], cause, remedy)


def absolute(path: KeyPath) -> str:
    """A path from the root of its file, in a form that can be printed and typed as a pattern."""
    return "/" + "".join(c if c.isprintable() else "?" for c in joined(path))


def along(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    """The ranges that cut only `axis`."""
    return *[slice(None)] * axis, slice(start, stop)


def total_bytes(arrays: Iterable[Array]) -> int:
    return sum(map(_nbytes, arrays))


def largest(arrays: Iterable[Array]) -> Array:
    return max(arrays, key=lambda array: array.nbytes)
