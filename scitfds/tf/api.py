"""`scitfds.load`."""

import functools
import os
from collections.abc import Mapping, Sequence

import numpy.typing as npt
import tensorflow as tf
from etils import epath

from scitfds.errors import UsageError
from scitfds.loading.options import DEFAULT_MEMORY_BUDGET, FloatTypes, Options, Transforms
from scitfds.loading.order.ranks import Rank
from scitfds.loading.order.windows import Windows
from scitfds.loading.splits.mixture import Folders, Mixture, Names
from scitfds.loading.workers import check_own_share
from scitfds.storage import locating, manifest
from scitfds.storage.locating import INFO_FILE, StorageOptions
from scitfds.storage.meaning.stored import known_fills, stored_fills
from scitfds.storage.remote import RemotePath
from scitfds.storage.slices import SplitSpec
from scitfds.support import nests
from scitfds.support.arguments import check_place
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
    rank: Rank = None,
    world_size: int | None = None,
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
    storage_options: StorageOptions = None,
    cache_dir: PathLike | None = None,
    cache_size: int | None = None,
    reshuffle_each_iteration: bool = True,
) -> tf.data.Dataset:
    """`scitfds.batches` as a `tf.data.Dataset`: the same examples in the same order.

    Each pass over it is the next epoch, as `model.fit(epochs=...)` needs.
    The arguments are those of `scitfds.batches`, but for these.

    Args:
        transforms: A function gets a batch as a tensor, and is traced. If it has a required
            `seed`, that is a stateless one.
        padded: False makes features of varying shape ragged tensors.
        engine: "indexed", or "graph" for a pipeline without Python, as tf.data service needs.
            "auto" takes the graph for TPUs, and for gs:// and s3:// where TensorFlow can read
            them and no option needs the other.
    """
    options = Options.of(locals())
    check_place(data_dir, storage_options)
    check_own_share(options, is_copy=False)
    is_plain = not (windows or options.picks_examples or storage_options) and cache_dir is None
    is_one = not isinstance(name, list | tuple | Mapping) or len(name) == 1
    if engine == "graph" or (engine == "auto" and is_plain and is_one):
        name, data_dir = _for_tensorflow(name, data_dir)
    folders = Folders.of(name, data_dir, storage_options, cache_dir, cache_size)
    stored, *others = datasets = [*map(Stored, folders.paths)]
    for one in datasets:
        one.require_tfrecord()
        one.warn_if_stale()
    fills = functools.cache(lambda: stored_fills(datasets))
    shaper = Shaper(
        stored.info.features,
        stored.supervised_keys,
        options,
        lambda name: known_fills(fills(), name),
    )
    is_fetched = isinstance(stored.location, RemotePath)
    needs_graph = graph.is_needed() or (stored.is_remote and not is_fetched)
    if engine == "graph" or (engine == "auto" and needs_graph):
        if others:
            raise UsageError("Several datasets need random access: use engine='indexed'.")
        if is_fetched or cache_dir or storage_options:
            raise UsageError(
                f"The graph engine reads {stored.folder} through TensorFlow, which has no "
                "cache_dir or storage_options, and knows few kinds of URL. Use engine='indexed'."
            )
        pieces = stored.pieces(split)
        stored.check_shards(piece.path for piece in pieces)
        witness = f"{stored.folder}/{manifest.FILENAME if stored.manifest else INFO_FILE}"
        with tf.init_scope():  # `load` may be called while a function is traced
            expected = int(graph.fingerprint(witness))
        files = [graph.FileRange(*p, witness=witness, expected=expected) for p in pieces]
        return graph.pipeline(files, stored.record_bytes, shaper, options)
    mixture = Mixture(datasets, split, folders, options.memory_budget)
    wanted = [nests.joined(path) for leaf in shaper.leaves for path in leaf.output_paths]
    mixture.check_alike(wanted, every=features is None and not as_supervised)
    return indexed.pipeline(mixture.records, shaper, options, mixture.windows(windows), mixture)


def _for_tensorflow(name: Names, data_dir: PathLike | None) -> tuple[Names, PathLike | None]:
    """With TFDS's own paths for the buckets that this TensorFlow can read."""
    known = {"gs", "s3"}.intersection(tf.io.gfile.get_registered_schemes())
    buckets = tuple(f"{scheme}://" for scheme in known)
    (one,) = name if isinstance(name, list | tuple | Mapping) and len(name) == 1 else [name]
    own, root = getattr(one, "data_dir", one), data_dir or locating.default_data_dirs()[0]
    if isinstance(own, str | os.PathLike) and os.fspath(own).startswith(buckets):
        return epath.Path(own), None
    return name, epath.Path(root) if os.fspath(root).startswith(buckets) else data_dir
