"""What a training run asks for besides batches, in a process without TensorFlow."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import scitfds
from scitfds.storage.dataset import KEPT_FOLDER, folder_of

from . import batches

_INPUTS = {"cubes": "cube", "points": "points", "digits": "features"}


def _dataset(built: Path, workload: str) -> str:
    return str(folder_of(batches.arguments(built, workload)["name"], built))


def _read(built: Path, workload: str, **options: object) -> Iterable[object]:
    return scitfds.batches(**{**batches.arguments(built, workload), "transforms": {}, **options})


def stored(built: Path, workload: str) -> Iterable[object]:
    """The values as they are, from the shards each time."""
    if workload in ("digits", "table"):
        return batches.read_uncached(built, workload)
    size = sum(path.stat().st_size for path in built.rglob("*tfrecord*"))
    return _read(built, workload, memory_budget=min(1 << 30, size * 9 // 10))


def statistics(built: Path, workload: str) -> Iterator[int]:
    """Each channel's, anew for each pass."""
    folder = _dataset(built, workload)
    count = len(scitfds.data_source(folder))
    while True:
        shutil.rmtree(Path(folder, KEPT_FOLDER), ignore_errors=True)
        scitfds.statistics(folder, axis=None if workload == "digits" else -1)
        yield count


def labels(built: Path, workload: str) -> Iterator[int]:
    folder = _dataset(built, workload)
    while True:
        yield len(scitfds.columns(folder, features=["unit_params"])["unit_params"])


def scaled(built: Path, workload: str, standardize: bool) -> Iterable[object]:
    """As float32, standardized or only cast."""
    name, axis = _INPUTS[workload], None if workload == "digits" else -1
    if not standardize:
        return _read(built, workload, dtype={name: "float32"})
    figures = scitfds.statistics(_dataset(built, workload), features=[name], axis=axis)[name]
    return _read(built, workload, transforms={name: scitfds.transforms.Standardize(figures)})


def chosen(built: Path, workload: str, by: str) -> Iterable[object]:
    """A random half, or random weights."""
    draws = np.random.default_rng(0).random(len(scitfds.data_source(_dataset(built, workload))))
    return _read(built, workload, **{by: draws < 0.5 if by == "subset" else draws})
