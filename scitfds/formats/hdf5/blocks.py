"""Reading HDF5 arrays in chunk-aligned blocks."""

import contextlib
import contextvars
import math
from collections.abc import Iterator, Sequence

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.hdf5 import raw as hdf5_raw
from scitfds.formats.hdf5.checks import watched
from scitfds.formats.hdf5.files import REPLACE_IT

# Large enough to hide the cost of opening a file, small enough to keep every core busy.
BLOCK_BYTES = 32 << 20
# A block may grow to this to stay chunk-aligned. Past it, chunks are inflated more than once.
MAX_BLOCK_BYTES = 256 << 20
# Each row costs some hundred bytes of Python objects on its way into a record.
MAX_BLOCK_ROWS = 1 << 15

_plain = contextvars.ContextVar("plain", default=False)


@contextlib.contextmanager
def plain_reads() -> Iterator[None]:
    """Leaves every `read` in this thread to h5py."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def read(dataset: h5py.Dataset, *ranges: slice) -> np.ndarray:
    """Equal to `dataset[ranges]` bit for bit, but mostly outside h5py's global lock."""
    try:
        block = None if _plain.get() else hdf5_raw.read(dataset, ranges)
        if block is not None:
            return block
        with watched(dataset):
            return dataset[ranges]
    except OSError as error:
        cause = f"'{dataset.name}' is damaged and cannot be read ({error})"
        raise SourceError(dataset.file.filename, cause, REPLACE_IT) from error


def row_ranges(
    *datasets: h5py.Dataset, start: int = 0, stop: int | None = None, axis: int = 0
) -> list[tuple[int, int]]:
    """Cuts rows `start` to `stop` of arrays that are read together into `(start, stop)` blocks.

    Cuts fall on the chunk boundaries of the largest array, within the memory budget.
    """

    def row_bytes(dataset: h5py.Dataset) -> int:
        others = (length for place, length in enumerate(dataset.shape) if place != axis)
        return math.prod(others) * dataset.dtype.itemsize

    sizes = [(row_bytes(d), d.chunks[axis] if d.chunks else 1) for d in datasets]
    return block_ranges(sizes, start, datasets[0].shape[axis] if stop is None else stop)


def block_ranges(sizes: Sequence[tuple[int, int]], start: int, stop: int) -> list[tuple[int, int]]:
    """`row_ranges` for arrays given as the bytes in a row and the rows in a chunk."""
    per_row = max(1, sum(row_bytes for row_bytes, _ in sizes))
    _, chunk_rows = max(sizes, key=lambda size: size[0])
    chunk_rows = min(chunk_rows, max(1, MAX_BLOCK_BYTES // per_row))
    step = max(1, min(BLOCK_BYTES // per_row, MAX_BLOCK_ROWS) // chunk_rows) * chunk_rows
    firsts = range(start - start % step, stop, step) if start < stop else ()
    return [(max(first, start), min(first + step, stop)) for first in firsts]
