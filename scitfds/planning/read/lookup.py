"""Values as keys, and the table that looks more columns up by them."""

import unicodedata
from collections.abc import Sequence
from typing import cast

import numpy as np

from scitfds.formats.attributes import text
from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import Table
from scitfds.planning.read.arrays import FromHeaders
from scitfds.planning.read.columns import BlockColumns, as_array, taken
from scitfds.planning.read.extended import Extended
from scitfds.support.nests import KeyPath, flatten

# The distinct keys in a block of rows, and each row's place among them.
DistinctKeys = tuple[list[str], np.ndarray]


def as_key(value: str | bytes) -> str:
    """Padding, and how a system composes its accents, make no other key."""
    return unicodedata.normalize("NFC", text(value).strip())


def keys_in(column: ColumnValues, class_names: Sequence[object] = ()) -> DistinctKeys:
    """The number 7, the number 7.0, the text '7' and a class of that name are one key."""
    if not isinstance(column, np.ndarray):
        is_text = isinstance(column[0], str | bytes)
        column = as_array(column, np.dtype(object) if is_text else np.asarray(column[0]).dtype)
    values = column.ravel()
    if values.dtype.kind in "OSU":
        seen: dict[str | bytes, int] = {}
        places = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], int)
        return [*map(as_key, seen)], places
    distinct, places = np.unique(values, return_inverse=True)
    if values.dtype.kind in "iu" and not class_names:
        return [*map(str, distinct.tolist())], places

    def spelled(number: np.generic) -> str:
        if not (values.dtype.kind in "iuf" and float(cast(float, number)).is_integer()):
            return str(number)
        code = int(cast(int, number))
        return as_key(str(class_names[code] if 0 <= code < len(class_names) else code))

    return [*map(spelled, distinct)], places


class ByPosition(Extended):
    """`added` has a value for each row."""

    def __init__(self, table: Table, added: FromHeaders) -> None:
        super().__init__(table, {name: field for name, (field, _) in added.items()})
        self._values = {name: values for name, (_, values) in added.items()}

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        return {name: taken(values, rows) for name, values in self._values.items()}


class LookedUp(Extended):
    """`added` has a value for each of `keys`. With no feature as its `key`, there is only one."""

    def __init__(
        self,
        table: Table,
        key: KeyPath,
        class_names: Sequence[str],
        keys: Sequence[str],
        added: FromHeaders,
    ) -> None:
        super().__init__(table, {name: field for name, (field, _) in added.items()}, needs=key)
        self._class_names, self._rows = class_names, dict[str, int]()
        self._values = {name: values for name, (_, values) in added.items()}
        self._numbers: np.ndarray | None = None
        if key and (dtype := flatten(table.fields)[key].dtype).kind in "iu" and not class_names:
            numbers = np.fromiter(map(int, keys), dtype, len(keys))
            self._numbers = numbers[order := numbers.argsort()]
            self._values = {name: taken(values, order) for name, values in self._values.items()}
        else:
            self._rows = {one: row for row, one in enumerate(keys)}

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        rows = np.zeros(len(rows), int)
        if self._numbers is not None:
            wanted = as_array(block[self._needs], self._numbers.dtype).ravel()
            rows = self._numbers[:-1].searchsorted(wanted)
            if (unknown := wanted[self._numbers[rows] != wanted]).size:
                raise KeyError(str(unknown[0]))
        elif self._needs:
            distinct, places = keys_in(block[self._needs], self._class_names)
            rows = np.array([self._rows[one] for one in distinct])[places]
        return {name: taken(values, rows) for name, values in self._values.items()}
