"""Arrays with several axes that vary. TFDS stores each as its shape and its bytes."""

import dataclasses
import math
from collections.abc import Callable
from typing import cast

import numpy as np

from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.ragged import Ragged, Values


def parts_of(feature: Feature) -> list[Feature]:
    """What the kernels can find of it in a record: the feature itself, unless it is such a box."""
    is_raw = feature.encoding in ("bytes", "zlib") and not (feature.sequence or feature.optional)
    if not is_raw or feature.shape.count(None) < 2 or 0 in feature.shape:
        return [feature]
    return [
        Feature((*feature.path, "shape"), "ints", np.dtype(np.int64), (len(feature.shape),)),
        dataclasses.replace(feature, path=(*feature.path, "value"), shape=(None,)),
    ]


def joined(
    feature: Feature, shapes: Values, flat: Values, refusal: Callable[[int, str], Exception]
) -> Ragged:
    """From its two parts. `refusal` is given a row."""
    shapes, flat = np.asarray(shapes), cast(Ragged, flat)
    known = np.array([length or -1 for length in feature.shape])
    fits = ((shapes == known) | ((known < 0) & (shapes >= 0))).all(1)
    if len(wrong := np.flatnonzero(~fits | (shapes.prod(1, float) != flat.lengths))):
        cause = f"has a '{feature.name}' that is not {feature.dtype} of shape {feature.shape}"
        raise refusal(int(wrong[0]), cause)
    folded = ragged.folded_axes(feature.shape)
    last = cast(tuple[int, ...], feature.shape[folded:])
    offsets, items = flat.offsets // math.prod(last), ragged.flat(flat).reshape(-1, *last)
    return Ragged(items, offsets, feature.shape[:folded], shapes[:, :folded].copy())
