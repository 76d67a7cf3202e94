"""Batches of similar length: an epoch's order, sorted pool by pool and cut into steps.

Runs resume across releases, so this is part of the interface. Do not change it.
"""

import collections
import functools
import os
import threading
from collections.abc import Callable

import numpy as np

from scitfds.loading.order.permutation import keys_for, permute

# A pool has at least so many of both, unless the epoch is shorter.
_POOL_STEPS = 1 << 10
_POOL_EXAMPLES = 1 << 18
_KEPT_POOLS = 3
# Lengths count as up to 2% more, so that an example meets others in each epoch.
_JITTER = np.float32(0.02 / 2**32)
_GOLDEN = np.uint32(0x9E3779B9)


class Buckets:
    def __init__(
        self,
        lengths_at: Callable[[int, np.ndarray], np.ndarray],
        size: int,
        step_size: int,
        seed: int | None,
    ) -> None:
        """
        Args:
            lengths_at: float32, of the examples at some positions of an epoch.
            size: The positions that an epoch uses.
            seed: None for steps that run from short to long.
        """
        self._lengths_at, self._size, self._step_size, self._seed = (
            lengths_at,
            size,
            step_size,
            seed,
        )
        self._pool_size = step_size * max(_POOL_STEPS, -(-_POOL_EXAMPLES // step_size))
        self._last_pool = max(0, size // self._pool_size - 1)  # which takes the rest too
        self._pool = functools.lru_cache(_KEPT_POOLS)(self._arranged)
        # One thread sorts while the others wait. By process, since a fork may copy a taken lock.
        self._locks: dict[int, threading.Lock] = collections.defaultdict(threading.Lock)

    def moved(self, epoch: int, positions: np.ndarray) -> np.ndarray:
        """Where the examples for some rising positions would stand without buckets."""
        pools = np.minimum(positions // self._pool_size, self._last_pool)
        found = np.empty_like(positions)
        for number in range(pools[0], pools[-1] + 1) if len(pools) else ():
            with self._locks[os.getpid()]:
                pool = self._pool(0 if self._seed is None else epoch, number)
            own = slice(*pools.searchsorted([number, number + 1]))
            found[own] = pool.take(positions[own] - number * self._pool_size)
        return found

    def _arranged(self, epoch: int, number: int) -> np.ndarray:
        first = number * self._pool_size
        stop = self._size if number == self._last_pool else first + self._pool_size
        positions = np.arange(first, stop)
        lengths = self._lengths_at(epoch, positions)
        if self._seed is None:
            return first + lengths.argsort(kind="stable")
        # The positions are in random order already, so any even spread will do.
        factors = 1 + (positions.astype(np.uint32) * _GOLDEN).astype(np.float32) * _JITTER
        # A float's leading bits are a logarithm that is the same on every processor, and sort fast.
        ranked = first + ((lengths * factors).view(np.uint32) >> 15).astype(np.uint16).argsort(
            kind="stable"
        )
        keys = keys_for("buckets", self._seed, epoch, number)
        full, rest = divmod(len(ranked), self._step_size)
        # The short step comes last, but is of any length.
        at = int(keys[0]) % (full + 1) * self._step_size
        steps = np.delete(ranked, slice(at, at + rest)).reshape(full, self._step_size)
        order = np.arange(full)
        if full:
            permute(order, full, 1, keys)
        return np.concatenate([steps[order].ravel(), ranked[at : at + rest]])
