import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from scitfds.tf.transforms.base import (
    Batched,
    Columns,
    TensorContext,
    apply,
    for_each,
    fractions,
    stream,
    type_of,
)
from scitfds.transforms import points


@apply.register
def _subsample(
    transform: points.SubsamplePoints, batch: Columns, context: TensorContext
) -> Columns:
    cloud, count = context.name, transform.count

    def choose(length: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        check = tf.debugging.assert_positive(length, points.NO_POINTS.format(cloud=cloud))
        with tf.control_dependencies([check]):
            order = tf.random.experimental.stateless_shuffle(tf.range(length), seed)
        return tf.gather(order, tf.range(count) % length)

    points.check_cloud(cloud, *type_of(batch[cloud]), ())
    lengths, seeds = _lengths(batch[cloud]), stream(context.seeds, "subsample")
    chosen = for_each(choose, (lengths, seeds), tf.TensorSpec([count], tf.int32))
    places = chosen + tf.cumsum(lengths, exclusive=True)[:, None]
    kept = {}
    for name in transform.names(cloud, {name: type_of(one)[1] for name, one in batch.items()}):
        values, unequal = batch[name], points.UNEQUAL.format(name=name, cloud=cloud)
        ragged = isinstance(values, tf.RaggedTensor)
        end_to_end = values.values if ragged else tf.reshape(values, [-1, *values.shape[2:]])
        check = tf.debugging.assert_equal(_lengths(values), lengths, unequal)
        with tf.control_dependencies([check]):
            kept[name] = tf.gather(end_to_end, places)
    return kept


@apply.register
def _rotate(transform: points.RotatePoints, batch: Columns, context: TensorContext) -> Columns:
    angles = 2 * math.pi * fractions(context.seeds, "rotate")[:, None, None]
    along, across, cross = transform.matrices()
    turns = along + tf.cos(angles) * across + tf.sin(angles) * cross

    def turned(xyz: Batched) -> Batched:
        matrices = tf.cast(turns, xyz.dtype)
        if not isinstance(xyz, tf.RaggedTensor):
            return xyz @ matrices
        each = tf.gather(matrices, xyz.value_rowids())
        return xyz.with_values(tf.reduce_sum(xyz.values[:, :, None] * each, axis=1))

    changed: dict[str, Batched] = {}
    for name, columns in transform.targets(context.name, batch):
        changed[name] = _moved({**batch, **changed}, name, columns, turned)
    return changed


@apply.register
def _jitter(transform: points.JitterPoints, batch: Columns, context: TensorContext) -> Columns:
    def draw(length: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        noise = tf.random.stateless_normal([3 * length], seed, stddev=transform.sigma)
        return tf.clip_by_value(noise, -transform.clip, transform.clip)

    def jittered(xyz: Batched) -> Batched:
        each = _lengths(xyz), stream(context.seeds, "jitter")
        noise = for_each(draw, each, tf.RaggedTensorSpec([None], tf.float32, 0)).values
        ragged = isinstance(xyz, tf.RaggedTensor)
        values = xyz.values if ragged else xyz
        values += tf.reshape(tf.cast(noise, xyz.dtype), tf.shape(values))
        return xyz.with_values(values) if ragged else values

    return {context.name: _moved(batch, context.name, transform.columns, jittered)}


def _lengths(values: Batched) -> tf.Tensor:
    if isinstance(values, tf.RaggedTensor):
        return tf.cast(values.row_lengths(), tf.int32)
    return tf.fill(tf.shape(values)[:1], tf.shape(values)[1])


def _moved(
    batch: Columns, name: str, columns: Sequence[int], move: Callable[[Batched], Batched]
) -> Batched:
    """A cloud with three columns replaced by `move` of them, and the others bit for bit."""
    cloud = batch[name]
    points.check_cloud(name, *type_of(cloud), columns)
    width, first = cloud.shape[2], columns[0]
    cloud = cloud if cloud.dtype == tf.float64 else tf.cast(cloud, tf.float32)
    ragged = isinstance(cloud, tf.RaggedTensor)
    flat = cloud.values if ragged else cloud

    def moved(xyz: tf.Tensor) -> tf.Tensor:
        return move(cloud.with_values(xyz)).values if ragged else move(xyz)

    if tuple(columns) == (first, first + 1, first + 2):  # slices are much faster than gathers
        before, xyz, after = tf.split(flat, [first, 3, width - first - 3], axis=-1)
        result = tf.concat([before, moved(xyz), after], axis=-1)
    else:
        both = tf.concat([flat, moved(tf.gather(flat, list(columns), axis=-1))], axis=-1)
        places = [width + columns.index(c) if c in columns else c for c in range(width)]
        result = tf.gather(both, places, axis=-1)
    result = tf.ensure_shape(result, flat.shape)
    return cloud.with_values(result) if ragged else result
