"""`scitfds.load`."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence

import tensorflow as tf
from etils import epath

from scitfds.errors import UsageError
from scitfds.loading.absent import check_present
from scitfds.loading.naming import Named
from scitfds.loading.splits.examples import InPlace
from scitfds.loading.splits.mixture import Folders, Mixture, Names
from scitfds.loading.workers import check_own_share
from scitfds.storage import locating, manifest
from scitfds.storage.described import Dataset
from scitfds.storage.locating import INFO_FILE
from scitfds.storage.meaning.stored import known_fills, stored_fills
from scitfds.storage.remote import RemotePath
from scitfds.support import nests
from scitfds.support.arguments import check_place
from scitfds.support.signatures import called_with
from scitfds.support.types import PathLike
from scitfds.tf import graph, indexed
from scitfds.tf.options import TfOptions
from scitfds.tf.shaping import Shaper
from scitfds.tf.stored import Stored


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class LoadCall(Named, TfOptions):
    pass


@called_with(LoadCall)
def load(options: LoadCall) -> tf.data.Dataset:
    """`scitfds.batches` as a `tf.data.Dataset`: the same batches in the same order.

    Each pass over it is the next epoch, as `model.fit(epochs=...)` needs.
    It has the arguments of `scitfds.batches`, except `map`. These ones differ, or are its own.

    Args:
        transforms: A function gets a batch as a tensor, and is traced. If it has a required
            `seed`, that is a stateless one.
        padded: False makes features of varying shape ragged tensors.
        engine: "indexed" uses the same reader as `batches`. "graph" builds a pipeline without
            Python, which TPUs and the tf.data service need. "auto" chooses "graph" for TPUs, and
            for gs:// and s3:// if TensorFlow can read them and no option needs "indexed".
    """
    name, split, data_dir, engine = options.name, options.split, options.data_dir, options.engine
    storage_options, cache_dir = options.storage_options, options.cache_dir
    check_place(data_dir, storage_options)
    check_own_share(options, is_copy=False)
    is_plain = (
        not (options.windows or options.picks_examples or storage_options) and cache_dir is None
    )
    is_one = not isinstance(name, list | tuple | Mapping) or len(name) == 1
    if engine == "graph" or (engine == "auto" and is_plain and is_one):
        name, data_dir = _for_tensorflow(name, data_dir)
    folders = Folders.of(name, data_dir, storage_options, cache_dir, options.cache_size)
    datasets = [
        one if isinstance(one, InPlace) else Stored(one).for_records() for one in folders.paths
    ]
    first, fills = datasets[0], functools.cache(lambda: stored_fills(datasets))
    check_present(first, split, options)
    shaper = Shaper(
        first.connectors_in(split) if isinstance(first, Stored) else None,
        first.supervised_keys,
        options,
        lambda name: known_fills(fills(), name),
        [f.path for f in (first.static if isinstance(first, Stored) else first.features_in(split))],
    )
    is_tensorflows = isinstance(first, Stored) and first.is_remote
    needs_graph = graph.is_needed() or (is_tensorflows and not _is_fetched(first))
    if engine == "graph" or (engine == "auto" and needs_graph):
        return _in_graph(datasets, shaper, options)
    mixture = Mixture(datasets, split, folders, options.memory_budget)
    wanted = [*map(nests.joined, shaper.request.chosen.needed)]
    mixture.check_alike(wanted, every=options.features is None and not options.as_supervised)
    return indexed.pipeline(mixture, shaper, options)


def _is_fetched(dataset: Dataset) -> bool:
    return isinstance(dataset, Stored) and isinstance(dataset.location, RemotePath)


def _in_graph(datasets: Sequence[Dataset], shaper: Shaper, options: LoadCall) -> tf.data.Dataset:
    stored, *others = datasets
    if not isinstance(stored, Stored):
        raise UsageError(
            "The graph engine, which TPUs need, reads only stored datasets. Run scitfds.convert "
            "with the same choices, or use engine='indexed'."
        )
    if others:
        raise UsageError("Several datasets need random access: use engine='indexed'.")
    if lacking := [one.name for one in stored.static if one.path in shaper.request.chosen.needed]:
        raise UsageError(
            f"The graph engine reads only records, and '{lacking[0]}' is static. Leave it out "
            "with features=[...], or use engine='indexed'."
        )
    if _is_fetched(stored) or options.cache_dir or options.storage_options:
        raise UsageError(
            f"The graph engine reads {stored.folder} through TensorFlow, which has no "
            "cache_dir or storage_options, and knows few kinds of URL. Use engine='indexed'."
        )
    pieces = stored.pieces(options.split)
    stored.check_shards(piece.path for piece in pieces)
    witness = f"{stored.folder}/{manifest.FILENAME if stored.manifest else INFO_FILE}"
    with tf.init_scope():  # `load` may be called while a function is traced
        expected = int(graph.fingerprint(witness))
    files = [graph.FileRange(*p, witness=witness, expected=expected) for p in pieces]
    return graph.pipeline(files, stored.record_bytes, shaper, options)


def _for_tensorflow(name: Names, data_dir: PathLike | None) -> tuple[Names, PathLike | None]:
    """With TFDS's own paths for the buckets that this TensorFlow can read."""
    known = {"gs", "s3"}.intersection(tf.io.gfile.get_registered_schemes())
    buckets = tuple(f"{scheme}://" for scheme in known)
    (one,) = name if isinstance(name, list | tuple | Mapping) and len(name) == 1 else [name]
    own, root = getattr(one, "data_dir", one), data_dir or locating.default_data_dirs()[0]
    if isinstance(own, str | os.PathLike) and os.fspath(own).startswith(buckets):
        return epath.Path(own), None
    return name, epath.Path(root) if os.fspath(root).startswith(buckets) else data_dir
