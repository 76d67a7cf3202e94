"""Arrays that are worked out from stored ones. A `View` is such an array's key."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from scitfds.formats.contents import Array, ArrayReader, Contents

Opener = Callable[[], AbstractContextManager[ArrayReader]]


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    stored: Array

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        """`array` has this key, and says which elements are wanted."""
        raise NotImplementedError

    def variable_bytes(self, reader: ViewReader) -> int:
        return reader.variable_bytes([self.stored])

    def _like(self, array: Array) -> Array:
        return dataclasses.replace(self.stored, elements=array.elements)


class ViewReader:
    """An `ArrayReader` of a file's own arrays, and of views."""

    def __init__(self, path: Path, opener: Opener, stack: contextlib.ExitStack) -> None:
        self.path, self._opener, self._stack = path, opener, stack
        self._others: dict[Path, ArrayReader] = {}

    @functools.cached_property
    def _own(self) -> ArrayReader:
        return self._stack.enter_context(self._opener())

    def other(self, path: Path, opener: Opener) -> ArrayReader:
        if path not in self._others:
            self._others[path] = self._stack.enter_context(opener())
        return self._others[path]

    def read(self, array: Array, *ranges: slice) -> list[np.ndarray]:
        if isinstance(array.key, View):
            return array.key.read(self, array, ranges)
        return self._own.read(array, *ranges)

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        varying = [array for array in arrays if array.is_variable_length]
        own = [array for array in varying if not isinstance(array.key, View)]
        # Each answer may be the size of a whole file, so those of one file count once.
        sizes = {a.key.variable_bytes(self) for a in varying if isinstance(a.key, View)}
        return sum(sizes | ({self._own.variable_bytes(own)} if own else set()))


@contextlib.contextmanager
def _open(path: Path, opener: Opener) -> Iterator[ViewReader]:
    with contextlib.ExitStack() as stack:
        yield ViewReader(path, opener, stack)


def with_views(contents: Contents) -> Contents:
    return dataclasses.replace(
        contents, open=functools.partial(_open, contents.path, contents.open)
    )


@dataclasses.dataclass(frozen=True, eq=False)
class InFile(View):
    """An array of another file."""

    path: Path
    opener: Opener

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        return reader.other(self.path, self.opener).read(self._like(array), *ranges)

    def variable_bytes(self, reader: ViewReader) -> int:
        return reader.other(self.path, self.opener).variable_bytes([self.stored])
