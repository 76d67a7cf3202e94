"""One column of any table, read with as little else as the table allows."""

from collections.abc import Iterable, Iterator

import numpy as np

from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import Seeking, Table, flat_blocks
from scitfds.planning.read.columns import BlockColumns
from scitfds.planning.read.tables import narrowed, origin_of
from scitfds.support.nests import KeyPath


def column_blocks(table: Table, name: KeyPath) -> Iterator[ColumnValues]:
    """None of them is empty."""
    table, name = origin_of(table, name)
    each: Iterable[Iterable[BlockColumns]] = [flat_blocks(narrowed(table, name), 0, table.num_rows)]
    if isinstance(table, Seeking):
        each = (
            table.picked(np.arange(*rows), [name]) or flat_blocks(table, *rows)
            for rows in table.ranges()
        )
    return (block[name] for blocks in each for block in blocks if len(block[name]))


def as_array(column: ColumnValues, dtype: np.dtype) -> np.ndarray:
    """Of a column whose rows have one shape."""
    if isinstance(column, np.ndarray):
        return column
    # `np.array` would keep the scalar arrays of text that records give.
    are_arrays = len(column) and isinstance(column[0], np.ndarray)
    return np.stack(column).astype(dtype, copy=False) if are_arrays else np.array(column, dtype)
