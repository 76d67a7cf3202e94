"""What h5py, LitData and Lance share: examples as rows of bytes, and turning those into batches.

A small example is one row, since each of them pays for every column that it fetches.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from . import arrays, files
from .forms import Batch

Rows = np.ndarray | Sequence[np.ndarray]
SMALL = ("digits", "table")
PACKED = "example"
_EXAMPLE_TYPE = "example_type.npy"


def blocks(source: Path, out: Path, workload: str) -> Iterator[Batch]:
    """Columns of uint8, with a row for each example. Saves what they stand for in `out`."""
    for block in arrays.blocks(source, workload):
        kind = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in block.items()])
        np.save(out / _EXAMPLE_TYPE, np.empty(0, kind))
        columns = {
            name: np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
            for name, values in block.items()
        }
        yield {PACKED: np.hstack(list(columns.values()))} if workload in SMALL else columns


class Decoder:
    """From those columns to the arrays that scitfds yields."""

    def __init__(self, built: Path) -> None:
        self.kind = np.load(built / _EXAMPLE_TYPE).dtype
        self._pool = ThreadPoolExecutor(files.THREADS)

    def __call__(self, columns: Mapping[str, Rows]) -> Batch:
        if PACKED in columns:
            examples = np.asarray(columns[PACKED]).view(self.kind)[:, 0]
            return {name: examples[name].copy() for name in self.kind.names}
        return {name: self._column(name, rows) for name, rows in columns.items()}

    def _column(self, name: str, rows: Rows) -> np.ndarray:
        stored, shape = self.kind[name].base, (len(rows), *self.kind[name].shape)
        if name != "cube":
            return np.asarray(rows).view(stored).reshape(shape)
        logs = np.empty(shape, np.float32)
        counts = [row.view(stored) for row in rows]
        list(self._pool.map(np.log1p, counts, logs.reshape(len(rows), -1)))
        return logs
