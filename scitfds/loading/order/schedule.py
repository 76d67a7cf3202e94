"""Which examples a worker gets at a step: a pure function of seed, epoch and step.

Runs resume across releases, so the permutation is part of the interface. Do not change it.
"""

import hashlib
import itertools
from typing import NamedTuple

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.options import Options
from scitfds.loading.order.sampling import Sampler, draw_weighted
from scitfds.support.jit import kernel

_ROUNDS = 8
# A Feistel network over very few bits favours some permutations.
_MIN_HALF_BITS = 4
_CHUNK = 1024
NO_END = 1 << 62


class Draw(NamedTuple):
    """A worker's examples at some steps, end to end."""

    examples: np.ndarray
    bounds: list[int]  # of each step among the examples
    epochs: list[int]  # of each step
    first_turns: list[int]  # for each step, how many examples all workers drew before its first
    tickets: np.ndarray  # what each one's random numbers follow from, besides seed and epoch


class Schedule:
    """An epoch is an order of all examples, cut into steps, each dealt out to the workers."""

    def __init__(self, size: int, options: Options, sampler: Sampler | None = None) -> None:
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
        self._tickets = self.sampler.tickets if options.transforms else None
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

    def draw(self, steps: range) -> Draw:
        options = self.options
        epochs = [step // self.steps_per_epoch for step in steps]
        shares = [self.share(step % self.steps_per_epoch, options.share.rank) for step in steps]
        bounds = list(itertools.accumulate(map(len, shares), initial=0))
        examples = np.concatenate([np.arange(share.start, share.stop) for share in shares])
        chosen, aliases = self.sampler.chosen, self.sampler.aliases
        # An example that is drawn twice in an epoch must not get the same crop twice.
        tickets = None if aliases is None else examples.copy()
        for epoch in set(epochs) if self.is_random else ():
            first, keys = epochs.index(epoch), epoch_keys(options.seed, epoch)
            some = examples[bounds[first] : bounds[first + epochs.count(epoch)]]
            if aliases is None:
                permute(some, self.size, min(options.block_size, self.size), keys)
            else:
                draw_weighted(some, aliases, keys)
        if self._tickets is not None:
            tickets = self._tickets.take(examples)
        examples = examples if chosen is None else chosen.take(examples)
        turns = [e * self.size + share.start for e, share in zip(epochs, shares, strict=True)]
        return Draw(examples, bounds, epochs, turns, examples if tickets is None else tickets)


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


def epoch_keys(seed: int, epoch: int) -> np.ndarray:
    digest = hashlib.shake_128(f"scitfds order {seed} {epoch}".encode()).digest(8 * (_ROUNDS + 1))
    return np.frombuffer(digest, "<u8")


@kernel
def permute(positions: np.ndarray, size: int, block: int, keys: np.ndarray) -> None:
    """Replaces each position in an epoch by its example, in constant memory.

    Blocks go through a Feistel network, again and again until the result is in range. The whole
    is then rotated, so that blocks have other boundaries each epoch.
    """
    blocks = size // block
    half = _MIN_HALF_BITS
    while 1 << 2 * half < blocks:
        half += 1
    bits, mask = np.uint64(half), np.uint64((1 << half) - 1)
    rotation = np.int64(keys[_ROUNDS] % np.uint64(size))
    numbers, walkers = np.empty(_CHUNK, np.uint64), np.empty(_CHUNK, np.uint64)
    left, right = np.empty(_CHUNK, np.uint64), np.empty(_CHUNK, np.uint64)
    for first in range(0, len(positions), _CHUNK):
        some, walking = positions[first : first + _CHUNK], 0
        for n in range(len(some)):
            numbers[n], walkers[walking] = some[n] if block == 1 else some[n] // block, n
            walking += numbers[n] < np.uint64(blocks)  # the short last block keeps its turn
        # A round at a time over all that still walk, so that no step waits for the one before.
        while walking:
            for n in range(walking):
                left[n], right[n] = numbers[walkers[n]] >> bits, numbers[walkers[n]] & mask
            for turn in range(_ROUNDS):
                for n in range(walking):
                    mixed = (right[n] ^ keys[turn]) * np.uint64(0xBF58476D1CE4E5B9)
                    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0x94D049BB133111EB)
                    left[n] ^= mixed >> np.uint64(32) & mask
                left, right = right, left
            walked, walking = walking, 0
            for n in range(walked):
                number = left[n] << bits | right[n]
                numbers[walkers[n]], walkers[walking] = number, walkers[n]
                walking += number >= np.uint64(blocks)
        for n in range(len(some)):
            within = 0 if block == 1 else some[n] % block
            example = np.int64(numbers[n]) * block + within + rotation
            some[n] = example - size if example >= size else example
