"""Random crops and flips of signals, images and volumes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.support.arguments import is_list, whole_number
from scitfds.support.ragged import Values
from scitfds.support.types import Shape
from scitfds.transforms.base import Place, Shared
from scitfds.transforms.fusable import Chains, Fusable

_MOST_AXES = 3
TOO_SMALL = "An example of '{name}' is smaller than the crop {shape}. Crop less, or pad it."
MISALIGNED = "'{name}' and '{other}' differ in size along the cropped axes, so no crop fits both."


@dataclasses.dataclass(frozen=True)
class RandomCrop(Fusable):
    """A piece of `shape` at a random place. The values and their type stay as they are.

    Attributes:
        axes: The axes to crop, counted in one example. Default: its first ones, which suits
            channels that come last.
    """

    shape: Sequence[int] | int
    axes: Sequence[int] | int | None = dataclasses.field(default=None, kw_only=True)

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

    def plan(self, chains: Chains, place: Place) -> None:
        name, chain, skipped = place.name, chains[place.name], place.leading_axes - 1
        wanted = {skipped + k: n for k, n in self.lengths(name, chain.shape[skipped:]).items()}
        too_small = TOO_SMALL.format(name=name, shape=self.shape)
        had, least = [chain.shape[axis] for axis in wanted], np.ravel(self.shape)
        if any(size is not None and size < n for size, n in zip(had, least, strict=True)):
            raise UsageError(too_small)
        lengths = [chain.lengths(axis) for axis in wanted]
        fixed = np.array([size or 0 for size in had])

        def check(batch: Mapping[str, Values], shared: Shared) -> None:
            sizes = np.array([along(batch) for along in lengths]).T
            if None in had and (sizes < least).any():
                raise UsageError(too_small)
            if place.group is None:
                return
            other, theirs = shared.setdefault(place.group, {}).setdefault("sizes", (name, sizes))
            if len(sizes):
                fits = theirs is sizes or np.array_equal(sizes, theirs)
            else:  # the loader's trial on opening, which shows only the fixed lengths
                theirs = shared[place.group].setdefault("fixed", (name, fixed))[1]
                fits = ((fixed == theirs) | (fixed == 0) | (theirs == 0)).all()
            if not fits:
                raise UsageError(MISALIGNED.format(name=name, other=other))

        if None in had or place.group is not None:
            chain.checks.append(check)
        for number, (axis, length) in enumerate(wanted.items()):
            chain.crop(axis, length, place.draws("crop"), number)


@dataclasses.dataclass(frozen=True)
class RandomFlip(Fusable):
    """Reverses each of `axes` of an example, half the time. It changes no vector's sign."""

    axes: Sequence[int] | int

    def __post_init__(self) -> None:
        object.__setattr__(self, "axes", _numbers("axes", self.axes, -64))

    def plan(self, chains: Chains, place: Place) -> None:
        chain, skipped = chains[place.name], place.leading_axes - 1
        for number, axis in enumerate(axes_in(place.name, chain.shape[skipped:], self.axes)):
            chain.flip(skipped + axis, place.draws("mirror"), number)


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
