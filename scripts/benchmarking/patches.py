"""Random patches in the loader's form, from whatever can copy one box of the input."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from . import files, workers
from .forms import Batch
from .workloads import WORKLOADS, Workload

Box = tuple[slice, ...]
Cut = Callable[[Box, np.ndarray], object]


class Copy(NamedTuple):
    """A peer's copy of an input.

    Attributes:
        cut: Writes a box of it into an array.
        strides: Along each axis, a box may start at every multiple of these.
    """

    shape: tuple[int, ...]
    cut: Cut
    strides: tuple[int, ...] | int = 1


def source(folder: Path) -> np.ndarray:
    """The input's own file, as a memory map."""
    with h5py.File(folder / files.FIELDS) as file:
        field = file["field"]
        mapped = np.memmap(file.filename, field.dtype, "r", field.id.get_offset(), field.shape)
    return np.asarray(mapped)


def sliced(field: np.ndarray) -> Copy:
    return Copy(field.shape, lambda box, out: np.copyto(out, field[box]))


def cut_all(copy: Copy, starts: np.ndarray, out: np.ndarray) -> None:
    stops = starts + out.shape[1:]
    for patch, start, stop in zip(out, starts.tolist(), stops.tolist(), strict=True):
        copy.cut(tuple(map(slice, start, stop)), patch)


def as_batch(boxes: np.ndarray, starts: np.ndarray, workload: Workload) -> Batch:
    """The past and the future are views of one array, so that a peer reads each box once."""
    rows, corners = starts[:, :1] + np.arange(workload.box[0]), starts[:, workload.cut_axes]
    parts = {"past/": slice(-1), "future/": slice(-1, None)} if workload.box[0] > 1 else {"": 0}
    batch: Batch = {}
    for part, at in parts.items():
        values = {"field": boxes[:, at], "number": rows[:, at], "patch_corner": corners}
        batch |= {part + name: one for name, one in values.items()}
    return batch


def read(open_copy: Callable[[], Copy], workload: str, processes: bool = False) -> Iterator[Batch]:
    job = WORKLOADS[workload]
    shape = (job.batch_size, *job.box)
    opened = functools.cache(open_copy)  # at first use, so by each worker for itself
    rng_of = functools.cache(np.random.default_rng)

    def fill(step: int, out: np.ndarray) -> np.ndarray:
        copy, rng = opened(), rng_of(step % files.THREADS)  # workers must not draw alike
        places = (np.array(copy.shape) - job.box) // copy.strides + 1
        starts = rng.integers(0, places, (job.batch_size, len(places))) * copy.strides
        cut_all(copy, starts, out)
        return starts

    def here(step: int) -> tuple[np.ndarray, np.ndarray]:
        return (out := np.empty(shape, np.float32)), fill(step, out)

    for boxes, starts in workers.filled(fill, shape) if processes else map(here, itertools.count()):
        yield as_batch(boxes, starts, job)


def plain(folder: Path, workload: str) -> Iterator[Batch]:
    return read(lambda: sliced(source(folder)), workload)
