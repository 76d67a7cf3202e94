"""Checking and reading the arrays in one of PointNet's HDF5 files."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import REPLACE_IT
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5 import checks
from scitfds.formats.hdf5 import files as hdf5
from scitfds.formats.parts import Block, Field, Part, Rows


@dataclasses.dataclass(frozen=True)
class Array:
    """An HDF5 array with one row an example: floats, or labels if it has `classes`."""

    key: str
    dtype: str
    shape: tuple[int, ...]
    doc: str
    columns: Sequence[str] = ()
    classes: tuple[str, ...] | None = None
    optional: bool = False

    @property
    def field(self) -> Field:
        return Field(np.dtype(self.dtype), self.shape, self.classes, self.doc)

    def require(self, file: h5py.File) -> h5py.Dataset:
        is_column = not self.shape and checks.require(file, self.key).ndim != 1
        shape = (None, 1) if is_column else (None, *self.shape)
        return checks.require(file, self.key, shape, "iu" if self.classes else "f")


@dataclasses.dataclass
class DataFile:
    name: str
    path: Path  # where it can be opened
    shown: Path  # what the user knows it as
    # What `read_header` finds.
    rows: int = 0
    blocks: Sequence[tuple[int, int]] = ()
    synthetic: bool = False

    @contextlib.contextmanager
    def opened(self) -> Iterator[h5py.File]:
        try:
            with hdf5.open_file(self.path) as file:
                yield file
        except SourceError as error:
            path, *message = error.args
            raise SourceError(self.shown if Path(path) == self.path else path, *message) from error

    def holds(self, key: str) -> bool:
        with self.opened() as file:
            return key in file

    def read_header(self, arrays: Iterable[Array]) -> None:
        with self.opened() as file:
            first, *others = (array.require(file) for array in arrays)
            self.rows, self.synthetic = len(first), hdf5.is_synthetic(file)
            if uneven := [other for other in others if len(other) != self.rows]:
                other = uneven[0]
                counts = f"has {self.rows} rows, but '{other.name[1:]}' has {len(other)}"
                raise SourceError(self.path, f"'{first.name[1:]}' {counts}", REPLACE_IT)
            self.blocks = hdf5_blocks.row_ranges(first, *others)

    def check_labels(self, key: str, num_classes: int) -> None:
        """Labels are a small share of a file, so they are checked before the long work."""
        with self.opened() as file:
            for start, stop in hdf5_blocks.row_ranges(file[key]):
                labels = hdf5_blocks.read(file[key], slice(start, stop))
                if labels.min() < 0 or labels.max() >= num_classes:
                    place = tuple(np.argwhere((labels < 0) | (labels >= num_classes))[0])
                    found = f"'{key}' is {labels[place]} in row {start + place[0]}"
                    cause = f"{found}, out of range for {num_classes} classes"
                    remedy = "Fix the file; `scitfds convert` takes other labels."
                    raise SourceError(self.path, cause, remedy)

    def part(self, rows: Sequence[int], listed: Mapping[str, Sequence[str]]) -> Part:
        """Some rows, in order. `listed` are their features from the list files."""
        return Part(self.shown, rows[0], rows[-1] + 1, (self, rows, listed), len(rows))


def read_part(part: Part, arrays: Mapping[str, Array]) -> Rows:
    data, rows, listed = part.detail
    is_whole = len(rows) == rows[-1] + 1 - part.start
    chosen = slice(None) if is_whole else np.subtract(rows, part.start)
    columns = {}
    with data.opened() as file:
        for feature, array in arrays.items():
            values = hdf5_blocks.read(file[array.key], slice(part.start, part.stop))
            columns[feature] = values.reshape(-1, *array.shape)[chosen]
    return Rows([Block([f"{data.name}:{row}" for row in rows], {**columns, **listed})])
