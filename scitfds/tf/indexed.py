"""The indexed engine: the NumPy core's batches as a `tf.data.Dataset`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np
import tensorflow as tf

from scitfds.loading.assembly import feed_of
from scitfds.loading.feed import Feed
from scitfds.loading.finishing.finisher import Entry, Finisher, Reader
from scitfds.loading.finishing.forms import Apart
from scitfds.loading.finishing.reading import Reading
from scitfds.loading.finishing.request import Nest
from scitfds.loading.options import Options
from scitfds.loading.order.schedule import NO_DRAW, Draw
from scitfds.loading.sources.base import Read, no_examples
from scitfds.loading.sources.text import with_strings
from scitfds.loading.splits.base import Split
from scitfds.storage.schema import RECORD
from scitfds.support import nests
from scitfds.support.ragged import Values
from scitfds.tf import crossing
from scitfds.tf.assembly import assemble, example_bytes
from scitfds.tf.core_steps import CoreSteps
from scitfds.tf.leaves import Leaf
from scitfds.tf.parsing import parse_batch
from scitfds.tf.passes import DatasetPasses
from scitfds.tf.python_op import python_op, traced
from scitfds.tf.shaping import Shaper, static_rows
from scitfds.tf.transforms.base import Batched

_MAX_SLICED_RANK = 9  # TensorFlow's limit
_RECORDS = "\0records"
# What the core makes of some steps, as one batch.
Former: TypeAlias = "Callable[[Draw, Reader], Nest[Entry]]"


def pipeline(split: Split, shaper: Shaper, options: Options) -> tf.data.Dataset:
    """The core makes whole batches, unless a feature or a user's function needs TensorFlow."""
    reading, left = shaper.divided(split.features)
    if left:  # TensorFlow gets whole records for these, so that they decode as in `tfds.load`
        record = dataclasses.replace(RECORD, path=(_RECORDS,))
        features, kept = [*reading.features, record], [*reading.kept, _RECORDS]
        reading = dataclasses.replace(reading, features=features, kept=kept)
    feed = feed_of(split, reading, split.windows(options.windows), options)
    like = no_examples(feed.source)
    if left or shaper.needs_tensors(reading):
        finish = functools.partial(_finished, shaper, reading, left)
        return _dataset(feed, _unfinished, like, None, finish)
    former = Finisher(shaper.request, reading, like).formed
    return _dataset(feed, former, like, static_rows(options), None)


def _unfinished(draw: Draw, read: Reader) -> "Nest[Entry]":
    """With each example's epoch and ticket, and the first turn of its step."""
    turns = np.resize(np.repeat(draw.first_turns, np.diff(draw.bounds)), len(draw.examples))
    drawn = np.column_stack([draw.example_epochs, draw.tickets, turns])
    return drawn, {name: with_strings(values) for name, values in read(None).items()}


def _finished(
    shaper: Shaper,
    reading: Reading,
    left: Sequence[Leaf],
    drawn: tf.Tensor,
    read: Mapping[str, Batched],
) -> "Nest[Batched]":
    request, values = shaper.request, dict(read)
    if left:
        records = values.pop(_RECORDS)
        for path, value in parse_batch(left, tf.reshape(records, [-1])).items():
            in_windows = _in_windows(value, records.shape[1]) if request.parts else value
            values[nests.joined(path)] = in_windows
    core = CoreSteps(drawn[:, 0], drawn[:, 1], request.options.seed, request.leading_axes)
    first_turn = tf.reduce_sum(drawn[:1, 2])  # the batch may be empty
    return shaper.finish(values, first_turn, tf.shape(drawn)[0], reading, core)


def _in_windows(value: Batched, length: int) -> Batched:
    if isinstance(value, tf.RaggedTensor):
        return tf.RaggedTensor.from_uniform_row_length(value, length)
    return tf.reshape(value, [tf.shape(value)[0] // length, length, *value.shape[1:]])


def _dataset(
    feed: Feed,
    former: Former,
    like: Read,
    rows: int | None,
    finish: Callable[..., "Nest[Batched]"] | None,
) -> tf.data.Dataset:
    schedule, passes = feed.schedule, DatasetPasses(feed.schedule, allow_python=True)
    blank = former(
        NO_DRAW, lambda regions: feed.source.read(NO_DRAW.examples, regions) if regions else like
    )
    specs = tf.nest.map_structure(functools.partial(crossing.spec_of, rows=rows), blank)
    dtypes = [part.dtype for part in crossing.parts_of(specs)]
    nbytes = max(feed.source.example_bytes, example_bytes(specs))
    can_cut = all(
        isinstance(entry, np.ndarray) and entry.ndim <= _MAX_SLICED_RANK
        for entry in tf.nest.flatten(blank)
    )
    together = feed.steps_a_call(nbytes * schedule.options.batch_size) if can_cut else 1

    def make(first: np.ndarray, stop: np.ndarray) -> list[np.ndarray]:
        """The arrays of some steps, and then their bounds."""
        draw = feed.draw(steps := range(int(first), min(int(first) + together, int(stop))))
        formed = former(draw, functools.partial(feed.read, steps, draw.examples))
        entries: list[Values | Apart] = tf.nest.flatten(formed)
        if not draw.bounds[-1]:
            entries = [entry if isinstance(entry, Apart) else entry[:0] for entry in entries]
        arrays = [array for entry in entries for array in crossing.as_arrays(entry)]
        return [*arrays, np.array(draw.bounds)] if together > 1 else arrays

    def one_step(first: tf.Tensor, stop: tf.Tensor) -> "Nest[Batched]":
        batch = cast(tuple, crossing.as_tensors(specs, python_op(make, [first, stop], dtypes)))
        return finish(*batch) if finish else batch

    def some_steps(first: tf.Tensor, stop: tf.Tensor) -> tuple[tf.Tensor, ...]:
        *arrays, bounds = python_op(make, [first, stop], [*dtypes, tf.int64])
        for array, part in zip(arrays, crossing.parts_of(specs), strict=True):
            array.set_shape([None, *part.shape[1:]])
        return tf.ensure_shape(bounds, [None]), *arrays

    def each_step(bounds: tf.Tensor, *arrays: tf.Tensor) -> tf.data.Dataset:
        def cut(start: tf.Tensor, stop: tf.Tensor) -> object:
            return crossing.as_tensors(specs, [array[start:stop] for array in arrays])

        return tf.data.Dataset.from_tensor_slices((bounds[:-1], bounds[1:])).map(traced(cut))

    def calls_of_a_pass(start: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.range(start, stop, together).map(traced(lambda first: (first, stop)))

    calls = passes.steps().flat_map(traced(calls_of_a_pass))
    if together == 1:
        return assemble(calls, one_step, schedule, passes, nbytes, feed.budget)
    working, _ = feed.budget.in_flight(nbytes * schedule.options.batch_size * together)
    results = calls.map(traced(some_steps), working, True).prefetch(1)
    return assemble(
        results.flat_map(traced(each_step)), finish, schedule, passes, nbytes, feed.budget
    )
