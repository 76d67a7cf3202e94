"""Checking and reading the arrays in one of PointNet's HDF5 files."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5 import files as hdf5
from scitfds.formats.parts import Field
from scitfds.support.console import notice
from scitfds.support.types import Shape


@dataclasses.dataclass(frozen=True)
class Array:
    """An HDF5 array with one row an example: floats, or labels if its field has class names."""

    key: str
    field: Field
    columns: Sequence[str] = ()
    optional: bool = False

    @property
    def num_classes(self) -> int:
        return len(self.field.class_names or ())


@dataclasses.dataclass(frozen=True)
class DataFile:
    name: str
    path: Path  # where it can be opened
    shown: Path  # what the user knows it as

    @contextlib.contextmanager
    def opened(self) -> Iterator[h5py.File]:
        try:
            with hdf5.open_file(self.path) as file:
                yield file
        except SourceError as error:
            path, cause, remedy = error.args
            shown = self.shown if Path(path) == self.path else path
            raise SourceError(shown, cause, remedy) from error

    def holds(self, key: str) -> bool:
        with self.opened() as file:
            return key in file

    def read(self, arrays: Mapping[str, Array], rows: slice) -> dict[str, np.ndarray]:
        with self.opened() as file:
            return {
                feature: hdf5_blocks.read(file[array.key], rows).reshape(-1, *array.field.shape)
                for feature, array in arrays.items()
            }


@dataclasses.dataclass(frozen=True)
class Header:
    file: DataFile
    rows: int
    blocks: list[tuple[int, int]]
    synthetic: bool


def without_absent(files: Sequence[DataFile], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Leaves out the optional arrays that no file has."""
    kept = {}
    for feature, array in arrays.items():
        if not array.optional or any(data.holds(array.key) for data in files):
            kept[feature] = array
        else:
            notice(f"No file has an array '{array.key}', so the feature '{feature}' is left out.")
    return kept


def read_header(data: DataFile, arrays: Mapping[str, Array]) -> Header:
    with data.opened() as file:
        found = [_require(file, array) for array in arrays.values()]
        for other in (other for other in found if len(other) != len(found[0])):
            raise SourceError(
                data.path,
                f"'{found[0].name[1:]}' has {len(found[0])} rows, "
                f"but '{other.name[1:]}' has {len(other)}",
                hdf5.REPLACE_IT,
            )
        return Header(data, len(found[0]), hdf5_blocks.row_ranges(*found), hdf5.is_synthetic(file))


def _require(file: h5py.File, array: Array) -> h5py.Dataset:
    shape: Shape = (None, *array.field.shape)
    if not array.field.shape and hdf5.require(file, array.key).ndim != 1:
        shape = (None, 1)
    return hdf5.require(file, array.key, shape, "iu" if array.num_classes else "f")


def check_labels(data: DataFile, arrays: Mapping[str, Array]) -> None:
    """Labels are a small share of a file, so they are checked before the long work."""
    with data.opened() as file:
        for array in (array for array in arrays.values() if array.num_classes):
            for start, stop in hdf5_blocks.row_ranges(file[array.key]):
                labels = hdf5_blocks.read(file[array.key], slice(start, stop))
                if labels.min() < 0 or labels.max() >= array.num_classes:
                    place = tuple(np.argwhere((labels < 0) | (labels >= array.num_classes))[0])
                    raise SourceError(
                        data.path,
                        f"'{array.key}' is {labels[place]} in row {start + place[0]}, out of range "
                        f"for {array.num_classes} classes",
                        "Fix the file; `scitfds convert` takes other labels.",
                    )
