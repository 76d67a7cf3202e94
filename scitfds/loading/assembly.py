"""Puts a `Feed` together, from a split, what is wanted of it, and the options."""

import itertools
from collections.abc import Callable

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.budget import Budget
from scitfds.loading.feed import Feed
from scitfds.loading.finishing.choosing import features_named
from scitfds.loading.finishing.reading import Reading
from scitfds.loading.lookahead import Lookahead
from scitfds.loading.options import Options
from scitfds.loading.order.pools import Pool
from scitfds.loading.order.sampling import Choice, sampler_for
from scitfds.loading.order.schedule import Schedule
from scitfds.loading.order.windows import WindowIndex
from scitfds.loading.patch_plan import PatchPlan
from scitfds.loading.sources.base import Read
from scitfds.loading.sources.pooled import Pooled
from scitfds.loading.sources.scanning import read_columns, scan
from scitfds.loading.sources.wrappers import Traced, Windowed
from scitfds.loading.splits.base import Split
from scitfds.loading.supply import Access, Supply, supply_of
from scitfds.support import ragged
from scitfds.support.console import format_bytes, warn
from scitfds.support.ragged import Ragged

_SMALL_REQUEST_BYTES = 64 << 10
_REMOTE_THREADS = 8


def feed_of(
    split: Split,
    reading: Reading,
    windows: WindowIndex | None,
    options: Options,
    saved_pool: int | None = None,
) -> Feed:
    """`saved_pool` is the size of pool to take, if the budget allows it."""
    _check_stacked_axes(split, options)
    labels = _classes(split, options.balance) if options.balance else None
    plan = PatchPlan(split, reading.features, windows, options) if options.patches else None
    choice = plan.choice if plan else None
    if choice is None and options.subset is not None:
        choice = Choice.of(options, len(split), windows)
    cuts = [crop.cut for crop in reading.crops]
    shapes = [(plan.placings, plan.shape)] if plan else [cut[:2] for cut in cuts]
    boxes = {name: (own, shape) for placings, shape in shapes for name, own in placings.items()}
    budget = _for_storage(split, options, 1 if windows is None else windows.length)
    access = _access(split, reading, options, choice)._replace(pool=saved_pool)
    supply = supply_of(split.examples, reading, boxes, budget, access)
    choice = choice.rising() if choice and supply.pool else choice
    sampler = sampler_for(options, split.firsts, windows, split.shares, labels, choice)
    if plan:
        sampler, *cuts = plan.sampled(sampler)
    lengths = None if options.bucket is None else _lengths(split, options.bucket, options)
    pool = _pool(*supply.pool, windows, access.span) if supply.pool else None
    schedule = Schedule(sampler.size, options, sampler, lengths, pool)
    source, parts = Traced(supply.source, split.origins()) if options.origin else supply.source, []
    if windows is not None and options.windows:
        back = options.windows.back
        # A step that spans two pools would load each of them twice.
        halves = () if pool else (slice(back), slice(back, None))
        parts = [Windowed(source, windows, half) for half in halves]
        source = Windowed(source, windows)
    reach = _reach(split, supply, schedule, windows, access.span)
    rest = supply.kept, parts, cuts, split.examples.check_unchanged
    return Feed(source, schedule, budget.less(supply.nbytes), reach, *rest)


def _check_stacked_axes(split: Split, options: Options) -> None:
    """On a square grid, the shapes would not show that one member is transposed."""
    for stack, named in options.stacked.items():
        members = [feature.name for feature in features_named(named, split.features)]
        axes = [(name, [*split.axis_names[name]]) for name in members if name in split.axis_names]
        for (one, ours), (other, theirs) in itertools.pairwise(axes):
            if ours != theirs and sorted(ours) == sorted(theirs):
                raise UsageError(
                    f"'{one}' has the axes {ours} and '{other}' has {theirs}, so the stack "
                    f"'{stack}' would join values of different places. Transpose one in its "
                    "source, or leave it out."
                )


def _is_drawn(split: Split, options: Options) -> bool:
    return bool(split.shares or options.balance or options.weights is not None)


def _access(split: Split, reading: Reading, options: Options, choice: Choice | None) -> Access:
    span, is_shuffled = options.windows.span if options.windows else 1, options.shuffle
    is_shuffled |= _is_drawn(split, options)
    is_mixed = options.bucket is not None or (choice and (np.diff(choice.rows) < 0).any())
    is_repeated = options.epochs != 1 or options.reshuffle_each_iteration or span > 1
    return Access(
        span=span,
        is_repeated=is_repeated or options.patches is not None,
        is_final=reading.is_final and options.dtype is None,
        is_shuffled=is_shuffled,
        is_rising=not (is_shuffled or is_mixed),
    )


def _pool(size: int, pooled: Pooled, windows: WindowIndex | None, span: int) -> Pool:
    """A window may reach into the next run."""
    edges = pooled.edges
    ends = edges.take(edges.searchsorted(edges[1:] + span - 1), mode="clip")
    return Pool(size, edges if windows is None else windows.count_before(edges), ends - edges[:-1])


def _reach(
    split: Split, supply: Supply, schedule: Schedule, windows: WindowIndex | None, span: int
) -> Callable[[int], None] | None:
    """What to do once a step has been read, for the sake of later ones."""
    rows = schedule.options.batch_size
    if supply.pool and (pools := schedule.pools):
        pooled = supply.pool[1]

        def expect(step: int) -> None:
            epoch, step = divmod(step - 1, schedule.steps_per_epoch)
            used_up, needed, due = (
                {*some.tolist(), *np.minimum(some + (span > 1), len(pooled.edges) - 2).tolist()}
                for some in pools.runs_at(epoch, (step + 1) * rows)
            )
            pooled.expect(used_up - needed, due)

        return expect

    def rows_of(steps: range) -> np.ndarray:
        examples = schedule.draw(steps).examples
        return examples if windows is None else windows.rows(examples)

    rows *= 1 if windows is None else windows.length
    return Lookahead(split.examples, rows_of, rows).reach if supply.reads_whole else None


def _for_storage(split: Split, options: Options, span: int) -> Budget:
    budget = options.budget.less(split.examples.held_bytes)
    if not split.examples.costs_requests:
        return budget
    is_drawn = _is_drawn(split, options) or options.bucket
    run = split.examples.stored_bytes * (span + (0 if is_drawn else options.block_size - 1))
    if (options.shuffle or is_drawn) and run < _SMALL_REQUEST_BYTES:
        size = format_bytes(split.examples.stored_bytes * len(split))
        block = 1 << (2 * _SMALL_REQUEST_BYTES // split.examples.stored_bytes).bit_length()
        warn(
            f"{split.name} ({size}) fits neither in a cache nor in the memory_budget, so each "
            f"{format_bytes(run)} will cost a request. Give it room in a cache_dir"
            + ("." if is_drawn else f", or use block_size={block}.")
        )
    # Threads that wait for a server take no core.
    return budget._replace(threads=options.threads or max(budget.threads, _REMOTE_THREADS))


def _classes(split: Split, name: str) -> np.ndarray:
    """A number for each example's class."""
    feature, *others = features_named([name], split.features)
    if others or not feature.is_one_value:
        raise UsageError(f"balance needs one class an example, and '{name}' has more values.")
    split.check_readable([feature], every=False)
    values = read_columns(split.examples.scanner([feature]), [feature])[feature.name].ravel()
    if values.dtype.hasobject:
        numbers: dict[bytes, int] = {}
        return np.array([numbers.setdefault(value, len(numbers)) for value in values])
    distinct, classes = np.unique(values, return_inverse=True)
    if values.dtype.kind in "fc" and 2 * len(distinct) > max(len(values), 16):
        raise UsageError(f"'{name}' is a quantity, with no classes to balance. Pass weights.")
    return classes


def _lengths(split: Split, name: str, options: Options) -> np.ndarray:
    """Of each example. A stack or a group goes by its first feature that varies."""
    features = features_named(options.stacked.get(name, [name]), split.features)
    feature = next((one for one in features if one.fixed_shape is None), features[0])
    is_own_length = len(features) == 1 and feature.is_one_value and feature.dtype.kind in "iufO"
    if feature.fixed_shape is not None and not is_own_length:
        raise UsageError(
            f"'{name}' has one shape in every example. Give bucket a feature whose shape varies, "
            "or one that holds each example's length."
        )
    split.check_readable([feature], every=False)

    def measure(_: slice, read: Read) -> np.ndarray:
        values = read[feature.name]
        if isinstance(values, Ragged):
            return np.diff(ragged.flat_offsets(values)).astype(np.float32)
        return values.astype(np.float32).ravel()

    lengths = np.concatenate([some for _, some in scan(split.examples.scanner([feature]), measure)])
    if not ((lengths >= 0) & (lengths < np.inf)).all():
        raise UsageError(
            f"'{name}' is negative or missing somewhere, so it is no length to bucket."
        )
    return lengths
