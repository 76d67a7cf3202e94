"""h5py and zarr on the input's own files, under a PyTorch DataLoader."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

import h5py
import numpy as np
from torch.utils import data

from . import arrays, files, sources
from .forms import Batch
from .workloads import WORKLOADS

_CHUNK_SLOTS = 100_003


class _Examples(data.Dataset):
    def __init__(self, source: Path, open_file: Callable[[Path], sources.File]) -> None:
        self._source, self._open_file = source, open_file

    @functools.cached_property
    def _places(self) -> list[sources.Place]:
        """Opened at first use, so by each worker for itself."""
        return sources.places(self._source, self._open_file)

    def __getitem__(self, number: int) -> Batch:
        return sources.example(self._places[number])


def read_hdf5(source: Path, workload: str, workers: int = 0) -> Iterable[Batch]:
    """An example at a time. Its caches of chunks share the workload's memory budget."""
    job = WORKLOADS[workload]
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    if job.memory_budget:
        caches = len(files.array_files(source)) * max(1, workers)
        access.set_cache(0, _CHUNK_SLOTS, job.memory_budget // caches, 0)
    if job.input != "cubes":
        access.set_sieve_buf_size(0)  # or each small row costs a read of 64 KiB

    def open_file(path: Path) -> sources.File:
        return h5py.File(h5py.h5f.open(bytes(path), h5py.h5f.ACC_RDONLY, access), "r")

    order = arrays.shuffled(len(sources.places(source, open_file)), workload)
    batches = map(np.ndarray.tolist, order)
    return data.DataLoader(_Examples(source, open_file), batch_sampler=batches, num_workers=workers)


class _ZarrBatches(data.Dataset):
    def __init__(self, source: Path) -> None:
        import zarr

        self._arrays = dict(zarr.open_group(*files.array_files(source), mode="r").arrays())
        self.count = next(iter(self._arrays.values())).shape[0]

    def __getitem__(self, rows: np.ndarray) -> Batch:
        return {name: values.oindex[rows] for name, values in self._arrays.items()}


def read_zarr(source: Path, workload: str, workers: int = 0) -> Iterable[Batch]:
    """A batch at a time, which is quicker on small rows and as quick on large ones."""
    batches = _ZarrBatches(source)
    order = arrays.shuffled(batches.count, workload)
    return data.DataLoader(batches, sampler=order, batch_size=None, num_workers=workers)
