"""One column of any table, read with as little else as the table allows."""

from collections.abc import Iterator

import numpy as np

from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import Seeking, Table, flat_blocks
from scitfds.planning.read.tables import narrowed, origin_of
from scitfds.support.nests import KeyPath


def column_blocks(table: Table, name: KeyPath) -> Iterator[ColumnValues]:
    """None of them is empty."""
    table, name = origin_of(table, name)
    narrow = narrowed(table, name)
    for start, stop in table.ranges():
        picked = None
        if isinstance(table, Seeking):
            picked = table.picked(np.arange(start, stop), [name])
        blocks = picked or flat_blocks(narrow, start, stop)
        yield from (block[name] for block in blocks if len(block[name]))


def as_array(column: ColumnValues, dtype: np.dtype) -> np.ndarray:
    """Of a column whose rows have one shape."""
    return column if isinstance(column, np.ndarray) else np.array(column, dtype)
