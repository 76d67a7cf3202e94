"""The readers of an open table.

Only plain descriptors stay open between reads. An HDF5 file that did would keep the program from
opening it, and would lend its stale headers to whoever opens it after a change.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from scitfds.errors import reading
from scitfds.formats.contents import Array, ArrayReader
from scitfds.formats.direct.boxes import Boxes, read_plainly
from scitfds.formats.direct.layouts import (
    Layout,
    Locating,
    is_plain,
    plain_reads,
)
from scitfds.formats.direct.open_files import OpenFiles
from scitfds.formats.elements import extract
from scitfds.planning.read.views import InFile, Opener, View, ViewOpener, ViewReader

T = TypeVar("T")
# By file, and by the key of an array there.
Layouts = dict[tuple[Path, Hashable], Layout | None]

_DESCRIPTORS = OpenFiles()


class _Session(threading.local):
    stack: contextlib.ExitStack | None = None
    opened: dict[ViewOpener, ArrayReader]


class Readers:
    """All that one handle keeps between reads."""

    def __init__(self, layouts: Layouts | None = None) -> None:
        self.layouts, self._paths = {**(layouts or {})}, set[Path]()
        self._session = _Session()
        self._readers: dict[ViewOpener, KeptReader] = {}
        self._remembered: dict[Hashable, object] = {}

    def of(self, opener: Opener) -> KeptReader:
        assert isinstance(opener, ViewOpener)
        if opener not in self._readers:
            self._readers.setdefault(opener, KeptReader(opener, self))
        return self._readers[opener]

    def remembered(self, key: Hashable, work_out: Callable[[], T]) -> T:
        if key not in self._remembered:
            self._remembered.setdefault(key, work_out())
        return cast(T, self._remembered[key])

    @contextlib.contextmanager
    def session(self) -> Iterator[contextlib.ExitStack]:
        """Within it, a format's library opens each file once at most."""
        if (session := self._session).stack is not None:
            yield session.stack
            return
        try:
            with contextlib.ExitStack() as stack:
                session.stack, session.opened = stack, {}
                yield stack
        finally:
            session.stack, session.opened = None, {}

    @contextlib.contextmanager
    def library(self, opener: ViewOpener) -> Iterator[ArrayReader]:
        with self.session() as stack, reading(opener.path), plain_reads():
            if opener not in (opened := self._session.opened):
                stack.enter_context(opener.turn())
                opened[opener] = stack.enter_context(opener.own())
            yield opened[opener]

    def descriptor(self, path: Path) -> AbstractContextManager[int]:
        self._paths.add(path)
        return _DESCRIPTORS.borrow(self, path)

    def close(self) -> None:
        for path in list(self._paths):
            _DESCRIPTORS.close(self, path)


class KeptReader(ViewReader):
    def __init__(self, opener: ViewOpener, readers: Readers) -> None:
        self.path, self._file, self._readers = opener.path, opener, readers

    def other(self, opener: Opener) -> KeptReader:
        return self._readers.of(opener)

    def _read_own(self, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        with self._readers.library(self._file) as reader:
            return reader.read(array, *ranges)

    def _own_boxes(self, array: Array, boxes: Boxes) -> list[np.ndarray]:
        layout, boxes = None if is_plain.get() else self.layout(array), boxes.joined()
        if layout and (values := layout.boxes(boxes, self._readers.descriptor)) is not None:
            return [extract(values, element) for element in array.elements]
        with self._readers.session():
            return read_plainly(self, array, boxes)

    def layout(self, array: Array) -> Layout | None:
        """Of an array whose stored values are its own, though maybe in another file."""
        if isinstance(view := array.key, View):
            return self.other(view.opener).layout(view.stored) if isinstance(view, InFile) else None
        if (key := (self.path, array.key)) not in (known := self._readers.layouts):
            known[key] = self._located(array)
        return known[key]

    def _located(self, array: Array) -> Layout | None:
        if array.key in self._file.layouts:
            return cast(Layout | None, self._file.layouts[array.key])
        with self._readers.library(self._file) as reader:
            return reader.layout(array) if isinstance(reader, Locating) else None

    def layout_below(self, array: Array) -> Layout | None:
        """Of the stored array that any other is worked out from."""
        if not isinstance(view := array.key, View):
            return self.layout(array)
        reader = self.other(view.opener) if isinstance(view, InFile) else self
        return reader.layout_below(view.stored)

    def rows_together(self, array: Array, axis: int) -> int | None:
        """How many items along `axis` are decoded at once. None if there is no random access."""
        if array.is_streamed:
            return None
        layout = self.layout_below(array)
        if layout and layout.shape == array.shape:
            return layout.rows_together(axis)
        if layout and all(layout.rows_together(n) == 1 for n in range(min(2, len(layout.shape)))):
            return 1
        return array.chunks[axis] if array.chunks else 1
