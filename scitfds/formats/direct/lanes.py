"""Sharing one read among the cores that other readers leave idle."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import wait

from scitfds.support.machine import usable_cores
from scitfds.support.threads import Fetchers

_MIN_SHARED_BYTES = 1 << 20

_helpers = Fetchers(os.cpu_count() or 1)
_readers: set[int] = set()
os.register_at_fork(after_in_child=_readers.clear)


def in_lanes(job: Callable[[int, int], bool], edges: Sequence[int], nbytes: int) -> bool:
    """Whether `job(start, stop)` held for ranges between some of `edges`, which cover them all."""
    _readers.add(threading.get_ident())
    try:
        count = len(edges) - 1
        lanes = usable_cores() // len(_readers) if count > 1 and nbytes >= _MIN_SHARED_BYTES else 1
        lanes = max(1, min(lanes, count))

        def run(lane: int) -> bool:
            return job(edges[count * lane // lanes], edges[count * (lane + 1) // lanes])

        others = [_helpers.submit(run, lane) for lane in range(1, lanes)]
        try:
            is_done = run(0)
        finally:
            if others:  # they write to the caller's arrays
                wait(others)
        return all(other.result() for other in others) and is_done
    finally:
        _readers.discard(threading.get_ident())
