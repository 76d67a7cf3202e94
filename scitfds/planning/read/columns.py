"""Joining, picking and cutting the values of columns that are in memory."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.formats.contents import along
from scitfds.formats.direct.boxes import Boxes, box_of
from scitfds.formats.parts import ColumnValues
from scitfds.formats.runs import Runs
from scitfds.support.nests import KeyPath
from scitfds.support.ragged import offsets_of
from scitfds.support.types import Region

BlockColumns = Mapping[KeyPath, ColumnValues]
Regions = Mapping[KeyPath, Region]


def count_rows(block: BlockColumns) -> int:
    return len(next(iter(block.values())))


def chained(columns: Sequence[ColumnValues]) -> ColumnValues:
    if len(columns) == 1:
        return columns[0]
    arrays = [column for column in columns if isinstance(column, np.ndarray)]
    if len(arrays) == len(columns) and len({array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    runs = [column for column in columns if isinstance(column, Runs) and column.are_short]
    kinds = {(some.values.dtype, some.values.shape[1:]) for some in runs}
    if len(runs) == len(columns) and len(kinds) == 1:
        edges = offsets_of(np.concatenate([some.lengths for some in runs]))
        return Runs(np.concatenate([some.values for some in runs]), edges)
    return list(itertools.chain(*columns))


def end_to_end(column: ColumnValues) -> Runs:
    """Of a column whose rows differ at most in their length."""
    if isinstance(column, Runs):
        return column
    rows = [*map(np.asarray, column)]
    return Runs(np.concatenate(rows), offsets_of([*map(len, rows)]))


def taken(column: ColumnValues, places: np.ndarray) -> ColumnValues:
    if isinstance(column, Runs):
        return column.taken(places)
    if not isinstance(column, np.ndarray):
        return [column[place] for place in places.tolist()]
    if len(column) == 1:
        return np.broadcast_to(column, (len(places), *column.shape[1:]))
    return column.take(places, 0) if column.flags.c_contiguous else column[places]


def shapes_in(column: ColumnValues, rank: int) -> np.ndarray:
    if isinstance(column, Runs):
        inner = np.array(column.values.shape[1:], np.int64)
        return np.column_stack([column.lengths, np.tile(inner, (len(column), 1))])
    return np.array([np.shape(row) for row in column], np.int64).reshape(len(column), rank)


def within(boxes: Boxes, axes: Sequence[int], region: Region) -> Boxes:
    """The `region` of each box. `axes` has the boxes' axis for each axis of an example."""
    own, corners, counts = [axes[axis] for axis in region.axes], *map(np.copy, boxes)
    if ((region.corners < 0) | (region.corners + region.shape > counts[:, own])).any():
        cause = f"A region of the shape {tuple(region.shape)} reaches outside its example."
        raise UsageError(f"{cause} Choose a smaller one.")
    corners[:, own] += region.corners
    counts[:, own] = region.shape
    return Boxes(corners, counts)


def cut(column: ColumnValues, region: Region | None) -> ColumnValues:
    if region is None:
        return column
    counts = shapes_in(column, rank := np.ndim(column[0]))
    corners, counts = within(Boxes(np.zeros_like(counts), counts), range(rank), region)
    bounds = zip(column, corners.tolist(), (corners + counts).tolist(), strict=True)
    return list(itertools.starmap(box_of, bounds))


def as_rows(flat: np.ndarray, counts: np.ndarray) -> np.ndarray | Sequence[np.ndarray]:
    """Values that lie end to end, in the shapes `counts`. One array if those are all alike."""
    if (counts == counts[0]).all():
        return flat.reshape(len(counts), *counts[0].tolist(), *flat.shape[1:])
    if counts.shape[1] == 1:
        return Runs(flat, offsets_of(counts[:, 0]))
    edges = itertools.pairwise([0, *counts.prod(1).cumsum().tolist()])
    pairs = zip(edges, counts.tolist(), strict=True)
    return [flat[start:stop].reshape(*shape, *flat.shape[1:]) for (start, stop), shape in pairs]


def cut_at(values: np.ndarray, edges: np.ndarray, axis: int) -> Sequence[np.ndarray]:
    """As `np.split` gives them. `edges` include both ends."""
    if not axis:
        return Runs(values, edges)
    return [values[along(axis, *bounds)] for bounds in itertools.pairwise(edges.tolist())]


def as_array(column: ColumnValues, dtype: np.dtype) -> np.ndarray:
    """Of a column whose rows have one shape."""
    if isinstance(column, np.ndarray):
        return column
    # `np.array` would keep the scalar arrays of text that records give.
    are_arrays = len(column) and isinstance(column[0], np.ndarray)
    return np.stack(column).astype(dtype, copy=False) if are_arrays else np.array(column, dtype)
