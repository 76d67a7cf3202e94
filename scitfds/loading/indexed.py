"""The indexed engine: each step reads exactly its own records, by offset."""

from typing import Any

import numpy as np
import tensorflow as tf

from scitfds.loading.assembly import assemble, with_batch_size
from scitfds.loading.decoding import BatchReader, is_simple
from scitfds.loading.options import Options
from scitfds.loading.order import Schedule
from scitfds.loading.parsing import parse_batch
from scitfds.loading.records import RecordSource
from scitfds.loading.shaping import Shaper
from scitfds.loading.windows import WindowIndex
from scitfds.python_op import python_op


def pipeline(
    source: RecordSource, shaper: Shaper, options: Options, windows: WindowIndex | None = None
) -> Any:
    schedule = Schedule(len(source if windows is None else windows), options)
    span = 1 if windows is None else windows.length
    simple = [leaf for leaf in shaper.leaves if is_simple(leaf)]
    others = [leaf for leaf in shaper.leaves if not is_simple(leaf)]
    lookups = shaper.lookups()
    reader = BatchReader(
        source,
        simple,
        lookups=lookups,
        with_records=bool(others),
        threads=options.num_threads,
        usual_rows=options.batch_size * span,
    )
    dtypes = [tf.string if dtype.hasobject else tf.as_dtype(dtype) for dtype in reader.dtypes]

    def read(step: np.ndarray) -> list[Any]:
        examples, first_turn = schedule.at(int(step))
        return [
            np.int64(first_turn),
            *reader(examples if windows is None else windows.rows(examples)),
        ]

    def make_batch(step: Any) -> Any:
        first_turn, *arrays = python_op(read, [step], [tf.int64, *dtypes])
        first_turn.set_shape(())
        for array, shape in zip(arrays, reader.shapes, strict=True):
            array.set_shape((None, *shape))
        values = {leaf.path: array for leaf, array in zip(simple, arrays, strict=False)}
        if others:
            values |= parse_batch(others, arrays[-1])
        if windows is not None:
            values = {path: _in_windows(value, span) for path, value in values.items()}
        rows = tf.shape(arrays[0])[0] // span
        batch = shaper.finish(values, first_turn, rows, fused=lookups, allow_python=True)
        return with_batch_size(batch, options)

    if schedule.stop_step is None:
        steps = tf.data.Dataset.counter(options.start_step)
    else:
        steps = tf.data.Dataset.range(options.start_step, schedule.stop_step)
    return assemble(steps, make_batch, schedule, source.record_bytes * span)


def _in_windows(value: Any, length: int) -> Any:
    if isinstance(value, tf.RaggedTensor):
        return tf.RaggedTensor.from_uniform_row_length(value, length)
    return tf.reshape(value, [tf.shape(value)[0] // length, length, *value.shape[1:]])
