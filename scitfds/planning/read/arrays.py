"""The `Table`s that are made of arrays: a row is a slice of each, or a whole record."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats import blocks
from scitfds.formats.contents import TEXT, Array, ArrayReader, Contents, Element, along, total_bytes
from scitfds.formats.direct.boxes import Boxes, groups_of, no_values
from scitfds.formats.parts import ColumnValues, Field
from scitfds.planning.names import common_group, listed
from scitfds.planning.read.columns import (
    BlockColumns,
    Regions,
    as_rows,
    cut,
    shapes_in,
    taken,
    within,
)
from scitfds.planning.read.indexes import RowIndex
from scitfds.planning.read.readers import KeptReader, Readers
from scitfds.planning.read.tables import BaseTable
from scitfds.planning.read.views import stamps_behind
from scitfds.storage.manifest import size_and_mtime
from scitfds.support.nests import KeyPath, Tree, joined, nest
from scitfds.support.types import Region, Shape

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

    def is_boxed(self, axes: Iterable[int] = ()) -> bool:
        """Whether its values are a box of its array's, and `axes` are among the array's own."""
        count = len(self.shape) - len(self.element.shape)
        return self.element.sequence is None and not self._sizes and all(n < count for n in axes)

    def fields(self) -> list[tuple[KeyPath, Field]]:
        dtype, sequence = self.element.dtype, self.element.sequence
        if self._sizes is None:
            return [(self.name, Field(dtype, sequence or self.shape, self.class_names))]
        name, shape = self._sizes
        values = (*self.name, "values"), Field(dtype, (None,))
        return [values, ((*self.name, name), Field(_COUNTS, shape))]

    @functools.cached_property
    def names(self) -> list[KeyPath]:
        return [name for name, _ in self.fields()]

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
    return any(name in feature.names for feature in features)


def take_features(
    features: Sequence[ArrayFeature],
    names: Sequence[KeyPath],
    regions: Regions,
    examples: Boxes,
    lacking: int | None,
    read: Callable[[tuple[Element, ...], Boxes], list[np.ndarray]],
) -> dict[KeyPath, ColumnValues]:
    """Those of `names` that one array has. An example is a box of it, without the axis `lacking`.

    The elements that are cut alike are read together, and only within their region.
    """
    axes = [axis for axis in range(examples.counts.shape[1]) if axis != lacking]
    alike: dict[int, tuple[Region | None, list[ArrayFeature]]] = {}
    for feature in (one for one in features if any(name in names for name in one.names)):
        region = regions.get(feature.name)
        region = region if region and feature.is_boxed(region.axes) else None
        alike.setdefault(id(region), (region, []))[1].append(feature)
    found: dict[KeyPath, ColumnValues] = {}
    for region, some in alike.values():
        boxes = within(examples, axes, region) if region else examples
        for feature, flat in zip(some, read(tuple(f.element for f in some), boxes), strict=True):
            for name, column in feature.columns(as_rows(flat, boxes.counts[:, axes])).items():
                found[name] = column if region else cut(column, regions.get(name))
    return found


def with_element_axes(
    features: Sequence[ArrayFeature], name: KeyPath, examples: Boxes, lacking: int | None
) -> np.ndarray | None:
    """The shape of each example of the feature `name`, if that follows from its box."""
    feature = next((one for one in features if one.name == name and one.is_boxed()), None)
    if feature is None:
        return None
    own = examples.counts if lacking is None else np.delete(examples.counts, lacking, 1)
    inner = np.array(feature.element.shape, np.int64)
    return np.hstack([own, np.broadcast_to(inner, (len(own), len(inner)))])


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
    def lacking(self) -> int | None:
        """The axis that an example does not have."""
        return None if self.index else self.axis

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
            longest: dict[RowIndex | None, int] = {
                index: index.longest_row(reader) for index in self._indexes
            }
            self.example_bytes = sum(s.item_bytes * longest.get(s.index, 1) for s in sliced)
            sizes = [(one.array.nbytes, one.chunk_rows) for one in sliced]
            sizes.append((reader.variable_bytes(arrays), 1))
            ranges = blocks.block_ranges([(-(-n // max(1, rows)), c) for n, c in sizes], 0, rows)
            self.features = dict[Array, list[ArrayFeature]]()
            for one in sliced:
                values = (reader.read(one.array, *along(one.axis, *some)) for some in ranges)
                shape, lacking = one.example_shape, one.lacking
                self.features[one.array] = _features(one.array, shape, group, values, lacking)
        fields = (item for some in self.features.values() for one in some for item in one.fields())
        super().__init__(contents.path, fields, ranges, stamps_behind(contents, arrays))

    def _holders(self, names: Sequence[KeyPath]) -> list[SlicedArray]:
        return [s for s in self._sliced if any(has_field(self.features[s.array], n) for n in names)]

    def _offsets(self, readers: Readers, index: RowIndex) -> np.ndarray:
        return readers.remembered(index, lambda: index.every_offset(readers.of(self._open)))

    def _examples(self, readers: Readers, one: SlicedArray, rows: np.ndarray) -> Boxes:
        corners, counts = np.zeros((2, len(rows), one.array.ndim), np.int64)
        counts[:] = one.array.shape
        if one.index:
            at = self._offsets(readers, one.index)
            corners[:, one.axis], counts[:, one.axis] = at[rows], at[rows + 1] - at[rows]
        else:
            corners[:, one.axis], counts[:, one.axis] = rows, 1
        return Boxes(corners, counts)

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        found: dict[KeyPath, ColumnValues] = {}
        for one in self._holders(names):
            features, examples = self.features[one.array], self._examples(readers, one, rows)
            read = functools.partial(_boxes_of, readers.of(self._open), one.array)
            found |= take_features(features, names, regions, examples, one.lacking, read)
        return found

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray | None:
        (one,) = self._holders([name])
        examples = self._examples(readers, one, np.arange(self.num_rows))
        return with_element_axes(self.features[one.array], name, examples, one.lacking)

    def narrowed(self, name: KeyPath) -> SliceTable:
        narrow = copy.copy(self)
        narrow._sliced = self._holders([name])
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
                    inside = {index: some[low : high + 1] for index, some in offsets.items()}
                    yield self._block(reader, slice(first + low, first + high), inside)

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


def _boxes_of(
    reader: KeptReader, array: Array, elements: tuple[Element, ...], boxes: Boxes
) -> list[np.ndarray]:
    is_whole = len(elements) == len(array.elements)
    return reader.boxes(array if is_whole else dataclasses.replace(array, elements=elements), boxes)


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


class HeldColumn:
    """A `RecordColumn` in the records of one file."""

    def __init__(self, column: RecordColumn, arrays: Sequence[Array]) -> None:
        self.column, self.features = column, column.features
        self.keys = [column.key_of(array) for array in arrays]
        nothing, pairs = [n or 0 for n in column.shape], zip(self.keys, arrays, strict=True)
        shapes = [nothing if key is None else array.shape for key, array in pairs]
        self.shapes = np.array(shapes, np.int64).reshape(len(arrays), len(nothing))

    def read(self, reader: ArrayReader, record: int, *ranges: slice) -> list[np.ndarray]:
        return self.column.read(reader, self.keys[record], *ranges)

    def whole(self, records: np.ndarray) -> Boxes:
        return Boxes(np.zeros_like(counts := self.shapes[records]), counts)

    def array(self, record: int) -> Array:
        shape = tuple(self.shapes[record].tolist())
        return dataclasses.replace(self.column.array, key=self.keys[record], shape=shape)

    def boxes(
        self, reader: KeptReader, records: np.ndarray, elements: tuple[Element, ...], boxes: Boxes
    ) -> list[np.ndarray]:
        """Each box is in another of `records`."""
        edges = boxes.edges()
        if edges[-1] and (records == records[0]).all():
            return _boxes_of(reader, self.array(records[0]), elements, boxes)
        flats = no_values(dataclasses.replace(self.column.array, elements=elements), edges[-1])
        filled = np.flatnonzero(np.diff(edges))
        for places in (filled[group] for group in groups_of(records[filled])):
            read = _boxes_of(reader, self.array(records[places[0]]), elements, boxes.some(places))
            for flat, values in zip(flats, read, strict=True):
                for start, stop in zip(edges[places], edges[places + 1], strict=True):
                    flat[start:stop], values = values[: stop - start], values[stop - start :]
        return flats


def held_columns(records: Sequence[Record], columns: Sequence[RecordColumn]) -> list[HeldColumn]:
    by_name = [{array.name: array for array in record.arrays} for record in records]
    return [HeldColumn(c, [arrays[c.array.name] for arrays in by_name]) for c in columns]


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
        self._open, self._from_headers = contents.open, from_headers
        self._columns = held_columns(records, columns)
        sizes = [total_bytes(record.arrays) for record in records]
        self.example_bytes = max(sizes)
        varies = any(column.array.is_variable_length for column in columns)
        unlisted = size_and_mtime(contents.path)[0] // len(sizes) if varies else 0
        # A part also stays short enough in arrays to share the work among threads.
        least = blocks.BLOCK_BYTES * len(columns) // MAX_BLOCK_ARRAYS
        starts = np.cumsum([0, *(max(size + unlisted, least) for size in sizes[:-1])])
        fields = [item for column in columns for one in column.features for item in one.fields()]
        fields += [(name, field) for name, (field, _) in from_headers.items()]
        stamps = stamps_behind(contents, (array for record in records for array in record.arrays))
        super().__init__(contents.path, fields, _runs(starts, blocks.BLOCK_BYTES), stamps)

    def narrowed(self, name: KeyPath) -> RecordsTable:
        narrow = copy.copy(self)
        narrow._columns = [column for column in self._columns if has_field(column.features, name)]
        return narrow

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        told = (name for name in names if name in self._from_headers)
        found = {n: cut(taken(self._from_headers[n][1], rows), regions.get(n)) for n in told}
        for column in self._columns:
            read = functools.partial(column.boxes, readers.of(self._open), rows)
            found |= take_features(column.features, names, regions, column.whole(rows), None, read)
        return found

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray | None:
        if name in self._from_headers:
            field, values = self._from_headers[name]
            return shapes_in(values, len(field.shape))
        column = next(column for column in self._columns if has_field(column.features, name))
        examples = column.whole(np.arange(self.num_rows))
        return with_element_axes(column.features, name, examples, None)

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        with self._open() as reader:
            for rows in self._ranges_within(start, stop):
                yield self._block(reader, slice(*rows))

    def _block(self, reader: ArrayReader, rows: slice) -> Tree[ColumnValues]:
        block: dict[KeyPath, ColumnValues] = {}
        for column in self._columns:
            read = [column.read(reader, record) for record in range(rows.start, rows.stop)]
            for feature, values in zip(column.features, zip(*read, strict=True), strict=True):
                block.update(feature.columns(values))
        block.update({name: values[rows] for name, (_, values) in self._from_headers.items()})
        return nest(block)
