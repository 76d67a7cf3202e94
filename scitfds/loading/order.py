"""Which examples a worker gets at a step: a pure function of seed, epoch and step.

Runs resume across releases, so the permutation is part of the interface. Do not change it.
"""

import dataclasses
import hashlib

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.options import Options
from scitfds.support.jit import kernel

_ROUNDS = 8
# A Feistel network over very few bits favours some permutations.
_MIN_HALF_BITS = 4


@dataclasses.dataclass(frozen=True)
class Schedule:
    """An epoch is an order of all examples, cut into steps, each dealt out to the workers."""

    size: int
    options: Options

    def __post_init__(self) -> None:
        if not self.steps_per_epoch:
            raise UsageError(
                f"The split has {self.size} examples, fewer than one step of {self.global_batch}, "
                "so drop_remainder would drop them all. Use a smaller batch_size."
            )

    @property
    def global_batch(self) -> int:
        return self.options.batch_size * self.options.world_size

    @property
    def steps_per_epoch(self) -> int:
        full, rest = divmod(self.size, self.global_batch)
        return full + (rest > 0 and not self.options.drop_remainder)

    @property
    def stop_step(self) -> int | None:
        epochs = self.options.epochs
        return None if epochs is None else epochs * self.steps_per_epoch

    def share(self, step_in_epoch: int, rank: int) -> range:
        """A worker's positions in the epoch. A short last step is dealt as evenly as can be."""
        first = step_in_epoch * self.global_batch
        each, extra = divmod(min(self.global_batch, self.size - first), self.options.world_size)
        start = first + rank * each + min(rank, extra)
        return range(start, start + each + (rank < extra))

    def at(self, step: int) -> tuple[np.ndarray, int]:
        """This worker's examples at a step, and how many all workers drew before the first."""
        epoch, step_in_epoch = divmod(step, self.steps_per_epoch)
        share = self.share(step_in_epoch, self.options.rank)
        examples = np.arange(share.start, share.stop)
        if self.options.shuffle:
            keys = epoch_keys(self.options.seed, epoch)
            permute(examples, self.size, min(self.options.block_size, self.size), keys)
        return examples, epoch * self.size + share.start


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
    for n in range(len(positions)):
        number, within = positions[n] // block, positions[n] % block
        walking = number < blocks  # the short last block keeps its turn
        while walking:
            left, right = np.uint64(number) >> bits, np.uint64(number) & mask
            for turn in range(_ROUNDS):
                mixed = (right ^ keys[turn]) * np.uint64(0xBF58476D1CE4E5B9)
                mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0x94D049BB133111EB)
                left, right = right, left ^ (mixed >> np.uint64(32) & mask)
            number = np.int64(left << bits | right)
            walking = number >= blocks
        positions[n] = (number * block + within + rotation) % size
