"""The parts of one table, each in a file of its own."""

import itertools
from collections.abc import Iterator, Sequence

from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import Table
from scitfds.planning.read.tables import BaseTable
from scitfds.support import nests


class EndToEnd(BaseTable):
    """It has the path, the fields and the metadata of the first part."""

    def __init__(self, parts: Sequence[Table]) -> None:
        self.parts, first = parts, parts[0]
        self._firsts = [*itertools.accumulate((part.num_rows for part in parts), initial=0)]
        pairs = zip(parts, self._firsts, strict=False)
        ranges = [(at + start, at + stop) for part, at in pairs for start, stop in part.ranges()]
        stamps = (stamp for part in parts for stamp in part.stamps)
        super().__init__(first.path, nests.flatten(first.fields).items(), ranges, stamps)
        self.metadata = first.metadata
        self.notices = [*dict.fromkeys(notice for part in parts for notice in part.notices)]
        self.skipped = {name: why for part in parts for name, why in part.skipped.items()}

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[ColumnValues]]:
        for part, at in zip(self.parts, self._firsts, strict=False):
            low, high = max(start - at, 0), min(stop - at, part.num_rows)
            if low < high:
                yield from part.read(low, high)
