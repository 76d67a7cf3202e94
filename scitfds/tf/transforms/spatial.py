import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.tf.transforms.base import (
    Batched,
    Columns,
    TensorContext,
    apply,
    for_each,
    fractions,
    type_of,
)
from scitfds.transforms import spatial


@apply.register
def _crop(transform: spatial.RandomCrop, batch: Columns, context: TensorContext) -> Columns:
    name, values, leading = context.name, batch[context.name], context.leading_axes
    shape = list(type_of(values)[1])
    lengths = {leading + k: n for k, n in transform.lengths(name, tuple(shape[leading:])).items()}
    too_small = spatial.TOO_SMALL.format(name=name, shape=transform.shape)
    other, known = context.shared.setdefault("shape", (name, [shape[axis] for axis in lengths]))
    misaligned = spatial.MISALIGNED.format(name=name, other=other)
    for (axis, length), theirs in zip(lengths.items(), known, strict=True):  # type: ignore[call-overload]
        if (size := shape[axis]) is not None and (size < length or theirs not in (None, size)):
            raise UsageError(too_small if size < length else misaligned)
        shape[axis] = length
    sizes = tf.stack([_sizes(values, axis) for axis in lengths], axis=1)
    room = sizes - list(lengths.values()) + 1
    checks = [
        tf.debugging.assert_positive(room, too_small),
        tf.debugging.assert_equal(
            sizes, context.shared.setdefault("sizes", (name, sizes))[1], misaligned
        ),
    ]
    with tf.control_dependencies(checks):
        draws = tf.stack([fractions(context.seeds, f"crop {n}") for n in range(len(lengths))], 1)
        corners = tf.cast(draws * tf.cast(room, tf.float64), tf.int64)
    is_fixed = None not in shape[1:]

    def cut(example: Batched, corner: tf.Tensor) -> Batched:
        spans = [slice(None)] * (len(shape) - 1)
        for place, (axis, length) in enumerate(lengths.items()):
            spans[axis - 1] = slice(corner[place], corner[place] + length)
        piece = example[tuple(spans)]
        if not is_fixed:
            return piece
        dense = piece.to_tensor() if isinstance(piece, tf.RaggedTensor) else piece
        return tf.reshape(dense, shape[1:])

    if isinstance(values, tf.RaggedTensor):
        result = tf.TensorSpec(shape[1:], values.dtype) if is_fixed else _spec_of_one(values)
        return {name: for_each(cut, (values, corners), result)}
    for place, (axis, length) in enumerate(lengths.items()):
        places = corners[:, place : place + 1] + tf.range(length, dtype=tf.int64)
        values = tf.gather(values, places, axis=axis, batch_dims=1)
    return {name: tf.ensure_shape(values, shape)}


@apply.register
def _flip(transform: spatial.RandomFlip, batch: Columns, context: TensorContext) -> Columns:
    values, leading = batch[context.name], context.leading_axes
    shape = type_of(values)[1]
    for place, axis in enumerate(spatial.axes_in(context.name, shape[leading:], transform.axes)):
        values = _flipped(values, leading + axis, fractions(context.seeds, f"mirror {place}") < 0.5)
    return {context.name: values}


def _flipped(values: Batched, axis: int, flips: tf.Tensor) -> Batched:
    if not isinstance(values, tf.RaggedTensor):
        forward = tf.range(tf.shape(values)[axis])
        places = tf.where(flips[:, None], forward[::-1], forward)
        return tf.ensure_shape(tf.gather(values, places, axis=axis, batch_dims=1), values.shape)
    rows = values.value_rowids()
    if axis > 1:
        return values.with_values(_flipped(values.values, axis - 1, tf.gather(flips, rows)))
    forward = tf.range(tf.size(rows, rows.dtype))
    backward = tf.gather(values.row_starts() + values.row_limits() - 1, rows) - forward
    places = tf.where(tf.gather(flips, rows), backward, forward)
    return values.with_values(tf.gather(values.values, places))


def _sizes(values: Batched, axis: int) -> tf.Tensor:
    """Of each example along an axis of the batch."""
    if not isinstance(values, tf.RaggedTensor):
        return tf.fill(tf.shape(values)[:1], tf.shape(values, tf.int64)[axis])
    if axis == 1:
        return tf.cast(values.row_lengths(), tf.int64)
    return tf.reduce_min(values.with_values(_sizes(values.values, axis - 1)), axis=1)


def _spec_of_one(values: tf.RaggedTensor) -> tf.RaggedTensorSpec:
    rank = values.ragged_rank - 1
    shape = [None] * (rank + 1) + list(values.flat_values.shape[1:])
    return tf.RaggedTensorSpec(shape, values.dtype, rank, values.row_splits.dtype)
