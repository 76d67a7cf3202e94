"""One column of any table, read with as little else as the table allows."""

from collections.abc import Iterable, Iterator

import numpy as np

from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import Seeking, Table, flat_blocks
from scitfds.planning.read.columns import BlockColumns, chained
from scitfds.planning.read.tables import narrowed, origin_of
from scitfds.support.nests import KeyPath


def column_blocks(
    table: Table, name: KeyPath, start: int = 0, stop: int | None = None
) -> Iterator[ColumnValues]:
    """None of them is empty."""
    table, name = origin_of(table, name)
    stop = table.num_rows if stop is None else stop
    each: Iterable[Iterable[BlockColumns]] = [flat_blocks(narrowed(table, name), start, stop)]
    if isinstance(table, Seeking):
        spans = ((max(a, start), min(b, stop)) for a, b in table.ranges() if a < stop and b > start)
        each = (table.picked(np.arange(*n), [name]) or flat_blocks(table, *n) for n in spans)
    return (block[name] for blocks in each for block in blocks if len(block[name]))


def whole_column(table: Table, name: KeyPath) -> ColumnValues:
    return chained([*column_blocks(table, name)])
