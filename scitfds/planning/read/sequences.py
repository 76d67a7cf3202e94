"""The steps of sequences as rows: of an array's second axis, of records, or of lists."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.formats import blocks
from scitfds.formats.contents import Array, ArrayReader, Contents, along
from scitfds.formats.direct.boxes import Boxes
from scitfds.formats.parts import ColumnValues
from scitfds.formats.runs import Runs
from scitfds.formats.tables import BY_ROW, Chunking, Table, flat_blocks
from scitfds.planning.read.arrays import MAX_BLOCK_ARRAYS, Record, RecordColumn
from scitfds.planning.read.columns import BlockColumns, Regions, chained, cut, taken
from scitfds.planning.read.extended import runs_at, runs_of
from scitfds.planning.read.features import has_field, take_features, with_element_axes
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.record_columns import HeldColumn
from scitfds.planning.read.reordered import Picked
from scitfds.planning.read.tables import BaseTable, chunking_of, least_bytes, take_from
from scitfds.planning.read.views import View, ViewReader, stamps_behind
from scitfds.support.distinct import distinct
from scitfds.support.nests import KeyPath, Tree, flatten, nest

ONE_SEQUENCE = np.zeros(1, np.int64)


@dataclasses.dataclass(frozen=True, eq=False)
class Shifted(Picked):
    """Sequences with one item more than steps, without their last or, `by` 1, their first."""

    by: int
    starts: np.ndarray  # the first step of each

    @classmethod
    def of(cls, array: Array, axis: int, by: int, starts: np.ndarray) -> Array:
        shape = [max(0, n - len(starts)) if at == axis else n for at, n in enumerate(array.shape)]
        return dataclasses.replace(array, key=cls(array, axis, by, starts), shape=tuple(shape))

    def _items(self, steps: np.ndarray) -> np.ndarray:
        return steps + runs_at(self.starts, steps) + self.by


@dataclasses.dataclass(frozen=True, eq=False)
class Flattened(View):
    """The axes of sequences and of steps, as one first axis."""

    axes: tuple[int, int]

    @classmethod
    def of(cls, array: Array, axes: tuple[int, int]) -> Array:
        count, steps = (array.shape[axis] for axis in axes)
        others = [axis for axis in range(array.ndim) if axis not in axes]
        across, within = ((array.chunks or (1,) * array.ndim)[axis] for axis in axes)
        shape = (count * steps, *(array.shape[axis] for axis in others))
        return dataclasses.replace(
            array,
            key=cls(array, axes),
            shape=shape,
            chunks=(within if across == 1 else across * steps, *shape[1:]),
            dims=tuple(array.dims[axis] for axis in (axes[1], *others) if array.dims),
        )

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        start, stop, _ = ranges[0].indices(array.shape[0])
        steps, pieces = self.stored.shape[self.axes[1]], []
        # The end of one sequence, some whole ones, and the start of another.
        whole = (-(-start // steps) * steps, stop // steps * steps)
        edges = sorted({start, stop, *(edge for edge in whole if start < edge < stop)})
        for low, high in itertools.pairwise(edges):
            cuts = [*ranges[1:], *[slice(None)] * (array.ndim - len(ranges))]
            for axis in sorted(self.axes):
                cuts.insert(axis, slice(None))
            cuts[self.axes[0]] = slice(low // steps, -(-high // steps))
            cuts[self.axes[1]] = slice(low % steps, (high - 1) % steps + 1)
            moved = (
                np.moveaxis(v, self.axes, (0, 1)) for v in reader.read(self._like(array), *cuts)
            )
            pieces.append([some.reshape(high - low, *some.shape[2:]) for some in moved])
        return pieces[0] if len(pieces) == 1 else [*map(np.concatenate, zip(*pieces, strict=True))]

    def boxes(self, reader: ViewReader, array: Array, boxes: Boxes) -> list[np.ndarray]:
        if (boxes.counts[:, 0] != 1).any():
            return super().boxes(reader, array, boxes)
        others = [axis for axis in range(self.stored.ndim) if axis not in self.axes]
        corners, counts = np.ones((2, len(boxes.counts), self.stored.ndim), np.int64)
        corners[:, others], counts[:, others] = boxes.corners[:, 1:], boxes.counts[:, 1:]
        sequences, steps = self.axes
        places = np.divmod(boxes.corners[:, 0], self.stored.shape[steps])
        corners[:, sequences], corners[:, steps] = places
        return reader.boxes(self._like(array), Boxes(corners, counts))


@dataclasses.dataclass(frozen=True, eq=False)
class Cycled(View):
    """The clock that all sequences share, once for each."""

    @classmethod
    def of(cls, array: Array, count: int) -> Array:
        return dataclasses.replace(array, key=cls(array), shape=(count * array.size,), chunks=None)

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        steps = np.arange(*ranges[0].indices(array.shape[0])) % self.stored.size
        low, high = int(steps.min()), int(steps.max()) + 1
        read = reader.read(self._like(array), *along(self.stored.item_axis, low, high))
        return [values.ravel()[steps - low] for values in read]


class StepsTable(BaseTable):
    """The steps of `records`, end to end. `axes` has the axis of steps for each column."""

    def __init__(
        self,
        contents: Contents,
        records: Sequence[Record],
        columns: Sequence[RecordColumn],
        axes: Mapping[KeyPath, int],
    ) -> None:
        by_name = [{array.name: array for array in record.arrays} for record in records]
        held = [[arrays[column.array.name] for column in columns] for arrays in by_name]
        self._open = contents.open
        # Read as they are stored, shifted arrays keep the fast ways to their values.
        stored = [[*map(_unshifted, arrays)] for arrays in zip(*held, strict=True)]
        self._columns = [
            (HeldColumn(column, arrays), axes[column.array.name])
            for column, arrays in zip(columns, stored, strict=True)
        ]
        self._shifts = {
            c.array.name: c.array.key.by for c in columns if isinstance(c.array.key, Shifted)
        }
        # For each column and record, the steps in a chunk.
        self._together = {
            column: [_steps_together(some[place], axis) for some in held]
            for place, (column, axis) in enumerate(self._columns)
        }
        lengths = [steps_in(some[0], axes[some[0].name]) for some in held]
        self.edges = np.cumsum([0, *lengths])
        # A part also stays short enough in arrays to share the work among threads.
        least, cuts, size = blocks.BLOCK_BYTES * len(columns) // MAX_BLOCK_ARRAYS, [0], 0
        for some, first, length in zip(held, self.edges.tolist(), lengths, strict=False):
            sizes = [
                (array.nbytes // length, array.chunks[axes[array.name]] if array.chunks else 1)
                for array in (some if length else ())
            ]
            self.example_bytes = max(self.example_bytes, step_bytes := sum(n for n, _ in sizes))
            for start, stop in blocks.block_ranges(sizes, 0, length) if length else ():
                more = max(step_bytes * (stop - start), least)
                is_long = first + stop - cuts[-1] > blocks.MAX_BLOCK_ROWS
                if size and (is_long or size + more > blocks.BLOCK_BYTES):
                    cuts, size = [*cuts, first + start], 0
                size += more
        fields = [item for column in columns for one in column.features for item in one.fields()]
        ranges = list(itertools.pairwise([*cuts, sum(lengths)])) if sum(lengths) else []
        stamps = stamps_behind(contents, itertools.chain(*held))
        super().__init__(contents.path, fields, ranges, stamps)

    def _steps(self, column: HeldColumn, axis: int, rows: np.ndarray) -> Boxes:
        corners, counts = column.whole(records := runs_at(self.edges, rows))
        corners[:, axis], counts[:, axis] = rows - self.edges[records] + self._shift(column), 1
        return Boxes(corners, counts)

    def _shift(self, column: HeldColumn) -> int:
        return self._shifts.get(column.column.array.name, 0)

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        found: dict[KeyPath, ColumnValues] = {}
        for column, axis in self._columns:
            read = functools.partial(column.boxes, readers, self._open, runs_at(self.edges, rows))
            steps = self._steps(column, axis, rows)
            found |= take_features(column.features, names, regions, steps, axis, read)
        return found

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray | None:
        column, axis = self.narrowed(name)._columns[0]
        steps = self._steps(column, axis, np.arange(self.num_rows))
        return with_element_axes(column.features, name, steps, axis)

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        together = self._together[self.narrowed(name)._columns[0][0]]
        if set(together) == {1}:
            return BY_ROW
        records = zip(itertools.pairwise(self.edges.tolist()), together, strict=True)
        starts = [np.arange(start, stop, count) for (start, stop), count in records]
        return Chunking.of(np.concatenate([*starts, self.edges[-1:]]))

    def locate(self, readers: Readers, name: KeyPath) -> None:
        self.narrowed(name)._columns[0][0].locate(readers, self._open)

    def narrowed(self, name: KeyPath) -> StepsTable:
        narrow = copy.copy(self)
        narrow._columns = [one for one in self._columns if has_field(one[0].features, name)]
        return narrow

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        with self._open() as reader:
            for rows in self._ranges_within(start, stop):
                yield self._block(reader, *rows)

    def _block(self, reader: ArrayReader, first: int, last: int) -> Tree[ColumnValues]:
        spans = []
        for record in distinct(runs_of(self.edges, first, last)).tolist():
            start, stop = self.edges[record : record + 2].tolist()
            spans.append((record, max(first - start, 0), min(last, stop) - start))
        block: dict[KeyPath, ColumnValues] = {}
        for column, axis in self._columns:
            by = self._shift(column)
            read = [column.read(reader, n, *along(axis, a + by, b + by)) for n, a, b in spans]
            for feature, values in zip(column.features, zip(*read, strict=True), strict=True):
                steps = chained([np.moveaxis(some, axis, 0) for some in values])
                block.update(feature.columns(cast(np.ndarray, steps)))
        return nest(block)


def _unshifted(array: Array) -> Array:
    return array.key.stored if isinstance(array.key, Shifted) else array


def _steps_together(array: Array, axis: int) -> int:
    if array.is_streamed:
        return max(1, steps_in(array, axis))
    return array.chunks[axis] if array.chunks and axis < array.ndim else 1


def steps_in(array: Array, axis: int) -> int:
    """NumPy saves `[]` with one axis, whatever the others would have been."""
    return array.shape[axis] if axis < array.ndim else 0


def _items(column: ColumnValues) -> ColumnValues:
    return column.values if isinstance(column, Runs) else chained([*map(np.asarray, column)])


class Exploded(BaseTable):
    """A row for each item in the `stepped` columns of a row. Its other values go with each."""

    def __init__(self, table: Table, stepped: Sequence[KeyPath], edges: np.ndarray) -> None:
        self._table, self._stepped, self._edges = table, stepped, edges
        fields = flatten(table.fields)
        fields |= {n: dataclasses.replace(fields[n], shape=fields[n].shape[1:]) for n in stepped}
        size = min(
            blocks.MAX_BLOCK_ROWS, math.ceil(blocks.BLOCK_BYTES / (least_bytes(fields) or 1))
        )
        ranges = [(int(edges[start]), int(edges[stop])) for start, stop in table.ranges()]
        ranges = [(start, stop) for start, stop in ranges if start < stop]
        super().__init__(table.path, fields.items(), ranges, table.stamps)
        self._block_rows = size

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        runs = runs_at(self._edges, rows)
        wanted, places = np.unique(runs, return_inverse=True)
        steps = rows - self._edges[runs]
        found: dict[KeyPath, ColumnValues] = {}
        for name, column in take_from(self._table, readers, wanted, names, {}).items():
            if name not in self._stepped:
                column = taken(column, places)
            elif isinstance(column, Runs):
                column = column.values[column.edges[places] + steps]
            elif isinstance(column, np.ndarray):
                column = column[places, steps]
            else:
                pairs = zip(places.tolist(), steps.tolist(), strict=True)
                column = [np.asarray(column[place])[step] for place, step in pairs]
            found[name] = cut(column, regions.get(name))
        return found

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        whole = chunking_of(self._table, readers, name)
        return whole.mapped(self._edges.__getitem__) if whole.reach else Chunking.of(self._edges)

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        if start >= stop:
            return
        row, last = (np.searchsorted(self._edges, [start, stop - 1], "right") - 1).tolist()
        for block in flat_blocks(self._table, row, last + 1):
            edges = self._edges[row : row + len(block[self._stepped[0]]) + 1]
            row, first = row + len(edges) - 1, int(edges[0])
            items = {name: _items(block[name]) for name in self._stepped}
            end = min(stop, int(edges[-1]))
            for low in range(max(start, first), end, self._block_rows):
                high = min(low + self._block_rows, end)
                runs = runs_of(edges, low, high)
                yield nest(
                    {
                        name: items[name][low - first : high - first]
                        if name in items
                        else taken(column, runs)
                        for name, column in block.items()
                    }
                )
