"""Keeps files open between reads, within a share of what the process may have open."""

import collections
import contextlib
import dataclasses
import os
import resource
import threading
from collections.abc import Hashable, Iterator
from pathlib import Path

from scitfds.errors import reading

# With the files that libraries hold for a moment, this stays under a quarter.
_SHARE, _MOST = 7 / 32, 4096


@dataclasses.dataclass(eq=False)
class _Kept:
    descriptor: int
    users: int = 1


class OpenFiles:
    """The one that was used longest ago is closed first, but never while it is in use."""

    def __init__(self) -> None:
        self._kept: collections.OrderedDict[tuple[Hashable, Path], _Kept] = (
            collections.OrderedDict()
        )
        self._renew_lock()
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        # Reentrant, since the garbage collector may close a handle at any moment.
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def borrow(self, owner: Hashable, path: Path) -> Iterator[int]:
        with self._lock:
            if kept := self._kept.get(key := (owner, path)):
                kept.users += 1
                self._kept.move_to_end(key)
        if not kept:
            with reading(path):
                kept = _Kept(os.open(path, os.O_RDONLY))
            with self._lock:
                self._kept.setdefault(key, kept)  # unless another thread was quicker
                for _ in range(len(self._kept) - _limit()):
                    self.close(*next(iter(self._kept), key))
        try:
            yield kept.descriptor
        finally:
            with self._lock:
                kept.users -= 1
                if not kept.users and self._kept.get(key) is not kept:
                    os.close(kept.descriptor)

    def close(self, owner: Hashable, path: Path) -> None:
        """At once, or else when its last user is done."""
        with self._lock:
            if (kept := self._kept.pop((owner, path), None)) and not kept.users:
                os.close(kept.descriptor)


def _limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST if soft == resource.RLIM_INFINITY else min(int(soft * _SHARE), _MOST)
