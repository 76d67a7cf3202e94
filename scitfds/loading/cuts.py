"""What is cut from the examples that are read: patches, and crops that need no whole example."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.loading.order.schedule import Draw
from scitfds.storage.schema import Feature
from scitfds.support.boxes import Placing
from scitfds.support.types import Region


class Cut(NamedTuple):
    """A box of `shape` in each example.

    Attributes:
        placings: For each feature that it is cut from.
        name: Under which a batch has its corners, if it does.
    """

    placings: Mapping[str, Placing]
    shape: tuple[int, ...]
    corners: Callable[[Draw], np.ndarray]
    name: str = ""


def regions_at(
    placings: Mapping[str, Placing], shape: Sequence[int], corners: np.ndarray
) -> dict[str, Region]:
    found = {}
    for name, placing in placings.items():
        shared = [n for n, axis in enumerate(placing) if axis is not None]
        axes = tuple(axis for axis in placing if axis is not None)
        own = corners if len(shared) == len(shape) else corners[:, shared]
        found[name] = Region(axes, own, tuple(shape[n] for n in shared))
    return found


def bytes_within(feature: Feature, placing: Placing, shape: Sequence[int]) -> int:
    """The least that it takes of a box."""
    lengths = dict(zip(placing, shape, strict=False))
    own = (lengths.get(axis, length or 1) for axis, length in enumerate(feature.whole_shape))
    return math.prod(own) * feature.dtype.itemsize
