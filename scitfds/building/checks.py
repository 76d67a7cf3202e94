"""Checks of what a builder yields against its features. Both build flows use them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow_datasets as tfds

from scitfds.formats.exact import cast_exactly
from scitfds.support import nests
from scitfds.tf.leaves import Leaf

T = TypeVar("T")
# One feature's values for several examples. TFDS takes nearly anything as a value.
Column = np.ndarray | Sequence[object]


class MisfitError(ValueError):
    """An example that its features cannot hold. The caller adds the file."""


def leaf_values(
    features: tfds.features.FeaturesDict, example: Mapping[str, T], path: nests.KeyPath = ()
) -> list[T]:
    """The values of `example` in the order of `leaves_of(features)`."""
    if not isinstance(example, Mapping) or example.keys() != features.keys():
        got = sorted(example) if isinstance(example, Mapping) else type(example).__name__
        where = f"feature '{nests.joined(path)}'" if path else "an example"
        raise MisfitError(f"{where} should have the keys {sorted(features.keys())}, not {got}")
    values: list[T] = []
    for name, feature in sorted(features.items()):
        if type(feature) is tfds.features.FeaturesDict:
            values += leaf_values(feature, example[name], (*path, name))  # type: ignore[arg-type]
        else:
            values.append(example[name])
    return values


def conform_column(leaf: Leaf, column: Column) -> Column:
    """The values in exactly the feature's type and shape."""
    try:
        is_fixed = leaf.count is not None and leaf.storage != "strings"
        if not (is_fixed and isinstance(column, np.ndarray) and column.dtype.kind not in "OSU"):
            # One by one, since stacking values of mixed types could round them.
            return [_conform(leaf.feature, value) for value in column]
        array = cast_exactly(column, leaf.dtype)
        _check_values(leaf.feature, array, array.shape[1:])
    except (ValueError, TypeError) as error:
        raise MisfitError(f"feature '{leaf.name}': {error}") from error
    return array


def _conform(feature: tfds.features.FeatureConnector, value: Any) -> object:
    kinds = tfds.features
    if isinstance(feature, kinds.Sequence):
        if isinstance(value, Mapping):
            return {name: _conform(kinds.Sequence(feature[name]), value[name]) for name in value}
        return [_conform(feature.feature, item) for item in value]
    if type(feature) is kinds.FeaturesDict:
        if value.keys() != feature.keys():
            raise ValueError(f"the keys should be {sorted(feature.keys())}, not {sorted(value)}")
        return {name: _conform(feature[name], value[name]) for name in value}
    if type(feature) not in (kinds.Tensor, kinds.Scalar, kinds.Text, kinds.ClassLabel):
        return value
    if value is None and feature.get_tensor_info().optional:
        return None
    if isinstance(feature, kinds.ClassLabel) and isinstance(value, str | bytes):
        value = _class_number(feature, value)
    dtype = np.dtype(feature.np_dtype)
    array = _as_strings(value) if dtype.kind in "OSU" else cast_exactly(value, dtype)
    _check_values(feature, array, array.shape)
    return array


def _class_number(label: tfds.features.ClassLabel, name: str | bytes) -> int:
    try:
        return label.str2int(name.decode() if isinstance(name, bytes) else name)
    except KeyError as error:
        raise ValueError(f"{name!r} is not one of the class names") from error


def _as_strings(value: object) -> np.ndarray:
    array = np.array(value, dtype=object)
    flat = array.reshape(-1)
    for place, item in enumerate(flat):
        if not isinstance(item, str | bytes | bytearray):
            raise ValueError(f"{item!r} is not text")
        # Undecodable bytes of a file name come back as the bytes they were.
        text = item.encode("utf-8", "surrogateescape") if isinstance(item, str) else item
        flat[place] = bytes(text)
    return flat.reshape(array.shape)


def _check_values(feature: tfds.features.Tensor, array: np.ndarray, shape: tuple[int, ...]) -> None:
    wanted = feature.shape
    if shape != wanted and (
        len(shape) != len(wanted)
        or any(want not in (None, got) for got, want in zip(shape, wanted, strict=True))
    ):
        raise ValueError(f"the shape should be {wanted}, not {shape}")
    if isinstance(feature, tfds.features.ClassLabel):
        outside = array[(array < -1) | (array >= feature.num_classes)]
        if outside.size:
            raise ValueError(
                f"label {outside[0]} is out of range for {feature.num_classes} classes"
            )
