"""What a file holds, in the same terms for every format: arrays with attributes, or tables."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attribute, Attributes
from scitfds.formats.tables import Table, listed
from scitfds.support.nests import KeyPath, joined
from scitfds.support.types import Shape

TEXT = np.dtype(object)
_TYPICAL_VARIABLE_BYTES = 64


@dataclasses.dataclass(frozen=True, slots=True)
class Element:
    """One plain number or string in an array's type. A compound type has several.

    Attributes:
        steps: The way to it from a stored value: field names, and None to enter a sequence.
        dtype: What it becomes: a native number type, or `object` for strings.
        shape: Its fixed axes within one stored value.
        sequence: The shape of each variable-length sequence, if it is in one.
        width: The bytes of a fixed-length string.
        swapped: The format's library hands over its bytes in the wrong order.
        enum: Names and their values.
        units: For dates and durations.
        unusable: Why TensorFlow cannot hold it, if so.
    """

    steps: tuple[str | None, ...]
    dtype: np.dtype
    shape: tuple[int, ...] = ()
    sequence: Shape | None = None
    width: int = 0
    swapped: bool = False
    enum: tuple[tuple[str, int], ...] = ()
    units: str = ""
    unusable: str = ""

    @property
    def path(self) -> KeyPath:
        return tuple(step for step in self.steps if step is not None)

    @property
    def is_variable_length(self) -> bool:
        return self.sequence is not None or (self.dtype == TEXT and not self.width)

    @property
    def nbytes(self) -> int:
        """Only a guess if its length varies."""
        one = self.width or self.dtype.itemsize
        return (_TYPICAL_VARIABLE_BYTES if self.is_variable_length else one) * math.prod(self.shape)

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu" and self.sequence is None and not self.enum

    @property
    def class_names(self) -> tuple[str, ...]:
        """An enum's names, if they stand for 0, 1, 2 and so on."""
        counted = [value for _, value in self.enum] == list(range(len(self.enum)))
        return tuple(name for name, _ in self.enum) if counted else ()


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Array:
    """
    Attributes:
        key: Its path in the file, as the format spells it.
        path: The same as text.
        name: `path`, until planning takes out what tells examples or splits apart.
        identity: Equal for two links to one array.
        shape, chunks: As its writer saw them.
        dims: The name of each axis, or "", where the file names any.
        unlimited: The axes that may grow.
        is_coordinate: It labels an axis of other arrays.
        column_major: From a program such as MATLAB, where examples are often the last axis.
    """

    key: bytes | str
    path: KeyPath
    name: KeyPath
    identity: Hashable
    shape: tuple[int, ...]
    elements: tuple[Element, ...]
    chunks: tuple[int, ...] | None = None
    dims: tuple[str, ...] = ()
    unlimited: tuple[int, ...] = ()
    is_coordinate: bool = False
    column_major: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """Numbers and strings in it, with a sequence counted as one."""
        return math.prod(self.shape) * sum(math.prod(e.shape) for e in self.elements)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * sum(element.nbytes for element in self.elements)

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
        return self.ndim, *((e.steps, e.dtype.str, e.shape, e.sequence) for e in self.elements)

    @property
    def summary(self) -> str:
        """Its shape and type, for a person."""
        first = self.elements[0]
        if first.path:
            return f"{self.shape} compound of {listed([joined(e.path) for e in self.elements], 6)}"
        kind = "enum" if first.enum else "text" if first.dtype == TEXT else first.dtype.name
        return f"{(*self.shape, *first.shape)} {'variable-length ' * bool(first.sequence)}{kind}"

    def dim(self, axis: int) -> str:
        return self.dims[axis] if self.dims else ""

    def named(self, name: KeyPath) -> "Array":
        return dataclasses.replace(self, name=name)


class ArrayReader(Protocol):
    """An open file of arrays."""

    def read(self, array: Array, axis: int = 0, rows: slice | None = None) -> list[np.ndarray]:
        """The values of each element, in `rows` along `axis` or in the whole array."""

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        """At most this much is in the variable-length values of `arrays`."""


OpenArrays = Callable[[], contextlib.AbstractContextManager[ArrayReader]]


class IndexedTable(Protocol):
    """A table with an index, under a key of a file that may hold more: a data frame."""

    def open(self, keep_index: bool) -> Table:
        """`keep_index` makes a feature even of an index that only counts the rows."""

    def index(self) -> Table: ...


@dataclasses.dataclass
class Marks:
    """What a file says of its own arrays, by a convention such as CF or NeXus.

    Attributes:
        signals: The arrays that are its main data, with the names of their axes.
        default_group: Where to look for a signal first.
        axes: X, Y, Z or T, by the path of a coordinate.
        is_model: It holds the weights of a model.
    """

    signals: dict[KeyPath, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    default_group: KeyPath = ()
    axes: dict[KeyPath, str] = dataclasses.field(default_factory=dict)
    images: set[KeyPath] = dataclasses.field(default_factory=set)
    is_model: bool = False


def _no_arrays() -> contextlib.AbstractContextManager[ArrayReader]:
    raise TypeError("A format that lists arrays must give Contents.open")


@dataclasses.dataclass
class Contents:
    """
    Attributes:
        table: Opens the file as one table, if that is all it is.
        open: Opens the file to read `arrays`. It must be picklable.
        attributes: By the path of their group or array.
        skipped: What cannot be a feature, with the reason.
        problems: What stops the conversion unless the user leaves it out.
        linked: Other files that hold some of its values.
    """

    path: Path
    table: Callable[[], Table] | None = None
    frames: dict[KeyPath, IndexedTable] = dataclasses.field(default_factory=dict)
    arrays: list[Array] = dataclasses.field(default_factory=list)
    open: OpenArrays = _no_arrays
    attributes: dict[KeyPath, Attributes] = dataclasses.field(default_factory=dict)
    marks: Marks = dataclasses.field(default_factory=Marks)
    skipped: dict[KeyPath, str] = dataclasses.field(default_factory=dict)
    problems: dict[KeyPath, SourceError] = dataclasses.field(default_factory=dict)
    linked: dict[Path, None] = dataclasses.field(default_factory=dict)
    synthetic: bool = False

    def attribute(self, path: KeyPath, name: str) -> Attribute:
        return self.attributes.get(path, {}).get(name)


def absolute(path: KeyPath) -> str:
    """A path from the root of its file, in a form that can be printed and typed as a pattern."""
    return "/" + "".join(c if c.isprintable() else "?" for c in joined(path))


def total_bytes(arrays: Iterable[Array]) -> int:
    return sum(array.nbytes for array in arrays)


def largest(arrays: Iterable[Array]) -> Array:
    return max(arrays, key=lambda array: array.nbytes)
