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
        name: `name[/config][:version]`, a dataset's own folder, a prepared builder, or what
            `scitfds.open` returned. To mix datasets that have the same features, pass a list of
            them, or a dict with each one's share of an epoch.
        split: A split or a TFDS slice, such as "train[:80%]" or "train+test".
        batch_size: Examples in each batch of this worker.
        data_dir: A folder, or an https://, http://, s3://, gs:// or az:// URL.
        shuffle: Permute the whole split anew each epoch.
        block_size: Shuffle runs of this many neighbouring records, each fetched in one read,
            for storage on which small random reads are slow.
        epochs: How many epochs one `for` loop runs through, or None for no end. A batch never holds
            examples of two epochs.
        drop_remainder: Drop an epoch's last step if it is short. Otherwise its examples are divided
            evenly among the workers, and some workers may get an empty batch.
        rank, world_size: This worker's number, and how many workers there are. All take the same
            number of steps. `rank="auto"` takes both from the launcher, such as torchrun, srun or
            mpirun. Under a launcher you must either give a rank, or pass `world_size=1` so that
            each process reads every example.
        start_step: Continue from this step, counted over all epochs. Earlier steps are not read.
        features: Decode only these. Nested names are joined with "/".
        labels: Yield `(features, labels)` dicts, with these as the labels.
        as_supervised: Yield the dataset's own `(input, label)`.
        transforms: A dict from a feature's name to one of `scitfds.transforms`, a NumPy function of
            its batch, or a list of those. A function with a required `seed` argument gets a new
            seed for each batch. If the key is a tuple of names, those features get the same random
            draws.
        dtype: float32, float16 or bfloat16, for every float feature but the labels; or a dict
            that gives it by feature.
        padded: A feature of varying shape comes as a list of arrays by default. True pads it with
            zeros into one array. A `Pad`, or a dict with one for each feature, also adds
            `NAME_mask`.
        flat: Give features of varying length end to end, with `NAME_offsets`.
        stack: Join features of one shape along a new last axis, as in `{"x": ["u", "v"]}`.
        windows: Yield windows of consecutive examples, as `{"past": ..., "future": ...}`.
        patches: Yield patches of the examples, with `patch_corner`.
        subset: Use only these examples. Give a bool for each example, or their positions, in the
            order that `columns` has them.
        weights: A weight for each example. Examples are then drawn with replacement, and an epoch
            keeps its length. With `windows`, both `subset` and `weights` go by the last row of each
            window's past.
        balance: A feature whose classes are to be drawn equally often.
        bucket: Make batches of examples in which this feature has a similar length.
        origin: Add `origin_file` and `origin_row`: where in the sources each example came from.
        threads: Default: the cores that this process may use.
        prefetch: How many batches to keep ready. Default: one for each thread, within the budget.
        memory_budget: The bytes that the loader may use for the batches that it is preparing, and
            to keep a small split in memory.
        storage_options: For a URL: the keyword arguments of `obstore.store.from_url`.
        cache_dir: A folder on a local disk, for copies of what is read. Processes may share it.
        cache_size: The largest size of that folder, in bytes. Default: four fifths of the room on
            its disk.
        reshuffle_each_iteration: False makes every loop repeat the same epochs.
        map: A function `f(batch, rng)`, whose result is yielded instead of the batch. It runs last,
            on the loader's threads. `rng` is a NumPy generator, seeded from `seed`, the step and
            the rank.
    """
    return call.batches()
