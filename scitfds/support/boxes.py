"""Which axes of which features a patch or a tile is cut along, and where those of a grid start."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from scitfds.errors import UsageError

Axes: TypeAlias = Sequence[int | str]
# For each of the box's axes, the feature's own. None where it lacks that one.
Placing: TypeAlias = tuple[int | None, ...]
_SPATIAL = {"x", "y", "z", "lat", "lon", "latitude", "longitude", "rlat", "rlon", "height", "width"}


class Extents(NamedTuple):
    """Of one feature.

    Attributes:
        lengths: Of shape (examples, axes). One row stands for all examples.
        names: Of each axis, or "". Empty if the source named none.
    """

    lengths: np.ndarray
    names: Sequence[str] = ()

    @property
    def rank(self) -> int:
        return self.lengths.shape[1]

    def along(self, axes: Sequence[int]) -> np.ndarray:
        return self.lengths[:, list(axes)]

    def name_of(self, axis: int) -> str:
        return self.names[axis] if self.names else ""

    def described(self, example: int = 0) -> str:
        own = self.lengths[min(example, len(self.lengths) - 1)].tolist()
        named = (f"{self.name_of(axis)}: {n}".removeprefix(": ") for axis, n in enumerate(own))
        return f"({', '.join(named)})"


class Box(NamedTuple):
    """
    Attributes:
        placings: For each feature that is cut. The first has all of the box's axes.
        lengths: Of the examples along those axes, as in `Extents`.
    """

    placings: dict[str, Placing]
    lengths: np.ndarray


class Wording(NamedTuple):
    """How messages speak to the user of a loader or of a command."""

    noun: str
    name_axes: str  # a sentence on how to say which axes are meant
    leave_out: str  # likewise, on how to do without a feature
    too_large: str  # and on what to do about an example that is too small


def box_axes(
    features: Mapping[str, Extents],
    shape: Sequence[int],
    axes: Axes | Mapping[str, Axes] | None,
    wording: Wording,
) -> Box:
    """`axes` are those of the largest feature, and the others follow by name or by length.

    A dict gives the axes of each feature that is to be cut.
    """
    if isinstance(axes, Mapping):
        placed = {name: _given(name, features[name], some) for name, some in axes.items()}
        lead = next(iter(placed))
        placings: dict[str, Placing] = {**placed}
        own = placed[lead]
    else:
        lead = _largest(features, len(shape), axes or (), wording)
        own = _given(lead, features[lead], axes) if axes else _usual(lead, features, shape, wording)
        placings = {lead: own}
        for name, other in features.items():
            if name != lead and (found := _following(features[lead], own, other, shape)):
                placings[name] = found
    box = Box(placings, features[lead].along(own))
    _check(box, features, shape, wording)
    return box


def grid_starts(length: int, size: int, stride: int) -> np.ndarray:
    """The last is moved back, so that it ends at the edge."""
    return np.minimum(np.arange(int(grid_count(length, size, stride))) * stride, length - size)


def grid_count(
    length: np.ndarray | int, size: np.ndarray | int, stride: np.ndarray | int
) -> np.ndarray:
    return 1 - np.subtract(size, length) // stride


def _largest(features: Mapping[str, Extents], rank: int, axes: Axes, wording: Wording) -> str:
    names = {axis for axis in axes if isinstance(axis, str)}
    able = [k for k, one in features.items() if one.rank >= rank and names.issubset(one.names)]
    if able:
        return max(able, key=lambda name: features[name].lengths.prod(1, float).mean())
    wanted = f"the axes {tuple(axes)}" if names else f"the {rank} axes of the {wording.noun}"
    by_rank = sorted(features, key=lambda name: -features[name].rank)[:4]
    shown = ", ".join(f"'{name}' is {features[name].described()}" for name in by_rank)
    raise UsageError(f"No feature has {wanted}: {shown}. {wording.name_axes}")


def _given(name: str, feature: Extents, axes: Axes) -> tuple[int, ...]:
    known: dict[int | str, int] = {n: n % feature.rank for n in range(-feature.rank, feature.rank)}
    known |= {text: axis for axis, text in enumerate(feature.names) if text}
    found = tuple(known[axis] for axis in axes if axis in known)
    if len(set(found)) < len(axes):
        raise UsageError(
            f"An example of '{name}' has the shape {feature.described()}, so {tuple(axes)} are not "
            "different axes of it. Count them within one example, from 0."
        )
    return found


def _usual(
    name: str, features: Mapping[str, Extents], shape: Sequence[int], wording: Wording
) -> tuple[int, ...]:
    """Neighbouring axes that the box fits, if only one such choice is plausible."""
    lead, rank = features[name], len(shape)
    choices = [tuple(range(first, first + rank)) for first in range(lead.rank - rank + 1)]

    def fits(axes: Sequence[int]) -> bool:
        return bool((lead.along(axes) >= shape).all(1).any())

    def is_spatial(axes: Sequence[int]) -> bool:
        return all(lead.name_of(axis).lower() in _SPATIAL for axis in axes)

    def is_shared(axes: Sequence[int]) -> bool:
        masks = (one for one in features.values() if one.rank == rank)
        return any((mask.lengths == lead.along(axes)).all() for mask in masks)

    def leaves_channels(axes: Sequence[int]) -> bool:
        usual = np.median(lead.lengths, 0)
        return bool(2 * np.delete(usual, axes).max(initial=0) <= usual[list(axes)].min())

    def are_innermost(axes: Sequence[int]) -> bool:
        return is_spatial(axes) and not any(is_spatial([n]) for n in range(axes[-1] + 1, lead.rank))

    for test in (is_spatial, are_innermost, leaves_channels, fits, is_shared):
        choices = [*filter(test, choices)] or choices
    if len(choices) > 1 and fits(choices[0]):
        raise UsageError(
            f"An example of '{name}' has the shape {lead.described()}, so a {wording.noun} of "
            f"{tuple(shape)} could lie along its axes {choices[0]} or {choices[-1]}. "
            + wording.name_axes
        )
    return choices[0]


def _following(
    lead: Extents, axes: Sequence[int], other: Extents, shape: Sequence[int]
) -> Placing | None:
    """Also for a feature that only looks as if it shared the axes, which `_check` then refuses."""
    names = [lead.name_of(axis) for axis in axes]
    if all(names) and other.names and all(other.names):
        found = tuple(other.names.index(n) if n in other.names else None for n in names)
        return found if any(axis is not None for axis in found) else None
    # Where several shifts match, it is the one that keeps the channels on the same side.
    likeliest = 0 if min(axes) == 0 else other.rank - lead.rank
    shifts = sorted(range(-min(axes), other.rank - max(axes)), key=lambda n: abs(n - likeliest))
    choices = [tuple(axis + shift for axis in axes) for shift in shifts]
    same = (some for some in choices if (other.along(some) == lead.along(axes)).all())
    roomy = (some for some in choices if (other.along(some) >= shape).all(1).any())
    return next(same, None) or next(roomy, None)


def _check(
    box: Box, features: Mapping[str, Extents], shape: Sequence[int], wording: Wording
) -> None:
    lead, *others = box.placings
    if (is_small := (box.lengths < shape).any(1)).any():
        found = features[lead].described(int(is_small.argmax()))
        raise UsageError(
            f"An example of '{lead}' has the shape {found}, which is too small for a "
            f"{wording.noun} of {tuple(shape)} along its axes {box.placings[lead]}. "
            + wording.too_large
        )
    for name in others:
        pairs = [(n, axis) for n, axis in enumerate(box.placings[name]) if axis is not None]
        shared, own = map(list, zip(*pairs, strict=True))
        if (differs := (features[name].along(own) != box.lengths[:, shared]).any(1)).any():
            one, other = (features[k].described(int(differs.argmax())) for k in (lead, name))
            raise UsageError(
                f"In one example '{lead}' has the shape {one} and '{name}' has {other}, so no "
                f"{wording.noun} can be cut alike from both. {wording.leave_out}"
            )
