"""`scitfds.batches`, in a process without TensorFlow."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

import numpy as np

import scitfds

from . import files

NAMES = {"cubes": "cosmo_universe/benchmark", "points": "s3dis", "photos": "image_archive"}
CONVERTED = "benchmark_rows"


def arguments(built: Path, workload: str) -> dict:
    """What `batches` and `load` are both given."""
    transforms: dict[str, object] = {}
    if workload == "cubes":
        transforms["cube"] = scitfds.transforms.Log1p()
    if workload == "photos":
        transforms["image"] = scitfds.transforms.ImageNetTrain(224, 224)
    return {
        "name": NAMES.get(workload, CONVERTED),
        "data_dir": built,
        "batch_size": files.BATCH_SIZES[workload],
        "shuffle": True,
        "epochs": None,
        "drop_remainder": True,
        "transforms": transforms,
    }


def read(built: Path, workload: str) -> Iterable[object]:
    return scitfds.batches(**arguments(built, workload))


def short_budget(built: Path, workload: str) -> int:
    """Just short of the decoded split."""
    rows = scitfds.batches(NAMES.get(workload, CONVERTED), data_dir=built, batch_size=1)
    example = cast(dict[str, np.ndarray], next(iter(rows)))
    return min(1 << 30, len(rows) * sum(values.nbytes for values in example.values()) * 9 // 10)


def read_uncached(built: Path, workload: str) -> Iterable[object]:
    budget = short_budget(built, workload)
    return scitfds.batches(**arguments(built, workload), memory_budget=budget)
