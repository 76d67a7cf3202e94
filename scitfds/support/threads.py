"""Threads for work that waits on a disk or a server."""

import collections
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Fetchers:
    """A pool that a forked process can go on using."""

    def __init__(self, count: int) -> None:
        self._count, self._pools = count, dict[int, ThreadPoolExecutor]()

    def submit(self, job: Callable[[T], R], item: T) -> Future[R]:
        if (pid := os.getpid()) not in self._pools:
            self._pools.setdefault(pid, ThreadPoolExecutor(self._count, "scitfds-fetch"))
        return self._pools[pid].submit(job, item)

    def each(self, job: Callable[[T], object], items: Sequence[T]) -> None:
        """Few wait their turn at a time, so that an error, or Python's exit, ends it soon."""
        if len(items) == 1:
            job(items[0])
            return
        pending = collections.deque[Future[object]]()
        try:
            for item in items:
                pending.append(self.submit(job, item))
                if len(pending) >= 2 * self._count:
                    pending.popleft().result()
            while pending:
                pending.popleft().result()
        finally:
            for future in pending:  # one that has begun may still write to the caller's buffer
                future.cancel() or future.exception()
