"""A field that all rows share, as a table of one row that can also be read in pieces."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
import xxhash

from scitfds.errors import SourceError
from scitfds.formats import blocks
from scitfds.formats.contents import Array, ArrayReader, Contents
from scitfds.formats.direct.boxes import Boxes
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import BY_ROW, Chunking
from scitfds.planning.names import listed
from scitfds.planning.read.columns import BlockColumns, Regions, taken, within
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.tables import BaseTable
from scitfds.planning.read.views import stamps_behind
from scitfds.support.nests import KeyPath, Tree, joined, nest


@dataclasses.dataclass(frozen=True)
class Copy:
    """One of the arrays that hold a static field."""

    label: str
    contents: Contents
    array: Array
    is_repeated: bool = False  # its first axis holds the field once for each row

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[self.is_repeated :]

    def pieces(self, reader: ArrayReader, row: int = 0) -> Iterator[np.ndarray]:
        """Flat, of bounded size, and in C order."""
        array, shape = self.array, self.shape
        dtype, outer = array.elements[0].dtype, [slice(row, row + 1)] if self.is_repeated else []
        sizes = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
        axis = sum(size > blocks.BLOCK_BYTES for size in sizes)
        chunk = array.chunks[len(outer) + axis] if array.chunks and shape else 1
        runs = blocks.block_ranges([(sizes[axis], chunk)], 0, shape[axis]) if shape else [(0, 1)]
        for index in np.ndindex(shape[:axis]):
            for run in runs:
                ranges = [*outer, *(slice(n, n + 1) for n in index), slice(*run)]
                (values,) = reader.read(array, *ranges[: array.ndim])
                yield np.ascontiguousarray(values, dtype).reshape(-1)


class StaticTable(BaseTable):
    def __init__(self, name: KeyPath, copies: Sequence[Copy]) -> None:
        """The first of `copies` is the one that is read."""
        self._path, self.name = name, joined(name)
        self.copies = [dataclasses.replace(one, contents=_bare(one.contents)) for one in copies]
        self.dtype, self.shape = copies[0].array.elements[0].dtype, copies[0].shape
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        fields = [(name, Field(self.dtype, self.shape))]
        stamps = stamps_behind(copies[0].contents, [copies[0].array])
        super().__init__(copies[0].contents.path, fields, [(0, 1)], stamps)

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        """Every row is 0, and may have a region of its own."""
        copy, region = self.copies[0], regions.get(self._path)
        outer, count = int(copy.is_repeated), len(rows) if region else 1
        counts = np.tile(np.array([1] * outer + [*self.shape], np.int64), (count, 1))
        boxes, axes = Boxes(np.zeros_like(counts), counts), range(outer, copy.array.ndim)
        boxes = within(boxes, axes, region) if region else boxes
        (flat,) = readers.of(copy.contents.open).boxes(copy.array, boxes)
        values = flat.astype(self.dtype, copy=False).reshape(count, *boxes.counts[0, outer:])
        return {self._path: values if count == len(rows) else taken(values, rows)}

    def chunking(self, readers: Readers, name: KeyPath) -> Chunking:
        return Chunking.every(None, 1) if self.copies[0].array.is_streamed else BY_ROW

    def pieces(self) -> Iterator[np.ndarray]:
        with self.copies[0].contents.open() as reader:
            yield from self.copies[0].pieces(reader)

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        for _ in self._ranges_within(start, stop):
            yield nest({self._path: np.concatenate([*self.pieces()]).reshape(1, *self.shape)})

    def check_copies(self, most_bytes: float = math.inf) -> None:
        """Refuses copies that differ, of as many as can be read within `most_bytes`."""
        rows = [one.array.shape[0] if one.is_repeated else 1 for one in self.copies]
        room, groups = (
            min(sum(rows), most_bytes // self.nbytes),
            dict[str, list[tuple[Copy, int]]](),
        )
        for copy, count in zip(self.copies, rows, strict=True) if room > 1 else ():
            if room <= 0:
                break
            with copy.contents.open() as reader:
                for row in range(int(min(count, room))):
                    groups.setdefault(_digest(copy, reader, row), []).append((copy, row))
            room -= count
        if len(groups) > 1:
            usual, *others = sorted(groups.values(), key=len, reverse=True)
            odd = [place for some in others for place in some]
            cause = f"'{self.name}' is not static: in {listed(map(_place, odd))} it differs from "
            raise SourceError(
                odd[0][0].contents.path,
                f"{cause}that in {_place(usual[0])}",
                "Mend the source, or drop --static. --carry gives each row its own file's values.",
            )


def _bare(contents: Contents) -> Contents:
    """What else a file holds is large, and may not pickle."""
    return Contents(contents.path, open=contents.open, stamps=contents.stamps)


def _place(found: tuple[Copy, int]) -> str:
    copy, row = found
    return f"row {row:,} of {copy.label}" if copy.is_repeated else copy.label


def _digest(copy: Copy, reader: ArrayReader, row: int) -> str:
    digest = xxhash.xxh3_128(f"{copy.array.elements[0].dtype} {copy.shape}".encode())
    for piece in copy.pieces(reader, row):
        if piece.dtype.kind == "f":  # NaN has many spellings
            piece = np.where(np.isnan(piece), piece.dtype.type(np.nan), piece)
        digest.update(piece.view(np.uint8).data)
    return digest.hexdigest()
