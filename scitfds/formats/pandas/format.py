"""A pandas store as the frames of an HDF5 file's `Contents`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import h5py

from scitfds.formats.contents import IndexedTable
from scitfds.formats.hdf5.files import open_file
from scitfds.formats.pandas.layouts import read_layout
from scitfds.formats.pandas.store import frame_keys, open_frame
from scitfds.formats.tables import Table
from scitfds.support import nests


@dataclasses.dataclass(frozen=True)
class PandasFrame:
    path: Path
    key: str

    def open(self, keep_index: bool) -> Table:
        return open_frame(self.path, self.key, keep_index=keep_index)

    def index(self) -> Table:
        frame = open_frame(self.path, self.key, keep_index=True)
        with open_file(self.path) as file:
            levels = len(read_layout(file[self.key]).index)
        columns = dict(list(frame.columns.items())[:levels])  # the index comes first
        fields = nests.nest({name: column.field for name, column in columns.items()})
        return dataclasses.replace(frame, columns=columns, fields=fields)


def frames_in(
    path: Path, file: h5py.File, groups: Sequence[nests.KeyPath]
) -> dict[nests.KeyPath, IndexedTable]:
    """`groups` are the outermost ones that pandas wrote. A frame may lie within another."""
    nested = (tuple(filter(None, key.split("/"))) for key in (frame_keys(file) if groups else ()))
    return {key: PandasFrame(path, nests.joined(key) or "/") for key in sorted({*groups, *nested})}
