"""An input's examples where they lie, for the baselines that convert nothing."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from . import arrays, files
from .forms import Batch

# Arrays, or whatever is indexed like them.
File = Mapping[str, np.ndarray]
Place = tuple[File, int | tuple[slice, ...]]
_UNIVERSE = "full"


def places(source: Path, open_file: Callable[[Path], File]) -> list[Place]:
    """For each example, its file's arrays and its index in them."""
    found: list[Place] = []
    for file in map(open_file, files.array_files(source)):
        if _UNIVERSE in file:
            universe = {_UNIVERSE: file[_UNIVERSE]}
            found += zip(itertools.repeat(universe), files.corners(universe[_UNIVERSE].shape[0]))
        else:
            columns = {name: file[name] for name in file}
            found += zip(itertools.repeat(columns), range(next(iter(columns.values())).shape[0]))
    return found


def example(place: Place) -> Batch:
    file, at = place
    return {name: values[at] for name, values in file.items()}


def mapped(path: Path) -> File:
    """A .npy file of records, or of one universe."""
    values = np.asarray(np.load(path, "r"))
    names = values.dtype.names
    return {name: values[name] for name in names} if names else {_UNIVERSE: values}


def plain(source: Path, workload: str) -> Iterator[Batch]:
    """From .npy files. Records are in one, and are gathered whole."""
    every = places(source, mapped)
    records = np.asarray(np.load(files.array_files(source)[0], "r"))
    for rows in arrays.shuffled(len(every), workload):
        if records.dtype.names:
            taken = records.take(rows)
            yield {name: taken[name] for name in records.dtype.names}
        else:
            yield {_UNIVERSE: np.stack([example(every[row])[_UNIVERSE] for row in rows])}
