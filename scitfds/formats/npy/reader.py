"""Ranges of an array that lies in one piece, without mapping the file."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from scitfds.errors import SourceError, reading
from scitfds.formats.contents import REPLACE_IT, Array
from scitfds.formats.direct.layouts import Chunked, Contiguous, Layout, Strided
from scitfds.formats.elements import extract
from scitfds.formats.npy.extents import Extent, ExtentReader

# Reading past this much costs about as much as another call to the system.
_GAP_BYTES = 16 << 10
_PIECE_BYTES, _ROWS_BYTES = 4 << 20, 64 << 20
_PAGE_BYTES, _FEW_ROWS_BYTES = 4096, 128 << 10
SPREAD_ROWS = 4096
# A member's CRC covers all of it, and a larger one would hold up the first few rows.
_MOST_CHECKED_BYTES = 256 << 20


@dataclasses.dataclass(frozen=True)
class NpyArray:
    """Where and how an array is stored: its `Array.key`."""

    extent: Extent
    offset: int  # of its first value, within the extent
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran_order: bool
    stride: int = 0  # from one item of the first axis to the next, if other values lie between

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def end(self) -> int:
        if not (self.stride and self.nbytes):
            return self.offset + self.nbytes
        return self.offset + (self.shape[0] - 1) * self.stride + self.nbytes // self.shape[0]

    def within(self, content: bytes | np.ndarray, start: int = 0) -> np.ndarray:
        """A view of it in the bytes of its extent from `start` on."""
        strides = None
        if self.stride:
            inner = (math.prod(self.shape[n + 1 :]) for n in range(1, len(self.shape)))
            strides = self.stride, *(count * self.dtype.itemsize for count in inner)
        order: Literal["F", "C"] = "F" if self.fortran_order else "C"
        return np.ndarray(self.shape, self.dtype, content, self.offset - start, strides, order)


def chunks_of(stored: NpyArray) -> tuple[int, ...] | None:
    """In Fortran order, a few rows are spread over the whole array, so blocks take many.

    So they do of small items with other values between them.
    """
    if stored.stride and 0 < stored.nbytes < _PAGE_BYTES * stored.shape[0]:
        return min(SPREAD_ROWS, stored.shape[0]), *stored.shape[1:]
    if not stored.fortran_order or len(stored.shape) < 2 or not stored.nbytes:
        return None
    rows = stored.shape[0] if stored.extent.deflated else _PAGE_BYTES // stored.dtype.itemsize
    return max(1, min(rows, stored.shape[0])), *[1] * (len(stored.shape) - 1)


class NpyReader:
    """An `ArrayReader`."""

    def __init__(self, file: ExtentReader) -> None:
        self._file = file

    def read(self, array: Array, *given: slice) -> list[np.ndarray]:
        stored = array.key
        assert isinstance(stored, NpyArray)
        cuts = [*given, *[slice(None)] * (len(stored.shape) - len(given))]
        step = -1 if stored.fortran_order else 1
        wanted = [range(length)[cut] for length, cut in zip(stored.shape, cuts, strict=True)][
            ::step
        ]
        # As bytes, so that any type is copied alike.
        raw = np.empty((*map(len, wanted), stored.dtype.itemsize), np.uint8)
        values = raw.view(stored.dtype)[..., 0]
        if raw.size and 0 < stored.stride <= _GAP_BYTES:
            self._fill_from_rows(values, stored, wanted[0], cuts[1:])
        elif raw.size:
            shape = stored.shape[::step]
            self._fill(raw, stored.extent, stored.offset, shape, wanted, stored.stride)
        values = values.T if stored.fortran_order else values
        try:
            return [extract(values, element) for element in array.elements]
        except (SystemError, ValueError) as error:  # a number past Unicode's last character
            cause = f"the text in '{stored.extent.name or 'data'}' is damaged"
            raise SourceError(self._file.path, cause, REPLACE_IT) from error

    def layout(self, array: Array) -> Layout | None:
        stored = array.key
        assert isinstance(stored, NpyArray)
        extent, dtype = stored.extent, stored.dtype
        may_be_unicode = dtype.kind != "S" and any(element.width for element in array.elements)
        if extent.deflated or may_be_unicode or not stored.nbytes:
            return None
        if extent.crc is not None and extent.size <= _MOST_CHECKED_BYTES:
            self._file.read_into(memoryview(bytearray(1)), extent, extent.size - 1)
        offset, is_fortran = extent.start + stored.offset, stored.fortran_order
        if not stored.stride:
            return Contiguous(self._file.path, dtype, stored.shape, offset, is_fortran)
        count, *inner = stored.shape
        items = None
        if (size := stored.nbytes // count) >= _PAGE_BYTES:  # or their list would outgrow them
            table = np.array([offset, size, 0]) + np.outer(np.arange(count), [stored.stride, 0, 0])
            items = Chunked(self._file.path, dtype, stored.shape, (1, *inner), (), table, None)
        if count > SPREAD_ROWS or count * stored.stride > _FEW_ROWS_BYTES:
            return items
        return Strided(self._file.path, dtype, stored.shape, offset, stored.stride, items)

    def _fill_from_rows(
        self, values: np.ndarray, column: NpyArray, rows: range, cuts: Sequence[slice]
    ) -> None:
        """Its table's other columns are likely to be read next, from the same bytes."""
        for first in range(0, len(rows), count := _ROWS_BYTES // column.stride):
            some = rows[first : first + count]
            offset, shape = column.offset + some.start * column.stride, column.shape[1:]
            part = dataclasses.replace(column, offset=offset, shape=(len(some), *shape))
            near = self._file.around(column.extent, offset, part.end, column.stride)
            values[first : first + count] = part.within(*near)[(slice(None), *cuts)]

    def _fill(
        self,
        raw: np.ndarray,
        extent: Extent,
        offset: int,
        shape: Sequence[int],
        wanted: Sequence[range],
        stride: int = 0,
    ) -> None:
        """A slab is all that one index on the first axis selects."""
        slab_shape = (*shape[1:], raw.shape[-1])
        slab = math.prod(slab_shape)
        stride = stride or slab
        offset += wanted[0].start * stride if wanted else 0
        if not wanted or (raw.shape[1:] == slab_shape and stride == slab):
            self._file.read_into(raw.reshape(-1).data, extent, offset)
        elif stride > _GAP_BYTES:
            for place, part in enumerate(raw):
                self._fill(part, extent, offset + place * stride, shape[1:], wanted[1:])
        else:
            count, cuts = _PIECE_BYTES // slab, [slice(one.start, one.stop) for one in wanted[1:]]
            for first in range(0, len(raw), count):
                part = raw[first : first + count]
                piece = np.empty((len(part), *slab_shape), np.uint8)
                self._file.read_into(piece.reshape(-1).data, extent, offset + first * slab)
                part[...] = piece[(slice(None), *cuts)]

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        return 0


@contextlib.contextmanager
def open_reader(path: Path) -> Iterator[NpyReader]:
    with reading(path), open(path, "rb", buffering=0) as file:
        yield NpyReader(ExtentReader(path, file.fileno()))
