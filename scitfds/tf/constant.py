"""A pipeline that costs nothing: the ceiling against which to judge the real one."""

import os
from collections.abc import Mapping
from typing import TypeAlias

import tensorflow as tf
import tensorflow_datasets as tfds

from scitfds.errors import UsageError
from scitfds.loading.finishing.choosing import Nest
from scitfds.support.arguments import check_place, whole_number
from scitfds.support.types import PathLike, Shape
from scitfds.tf.stored import open_stored
from scitfds.tf.transforms.base import Batched

Example: TypeAlias = "Nest[Shape | tf.TypeSpec | tfds.features.FeatureConnector]"


def null_dataset(
    like: "Example | PathLike | tf.data.Dataset",
    *,
    batch_size: int,
    steps: int | None = None,
    data_dir: PathLike | None = None,
) -> tf.data.Dataset:
    """Batches of zeros, with no data behind them.

    Args:
        like: What one example looks like: a dataset's name; TFDS features; a shape (float32) or
            `tf.TensorSpec`; or a dict or tuple of those. Or a batched `tf.data.Dataset`, to copy
            the structure of its batches. A free axis gets length 1.
        steps: How many batches. Default: no end.
    """
    rows = whole_number("batch_size", batch_size, 1)
    check_place(data_dir)
    if isinstance(like, tf.data.Dataset):
        batch = tf.nest.map_structure(lambda s: _zeros(s, [rows, *s.shape[1:]]), like.element_spec)
    else:
        if isinstance(like, str | os.PathLike):
            like = open_stored(like, data_dir).info.features
        batch = _batch_of(like, rows)
    count = None if steps is None else whole_number("steps", steps, 0)
    return tf.data.Dataset.from_tensors(batch).repeat(count)


def _batch_of(like: Example, rows: int) -> "Nest[Batched]":
    if hasattr(like, "get_tensor_spec"):
        like = like.get_tensor_spec()
    if isinstance(like, tf.TensorSpec | tf.RaggedTensorSpec):
        return _zeros(like, [rows, *like.shape])
    if isinstance(like, Mapping):
        return {name: _batch_of(child, rows) for name, child in like.items()}
    if not isinstance(like, tuple | list | tf.TensorShape):
        raise UsageError(f"{like!r} is not a shape. Give one such as (128, 128, 128, 4).")
    if all(length is None or isinstance(length, int) for length in like):
        return _zeros(tf.TensorSpec(like), [rows, *like])
    return tuple(_batch_of(child, rows) for child in like)


def _zeros(spec: tf.TypeSpec, shape: list[int | None]) -> Batched:
    dense = tf.zeros([1 if length is None else length for length in shape], spec.dtype)
    if isinstance(spec, tf.RaggedTensorSpec):
        extra_axes = len(shape) - spec.shape.rank
        return tf.RaggedTensor.from_tensor(dense, ragged_rank=spec.ragged_rank + extra_axes)
    return dense
