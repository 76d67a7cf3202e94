"""Text is a `Ragged` of bytes until the edge, where each string becomes an object."""

import dataclasses
import math
from typing import cast

import numpy as np

from scitfds.loading.kernels.strings import as_objects
from scitfds.support import ragged
from scitfds.support.ragged import Ragged, Values


def as_text(strings: Values) -> Ragged:
    """From `bytes` objects."""
    if isinstance(strings, Ragged):
        if isinstance(strings.values, Ragged) or strings.values.ndim == 1:
            return strings.with_values(as_text(strings.values))
        last = strings.values.shape[1:]
        shapes = np.hstack([strings.extents, np.tile(last, (len(strings), 1))])
        offsets, leading = strings.offsets * math.prod(last), (*strings.leading, *last)
        return Ragged(as_text(strings.values.ravel()), offsets, leading, shapes)
    if strings.ndim > 1:
        rows, *shape = strings.shape
        each = np.tile(shape, (rows, 1)) if len(shape) > 1 else None
        offsets = np.arange(rows + 1) * math.prod(shape)
        return Ragged(as_text(strings.ravel()), offsets, tuple(shape), each)
    joined = np.frombuffer(bytearray().join(strings), np.uint8)
    return Ragged(joined, ragged.offsets_of([*map(len, strings)]), is_text=True)


def with_strings(values: Values) -> Values:
    """With `bytes` objects for any text: an array of them, unless their number varies."""
    if not isinstance(values, Ragged):
        return values
    if values.is_text:
        return as_objects(ragged.flat(values), values.offsets)
    if not values.is_nested or (inner := with_strings(values.values)) is values.values:
        return values
    if None in values.leading or isinstance(inner, Ragged):
        return _with_last_axes(values.with_values(inner))
    return inner.reshape(len(values), *cast(tuple[int, ...], values.leading), *inner.shape[1:])


def _with_last_axes(strings: Ragged) -> Ragged:
    """The fixed axes that `as_text` has folded."""
    folded = ragged.folded_axes(strings.leading)
    if folded == len(strings.leading):
        return strings
    last, shapes = cast(tuple[int, ...], strings.leading[folded:]), strings.extents[:, :folded]
    offsets = ragged.offsets_of(shapes.prod(1))
    return dataclasses.replace(
        strings,
        values=ragged.flat(strings).reshape(offsets[-1], *last),
        offsets=offsets,
        leading=strings.leading[:folded],
        shapes=shapes if folded > 1 else None,
    )
