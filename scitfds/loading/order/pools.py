"""A shuffle for sources whose rows are decoded in runs, of which memory holds only a pool.

The runs are put in a random order that takes them evenly from all over the source. Each rank gets
one stretch of that order, cut into groups. A round mixes a part of the rows of a few neighbouring
groups; then the oldest group is used up, and the next one joins.

Runs resume across releases, so this is part of the interface. Do not change it.
"""

import functools
from typing import NamedTuple

import numpy as np

from scitfds.loading.options import Options
from scitfds.loading.order.buckets import Buckets
from scitfds.loading.order.permutation import keys_for, permute
from scitfds.loading.order.sampling import Sampler, draw_weighted
from scitfds.support.ragged import offsets_of
from scitfds.transforms.randomness import example_keys, fractions

_GOLDEN = 0.6180339887498949
# A round mixes so many groups while the next is read, if that leaves it enough runs.
_SLIDING_GROUPS, _LEAST_SLIDING_RUNS = 4, 40


class Pool(NamedTuple):
    """
    Attributes:
        size: How many rows memory holds.
        edges: The first example or window of each run, and then the total.
        costs: For each run, the rows that must be held to give its examples.
    """

    size: int
    edges: np.ndarray
    costs: np.ndarray


class _Stretch(NamedTuple):
    """What one rank gives in one epoch. Each array of `firsts` ends with a total.

    Attributes:
        drawn: With weights, the example at each of the epoch's places, rising.
        runs, places: Of each of its blocks: the run, and its first place in the epoch.
        parts: For each round and each of its groups: from where to where it takes that group.
    """

    drawn: np.ndarray | None
    runs: np.ndarray
    places: np.ndarray
    block_firsts: np.ndarray
    group_blocks: np.ndarray
    parts: np.ndarray
    round_firsts: np.ndarray


class Pools:
    def __init__(
        self,
        pool: Pool,
        sampler: Sampler,
        options: Options,
        own: range,
        lengths: np.ndarray | None,
    ) -> None:
        """`own` is this rank's part of an epoch. `lengths` are for buckets."""
        self.size, self._pool, self._sampler, self._options = pool.size, pool, sampler, options
        self._own, self._lengths, self.runs = own, lengths, len(pool.costs)
        slides = pool.size >= _LEAST_SLIDING_RUNS * pool.costs.max()
        self._width = _SLIDING_GROUPS if slides else 1
        self._group_size = pool.size // (self._width + slides)
        self._stretch = functools.lru_cache(2)(self._planned)
        self._buckets = functools.lru_cache(3)(self._sorted)

    def at(self, epoch: int, turns: range) -> tuple[np.ndarray, np.ndarray]:
        """The examples that this rank gives at some of its turns, and their tickets."""
        if not turns:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        firsts, places = self._stretch(epoch).round_firsts, []
        low, high = firsts.searchsorted([turns[0], turns[-1]], "right") - 1
        for number in (n for n in range(low, high + 1) if firsts[n] < firsts[n + 1]):
            own = np.arange(max(turns.start, firsts[number]), min(turns.stop, firsts[number + 1]))
            own -= firsts[number]
            if self._lengths is not None:
                skipped, buckets = self._buckets(epoch, number)
                own[own >= skipped] = skipped + buckets.moved(epoch, own[own >= skipped] - skipped)
            places.append(self._places(epoch, number, own))
        return self._examples(epoch, np.concatenate(places))

    def runs_at(self, epoch: int, turn: int) -> list[np.ndarray]:
        """Those that are used up, those that are not, and those of the next round that are due."""
        if self._width == 1 or turn >= len(self._own):
            return [np.empty(0, np.int64)] * 3
        stretch = self._stretch(epoch)
        number = int(stretch.round_firsts.searchsorted(turn, "right")) - 1
        first, stop = stretch.round_firsts[number : number + 2]
        groups = number + np.array([-self._width, 0, self._width, self._width + 1])
        old, oldest, coming, end = stretch.group_blocks.take(groups, mode="clip")
        # They are read in the middle of the round, when no thread is still in the one before.
        share = np.clip(1.5 * (turn - first) / (stop - first) - 0.25, 0, 1)
        due = coming + int(share * (end - coming))
        return [stretch.runs[old:oldest], stretch.runs[oldest:end], stretch.runs[coming:due]]

    def _examples(self, epoch: int, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (drawn := self._stretch(epoch).drawn) is not None:
            return drawn[places], places
        return self._sampler.at(places, with_tickets=bool(self._options.transforms))

    def _places(self, epoch: int, number: int, turns: np.ndarray) -> np.ndarray:
        """In the epoch, of some turns of one round."""
        stretch, drawn = self._stretch(epoch), (self._options.seed, epoch, self._own.start)
        parts, found = stretch.parts[number], turns.copy()
        firsts = offsets_of(parts[:, 1] - parts[:, 0])
        permute(found, firsts[-1], 1, keys_for("round", *drawn, number))
        owners = firsts.searchsorted(found, "right") - 1
        for owner in np.unique(owners).tolist():
            group, is_own = number + owner, owners == owner
            first, stop = stretch.block_firsts[stretch.group_blocks[group : group + 2]]
            within = found[is_own] - firsts[owner] + parts[owner, 0]
            permute(within, stop - first, 1, keys_for("group", *drawn, group))
            found[is_own] = first + within
        blocks = stretch.block_firsts.searchsorted(found, "right") - 1
        return stretch.places[blocks] + found - stretch.block_firsts[blocks]

    def _sorted(self, epoch: int, number: int) -> tuple[int, Buckets]:
        """The turns of a round that end the step before, and the buckets of its others."""
        first, stop = self._stretch(epoch).round_firsts[number : number + 2].tolist()
        rows, lengths = self._options.batch_size, np.asarray(self._lengths)
        skipped = min(-first % rows, stop - first)

        def lengths_at(_: int, turns: np.ndarray) -> np.ndarray:
            return lengths[self._examples(epoch, self._places(epoch, number, skipped + turns))[0]]

        return skipped, Buckets(
            lengths_at, stop - first - skipped, rows, self._options.seed + number
        )

    def _planned(self, epoch: int) -> _Stretch:
        drawn, runs, starts, counts = self._blocks(epoch)
        order = self._spread(epoch, len(runs))
        firsts = offsets_of(counts[order])
        clipped = np.clip(firsts, self._own.start, self._own.stop)
        is_own = np.diff(clipped) > 0
        runs, places = runs[order][is_own], (starts[order] + (clipped - firsts)[:-1])[is_own]
        block_firsts, costs = (
            offsets_of(np.diff(clipped)[is_own]),
            offsets_of(self._pool.costs[runs]),
        )
        count = 1 if costs[-1] <= self.size else -(-costs[-1] // self._group_size)
        group_blocks = np.unique(costs.searchsorted(np.arange(count + 1) * costs[-1] // count))
        sizes = np.diff(block_firsts[group_blocks])
        width = min(self._width, len(sizes))
        rounds = np.arange(len(sizes) - width + 1)[:, None]
        groups = rounds + np.arange(width)
        joined, left = np.maximum(0, groups - width + 1), np.minimum(groups + 1, len(rounds))
        parts = np.stack(
            [sizes[groups] * (rounds + n - joined) // (left - joined) for n in (0, 1)], -1
        )
        round_firsts = offsets_of(np.diff(parts).sum((1, 2)))
        return _Stretch(drawn, runs, places, block_firsts, group_blocks, parts, round_firsts)

    def _blocks(self, epoch: int) -> tuple[np.ndarray | None, np.ndarray, np.ndarray, np.ndarray]:
        """What was drawn, and each block's run, first place and size. Most runs are one block."""
        sampler, drawn = self._sampler, None
        if sampler.aliases is not None:
            drawn = np.arange(sampler.size)
            draw_weighted(drawn, sampler.aliases, keys_for("order", self._options.seed, epoch))
            drawn.sort()
        edges = self._pool.edges
        firsts = sampler.places_before(edges) if drawn is None else drawn.searchsorted(edges)
        counts = np.diff(firsts)
        pieces = np.sign(counts)
        if drawn is not None:  # a heavy run comes back several times, or it would fill its rounds
            pieces = np.maximum(pieces, counts * pieces.sum() // sampler.size)
        runs = np.repeat(np.arange(len(counts)), pieces)
        within = np.arange(len(runs)) - offsets_of(pieces)[runs]
        starts = firsts[runs] + counts[runs] * within // pieces[runs]
        return drawn, runs, starts, np.diff(starts, append=sampler.size)

    def _spread(self, epoch: int, count: int) -> np.ndarray:
        """An order in which each pool has one block of each part of the source.

        A source that is sorted by class then has every class in every pool.
        """
        numbers = np.arange(count)
        mixed = self._group_size * self._width * len(self._pool.costs) // self._pool.costs.sum()
        strata = numbers * min(count, max(1, int(mixed))) // count
        keys = example_keys(self._options.seed, 0, np.full(count, epoch), numbers)
        drawn, ranks = fractions(keys, "pool")[:, 0], np.empty_like(numbers)
        ranks[np.lexsort((drawn, strata))] = numbers - strata.searchsorted(strata)
        phases = (strata * _GOLDEN + drawn[0]) % 1
        return ((ranks + phases) / np.bincount(strata)[strata]).argsort(kind="stable")
