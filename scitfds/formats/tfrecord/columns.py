"""How the lists stored under a record's keys become a feature."""

import dataclasses
import math

import numpy as np
import numpy.typing as npt

from scitfds.errors import SourceError
from scitfds.formats.exact import cast_exactly
from scitfds.formats.tfrecord.keys import KeyCensus
from scitfds.formats.tfrecord.options import Wanted
from scitfds.storage.tfrecord.examples import BYTES, LIST_TYPES, Lists, as_array
from scitfds.support.types import Shape


@dataclasses.dataclass(frozen=True)
class ExampleColumn:
    """
    Attributes:
        keys: Several are stacked along a new last axis.
        kind: The kind of list that they are stored as.
        shape: Of the values under one key. Only the first axis may be None.
        default: The value in a record that lacks the key, or None if each must have it.
        offset: Subtracted from labels. A negative label means "none", and stays as it is.
    """

    keys: tuple[str, ...]
    kind: str
    dtype: np.dtype
    shape: Shape
    default: npt.ArrayLike | None = None
    offset: int = 0

    @property
    def is_raw(self) -> bool:
        """Numbers, stored as the bytes of one string."""
        return self.kind == BYTES and not self.dtype.hasobject

    @property
    def is_ragged(self) -> bool:
        return None in self.shape

    @property
    def unit(self) -> int:
        """The values in one example or, if it is ragged, in one step along its first axis."""
        return math.prod(length or 1 for length in self.shape)

    @property
    def full_shape(self) -> Shape:
        return self.shape if len(self.keys) == 1 else (*self.shape, len(self.keys))

    def holds(self, count: int) -> bool:
        """Whether a key may have this many values, or bytes if it is raw."""
        unit = self.unit * (self.dtype.itemsize if self.is_raw else 1)
        return count % unit == 0 if self.is_ragged else count == unit

    def wrong_count(self, key: str, count: int) -> str:
        amount = f"{count:,} {'bytes' if self.is_raw else 'values'}"
        return f"has {amount} in '{key}', which is not {type_text(self.dtype, self.shape)}"

    def value(self, lists: Lists) -> np.ndarray:
        """The feature of one record. A `ValueError` completes the sentence "record 7 ..."."""
        parts = [self._part(key, lists) for key in self.keys]
        if len({part.shape for part in parts}) > 1:
            raise ValueError(f"has lists of different lengths in {', '.join(self.keys)}")
        return parts[0] if len(parts) == 1 else np.stack(parts, axis=-1)

    def _part(self, key: str, lists: Lists) -> np.ndarray:
        kind = lists[key][0] if key in lists else None
        if kind not in (None, self.kind):
            raise ValueError(f"has '{key}' as a {kind}, not a {self.kind}")
        values = as_array(kind, lists[key][1]) if kind else np.empty(0, LIST_TYPES[self.kind])
        if not len(values) and self.default is not None:
            return np.broadcast_to(np.array(self.default, self.dtype), self.shape)  # type: ignore[arg-type]
        if self.is_raw and len(values) > 1:
            raise ValueError(f"has {len(values)} byte strings in '{key}', not one")
        if self.is_raw:
            values = np.frombuffer(b"".join(values), np.uint8)
        if not self.holds(len(values)):
            raise ValueError(self.wrong_count(key, len(values)))
        if self.offset:
            if np.any((values >= 0) & (values < self.offset)):
                raise ValueError(below_offset(self))
            values = np.where(values < 0, values, values - self.offset)
        try:
            values = values.view(self.dtype) if self.is_raw else cast_exactly(values, self.dtype)
        except ValueError as error:
            raise ValueError(f"has a '{key}' in which {error}") from error
        return values.reshape([length or len(values) // self.unit for length in self.shape])


def below_offset(column: ExampleColumn) -> str:
    return f"has a '{column.keys[0]}' below label_offset={column.offset} (try label_offset=0)"


def type_text(dtype: np.dtype, shape: Shape) -> str:
    """As a spec spells it."""
    return f"{'string' if dtype.hasobject else dtype}[{','.join(map(str, shape))}]"


def inferred(found: KeyCensus, key: str) -> ExampleColumn:
    """One value is a scalar. Lists that differ in length, or are ever absent, are ragged."""
    seen = found.keys[key]
    kind = seen.kind or BYTES
    counts = seen.counts | ({0} if seen.records < found.records else set())
    return ExampleColumn((key,), kind, LIST_TYPES[kind], _shape_for(counts))


def _shape_for(counts: set[int]) -> Shape:
    count = max(counts) if len(counts) == 1 else 0
    return () if count == 1 else (count or None,)


def specified(found: KeyCensus, base: ExampleColumn, wanted: Wanted) -> ExampleColumn:
    """`base` with the type and shape that the user gave, checked against the survey."""
    key, remedy = base.keys[0], "Correct the spec; `scitfds inspect` shows what is stored."
    if wanted.dtype.hasobject and base.kind != BYTES:
        raise SourceError(found.path, f"'{key}' is a {base.kind}, not a string", remedy)
    default = base.default if wanted.default is None else wanted.default
    column = dataclasses.replace(base, dtype=wanted.dtype, default=default)
    seen = found.keys.get(key)
    if seen and seen.kind not in (None, base.kind):
        cause = f"'{key}' is a {seen.kind}, where the layout has a {base.kind}"
        raise SourceError(found.path, cause, "Read it without a layout.")
    if column.is_raw and seen and (max(seen.counts) > 1 or default is not None):
        cause = f"'{key}' must be one byte string in every record to be read as {wanted.dtype}"
        raise SourceError(found.path, cause, "In load_records, give it a parser instead.")
    sizes = (seen.sizes if column.is_raw else seen.counts) if seen else set()
    if wanted.shape is not None:
        column = dataclasses.replace(column, shape=wanted.shape)
    elif column.is_raw and not base.is_raw:
        counts = {size // wanted.dtype.itemsize for size in sizes}
        column = dataclasses.replace(column, shape=_shape_for(counts))
    if column.is_ragged:  # an absent list is an empty one
        column = dataclasses.replace(column, default=None)
    absent = (seen.records if seen else 0) < found.records
    for size in sorted(sizes | ({0} if absent else set())):
        if not column.holds(size) and (size or column.default is None):
            raise SourceError(found.path, f"a record {column.wrong_count(key, size)}", remedy)
    return column
