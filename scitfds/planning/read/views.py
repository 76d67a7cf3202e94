"""Arrays that are worked out from stored ones. A `View` is such an array's key."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from scitfds.formats.contents import Array, ArrayReader, Contents
from scitfds.formats.direct.boxes import Boxes, read_plainly
from scitfds.formats.direct.layouts import Contiguous, end_to_end, is_plain
from scitfds.formats.elements import extract
from scitfds.formats.stamps import Stamp

Opener = Callable[[], AbstractContextManager[ArrayReader]]
_MOST_PICKLED_LAYOUTS = 8


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    stored: Array

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        """`array` has this key, and says which elements are wanted."""
        raise NotImplementedError

    def boxes(self, reader: ViewReader, array: Array, boxes: Boxes) -> list[np.ndarray]:
        return read_plainly(reader, array, boxes)

    def variable_bytes(self, reader: ViewReader) -> int:
        return reader.variable_bytes([self.stored])

    def _like(self, array: Array) -> Array:
        return dataclasses.replace(self.stored, elements=array.elements)


class Elementwise(View):
    """Each value follows from the stored one in its place."""

    def source(self, array: Array) -> Array:
        """With the elements that those of `array` need."""
        return self.stored

    def converted(self, path: Path, array: Array, read: list[np.ndarray]) -> list[np.ndarray]:
        raise NotImplementedError

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        return self.converted(reader.path, array, reader.read(self.source(array), *ranges))

    def boxes(self, reader: ViewReader, array: Array, boxes: Boxes) -> list[np.ndarray]:
        return self.converted(reader.path, array, reader.boxes(self.source(array), boxes))


class ViewReader:
    """An `ArrayReader` of a file's own arrays, and of views."""

    def __init__(self, file: ViewOpener, stack: contextlib.ExitStack) -> None:
        self.path, self._file, self._stack = file.path, file, stack
        self._others: dict[Opener, ViewReader] = {}

    @functools.cached_property
    def _own(self) -> ArrayReader:
        return self._stack.enter_context(self._file.own())

    def other(self, opener: Opener) -> ViewReader:
        assert isinstance(opener, ViewOpener)
        if opener not in self._others:
            self._others[opener] = self._stack.enter_context(opener())
        return self._others[opener]

    def read(self, array: Array, *ranges: slice) -> list[np.ndarray]:
        if isinstance(array.key, View):
            return array.key.read(self, array, ranges)
        return self._read_own(array, ranges)

    def _read_own(self, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        layout = None if is_plain.get() else self._file.layouts.get(array.key)
        whole = layout.if_small(self._file.stamps[0]) if isinstance(layout, Contiguous) else None
        if whole is not None:
            values = np.array(whole[tuple(ranges)] if ranges else whole, order="C")
            return [extract(values, element) for element in array.elements]
        return self._own.read(array, *ranges)

    def small_arrays(self, keys: Sequence[Hashable]) -> np.ndarray | None:
        """Their stored values, end to end, if each was seen to lie in one piece in this file."""
        found = map(self._file.layouts.get, keys)
        pieces = [one for one in found if isinstance(one, Contiguous) and not one.fortran_order]
        if is_plain.get() or len(pieces) < len(keys):
            return None
        return end_to_end(pieces, self._file.stamps[0])

    def boxes(self, array: Array, boxes: Boxes) -> list[np.ndarray]:
        """For each element, the values of all boxes, end to end."""
        if isinstance(array.key, View):
            return array.key.boxes(self, array, boxes)
        return self._own_boxes(array, boxes)

    def _own_boxes(self, array: Array, boxes: Boxes) -> list[np.ndarray]:
        return read_plainly(self, array, boxes)

    def variable_bytes(self, arrays: Sequence[Array]) -> int:
        varying = [array for array in arrays if array.is_variable_length]
        own = [array for array in varying if not isinstance(array.key, View)]
        # Each answer may be the size of a whole file, so those of one file count once.
        sizes = {a.key.variable_bytes(self) for a in varying if isinstance(a.key, View)}
        return sum(sizes | ({self._own.variable_bytes(own)} if own else set()))


@dataclasses.dataclass(frozen=True, eq=False)
class ViewOpener:
    path: Path
    own: Opener
    turn: Callable[[], AbstractContextManager[object]]
    stamps: Sequence[Stamp]
    layouts: Mapping[Hashable, object]  # as in `Contents`

    @contextlib.contextmanager
    def __call__(self) -> Iterator[ViewReader]:
        with contextlib.ExitStack() as stack:
            yield ViewReader(self, stack)

    def __getstate__(self) -> dict[str, object]:
        # Layouts only save time, and a build pickles its tables to name its work.
        few = itertools.islice(self.layouts.items(), _MOST_PICKLED_LAYOUTS)
        return {**vars(self), "layouts": dict(few)}


def with_views(contents: Contents) -> Contents:
    stamps = (*contents.stamps, *contents.linked.values())
    opener = ViewOpener(contents.path, contents.open, contents.turn, stamps, contents.layouts)
    return dataclasses.replace(contents, open=opener)


@dataclasses.dataclass(frozen=True, eq=False)
class InFile(View):
    """An array of another file."""

    path: Path
    opener: Opener

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        return reader.other(self.opener).read(self._like(array), *ranges)

    def boxes(self, reader: ViewReader, array: Array, boxes: Boxes) -> list[np.ndarray]:
        return reader.other(self.opener).boxes(self._like(array), boxes)

    def variable_bytes(self, reader: ViewReader) -> int:
        return reader.other(self.opener).variable_bytes([self.stored])


def stamps_behind(contents: Contents, arrays: Iterable[Array]) -> list[Stamp]:
    openers = {contents.open: None}
    for key in (array.key for array in arrays):
        while isinstance(key, View):
            openers.update({key.opener: None} if isinstance(key, InFile) else {})
            key = key.stored.key
    return [stamp for one in openers if isinstance(one, ViewOpener) for stamp in one.stamps]
