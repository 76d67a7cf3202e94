"""The core's batches as a `tf.data.Dataset`, several steps to each call of Python."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias, cast

import numpy as np
import tensorflow as tf

from scitfds.loading.feed import Feed
from scitfds.loading.finishing.choosing import Nest
from scitfds.loading.finishing.finisher import Entry, Reader
from scitfds.loading.finishing.forms import Apart
from scitfds.loading.order.schedule import NO_DRAW, Draw
from scitfds.support.ragged import Values
from scitfds.tf import crossing
from scitfds.tf.assembly import assemble, example_bytes
from scitfds.tf.passes import DatasetPasses
from scitfds.tf.python_op import python_op, traced
from scitfds.tf.transforms.base import Batched

# What the core makes of some steps, as one batch.
Former: TypeAlias = "Callable[[Draw, Reader], Nest[Entry]]"
# Steps of different shapes take outputs of their own, and each of those takes time to trace.
_MOST_STEPS_APART = 16
_MOST_OUTPUTS = 256


class Calls:
    """A call stays within an epoch, and a short step has one to itself."""

    def __init__(self, feed: Feed, former: Former, rows: int | None) -> None:
        """`rows` are those of every batch, if that is known."""
        self._feed, self._former, schedule = feed, former, feed.schedule
        blank = former(NO_DRAW, feed.blank)
        self._specs = tf.nest.map_structure(functools.partial(crossing.spec_of, rows=rows), blank)
        self._parts = crossing.parts_of(self._specs)
        self._example_bytes = max(feed.source.example_bytes, example_bytes(self._specs))
        self._are_alike = all(isinstance(entry, np.ndarray) for entry in tf.nest.flatten(blank))
        apart = max(1, min(_MOST_STEPS_APART, _MOST_OUTPUTS // len(self._parts)))
        batch_bytes = self._example_bytes * schedule.options.batch_size
        self._pace = feed.pace(batch_bytes, None if self._are_alike else apart, is_warm=True)
        self._full = schedule.size // schedule.global_batch
        self._per_epoch = -(-self._full // self._pace.steps) + schedule.steps_per_epoch - self._full

    def dataset(self, finish: Callable[..., "Nest[Batched]"] | None) -> tf.data.Dataset:
        schedule, budget = self._feed.schedule, self._feed.budget
        passes = DatasetPasses(schedule, allow_python=True)
        calls, steps = passes.steps().flat_map(traced(self._calls_of_a_pass)), self._pace.steps

        def one_step(call: tf.Tensor, start: tf.Tensor) -> "Nest[Batched]":
            _, *parts = self._apart_op(call, start)
            batch = cast(tuple, crossing.as_tensors(self._specs, parts))
            return finish(*batch) if finish else batch

        if steps == 1:
            return assemble(calls, one_step, schedule, passes, self._example_bytes, budget)
        op, each = (
            (self._stacked_op, self._sliced) if self._are_alike else (self._apart_op, self._chained)
        )
        results = calls.map(traced(op), self._pace.working, deterministic=True)
        batches = results.prefetch(1).flat_map(traced(each))
        # With nothing left to compute, another thread between would only be a cost.
        later = budget if finish or budget.prefetch else budget._replace(prefetch=0)
        return assemble(batches, finish, schedule, passes, self._example_bytes, later)

    def _calls_of_a_pass(self, start: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
        length = self._feed.schedule.steps_per_epoch
        epoch, step = start // length, start % length
        within = tf.where(step < self._full, step // self._pace.steps, self._per_epoch - 1)
        calls = tf.data.Dataset.range(
            epoch * self._per_epoch + within, stop // length * self._per_epoch
        )
        return tf.data.Dataset.zip(calls, tf.data.Dataset.from_tensors(start).repeat())

    def _formed(self, call: int, start: int) -> tuple[list[int], list[Values | Apart]]:
        """The bounds of a call's steps from `start` on, and their entries."""
        (epoch, number), together = divmod(call, self._per_epoch), self._pace.steps
        before, first = (
            epoch * self._feed.schedule.steps_per_epoch,
            min(number * together, self._full),
        )
        stop = min(first + together, self._full) if first < self._full else first + 1
        draw = self._feed.draw(steps := range(max(before + first, start), before + stop))
        read = functools.partial(self._feed.read, steps, draw)
        return draw.bounds, tf.nest.flatten(self._former(draw, read))

    def _stacked_op(self, call: tf.Tensor, start: tf.Tensor) -> object:
        """Each array with a first axis of steps."""

        def stacked(call: np.ndarray, start: np.ndarray) -> list[np.ndarray]:
            bounds, entries = self._formed(int(call), int(start))
            outer = len(bounds) - 1, bounds[1]
            return [
                x[: bounds[-1]].reshape(outer + x.shape[1:])
                for x in cast(list[np.ndarray], entries)
            ]

        arrays = python_op(stacked, [call, start], [part.dtype for part in self._parts])
        for array, part in zip(arrays, self._parts, strict=True):
            array.set_shape([None, *part.shape])
        return tuple(arrays)

    def _sliced(self, *arrays: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_tensor_slices(tf.nest.pack_sequence_as(self._specs, arrays))

    def _apart_op(self, call: tf.Tensor, start: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """How many steps there are, and then the arrays of each."""

        def apart(call: np.ndarray, start: np.ndarray) -> list[np.ndarray]:
            bounds, entries = self._formed(int(call), int(start))
            arrays = [np.array(count := len(bounds) - 1, np.int64)]
            for step, (first, stop) in enumerate(itertools.pairwise(bounds)):
                for entry in entries:
                    arrays += crossing.as_arrays(
                        entry.arrays[step] if isinstance(entry, Apart) else entry[first:stop]
                    )
            return arrays + arrays[-len(self._parts) :] * (self._pace.steps - count)

        dtypes = [part.dtype for part in self._parts] * self._pace.steps
        return tuple(python_op(apart, [call, start], [tf.int64, *dtypes]))

    def _chained(self, count: tf.Tensor, *arrays: tf.Tensor) -> tf.data.Dataset:
        size = len(self._parts)
        each = (arrays[first : first + size] for first in range(0, len(arrays), size))
        steps = [tf.data.Dataset.from_tensors(crossing.as_tensors(self._specs, x)) for x in each]
        return _concatenated(steps).take(tf.ensure_shape(count, ()))


def _concatenated(datasets: Sequence[tf.data.Dataset]) -> tf.data.Dataset:
    if len(datasets) == 1:
        return datasets[0]
    half = len(datasets) // 2
    return _concatenated(datasets[:half]).concatenate(_concatenated(datasets[half:]))
