"""The `Table`s that are made of arrays: a row is a slice of each, or a whole record."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats import blocks
from scitfds.formats.contents import TEXT, Array, ArrayReader, Contents, Element, along, total_bytes
from scitfds.formats.parts import ColumnValues, Field
from scitfds.planning.names import common_group, listed
from scitfds.planning.read.indexes import RowIndex
from scitfds.planning.read.tables import BaseTable, check_example_size
from scitfds.storage.manifest import size_and_mtime
from scitfds.support.nests import KeyPath, Tree, joined, nest
from scitfds.support.types import Shape

_COUNTS = np.dtype(np.int64)
MAX_BLOCK_ARRAYS = 4096
# Features that the headers gave, such as names and attributes, with a value for each record.
FromHeaders = dict[KeyPath, tuple[Field, ColumnValues]]


@dataclasses.dataclass(frozen=True)
class ArrayFeature:
    """One element of an array in one example, in a form that stock TFDS can store."""

    name: KeyPath
    element: Element
    shape: Shape  # not counting the inside of a variable-length sequence
    class_names: tuple[str, ...] | None = None
    axes: tuple[str, ...] = ()  # the name of each, or "", where the file names any

    @property
    def _is_one_sequence(self) -> bool:
        return self.element.sequence is not None and set(self.shape) <= {1}

    @property
    def _sizes(self) -> tuple[str, Shape] | None:
        """Where no tensor can hold it, its values are flattened, and this field undoes that."""
        sequence, shape = self.element.sequence, self.shape
        if sequence is not None and not self._is_one_sequence:
            return ("lengths", shape) if len(sequence) == 1 else ("shapes", (*shape, len(sequence)))
        is_jagged_text = self.element.dtype == TEXT and shape.count(None) > 1
        return ("shape", (len(shape),)) if is_jagged_text else None

    def fields(self) -> list[tuple[KeyPath, Field]]:
        dtype, sequence = self.element.dtype, self.element.sequence
        if self._sizes is None:
            return [(self.name, Field(dtype, sequence or self.shape, self.class_names))]
        name, shape = self._sizes
        values = (*self.name, "values"), Field(dtype, (None,))
        return [values, ((*self.name, name), Field(_COUNTS, shape))]

    def columns(self, values: np.ndarray | Sequence[np.ndarray]) -> dict[KeyPath, ColumnValues]:
        """`values` has one entry for each example."""
        if self._sizes is None:
            return {self.name: [*map(_only, values)] if self._is_one_sequence else values}
        flat, counts = zip(*map(self._flattened, values), strict=True)
        return {(*self.name, "values"): flat, (*self.name, self._sizes[0]): counts}

    def _flattened(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.element.sequence is None:
            return value.reshape(-1), np.array(value.shape, _COUNTS)
        rank = len(self.element.sequence)
        pieces = [np.empty(0, self.element.dtype), *(item.reshape(-1) for item in value.flat)]
        shapes = np.array([item.shape for item in value.flat], _COUNTS)
        shape = (*value.shape, rank) if rank > 1 else value.shape
        return np.concatenate(pieces), shapes.reshape(shape)


def _only(sequences: np.ndarray) -> np.ndarray:
    first = sequences.flat[0] if sequences.dtype == object and sequences.size == 1 else None
    return first if isinstance(first, np.ndarray) else sequences


def shared_group(arrays: Iterable[Array]) -> KeyPath:
    """What the features' names have in common, and so leave out."""
    return common_group((*a.name, *element.path) for a in arrays for element in a.elements)


def _features(
    array: Array, shape: Shape, group: KeyPath, values: Iterable[list[np.ndarray]], cut: int | None
) -> list[ArrayFeature]:
    """One example has `shape`, and lacks the axis `cut`. `values` are read only for an enum."""
    # A scalar enum becomes a class label, unless a value (a fill value, say) has no name.
    scalars = [e for e in array.elements if not (shape or e.shape) and e.sequence is None]
    classes = {element: element.class_names for element in scalars if element.class_names}
    for block in values if classes else ():
        for element, some in zip(array.elements, block, strict=True):
            if element in classes and np.any((some < 0) | (some >= len(classes[element]))):
                del classes[element]
        if not classes:
            break
    features, dims = [], [dim for axis, dim in enumerate(array.dims) if axis != cut]
    for element in array.elements:
        # TFDS cannot parse a fixed axis of length zero, but a free one may be empty.
        own = tuple(length or None for length in (*shape, *element.shape))
        name = (*array.name, *element.path)[len(group) :]
        axes = (*dims, *[""] * len(element.shape)) if array.dims else ()
        features.append(ArrayFeature(name, element, own, classes.get(element), axes))
    return features


def has_field(features: Iterable[ArrayFeature], name: KeyPath) -> bool:
    return any(name == path for feature in features for path, _ in feature.fields())


def _runs(starts: np.ndarray, nbytes: int) -> list[tuple[int, int]]:
    """Cuts rows into runs of about `nbytes`, given the byte at which each row starts."""
    cuts = np.flatnonzero(np.diff(starts // nbytes)) + 1
    return list(itertools.pairwise([0, *cuts.tolist(), len(starts)]))


@dataclasses.dataclass(frozen=True)
class SlicedArray:
    """An array cut along `axis`: one item a row or, with an `index`, a run of them."""

    array: Array
    axis: int
    index: RowIndex | None

    @property
    def rows(self) -> int:
        return self.index.rows if self.index else self.array.shape[self.axis]

    @property
    def item_bytes(self) -> int:
        return self.array.nbytes // max(1, self.array.shape[self.axis])

    @property
    def chunk_rows(self) -> int:
        return self.array.chunks[self.axis] if self.array.chunks and not self.index else 1

    @property
    def example_shape(self) -> Shape:
        kept = [self.index.row_length] if self.index else []
        return (*self.array.shape[: self.axis], *kept, *self.array.shape[self.axis + 1 :])


class SliceTable(BaseTable):
    def __init__(self, contents: Contents, sliced: Sequence[SlicedArray], group: KeyPath) -> None:
        """The features' names leave out `group`."""
        self._open, self._sliced = contents.open, sliced
        self._indexes = list(dict.fromkeys(one.index for one in sliced if one.index))
        arrays, rows = [one.array for one in sliced], sliced[0].rows
        if one := next((one for one in sliced if one.rows != rows), None):
            first, other = joined(arrays[0].path), joined(one.array.path)
            cause = f"'{first}' has {rows:,} rows, but '{other}' has {one.rows:,}"
            raise SourceError(contents.path, cause, "Mend the file, or leave one out with --skip.")
        with self._open() as reader:
            longest = {index: index.longest_row(reader) for index in self._indexes}
            largest = sum(s.item_bytes * (longest[s.index] if s.index else 1) for s in sliced)
            check_example_size(contents.path, largest)
            sizes = [(one.array.nbytes, one.chunk_rows) for one in sliced]
            sizes.append((reader.variable_bytes(arrays), 1))
            ranges = blocks.block_ranges([(-(-n // max(1, rows)), c) for n, c in sizes], 0, rows)
            self.features = dict[Array, list[ArrayFeature]]()
            for one in sliced:
                values = (reader.read(one.array, *along(one.axis, *some)) for some in ranges)
                shape, cut = one.example_shape, None if one.index else one.axis
                self.features[one.array] = _features(one.array, shape, group, values, cut)
        fields = (item for some in self.features.values() for one in some for item in one.fields())
        super().__init__(contents.path, fields, ranges)

    def narrowed(self, name: KeyPath) -> SliceTable:
        narrow = copy.copy(self)
        narrow._sliced = [one for one in self._sliced if has_field(self.features[one.array], name)]
        return narrow

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        with self._open() as reader:
            for first, last in self._ranges_within(start, stop):
                offsets = {index: index.offsets(reader, first, last) for index in self._indexes}
                # The ranges assume rows of average size, so a run of long ones is cut again.
                starts = np.zeros(last - first, np.int64)
                for one in self._sliced:
                    if one.index:
                        starts += (offsets[one.index][:-1] - offsets[one.index][0]) * one.item_bytes
                for low, high in _runs(starts, 2 * blocks.BLOCK_BYTES):
                    within = {index: some[low : high + 1] for index, some in offsets.items()}
                    yield self._block(reader, slice(first + low, first + high), within)

    def _block(
        self, reader: ArrayReader, rows: slice, offsets: Mapping[RowIndex, np.ndarray]
    ) -> Tree[ColumnValues]:
        block: dict[KeyPath, ColumnValues] = {}
        for one in self._sliced:
            at = offsets[one.index] if one.index else None
            items = (rows.start, rows.stop) if at is None else (int(at[0]), int(at[-1]))
            read = reader.read(one.array, *along(one.axis, *items))
            for feature, values in zip(self.features[one.array], read, strict=True):
                if at is None:
                    block.update(feature.columns(np.moveaxis(values, one.axis, 0)))
                else:
                    block.update(feature.columns(np.split(values, at[1:-1] - at[0], one.axis)))
        return nest(block)


@dataclasses.dataclass(frozen=True)
class Record:
    """`arrays` are named as they are within the record. `group` holds it, if one does."""

    label: str
    arrays: list[Array]
    group: KeyPath | None = None


@dataclasses.dataclass(frozen=True)
class RecordColumn:
    """The array of one name in every record, described by the first one that is not empty."""

    array: Array
    shape: Shape
    features: list[ArrayFeature]

    def key_of(self, array: Array) -> Hashable:
        """None for an empty array of another type, as `[]` is when NumPy saves it."""
        return array.key if array.schema == self.array.schema else None

    def read(self, reader: ArrayReader, key: Hashable, *ranges: slice) -> list[np.ndarray]:
        if key is not None:
            return reader.read(dataclasses.replace(self.array, key=key), *ranges)
        shape = [length or 0 for length in self.shape]
        elements = self.array.elements
        return [np.empty((*shape, *e.shape), object if e.sequence else e.dtype) for e in elements]


def columns_of(
    records: Sequence[tuple[Contents, Record]],
    steps: Mapping[KeyPath, int],
    group: KeyPath | None = None,
) -> list[RecordColumn]:
    """The records all have arrays of the same names. An example lacks the axes in `steps`."""
    by_name: dict[KeyPath, list[tuple[Contents, Array]]] = {}
    for contents, record in records:
        for array in record.arrays:
            by_name.setdefault(array.name, []).append((contents, array))
    firsts = [next((a for _, a in some if a.size), some[0][1]) for some in by_name.values()]
    group = shared_group(firsts) if group is None else group
    return [_column(first, by_name[first.name], group, steps.get(first.name)) for first in firsts]


def _column(
    first: Array, arrays: list[tuple[Contents, Array]], group: KeyPath, steps: int | None
) -> RecordColumn:
    def read_all() -> Iterator[list[np.ndarray]]:
        for contents, array in arrays:
            with contents.open() as reader:
                yield reader.read(array)

    shape: Shape = first.shape
    enums = [element.enum for element in first.elements]
    for contents, array in arrays:
        if array.schema == first.schema and [e.enum for e in array.elements] == enums:
            shape = tuple(a if a == b else None for a, b in zip(shape, array.shape, strict=True))
        elif first.ndim and not array.size:
            shape = (None, *shape[1:])
        else:
            one, other = (f"'{joined(a.path)}' is {_summary(a)}" for a in (array, first))
            if arrays[0][0] is not contents:
                other += f" in {arrays[0][0].path.name}"
            remedy = "Convert them apart, or leave it out with --skip."
            raise SourceError(contents.path, f"the schemas differ: {one}, but {other}", remedy)
    own = tuple(length for axis, length in enumerate(shape) if axis != steps)
    return RecordColumn(first, shape, _features(first, own, group, read_all(), steps))


def _summary(array: Array) -> str:
    members = [f"{name}={value}" for element in array.elements for name, value in element.enum]
    return f"{array.summary} {listed(members)}".strip()


class RecordsTable(BaseTable):
    def __init__(
        self,
        contents: Contents,
        records: Sequence[Record],
        columns: Sequence[RecordColumn],
        from_headers: FromHeaders,
    ) -> None:
        self._open, self._columns, self._from_headers = contents.open, columns, from_headers
        sizes = [total_bytes(record.arrays) for record in records]
        check_example_size(contents.path, max(sizes))
        by_name = ({array.name: array for array in record.arrays} for record in records)
        self._keys = [[c.key_of(arrays[c.array.name]) for c in columns] for arrays in by_name]
        varies = any(column.array.is_variable_length for column in columns)
        unlisted = size_and_mtime(contents.path)[0] // len(sizes) if varies else 0
        # A part also stays short enough in arrays to share the work among threads.
        least = blocks.BLOCK_BYTES * len(columns) // MAX_BLOCK_ARRAYS
        starts = np.cumsum([0, *(max(size + unlisted, least) for size in sizes[:-1])])
        fields = [item for column in columns for one in column.features for item in one.fields()]
        fields += [(name, field) for name, (field, _) in from_headers.items()]
        super().__init__(contents.path, fields, _runs(starts, blocks.BLOCK_BYTES))

    def narrowed(self, name: KeyPath) -> RecordsTable:
        narrow = copy.copy(self)
        places = [n for n, column in enumerate(self._columns) if has_field(column.features, name)]
        narrow._columns = [self._columns[n] for n in places]
        narrow._keys = [[keys[n] for n in places] for keys in self._keys]
        return narrow

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        with self._open() as reader:
            for rows in self._ranges_within(start, stop):
                yield self._block(reader, slice(*rows))

    def _block(self, reader: ArrayReader, rows: slice) -> Tree[ColumnValues]:
        block: dict[KeyPath, ColumnValues] = {}
        for place, column in enumerate(self._columns):
            read = [column.read(reader, keys[place]) for keys in self._keys[rows]]
            for feature, values in zip(column.features, zip(*read, strict=True), strict=True):
                block.update(feature.columns(values))
        block.update({name: values[rows] for name, (_, values) in self._from_headers.items()})
        return nest(block)
