"""A column of JPEG or PNG files as an image feature. Its values stay the files' bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from scitfds.errors import ScitfdsError
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import Table
from scitfds.planning.read.columns import BlockColumns, Regions, cut
from scitfds.planning.read.extended import Extended
from scitfds.planning.read.readers import Readers
from scitfds.support.nests import KeyPath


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


class WithImages(Extended):
    """`sizes` has the height and width of each row, if they vary."""

    def __init__(self, table: Table, name: KeyPath, field: Field, sizes: np.ndarray | None) -> None:
        super().__init__(table, {name: field}, needs=name)
        self._field, self._sizes = field, sizes
        self._ranges = table.ranges()  # a block holds files, not their pixels

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        return {self._needs: files_in(block[self._needs])}

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        """Only pixels have regions, so those come decoded."""
        name, field = self._needs, self._field
        files = cast(Sequence[bytes], super().take(readers, rows, names, {})[name])
        if name not in regions:
            return {name: files}
        pixels = [pixels_of(file, field.shape[-1], field.dtype) for file in files]
        return {name: cut(pixels, regions[name])}

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray:
        channels = np.full(self.num_rows, self._field.shape[-1], np.int64)
        return np.column_stack([cast(np.ndarray, self._sizes), channels])
