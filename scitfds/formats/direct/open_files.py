"""Keeps files open between reads, within a share of what the process may have open."""

import collections
import contextlib
import os
import resource
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Generic, TypeVar

from scitfds.errors import reading

T = TypeVar("T")


class _Kept(Generic[T]):
    def __init__(self, opened: AbstractContextManager[T]) -> None:
        self.stack, self.users = contextlib.ExitStack(), 1
        self.file = self.stack.enter_context(opened)


class OpenFiles(Generic[T]):
    """The one that was used longest ago is closed first, but never while it is in use."""

    def __init__(self, share: float, most: int) -> None:
        self._share, self._most = share, most
        self._kept: collections.OrderedDict[Hashable, _Kept[T]] = collections.OrderedDict()
        self._renew_lock()
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        # Reentrant, since the garbage collector may close a handle at any moment.
        self._lock = threading.RLock()

    def _limit(self) -> int:
        soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        is_bounded = soft != resource.RLIM_INFINITY
        return min(int(soft * self._share), self._most) if is_bounded else self._most

    @contextlib.contextmanager
    def borrow(self, key: Hashable, opener: Callable[[], AbstractContextManager[T]]) -> Iterator[T]:
        with self._lock:
            if kept := self._kept.get(key):
                kept.users += 1
                self._kept.move_to_end(key)
        if not kept:
            self._make_room()
            kept = _Kept(opener())
            with self._lock:
                self._kept.setdefault(key, kept)  # unless another thread was quicker
        try:
            yield kept.file
        finally:
            with self._lock:
                kept.users -= 1
                is_spare = not kept.users and self._kept.get(key) is not kept
            if is_spare:
                kept.stack.close()

    def _make_room(self) -> None:
        while self._kept and len(self._kept) >= self._limit():
            with self._lock:
                oldest = next(iter(self._kept), None)
            self.close(oldest)

    def close(self, key: Hashable) -> None:
        """At once, or else when its last user is done."""
        with self._lock:
            kept = self._kept.pop(key, None)
            is_idle = kept is not None and not kept.users
        if kept and is_idle:
            kept.stack.close()


@contextlib.contextmanager
def descriptor_of(path: Path) -> Iterator[int]:
    with reading(path):
        descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
