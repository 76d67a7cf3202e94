"""The graph engine: interleave, batch, parse, prefetch, with no Python in the pipeline.

It can be serialised and can read remote paths. docs/loading.md lists what it gives up for that.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.loading.finishing.choosing import Nest
from scitfds.loading.options import Options
from scitfds.loading.order.schedule import Schedule
from scitfds.support import nests
from scitfds.tf.assembly import assemble
from scitfds.tf.forms import checked
from scitfds.tf.parsing import parse_batch
from scitfds.tf.passes import DatasetPasses, keras_would_look
from scitfds.tf.python_op import traced
from scitfds.tf.shaping import Shaper
from scitfds.tf.transforms.base import Batched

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
    # A file that a rebuild changes, and its `fingerprint` when the dataset was opened.
    witness: str = ""
    expected: int = 0


def fingerprint(path: "tf.Tensor | str") -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(tf.io.read_file(path), 2**31 - 1)


def is_needed() -> bool:
    """Whether the input will run on other machines than this Python process."""
    strategy = tf.distribute.get_strategy()
    remote = (tf.distribute.TPUStrategy, tf.distribute.experimental.ParameterServerStrategy)
    return isinstance(strategy, remote) or bool(tf.config.list_logical_devices("TPU"))


def pipeline(
    files: Sequence[FileRange], record_bytes: int, shaper: Shaper, options: Options
) -> tf.data.Dataset:
    if options.windows:
        raise UsageError("Windows need random access: use engine='indexed'.")
    if options.picks_examples:
        raise UsageError(
            "subset, weights, balance, bucket, patches and origin need random access: use "
            "engine='indexed', and with load_records, uncompressed files."
        )
    if (
        options.start_step
        and options.reshuffle_each_iteration
        and (is_needed() or keras_would_look())
    ):
        raise UsageError(
            "Keras would look at one batch first, which the graph engine takes for a pass, and so "
            "skip the resumed steps. Ask for all the epochs in one call, with "
            "reshuffle_each_iteration=False."
        )
    schedule = Schedule(sum(file.take for file in files), options)
    steps = schedule.steps_per_epoch
    last = schedule.share(steps - 1, options.share.rank)

    def epoch_batches(epoch: tf.Tensor) -> tf.data.Dataset:
        if options.shuffle:
            batches = _shuffled_batches(files, record_bytes, schedule, epoch)
        else:
            batches = _records(files).batch(schedule.global_batch)
        return batches.take(steps).enumerate().map(traced(lambda n, batch: own(epoch, n, batch)))

    def own(epoch: tf.Tensor, step: tf.Tensor, records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        is_last = step == steps - 1
        first = step * schedule.global_batch
        start = tf.where(is_last, last.start - first, options.share.rank * options.batch_size)
        if not options.shuffle:  # every worker reads the whole step, and keeps its share
            records = records[start:][: tf.where(is_last, len(last), options.batch_size)]
        return records, epoch * schedule.size + first + start

    def make_batch(records: tf.Tensor, first_turn: tf.Tensor) -> "Nest[Batched]":
        parsed = parse_batch(shaper.leaves, records)
        values = {nests.joined(path): value for path, value in parsed.items()}
        return shaper.finish(values, first_turn, tf.size(records))

    def batches_of_a_pass(start: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
        epochs = tf.data.Dataset.range(start // steps, stop // steps)
        return epochs.flat_map(traced(epoch_batches)).skip(start % steps)

    passes = DatasetPasses(schedule, allow_python=False)
    batches = passes.steps().flat_map(traced(batches_of_a_pass))
    # The other half is for the shuffle buffer.
    half = options.budget._replace(memory=max(1, options.memory_budget // 2))
    return assemble(batches, make_batch, schedule, passes, record_bytes, half)


def _shuffled_batches(
    files: Sequence[FileRange], record_bytes: int, schedule: Schedule, epoch: tf.Tensor
) -> tf.data.Dataset:
    """Each worker has its own stretch of the split, just long enough for its batches."""
    options = schedule.options
    own = schedule.stretch(options.share.rank)
    first, count = own.start, len(own)
    nothing = tf.data.Dataset.from_tensors(tf.zeros([0], tf.string))
    if not count:
        return nothing
    # With a global seed of 0, TensorFlow's shuffle fails on a seed that is a tensor.
    traced_graph = tf.compat.v1.get_default_graph()
    traced_graph.seed = traced_graph.seed or None
    seeds = tf.stack(
        [tf.constant(options.seed, tf.int64), epoch * options.share.world_size + options.share.rank]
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


def _refused(value: tf.Tensor, fine: tf.Tensor, path: tf.Tensor, fault: str) -> tf.Tensor:
    return checked(value, fine, tf.strings.join([path, fault], ": "))


def _records(
    files: Sequence[FileRange], shuffle_seed: "tf.Tensor | None" = None
) -> tf.data.Dataset:
    def read(
        path: tf.Tensor,
        skip: tf.Tensor,
        take: tf.Tensor,
        compression: tf.Tensor,
        alone: tf.Tensor,
        witness: tf.Tensor,
        expected: tf.Tensor,
    ) -> tf.data.Dataset:
        def unless_replaced(_: tf.Tensor) -> tf.Tensor:
            is_same = fingerprint(witness) == tf.cast(expected, tf.int64)
            fault = "the dataset was replaced while it was being read. Load it again."
            return _refused(path, is_same, path, fault)

        def only(pair: tf.Tensor) -> tf.Tensor:
            fault = "it holds several records, where one a file was expected"
            return _refused(pair[0], tf.size(pair) == 1, path, fault)

        def ended_early(_: tf.Tensor) -> tf.Tensor:
            return _refused(path, False, path, "the shard is truncated. Restore or rebuild it.")

        records = tf.data.TFRecordDataset(path, compression, _FILE_BUFFER_BYTES)
        if any(file.alone for file in files):
            records = records.batch(1 + tf.cast(alone, tf.int64)).map(traced(only))
        # TensorFlow would pass over a file that ends early in silence.
        guard = tf.data.Dataset.range(1).map(traced(ended_early))
        records = records.skip(tf.cast(skip, tf.int64)).concatenate(guard)
        records = records.take(tf.cast(take, tf.int64))
        if not files[0].witness:
            return records
        # A rebuilt shard would pass every CRC. `skip` runs the check, and yields nothing.
        check = tf.data.Dataset.range(1).map(traced(unless_replaced)).skip(1)
        return check.concatenate(records).concatenate(check)

    columns = zip(*map(dataclasses.astuple, files), strict=True)
    ranges = tf.data.Dataset.from_tensor_slices(tuple(map(list, columns)))
    if shuffle_seed is None:
        return ranges.flat_map(traced(read))
    ranges = ranges.shuffle(len(files), shuffle_seed)
    return ranges.interleave(traced(read), min(_OPEN_FILES, len(files)), block_length=1)
