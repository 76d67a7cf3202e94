"""Tables whose columns are as a feature that some splits lack is stored."""

import dataclasses

import numpy as np

from scitfds.formats.direct.layouts import RowExtents
from scitfds.formats.parts import Field
from scitfds.formats.tables import Table
from scitfds.planning.read.columns import BlockColumns
from scitfds.planning.read.extended import Extended
from scitfds.planning.read.readers import Readers
from scitfds.storage.absent import stored_shape
from scitfds.support.nests import KeyPath, flatten


def stored_field(field: Field) -> Field:
    """The names of its classes go to the metadata."""
    dtype = np.dtype(np.int64) if field.class_names else field.dtype
    shape = stored_shape(field.shape)
    return dataclasses.replace(field, dtype=dtype, shape=shape, class_names=None)


class Vacant(Extended):
    """The added columns are empty in every row."""

    def _empty(self, name: KeyPath) -> list[int]:
        return [length or 0 for length in self._added[name].shape]

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        return {k: np.empty((len(rows), *self._empty(k)), f.dtype) for k, f in self._added.items()}

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray:
        return np.tile(self._empty(name), (self.num_rows, 1))

    def extents(self, readers: Readers, name: KeyPath) -> RowExtents | None:
        """Rows of no bytes, so that the other splits keep their direct reads."""
        zero = np.zeros(1, np.int64)
        found = RowExtents(self.path, self._added[name].dtype, zero, zero, zero)
        return found if self.path.is_file() else None


class InAList(Extended):
    """Each scalar of the column `name` as a list of one."""

    def __init__(self, table: Table, name: KeyPath) -> None:
        field = stored_field(flatten(table.fields)[name])
        super().__init__(table, {name: dataclasses.replace(field, shape=(1,))}, needs=name)

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        values = np.asarray(block[self._needs], self._added[self._needs].dtype)
        return {self._needs: values.reshape(-1, 1)}
