"""The `Table`s that are made of arrays: a row is a slice of each, or a whole record."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats import blocks
from scitfds.formats.contents import Array, ArrayReader, Contents, along, total_bytes
from scitfds.formats.direct.boxes import Boxes
from scitfds.formats.direct.layouts import RowExtents
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import BY_ROW, Chunking
from scitfds.planning.names import listed
from scitfds.planning.read.columns import BlockColumns, Regions, cut, cut_at, shapes_in, taken
from scitfds.planning.read.features import (
    ArrayFeature,
    boxes_of,
    features_of,
    has_field,
    is_as_stored,
    shared_group,
    take_features,
    with_element_axes,
)
from scitfds.planning.read.indexes import RowIndex
from scitfds.planning.read.readers import KeptReader, Readers
from scitfds.planning.read.record_columns import HeldColumn, RecordColumn
from scitfds.planning.read.tables import BaseTable
from scitfds.planning.read.views import Elementwise, View, stamps_behind
from scitfds.storage.manifest import size_and_mtime
from scitfds.support.nests import KeyPath, Tree, joined, nest
from scitfds.support.types import Shape

MAX_BLOCK_ARRAYS = 4096
# Features that the headers gave, such as names and attributes, with a value for each record.
FromHeaders = dict[KeyPath, tuple[Field, ColumnValues]]


class OddArrays(SourceError):
    """The rest of the source may do without `arrays`."""

    def __init__(self, path: Path, cause: str, remedy: str, arrays: Sequence[Array] = ()) -> None:
        super().__init__(path, cause, remedy)
        self.arrays = arrays


def _runs(starts: np.ndarray, nbytes: int) -> list[tuple[int, int]]:
    """Cuts rows into runs of about `nbytes`, given the byte at which each row starts."""
    if not starts[-1:].any():
        return [(0, len(starts))]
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
    def lies_in_order(self) -> bool:
        """Whether each row is the stored item of its number, on the first axis."""
        key = self.array.key
        while isinstance(key, Elementwise):
            key = key.stored.key
        return not (self.axis or self.index or isinstance(key, View))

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
            main = max(sliced, key=lambda one: one.array.nbytes)
            odd = [one.array for one in sliced if one.rows != main.rows]
            remedy = "Mend the file, or leave one out with --skip."
            raise OddArrays(contents.path, cause, remedy, odd)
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
                self.features[one.array] = features_of(one.array, shape, group, values, lacking)
        fields = (item for some in self.features.values() for one in some for item in one.fields())
        super().__init__(contents.path, fields, ranges, stamps_behind(contents, arrays))

    def _holders(self, names: Sequence[KeyPath]) -> list[SlicedArray]:
        lacks, features = set(names).isdisjoint, self.features
        return [s for s in self._sliced if not all(lacks(f.names) for f in features[s.array])]

    def _offsets(self, readers: Readers, index: RowIndex) -> np.ndarray:
        def read() -> np.ndarray:
            with readers.session():
                return index.every_offset(readers.of(self._open))

        return readers.remembered(index, read)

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
        is_run = not regions and len(rows) > 1 and bool((rows[1:] - rows[:-1] == 1).all())
        for one in self._holders(names):
            if is_run and one.lies_in_order:
                found |= self._run(readers.of(self._open), one.array, rows, names)
                continue
            features, examples = self.features[one.array], self._examples(readers, one, rows)
            read = functools.partial(boxes_of, readers.of(self._open), one.array)
            found |= take_features(features, names, regions, examples, one.lacking, read)
        return found

    def _run(
        self, reader: KeptReader, array: Array, rows: np.ndarray, names: Sequence[KeyPath]
    ) -> BlockColumns:
        """Neighbouring rows, as one box."""
        features = [f for f in self.features[array] if any(name in names for name in f.names)]
        shape = len(rows), *array.shape[1:]
        box = Boxes(*np.array([[[rows[0], *[0] * (array.ndim - 1)]], [shape]], np.int64))
        flats = boxes_of(reader, array, tuple(feature.element for feature in features), box)
        found: dict[KeyPath, ColumnValues] = {}
        for feature, flat in zip(features, flats, strict=True):
            found |= feature.columns(flat.reshape(*shape, *flat.shape[1:]))
        return found

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray | None:
        (one,) = self._holders([name])
        examples = self._examples(readers, one, np.arange(self.num_rows))
        return with_element_axes(self.features[one.array], name, examples, one.lacking)

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        (one,) = self._holders([name])
        count = readers.of(self._open).rows_together(one.array, one.axis)
        items = Chunking.every(count, one.array.shape[one.axis])
        if not one.index:
            return items
        starts = self._offsets(readers, one.index)[:-1]
        return items.mapped(lambda at: np.append(np.searchsorted(starts, at[:-1]), self.num_rows))

    def extents(self, readers: Readers, name: KeyPath) -> RowExtents | None:
        (one,) = self._holders([name])
        layout = readers.of(self._open).layout(one.array)
        if not (layout and is_as_stored(self.features[one.array], name, layout)) or one.axis:
            return None
        runs, item = layout.runs(), math.prod(layout.shape[1:]) * layout.dtype.itemsize
        if runs is None or (one.index and len(runs[1]) > 1):
            return None
        starts, offsets, sizes = (
            np.arange(len(runs[1])) * runs[0],
            runs[1],
            np.full(len(runs[1]), item),
        )
        if one.index:
            at = self._offsets(readers, one.index) * item
            starts, offsets, sizes = np.arange(self.num_rows), offsets[0] + at[:-1], np.diff(at)
        return RowExtents(layout.path, layout.dtype, starts, offsets, sizes)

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
                    moved = np.moveaxis(values, one.axis, 0) if one.axis else values
                    block.update(feature.columns(moved))
                else:
                    block.update(feature.columns(cut_at(values, at - at[0], one.axis)))
        return nest(block)


@dataclasses.dataclass(frozen=True)
class Record:
    """`arrays` are named as they are within the record. `group` holds it, if one does."""

    label: str
    arrays: list[Array]
    group: KeyPath | None = None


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
    columns, faults = [], []
    for first in firsts:
        try:
            columns.append(_column(first, by_name[first.name], group, steps.get(first.name)))
        except OddArrays as fault:
            faults.append(fault)
    if faults:
        faults[0].arrays = [array for fault in faults for array in fault.arrays]
        raise faults[0]
    return columns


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
            cause = f"the schemas differ: {one}, but {other}"
            raise OddArrays(contents.path, cause, remedy, [array])
    own = tuple(length for axis, length in enumerate(shape) if axis != steps)
    return RecordColumn(first, shape, features_of(first, own, group, read_all(), steps))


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
            read = functools.partial(column.boxes, readers, self._open, rows)
            found |= take_features(column.features, names, regions, column.whole(rows), None, read)
        return found

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray | None:
        if name in self._from_headers:
            field, values = self._from_headers[name]
            return shapes_in(values, len(field.shape))
        column = next(column for column in self._columns if has_field(column.features, name))
        examples = column.whole(np.arange(self.num_rows))
        return with_element_axes(column.features, name, examples, None)

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        return BY_ROW

    def locate(self, readers: Readers, name: KeyPath) -> None:
        for column in self.narrowed(name)._columns:
            column.locate(readers, self._open)

    def extents(self, readers: Readers, name: KeyPath) -> RowExtents | None:
        columns = self.narrowed(name)._columns
        return columns[0].extents(readers, self._open, name) if columns else None

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        with self._open() as reader:
            for rows in self._ranges_within(start, stop):
                yield self._block(reader, slice(*rows))

    def _block(self, reader: ArrayReader, rows: slice) -> Tree[ColumnValues]:
        block: dict[KeyPath, ColumnValues] = {}
        for column in self._columns:
            for feature, values in zip(
                column.features, column.read_each(reader, rows), strict=True
            ):
                block.update(feature.columns(values))
        block.update({name: values[rows] for name, (_, values) in self._from_headers.items()})
        return nest(block)
