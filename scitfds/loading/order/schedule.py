"""Which examples a worker gets at a step: a pure function of seed, epoch and step.

Runs resume across releases, so the order is part of the interface. Do not change it.
"""

import itertools
from typing import NamedTuple

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.options import Options
from scitfds.loading.order.buckets import Buckets
from scitfds.loading.order.permutation import keys_for, permute
from scitfds.loading.order.pools import Pool, Pools
from scitfds.loading.order.sampling import Sampler, draw_weighted

NO_END = 1 << 62


class Draw(NamedTuple):
    """A worker's examples at some steps, end to end."""

    examples: np.ndarray
    bounds: list[int]  # of each step among the examples
    epochs: list[int]  # of each step
    first_turns: list[int]  # for each step, how many examples all workers drew before its first
    tickets: np.ndarray  # what each one's random numbers follow from, besides seed and epoch

    @property
    def example_epochs(self) -> np.ndarray:
        if self.epochs[0] == self.epochs[-1] or not self.bounds[-1]:
            return np.full(len(self.examples), self.epochs[0])
        return np.repeat(self.epochs, np.diff(self.bounds))


NO_DRAW = Draw(np.zeros(0, np.int64), [0, 0], [0], [0], np.zeros(0, np.int64))


class Schedule:
    """An epoch is an order of all examples, cut into steps, each dealt out to the workers."""

    def __init__(
        self,
        size: int,
        options: Options,
        sampler: Sampler | None = None,
        lengths: np.ndarray | None = None,
        pool: Pool | None = None,
    ) -> None:
        """`lengths` are those of all examples, for batches of similar ones."""
        self.size, self.options, self.sampler = size, options, sampler or Sampler(size)
        self.is_random = options.shuffle or self.sampler.aliases is not None
        self.global_batch = options.batch_size * options.share.world_size
        full, rest = divmod(size, self.global_batch)
        self.steps_per_epoch = full + (rest > 0 and not options.drop_remainder)
        if not self.steps_per_epoch:
            raise UsageError(
                f"An epoch has {size} examples, fewer than one step of {self.global_batch}, "
                "so drop_remainder would drop them all. Use a smaller batch_size."
            )
        self._buckets = self.pools = None
        if pool is not None:
            self.pools = Pools(
                pool, self.sampler, options, self.stretch(options.share.rank), lengths
            )
        elif lengths is not None:
            self._buckets = Buckets(
                lambda epoch, positions: lengths.take(self._at(epoch, positions)[0]),
                min(size, self.steps_per_epoch * self.global_batch),
                self.global_batch,
                options.seed if self.is_random else None,
            )
        # The steps of one pass, which is `epochs` long.
        self.stop_step = None if options.epochs is None else options.epochs * self.steps_per_epoch

    def share(self, step_in_epoch: int, rank: int) -> range:
        """A worker's positions in the epoch. A short last step is dealt as evenly as can be."""
        first = step_in_epoch * self.global_batch
        each, extra = divmod(
            min(self.global_batch, self.size - first), self.options.share.world_size
        )
        start = first + rank * each + min(rank, extra)
        return range(start, start + each + (rank < extra))

    def stretch(self, rank: int) -> range:
        """A worker's part of an epoch, where each has its examples in one piece."""
        full = self.size // self.global_batch
        last, first = self.share(full, rank), full * self.options.batch_size * rank
        start = first + last.start - full * self.global_batch
        return range(start, start + full * self.options.batch_size + len(last))

    def draw(self, steps: range) -> Draw:
        drawn, sizes, epochs, turns = [], [], [], []
        length, rows = self.steps_per_epoch, self.options.batch_size
        for epoch in range(steps[0] // length, steps[-1] // length + 1):
            own = np.arange(
                max(steps[0] - epoch * length, 0), min(steps.stop - epoch * length, length)
            )
            starts = own * self.global_batch + self.options.share.rank * rows
            last = self.share(
                int(own[-1]), self.options.share.rank
            )  # the only one that may be short
            starts[-1], count = last.start, (len(own) - 1) * rows + len(last)
            if self.pools:
                drawn.append(self.pools.at(epoch, range(own[0] * rows, own[0] * rows + count)))
            else:
                positions = (starts[:, None] + np.arange(min(rows, count))).ravel()[:count]
                if self._buckets:
                    positions = self._buckets.moved(epoch, positions)
                drawn.append(self._at(epoch, positions))
            sizes += [*[rows] * (len(own) - 1), len(last)]
            epochs += [epoch] * len(own)
            turns += (starts + epoch * self.size).tolist()
        examples, tickets = map(np.concatenate, zip(*drawn, strict=True)) if drawn[1:] else drawn[0]
        return Draw(examples, [*itertools.accumulate(sizes, initial=0)], epochs, turns, tickets)

    def _at(self, epoch: int, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The examples at some positions of an epoch, and their tickets."""
        options, aliases = self.options, self.sampler.aliases
        places = positions.copy()
        if aliases is not None:
            draw_weighted(places, aliases, keys_for("order", options.seed, epoch))
            return places, positions  # one that is drawn twice must not get the same crop twice
        if options.shuffle:
            block = min(options.block_size, self.size)
            permute(places, self.size, block, keys_for("order", options.seed, epoch))
        return self.sampler.at(places, with_tickets=bool(options.transforms))


class Passes:
    """The steps that each loop over the batches takes.

    Attributes:
        next_start: The first step of the next loop.
    """

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self.next_start = schedule, schedule.options.start_step

    @property
    def upcoming(self) -> range:
        start, length = self.next_start, self._schedule.stop_step
        if length is None:
            return range(start, NO_END)
        moves_on = self._schedule.options.reshuffle_each_iteration
        return range(start, _next_multiple(start, length) if moves_on else length)

    def begin(self) -> range:
        steps = self.upcoming
        self.next_start = self._schedule.options.start_step
        self.reach(steps.start)
        return steps

    def reach(self, step: int) -> None:
        """Keeps later loops off this step's epochs. A loop without end takes them one by one."""
        schedule = self._schedule
        if schedule.options.reshuffle_each_iteration:
            self.next_start = _next_multiple(step, schedule.stop_step or schedule.steps_per_epoch)


def _next_multiple(step: int, length: int) -> int:
    return (step // length + 1) * length
