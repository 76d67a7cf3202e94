"""Random crops and flips of signals, images and volumes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.support.arguments import is_list, whole_number
from scitfds.support.types import Listed, Shape
from scitfds.transforms.base import Columns, Context, Transform
from scitfds.transforms.randomness import fractions

_MOST_AXES = 3
TOO_SMALL = "An example of '{name}' is smaller than the crop {shape}. Crop less, or pad it."
MISALIGNED = "'{name}' and '{other}' differ in size along the cropped axes, so no crop fits both."


@dataclasses.dataclass(frozen=True)
class RandomCrop(Transform):
    """A piece of `shape` at a random place. The values and their type stay as they are.

    Attributes:
        axes: Of one example. Default: its first ones, so that channels come last.
    """

    shape: Sequence[int] | int
    axes: Sequence[int] | int | None = dataclasses.field(default=None, kw_only=True)

    checks_shape = True

    def __post_init__(self) -> None:
        shape = _numbers("shape", self.shape, 1)
        axes = _numbers("axes", range(len(shape)) if self.axes is None else self.axes, -64)
        if len(axes) != len(shape):
            raise UsageError(f"RandomCrop needs an axis for each length. Got {shape} and {axes}.")
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "axes", axes)

    def lengths(self, name: str, shape: Shape) -> dict[int, int]:
        """Of the crop, by the axis of an example of `shape`."""
        return dict(
            zip(axes_in(name, shape, self.axes), np.ravel(self.shape).tolist(), strict=True)
        )

    def apply(self, batch: Columns, context: Context) -> Columns:
        name, wanted = context.name, np.ravel(self.shape)
        examples, skipped = _examples(batch[name], context), context.leading_axes - 1
        axes = [skipped + axis for axis in self.lengths(name, examples[0].shape[skipped:])]
        sizes = np.array([example.shape for example in examples])[:, axes]
        if (sizes < wanted).any():
            raise UsageError(TOO_SMALL.format(name=name, shape=self.shape))
        other, theirs = context.shared.setdefault("sizes", (name, sizes))
        if not np.array_equal(sizes, theirs):
            raise UsageError(MISALIGNED.format(name=name, other=other))
        corners = (fractions(context.keys, "crop", len(axes)) * (sizes - wanted + 1)).astype(int)

        def cut(corner: list[int]) -> dict[int, slice]:
            spans = zip(axes, corner, wanted.tolist(), strict=True)
            return {axis: slice(start, start + length) for axis, start, length in spans}

        pieces = _pieces(examples, corners, cut)
        is_fixed = not isinstance(batch[name], list) or context.varying_axes <= {
            axis - skipped for axis in axes
        }
        return {name: _batched(pieces, is_fixed, context)}


@dataclasses.dataclass(frozen=True)
class RandomFlip(Transform):
    """Reverses each of `axes` of an example, half the time. It changes no vector's sign."""

    axes: Sequence[int] | int

    checks_shape = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "axes", _numbers("axes", self.axes, -64))

    def apply(self, batch: Columns, context: Context) -> Columns:
        values, skipped = batch[context.name], context.leading_axes - 1
        examples = _examples(values, context)
        axes = [skipped + n for n in axes_in(context.name, examples[0].shape[skipped:], self.axes)]

        def cut(flips: list[int]) -> dict[int, slice]:
            return {n: slice(None, None, -1) for n, flip in zip(axes, flips, strict=True) if flip}

        pieces = _pieces(examples, fractions(context.keys, "mirror", len(axes)) < 0.5, cut)
        return {context.name: _batched(pieces, not isinstance(values, list), context)}


def _numbers(what: str, given: Sequence[int] | int, least: int) -> tuple[int, ...]:
    listed = cast(Sequence[int], given if is_list(given) else [given])
    if not 0 < len(listed) <= _MOST_AXES:
        raise UsageError(f"{what} must have 1 to {_MOST_AXES} numbers. Got {given!r}.")
    return tuple(whole_number(f"Each of {what}", number, least) for number in listed)


def axes_in(name: str, shape: Shape, given: Sequence[int] | int | None) -> list[int]:
    """Counted from the first axis of an example of `shape`."""
    axes, rank = [int(axis) for axis in np.asarray(given).flat], len(shape)
    if len({axis % rank for axis in axes if -rank <= axis < rank}) < len(axes):
        raise UsageError(
            f"An example of '{name}' has the shape {shape}, so {given} are not different axes."
        )
    return [axis % rank for axis in axes]


def _examples(values: Listed, context: Context) -> list[np.ndarray]:
    try:
        return [np.asarray(example) for example in values]
    except ValueError as error:
        cause = f"'{context.name}' changes its shape within one example or window"
        raise UsageError(f"{cause}, so it cannot be cropped or flipped.") from error


def _pieces(
    examples: Sequence[np.ndarray], draws: np.ndarray, cut: Callable[[list[int]], dict[int, slice]]
) -> list[np.ndarray]:
    whole = dict.fromkeys(range(examples[0].ndim), slice(None))
    pairs = zip(examples, draws.tolist(), strict=True)
    return [example[tuple((whole | cut(draw)).values())] for example, draw in pairs]


def _batched(pieces: Sequence[np.ndarray], is_fixed: bool, context: Context) -> Listed:
    if not is_fixed:
        return [piece.copy() for piece in pieces]
    out = context.buffers.empty((len(pieces), *pieces[0].shape), pieces[0].dtype)
    return np.stack(pieces, out=out)
