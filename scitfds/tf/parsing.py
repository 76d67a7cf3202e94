"""A batch of serialized records to tensors, in TensorFlow ops alone."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.support import nests
from scitfds.tf.crossing import with_fixed_lengths
from scitfds.tf.leaves import Leaf
from scitfds.tf.transforms.base import Batched

_LIST_TYPES = {"ints": tf.int64, "floats": tf.float32}


def parse_batch(leaves: Sequence[Leaf], records: tf.Tensor) -> dict[nests.KeyPath, Batched]:
    """Features of fixed shape come out dense, and the others ragged."""
    together = [leaf for leaf in leaves if parses_by_batch(leaf)]
    specs = {leaf.name: _spec(leaf) for leaf in together}
    parsed = tf.io.parse_example(records, specs) if specs else {}
    rows = tf.shape(records)[0]
    values = {leaf.path: _decoded(leaf, parsed[leaf.name], rows) for leaf in together}
    for leaf in leaves:
        if not parses_by_batch(leaf):
            values |= _parse_one_by_one(leaf, records)
    return values


def parses_by_batch(leaf: Leaf) -> bool:
    return leaf.storage is not None and None not in leaf.shape[1:] and 0 not in leaf.shape


def _spec(leaf: Leaf) -> "tf.io.FixedLenFeature | tf.io.RaggedFeature":
    if leaf.storage in ("bytes", "zlib"):
        return tf.io.FixedLenFeature((), tf.string)
    dtype = _LIST_TYPES.get(str(leaf.storage), tf.string)
    return tf.io.FixedLenFeature(leaf.shape, dtype) if leaf.count else tf.io.RaggedFeature(dtype)


def _decoded(leaf: Leaf, parsed: Batched, rows: tf.Tensor) -> Batched:
    dtype = leaf.feature.tf_dtype
    raw = leaf.storage in ("bytes", "zlib")
    if leaf.storage == "zlib":
        parsed = tf.io.decode_compressed(parsed, "ZLIB")
    if leaf.count:
        dense = _from_bytes(parsed, dtype) if raw else tf.cast(parsed, dtype)
        return tf.reshape(dense, [rows, *leaf.shape])
    if raw:
        flat = _from_bytes(tf.strings.reduce_join(parsed), dtype)
        counts = tf.cast(tf.strings.length(parsed), tf.int64) // leaf.dtype.itemsize
    else:
        flat, counts = tf.cast(parsed.values, dtype), tf.cast(parsed.row_lengths(), tf.int64)
    inner = leaf.shape[1:]
    flat, lengths = tf.reshape(flat, [-1, *inner]), counts // math.prod(inner)
    return tf.RaggedTensor.from_row_lengths(flat, lengths, validate=False)


def _from_bytes(raw: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    # decode_raw lacks the wide unsigned types.
    signed = {tf.uint32: tf.int32, tf.uint64: tf.int64}.get(dtype)
    return (
        tf.bitcast(tf.io.decode_raw(raw, signed), dtype) if signed else tf.io.decode_raw(raw, dtype)
    )


def _parse_one_by_one(leaf: Leaf, records: tf.Tensor) -> dict[nests.KeyPath, Batched]:
    """Leaves each example to the feature's own decoder, and stacks the results."""

    def stock(record: tf.Tensor) -> nests.Tree[Batched]:
        return leaf.alone.deserialize_example(record)

    traced = tf.function(stock, autograph=False).get_concrete_function(tf.TensorSpec((), tf.string))
    specs = tf.nest.map_structure(tf.type_spec_from_value, traced.structured_outputs)
    if not all(isinstance(s, tf.TensorSpec | tf.RaggedTensorSpec) for s in tf.nest.flatten(specs)):
        raise UsageError(
            f"Feature '{leaf.name}' is a {type(leaf.feature).__name__}, which has no batched form. "
            "Leave it out with features=[...]."
        )
    stackable = tf.nest.map_structure(_stackable_spec, specs)

    def decode(record: tf.Tensor) -> nests.Tree[Batched]:
        return tf.nest.map_structure(_as_spec, traced(record), stackable)

    def some() -> nests.Tree[Batched]:
        return tf.map_fn(decode, records, fn_output_signature=stackable)

    def none() -> nests.Tree[Batched]:
        return tf.nest.map_structure(_empty_batch, stackable)

    batch = tf.cond(tf.size(records) > 0, some, none)
    shapes = {path: tuple(spec.shape) for path, spec in nests.flatten(specs).items()}
    return {path: with_fixed_lengths(x, shapes[path]) for path, x in nests.flatten(batch).items()}


def _stackable_spec(spec: tf.TypeSpec) -> tf.TypeSpec:
    if isinstance(spec, tf.RaggedTensorSpec) or spec.shape.is_fully_defined():
        return spec
    last_free = max(axis for axis, length in enumerate(spec.shape) if length is None)
    shape = [None] * (last_free + 1) + spec.shape.as_list()[last_free + 1 :]
    return tf.RaggedTensorSpec(shape, spec.dtype, ragged_rank=last_free)


def _as_spec(value: Batched, spec: tf.TypeSpec) -> Batched:
    if isinstance(value, tf.RaggedTensor) or not getattr(spec, "ragged_rank", 0):
        return value
    lengths = tf.shape(value, tf.int64)
    outer = spec.ragged_rank + 1
    ragged = tf.reshape(value, [tf.reduce_prod(lengths[:outer]), *spec.shape[outer:]])
    for axis in reversed(range(1, outer)):
        splits = tf.range(tf.reduce_prod(lengths[:axis]) + 1) * lengths[axis]
        ragged = tf.RaggedTensor.from_row_splits(ragged, splits, validate=False)
    return ragged


def _empty_batch(spec: tf.TypeSpec) -> Batched:
    if isinstance(spec, tf.TensorSpec):
        return tf.zeros([0, *spec.shape], spec.dtype)
    levels = spec.ragged_rank + 1
    flat = tf.zeros([0, *(length or 0 for length in spec.shape[levels:])], spec.dtype)
    splits = [np.zeros(1, np.int64)] * levels
    return tf.RaggedTensor.from_nested_row_splits(flat, splits, validate=False)
