"""The steps of sequences as rows: of an array's second axis, of records, or of lists."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.formats import blocks
from scitfds.formats.contents import Array, ArrayReader, Contents, along
from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import Table, flat_blocks
from scitfds.planning.read.arrays import MAX_BLOCK_ARRAYS, Record, RecordColumn, has_field
from scitfds.planning.read.extended import runs_of
from scitfds.planning.read.tables import BaseTable, chained, check_example_size, least_bytes, taken
from scitfds.planning.read.views import View, ViewReader
from scitfds.support.nests import KeyPath, Tree, flatten, nest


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
            cut = [slice(None)] * (max(self.axes) + 1)
            cut[self.axes[0]] = slice(low // steps, -(-high // steps))
            cut[self.axes[1]] = slice(low % steps, (high - 1) % steps + 1)
            moved = (
                np.moveaxis(v, self.axes, (0, 1)) for v in reader.read(self._like(array), *cut)
            )
            pieces.append([some.reshape(high - low, *some.shape[2:]) for some in moved])
        return pieces[0] if len(pieces) == 1 else [*map(np.concatenate, zip(*pieces, strict=True))]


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
        self._open, self._keys = contents.open, [[array.key for array in some] for some in held]
        self._columns = [(n, column, axes[column.array.name]) for n, column in enumerate(columns)]
        lengths = [steps_in(some[0], axes[some[0].name]) for some in held]
        self.edges = np.cumsum([0, *lengths])
        # A part also stays short enough in arrays to share the work among threads.
        least, cuts, size = blocks.BLOCK_BYTES * len(columns) // MAX_BLOCK_ARRAYS, [0], 0
        for some, first, length in zip(held, self.edges.tolist(), lengths, strict=False):
            sizes = [
                (array.nbytes // length, array.chunks[axes[array.name]] if array.chunks else 1)
                for array in (some if length else ())
            ]
            check_example_size(contents.path, step_bytes := sum(n for n, _ in sizes))
            for start, stop in blocks.block_ranges(sizes, 0, length) if length else ():
                more = max(step_bytes * (stop - start), least)
                is_long = first + stop - cuts[-1] > blocks.MAX_BLOCK_ROWS
                if size and (is_long or size + more > blocks.BLOCK_BYTES):
                    cuts, size = [*cuts, first + start], 0
                size += more
        fields = [item for column in columns for one in column.features for item in one.fields()]
        ranges = list(itertools.pairwise([*cuts, sum(lengths)])) if sum(lengths) else []
        super().__init__(contents.path, fields, ranges)

    def narrowed(self, name: KeyPath) -> StepsTable:
        narrow = copy.copy(self)
        narrow._columns = [one for one in self._columns if has_field(one[1].features, name)]
        return narrow

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        with self._open() as reader:
            for rows in self._ranges_within(start, stop):
                yield self._block(reader, *rows)

    def _block(self, reader: ArrayReader, first: int, last: int) -> Tree[ColumnValues]:
        spans = []
        for record in np.unique(runs_of(self.edges, first, last)).tolist():
            start, stop = self.edges[record : record + 2].tolist()
            spans.append((self._keys[record], max(first - start, 0), min(last, stop) - start))
        block: dict[KeyPath, ColumnValues] = {}
        for place, column, axis in self._columns:
            read = [column.read(reader, keys[place], *along(axis, a, b)) for keys, a, b in spans]
            for feature, values in zip(column.features, zip(*read, strict=True), strict=True):
                steps = chained([np.moveaxis(some, axis, 0) for some in values])
                block.update(feature.columns(cast(np.ndarray, steps)))
        return nest(block)


def steps_in(array: Array, axis: int) -> int:
    """NumPy saves `[]` with one axis, whatever the others would have been."""
    return array.shape[axis] if axis < array.ndim else 0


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
        super().__init__(table.path, fields.items(), [(a, b) for a, b in ranges if a < b])
        self._block_rows = size

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        if start >= stop:
            return
        row, last = (np.searchsorted(self._edges, [start, stop - 1], "right") - 1).tolist()
        for block in flat_blocks(self._table, row, last + 1):
            edges = self._edges[row : row + len(block[self._stepped[0]]) + 1]
            row, first = row + len(edges) - 1, int(edges[0])
            items = {name: chained([*map(np.asarray, block[name])]) for name in self._stepped}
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
