"""The examples of the HDF5 inputs, for peers to store in their own formats."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from . import files
from .forms import Batch
from .workloads import WORKLOADS


def blocks(source: Path, workload: str) -> Iterator[Batch]:
    """Every example, some at a time."""
    for path in files.hdf5_files(source):
        if workload == "cubes":
            full, target = files.whole(path, "full", "unitPar")
            for corner in files.corners(len(full)):
                yield {"cube": full[corner][None], "unit_params": target.astype("f4")[None]}
        else:
            with h5py.File(path) as file:
                names = ("data", "label") if workload == "points" else file
                yield {name: file[name][:] for name in names}


def joined(blocks: Iterable[Batch]) -> Batch:
    parts = list(blocks)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def shuffled(count: int, workload: str) -> Iterator[np.ndarray]:
    """The rows of each batch, from a new permutation every epoch."""
    rng, size = np.random.default_rng(0), WORKLOADS[workload].batch_size
    while True:
        yield from rng.permutation(count)[: count // size * size].reshape(-1, size)
