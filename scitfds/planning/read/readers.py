"""The readers of an open table. They hold no file themselves, but borrow one for each read."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar, cast

import numpy as np

from scitfds.errors import reading
from scitfds.formats.contents import Array, ArrayReader
from scitfds.formats.direct.open_files import OpenFiles
from scitfds.planning.read.views import Opener, ViewOpener, ViewReader

T = TypeVar("T")

# Together, under a quarter of the process's limit. Each file of a library has caches of its own.
_LIBRARY_FILES = OpenFiles[ArrayReader](share=1 / 32, most=64)


class Readers:
    """All that one handle keeps between reads."""

    def __init__(self) -> None:
        self._readers: dict[ViewOpener, KeptReader] = {}
        self._remembered: dict[Hashable, object] = {}

    def of(self, opener: Opener) -> KeptReader:
        assert isinstance(opener, ViewOpener)
        if opener not in self._readers:
            self._readers.setdefault(opener, KeptReader(opener, self))
        return self._readers[opener]

    def remembered(self, key: Hashable, work_out: Callable[[], T]) -> T:
        if key not in self._remembered:
            self._remembered[key] = work_out()
        return cast(T, self._remembered[key])

    def close(self) -> None:
        for reader in list(self._readers.values()):
            reader.close()


class KeptReader(ViewReader):
    def __init__(self, opener: ViewOpener, readers: Readers) -> None:
        self.path, self._opener, self._readers = opener.path, opener.own, readers

    def _library(self) -> AbstractContextManager[ArrayReader]:
        return _LIBRARY_FILES.borrow(self, self._opener)

    def other(self, opener: Opener) -> KeptReader:
        return self._readers.of(opener)

    def _read_own(self, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        with reading(self.path), self._library() as reader:
            return reader.read(array, *ranges)

    def close(self) -> None:
        _LIBRARY_FILES.close(self)
