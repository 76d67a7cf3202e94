"""The indexed engine: the NumPy core's batches as a `tf.data.Dataset`."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from scitfds.loading.assembly import feed_of
from scitfds.loading.finishing.choosing import Nest
from scitfds.loading.finishing.finisher import Entry, Finisher, Reader
from scitfds.loading.finishing.reading import Reading
from scitfds.loading.options import Options
from scitfds.loading.order.schedule import Draw
from scitfds.loading.sources.text import with_strings
from scitfds.loading.splits.base import Split
from scitfds.storage.schema import RECORD
from scitfds.support import nests
from scitfds.tf.calls import Calls
from scitfds.tf.core_steps import CoreSteps
from scitfds.tf.leaves import Leaf
from scitfds.tf.parsing import parse_batch
from scitfds.tf.shaping import Shaper, static_rows
from scitfds.tf.transforms.base import Batched

_RECORDS = "\0records"


def pipeline(split: Split, shaper: Shaper, options: Options) -> tf.data.Dataset:
    """The core makes whole batches, unless a feature or a user's function needs TensorFlow."""
    reading, left = shaper.divided(split)
    if left:  # TensorFlow gets whole records for these, so that they decode as in `tfds.load`
        record = dataclasses.replace(RECORD, path=(_RECORDS,))
        features, kept = [*reading.features, record], [*reading.kept, _RECORDS]
        reading = dataclasses.replace(reading, features=features, kept=kept)
    feed = feed_of(split, reading, split.windows(options.windows), options)
    if left or shaper.needs_tensors(reading):
        finish = functools.partial(_finished, shaper, reading, left)
        return Calls(feed, _unfinished, None).dataset(finish)
    former = Finisher(shaper.request, reading, feed).formed
    return Calls(feed, former, static_rows(options)).dataset(None)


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
            in_windows = _in_windows(value, records.shape[1]) if request.chosen.parts else value
            values[nests.joined(path)] = in_windows
    core = CoreSteps(drawn[:, 0], drawn[:, 1], request.options.seed, request.leading_axes)
    first_turn = tf.reduce_sum(drawn[:1, 2])  # the batch may be empty
    return shaper.finish(values, first_turn, tf.shape(drawn)[0], reading, core)


def _in_windows(value: Batched, length: int) -> Batched:
    if isinstance(value, tf.RaggedTensor):
        return tf.RaggedTensor.from_uniform_row_length(value, length)
    return tf.reshape(value, [tf.shape(value)[0] // length, length, *value.shape[1:]])
