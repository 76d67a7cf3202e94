"""Which steps each pass over a `tf.data.Dataset` takes, and how many it claims to have."""

import sys
import traceback

import numpy as np
import tensorflow as tf

from scitfds.loading.order.schedule import NO_END, Schedule
from scitfds.support.garbage import without_collections
from scitfds.tf.loaded import Loaded
from scitfds.tf.python_op import python_op, traced

# How far a pass without end has come is a matter of timing, so the next starts out of its reach.
_EPOCHS_WITHOUT_END = 1 << 20
# A graph knows the numbers of so many passes. Later ones draw theirs.
_NUMBERED_PASSES = 1 << 12
_DRAWN_PASSES = 1 << 20
# In these Keras reads one batch for its shapes, and then starts again.
_KERAS_LOOKS = ("_symbolic_build", "_maybe_symbolic_build")


class DatasetPasses:
    """A pass counts once its first batch is asked for: Keras makes iterators that it never uses."""

    def __init__(self, schedule: Schedule, allow_python: bool) -> None:
        self._schedule, self._allow_python = schedule, allow_python
        self._moves_on = schedule.options.reshuffle_each_iteration
        self._start, epochs = schedule.options.start_step, schedule.options.epochs
        self._length = schedule.stop_step or _EPOCHS_WITHOUT_END * schedule.steps_per_epoch
        # A run that asked for all its epochs at once, and is resumed after them, has none left.
        is_over = (epochs or 1) > 1 and self._start >= self._length
        self._before = self._start // self._length - is_over if self._moves_on else 0
        self._is_cut = self._moves_on and epochs is not None and self._size(0) < self._length
        self._begun, self._latest, self._is_a_look = 0, 0, False

    def _size(self, number: int) -> int:
        return max(0, min(self._length, (self._before + number + 1) * self._length - self._start))

    def steps(self) -> tf.data.Dataset:
        """One element: this pass's first step, and the step that it stops before."""

        def of_pass(number: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            start = (self._before + number) * self._length
            length = self._length if self._schedule.stop_step else NO_END
            return tf.maximum(start, self._start), start + length

        if not self._moves_on:
            return tf.data.Dataset.range(1).map(traced(of_pass))
        if not self._allow_python:
            return _numbers_in_a_graph().map(traced(of_pass))
        begin = traced(lambda _: of_pass(tf.reshape(python_op(self._begin, [], [tf.int64])[0], ())))
        return tf.data.Dataset.range(1).map(begin)

    def counted(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Keras takes the length of the first pass for that of all, unless it is told another."""
        if self._schedule.stop_step is None:
            return _of_length(batches, tf.data.INFINITE_CARDINALITY)
        if not self._is_cut:
            return _of_length(batches, self._size(0))
        zero = self._second = tf.data.Dataset.range(1)  # kept, or its Python op would be freed
        if self._allow_python:
            go_on = traced(lambda _: tf.reshape(python_op(self._go_on, [], [tf.int64])[0], ()))
            self._second = zero.map(go_on)
        # This choice ends with the batches, but has no end as far as tf.data can tell.
        rest = tf.data.Dataset.from_tensor_slices(np.zeros(1024, np.int64)).repeat()
        choices = zero.concatenate(self._second).concatenate(rest)
        endless = _of_length(batches.take(0), tf.data.INFINITE_CARDINALITY)
        chosen = tf.data.Dataset.choose_from_datasets([batches, endless], choices)
        return chosen.take(self._schedule.stop_step)

    def sized(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """With a `len()` that is that of the latest pass, or else of the first."""
        return Loaded(dataset, (lambda: self._size(self._latest)) if self._is_cut else None)

    def _begin(self) -> list[np.ndarray]:
        number = self._latest = self._begun
        self._is_a_look = _keras_is_looking()
        # What is left of a resumed pass stays due after a look at its first batch.
        if not self._is_a_look and (number or not (self._is_cut and self._size(0))):
            self._begun += 1
        return [np.array(number, np.int64)]

    def _go_on(self) -> list[np.ndarray]:
        if not self._is_a_look:
            self._begun = max(self._begun, 1)
        return [np.array(0, np.int64)]


def _of_length(dataset: tf.data.Dataset, length: int) -> tf.data.Dataset:
    return dataset.apply(tf.data.experimental.assert_cardinality(length))


def keras_would_look() -> bool:
    """It does under a strategy, and with JAX or PyTorch as its backend."""
    keras = sys.modules.get("keras")
    return tf.distribute.has_strategy() or bool(keras and keras.backend.backend() != "tensorflow")


def _keras_is_looking() -> bool:
    """The thread that wants the batch is waiting for it now, whatever stages lie between."""
    # Python 3.11 crashes if a collection lets a thread run on while its frames are being listed.
    with without_collections():
        tops = sys._current_frames().values()
        frames = [frame for top in tops for frame, _ in traceback.walk_stack(top)]
    looks = (frame for frame in frames if frame.f_code.co_name in _KERAS_LOOKS)
    return any(frame.f_globals["__name__"].startswith("keras.") for frame in looks)


def _numbers_in_a_graph() -> tf.data.Dataset:
    """0 in the first pass, 1 in the second, and so on.

    A graph has no counter that can be serialised. But random numbers that are drawn anew for each
    pass follow from their seed, so a pass finds its own in the list of those to come.
    """

    def draws() -> tf.data.Dataset:
        return tf.data.Dataset.random(1, rerandomize_each_iteration=True).take(2).batch(2)

    to_come, own = draws().repeat().batch(_NUMBERED_PASSES).take(1).get_single_element(), draws()

    def number(draw: tf.Tensor) -> tf.Tensor:
        places = tf.where(tf.reduce_all(to_come == draw, axis=1))[:, 0]
        return tf.concat([places, [_NUMBERED_PASSES + draw[0] % _DRAWN_PASSES]], 0)[0]

    # Inside `flat_map`, an iterator that is never used draws nothing.
    return tf.data.Dataset.range(1).flat_map(traced(lambda _: own)).map(traced(number))
