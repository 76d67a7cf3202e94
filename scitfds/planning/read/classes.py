"""Codes of classes, under the numbers that several sources agree on."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.attributes import text
from scitfds.formats.contents import Array
from scitfds.formats.parts import Field
from scitfds.formats.tables import Table
from scitfds.planning.read.columns import BlockColumns, as_array
from scitfds.planning.read.extended import Extended
from scitfds.planning.read.views import Elementwise, View, ViewReader
from scitfds.support.nests import KeyPath, joined


@dataclasses.dataclass(frozen=True)
class Numbering:
    name: KeyPath
    codes: Mapping[int, int]  # a source's own, to those of all `count` classes
    count: int

    def apply(self, path: Path, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """A code with no name, such as -1 for a missing value, stays."""
        distinct, places = np.unique(values, return_inverse=True)
        if unnamed := [n for n in distinct.tolist() if n not in self.codes and 0 <= n < self.count]:
            code = unnamed[0]
            cause = f"'{joined(self.name)}' holds {code}, which has no name here, but has elsewhere"
            raise SourceError(path, cause, "Convert the file apart, or leave that out with --skip.")
        new = np.array([self.codes.get(code, code) for code in distinct.tolist()], dtype)
        return new[places.ravel()].reshape(np.shape(values))


@dataclasses.dataclass(frozen=True, eq=False)
class Renumbered(Elementwise):
    numberings: Mapping[KeyPath, Numbering]  # by the element's path

    def source(self, array: Array) -> Array:
        stored = {element.path: element for element in self.stored.elements}
        wanted = tuple(stored[element.path] for element in array.elements)
        return dataclasses.replace(self.stored, elements=wanted)

    def converted(self, path: Path, array: Array, read: list[np.ndarray]) -> list[np.ndarray]:
        return [
            own.apply(path, values, e.dtype) if (own := self.numberings.get(e.path)) else values
            for e, values in zip(array.elements, read, strict=True)
        ]


@dataclasses.dataclass(frozen=True, eq=False)
class AllClasses(View):
    """The classes of all sources, in place of one's own."""

    values: np.ndarray

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        return [self.values[tuple(ranges)]]


class RenumberedColumn(Extended):
    def __init__(self, table: Table, field: Field, numbering: Numbering) -> None:
        super().__init__(table, {numbering.name: field}, needs=numbering.name)
        self._numbering, self._dtype = numbering, field.dtype

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        name = self._numbering.name
        if isinstance(column := block[name], np.ndarray):
            return {name: self._numbering.apply(self.path, column, self._dtype)}
        lists = [np.asarray(row) for row in column]
        flat = np.concatenate([row.ravel() for row in lists])
        ends = np.cumsum([row.size for row in lists[:-1]], dtype=np.int64)
        pieces = np.split(self._numbering.apply(self.path, flat, self._dtype), ends)
        return {name: [piece.reshape(row.shape) for piece, row in zip(pieces, lists, strict=True)]}


class Classified(Extended):
    """A column of texts as their places in `classes`. A blank that is not among them is -1."""

    def __init__(self, table: Table, name: KeyPath, classes: tuple[str, ...]) -> None:
        super().__init__(table, {name: Field(np.dtype(np.int64), (), classes)}, needs=name)
        self._name, self._codes = name, {"": -1} | {one: n for n, one in enumerate(classes)}

    def _columns(self, block: BlockColumns, rows: np.ndarray) -> BlockColumns:
        column = as_array(block[self._name], np.dtype(object)).tolist()
        codes = {value: self._codes[text(value)] for value in set(column)}
        return {self._name: np.fromiter(map(codes.__getitem__, column), np.int64)}
