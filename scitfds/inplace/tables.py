"""The tables of a conversion, open, with their rows counted end to end."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from scitfds.formats.stamps import check_unchanged
from scitfds.formats.tables import Reach, Table
from scitfds.planning.read.handles import ChunkIndex, open_table
from scitfds.support.nests import KeyPath
from scitfds.support.ragged import offsets_of


class Tables:
    """
    Attributes:
        firsts: The first row of each, and then the total.
    """

    def __init__(self, tables: Sequence[Table], indexes: Sequence[ChunkIndex | None]) -> None:
        self.handles = [*map(open_table, tables, indexes)]
        self.firsts = offsets_of([table.num_rows for table in tables])
        self.chunking = functools.cache(self._chunking)

    def owners(self, rows: np.ndarray) -> np.ndarray:
        return self.firsts.searchsorted(rows, "right") - 1

    def check(self, numbers: Iterable[int]) -> None:
        """Raises if a file of one of these has changed."""
        check_unchanged({stamp for n in numbers for stamp in self.handles[n].table.stamps})

    def _chunking(self, column: KeyPath) -> tuple[Reach, np.ndarray]:
        """The worst reach, and the first row of each run. Rows that need none go by the others'."""
        filled = [(n, handle) for n, handle in enumerate(self.handles) if handle.table.num_rows]
        each = {n: handle.chunking(column) for n, handle in filled}
        if (reach := max(one.reach for one in each.values())) is Reach.ROW:
            return reach, np.empty(0, np.int64)
        usual = min(int(np.diff(one.edges).max()) for one in each.values() if len(one.edges))
        starts = (
            self.firsts[n] + one.edges[:-1]
            if len(one.edges)
            else np.arange(self.firsts[n], self.firsts[n + 1], usual)
            for n, one in each.items()
        )
        return reach, np.concatenate([*starts])
