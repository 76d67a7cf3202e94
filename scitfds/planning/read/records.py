"""A `Table` with one row for each record: a whole group, array or file."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, ArrayReader, Contents, total_bytes
from scitfds.formats.hdf5 import blocks
from scitfds.formats.parts import Field, Values
from scitfds.planning.read.features import Feature, features_of, shared_group
from scitfds.planning.read.tables import BaseTable
from scitfds.planning.schema import check_example_size
from scitfds.support import nests
from scitfds.support.types import Shape

_MAX_BLOCK_ARRAYS = 4096
# Features that the headers gave, such as names and attributes, with a value for each record.
HeaderFeatures = dict[nests.KeyPath, tuple[Field, Values]]


@dataclasses.dataclass(frozen=True)
class Record:
    """`arrays` are named as they are within the record. `group` holds it, if one does."""

    label: str
    arrays: list[Array]
    group: nests.KeyPath | None = None


@dataclasses.dataclass(frozen=True)
class RecordColumn:
    """The array of one name in every record, described by the first one that is not empty."""

    array: Array
    shape: Shape
    features: list[Feature]

    def key_of(self, array: Array) -> bytes | str | None:
        """None for an empty array of another type, as `[]` is when NumPy saves it."""
        return array.key if array.schema == self.array.schema else None

    def read(self, reader: ArrayReader, key: bytes | str | None) -> list[np.ndarray]:
        if key is not None:
            return reader.read(dataclasses.replace(self.array, key=key))
        shape = [length or 0 for length in self.shape]
        elements = self.array.elements
        return [np.empty((*shape, *e.shape), object if e.sequence else e.dtype) for e in elements]


def record_columns(records: Sequence[tuple[Contents, Record]]) -> list[RecordColumn]:
    """The records all have arrays of the same names."""
    by_name: dict[nests.KeyPath, list[tuple[Contents, Array]]] = {}
    for contents, record in records:
        for array in record.arrays:
            by_name.setdefault(array.name, []).append((contents, array))
    firsts = [next((a for _, a in some if a.size), some[0][1]) for some in by_name.values()]
    group = shared_group(firsts)
    return [_column(first, by_name[first.name], group) for first in firsts]


def _column(
    first: Array, arrays: Sequence[tuple[Contents, Array]], group: nests.KeyPath
) -> RecordColumn:
    def read_all() -> Iterator[list[np.ndarray]]:
        for contents, array in arrays:
            with contents.open() as reader:
                yield reader.read(array)

    shape: Shape = first.shape
    enums = [element.enum for element in first.elements]
    for contents, array in arrays:
        if array.schema == first.schema and [e.enum for e in array.elements] == enums:
            shape = tuple(a if a == b else None for a, b in zip(shape, array.shape, strict=True))
        elif first.ndim and not array.size:
            shape = (None, *shape[1:])
        else:
            one, other = (f"'{nests.joined(a.path)}' is {a.summary}" for a in (array, first))
            cause = f"the schemas differ: {one}, but {other}"
            raise SourceError(
                contents.path, cause, "Convert them apart, or leave it out with --skip."
            )
    return RecordColumn(first, shape, features_of(first, shape, group, read_all))


class RecordsTable(BaseTable):
    def __init__(
        self,
        contents: Contents,
        records: Sequence[Record],
        columns: Sequence[RecordColumn],
        from_headers: HeaderFeatures,
    ) -> None:
        self._open, self._columns, self._from_headers = contents.open, columns, from_headers
        sizes = [total_bytes(record.arrays) for record in records]
        check_example_size(contents.path, max(sizes))
        by_name = ({array.name: array for array in record.arrays} for record in records)
        self._keys = [[c.key_of(arrays[c.array.name]) for c in columns] for arrays in by_name]
        varies = any(column.array.is_variable_length for column in columns)
        unlisted = contents.path.stat().st_size // len(sizes) if varies else 0
        # A part also stays short enough in arrays to share the work among threads.
        least = blocks.BLOCK_BYTES * len(columns) // _MAX_BLOCK_ARRAYS
        filled = np.cumsum([0, *(max(size + unlisted, least) for size in sizes[:-1])])
        edges = [
            0,
            *(np.flatnonzero(np.diff(filled // blocks.BLOCK_BYTES)) + 1).tolist(),
            len(sizes),
        ]
        fields = [item for column in columns for one in column.features for item in one.fields()]
        fields += [(name, field) for name, (field, _) in from_headers.items()]
        super().__init__(contents.path, fields, list(itertools.pairwise(edges)))

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[Values]]:
        with self._open() as reader:
            for rows in self._ranges_within(start, stop):
                yield self._block(reader, slice(*rows))

    def _block(self, reader: ArrayReader, rows: slice) -> nests.Tree[Values]:
        block: dict[nests.KeyPath, Values] = {}
        for place, column in enumerate(self._columns):
            read = [column.read(reader, keys[place]) for keys in self._keys[rows]]
            for feature, values in zip(column.features, zip(*read, strict=True), strict=True):
                block.update(feature.columns(values))
        block.update({name: values[rows] for name, (_, values) in self._from_headers.items()})
        return nests.nest(block)
