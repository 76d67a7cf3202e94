"""Where an array's values lie, in terms that need no library to read them, and that pickle."""

import contextlib
import contextvars
import dataclasses
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from scitfds.formats.contents import Array
from scitfds.formats.direct.boxes import Boxes
from scitfds.formats.stamps import Stamp
from scitfds.support.machine import is_numba_loaded

# Lends a descriptor of a file.
Descriptors = Callable[[Path], AbstractContextManager[int]]
# An array of this size is read whole for any part of it.
SMALL_BYTES = 64 << 10
_PAGE_BYTES = 4096
_FEW_PIECES = 4
# A format's library reads so much while Numba is imported, and so much while a kernel is set up.
_BYTES_FOR_IMPORT, _BYTES_FOR_CALL = 16 << 20, 32 << 10

is_plain = contextvars.ContextVar("plain", default=False)


@contextlib.contextmanager
def plain_reads() -> Iterator[None]:
    """Leaves every read in this thread to the format's library."""
    token = is_plain.set(True)
    try:
        yield
    finally:
        is_plain.reset(token)


def repays_kernels(nbytes: int) -> bool:
    """Whether a single read should bypass the format's library."""
    least = _BYTES_FOR_CALL if is_numba_loaded() else _BYTES_FOR_IMPORT
    return nbytes >= least and not is_plain.get()


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Layout:
    path: Path
    dtype: np.dtype  # as stored, with its byte order
    shape: tuple[int, ...]

    def boxes(self, boxes: Boxes, descriptors: Descriptors) -> np.ndarray | None:
        """Their values as stored, or None if the format's library must read them."""
        raise NotImplementedError

    def rows_together(self, axis: int) -> int:
        """How many items along `axis` are best read at once."""
        raise NotImplementedError

    def runs(self) -> tuple[int, np.ndarray] | None:
        """If each run of so many items of the first axis lies in one piece: their offsets."""
        return None


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Contiguous(Layout):
    offset: int
    fortran_order: bool = False

    def boxes(self, boxes: Boxes, descriptors: Descriptors) -> np.ndarray | None:
        stride = math.prod(self.shape[1:]) * self.dtype.itemsize
        if not self.fortran_order and (rows := _whole_rows(self, boxes)):
            return _read_rows(self, self.offset, stride, rows, descriptors)
        from scitfds.formats.direct.gathering import from_contiguous

        with descriptors(self.path) as fd:
            return from_contiguous(
                fd, boxes, self.dtype, self.shape, self.offset, self.fortran_order
            )

    def if_small(self, stamp: Stamp) -> np.ndarray | None:
        """All its values, if they are few, and lie in a file that is still as `stamp` says."""
        if (values := end_to_end([self], stamp)) is None:
            return None
        return values.reshape(self.shape, order="F" if self.fortran_order else "C")

    def rows_together(self, axis: int) -> int:
        shape = self.shape[::-1] if self.fortran_order else self.shape
        axis = len(shape) - 1 - axis if self.fortran_order else axis
        piece = max(1, math.prod(shape[axis + 1 :]) * self.dtype.itemsize)
        return 1 if math.prod(shape[:axis]) <= _FEW_PIECES else -(-_PAGE_BYTES // piece)

    def runs(self) -> tuple[int, np.ndarray] | None:
        length = self.shape[0] if self.shape else 1
        return None if self.fortran_order else (length, np.array([self.offset]))


def _whole_rows(layout: Layout, boxes: Boxes) -> range | None:
    """If there is one box, of nothing else. It is read sooner than a kernel is set up."""
    if len(boxes.counts) != 1 or not layout.shape or layout.dtype.hasobject:
        return None
    (start, *others), (count, *inner) = (one[0].tolist() for one in boxes)
    is_whole = tuple(inner) == layout.shape[1:] and all(inner) and not any(others)
    is_inside = 0 <= start <= layout.shape[0] - count
    return range(start, start + count) if is_whole and is_inside else None


def _read_rows(
    layout: Layout, offset: int, stride: int, rows: range, descriptors: Descriptors
) -> np.ndarray | None:
    """In one read, with whatever lies between them."""
    size = math.prod(layout.shape[1:]) * layout.dtype.itemsize
    raw = np.empty((len(rows), stride), np.uint8)
    span = raw.reshape(-1)[: raw.size - stride + size]
    with descriptors(layout.path) as fd, contextlib.suppress(OSError):
        if os.preadv(fd, [span.data], offset + rows.start * stride) == len(span):
            return np.ascontiguousarray(raw[:, :size]).reshape(-1).view(layout.dtype)
    return None


def end_to_end(layouts: Sequence[Contiguous], stamp: Stamp) -> np.ndarray | None:
    """The values of small arrays of one type, if they lie in a file that is as `stamp` says."""
    path, dtype = layouts[0].path, layouts[0].dtype
    is_alike = len({(one.path, one.dtype) for one in layouts}) == 1
    sizes = [math.prod(one.shape) * dtype.itemsize for one in layouts]
    if not is_alike or path != stamp.path or max(sizes) > SMALL_BYTES:
        return None
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        read = functools.partial(os.pread, file.fileno())
        data = bytearray().join(map(read, sizes, [one.offset for one in layouts]))
        stat = os.fstat(file.fileno())
        if (len(data), stat.st_size, stat.st_mtime_ns) == (sum(sizes), stamp.size, stamp.mtime_ns):
            return np.frombuffer(data, dtype)
    return None


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Chunked(Layout):
    """As in HDF5."""

    chunks: tuple[int, ...]
    filters: tuple[int, ...]
    # Offset, size and skipped filters, for each chunk in C order. One of no size is all `fill`.
    table: np.ndarray
    fill: np.ndarray | None

    def boxes(self, boxes: Boxes, descriptors: Descriptors) -> np.ndarray | None:
        from scitfds.formats.direct.gathering import from_chunks

        with descriptors(self.path) as fd:
            return from_chunks(
                fd, boxes, self.dtype, self.shape, self.chunks, self.filters, self.table, self.fill
            )

    def rows_together(self, axis: int) -> int:
        piece = math.prod(self.chunks[axis + 1 :]) * self.dtype.itemsize
        row = math.prod(self.shape) // self.shape[axis] * self.dtype.itemsize
        is_cheap = not self.filters and piece >= min(_PAGE_BYTES, row / _FEW_PIECES)
        return 1 if is_cheap else self.chunks[axis]

    def runs(self) -> tuple[int, np.ndarray] | None:
        if self.filters or self.fill is not None or self.chunks[1:] != self.shape[1:]:
            return None
        return self.chunks[0], self.table[:, 0]


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Strided(Layout):
    """A small one, with other values between the items of its first axis."""

    offset: int
    stride: int
    items: Chunked | None  # the same values, if each item is worth a read of its own

    def boxes(self, boxes: Boxes, descriptors: Descriptors) -> np.ndarray | None:
        if rows := _whole_rows(self, boxes):
            return _read_rows(self, self.offset, self.stride, rows, descriptors)
        return self.items.boxes(boxes, descriptors) if self.items else None

    def rows_together(self, axis: int) -> int:
        return self.items.rows_together(axis) if self.items else self.shape[axis]

    def runs(self) -> tuple[int, np.ndarray] | None:
        return self.items.runs() if self.items else None


@runtime_checkable
class Locating(Protocol):
    """An `ArrayReader` that can say where values lie."""

    def layout(self, array: Array) -> Layout | None: ...


class RowExtents(NamedTuple):
    """Where the rows of a column lie in a file, each in one piece and in C order.

    Attributes:
        dtype: As stored, with its byte order.
        starts: The first row of each run of rows that lie end to end.
        offsets: The byte at which each run starts.
        row_bytes: Of each row in each run.
    """

    path: Path
    dtype: np.dtype
    starts: np.ndarray
    offsets: np.ndarray
    row_bytes: np.ndarray

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """The byte at which each of `rows` starts."""
        runs = np.searchsorted(self.starts, rows, "right") - 1
        return self.offsets[runs] + (rows - self.starts[runs]) * self.row_bytes[runs]
