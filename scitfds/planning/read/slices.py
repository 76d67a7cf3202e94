"""A `Table` whose rows are slices of arrays."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, ArrayReader, Contents
from scitfds.formats.hdf5 import blocks
from scitfds.formats.parts import Values
from scitfds.planning.read.features import Feature, features_of, shared_group
from scitfds.planning.read.indexes import RowIndex
from scitfds.planning.read.tables import BaseTable
from scitfds.planning.schema import check_example_size
from scitfds.support import nests
from scitfds.support.types import Shape


@dataclasses.dataclass(frozen=True)
class SlicedArray:
    """An array cut along `axis`: one item a row or, with an `index`, a run of them."""

    array: Array
    axis: int
    index: RowIndex | None

    @property
    def rows(self) -> int:
        return self.index.rows if self.index else self.array.shape[self.axis]

    @property
    def item_bytes(self) -> int:
        return self.array.nbytes // max(1, self.array.shape[self.axis])

    @property
    def chunk_rows(self) -> int:
        return self.array.chunks[self.axis] if self.array.chunks and not self.index else 1

    @property
    def example_shape(self) -> Shape:
        kept = [self.index.row_length] if self.index else []
        return (*self.array.shape[: self.axis], *kept, *self.array.shape[self.axis + 1 :])


class SliceTable(BaseTable):
    def __init__(self, contents: Contents, sliced: Sequence[SlicedArray]) -> None:
        self._open, self._sliced = contents.open, sliced
        self._indexes = list(dict.fromkeys(one.index for one in sliced if one.index))
        arrays, rows = [one.array for one in sliced], sliced[0].rows
        for one in sliced:
            if one.rows != rows:
                first, other = nests.joined(arrays[0].path), nests.joined(one.array.path)
                cause = f"'{first}' has {rows:,} rows, but '{other}' has {one.rows:,}"
                raise SourceError(
                    contents.path, cause, "Mend the file, or leave one out with --skip."
                )
        with self._open() as reader:
            longest = {index: index.longest_row(reader) for index in self._indexes}
            largest = sum(s.item_bytes * (longest[s.index] if s.index else 1) for s in sliced)
            check_example_size(contents.path, largest)
            sizes = [(one.array.nbytes, one.chunk_rows) for one in sliced]
            sizes.append((reader.variable_bytes(arrays), 1))
            ranges = blocks.block_ranges([(-(-n // max(1, rows)), c) for n, c in sizes], 0, rows)
            group = shared_group(arrays)

            def features(one: SlicedArray) -> list[Feature]:
                def read_all() -> Iterator[list[np.ndarray]]:
                    return (reader.read(one.array, one.axis, slice(*some)) for some in ranges)

                return features_of(one.array, one.example_shape, group, read_all)

            self.features = {one.array: features(one) for one in sliced}
        fields = (item for some in self.features.values() for one in some for item in one.fields())
        super().__init__(contents.path, fields, ranges)

    def read(self, start: int, stop: int) -> Iterator[nests.Tree[Values]]:
        with self._open() as reader:
            for first, last in self._ranges_within(start, stop):
                offsets = {index: index.offsets(reader, first, last) for index in self._indexes}
                for low, high in itertools.pairwise(self._edges(offsets, last - first)):
                    within = {index: some[low : high + 1] for index, some in offsets.items()}
                    yield self._block(reader, slice(first + low, first + high), within)

    def _edges(self, offsets: Mapping[RowIndex, np.ndarray], rows: int) -> list[int]:
        """The ranges assume rows of average size, so a run of long ones is cut again."""
        filled = np.zeros(rows + 1, np.int64)
        for one in self._sliced:
            if one.index:
                filled += (offsets[one.index] - offsets[one.index][0]) * one.item_bytes
        steps = np.flatnonzero(np.diff(filled[:-1] // (2 * blocks.BLOCK_BYTES))) + 1
        return [0, *steps.tolist(), rows]

    def _block(
        self, reader: ArrayReader, rows: slice, offsets: Mapping[RowIndex, np.ndarray]
    ) -> nests.Tree[Values]:
        block: dict[nests.KeyPath, Values] = {}
        for one in self._sliced:
            at = offsets[one.index] if one.index else None
            read = reader.read(
                one.array, one.axis, rows if at is None else slice(int(at[0]), int(at[-1]))
            )
            for feature, values in zip(self.features[one.array], read, strict=True):
                if at is None:
                    block.update(feature.columns(np.moveaxis(values, one.axis, 0)))
                else:
                    block.update(feature.columns(np.split(values, at[1:-1] - at[0], one.axis)))
        return nests.nest(block)
