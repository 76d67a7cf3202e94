"""`scitfds.load`."""

from collections.abc import Sequence

import numpy.typing as npt
import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.loading.mixture import Folders, Mixture, Names
from scitfds.loading.options import DEFAULT_MEMORY_BUDGET, FloatTypes, Options, Transforms
from scitfds.loading.windows import Windows
from scitfds.storage import manifest
from scitfds.storage.dataset import folder_of
from scitfds.storage.locating import INFO_FILE
from scitfds.storage.slices import SplitSpec
from scitfds.support import nests
from scitfds.support.types import PathLike
from scitfds.tf import graph, indexed
from scitfds.tf.shaping import Shaper
from scitfds.tf.stored import Stored


def load(
    name: Names,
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
    subset: npt.ArrayLike | None = None,
    weights: npt.ArrayLike | None = None,
    balance: str | None = None,
    origin: bool = False,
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
    folders = Folders.of(name, data_dir, folder_of)
    stored, *others = datasets = [*map(Stored, folders.paths)]
    for one in datasets:
        one.require_tfrecord()
        one.warn_if_stale()
    shaper = Shaper(stored.info.features, stored.supervised_keys, options)
    if engine == "graph" or (engine == "auto" and (stored.is_remote or graph.is_needed())):
        if others:
            raise UsageError(
                "Several datasets need random access: use local files and engine='indexed'."
            )
        pieces = stored.pieces(split)
        stored.check_shards(piece.path for piece in pieces)
        witness = f"{stored.folder}/{manifest.FILENAME if stored.manifest else INFO_FILE}"
        with tf.init_scope():  # `load` may be called while a function is traced
            expected = int(graph.fingerprint(witness))
        files = [graph.FileRange(*p, witness=witness, expected=expected) for p in pieces]
        return graph.pipeline(files, stored.record_bytes, shaper, options)
    for one in (one for one in datasets if one.is_remote):
        raise UsageError(f"The indexed engine cannot read {one.folder}. Use engine='graph'.")
    mixture = Mixture(datasets, split, folders.shares)
    wanted = [nests.joined(path) for leaf in shaper.leaves for path in leaf.output_paths]
    mixture.check_alike(wanted, every=features is None and not as_supervised)
    return indexed.pipeline(mixture.records, shaper, options, mixture.windows(windows), mixture)
