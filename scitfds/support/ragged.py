"""Values whose shape varies from example to example, as a few flat arrays."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, cast

import numpy as np

from scitfds.support.types import Listed, Shape


@dataclasses.dataclass(frozen=True, eq=False)
class Ragged:
    """Entry `i` is `values[offsets[i] : offsets[i + 1]]`.

    Attributes:
        values: Contiguous. They are `Ragged` too where an entry is a sequence or a window of
            things that vary.
        offsets: int64, from 0 to `len(values)`.
        leading: The axes of an entry that are folded into the first of `values`.
        shapes: If those are several, their lengths in each entry.
        is_text: Each entry is the bytes of one string.
        stacks: An entry whose parts are all of one shape is one array to users.
    """

    values: "Values"
    offsets: np.ndarray
    leading: Shape = (None,)
    shapes: np.ndarray | None = None
    is_text: bool = False
    stacks: bool = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> Shape:
        """None for an axis that may vary."""
        return (len(self), *self.leading, *self.values.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.offsets.nbytes

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def extents(self) -> np.ndarray:
        """For each entry, the lengths of its `leading` axes."""
        return self.lengths[:, None] if self.shapes is None else self.shapes

    @property
    def is_nested(self) -> bool:
        return isinstance(self.values, Ragged)

    @property
    def item_bytes(self) -> int:
        """Of one row of `values`, unless it `is_nested`."""
        return (
            math.prod(cast(Sequence[int], self.shape[1 + len(self.leading) :]))
            * self.dtype.itemsize
        )

    @property
    def addresses(self) -> np.ndarray:
        """Of each entry, likewise."""
        return self.offsets[:-1] * self.item_bytes + flat(self).ctypes.data

    def with_values(self, values: "Values") -> "Ragged":
        return Ragged(values, self.offsets, self.leading, self.shapes, self.is_text, self.stacks)

    def __getitem__(self, rows: slice | np.ndarray) -> "Ragged":
        """A slice, without a step, shares the values. Numbers of entries copy them."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            bounds = self.offsets[start : max(start, stop) + 1]
            values, offsets = self.values[bounds[0] : bounds[-1]], bounds - bounds[0]
        else:
            offsets = offsets_of(lengths := self.lengths[rows])
            shifts = np.repeat(self.offsets[rows] - offsets[:-1], lengths)
            values = self.values[shifts + np.arange(len(shifts))]
        shapes = None if self.shapes is None else self.shapes[rows]
        return Ragged(values, offsets, self.leading, shapes, self.is_text, self.stacks)


# One feature of a batch.
Values: TypeAlias = np.ndarray | Ragged


def offsets_of(lengths: np.ndarray | Sequence[int]) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def spread(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every number in some runs of neighbours."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def flat(values: Values) -> np.ndarray:
    """The array that holds them all. Its axes after the first are every example's last."""
    return flat(values.values) if isinstance(values, Ragged) else values


def mapped(function: Callable[[np.ndarray], np.ndarray], values: Values) -> Values:
    """With `function` of their `flat` array, whose first axis it must leave as it is."""
    if isinstance(values, Ragged):
        return values.with_values(mapped(function, values.values))
    return function(values)


def flat_offsets(values: Ragged) -> np.ndarray:
    """Where each entry starts in the `flat` array."""
    inner = values.values
    return flat_offsets(inner)[values.offsets] if isinstance(inner, Ragged) else values.offsets


def nested_in(values: Ragged) -> list[Ragged]:
    """Itself, and each `Ragged` below it."""
    return [values, *nested_in(cast(Ragged, values.values))] if values.is_nested else [values]


def grouped(values: Values, count: int, length: int) -> Values:
    """`count` entries, each of `length` neighbouring rows."""
    if isinstance(values, Ragged):
        return Ragged(values, np.arange(count + 1) * length, (length,))
    return values.reshape(count, length, *values.shape[1:])


def folded_axes(shape: Shape) -> int:
    """How many of an entry's axes are `leading`: all up to the last that varies."""
    return max((n for n, length in enumerate(shape, 1) if length is None), default=1)


def concatenated(parts: Sequence[Values]) -> Values:
    first = parts[0]
    if len(parts) == 1:
        return first
    if not isinstance(first, Ragged):
        return np.concatenate(cast(Sequence[np.ndarray], parts))
    each = cast(Sequence[Ragged], parts)
    return dataclasses.replace(
        first,
        values=concatenated([part.values for part in each]),
        offsets=offsets_of(np.concatenate([part.lengths for part in each])),
        shapes=None if first.shapes is None else np.concatenate([part.extents for part in each]),
    )


def unfolded(values: Ragged) -> Ragged:
    """The same entries, with a `Ragged` of its own for each of their `leading` axes."""
    if values.shapes is None:
        return values
    inner = values.values
    for axis in reversed(range(len(values.leading))):
        lengths = np.repeat(values.shapes[:, axis], values.shapes[:, :axis].prod(1))
        inner = Ragged(inner, offsets_of(lengths), values.leading[axis : axis + 1])
    return cast(Ragged, inner)


def levels_of(values: Values) -> list[Ragged]:
    """One for each axis of an entry, up to the last that varies."""
    if not isinstance(values, Ragged):
        return []
    level = unfolded(values)
    return [level, *levels_of(level.values)] if level.is_nested else [level]


def folded(values: Ragged) -> Ragged:
    """The reverse of `unfolded`, if each entry is one array. Otherwise `values`."""
    first, *others = levels = levels_of(values)
    shapes, starts = first.lengths[:, None], first.offsets
    for level in others:
        lengths, counts = level.lengths, np.diff(starts)
        own = np.append(lengths, 0)[starts[:-1]] * (counts > 0)
        if not np.array_equal(np.repeat(own, counts), lengths):
            return values
        shapes, starts = np.column_stack([shapes, own]), level.offsets[starts]
    leading = tuple(level.leading[0] for level in levels)
    return Ragged(flat(values), starts, leading, shapes if others else None)


def from_lists(entries: Sequence[Listed], shape: Shape, dtype: np.dtype, depth: int = 0) -> Ragged:
    """From entries of `shape`: arrays, or lists of them that are nested `depth` deep."""
    if depth:
        parts = [part for entry in entries for part in entry]
        inner = from_lists(parts, shape[1:], dtype, depth - 1)
        return Ragged(inner, offsets_of([*map(len, entries)]), shape[:1])
    folded = folded_axes(shape)
    leading, last = shape[:folded], [length or 0 for length in shape[folded:]]
    arrays = [np.asarray(entry, dtype) for entry in entries]
    shapes = np.array([x.shape[:folded] for x in arrays], np.int64).reshape(len(arrays), folded)
    rows = [x.reshape(math.prod(x.shape[:folded]), *last) for x in arrays]
    values = np.concatenate([np.empty((0, *last), dtype), *rows])
    return Ragged(values, offsets_of(shapes.prod(1)), leading, shapes if folded > 1 else None)


def from_own_lists(entries: list[Listed], given: Values | Listed | None = None) -> Ragged | None:
    """Likewise, for what a function made of `given`. None unless it is arrays of one type and rank.

    While the rank stays, so do the axes that vary, whatever one batch happens to show.
    """
    if isinstance(given, Ragged):
        depth = len(nested_in(given)) - 1
        if (found := _from_lists_like(entries, depth, given)) is not None:
            return dataclasses.replace(found, stacks=given.stacks)
    parts, depth = entries, 0
    while parts and all(isinstance(part, list) for part in parts):
        parts, depth = [one for part in parts for one in part], depth + 1
    return _from_lists_like(entries, depth, None)


def _from_lists_like(entries: Sequence[Listed], depth: int, like: Ragged | None) -> Ragged | None:
    parts, seen = entries, list[set[int]]()  # the lengths along each axis
    for level in range(depth + 1):
        if not all(isinstance(part, list) or getattr(part, "ndim", 0) for part in parts):
            return None
        seen.append({*map(len, parts)})
        parts = [inner for part in parts for inner in part] if level < depth else parts
    every = [x for x in parts if isinstance(x, np.ndarray)]
    if len(every) < len(parts):
        return None
    dtypes = {x.dtype for x in every if x.size} or {x.dtype for x in every[:1]}
    ranks = {depth + x.ndim for x in every} | ({len(like.shape) - 1} if like is not None else set())
    if len(dtypes) > 1 or len(ranks) != 1:
        return None
    seen += [set(lengths) for lengths in zip(*(x.shape[1:] for x in every), strict=True)]
    if like is None:
        last = (min(lengths) if len(lengths) == 1 else None for lengths in seen[depth + 1 :])
        shape = (*[None] * (depth + 1), *last)
    else:
        pairs = zip(like.shape[1:], itertools.chain(seen, itertools.repeat(set())), strict=False)
        shape = tuple(None if n is None or len(s) > 1 else min(s, default=n) for n, s in pairs)
    return from_lists(entries, shape, dtypes.pop() if dtypes else cast(Ragged, like).dtype, depth)


def as_lists(values: Values) -> Listed:
    """As users get them: a list with an array for each example, which is a view."""
    if not isinstance(values, Ragged):
        return values
    inner, bounds = as_lists(values.values), values.offsets.tolist()
    entries: list[Listed] = [inner[start:stop] for start, stop in itertools.pairwise(bounds)]
    if values.shapes is not None:
        last = flat(values).shape[1:]
        pairs = zip(entries, values.shapes.tolist(), strict=True)
        return [np.reshape(entry, (*shape, *last)) for entry, shape in pairs]
    if values.stacks:
        nothing = np.empty([0, *(length or 0 for length in values.shape[2:])], values.dtype)
        return [_stacked(entry) if len(entry) else nothing for entry in entries]
    return entries


def _stacked(parts: Listed) -> Listed:
    return np.array(parts) if len({np.shape(part) for part in parts}) == 1 else parts


def arrays_in(values: Listed | Ragged) -> Iterator[np.ndarray]:
    if isinstance(values, list):
        for row in values:
            yield from arrays_in(row)
    else:
        yield flat(values)
