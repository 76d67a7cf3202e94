"""Runs of examples that are decoded together, and so are read whole and once."""

import collections
import os
import threading
from collections.abc import Callable, Iterable

import numpy as np


def merged(edges: np.ndarray, least: int) -> np.ndarray:
    """Joins short runs into ones of about `least` examples."""
    is_first = np.diff(edges[:-1] // max(1, least), prepend=-1) > 0
    return np.append(edges[:-1][is_first], edges[-1])


class Turns:
    """Lets one thread at a time work on a run."""

    def __init__(self) -> None:
        # By process, since a fork may copy a lock that is taken.
        self._locks: dict[tuple[int, int], threading.Lock] = collections.defaultdict(threading.Lock)

    def of(self, run: int) -> threading.Lock:
        return self._locks[os.getpid(), run]

    def each(self, runs: Iterable[int], work: Callable[[int], object], waits: bool = True) -> None:
        """Those that no other thread has come first. Then the others, if it `waits`."""
        left = list(runs)
        for is_blocking in (False, True)[: 1 + waits]:
            runs, left = left, []
            for run in runs:
                if not (lock := self.of(run)).acquire(is_blocking):
                    left.append(run)
                    continue
                try:
                    work(run)
                finally:
                    lock.release()
