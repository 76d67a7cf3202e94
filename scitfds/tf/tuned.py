"""What `tfds.load` does for our datasets once scitfds is imported.

The values and their order stay as in stock TFDS. Buffers are sized in bytes, small records are
parsed by the batch, workers get even shares, and a shard that is cut, or of another build, is
noticed.
"""

import os
import warnings
from collections.abc import Callable, Sequence

import tensorflow as tf
import tensorflow_datasets as tfds
from etils import epath

from scitfds.storage import manifest
from scitfds.storage.dataset import StoredDataset
from scitfds.storage.proving import check_shards
from scitfds.storage.slices import SplitSpec
from scitfds.support import nests
from scitfds.support.machine import usable_cores
from scitfds.tf import tfds_private
from scitfds.tf.leaves import Leaf, leaves_of
from scitfds.tf.parsing import parse_batch
from scitfds.tf.python_op import traced

# Above this, splitting a parsed batch up again costs more than parsing together saves.
_SMALL_RECORD_BYTES = 16 << 10
_PARSE_BATCH_BYTES = 512 << 10
_LARGE_RECORD_BYTES = 64 << 10
# Stock TFDS reads so many records ahead, in 48 files, whatever their size.
_RECORDS_AHEAD = 33 * 48
_BUFFER_BYTES = 640 << 20


def as_dataset(
    builder: tfds.core.DatasetBuilder,
    stock: Callable[..., tf.data.Dataset],
    *,
    split: SplitSpec,
    decoders: "nests.Tree[tfds.decode.Decoder] | None" = None,
    read_config: "tfds.ReadConfig | None" = None,
    shuffle_files: bool = False,
) -> tf.data.Dataset:
    config = read_config or tfds.ReadConfig()
    options = {"decoders": decoders, "shuffle_files": shuffle_files}
    is_off = os.environ.get("SCITFDS_TUNE_TFDS", "").lower() in ("0", "false", "no", "off")
    ours = (epath.Path(builder.data_dir) / manifest.FILENAME).exists()
    if is_off or not ours or builder.info.file_format != tfds.core.FileFormat.TFRECORD:
        return stock(split=split, read_config=config, **options)
    stored = StoredDataset(epath.Path(builder.data_dir))
    split, config = _own_share(split, config)
    instructions = builder.info.splits[split].file_instructions
    check_shards(stored, (piece.path for piece in stored.pieces(split, allow_none=True)))
    stored.check_class_names()
    stored.warn_if_stale()
    leaves = leaves_of(builder.info.features)
    size = max(1, stored.record_bytes, sum(leaf.nbytes for leaf in leaves))
    batchable = size <= _SMALL_RECORD_BYTES and all(leaf.count for leaf in leaves)
    if batchable and instructions and not decoders and not config.add_tfds_id:
        ordered = builder.info.disable_shuffling
        records = tfds_private.read_records(
            instructions, config, shuffle_files=shuffle_files, disable_shuffling=ordered
        )
        return _parsed_by_batch(records, leaves, min(1024, _PARSE_BATCH_BYTES // size), config)
    if size >= _LARGE_RECORD_BYTES:
        config = _sized_in_bytes(config, size)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The `deterministic` argument has no effect")
        return stock(split=split, read_config=config, **options)


def _parsed_by_batch(
    records: tf.data.Dataset, leaves: Sequence[Leaf], count: int, config: tfds.ReadConfig
) -> tf.data.Dataset:
    batches = records.batch(count).map(
        traced(lambda batch: nests.nest(parse_batch(leaves, batch))),
        num_parallel_calls=config.num_parallel_calls_for_decode,
    )
    if not config.assert_cardinality or config.input_context:
        return batches.unbatch()
    return batches.unbatch().apply(tf.data.experimental.assert_cardinality(records.cardinality()))


def _own_share(split: SplitSpec, config: tfds.ReadConfig) -> tuple[SplitSpec, tfds.ReadConfig]:
    """Shares out examples where TFDS would share out whole files."""
    context = config.input_context
    if context is None or not isinstance(context.input_pipeline_id, int):
        return split, config
    share = tfds.even_splits(split, context.num_input_pipelines)[context.input_pipeline_id]
    finite = config.assert_cardinality and not config.repeat_filenames
    return share, config.replace(input_context=None, assert_cardinality=finite)


def _sized_in_bytes(config: tfds.ReadConfig, record_bytes: int) -> tfds.ReadConfig:
    """Changes only what the user left at its default."""
    changes: dict[str, int | None] = {}
    is_too_much = _RECORDS_AHEAD * record_bytes > _BUFFER_BYTES
    if is_too_much and config.num_parallel_calls_for_interleave_files == tf.data.AUTOTUNE:
        changes["num_parallel_calls_for_interleave_files"] = None
    if config.num_parallel_calls_for_decode == tf.data.AUTOTUNE:
        affordable = max(1, _BUFFER_BYTES // (4 * record_bytes))
        changes["num_parallel_calls_for_decode"] = min(usable_cores(), affordable)
    if config.override_buffer_size is None:
        # It would only add a copy of each record.
        changes["override_buffer_size"] = tfds_private.no_read_buffer()
    options = tf.data.Options().merge(config.options)
    if options.autotune.ram_budget is None:
        options.autotune.ram_budget = _BUFFER_BYTES
    return config.replace(options=options, **changes)
