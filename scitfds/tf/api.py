"""`scitfds.load`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from scitfds.errors import UsageError
from scitfds.loading import records
from scitfds.loading.options import DEFAULT_MEMORY_BUDGET, Options
from scitfds.loading.windows import Windows, index_windows
from scitfds.tf import graph, indexed
from scitfds.tf.shaping import Shaper
from scitfds.tf.stored import open_stored


def load(
    name: Any,
    split: str = "train",
    *,
    batch_size: int,
    data_dir: str | os.PathLike[str] | None = None,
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
    transforms: Mapping[str, Any] | None = None,
    dtype: Any = None,
    padded: bool = False,
    windows: Windows | None = None,
    engine: str = "auto",
    threads: int | None = None,
    prefetch: int | None = None,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
) -> Any:
    """Returns a `tf.data.Dataset` of batches from any TFDS dataset stored as TFRecord.

    The order is a pure function of `seed`, epoch and step, so iterating again repeats it. Ask
    for all the `epochs` in one call to get a new order in each.

    Args:
        name: `name[/config][:version]`, a dataset's own folder, or a prepared builder.
        split: A split or a TFDS slice, such as "train[:80%]" or "train+test".
        batch_size: Examples in each batch of this worker.
        shuffle: Permute the whole split anew each epoch.
        block_size: Shuffle runs of this many neighbouring records, each fetched in one read,
            for storage on which small random reads are slow.
        epochs: None for no end. A batch never spans two epochs.
        drop_remainder: Drop an epoch's last step if it is short. Otherwise it is dealt evenly to
            the workers, and some may get a batch of no rows.
        rank, world_size: This worker, and how many there are. All take the same number of steps.
        start_step: Continue from this step, counted over all epochs, without reading the earlier.
        features: Decode only these. Nested names are joined with "/".
        labels: Yield `(features, labels)` dicts, with these as the labels.
        as_supervised: Yield the dataset's own `(input, label)`.
        transforms: For a feature's name: one of `scitfds.transforms`, a TensorFlow function of its
            batch, or a list of those. A function with a required `seed` gets a stateless one.
        dtype: float32, float16 or bfloat16, for every float feature but the labels; or a dict
            that gives it by feature.
        padded: Pad features of varying shape with zeros, instead of making them ragged.
        windows: Yield windows of consecutive examples, as `{"past": ..., "future": ...}`.
        engine: "indexed", or "graph" for a pipeline without Python, as tf.data service needs.
            "auto" takes the graph for remote paths and TPUs.
        threads: Default: the cores that this process may use.
        prefetch: Batches to keep ready. Default: one a thread, within the budget.
        memory_budget: Bytes for the batches under way.
    """
    settings = dict(locals())
    options = Options(
        **{k: v for k, v in settings.items() if k not in ("name", "split", "data_dir")}
    )
    stored = open_stored(name, data_dir)
    stored.require_tfrecord()
    stored.warn_if_stale()
    shaper = Shaper(stored.info.features, stored.info.supervised_keys, options)
    if engine == "graph" or (engine == "auto" and (stored.is_remote or graph.is_needed())):
        pieces = stored.instructions(split)
        stored.check_shards(pieces)
        files = [graph.FileRange(os.fspath(p.filename), p.skip, p.take) for p in pieces]
        return graph.pipeline(files, stored.record_bytes, shaper, options)
    if stored.is_remote:
        raise UsageError(f"The indexed engine cannot read {stored.folder}. Use engine='graph'.")
    selection = records.select(stored, split)
    index = None if windows is None else index_windows(stored, selection, windows)
    return indexed.pipeline(selection, shaper, options, index)
