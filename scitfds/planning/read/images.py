"""A column of JPEG or PNG files as an image feature. Its values stay the files' bytes."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from scitfds.errors import ScitfdsError
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import Chunking, Table, flat_blocks
from scitfds.planning.read.columns import BlockColumns, Regions, cut
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.tables import (
    BaseTable,
    Origin,
    chunking_of,
    largest_example,
    locate_in,
    narrowed,
    take_from,
)
from scitfds.support.nests import KeyPath, Tree, flatten, nest


def files_in(column: ColumnValues) -> np.ndarray:
    """`bytes` for each row, whether it is a string or a vector of bytes."""
    each = (row.encode(errors="replace") if isinstance(row, str) else row for row in column)
    return np.fromiter(map(bytes, cast(Iterator[bytes], each)), object, len(column))


def pixels_of(image: bytes | np.ndarray, channels: int | None, dtype: np.dtype) -> np.ndarray:
    from scitfds.storage.images import decode_image  # Pillow is slow to import

    try:
        return decode_image(image, channels, dtype) if isinstance(image, bytes) else image
    except ValueError as error:
        raise ScitfdsError(f"An image in the sources {error}. Mend or remove its row.") from error


class WithImages(BaseTable):
    """`sizes` has the height and width of each row, if they vary."""

    def __init__(self, table: Table, name: KeyPath, field: Field, sizes: np.ndarray | None) -> None:
        self._table, self._name, self._field, self._sizes = table, name, field, sizes
        fields = flatten(table.fields) | {name: field}
        super().__init__(table.path, fields.items(), table.ranges(), table.stamps)
        self.example_bytes = largest_example(table)

    def origin(self, name: KeyPath) -> Origin | None:
        return None if name == self._name else (self._table, name)

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        """Only pixels have regions, so those come decoded."""
        name, field = self._name, self._field
        files = files_in(take_from(self._table, readers, rows, [name], {})[name])
        if name not in regions:
            return {name: files}
        return {
            name: cut([pixels_of(f, field.shape[-1], field.dtype) for f in files], regions[name])
        }

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray:
        channels = np.full(self.num_rows, self._field.shape[-1], np.int64)
        return np.column_stack([cast(np.ndarray, self._sizes), channels])

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        return chunking_of(self._table, readers, name)

    def locate(self, readers: Readers, name: KeyPath) -> None:
        locate_in(self._table, readers, name)

    def narrowed(self, name: KeyPath) -> Table:
        if name != self._name:
            return narrowed(self._table, name)
        narrow = copy.copy(self)
        narrow._table = narrowed(self._table, name)
        return narrow

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        for block in flat_blocks(self._table, start, stop):
            yield nest({**block, self._name: files_in(block[self._name])})
