"""Patches of large examples. They are cut on reading, not stored."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.support.arguments import is_list, is_number, names_of_features, whole_number

CORNER = "patch_corner"
_Axes: TypeAlias = Sequence[int | str] | int | str


@dataclasses.dataclass(frozen=True)
class Patches:
    """Makes each example a patch of `shape`, and adds `patch_corner`: where in the example it lies.

    All features that share its axes are cut alike, and the others come whole.

    Attributes:
        axes: The axes to cut, by name, or by their number in one example of the largest feature. A
            dict gives them for each feature that is to be cut. Default: the only plausible ones,
            such as all but the channels.
        per_example: How many random patches of each example an epoch has.
        stride: Cut a regular grid of patches this far apart, instead of random ones. The last patch
            along an axis is moved back to end at the edge, so every element is covered.
        foreground: The name of a mask. A share of the patches, `foreground_share`, is placed so
            that it holds a value other than 0 there. Each class in an example is chosen equally
            often.
        skip_missing: Leave out patches in which the named features have only missing values. True
            names every feature that is cut and can have missing values.
    """

    shape: Sequence[int] | int
    axes: _Axes | Mapping[str, _Axes] | None = dataclasses.field(default=None, hash=False)
    per_example: int = 1
    stride: Sequence[int] | int | None = None
    foreground: str | None = None
    foreground_share: float = 1 / 3
    skip_missing: bool | str | Sequence[str] = False

    def __post_init__(self) -> None:
        shape, given = _lengths("shape", self.shape), self.skip_missing
        is_switch = isinstance(given, bool | np.bool_)
        plain = {
            "shape": shape,
            "axes": {name: _axes(some, shape) for name, some in self.axes.items()}
            if isinstance(self.axes, Mapping) and self.axes
            else _axes(self.axes, shape)
            if self.axes is not None
            else None,
            "per_example": whole_number("per_example", self.per_example, 1),
            "stride": None if self.stride is None else self._strides(shape, self.stride),
            "skip_missing": bool(given) if is_switch else names_of_features("skip_missing", given),
        }
        if not isinstance(self.foreground, str | None):
            raise UsageError(f"foreground must be the name of a feature. Got {self.foreground!r}.")
        if not (is_number(share := self.foreground_share) and 0 <= share <= 1):
            raise UsageError(f"foreground_share must be from 0 to 1. Got {share!r}.")
        for name, value in (plain | {"foreground_share": float(share)}).items():
            object.__setattr__(self, name, value)

    def _strides(self, shape: tuple[int, ...], given: Sequence[int] | int) -> tuple[int, ...]:
        strides = _lengths("stride", given) * (1 if is_list(given) else len(shape))
        if len(strides) != len(shape) or np.greater(strides, shape).any():
            raise UsageError(
                f"Patches of {shape} with a stride of {given} would not cover an example. Give "
                "one stride, or one for each axis, that is at most the patch's length."
            )
        if self.foreground is not None or self.per_example != 1:
            raise UsageError(
                "A stride gives every patch of a grid, and per_example and foreground are for "
                "random ones. Drop the stride, or those."
            )
        return strides

    @property
    def lengths(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], self.shape)


def _lengths(name: str, given: Sequence[int] | int) -> tuple[int, ...]:
    listed = cast(Sequence[int], given if is_list(given) and np.size(given) else [given])
    return tuple(whole_number(f"Each length of {name}", length, 1) for length in listed)


def _axes(given: object, shape: tuple[int, ...]) -> tuple[int | str, ...]:
    listed = cast(Sequence[int | str], given if is_list(given) else [given])
    if len(listed) != len(shape):
        raise UsageError(f"Patches needs an axis for each length. Got {shape} and {given!r}.")
    return tuple(str(n) if isinstance(n, str) else whole_number("An axis", n, -64) for n in listed)
