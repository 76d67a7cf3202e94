"""Arrays and tables whose rows are taken in another order."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.formats.contents import Array
from scitfds.formats.direct.boxes import Boxes, read_plainly
from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import BY_ROW, Chunking, Table
from scitfds.planning.read.columns import BlockColumns, Regions, cut, taken
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.regrouped import Regrouped
from scitfds.planning.read.tables import BaseTable, gathered
from scitfds.planning.read.views import View, ViewReader
from scitfds.support import nests
from scitfds.support.nests import KeyPath


@dataclasses.dataclass(frozen=True, eq=False)
class Picked(View):
    """Along `axis`, it has some of the stored items."""

    axis: int

    def _items(self, places: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        axis, stored = self.axis, self._like(array)
        cuts = [*ranges, *[slice(None)] * (stored.ndim - len(ranges))]
        spans = [range(length)[cut] for length, cut in zip(array.shape, cuts, strict=True)]
        items = self._items(np.arange(spans[axis].start, spans[axis].stop))
        low, high = (int(items.min()), int(items.max()) + 1) if len(items) else (0, 0)
        if high - low <= 4 * len(items) or not all(spans):  # near enough for one read
            cuts[axis] = slice(low, high)
            read, is_run = reader.read(stored, *cuts), (np.diff(items) == 1).all()
            return read if is_run else [one.take(items - low, axis) for one in read]
        corners = np.tile([span.start for span in spans], (len(items), 1))
        counts = np.tile([*map(len, spans)], (len(items), 1))
        corners[:, axis], counts[:, axis] = items, 1
        shape = len(items), *np.delete(counts[0], axis)
        flats = reader.boxes(stored, Boxes(corners, counts))
        return [np.moveaxis(flat.reshape(*shape, *flat.shape[1:]), 0, axis) for flat in flats]

    def boxes(self, reader: ViewReader, array: Array, boxes: Boxes) -> list[np.ndarray]:
        if (boxes.counts[:, self.axis] != 1).any():
            return read_plainly(reader, array, boxes)
        corners = boxes.corners.copy()
        corners[:, self.axis] = self._items(corners[:, self.axis])
        return reader.boxes(self._like(array), Boxes(corners, boxes.counts))


@dataclasses.dataclass(frozen=True, eq=False)
class Reordered(Picked):
    order: np.ndarray

    def _items(self, places: np.ndarray) -> np.ndarray:
        return self.order[places]


class InOrder(BaseTable):
    """Its row n is row `order[n]` of `table`, which it holds in memory as --table does."""

    def __init__(self, table: Table, order: np.ndarray) -> None:
        super().__init__(
            table.path, nests.flatten(table.fields).items(), table.ranges(), table.stamps
        )
        self._columns = {k: taken(v, order) for k, v in gathered(table, 0, table.num_rows).items()}

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        return {name: cut(taken(self._columns[name], rows), regions.get(name)) for name in names}

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        return BY_ROW

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[ColumnValues]]:
        for first, last in self._ranges_within(start, stop):
            yield nests.nest({name: values[first:last] for name, values in self._columns.items()})


def with_rows(table: Table, rows: np.ndarray) -> Table:
    """Some of its rows, which rise, or all of them in any order."""
    found: InOrder | Regrouped
    if (np.diff(rows) < 0).any():
        found = InOrder(table, rows)
    elif len(rows) == table.num_rows:
        return table
    else:
        edges = np.unique(rows.searchsorted([0, *(stop for _, stop in table.ranges())]))
        ranges = [*itertools.pairwise(edges.tolist())]
        found = Regrouped(table, {0: table}, rows, np.ones_like(rows), ranges)
    found.metadata, found.notices, found.skipped = table.metadata, table.notices, table.skipped
    return found
