"""`scitfds.load`."""

from collections.abc import Sequence

import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.loading.gaps import index_windows
from scitfds.loading.options import DEFAULT_MEMORY_BUDGET, FloatTypes, Options, Transforms
from scitfds.loading.windows import Windows
from scitfds.storage import manifest, records
from scitfds.storage.dataset import DatasetName
from scitfds.storage.locating import INFO_FILE
from scitfds.storage.slices import SplitSpec
from scitfds.support.types import PathLike
from scitfds.tf import graph, indexed
from scitfds.tf.shaping import Shaper
from scitfds.tf.stored import open_stored


def load(
    name: DatasetName,
    split: SplitSpec = "train",
    *,
    batch_size: int,
    data_dir: PathLike | None = None,
    shuffle: bool = False,
    seed: int = 0,
    block_size: int = 1,
    epochs: int | None = 1,
    drop_remainder: bool = False,
    rank: int = 0,
    world_size: int = 1,
    start_step: int = 0,
    features: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    as_supervised: bool = False,
    transforms: Transforms | None = None,
    dtype: FloatTypes | None = None,
    padded: bool = False,
    windows: Windows | None = None,
    engine: str = "auto",
    threads: int | None = None,
    prefetch: int | None = None,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
    reshuffle_each_iteration: bool = False,
) -> tf.data.Dataset:
    """`scitfds.batches` as a `tf.data.Dataset`: the same examples in the same order.

    The arguments are those of `scitfds.batches`, but for these.

    Args:
        transforms: A function gets a batch as a tensor, and is traced. If it has a required
            `seed`, that is a stateless one.
        padded: False makes features of varying shape ragged tensors.
        engine: "indexed", or "graph" for a pipeline without Python, as tf.data service needs.
            "auto" takes the graph for remote paths and TPUs.
        reshuffle_each_iteration: Make each pass over the dataset the next epoch, as
            `model.fit(epochs=...)` needs. Otherwise every pass repeats the first.
    """
    options = Options.of(locals())
    stored = open_stored(name, data_dir)
    stored.require_tfrecord()
    stored.warn_if_stale()
    shaper = Shaper(stored.info.features, stored.supervised_keys, options)
    if engine == "graph" or (engine == "auto" and (stored.is_remote or graph.is_needed())):
        pieces = stored.pieces(split)
        stored.check_shards(piece.path for piece in pieces)
        witness = f"{stored.folder}/{manifest.FILENAME if stored.manifest else INFO_FILE}"
        with tf.init_scope():  # `load` may be called while a function is traced
            expected = int(graph.fingerprint(witness))
        files = [graph.FileRange(*p, witness=witness, expected=expected) for p in pieces]
        return graph.pipeline(files, stored.record_bytes, shaper, options)
    if stored.is_remote:
        raise UsageError(f"The indexed engine cannot read {stored.folder}. Use engine='graph'.")
    selection = records.select(stored, split)
    index = None if windows is None else index_windows(stored, selection, windows)
    return indexed.pipeline(selection, shaper, options, index)
