"""What every transform in TensorFlow ops needs: its context, loops, and stateless draws."""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from scitfds.support.types import Shape
from scitfds.transforms.base import Transform, UserFunction

Batched: TypeAlias = "tf.Tensor | tf.RaggedTensor"
Columns: TypeAlias = Mapping[str, Batched]


@dataclasses.dataclass(frozen=True)
class TensorContext:
    """
    Attributes:
        name: The feature that the transform was given for.
        seeds: int64 of shape (rows, 2): a stateless seed for each example. They follow from the
            seed, the epoch and the example's turn in it, however many workers there are.
        dtype: The float type to produce.
        leading_axes: Before those of one example: the batch's, and a window's.
        shared: Between the features that were given the transform together.
    """

    name: str
    seeds: tf.Tensor
    dtype: np.dtype
    leading_axes: int = 1
    shared: dict[str, tuple[str, object]] = dataclasses.field(default_factory=dict)


@functools.singledispatch
def apply(transform: Transform, batch: Columns, context: TensorContext) -> Columns:
    """Returns the features that the transform changes."""
    raise TypeError(f"{transform!r} has no version in TensorFlow")


@apply.register
def _function(transform: UserFunction, batch: Columns, context: TensorContext) -> Columns:
    # The spare row is because the batch may be empty.
    extra = {"seed": tf.pad(context.seeds, [[0, 1], [0, 0]])[0]} if transform.takes_seed else {}
    try:
        return {context.name: transform.function(batch[context.name], **extra)}
    except Exception as error:
        advice = (
            "It gets a batch as a tensor, so use TensorFlow ops, or wrap it in tf.numpy_function."
        )
        raise transform.failure(context.name, error, advice) from error


def type_of(values: Batched) -> tuple[np.dtype, Shape]:
    return np.dtype(values.dtype.as_numpy_dtype), tuple(values.shape) if values.shape.rank else ()


def for_each(
    function: Callable[..., Batched], columns: tuple[Batched, ...], result: tf.TypeSpec
) -> Batched:
    """Stacks `function` of each row of the `columns`. `result` is the spec of one."""
    one = tf.autograph.experimental.do_not_convert(lambda row: function(*row))
    # Whole batches already run side by side.
    return tf.map_fn(one, columns, fn_output_signature=result, parallel_iterations=1)


def seeds_from(seed: int, first: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    turns = first + tf.range(tf.cast(rows, tf.int64))
    return tf.stack([tf.zeros_like(turns) + tf.cast(seed, tf.int64), turns], axis=1)


def stream(seeds: tf.Tensor, purpose: str) -> tf.Tensor:
    """Seeds for one purpose. Stateless ops that share a seed give related numbers."""
    salt = tf.constant([zlib.crc32(purpose.encode()) << 31, 0], tf.int64)
    return tf.bitwise.bitwise_xor(seeds, salt)


def fractions(seeds: tf.Tensor, purpose: str) -> tf.Tensor:
    """A uniform float64 in [0, 1) for each seed, without a loop."""
    # The spare row is because an empty batch has no fingerprint.
    hashes = tf.fingerprint(tf.pad(stream(seeds, purpose), [[0, 1], [0, 0]]))[:-1]
    return tf.cast(tf.bitcast(hashes[:, :4], tf.uint32), tf.float64) / 2**32
