"""The array of one name in each of many records."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Hashable, Sequence

import numpy as np

from scitfds.formats.contents import Array, ArrayReader, Element
from scitfds.formats.direct.boxes import Boxes, groups_of, no_values
from scitfds.formats.direct.layouts import Contiguous, Layout, RowExtents, is_plain
from scitfds.formats.elements import extract
from scitfds.planning.read.columns import as_rows
from scitfds.planning.read.features import (
    ArrayFeature,
    boxes_of,
    is_as_stored,
)
from scitfds.planning.read.readers import KeptReader, Readers
from scitfds.planning.read.views import Opener, ViewReader
from scitfds.support.distinct import distinct
from scitfds.support.nests import KeyPath
from scitfds.support.types import Shape

ElementRows = np.ndarray | Sequence[np.ndarray]


@dataclasses.dataclass(frozen=True)
class RecordColumn:
    """The array of one name in every record, described by the first one that is not empty."""

    array: Array
    shape: Shape
    features: list[ArrayFeature]

    def key_of(self, array: Array) -> Hashable:
        """None for an empty array of another type, as `[]` is when NumPy saves it."""
        return array.key if array.schema == self.array.schema else None

    def read(self, reader: ArrayReader, key: Hashable, *ranges: slice) -> list[np.ndarray]:
        if key is not None:
            return reader.read(dataclasses.replace(self.array, key=key), *ranges)
        shape = [length or 0 for length in self.shape]
        elements = self.array.elements
        return [np.empty((*shape, *e.shape), object if e.sequence else e.dtype) for e in elements]


class _Places:
    """Where the arrays of a column start, for the records that were looked at so far."""

    def __init__(self, shapes: np.ndarray) -> None:
        self.offsets, self.is_uniform = np.where(shapes.all(1), -1, 0), True
        self._firsts: dict[None, Contiguous] = {}

    def note(self, record: int, layout: Layout | None) -> None:
        if isinstance(layout, Contiguous) and not layout.fortran_order:
            first = self._firsts.setdefault(None, layout)  # the same one for all threads
            if (layout.path, layout.dtype) == (first.path, first.dtype):
                self.offsets[record] = layout.offset
                return
        self.is_uniform = False

    @property
    def first(self) -> Contiguous | None:
        return self._firsts.get(None) if self.is_uniform else None


class HeldColumn:
    """A `RecordColumn` in the records of one file."""

    def __init__(self, column: RecordColumn, arrays: Sequence[Array]) -> None:
        self.column, self.features = column, column.features
        self.keys = [column.key_of(array) for array in arrays]
        nothing, pairs = [n or 0 for n in column.shape], zip(self.keys, arrays, strict=True)
        shapes = [nothing if key is None else array.shape for key, array in pairs]
        self.shapes = np.array(shapes, np.int64).reshape(len(arrays), len(nothing))

    def read(self, reader: ArrayReader, record: int, *ranges: slice) -> list[np.ndarray]:
        return self.column.read(reader, self.keys[record], *ranges)

    def read_each(self, reader: ArrayReader, rows: slice) -> Sequence[ElementRows]:
        """For each element, its values in each of these records."""
        stored = reader.small_arrays(self.keys[rows]) if isinstance(reader, ViewReader) else None
        if stored is not None:
            return [
                as_rows(extract(stored, e), self.shapes[rows]) for e in self.column.array.elements
            ]
        records = range(rows.start, rows.stop)
        return [*zip(*(self.read(reader, record) for record in records), strict=True)]

    def whole(self, records: np.ndarray) -> Boxes:
        return Boxes(np.zeros_like(counts := self.shapes[records]), counts)

    def array(self, record: int) -> Array:
        shape = tuple(self.shapes[record].tolist())
        return dataclasses.replace(self.column.array, key=self.keys[record], shape=shape)

    def _places(self, readers: Readers, opener: Opener, records: np.ndarray) -> _Places:
        """It has a `first` if `records` lie in one piece each, in one file and one type."""
        known = readers.remembered(self, lambda: _Places(self.shapes))
        if known.is_uniform and (unseen := records[known.offsets[records] < 0]).size:
            with readers.session():
                for record in unseen.tolist():
                    known.note(record, readers.of(opener).layout(self.array(record)))
        return known

    def locate(self, readers: Readers, opener: Opener, records: np.ndarray | None = None) -> bool:
        """Whether any of `records` can be read without the format's library."""
        records = np.arange(len(self.keys)) if records is None else distinct(records)
        arrays = map(self.array, records[self.shapes[records].all(1)].tolist())
        with readers.session():
            return any([*map(readers.of(opener).layout_below, arrays)])

    def extents(self, readers: Readers, opener: Opener, name: KeyPath) -> RowExtents | None:
        records = np.arange(len(self.keys))
        known = self._places(readers, opener, records)
        if not (known.first and is_as_stored(self.features, name, known.first)):
            return None
        path, dtype = known.first.path, known.first.dtype
        return RowExtents(path, dtype, records, known.offsets, self.shapes.prod(1) * dtype.itemsize)

    def boxes(
        self,
        readers: Readers,
        opener: Opener,
        records: np.ndarray,
        elements: tuple[Element, ...],
        boxes: Boxes,
    ) -> list[np.ndarray]:
        """Each box is in another of `records`."""
        known = None if is_plain.get() else self._places(readers, opener, records)
        if known and (first := known.first):
            from scitfds.formats.direct.gathering import from_each

            with readers.descriptor(first.path) as fd:
                read = from_each(
                    fd, boxes, first.dtype, self.shapes[records], known.offsets[records]
                )
            if read is not None:
                return [extract(read, element) for element in elements]
        # A session may hold the library's lock, under which nothing should be inflated.
        is_apart = len(records) == 1 or self.locate(readers, opener, records)
        with contextlib.nullcontext() if is_apart else readers.session():
            return self._record_by_record(readers.of(opener), records, elements, boxes)

    def _record_by_record(
        self, reader: KeptReader, records: np.ndarray, elements: tuple[Element, ...], boxes: Boxes
    ) -> list[np.ndarray]:
        edges = boxes.edges()
        if edges[-1] and (records == records[0]).all():
            return boxes_of(reader, self.array(records[0]), elements, boxes)
        flats = no_values(dataclasses.replace(self.column.array, elements=elements), edges[-1])
        filled = np.flatnonzero(np.diff(edges))
        for places in (filled[group] for group in groups_of(records[filled])):
            read = boxes_of(reader, self.array(records[places[0]]), elements, boxes.some(places))
            for flat, values in zip(flats, read, strict=True):
                for start, stop in zip(edges[places], edges[places + 1], strict=True):
                    flat[start:stop], values = values[: stop - start], values[stop - start :]
        return flats
