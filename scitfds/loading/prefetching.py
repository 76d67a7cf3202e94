"""Runs jobs on threads ahead of their consumer, and hands the results over in order."""

import collections
import os
import sys
from collections.abc import Callable, Generator, Iterable
from concurrent import futures
from typing import TypeVar

T = TypeVar("T")
# How long leaving a loop waits for jobs that have begun. Longer ones end by themselves.
_PATIENCE_SECONDS = 1.0


def prefetched(
    jobs: Iterable[Callable[[], T]], threads: int, ahead: int
) -> Generator[T, None, None]:
    """At most `ahead` jobs are under way or unclaimed. Closing the iterator ends the threads."""
    pool, owner = futures.ThreadPoolExecutor(threads, "scitfds"), os.getpid()
    pending: collections.deque[futures.Future[T]] = collections.deque()
    is_finalizing = sys.is_finalizing  # by then the threads are gone, and maybe our globals
    try:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) >= ahead:
                yield _first(pending)
        while pending:
            yield _first(pending)
    finally:
        # A forked child has none of the threads, and maybe their locks.
        if not is_finalizing() and os.getpid() == owner:
            begun = [future for future in pending if not future.cancel()]
            pool.shutdown(wait=not futures.wait(begun, _PATIENCE_SECONDS).not_done)


def _first(pending: collections.deque[futures.Future[T]]) -> T:
    pending[0].exception()  # it stays pending while an interrupt may come
    return pending.popleft().result()
