"""A table that stays open, and gives any rows, columns and regions."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping

import numpy as np

from scitfds.errors import UsageError
from scitfds.formats.parts import ColumnValues
from scitfds.formats.stamps import check_unchanged
from scitfds.formats.tables import Table
from scitfds.planning.read.columns import Regions
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.tables import shapes_of, take_from
from scitfds.support.nests import KeyPath, flatten, joined
from scitfds.support.types import Region


class OpenTable:
    """Safe on many threads at once, and in a forked process. Columns go by their paths."""

    def __init__(self, table: Table) -> None:
        self.table, self.fields, self._readers = table, flatten(table.fields), Readers()
        weakref.finalize(self, self._readers.close).atexit = False

    def __enter__(self) -> OpenTable:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its files. A later read opens them again."""
        self._readers.close()

    def take(
        self,
        rows: np.ndarray,
        columns: Iterable[KeyPath] | None = None,
        regions: Mapping[KeyPath, Region] | None = None,
    ) -> dict[KeyPath, ColumnValues]:
        """`rows` are in any order, and may repeat. A region has a corner for each of them.

        A column is one array if its shape is fixed or cut to a fixed one. Any other may be a list.
        """
        rows, names = np.asarray(rows, np.int64), list(self.fields if columns is None else columns)
        if len(rows) and not (rows.min() >= 0 and rows.max() < self.table.num_rows):
            raise IndexError(f"{self.table.path} has only {self.table.num_rows:,} rows")
        cuts = {n: self._checked(n, r, len(rows)) for n, r in (regions or {}).items() if n in names}
        try:
            found = take_from(self.table, self._readers, rows, names, cuts) if len(rows) else {}
        finally:  # a change is also the better account of any failure
            check_unchanged(self.table.stamps)
        return {name: self._stacked(name, found.get(name, []), cuts) for name in names}

    def shapes(self, column: KeyPath) -> np.ndarray:
        """Of each row, as (rows, axes). Values are read only where no header tells it."""
        try:
            return shapes_of(self.table, self._readers, column)
        finally:
            check_unchanged(self.table.stamps)

    def _checked(self, name: KeyPath, region: Region, count: int) -> Region:
        rank = len(self.fields[name].shape)
        axes = tuple(axis % rank for axis in region.axes if -rank <= axis < rank)
        corners = np.asarray(region.corners, np.int64)
        if len(set(axes)) < len(region.axes) or min(region.shape, default=0) < 0:
            raise UsageError(f"'{joined(name)}' has no {region.shape} along {region.axes}.")
        if corners.shape != (count, len(region.shape)) or len(axes) != len(region.shape):
            raise ValueError(f"corners of shape {corners.shape} do not fit the rows and the axes")
        return Region(axes, corners, tuple(region.shape))

    def _stacked(self, name: KeyPath, column: ColumnValues, regions: Regions) -> ColumnValues:
        if isinstance(column, np.ndarray):
            return column
        field, region = self.fields[name], regions.get(name)
        lengths = dict(zip(region.axes, region.shape, strict=True)) if region else {}
        shape = [lengths.get(axis, length) for axis, length in enumerate(field.shape)]
        if None in shape:
            return column
        stack = np.empty([len(column), *(length or 0 for length in shape)], field.dtype)
        for place, row in enumerate(column):
            stack[place, ...] = row
        return stack


def open_table(table: Table) -> OpenTable:
    """Opens no file yet."""
    return OpenTable(table)
