"""Puts a `Feed` together, from a split, what is wanted of it, and the options."""

import functools
from collections.abc import Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.budget import Budget
from scitfds.loading.cuts import Cut, bytes_within
from scitfds.loading.feed import Feed
from scitfds.loading.finishing.choosing import features_named
from scitfds.loading.finishing.reading import Reading
from scitfds.loading.lookahead import Lookahead
from scitfds.loading.options import Options
from scitfds.loading.order.sampling import sampler_for
from scitfds.loading.order.schedule import Schedule
from scitfds.loading.order.windows import WindowIndex
from scitfds.loading.patch_plan import PatchPlan
from scitfds.loading.sources.base import BatchSource, Read
from scitfds.loading.sources.memory import InMemory, kept_in_memory
from scitfds.loading.sources.scanning import read_columns, scan
from scitfds.loading.sources.wrappers import Joined, Stacked, Traced, Windowed
from scitfds.loading.splits.base import Split
from scitfds.support import ragged
from scitfds.support.console import format_bytes, warn
from scitfds.support.ragged import Ragged

_SMALL_REQUEST_BYTES = 64 << 10
_REMOTE_THREADS = 8
_KEPT_SHARE = 0.75  # of the memory budget


def feed_of(split: Split, reading: Reading, windows: WindowIndex | None, options: Options) -> Feed:
    labels = _classes(split, options.balance) if options.balance else None
    plan = PatchPlan(split, reading.features, windows, options) if options.patches else None
    choice = plan.choice if plan else None
    sampler = sampler_for(options, split.firsts, windows, split.shares, labels, choice)
    cuts = [crop.cut for crop in reading.crops]
    if plan:
        sampler, *cuts = plan.sampled(sampler)
    lengths = None if options.bucket is None else _lengths(split, options.bucket, options)
    schedule = Schedule(sampler.size, options, sampler, lengths)
    span = 1 if windows is None else windows.length
    source, budget, kept, is_parted = _source(split, reading, cuts, span, options)
    if options.origin:
        source = Traced(source, split.origins())
    parts = []
    if windows is not None and options.windows:
        back = options.windows.back
        parts = [Windowed(source, windows, part) for part in (slice(back), slice(back, None))]
        source = Windowed(source, windows)
    if is_parted:  # whole records are neither kept nor to be fetched early
        return Feed(source, schedule, budget, None, None, parts, cuts)
    rows_of = functools.partial(_rows, schedule, windows)
    lookahead = Lookahead(split, rows_of, span * options.batch_size)
    return Feed(source, schedule, budget, lookahead, kept, parts, cuts)


def _source(
    split: Split, reading: Reading, cuts: Sequence[Cut], span: int, options: Options
) -> tuple[BatchSource, Budget, InMemory | None, bool]:
    """Of rows. Also the budget that it leaves, its copy in memory, and whether it parts records."""
    budget, features = _for_storage(split, options, span), reading.features
    room = int(_KEPT_SHARE * budget.memory)
    boxes = {name: (placing, cut.shape) for cut in cuts for name, placing in cut.placings.items()}
    apart = [f for f in features if f.is_static or (f.name in boxes and split.reads_parts(f))]
    others = [feature for feature in features if feature not in apart]
    is_plain, is_parted = not (apart or cuts), not all(feature.is_static for feature in apart)
    is_read_again = options.epochs != 1 or options.reshuffle_each_iteration or span > 1 or cuts
    sources, kept = list[BatchSource](), None
    if others:
        source = (
            split.scanner(others) if is_parted else split.source(others, reading.lookups, budget)
        )
        if reading.stacks and is_plain:
            source = Stacked(source, reading.stacks, reading.kept)
        is_final = reading.is_final and options.dtype is None
        kept = kept_in_memory(source, room, span > 1, is_final) if is_read_again else None
        sources.append(kept or source)
    held = kept.nbytes if kept else 0
    if is_plain:
        return sources[0], budget.less(held), kept, False
    in_parts = split.in_parts(apart, room - held)
    nbytes = sum(bytes_within(f, *boxes.get(f.name, ((), ()))) for f in features)
    source = Joined([*sources, *in_parts], nbytes)
    if reading.stacks:
        source = Stacked(source, reading.stacks, reading.kept)
    return source, budget.less(held + sum(one.nbytes for one in in_parts)), kept, is_parted


def _rows(schedule: Schedule, windows: WindowIndex | None, steps: range) -> np.ndarray:
    examples = schedule.draw(steps).examples
    return examples if windows is None else windows.rows(examples)


def _for_storage(split: Split, options: Options, span: int) -> Budget:
    budget = options.budget.less(split.held_bytes)
    if not split.costs_requests:
        return budget
    is_drawn = split.shares or options.balance or options.weights is not None or options.bucket
    run = split.stored_bytes * (span + (0 if is_drawn else options.block_size - 1))
    if (options.shuffle or is_drawn) and run < _SMALL_REQUEST_BYTES:
        size = format_bytes(split.stored_bytes * len(split))
        block = 1 << (2 * _SMALL_REQUEST_BYTES // split.stored_bytes).bit_length()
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
    values = read_columns(split.scanner([feature]), [feature])[feature.name].ravel()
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

    lengths = np.concatenate([some for _, some in scan(split.scanner([feature]), measure)])
    if not ((lengths >= 0) & (lengths < np.inf)).all():
        raise UsageError(
            f"'{name}' is negative or missing somewhere, so it is no length to bucket."
        )
    return lengths
