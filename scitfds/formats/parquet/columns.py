"""What a leaf becomes: its type, decided over all files, and its values as NumPy's."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scitfds.formats.contents import TEXT
from scitfds.formats.parquet.leaves import ParquetLeaf
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import time_units
from scitfds.support.types import NOT_A_TIME

MAX_CLASSES = 1 << 16
_INT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)


class LeafScan:
    """One leaf of one file, and what a pass over it has found."""

    def __init__(self, leaf: ParquetLeaf) -> None:
        self.leaf = leaf
        self.nulls = self.null_lists = 0
        is_coded = pa.types.is_dictionary(leaf.type) and not leaf.shape
        self.is_label = is_coded and "string" in str(leaf.type.value_type)
        self.codes: set[int] = set()  # the extremes, where the metadata names classes
        # Each row group lists its own classes.
        self._classes: dict[str, None] = {}
        self._neighbours: set[tuple[str, str]] = set()  # in any list of ranked classes
        self._longest: list[str] = []
        self._dictionary = pa.nulls(0)

    def add(self, column: pa.Array) -> None:
        values, _, null_lists = self.leaf.flat(column)
        self.nulls += values.null_count
        self.null_lists += null_lists
        if self.leaf.classes and len(values) > values.null_count:
            self.codes.update(pc.min_max(values).as_py().values())
        if self.is_label and not self._dictionary.equals(values.dictionary):
            self._dictionary, names = values.dictionary, values.dictionary.to_pylist()
            self._classes.update(dict.fromkeys(names))
            self._neighbours.update(itertools.pairwise(names) if self.leaf.type.ordered else ())
            self._longest = max(self._longest, names, key=len)
            self.is_label = len(self._classes) <= MAX_CLASSES

    def class_names(self) -> tuple[str, ...]:
        """In the order of a list that has them all, or else by first appearance."""
        if self.leaf.classes:
            return self.leaf.classes
        return tuple(self._longest if len(self._longest) == len(self._classes) else self._classes)

    def has_one_ranking(self) -> bool:
        ranks = {name: rank for rank, name in enumerate(self.class_names())}
        is_settled = self._neighbours.issuperset(itertools.pairwise(ranks))
        return is_settled and all(ranks[lower] < ranks[upper] for lower, upper in self._neighbours)


@dataclasses.dataclass(frozen=True)
class LeafReader:
    leaf: ParquetLeaf
    field: Field
    missing: int | float | str | None  # what stands for a null, if the type has such a value

    def read(self, column: pa.Array) -> ColumnValues:
        values, bounds, _ = self.leaf.flat(column)
        if values.null_count and self.missing is None:
            raise ValueError(f"'{self.leaf.name[0]}' has nulls, though its statistics count none")
        present = self._converted(values.drop_null() if values.null_count else values)
        if values.null_count:
            filled = np.full(len(values), self.missing, self.field.dtype)
            filled[values.is_valid().to_numpy(zero_copy_only=False)] = present
            present = filled
        return self.leaf.rows(present, bounds)

    def _converted(self, values: pa.Array) -> np.ndarray:
        dtype, kind = self.field.dtype, values.type
        if not len(values):
            return np.empty(0, dtype)
        if (classes := self.field.class_names) and not self.leaf.classes:
            codes = pc.index_in(values.dictionary, pa.array(classes, kind.value_type))
            values = codes.take(values.indices)
            if values.null_count:
                raise ValueError("it changed while it was read")
        elif pa.types.is_dictionary(kind):
            values = values.dictionary_decode()
        elif pa.types.is_decimal(kind):
            return np.array([f"{value:f}" for value in values.to_pylist()], object)
        elif units_of(kind):
            values = values.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        elif pa.types.is_integer(kind) and dtype == TEXT:
            values = values.cast(pa.string())
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            return _numbers(values).astype(dtype, copy=False)
        return values.to_numpy(zero_copy_only=False).astype(dtype, copy=False)


def _numbers(values: pa.Array) -> np.ndarray:
    """`to_numpy` imports pandas, which takes a quarter of a second."""
    kind = "f" if pa.types.is_floating(values.type) else str(values.type)[0]
    size = values.type.bit_width // 8
    return np.frombuffer(values.buffers()[1], f"{kind}{size}", len(values), values.offset * size)


def units_of(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return time_units(kind.unit, utc=kind.tz is not None)
    if pa.types.is_date(kind):
        return time_units("D" if kind.bit_width == 32 else "ms", utc=False)
    if pa.types.is_time(kind):
        return f"{kind.unit} since midnight"
    return kind.unit if pa.types.is_duration(kind) else ""


def readings_of(columns: Sequence[LeafScan], past_floats: bool) -> list[LeafReader]:
    """For the leaf of one name in every file. `past_floats`: float64 would round an integer."""
    has_nulls = any(column.nulls for column in columns)
    labels = [column.class_names() for column in columns]
    typed = [column for column in columns if not pa.types.is_null(column.leaf.type)]
    is_label = all(column.is_label or column.leaf.classes for column in typed)
    if not any(column.leaf.classes for column in typed):
        is_label = is_label and 0 < len(set().union(*labels)) <= MAX_CLASSES
    readings = []
    for column in columns:
        leaf = column.leaf
        if pa.types.is_null(leaf.type):  # as pandas writes a part in which all are None
            model = typed[0].leaf
            leaf = dataclasses.replace(leaf, type=model.type, attributes=model.attributes)
        if is_label:
            classes = column.class_names() or max(labels, key=len)
            if leaf.shape:  # a ClassLabel is a scalar, so the names go to the metadata
                leaf = dataclasses.replace(leaf, classes=classes)
            field = Field(_INT64, leaf.example_shape, None if leaf.shape else classes)
            readings.append(LeafReader(leaf, field, -1))
        else:
            dtype, missing = _plain_type(leaf.type, has_nulls, past_floats)
            readings.append(LeafReader(leaf, Field(dtype, leaf.example_shape), missing))
    return readings


def _plain_type(
    kind: pa.DataType, has_nulls: bool, past_floats: bool
) -> tuple[np.dtype, int | float | str | None]:
    if units_of(kind):
        return _INT64, NOT_A_TIME
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.bit_width // 8}"), np.nan
    if not (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return TEXT, ""
    if has_nulls:
        return (TEXT, "") if past_floats else (_FLOAT64, np.nan)
    return np.dtype(str(kind)), None


def exceeds_floats(leaf: ParquetLeaf, column: pa.Array) -> bool:
    ends = pc.min_max(leaf.flat(column)[0]).as_py().values()
    return any(abs(end or 0) > 2**53 for end in ends)
