"""`scitfds.batches`."""

import dataclasses

from scitfds.errors import UsageError
from scitfds.loading.epochs import Batches
from scitfds.loading.finishing.finisher import BatchFunction
from scitfds.loading.naming import Named
from scitfds.loading.options import Options
from scitfds.support.signatures import called_with


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class BatchesCall(Named, Options):
    map: BatchFunction | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.map is not None and not callable(self.map):
            raise UsageError(f"map must be a function of (batch, rng). Got {self.map!r}.")

    def batches(self) -> Batches:
        return Batches(self.folders(), self.split, self.alone(), self.map)


@called_with(BatchesCall)
def batches(call: BatchesCall) -> Batches:
    """Dicts of NumPy arrays from any TFDS dataset stored as TFRecord, without TensorFlow.

    Each `for` over the result is the next epoch. It has `len()`, and `state_dict()` and
    `load_state_dict()` to resume. The order is a pure function of `seed`, epoch and step.

    Args:
        name: `name[/config][:version]`, a dataset's own folder, or a prepared builder. Or a list
            of those with the same features, or a dict that gives each its share of an epoch.
        split: A split or a TFDS slice, such as "train[:80%]" or "train+test".
        batch_size: Examples in each batch of this worker.
        data_dir: A folder, or an https://, http://, s3://, gs:// or az:// URL.
        shuffle: Permute the whole split anew each epoch.
        block_size: Shuffle runs of this many neighbouring records, each fetched in one read,
            for storage on which small random reads are slow.
        epochs: How many one loop runs through; None for no end. A batch never spans two.
        drop_remainder: Drop an epoch's last step if it is short. Otherwise it is dealt evenly to
            the workers, and some may get a batch of no rows.
        rank, world_size: This worker, and how many there are. All take the same number of steps.
            `rank="auto"` takes both from the launcher, such as torchrun, srun or mpirun. A process
            that is one of several must say this, or `world_size=1` for every example.
        start_step: Continue from this step, counted over all epochs, without reading the earlier.
        features: Decode only these. Nested names are joined with "/".
        labels: Yield `(features, labels)` dicts, with these as the labels.
        as_supervised: Yield the dataset's own `(input, label)`.
        transforms: For a feature's name: one of `scitfds.transforms`, a NumPy function of its
            batch, or a list of those. A function with a required `seed` gets one for the batch.
            Under a tuple of names, the features get the same random draws.
        dtype: float32, float16 or bfloat16, for every float feature but the labels; or a dict
            that gives it by feature.
        padded: For features of varying shape, instead of a list of arrays: a `Pad`, or a dict of
            those by feature, gives one array and `NAME_mask`. True: zeros, and no mask.
        flat: Give features of varying length end to end, with `NAME_offsets`.
        stack: For a new name, features of one shape to join along a new last axis.
        windows: Yield windows of consecutive examples, as `{"past": ..., "future": ...}`.
        patches: Yield patches of the examples, with `patch_corner`.
        subset: Use only these examples: a bool for each, or their numbers, as in `columns`.
        weights: One for each example. An epoch keeps its length, and is drawn with replacement.
            A window counts, for both, as the last row of its past.
        balance: A feature whose classes are to be drawn equally often.
        bucket: Make batches of examples in which this feature has a similar length.
        origin: Add `origin_file` and `origin_row`: where in the sources each example came from.
        threads: Default: the cores that this process may use.
        prefetch: Batches to keep ready. Default: one a thread, within the budget.
        memory_budget: Bytes for the batches under way, and for a small split kept in memory.
        storage_options: For a URL: the keyword arguments of `obstore.store.from_url`.
        cache_dir: A folder on a local disk, for copies of what is read. Processes may share it.
        cache_size: The most bytes in it. Default: four fifths of the room on its disk.
        reshuffle_each_iteration: False makes every loop repeat the same epochs.
        map: `f(batch, rng)`, whose result is yielded instead. It runs last, on the loader's
            threads. `rng` is a NumPy generator that follows from seed, step and rank.
    """
    return call.batches()
