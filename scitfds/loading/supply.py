"""Decides how each feature is read and what is kept in memory, and joins the sources for that."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.budget import Budget
from scitfds.loading.cuts import bytes_within
from scitfds.loading.finishing.reading import Reading
from scitfds.loading.sources.base import MOST_CALL_BYTES, BatchSource
from scitfds.loading.sources.memory import InMemory, kept_in_memory
from scitfds.loading.sources.pooled import Pooled
from scitfds.loading.sources.runs import merged
from scitfds.loading.sources.wrappers import Joined, Stacked
from scitfds.loading.splits.examples import Chunks, Examples
from scitfds.storage.schema import Feature
from scitfds.support.boxes import Placing
from scitfds.support.console import format_bytes

KEPT_SHARE = 0.75  # of the memory budget
# Of that: for small columns beside large ones that do not fit.
_SMALL_SHARE = 0.25
_LEAST_MIXED_RUNS, _MOST_MIXED_RUNS = 10, 256
_RUN_BYTES, _MANY_ROWS = 1 << 20, 64
# What threads that go through the examples in order have under way.
_PASS_BYTES, _PASS_RUNS = 128 << 20, 4


class Access(NamedTuple):
    """How the examples will be asked for.

    Attributes:
        span: How many rows a window reaches over.
        is_final: Nothing reads the values again before they are handed over.
        is_shuffled: In a random order, which may be one by pools.
        is_rising: In the order of their numbers.
        pool: The size of pool that a saved run had.
    """

    span: int = 1
    is_repeated: bool = True
    is_final: bool = True
    is_shuffled: bool = False
    is_rising: bool = False
    pool: int | None = None


@dataclasses.dataclass(frozen=True)
class Supply:
    """
    Attributes:
        nbytes: What it takes of the budget.
        kept: Its copy in memory, if that has all features but static ones.
        pool: If the order must go by pools: their size, and what holds them.
        reads_whole: It reads each example that it is asked for, and all of it.
    """

    source: BatchSource
    nbytes: int = 0
    kept: InMemory | None = None
    pool: tuple[int, Pooled] | None = None
    reads_whole: bool = True


def supply_of(
    examples: Examples,
    reading: Reading,
    boxes: Mapping[str, tuple[Placing, Sequence[int]]],
    budget: Budget,
    access: Access,
) -> Supply:
    """`boxes` has what is cut from each feature."""
    features, room = reading.features, int(KEPT_SHARE * budget.memory)
    apart = [f for f in features if f.is_static or (f.name in boxes and examples.reads_parts(f))]
    others = [feature for feature in features if feature not in apart]
    is_parted = not all(feature.is_static for feature in apart)
    supply, is_plain = None, not (apart or boxes)
    if others:
        is_thin = is_parted and examples.are_records
        source = (
            examples.scanner(others)
            if is_thin
            else examples.source(others, reading.lookups, budget)
        )
        stacked = Stacked(source, reading.stacks, reading.kept) if reading.stacks else source
        supply = _in_memory(examples, others, stacked if is_plain else source, room, access)
        if supply and is_plain:
            return supply
        supply = supply or _over_budget(examples, others, source, room, access)
    sources = [supply.source] if supply else []
    in_parts = examples.in_parts(apart, room - (held := supply.nbytes if supply else 0))
    nbytes = sum(bytes_within(f, *boxes.get(f.name, ((), ()))) for f in features)
    source = sources[0] if is_plain else Joined([*sources, *in_parts], nbytes)
    if reading.stacks:
        source = Stacked(source, reading.stacks, reading.kept)
    held += sum(one.nbytes for one in in_parts)
    if supply is None or is_parted:
        return Supply(source, held, None, supply.pool if supply else None, reads_whole=False)
    return dataclasses.replace(supply, source=source, nbytes=held)


def _coarsest(examples: Examples, features: Sequence[Feature]) -> Chunks | None:
    """Those that cost the most to decode again."""
    each = [(feature, some) for feature in features if (some := examples.chunks(feature))]
    costs = [(x.are_streams, np.diff(x.edges).max() * examples.bytes_of(f)) for f, x in each]
    return each[costs.index(max(costs))][1] if each else None


def _is_held_up(examples: Examples, features: Sequence[Feature], chunks: Chunks) -> bool:
    """Whether a small feature's long chunks would make large runs of the others, as labels' may."""
    heaviest, longest = max(features, key=examples.bytes_of), np.diff(chunks.edges).max()
    own = examples.chunks(heaviest)
    is_finer = own is None or 2 * np.diff(own.edges).max() < longest
    return is_finer and longest * examples.bytes_of(heaviest) > MOST_CALL_BYTES


def _in_memory(
    examples: Examples, features: Sequence[Feature], source: BatchSource, room: int, access: Access
) -> Supply | None:
    how = access.span > 1, access.is_final
    if (chunks := _coarsest(examples, features)) is None:
        # A read for each column of each small row would take most of the first epoch.
        step = 0 if examples.are_records else _RUN_BYTES // source.example_bytes
        edges = np.append(range(0, len(source), step), len(source)) if step >= _MANY_ROWS else None
        kept = kept_in_memory(source, room * access.is_repeated, *how, edges)
        return Supply(kept, kept.nbytes, kept) if kept else None
    if access.pool or (access.is_rising and not access.is_repeated and not chunks.are_streams):
        return None
    edges = merged(chunks.edges, _RUN_BYTES // source.example_bytes)
    if _is_held_up(examples, features, chunks):
        return None
    if kept := kept_in_memory(source, room, *how, edges):
        return Supply(kept, kept.nbytes, kept, reads_whole=False)
    if len(source) * source.example_bytes > room:
        return None
    pooled = Pooled(source, edges, room)  # which takes values of any form
    return Supply(pooled, pooled.nbytes, reads_whole=False)


def _over_budget(
    examples: Examples, features: Sequence[Feature], source: BatchSource, room: int, access: Access
) -> Supply:
    """For a `source` of features that are not all kept."""
    if examples.are_records:
        return Supply(source)
    *lighter, heaviest = sorted(features, key=examples.bytes_of)
    # What is small stays whole, and so does all that is compressed, if that spares a pool.
    compressed = [] if examples.chunks(heaviest) else [f for f in lighter if examples.chunks(f)]
    small = compressed if _fit(examples, compressed, room) else []
    for feature in (feature for feature in lighter if feature not in small):
        small += [feature] if _fit(examples, [*small, feature], _SMALL_SHARE * room) else []
    whole = access._replace(pool=None, is_repeated=True)
    if small and (held := _in_memory(examples, small, examples.source(small), room, whole)):
        large = [feature for feature in features if feature not in small]
        rest = examples, large, examples.source(large), room - held.nbytes, access
        supply = _in_memory(*rest) or _streamed(*rest)
        joined, nbytes = Joined([held.source, supply.source]), held.nbytes + supply.nbytes
        return dataclasses.replace(supply, source=joined, nbytes=nbytes, kept=None)
    return _streamed(examples, features, source, room, access)


def _fit(examples: Examples, features: Sequence[Feature], room: float) -> bool:
    return len(examples) * sum(map(examples.bytes_of, features)) <= room


def _streamed(
    examples: Examples, features: Sequence[Feature], source: BatchSource, room: int, access: Access
) -> Supply:
    if (chunks := _coarsest(examples, features)) is None:
        return Supply(source)
    if chunks.are_streams:
        size = format_bytes(len(source) * source.example_bytes)
        raise UsageError(
            f"These sources have no random access, and their {size} do not fit three quarters of "
            f"the memory_budget. Raise it, or convert them: {chunks.remedy}"
        )
    return _by_runs(source, chunks, room, access)


def _by_runs(source: BatchSource, chunks: Chunks, room: int, access: Access) -> Supply:
    if not (access.is_shuffled or access.is_rising):
        return Supply(source)
    # The size of what varies is only an estimate.
    share = 0.75 if source.varying_bytes else 1
    size = int(share * room) // source.example_bytes
    size = min(size, access.pool or size)
    least = size // _MOST_MIXED_RUNS
    if not access.is_shuffled:
        least = min(_RUN_BYTES // source.example_bytes, size // _PASS_RUNS)
    edges = merged(chunks.edges, max(least, 2 * access.span - 2))
    longest = int(np.diff(edges).max())
    needed = longest * (_LEAST_MIXED_RUNS if access.is_shuffled else 1) * min(2, access.span)
    if size < needed:
        each, enough = (format_bytes(n * source.example_bytes) for n in (longest, 2 * needed))
        raise UsageError(
            f"These sources are decoded {each} at a time, and the memory_budget holds too few of "
            f"those{' to mix' * access.is_shuffled}. Raise it to {enough}, or convert them: "
            + chunks.remedy
        )
    if not access.is_shuffled:
        size = min(size, max(_PASS_BYTES // source.example_bytes, _PASS_RUNS * longest))
    # A pool may overshoot by a run at each end.
    nbytes = (size + 2 * longest * access.is_shuffled) * source.example_bytes
    pooled = Pooled(source, edges, int(nbytes / share))
    pool = (size, pooled) if access.is_shuffled else None
    return Supply(pooled, pooled.nbytes, None, pool, reads_whole=False)


def for_access(
    examples: Examples, features: Sequence[Feature], room: int, access: Access
) -> BatchSource:
    """Outside a loader. It keeps only what would otherwise be decoded again and again."""
    source = examples.source(features)
    if _coarsest(examples, features) is None:
        return source
    supply = _in_memory(examples, features, source, room, access)
    return (supply or _over_budget(examples, features, source, room, access)).source
