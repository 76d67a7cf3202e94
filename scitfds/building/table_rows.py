"""The rows of a conversion's tables, for a build that fetches them in the order of its shards."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.building import disk
from scitfds.building.gathering import WINDOW_BYTES
from scitfds.building.listing import Access, Chosen, Listing
from scitfds.formats.blocks import BLOCK_BYTES
from scitfds.formats.direct.boxes import groups_of
from scitfds.formats.parts import Block, Part
from scitfds.formats.tables import Table
from scitfds.planning.read.handles import OpenTable, open_table
from scitfds.planning.read.parts import PartRows, count, kept_rows
from scitfds.support import nests

# Below this, loading the kernels that fetch rows takes longer than a spill does.
LEAST_SHUFFLED_BYTES = 256 << 20
# A read from the page cache, one from the disk, and a call to a table each repay so many bytes.
_CACHED_READ_BYTES, _DISK_READ_BYTES, _CALL_BYTES = 1 << 10, 512 << 10, 256 << 10
_LEAST_ROW_BYTES = 64  # of a record in memory


@dataclasses.dataclass(frozen=True)
class _AnyRows(PartRows):
    rows: np.ndarray = dataclasses.field(kw_only=True)


class TableRows:
    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables, self._handles = tables, dict[int, OpenTable]()
        self._fields = [*nests.flatten(tables[0].fields).values()]

    def _handle(self, table: int) -> OpenTable:
        if table not in self._handles:
            self._handles.setdefault(table, open_table(self.tables[table]))
        return self._handles[table]

    @functools.cached_property
    def _row_bytes(self) -> int:
        """Without text, and columns whose shape varies."""
        fixed = (f for f in self._fields if not (f.dtype.hasobject or None in f.shape))
        return sum(math.prod(n or 0 for n in f.shape) * f.dtype.itemsize for f in fixed)

    def access(self, parts: Sequence[Part[PartRows]], ordered: bool) -> Access:
        if ordered:
            return Access.RANGE if all(map(self._can_be_cut, parts)) else Access.STREAM
        row, tables = self._row_bytes, {part.detail.table for part in parts}
        repays = row * count(parts) >= LEAST_SHUFFLED_BYTES
        repays &= row >= _CACHED_READ_BYTES * len(self._fields)
        repays &= max(row, WINDOW_BYTES // len(tables)) >= _CALL_BYTES
        handles = map(self._handle, tables)
        if not (repays and all(one.extents(name) for one in handles for name in one.fields)):
            return Access.STREAM
        return Access.ANY if row >= _DISK_READ_BYTES * len(self._fields) else Access.CACHED

    def _can_be_cut(self, part: Part[PartRows]) -> bool:
        """Whether the shards that share a part can each read their own piece, with little waste."""
        table = self.tables[part.detail.table]
        stored = sum(stamp.size for stamp in table.stamps) / max(1, table.num_rows)
        row = max(self._row_bytes, stored, _LEAST_ROW_BYTES)
        if ((part.stop or 0) - part.start) * row <= 2 * BLOCK_BYTES:
            return True
        handle = self._handle(part.detail.table)
        longest = max(np.diff(handle.chunking(name).edges).max(initial=0) for name in handle.fields)
        return bool(longest * row <= BLOCK_BYTES)

    def listing(self, part: Part[PartRows], ordered: bool) -> Listing:
        rows = part.start + np.flatnonzero(kept_rows(part))
        if not ordered and len(rows) and self._row_bytes < _DISK_READ_BYTES * len(self._fields):
            self._prefetch(part.detail.table, rows)
        return Listing(cast(Sequence[int], part.detail.first_key + rows), rows)

    def _prefetch(self, table: int, rows: np.ndarray) -> None:
        """In the order of the file, since a disk is slow to give small rows one by one."""
        handle, between = self._handle(table), np.arange(rows[0], rows[-1] + 1)
        for extents in filter(None, map(handle.extents, handle.fields)):
            sizes = extents.row_bytes[np.searchsorted(extents.starts, between, "right") - 1]
            starts = extents.positions(between)
            firsts = np.flatnonzero(np.append(True, starts[1:] != (starts + sizes)[:-1]))
            ranges = zip(
                starts[firsts].tolist(), np.add.reduceat(sizes, firsts).tolist(), strict=True
            )
            disk.prefetch(extents.path, ranges)

    def parts_for(
        self, parts: Mapping[int, Part[PartRows]], numbers: np.ndarray, rows: np.ndarray
    ) -> Iterator[Chosen]:
        if (numbers == numbers[0]).all() and (run := _run_of(parts[int(numbers[0])], rows)):
            yield np.arange(len(rows)), run
            return
        distinct, inverse = np.unique(numbers, return_inverse=True)
        tables = np.array([parts[number].detail.table for number in distinct.tolist()])[inverse]
        for which in groups_of(tables):
            like = parts[int(numbers[which[0]])]
            chosen = _AnyRows(like.detail.table, like.detail.first_key, rows=rows[which])
            yield which, Part(like.path, detail=chosen, num_examples=len(which))

    def taken(self, part: Part[PartRows]) -> list[Block]:
        """The rows of a part from `parts_for`, unless they are a range like any other part's."""
        if not isinstance(detail := part.detail, _AnyRows):
            return []
        keys = cast(Sequence[int], detail.first_key + detail.rows)
        return [Block(keys, nests.nest(self._handle(detail.table).take(detail.rows)))]


def _run_of(part: Part[PartRows], rows: np.ndarray) -> Part[PartRows] | None:
    """The part cut down to `rows`, if they follow each other in it."""
    low, high = int(rows[0]), int(rows[-1]) + 1
    kept = kept_rows(part)[low - part.start : high - part.start]
    if not np.array_equal(low + np.flatnonzero(kept), rows):
        return None
    mask = b"" if kept.all() else np.packbits(kept).tobytes()
    return Part(part.path, low, high, dataclasses.replace(part.detail, mask=mask), len(rows))
