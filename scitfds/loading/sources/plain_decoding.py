"""One record to NumPy values, through the protobuf library. It takes every stock feature."""

import dataclasses
import itertools
import zlib
from collections.abc import Sequence

import numpy as np

from scitfds.storage.schema import Feature
from scitfds.storage.tfrecord.examples import BYTES, FLOATS, INTS, Lists, as_array
from scitfds.support import ragged
from scitfds.support.ragged import Ragged
from scitfds.support.types import Listed, Shape

_KINDS = {"ints": INTS, "floats": FLOATS}


def decode(feature: Feature, lists: Lists) -> Listed | None:
    """None for an optional feature that is absent. A `ValueError` completes "record 7 ..."."""
    if feature.stored_as is not None:
        stored = dataclasses.replace(feature, dtype=feature.stored_as, stored_as=None)
        narrow = decode(stored, lists)
        return None if narrow is None else _cast(narrow, feature.dtype)
    has_own_shape = feature.encoding != "image" and feature.shape.count(None) > 1
    key = f"{feature.name}/value" if has_own_shape else feature.name
    if feature.optional and key not in lists:
        return None
    is_nested = len(feature.sequence) > 1
    suffix = "/ragged_flat_values" if is_nested else ""
    flat = _list(lists, key + suffix, _KINDS.get(str(feature.encoding), BYTES))
    outer: Shape = (None,) if is_nested else feature.sequence
    try:
        if feature.encoding in ("bytes", "zlib", "image"):
            shapes = [feature.shape] * len(flat)
            if has_own_shape:
                stated = _list(lists, f"{feature.name}/shape{suffix}", INTS)
                shapes = stated.reshape(len(flat), len(feature.shape)).tolist()
            arrays = [unpack(feature, *pair) for pair in zip(flat, shapes, strict=True)]
            values = _stacked(feature, arrays, outer)
        else:
            values = _shaped(flat.astype(feature.dtype), (*outer, *feature.shape))
        for level in reversed(range(len(feature.sequence) - 1)):
            lengths = _list(lists, f"{key}/ragged_row_lengths_{level}", INTS).tolist()
            bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
            values = [values[start:stop] for start, stop in bounds]
    except (ValueError, zlib.error) as error:
        expected = f"{feature.dtype} of shape {feature.whole_shape}"
        raise ValueError(f"has a '{feature.name}' that is not {expected} ({error})") from error
    return values


def _cast(values: Listed, dtype: np.dtype) -> Listed:
    return [_cast(x, dtype) for x in values] if isinstance(values, list) else values.astype(dtype)


def joined(feature: Feature, entries: Sequence[Listed]) -> Ragged:
    """What `decode` gave for several records, of a feature whose shape varies."""
    stacks = len(feature.sequence) == 1 and None in feature.shape
    depth = max(0, len(feature.sequence) - (None not in feature.shape))
    # The lengths of nested sequences are each record's own, whatever the feature says.
    sequence = feature.sequence if len(feature.sequence) < 2 else (None,) * len(feature.sequence)
    found = ragged.from_lists(entries, (*sequence, *feature.shape), feature.dtype, depth)
    return dataclasses.replace(found, stacks=stacks)


def default_of(feature: Feature) -> np.ndarray:
    """What TFDS gives for an optional feature that is absent: the lowest value of its type."""
    dtype, shape = feature.dtype, [length or 0 for length in feature.shape]
    if dtype.kind in "iuf":
        return np.full(shape, (np.finfo if dtype.kind == "f" else np.iinfo)(dtype).min, dtype)
    return np.full(shape, b"" if dtype.hasobject else 0, dtype)


def unpack(feature: Feature, data: bytes, shape: Shape) -> np.ndarray:
    """One value that is stored as a byte string."""
    if feature.encoding == "image":
        from scitfds.storage.images import decode_image  # Pillow is slow to import

        pixels = decode_image(data, shape[-1], feature.dtype)
        if any(n not in (None, found) for n, found in zip(shape, pixels.shape, strict=True)):
            raise ValueError(f"the image has shape {pixels.shape}")
        return pixels
    raw = zlib.decompress(data) if feature.encoding == "zlib" else data
    return _shaped(np.frombuffer(raw, feature.dtype).copy(), shape)


def _list(lists: Lists, key: str, kind: str) -> np.ndarray:
    if key not in lists or lists[key][0] not in (kind, None):
        raise ValueError(f"lacks a feature, or has it in another type ({key})")
    found, stored = lists[key]
    return as_array(found or BYTES, stored)


def _shaped(flat: np.ndarray, shape: Shape) -> np.ndarray:
    free = -1 if len(flat) else 0
    return flat.reshape([free if length is None else length for length in shape])


def _stacked(feature: Feature, arrays: list[np.ndarray], outer: Shape) -> Listed:
    if outer[:1] != (None,) and len(arrays) != (outer or (1,))[0]:
        raise ValueError(f"it has {len(arrays)} byte strings")
    if not outer:
        return arrays[0]
    if not arrays:
        return np.empty([0, *(length or 0 for length in feature.shape)], feature.dtype)
    return np.stack(arrays) if len({array.shape for array in arrays}) == 1 else list(arrays)
