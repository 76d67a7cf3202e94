"""The indexed engine: each step reads exactly its own records, by offset."""

from typing import Any

import numpy as np
import tensorflow as tf

from scitfds.loading.decoding import BatchReader, is_simple
from scitfds.loading.options import Options
from scitfds.loading.order import Schedule
from scitfds.loading.records import RecordSource
from scitfds.loading.windows import WindowIndex
from scitfds.tf.assembly import assemble, traced, with_batch_size
from scitfds.tf.parsing import parse_batch
from scitfds.tf.python_op import python_op
from scitfds.tf.shaping import Shaper

# Each call into Python waits for the GIL several times, so small batches share one.
_CALL_BYTES = 4 << 20
_MAX_STEPS_A_CALL = 32
_MAX_SLICED_RANK = 8  # TensorFlow's limit


def pipeline(
    source: RecordSource, shaper: Shaper, options: Options, windows: WindowIndex | None = None
) -> Any:
    schedule = Schedule(len(source if windows is None else windows), options)
    span = 1 if windows is None else windows.length
    simple = [leaf for leaf in shaper.leaves if is_simple(leaf)]
    others = [leaf for leaf in shaper.leaves if not is_simple(leaf)]
    lookups = shaper.lookups()
    reader = BatchReader(
        source, simple, lookups=lookups, with_records=bool(others), threads=options.num_threads
    )
    affordable = min(_CALL_BYTES, options.memory_budget // (8 * options.num_threads))
    batch_bytes = options.batch_size * span * reader.row_bytes
    together = max(1, min(_MAX_STEPS_A_CALL, affordable // batch_bytes))
    if any(len(shape) >= _MAX_SLICED_RANK for shape in reader.shapes):
        together = 1

    def read(first_step: np.ndarray) -> list[Any]:
        """For some steps: their first turns, their bounds in the arrays, and the arrays."""
        stop = int(first_step) + together
        steps = range(int(first_step), min(stop, schedule.stop_step or stop))
        shares, first_turns = zip(*map(schedule.at, steps), strict=True)
        examples = np.concatenate(shares)
        full = len(examples) == together * options.batch_size
        arrays = reader(examples if windows is None else windows.rows(examples), recycle=full)
        return [np.array(first_turns), np.cumsum([0, *map(len, shares)]) * span, *arrays]

    def read_op(first_step: Any) -> tuple[Any, ...]:
        dtypes = [tf.string if dtype.hasobject else tf.as_dtype(dtype) for dtype in reader.dtypes]
        tensors = python_op(read, [first_step], [tf.int64, tf.int64, *dtypes])
        for tensor, shape in zip(tensors, [(), (), *reader.shapes], strict=True):
            tensor.set_shape((None, *shape))
        return tuple(tensors)

    def make_batch(first_turn: Any, *arrays: Any) -> Any:
        values = {leaf.path: array for leaf, array in zip(simple, arrays, strict=False)}
        if others:
            values |= parse_batch(others, arrays[-1])
        if windows is not None:
            values = {path: _in_windows(value, span) for path, value in values.items()}
        rows = tf.shape(arrays[0])[0] // span
        batch = shaper.finish(values, first_turn, rows, fused=lookups, allow_python=True)
        return with_batch_size(batch, options)

    def read_and_make_batch(step: Any) -> Any:
        first_turns, _, *arrays = read_op(step)
        return make_batch(first_turns[0], *arrays)

    if schedule.stop_step is None:
        calls = tf.data.Dataset.counter(options.start_step, together)
    else:
        calls = tf.data.Dataset.range(options.start_step, schedule.stop_step, together)
    if together == 1:
        return assemble(calls, read_and_make_batch, schedule, source.record_bytes * span)
    steps = calls.map(traced(read_op), options.num_threads, True).flat_map(traced(_each_step))
    busy = bool(others or options.transforms)
    return assemble(steps, make_batch, schedule, source.record_bytes * span, parallel=busy)


def _each_step(first_turns: Any, bounds: Any, *arrays: Any) -> Any:
    def cut(first_turn: Any, start: Any, stop: Any) -> tuple[Any, ...]:
        return first_turn, *(array[start:stop] for array in arrays)

    steps = tf.data.Dataset.from_tensor_slices((first_turns, bounds[:-1], bounds[1:]))
    return steps.map(traced(cut))


def _in_windows(value: Any, length: int) -> Any:
    if isinstance(value, tf.RaggedTensor):
        return tf.RaggedTensor.from_uniform_row_length(value, length)
    return tf.reshape(value, [tf.shape(value)[0] // length, length, *value.shape[1:]])
