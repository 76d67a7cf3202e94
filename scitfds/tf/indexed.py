"""The indexed engine: the NumPy core's feed as a `tf.data.Dataset`."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from scitfds.loading.feed import Feed
from scitfds.loading.finishing.request import Nest
from scitfds.loading.options import Options
from scitfds.loading.order.windows import WindowIndex
from scitfds.loading.sources.decoding import is_one_span
from scitfds.loading.splits.mixture import Mixture
from scitfds.storage.origins import ORIGINS
from scitfds.storage.records import RecordSource
from scitfds.storage.schema import RECORD
from scitfds.tf.assembly import assemble, with_batch_size
from scitfds.tf.parsing import parse_batch
from scitfds.tf.passes import DatasetPasses
from scitfds.tf.python_op import python_op, traced
from scitfds.tf.shaping import Shaper, feature_of
from scitfds.tf.transforms.base import Batched

_MAX_SLICED_RANK = 8  # TensorFlow's limit


def pipeline(
    records: RecordSource,
    shaper: Shaper,
    options: Options,
    windows: WindowIndex | None = None,
    mixture: Mixture | None = None,
) -> tf.data.Dataset:
    # TensorFlow gets whole records for the rest, so that they decode as in `tfds.load`.
    simple = [leaf for leaf in shaper.leaves if leaf.count and is_one_span(feature_of(leaf))]
    others = [leaf for leaf in shaper.leaves if leaf not in simple]
    features, lookups = [*map(feature_of, simple), *[RECORD] * bool(others)], shaper.lookups()
    feed = Feed(records, features, lookups, windows, options, mixture)
    schedule, passes = feed.schedule, DatasetPasses(feed.schedule, allow_python=True)
    span = () if windows is None else (windows.length,)
    like = list(map(np.asarray, feed.like))
    together = feed.steps_a_call(feed.source.example_bytes * options.batch_size)
    if any(len(span) + array.ndim > _MAX_SLICED_RANK for array in like):
        together = 1

    def read(first: np.ndarray, stop: np.ndarray) -> list[np.ndarray]:
        """For some steps: their first turns, their bounds in the arrays, and the arrays."""
        draw = schedule.draw(steps := range(int(first), min(int(first) + together, int(stop))))
        values = draw.first_turns, draw.bounds, *feed.read(steps, draw.examples)
        return list(map(np.asarray, values))

    def read_op(first: tf.Tensor, stop: tf.Tensor) -> tuple[tf.Tensor, ...]:
        dtypes = [tf.string if x.dtype.hasobject else tf.as_dtype(x.dtype) for x in like]
        tensors = python_op(read, [first, stop], [tf.int64, tf.int64, *dtypes])
        for tensor, shape in zip(
            tensors, [(), (), *(span + x.shape[1:] for x in like)], strict=True
        ):
            tensor.set_shape((None, *shape))
        return tuple(tensors)

    def make_batch(first_turn: tf.Tensor, *arrays: tf.Tensor) -> "Nest[Batched]":
        values = {leaf.path: array for leaf, array in zip(simple, arrays, strict=False)}
        if options.origin:
            values |= {one.path: array for one, array in zip(ORIGINS, arrays[-2:], strict=True)}
        if others:
            parsed = parse_batch(others, tf.reshape(arrays[len(simple)], [-1]))
            values |= {path: _in_windows(v, *span) if span else v for path, v in parsed.items()}
        batch = shaper.finish(values, first_turn, tf.shape(arrays[0])[0], lookups)
        return with_batch_size(batch, options)

    def read_and_make_batch(first: tf.Tensor, stop: tf.Tensor) -> "Nest[Batched]":
        first_turns, _, *arrays = read_op(first, stop)
        return make_batch(first_turns[0], *arrays)

    def calls_of_a_pass(start: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.range(start, stop, together).map(traced(lambda first: (first, stop)))

    calls = passes.steps().flat_map(traced(calls_of_a_pass))
    example_bytes = feed.source.example_bytes
    if together == 1:
        return assemble(calls, read_and_make_batch, schedule, passes, example_bytes, feed.budget)
    results = calls.map(traced(read_op), feed.budget.threads, True).prefetch(1)
    if others or options.transforms or options.dtype or windows:
        steps = results.flat_map(traced(functools.partial(_each_step, lambda *step: step)))
        return assemble(steps, make_batch, schedule, passes, example_bytes, feed.budget)
    # With nothing left to compute, each further stage would only be a cost.
    batches = results.flat_map(traced(functools.partial(_each_step, make_batch)))
    return assemble(batches, None, schedule, passes, example_bytes, feed.budget)


def _each_step(
    then: Callable[..., object], first_turns: tf.Tensor, bounds: tf.Tensor, *arrays: tf.Tensor
) -> tf.data.Dataset:
    def cut(first_turn: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> object:
        return then(first_turn, *(array[start:stop] for array in arrays))

    steps = tf.data.Dataset.from_tensor_slices((first_turns, bounds[:-1], bounds[1:]))
    return steps.map(traced(cut))


def _in_windows(value: Batched, length: int) -> Batched:
    if isinstance(value, tf.RaggedTensor):
        return tf.RaggedTensor.from_uniform_row_length(value, length)
    return tf.reshape(value, [tf.shape(value)[0] // length, length, *value.shape[1:]])
