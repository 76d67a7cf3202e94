"""The graph engine: interleave, batch, parse, prefetch, with no Python in the pipeline.

It can be serialised and can read remote paths. docs/loading.md lists what it gives up for that.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.loading.options import Options
from scitfds.loading.order import Schedule
from scitfds.tf.assembly import assemble, traced, with_batch_size
from scitfds.tf.parsing import parse_batch
from scitfds.tf.shaping import Shaper

_OPEN_FILES = 16
_FILE_BUFFER_BYTES = 256 << 10
_MAX_SHUFFLE_RECORDS = 1 << 20


@dataclasses.dataclass(frozen=True)
class FileRange:
    path: str
    skip: int
    take: int
    compression: str = ""
    alone: bool = False  # taken to hold one record without looking, so more are an error


def is_needed() -> bool:
    """Whether the input will run on other machines than this Python process."""
    strategy = tf.distribute.get_strategy()
    remote = (tf.distribute.TPUStrategy, tf.distribute.experimental.ParameterServerStrategy)
    return isinstance(strategy, remote) or bool(tf.config.list_logical_devices("TPU"))


def pipeline(
    files: Sequence[FileRange], record_bytes: int, shaper: Shaper, options: Options
) -> Any:
    if options.windows:
        raise UsageError("Windows need random access: use local files and engine='indexed'.")
    schedule = Schedule(sum(file.take for file in files), options)
    steps = schedule.steps_per_epoch
    last = schedule.share(steps - 1, options.rank)

    def epoch_batches(epoch: Any) -> Any:
        if options.shuffle:
            batches = _shuffled_batches(files, record_bytes, schedule, epoch)
        else:
            batches = _records(files).batch(schedule.global_batch)
        return batches.take(steps).enumerate().map(traced(lambda n, batch: own(epoch, n, batch)))

    def own(epoch: Any, step: Any, records: Any) -> tuple[Any, Any]:
        is_last = step == steps - 1
        first = step * schedule.global_batch
        start = tf.where(is_last, last.start - first, options.rank * options.batch_size)
        if not options.shuffle:  # every worker reads the whole step, and keeps its share
            records = records[start:][: tf.where(is_last, len(last), options.batch_size)]
        return records, epoch * schedule.size + first + start

    def make_batch(records: Any, first_turn: Any) -> Any:
        batch = shaper.finish(parse_batch(shaper.leaves, records), first_turn, tf.size(records))
        return with_batch_size(batch, options)

    first_epoch, skipped = divmod(options.start_step, steps)
    if options.epochs is None:
        epochs = tf.data.Dataset.counter(first_epoch)
    else:
        epochs = tf.data.Dataset.range(first_epoch, options.epochs)
    batches = epochs.flat_map(traced(epoch_batches)).skip(skipped)
    # The other half is for the shuffle buffer.
    half = dataclasses.replace(options, memory_budget=max(1, options.memory_budget // 2))
    return assemble(batches, make_batch, Schedule(schedule.size, half), record_bytes)


def _shuffled_batches(
    files: Sequence[FileRange], record_bytes: int, schedule: Schedule, epoch: Any
) -> Any:
    """Each worker has its own stretch of the split, just long enough for its batches."""
    options = schedule.options
    full, rest = divmod(schedule.size, schedule.global_batch)
    counts = [
        full * options.batch_size + (len(schedule.share(full, rank)) if rest else 0)
        for rank in range(options.world_size)
    ]
    first, count = sum(counts[: options.rank]), counts[options.rank]
    nothing = tf.data.Dataset.from_tensors(tf.zeros([0], tf.string))
    if not count:
        return nothing
    seeds = tf.stack(
        [tf.constant(options.seed, tf.int64), epoch * options.world_size + options.rank]
    )
    seed = tf.random.stateless_uniform((), seeds, 1, 2**31 - 1, tf.int64)
    room = options.memory_budget // 2 // max(1, record_bytes)
    records = _records(list(cut(files, first, first + count)), seed)
    records = records.shuffle(max(1, min(room, count, _MAX_SHUFFLE_RECORDS)), seed)
    return records.batch(options.batch_size).concatenate(nothing)


def cut(files: Sequence[FileRange], start: int, stop: int) -> Iterator[FileRange]:
    firsts = itertools.accumulate((file.take for file in files), initial=0)
    for file, first in zip(files, firsts, strict=False):
        low, high = max(start - first, 0), min(stop - first, file.take)
        if low < high:
            yield dataclasses.replace(file, skip=file.skip + low, take=high - low)


def _refused(value: Any, fine: Any, path: Any, fault: str) -> Any:
    with tf.control_dependencies([tf.Assert(fine, [tf.strings.join([path, fault], ": ")])]):
        return tf.identity(value)


def _records(files: Sequence[FileRange], shuffle_seed: Any = None) -> Any:
    def read(path: Any, skip: Any, take: Any, compression: Any, alone: Any) -> Any:
        def only(pair: Any) -> Any:
            fault = "it holds several records, where one a file was expected"
            return _refused(pair[0], tf.size(pair) == 1, path, fault)

        def ended_early(_: Any) -> Any:
            return _refused(path, False, path, "the shard is truncated. Restore or rebuild it.")

        records = tf.data.TFRecordDataset(path, compression, _FILE_BUFFER_BYTES)
        if any(file.alone for file in files):
            records = records.batch(1 + tf.cast(alone, tf.int64)).map(traced(only))
        # TensorFlow would pass over a file that ends early in silence.
        guard = tf.data.Dataset.range(1).map(traced(ended_early))
        records = records.skip(tf.cast(skip, tf.int64)).concatenate(guard)
        return records.take(tf.cast(take, tf.int64))

    columns = zip(*map(dataclasses.astuple, files), strict=True)
    ranges = tf.data.Dataset.from_tensor_slices(tuple(map(list, columns)))
    if shuffle_seed is None:
        return ranges.flat_map(traced(read))
    ranges = ranges.shuffle(len(files), shuffle_seed)
    return ranges.interleave(traced(read), min(_OPEN_FILES, len(files)), block_length=1)
