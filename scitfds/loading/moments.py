"""Exact figures of some values, which combine with those of others."""

import collections
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.kernels import moments as kernels
from scitfds.support import ragged
from scitfds.support.figures import Statistics
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Json, Listed

MOST_CHANNELS = 1 << 20
# Past this many, the values of a feature without names for them are no classes.
MOST_CLASSES = 1 << 12
_MOST_UNMERGED = 1 << 16
_MOST_CHANNELS_APART = 64


@dataclasses.dataclass(frozen=True)
class Moments:
    """Each array has an entry for each channel, in a row for each share of the values.

    The mean is `shift + offset`. One float64 could not hold that of timestamps finely enough
    to combine it with another.
    """

    count: np.ndarray
    missing: np.ndarray
    shift: np.ndarray
    offset: np.ndarray
    squares: np.ndarray  # of the distances from the mean, summed
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, fills: Sequence[float] = ()) -> "Moments":
        """`values` has a column for each channel."""
        rows, channels = values.shape
        flat = np.ascontiguousarray(values).reshape(-1)
        known = are_known(values, fills)
        if not known.all():
            nan = np.result_type(flat.dtype, np.float32).type(np.nan)
            flat = np.where(known.reshape(-1), flat, nan.reshape(1))
        elif flat.dtype.kind in "iu" and flat.itemsize > 2:
            flat = flat.astype(np.float64)  # each type would take seconds to compile
        elif flat.dtype.kind not in "iu" and flat.itemsize < 4:
            flat = flat.view(np.uint8) if flat.dtype == bool else flat.astype(np.float32)
        # A multiple of 8 leaves no lanes over for a slower loop.
        side_by_side = min(kernels.LANES // channels, rows // 256)
        width = channels * (side_by_side // 8 * 8 or side_by_side or 1)
        out = np.empty((6, max(1, -(-flat.size // (width * kernels.TILE_ROWS))), width))
        (kernels.summarize_small if flat.itemsize <= 2 else kernels.summarize)(flat, out)
        found = cls.of_sums(out, rows, channels, values.dtype)
        if values.dtype.kind not in "iu" or values.itemsize < 8:
            return found
        limits, shape = np.iinfo(values.dtype), found.count.shape  # float64 has rounded these
        low = np.broadcast_to(values.min(0, where=known, initial=limits.max), shape)
        high = np.broadcast_to(values.max(0, where=known, initial=limits.min), shape)
        return dataclasses.replace(found, low=low, high=high)

    @classmethod
    def of_sums(cls, out: np.ndarray, rows: int, channels: int, dtype: np.dtype) -> "Moments":
        """From what a kernel has set."""
        count, shift, total, squares, low, high = out.reshape(6, -1, channels)
        offset, missing = total / np.maximum(count, 1), np.zeros_like(count)
        missing[0] = rows - count.sum(0)
        if dtype.kind in "biu" and dtype.itemsize < 8:
            low, high = low.astype(np.int64), high.astype(np.int64)
        return cls(count, missing, shift, offset, squares - total * offset, low, high)

    @classmethod
    def joined(cls, some: Sequence["Moments"], axis: int = 0) -> "Moments":
        each = zip(*(vars(one).values() for one in some), strict=True)
        return cls(*(np.concatenate(arrays, axis) for arrays in each))

    def may_hold(self, fills: Sequence[float]) -> bool:
        return any(np.any((self.low <= fill) & (fill <= self.high)) for fill in fills)

    def merged(self) -> "Moments":
        """With one row for all."""
        count, has = self.count.sum(0, keepdims=True), self.count > 0
        first = has.argmax(0, keepdims=True)
        shift, offset = np.take_along_axis(self.shift, first, 0), np.zeros(count.shape)
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(2):  # the second time from near the mean, whatever came first
                shift = shift + offset
                means = np.where(has, self.shift - shift + self.offset, 0)
                offset = (means * self.count).sum(0, keepdims=True) / np.maximum(count, 1)
            squares = (self.squares + self.count * (means - offset) ** 2).sum(0, keepdims=True)
        low, high = (
            np.where(has, x, np.take_along_axis(x, first, 0)) for x in (self.low, self.high)
        )
        ends = low.min(0, keepdims=True), high.max(0, keepdims=True)
        return Moments(count, self.missing.sum(0, keepdims=True), shift, offset, squares, *ends)


class Tally:
    """The figures of one feature, gathered batch by batch.

    Attributes:
        axes, shape: The kept axes, counted from an example's last, and their lengths.
        classes: How often each value occurs; None if they are not counted, or too many.
    """

    def __init__(
        self, name: str, axes: tuple[int, ...], fills: tuple[float, ...], most_classes: int
    ) -> None:
        self._name, self.fills, self._most_classes = name, fills, most_classes
        self.axes, self.shape = axes, cast(tuple[int, ...] | None, None)
        self.classes = collections.Counter[int | str]() if most_classes else None
        self._parts: list[Moments] = []

    def add(self, given: Values | Listed) -> None:
        values = ragged.as_lists(given) if isinstance(given, Ragged) else given
        if isinstance(values, list):
            arrays = [self._by_channel(array) for array in ragged.arrays_in(values)]
            return self._add(np.concatenate(arrays)) if arrays else None
        is_last = self.axes == tuple(range(-len(self.axes), 0))
        if is_last or self._channels(values[0]) > _MOST_CHANNELS_APART:
            return self._add(self._by_channel(values))
        # Whole planes are copied much faster than values that are taken in turn.
        planes = np.moveaxis(values, self.axes, range(len(self.axes)))
        each = (planes[at].reshape(-1, 1) for at in np.ndindex(*self.shape or ()))
        self._parts.append(Moments.joined([Moments.of(x, self.fills).merged() for x in each], 1))

    def add_moments(self, moments: Moments, shape: tuple[int, ...]) -> None:
        self._keep(shape)
        self._parts.append(moments)
        self._shrink()

    def _channels(self, array: np.ndarray) -> int:
        has_axes = array.ndim >= -min(self.axes, default=0)
        return self._keep(tuple(array.shape[axis] for axis in self.axes) if has_axes else None)

    def _keep(self, shape: tuple[int, ...] | None) -> int:
        """Notes the kept axes' lengths, and returns their product."""
        if shape is None or self.shape not in (None, shape) or math.prod(shape) > MOST_CHANNELS:
            raise UsageError(
                f"'{self._name}' cannot keep the axes {self.axes}: they must have one length in "
                f"all examples, and at most {MOST_CHANNELS:,} values. Choose another axis."
            )
        self.shape = shape
        return math.prod(shape)

    def _by_channel(self, array: np.ndarray) -> np.ndarray:
        channels = self._channels(array)
        return np.moveaxis(array, self.axes, range(-len(self.axes), 0)).reshape(-1, channels)

    def _add(self, values: np.ndarray) -> None:
        if values.dtype.kind == "c" or (values.dtype.hasobject and not self._most_classes):
            raise UsageError(f"'{self._name}' is no real number. Leave it out with features=[...].")
        if self.classes is not None and values.dtype.hasobject:
            self._count(
                {
                    v.decode(errors="backslashreplace"): n
                    for v, n in collections.Counter(values.flat).items()
                }
            )
        elif self.classes is not None:
            distinct, counts = _counted(values.reshape(-1))
            known = np.broadcast_to(are_known(distinct, self.fills), distinct.shape)
            distinct, counts = distinct[known], counts[known]
            self._count(dict(zip(map(int, distinct.tolist()), counts.tolist(), strict=True)))
        if values.dtype.hasobject:
            nothing = np.full((1, 1), np.nan)
            self._parts.append(Moments(np.array([[values.size]]), np.zeros((1, 1)), *[nothing] * 5))
        else:
            self._parts.append(Moments.of(values, self.fills))
        self._shrink()

    def _count(self, counts: Mapping[int | str, int] | None) -> None:
        if self.classes is not None and counts is not None and len(counts) <= self._most_classes:
            self.classes.update(counts)
            self.classes = self.classes if len(self.classes) <= self._most_classes else None
        else:
            self.classes = None

    def _shrink(self) -> None:
        if sum(part.count.size for part in self._parts[1:]) > _MOST_UNMERGED:
            self._parts = [self.moments()]

    def moments(self) -> Moments:
        parts = self._parts or [Moments.of(np.empty((0, math.prod(self.shape or ()))))]
        return Moments.joined(parts).merged()

    def figures(self, class_names: Sequence[str | int] = ()) -> Statistics:
        whole, shape = self.moments(), self.shape or ()
        is_empty = whole.count == 0
        std = np.sqrt(np.maximum(whole.squares, 0) / np.maximum(whole.count, 1))
        floats = [np.where(is_empty, np.nan, x) for x in (whole.shift + whole.offset, std)]
        ends = [
            np.where(is_empty, np.nan, x) if is_empty.any() else x for x in (whole.low, whole.high)
        ]
        arrays = whole.count.astype(np.int64), *floats, *ends, whole.missing.astype(np.int64)
        classes: dict[str | int, int] | None = None
        if self.classes is not None:
            classes, counts = dict.fromkeys(class_names, 0), self.classes.copy()
            for code, name in enumerate(class_names):  # two classes may have one name
                classes[name] += counts.pop(code, 0)
            classes |= sorted(counts.items())
        return Statistics(*(x.reshape(shape)[()] for x in arrays), classes, self.axes, self.fills)  # type: ignore[call-arg, arg-type]

    def saved(self) -> dict[str, Json]:
        arrays = {k: [v.dtype.str, v.tobytes().hex()] for k, v in vars(self.moments()).items()}
        classes = None if self.classes is None else [*map(list, self.classes.items())]
        return {"shape": self.shape, "moments": arrays, "classes": classes}

    def include(self, saved: Mapping[str, Json]) -> None:
        """Adds what `saved` gave for other examples."""
        if saved["shape"] is not None:
            texts = cast(dict[str, tuple[str, str]], saved["moments"]).items()
            arrays = {k: np.frombuffer(bytes.fromhex(v), dtype)[None] for k, (dtype, v) in texts}
            self.add_moments(Moments(**arrays), tuple(cast(list[int], saved["shape"])))
        classes = cast(list[tuple[int | str, int]] | None, saved["classes"])
        self._count(None if classes is None else dict(classes))


def are_known(values: np.ndarray, fills: Sequence[float]) -> np.ndarray | np.bool_:
    """Where they are no fill value."""
    with np.errstate(over="ignore"):
        each = [values != fill for fill in fills]
    return functools.reduce(np.logical_and, each) if each else np.True_


def _counted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique`, which sorts, and would be slow on a mask with a class for each pixel."""
    in_turns = np.zeros((4, 256), np.int64)
    if not kernels.count_classes(values, in_turns):
        return np.unique(values, return_counts=True)
    counts = in_turns.sum(0)
    return np.flatnonzero(counts), counts[counts > 0]
