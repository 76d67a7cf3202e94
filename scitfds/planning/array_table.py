"""A `Table` whose rows are slices of HDF5 arrays."""

import dataclasses
import itertools
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5 import files as hdf5
from scitfds.planning import slots
from scitfds.planning.arrays import Array
from scitfds.planning.rows import Rule, ties_in
from scitfds.planning.schema import check_example_size, nested_fields
from scitfds.planning.slots import Slot
from scitfds.planning.survey import Tree
from scitfds.planning.ties import Every, Tie
from scitfds.planning.views import CutTable
from scitfds.support import nests


@dataclasses.dataclass(frozen=True)
class Column:
    """An array cut along `axis`: one index a row or, with a `tie`, a run of them."""

    array: Array
    axis: int
    tie: Tie | Every | None
    slots: tuple[Slot, ...] = ()

    @property
    def rows(self) -> int:
        return self.tie.rows if self.tie else self.array.shape[self.axis]

    @property
    def item_bytes(self) -> int:
        return self.array.nbytes // max(1, self.array.shape[self.axis])

    @property
    def example_shape(self) -> tuple[int | None, ...]:
        kept = [self.tie.length] if self.tie else []
        return (*self.array.shape[: self.axis], *kept, *self.array.shape[self.axis + 1 :])

    def read(self, file: h5py.File, start: int, stop: int, bounds: Any) -> dict[nests.KeyPath, Any]:
        items = slice(start, stop) if bounds is None else slice(int(bounds[0]), int(bounds[-1]))
        columns = {}
        for slot, values in zip(self.slots, self.array.read(file, self.axis, items), strict=True):
            if bounds is None:
                columns.update(slot.columns(np.moveaxis(values, self.axis, 0)))
            else:
                columns.update(slot.columns(np.split(values, bounds[1:-1] - bounds[0], self.axis)))
        return columns


@dataclasses.dataclass
class ArrayTable(CutTable):
    columns: Sequence[Column]

    def read(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        with hdf5.open_file(self.path) as file:
            for rows in self.cuts_within(start, stop):
                yield from self._blocks(file, *rows)

    def _blocks(self, file: h5py.File, start: int, stop: int) -> Iterator[dict[str, Any]]:
        ties = dict.fromkeys(column.tie for column in self.columns if column.tie)
        bounds = {tie: tie.bounds(file, start, stop) for tie in ties}
        for first, last in itertools.pairwise(self._edges(bounds, stop - start)):
            block: dict[nests.KeyPath, Any] = {}
            for column in self.columns:
                some = bounds[column.tie][first : last + 1] if column.tie else None
                block.update(column.read(file, start + first, start + last, some))
            yield nests.nest(block)

    def _edges(self, bounds: Mapping[Any, np.ndarray], rows: int) -> list[int]:
        """The cuts assume rows of average size, so a run of long ones is cut again."""
        filled = np.zeros(rows + 1, np.int64)
        for column in self.columns:
            if column.tie:
                filled += (bounds[column.tie] - bounds[column.tie][0]) * column.item_bytes
        steps = np.flatnonzero(np.diff(filled[:-1] // (2 * hdf5_blocks.BLOCK_BYTES))) + 1
        return [0, *steps.tolist(), rows]


def array_table(tree: Tree, arrays: Sequence[Array], rule: Rule) -> ArrayTable:
    """`arrays` holds every array that `rule` names."""
    ties: dict[Array, Any] = ties_in(tree, arrays, rule.ragged)
    chosen = [array for array in arrays if array.name in rule.axes]
    group = slots.shared_group(chosen)
    columns = [_column(tree, array, rule, ties.get(array), group) for array in chosen]
    rows = _common_rows(tree.path, columns)
    with hdf5.open_file(tree.path) as file:
        longest = {tie: tie.longest(file) for tie in {c.tie for c in columns if c.tie}}
        size = sum(c.item_bytes * (longest[c.tie] if c.tie else 1) for c in columns)
        check_example_size(tree.path, size)
        cuts = _cuts(columns, rows, slots.unseen_bytes(file, chosen))
        columns = [_with_class_names(file, column, cuts) for column in columns]
    fields = nested_fields(tree.path, slots.all_fields([s for c in columns for s in c.slots]))
    return ArrayTable(path=tree.path, fields=fields, num_rows=rows, columns=columns, cuts=cuts)


def _column(tree: Tree, array: Array, rule: Rule, tie: Any, group: nests.KeyPath) -> Column:
    axis = rule.axes[array.name]
    if axis >= array.ndim:
        cause = (
            f"'{nests.joined(array.path)}' has shape {array.shape}, with fewer axes than elsewhere"
        )
        raise SourceError(tree.path, cause, "Convert it apart, or leave the array out with --skip.")
    if array.name in rule.windows:
        tie = Every(rule.windows[array.name], array.shape[axis])
    column = Column(array, axis, tie)
    return dataclasses.replace(column, slots=slots.slots_of(array, column.example_shape, group))


def _common_rows(path: Path, columns: Sequence[Column]) -> int:
    first = columns[0]
    for column in columns:
        if column.rows != first.rows:
            one, other = (nests.joined(c.array.path) for c in (first, column))
            cause = f"'{one}' has {first.rows:,} rows, but '{other}' has {column.rows:,}"
            raise SourceError(path, cause, "Mend the file, or leave one out with --skip.")
    return first.rows


def _cuts(columns: Sequence[Column], rows: int, unseen_bytes: int) -> list[tuple[int, int]]:
    def as_rows(nbytes: int, chunk_rows: int | None = None) -> Any:
        """All that `row_ranges` asks of a dataset."""
        shape, chunks = (rows, -(-nbytes // max(1, rows))), chunk_rows and (chunk_rows, 1)
        return types.SimpleNamespace(shape=shape, chunks=chunks, dtype=np.dtype(np.uint8))

    stand_ins = [
        as_rows(c.array.nbytes, c.array.chunks[c.axis] if c.array.chunks and not c.tie else None)
        for c in columns
    ]
    return hdf5_blocks.row_ranges(*stand_ins, as_rows(unseen_bytes))


def _with_class_names(file: h5py.File, column: Column, cuts: Sequence[tuple[int, int]]) -> Column:
    def blocks(place: int) -> Iterator[np.ndarray]:
        return (column.array.read(file, column.axis, slice(*cut))[place] for cut in cuts)

    checked = (slots.with_class_names(s, blocks(place)) for place, s in enumerate(column.slots))
    return dataclasses.replace(column, slots=tuple(checked))
