"""Padding, flat values and stacks in TensorFlow ops, as `loading/finishing/` has them in NumPy."""

import math
from collections.abc import Mapping
from typing import cast

import numpy as np
import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.loading.finishing.pad import Pad, check_flattens, too_long
from scitfds.loading.sources import stacking
from scitfds.tf.transforms.base import Batched, type_of
from scitfds.tf.transforms.scaling import masked


def checked(value: tf.Tensor, holds: tf.Tensor, message: "str | tf.Tensor") -> tf.Tensor:
    with tf.control_dependencies([tf.Assert(tf.reduce_all(holds), [message])]):
        return tf.identity(value)


def padded(name: str, values: tf.RaggedTensor, pad: Pad, rows: int | None) -> list[tf.Tensor]:
    """With the mask, which costs nothing unless it is used."""
    dtype, (_, *shape) = type_of(values)
    widths, items = pad.widths(name, tuple(shape)), values.flat_values
    for axis, width in enumerate(widths):
        if width is not None and shape[axis] is None and not pad.truncate:
            longest = values.bounding_shape(axis + 1)
            before, after = too_long(name, "\0", width).split("\0")
            message = tf.strings.join([before, tf.strings.as_string(longest), after])
            items = checked(items, longest <= width, message)
    filler = tf.constant(pad.filler(name, dtype), values.dtype)
    real = tf.ones(tf.shape(items)[: 1 + len(widths) - values.ragged_rank], tf.bool)
    shapes = [*widths, *shape[len(widths) :]], widths
    return [
        tf.ensure_shape(values.with_flat_values(x).to_tensor(gap, shape=[None, *own]), [rows, *own])
        for x, gap, own in zip((items, real), (filler, False), shapes, strict=True)
    ]


def flattened(name: str, values: tf.RaggedTensor, rows: int | None) -> list[tf.Tensor]:
    shape = type_of(values)[1][1:]
    axis = shape.index(None) if None in shape else 0
    check_flattens(name, shape, axis)
    items, offsets = values.values, tf.cast(values.row_splits, tf.int64)
    if axis:
        items, offsets = _joined(name, values, cast(tuple[int, ...], shape[:axis]))
    return [items, tf.ensure_shape(offsets, [rows and rows + 1])]


def _joined(name: str, values: tf.RaggedTensor, before: tuple[int, ...]) -> list[tf.Tensor]:
    """Along the axis that follows the axes `before`, with the offsets there."""
    lines, splits = math.prod(before), tf.cast(values.nested_row_splits[len(before)], tf.int64)
    lengths = tf.reshape(splits[1:] - splits[:-1], [-1, lines])
    uneven = f"The parts of an example of '{name}' differ in length. Pad it instead of flat=True."
    lengths = checked(lengths[:, 0], lengths == lengths[:, :1], uneven)
    starts = tf.transpose(tf.reshape(splits[:-1], [-1, lines])) - tf.cumsum(lengths, exclusive=True)
    places = tf.repeat(starts, lengths, axis=1) + tf.range(total := tf.reduce_sum(lengths))
    items = tf.gather(values.flat_values, tf.reshape(places, [*before, total]))
    return [items, tf.pad(tf.cumsum(lengths), [[1, 0]])]


def stacked(stack: stacking.Stack, batch: Mapping[str, Batched]) -> Batched:
    members = {
        name: masked(name, batch[name], stack.fills[name]) if name in stack.fills else batch[name]
        for name in stack.members
    }
    common = stack.common_type(
        (t, shape[1:]) for t, shape in (type_of(members[n]) for n in stack.members)
    )
    first, columns = members[stack.members[0]], []
    for name in stack.members:
        items, *offsets = tf.nest.flatten(members[name], expand_composites=True)
        uneven = stacking.UNEVEN.format(one=stack.members[0], other=name)
        if len(offsets) != getattr(first, "ragged_rank", 0):
            raise UsageError(uneven)
        for ours, theirs in zip(offsets, getattr(first, "nested_row_splits", ()), strict=True):
            ours = checked(ours, tf.size(ours) == tf.size(theirs), uneven)
            items = checked(items, ours == theirs, uneven)
        column = tf.cast(items, common)
        if stacking.may_round(np.dtype(items.dtype.as_numpy_dtype), common):
            is_exact = tf.abs(column) < stacking.EXACT_BELOW
            column = checked(column, is_exact, stacking.INEXACT.format(member=name))
        columns.append(column)
    joined = tf.stack(columns, axis=-1)
    return first.with_flat_values(joined) if isinstance(first, tf.RaggedTensor) else joined
