"""h5py under a PyTorch DataLoader, on an uncompressed copy."""

import functools
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np
from torch.utils import data

from . import arrays, files, patches, peers
from .forms import Batch

_NAME = "examples.h5"
# On two cores, handing batches between processes costs more than workers gain.
_WORKERS = 0
# The quickest of those tried for a patch. The volumes are best without chunks.
_CHUNKS = {"grids": (1, 4, 32, 32)}


def build(source: Path, out: Path, workload: str) -> int:
    columns = arrays.joined(peers.blocks(source, out, workload))
    with h5py.File(out / _NAME, "w", libver="latest") as file:
        for name, rows in columns.items():
            chunks = None if workload in peers.SMALL else (1, rows.shape[1])
            file.create_dataset(name, data=rows, chunks=chunks)
    return len(rows)


def _fetch(column: h5py.Dataset, rows: np.ndarray) -> np.ndarray:
    if not column.chunks:
        return column[np.sort(rows)]
    batch = np.empty((len(rows), column.shape[1]), np.uint8)
    for row, out in zip(rows.tolist(), batch, strict=True):
        column.id.read_direct_chunk((row, 0), out=out)
    return batch


class _Batches(data.Dataset):
    def __init__(self, built: Path) -> None:
        self._path, self._decode = built / _NAME, peers.Decoder(built)

    @functools.cached_property
    def _columns(self) -> dict[str, h5py.Dataset]:
        """Opened at first use, so by each worker for itself."""
        access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
        access.set_sieve_buf_size(0)  # or each small row costs a read of 64 KiB
        return dict(h5py.File(h5py.h5f.open(bytes(self._path), h5py.h5f.ACC_RDONLY, access), "r"))

    def __getitem__(self, rows: np.ndarray) -> Batch:
        return self._decode({name: _fetch(column, rows) for name, column in self._columns.items()})


def read(built: Path, workload: str) -> Iterable[Batch]:
    with h5py.File(built / _NAME) as file:
        count = len(next(iter(file.values())))
    return data.DataLoader(
        _Batches(built),
        sampler=arrays.shuffled(count, workload),
        batch_size=None,  # the sampler gives whole batches
        collate_fn=dict,
        num_workers=_WORKERS,
        persistent_workers=_WORKERS > 0,
    )


def build_field(source: Path, out: Path, workload: str) -> int:
    with h5py.File(out / _NAME, "w", libver="latest") as file:
        chunks = _CHUNKS.get(workload)
        return len(file.create_dataset("field", data=patches.source(source), chunks=chunks))


def _open_field(path: Path) -> patches.Copy:
    field = h5py.File(path, rdcc_nbytes=1 << 20)["field"]
    if field.chunks:
        return patches.sliced(field)
    return patches.Copy(field.shape, lambda box, out: field.read_direct(out, box))


def read_patches(built: Path, workload: str, processes: bool) -> Iterable[Batch]:
    return patches.read(lambda: _open_field(built / _NAME), workload, processes)


def read_source(folder: Path, workload: str) -> Iterable[Batch]:
    """The input itself, which has no chunks, as h5py writes by default."""
    return patches.read(lambda: _open_field(folder / files.FIELDS), workload)
