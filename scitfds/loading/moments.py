"""Exact figures of some values, which combine with those of others."""

import base64
import collections
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.kernels import moments as kernels
from scitfds.loading.kernels.strips import COUNT, HIGH, LOW, SHIFT, SQUARES
from scitfds.support import ragged
from scitfds.support.figures import Statistics
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Json, Listed

MOST_CHANNELS = 1 << 20
# Past this many, the values of a feature without names for them are no classes.
MOST_CLASSES = 1 << 12
_MOST_CHANNELS_APART = 64


@dataclasses.dataclass
class Moments:
    """What is known of each channel, from the values that were added so far.

    Attributes:
        figures: As the kernels keep them. The mean is a shift and an offset, since one float64
            could not hold that of timestamps finely enough to combine it with another.
        rows: The values of each channel, with the missing ones.
        ends: The lowest and highest 64-bit integers, which `figures` has rounded.
    """

    figures: np.ndarray
    rows: int = 0
    are_integers: bool = True
    ends: np.ndarray | None = None

    @classmethod
    def empty(cls, channels: int) -> "Moments":
        return cls(np.zeros((6, channels)))

    @classmethod
    def side_by_side(cls, some: Sequence["Moments"]) -> "Moments":
        """From other channels of the same rows."""
        ends = None if some[0].ends is None else np.hstack([np.asarray(x.ends) for x in some])
        return dataclasses.replace(some[0], figures=np.hstack([x.figures for x in some]), ends=ends)

    def add(self, values: np.ndarray, fills: Sequence[float] = ()) -> "Moments":
        """`values` has a column for each channel."""
        flat, known = np.ascontiguousarray(values).reshape(-1), are_known(values, fills)
        if fills and not known.all():
            nan = np.result_type(flat.dtype, np.float32).type(np.nan)
            flat = np.where(known.reshape(-1), flat, nan.reshape(1))
        elif flat.dtype.kind in "iu" and flat.itemsize > 2:
            flat = flat.astype(np.float64)  # each type would take seconds to compile
        elif flat.dtype.kind not in "iu" and flat.itemsize < 4:
            flat = flat.view(np.uint8) if flat.dtype == bool else flat.astype(np.float32)
        summarize = kernels.summarize_small if flat.itemsize <= 2 else kernels.summarize
        summarize(flat, kernels.width_for(*values.shape), self.figures)
        ends = None
        if values.dtype.kind in "iu" and values.itemsize == 8:
            limits = np.iinfo(values.dtype)
            low = values.min(0, where=known, initial=limits.max)
            ends = np.stack([low, values.max(0, where=known, initial=limits.min)])
        self._note(len(values), values.dtype.kind in "biu", ends)
        return self

    def include(self, other: "Moments") -> None:
        kernels.join(self.figures, other.figures)
        self._note(other.rows, other.are_integers, other.ends)

    def _note(self, rows: int, are_integers: bool, ends: np.ndarray | None) -> None:
        if not self.rows:
            self.are_integers, self.ends = are_integers, ends
        elif rows and ends is not None and self.ends is not None:
            self.ends = np.stack([np.fmin(ends[0], self.ends[0]), np.fmax(ends[1], self.ends[1])])
        elif rows:
            self.are_integers, self.ends = self.are_integers and are_integers, None
        self.rows += rows

    def may_hold(self, fills: Sequence[float]) -> bool:
        low, high = self.figures[[LOW, HIGH]]
        return any(np.any((low <= fill) & (fill <= high)) for fill in fills)

    def arrays(self) -> list[np.ndarray]:
        """The count, mean, deviation, lowest, highest and missing values."""
        count, shift, offset, squares = self.figures[[COUNT, SHIFT, kernels.OFFSET, SQUARES]]
        std = np.sqrt(np.maximum(squares, 0) / np.maximum(count, 1))
        ends = self.figures[[LOW, HIGH]] if self.ends is None else self.ends
        if self.are_integers and self.ends is None:
            ends = ends.astype(np.int64)
        found = [shift + offset, std, *ends]
        if not count.all():
            found = [np.where(count == 0, np.nan, x) for x in found]
        return [count.astype(np.int64), *found, self.rows - count.astype(np.int64)]

    def saved(self) -> Json:
        ends = None if self.ends is None else [*map(_as_text, self.ends)]
        return [[*map(_as_text, self.figures)], self.rows, self.are_integers, ends]

    @classmethod
    def restored(cls, saved: Json, channels: int) -> "Moments":
        figures, rows, are_integers, ends = cast(tuple[list[str], int, bool, list[str]], saved)
        exact = _from_texts(ends, channels) if ends else None
        return cls(_from_texts(figures, channels), rows, are_integers, exact)


def _as_text(row: np.ndarray) -> str:
    """Its type, and its values; or one, if that stands for all."""
    values = row[:1] if (row == row[:1]).all() else row
    return f"{row.dtype.str} {base64.b64encode(values.tobytes()).decode()}"


def _from_texts(texts: Sequence[str], channels: int) -> np.ndarray:
    pairs = [text.split(" ", 1) for text in texts]
    rows = np.empty((len(texts), channels), pairs[0][0])
    for row, (dtype, values) in zip(rows, pairs, strict=True):
        row[:] = np.frombuffer(base64.b64decode(values), dtype)
    return rows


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
        self._moments = Moments.empty(1)
        self._are_last = axes == tuple(range(-len(axes), 0))

    def add(self, given: Values | Listed) -> None:
        values = self._unfolded(given) if isinstance(given, Ragged) else given
        if isinstance(values, list):
            arrays = [self._by_channel(array) for array in ragged.arrays_in(values)]
            return self._add(np.concatenate(arrays)) if arrays else None
        if self._are_last or self._channels(values) > _MOST_CHANNELS_APART:
            return self._add(self._by_channel(values))
        # Whole planes are copied much faster than values that are taken in turn.
        self._count_values(values)
        planes = np.moveaxis(values, self.axes, range(len(self.axes)))
        each = (planes[at].reshape(-1, 1) for at in np.ndindex(*self.shape or ()))
        channels = [Moments.empty(1).add(plane, self.fills) for plane in each]
        self._moments.include(Moments.side_by_side(channels))

    def _unfolded(self, given: Ragged) -> Listed:
        """As one array, if that has the kept axes."""
        values, is_text = ragged.flat(given), ragged.nested_in(given)[-1].is_text
        has_axes = values.ndim > -min(self.axes, default=0)
        return values if has_axes and not is_text else ragged.as_lists(given)

    def add_moments(self, moments: Moments, shape: tuple[int, ...]) -> None:
        self._keep(shape)
        self._moments.include(moments)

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
        if self.shape is None:
            self.shape, self._moments = shape, Moments.empty(math.prod(shape))
        return math.prod(shape)

    def _by_channel(self, array: np.ndarray) -> np.ndarray:
        channels = self._channels(array)
        if not self._are_last:
            array = np.moveaxis(array, self.axes, range(-len(self.axes), 0))
        return array.reshape(-1, channels)

    def _add(self, values: np.ndarray) -> None:
        self._count_values(values)
        if not values.dtype.hasobject:
            self._moments.add(values, self.fills)
            return
        texts = Moments(np.full((6, 1), np.nan), values.size, are_integers=False)
        texts.figures[COUNT] = values.size
        self._moments.include(texts)

    def _count_values(self, values: np.ndarray) -> None:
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

    def _count(self, counts: Mapping[int | str, int] | None) -> None:
        if self.classes is not None and counts is not None and len(counts) <= self._most_classes:
            self.classes.update(counts)
            self.classes = self.classes if len(self.classes) <= self._most_classes else None
        else:
            self.classes = None

    def figures(self, class_names: Sequence[str | int] = ()) -> Statistics:
        arrays, shape = self._moments.arrays(), self.shape or ()
        classes: dict[str | int, int] | None = None
        if self.classes is not None:
            classes, counts = dict.fromkeys(class_names, 0), self.classes.copy()
            for code, name in enumerate(class_names):  # two classes may have one name
                classes[name] += counts.pop(code, 0)
            classes |= sorted(counts.items())
        return Statistics(*(x.reshape(shape)[()] for x in arrays), classes, self.axes, self.fills)  # type: ignore[call-arg, arg-type]

    def saved(self) -> dict[str, Json]:
        classes = None if self.classes is None else [*map(list, self.classes.items())]
        return {"shape": self.shape, "moments": self._moments.saved(), "classes": classes}

    def include(self, other: "Tally") -> None:
        if other.shape is not None:
            self.add_moments(other._moments, other.shape)
        self._count(other.classes)

    def restore(self, saved: Mapping[str, Json]) -> None:
        """Adds what `saved` gave for other examples."""
        if saved["shape"] is not None:
            shape = tuple(cast(list[int], saved["shape"]))
            self.add_moments(Moments.restored(saved["moments"], math.prod(shape)), shape)
        classes = cast(list[tuple[int | str, int]] | None, saved["classes"])
        self._count(None if classes is None else dict(classes))


def are_known(values: np.ndarray, fills: Sequence[float]) -> np.ndarray | np.bool_:
    """Where they are no fill value."""
    if not fills:
        return np.True_
    with np.errstate(over="ignore"):
        return functools.reduce(np.logical_and, [values != fill for fill in fills])


def _counted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique`, which sorts, and would be slow on a mask with a class for each pixel."""
    in_turns = np.zeros((4, 256), np.int64)
    done = 0
    if values.itemsize == 1:
        done = kernels.count_few_classes(values.view(np.uint8), in_turns[0])
    if not kernels.count_classes(values[done:], in_turns):
        return np.unique(values, return_counts=True)
    counts = in_turns.sum(0)
    return np.flatnonzero(counts), counts[counts > 0]
