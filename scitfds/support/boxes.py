"""Which axes of which features a patch or a tile is cut along, and where those of a grid start."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from scitfds.errors import UsageError

Axes: TypeAlias = Sequence[int | str]
# For each of the box's axes, the feature's own. None where it lacks that one.
Placing: TypeAlias = tuple[int | None, ...]
_DIRECTIONS = {
    **dict.fromkeys(["x", "lon", "longitude", "rlon", "width", "west_east"], "x"),
    **dict.fromkeys(["y", "lat", "latitude", "rlat", "height", "south_north"], "y"),
    "z": "z",
}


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

    def direction_of(self, axis: int) -> str:
        """One of x, y and z for an axis that is named as space. Otherwise it is empty."""
        name = self.name_of(axis).lower()
        is_altitude = name == "height" and "width" not in map(str.lower, self.names)
        return "z" if is_altitude else _DIRECTIONS.get(name, "")

    def axis_named(self, name: str) -> int | None:
        """In any letter case, if only one is."""
        own = [axis for axis, text in enumerate(self.names) if text and text == name]
        alike = [axis for axis, text in enumerate(self.names) if text.lower() == name.lower()]
        return own[0] if own else alike[0] if name and len(alike) == 1 else None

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
    able = [
        name
        for name, one in features.items()
        if one.rank >= rank and None not in map(one.axis_named, names)
    ]
    if able:
        return max(able, key=lambda name: features[name].lengths.prod(1, float).mean())
    wanted = f"the axes {tuple(axes)}" if names else f"the {rank} axes of the {wording.noun}"
    by_rank = sorted(features, key=lambda name: -features[name].rank)[:4]
    shown = ", ".join(f"'{name}' is {features[name].described()}" for name in by_rank)
    raise UsageError(f"No feature has {wanted}: {shown}. {wording.name_axes}")


def _given(name: str, feature: Extents, axes: Axes) -> tuple[int, ...]:
    numbers = {n: n % feature.rank for n in range(-feature.rank, feature.rank)}
    each = (feature.axis_named(one) if isinstance(one, str) else numbers.get(one) for one in axes)
    found = tuple(axis for axis in each if axis is not None)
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
        return all(map(lead.direction_of, axes))

    def is_level(axes: Sequence[int]) -> bool:
        return all(lead.direction_of(axis) in ("x", "y") for axis in axes)

    def is_shared(axes: Sequence[int]) -> bool:
        masks = (one for one in features.values() if one.rank == rank)
        return any((mask.lengths == lead.along(axes)).all() for mask in masks)

    def leaves_channels(axes: Sequence[int]) -> bool:
        usual = np.median(lead.lengths, 0)
        return bool(2 * np.delete(usual, axes).max(initial=0) <= usual[list(axes)].min())

    # Among axes of space, lengths say nothing of which are meant.
    is_named = any(map(is_spatial, choices))
    for test in (is_spatial, is_level, fits) if is_named else (leaves_channels, fits, is_shared):
        choices = [*filter(test, choices)] or choices
    if len(choices) > 1 and fits(choices[0]):
        longer = "If it has several axes, give its length along each. " if rank == 1 else ""
        raise UsageError(
            f"An example of '{name}' has the shape {lead.described()}, so a {wording.noun} of "
            f"{tuple(shape)} could lie along its axes {choices[0]} or {choices[-1]}. "
            + longer
            + wording.name_axes
        )
    return choices[0]


def _following(
    lead: Extents, axes: Sequence[int], other: Extents, shape: Sequence[int]
) -> Placing | None:
    """Also for a feature that only looks as if it shared the axes, which `_check` then refuses."""
    if all(map(lead.name_of, axes)) and other.names:
        found = _by_name(lead, axes, other)
        if all(other.names) or None not in found:
            return found if any(axis is not None for axis in found) else None

    def is_same(some: Sequence[int], theirs: Sequence[int] = axes) -> bool:
        return bool((other.along(some) == lead.along(theirs)).all())

    def unlikeliness(shift: int) -> tuple[int, int]:
        """The likeliest lines up the most axes, and keeps the channels on the same side."""
        overlap = (axis for axis in range(lead.rank) if 0 <= axis + shift < other.rank)
        usual = 0 if min(axes) == 0 else other.rank - lead.rank
        return -sum(is_same([axis + shift], [axis]) for axis in overlap), abs(shift - usual)

    shifts = sorted(range(-min(axes), other.rank - max(axes)), key=unlikeliness)
    choices = [tuple(axis + shift for axis in axes) for shift in shifts]
    # A mask of (time, y, x) lacks the channels that lie between those axes in its video.
    order = np.argsort(np.argsort(axes))
    spread = itertools.combinations(range(other.rank), len(axes))
    same = [*filter(is_same, (tuple(some[n] for n in order) for some in spread))]
    roomy = (some for some in choices if (other.along(some) >= shape).all(1).any())
    return next(
        itertools.chain(filter(is_same, choices), same if len(same) == 1 else (), roomy), None
    )


def _by_name(lead: Extents, axes: Sequence[int], other: Extents) -> Placing:
    """A file of its own may say latitude for lat. That counts if the lengths are the same."""
    named = [other.axis_named(lead.name_of(axis)) for axis in axes]
    free = {other.direction_of(n): n for n in range(other.rank) if n not in named}
    alike = {
        axis: free[direction]
        for axis, found in zip(axes, named, strict=True)
        if found is None and (direction := lead.direction_of(axis)) and direction in free
    }
    if (
        len({*alike.values()}) < len(alike)
        or (other.along([*alike.values()]) != lead.along([*alike])).any()
    ):
        return tuple(named)
    return tuple(alike.get(axis, found) for axis, found in zip(axes, named, strict=True))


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
