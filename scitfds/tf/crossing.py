"""The NumPy core's values as tensors, and back. Neither way copies numbers."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from scitfds.loading.finishing.forms import Apart
from scitfds.support import ragged
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Shape
from scitfds.tf.transforms.base import Batched


def spec_of(like: Values | Apart, rows: int | None = None) -> tf.TypeSpec:
    """`like` is of no examples. `rows` are those of every batch, if that is known."""
    first, *rest = like.shape
    dtype = _tf_type((like.arrays[0] if isinstance(like, Apart) else like).dtype)
    if isinstance(like, Ragged):
        return tf.RaggedTensorSpec([None, *rest], dtype, len(ragged.levels_of(like)))
    return tf.TensorSpec([None if rows is None or first is None else first + rows, *rest], dtype)


def _tf_type(dtype: np.dtype) -> tf.DType:
    return tf.string if dtype.hasobject else tf.as_dtype(dtype)


def as_arrays(values: Values) -> list[np.ndarray]:
    """In the order in which TensorFlow takes a value apart."""
    if isinstance(values, Ragged):
        return [ragged.flat(values), *(level.offsets for level in ragged.levels_of(values))]
    return [values]


def parts_of(specs: object) -> list[tf.TensorSpec]:
    """Of the arrays of a nest of specs."""
    return tf.nest.flatten(specs, expand_composites=True)


def as_tensors(specs: object, parts: Sequence[tf.Tensor]) -> object:
    """A nest like `specs`, from what a Python op made of its arrays."""
    for part, spec in zip(parts, parts_of(specs), strict=True):
        part.set_shape(spec.shape)
    return tf.nest.pack_sequence_as(specs, list(parts), expand_composites=True)


def of_arrays(shape: Shape, ragged_rank: int, arrays: Iterator[np.ndarray]) -> Values:
    """The reverse of `as_arrays`. `shape` is that of the tensor."""
    values: Values = next(arrays)
    offsets = [next(arrays).astype(np.int64, copy=False) for _ in range(ragged_rank)]
    for axis in reversed(range(ragged_rank)):
        values = Ragged(values, offsets[axis], shape[1 + axis : 2 + axis])
    return ragged.folded(values) if isinstance(values, Ragged) else values


def no_examples_of(tensor: Batched) -> Values:
    """It is `Ragged` where the tensor is, or where a length is not known."""
    dtype, shape = np.dtype(tensor.dtype.as_numpy_dtype), tuple(tensor.shape[1:])
    if None in shape:
        return ragged.from_lists([], shape, dtype)
    return np.empty((0, *shape), dtype)


def with_fixed_lengths(values: Batched, shape: Shape) -> Batched:
    """A ragged tensor that knows which axes of one example do not vary."""
    if not isinstance(values, tf.RaggedTensor):
        return values
    spec = tf.RaggedTensorSpec([None, *shape], values.dtype, values.ragged_rank)
    return as_tensors(spec, tf.nest.flatten(values, expand_composites=True))
