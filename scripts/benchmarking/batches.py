"""`scitfds.batches` and `scitfds.torch.loader`, in a process without TensorFlow."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

import numpy as np

import scitfds

from .workloads import WORKLOADS

_NAMES = {
    "cubes": "cosmo_universe/benchmark",
    "points": "s3dis",
    "photos": "image_archive",
    "pngs": "stock",
}
CONVERTED = "benchmark_rows"


def name_of(source: str) -> str:
    return _NAMES.get(source, CONVERTED)


def arguments(built: Path, workload: str, shuffle: bool = True) -> dict:
    """What each of our loaders is given."""
    job = WORKLOADS[workload]
    options = job.options(scitfds)
    if job.memory_budget:
        options["memory_budget"] = job.memory_budget
    if job.bucket:
        options["bucket"] = job.bucket
        options["subset"] = None if shuffle else np.arange(job.batch_size)  # to compare these
    return {
        "name": name_of(job.input),
        "data_dir": built,
        "batch_size": job.batch_size,
        "shuffle": shuffle,
        "epochs": None,
        "drop_remainder": True,
        **options,
    }


def read(built: Path, workload: str, shuffle: bool = True) -> Iterable[object]:
    return scitfds.batches(**arguments(built, workload, shuffle))


def read_tensors(built: Path, workload: str, shuffle: bool = True) -> Iterable[object]:
    return scitfds.torch.loader(**arguments(built, workload, shuffle))


def short_budget(built: Path, workload: str) -> int:
    """Just short of the decoded split."""
    rows = scitfds.batches(name_of(workload), data_dir=built, batch_size=1)
    example = cast(dict[str, np.ndarray], next(iter(rows)))
    return min(1 << 30, len(rows) * sum(values.nbytes for values in example.values()) * 9 // 10)


def read_uncached(built: Path, workload: str) -> Iterable[object]:
    budget = short_budget(built, workload)
    return scitfds.batches(**arguments(built, workload), memory_budget=budget)
