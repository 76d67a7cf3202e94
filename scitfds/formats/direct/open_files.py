"""Keeps files open between reads, within a share of what the process may have open."""

import collections
import contextlib
import dataclasses
import os
import threading
from collections.abc import Hashable, Iterator
from pathlib import Path

from scitfds.errors import reading
from scitfds.support import descriptors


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
                if self._kept.setdefault(key, kept) is kept:  # unless another thread was quicker
                    descriptors.held.add(kept.descriptor)
                for _ in range(min(len(self._kept), -descriptors.room())):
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
            if kept := self._kept.pop((owner, path), None):
                descriptors.held.discard(kept.descriptor)
                if not kept.users:
                    os.close(kept.descriptor)
