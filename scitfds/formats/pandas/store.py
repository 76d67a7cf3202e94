"""Frames and series that pandas saved with `to_hdf`, read through h5py alone."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats import blocks
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5 import files as hdf5
from scitfds.formats.pandas import pickles
from scitfds.formats.pandas.columns import FrameColumn, Reader, attribute
from scitfds.formats.pandas.layouts import Label, StoredFrame, read_layout
from scitfds.formats.parts import Field
from scitfds.formats.stamps import stamp_of
from scitfds.formats.tables import Chunking, Seeking, distinct_names, listed
from scitfds.support import nests
from scitfds.support.types import Json, PathLike

_BOOKKEEPING = re.compile(
    r"CLASS|TITLE|VERSION|FILTERS|PYTABLES_.*|pandas_.*|.*_(variety|nlevels)|.*nan_rep|encoding"
    r"|errors|nblocks|ndim|name|info|levels|table_type|data_columns|.*_cols|non_index_axes"
)


@dataclasses.dataclass
class Frame(Seeking):
    """A `Table`."""

    path: Path
    key: str
    num_rows: int
    block_rows: int
    columns: dict[nests.KeyPath, FrameColumn]
    fields: "nests.Tree[Field]"
    metadata: dict[str, Json]
    notices: list[str]
    skipped: dict[str, str]

    def __post_init__(self) -> None:
        self.stamps = (stamp_of(self.path),)

    def ranges(self) -> list[tuple[int, int]]:
        return _cut(0, self.num_rows, self.block_rows)

    def chunking(self) -> Chunking:
        return Chunking.every(self.block_rows, self.num_rows)

    def read(self, start: int, stop: int) -> "Iterator[nests.Tree[np.ndarray]]":
        with hdf5.open_file(self.path) as file:
            for rows in _cut(start, min(stop, self.num_rows), self.block_rows):
                reader = Reader(file, *rows)
                try:
                    block = {name: reader(column) for name, column in self.columns.items()}
                except (ValueError, LookupError, RuntimeError) as error:
                    raise _unreadable(self.path, self.key, error) from error
                yield nests.nest(block)


def _cut(start: int, stop: int, step: int) -> list[tuple[int, int]]:
    edges = [start, *range(start - start % step + step, stop, step), stop]
    return list(itertools.pairwise(edges)) if start < stop else []


def frame_keys(file: h5py.File) -> list[str]:
    """The groups that hold a frame or a series, without a leading slash."""
    keys: list[str] = ["/"] if _is_frame(file) else []

    def visit(raw: bytes, info: h5py.h5o.ObjInfo) -> None:
        name = raw.decode(errors="surrogateescape")
        # A frame keeps the categories of a column as a series of its own.
        owner = re.fullmatch(r"(.*?)/?meta/[^/]+/meta", name)
        is_categories = owner is not None and _is_frame(file[owner[1] or "/"])
        if info.type == h5py.h5o.TYPE_GROUP and not is_categories and _is_frame(file[raw]):
            keys.append(name)

    h5py.h5o.visit(file.id, visit, info=True)
    return keys


def _is_frame(group: h5py.Group) -> bool:
    return attribute(group, "pandas_type") in ("frame", "series", "frame_table", "series_table")


def open_frame(path: PathLike, key: str, *, keep_index: bool = False) -> Frame:
    """Reads the layout of one frame or series.

    Args:
        keep_index: Make a feature even of an unnamed index that only counts the rows.
    """
    with hdf5.open_file(path) as file:
        group = file.get(key)
        if not isinstance(group, h5py.Group) or not _is_frame(group):
            remedy = f"Choose from: {listed(frame_keys(file)) or 'nothing'}."
            raise SourceError(path, f"'{key}' is not a pandas frame or series", remedy)
        try:
            return _frame(Path(path), key, group, keep_index)
        # The attributes are whatever the file says they are.
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise _unreadable(Path(path), key, error) from error
        except RuntimeError as error:
            raise hdf5.unreadable(file, f"the pandas store '{key}'", error) from error


def _unreadable(path: Path, key: str, error: Exception) -> SourceError:
    cause = f"the pandas store '{key}' is damaged or has an unknown layout ({error})"
    return SourceError(path, cause, "Read it with pandas and save it again with `to_hdf`.")


def _frame(path: Path, key: str, group: h5py.Group, keep_index: bool) -> Frame:
    layout = read_layout(group)
    attributes, notices = _own_attributes(group)
    index = layout.index
    first = None if keep_index else _first_row_number(group.file, layout)
    if first is not None:
        index = []
        attributes.update({"index_start": first} if first else {})
    if any(layout.level_names):
        attributes["column_levels"] = ["".join(name) for name in layout.level_names]
    labels = [_path(label, f"column_{n + 1}") for n, (label, _) in enumerate(layout.columns)]
    labels += [
        _path(label, "index" if len(index) == 1 else f"level_{n}")
        for n, (label, _) in enumerate(index)
    ]
    names, renamed = distinct_names(labels)
    named = list(zip(names, (column for _, column in layout.columns + index), strict=True))
    named = named[len(layout.columns) :] + named[: len(layout.columns)]
    columns = {name: column for name, column in named if not column.problem}
    by_name = {nests.joined(name): column for name, column in columns.items()}
    attributes.update({name: c.attributes for name, c in by_name.items() if c.attributes})
    units = {name: column.units for name, column in by_name.items() if column.units}
    if texts := [name for name, column in by_name.items() if column.field.dtype.hasobject]:
        notices.append(f"Missing text, if {listed(texts)} has any, becomes the empty string.")
    return Frame(
        path=path,
        key=key,
        num_rows=layout.num_rows,
        block_rows=_block_rows(group.file, list(columns.values())),
        columns=columns,
        fields=nests.nest({name: column.field for name, column in columns.items()}),
        metadata={k: v for k, v in (("units", units), ("attributes", attributes)) if v},
        notices=renamed + notices,
        skipped={nests.joined(name): c.problem for name, c in named if c.problem},
    )


def _path(label: Label, unnamed: str) -> nests.KeyPath:
    """pandas pads the shorter names of multi-level columns with empty levels."""
    return tuple(filter(None, label)) or (unnamed,)


def _block_rows(file: h5py.File, columns: list[FrameColumn]) -> int:
    keys = {c.key for c in columns if c.coding != "pickle" and not c.by_column}
    if not keys or any(column.by_column for column in columns):
        return min(blocks.MAX_BLOCK_ROWS, blocks.BLOCK_BYTES // (8 * len(columns) or 1))
    arrays = [file[key] for key in sorted(keys)]
    return hdf5_blocks.row_ranges(*arrays, stop=blocks.MAX_BLOCK_ROWS * 32)[0][1]


def _first_row_number(file: h5py.File, layout: StoredFrame) -> int | None:
    """Where the index starts, if it has no name and only counts the rows."""
    (label, column), *others = layout.index
    if label or others or not layout.columns or column.field.dtype.kind != "i":
        return None
    if column.units or column.field.class_names or column.problem:
        return None
    first = int(Reader(file, 0, 1)(column)[0]) if layout.num_rows else 0
    for start, stop in _cut(0, layout.num_rows, _block_rows(file, [column])):
        if not np.array_equal(Reader(file, start, stop)(column) - first, np.arange(start, stop)):
            return None
    return first


def _own_attributes(group: h5py.Group) -> tuple[dict[str, Json], list[str]]:
    """What the writer attached to the frame."""
    attributes, notices = {}, []
    for name in group.attrs:
        try:
            if not _BOOKKEEPING.fullmatch(name):
                attributes[name] = pickles.as_json(attribute(group, name))
        except (pickles.PickleError, OSError, TypeError) as error:
            notices.append(f"The attribute '{name}' is left out: {error}.")
    return attributes, notices
