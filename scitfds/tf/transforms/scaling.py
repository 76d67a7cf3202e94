import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.tf.transforms.base import Batched, Columns, TensorContext, apply, type_of
from scitfds.transforms import scaling
from scitfds.transforms.missing import Masked
from scitfds.transforms.standardizing import Standardize


@apply.register
def _log1p(_: scaling.Log1p, batch: Columns, context: TensorContext) -> Columns:
    stored = type_of(batch[context.name])[0]
    working = scaling.working_type(context.name, stored)

    def log1p(values: tf.Tensor) -> tf.Tensor:
        if scaling.is_small_integer(stored):  # the fused table, so that both engines agree
            table = scaling.log_table(stored, context.dtype)
            return tf.gather(table, tf.cast(values, tf.int32) & (len(table) - 1))
        return tf.cast(tf.math.log1p(tf.cast(values, working)), context.dtype)

    return {context.name: tf.ragged.map_flat_values(log1p, batch[context.name])}


@apply.register
def _mean_normalize(_: scaling.MeanNormalize, batch: Columns, context: TensorContext) -> Columns:
    values = batch[context.name]
    working = scaling.working_type(context.name, type_of(values)[0])
    axes = list(range(1, values.shape.rank))
    wide = tf.cast(values, tf.float64)
    known = tf.math.is_finite(wide)
    total = tf.reduce_sum(tf.where(known, wide, tf.zeros_like(wide)), axes)
    mean = tf.math.divide_no_nan(total, tf.reduce_sum(tf.cast(known, tf.float64), axes))
    mean = tf.reshape(tf.where(mean == 0, tf.ones_like(mean), mean), [-1] + [1] * len(axes))
    return {context.name: tf.cast(tf.cast(values, working) / tf.cast(mean, working), context.dtype)}


@apply.register
def _standardize(transform: Standardize, batch: Columns, context: TensorContext) -> Columns:
    stored, shape = type_of(batch[context.name])
    centre, scale, rest = transform.terms(context.name, stored, shape[context.leading_axes :])

    def scaled(values: tf.Tensor) -> tf.Tensor:
        wide = tf.cast(values, centre.dtype)
        exact = (wide - centre) * scale + rest
        if not math.isnan(transform.missing):
            exact = tf.where(tf.math.is_finite(wide), exact, centre.dtype.type(transform.missing))
        return tf.cast(tf.cast(exact, tf.float32), context.dtype)

    return {context.name: tf.ragged.map_flat_values(scaled, batch[context.name])}


@apply.register
def _masked(transform: Masked, batch: Columns, context: TensorContext) -> Columns:
    name = transform.feature or context.name
    values = masked(name, batch[name], transform.fills)
    return apply(transform.transform, {**batch, name: values}, context)


def masked(name: str, given: Batched, fills: Sequence[float]) -> Batched:
    stored = type_of(given)[0]
    if stored.kind not in "biuf":
        return given
    if stored.kind == "b" or (stored.kind != "f" and min(fills) < np.iinfo(stored).min):
        raise UsageError(
            f"'{name}' is optional, and TFDS gives an absent {stored} as a number that may "
            "be a real one too. Scale it in scitfds.batches, which can tell them apart."
        )
    working = np.result_type(stored, np.float32)

    def with_nan(values: tf.Tensor) -> tf.Tensor:
        floats = tf.cast(values, working)
        known = tf.math.is_finite(floats)
        with np.errstate(over="ignore"):
            for fill in np.array(fills).astype(working):
                known &= floats != fill
        return tf.where(known, floats, working.type(np.nan))

    return tf.ragged.map_flat_values(with_nan, given)
