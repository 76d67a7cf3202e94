"""Imports TensorFlow, which only TFDS's writer needs, while the sources are being read."""

import contextvars
import functools
import importlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from scitfds.support.garbage import without_collections

# A command puts a quieter way here.
importer = contextvars.ContextVar[Callable[[], object] | None]("importer", default=None)


class Preloader:
    def __init__(self) -> None:
        self._import = importer.get() or functools.partial(importlib.import_module, "tensorflow")
        self._pool = ThreadPoolExecutor(1, "scitfds-import")
        self._started: list[Future[object]] = []

    def start(self) -> None:
        """Call it once a part has been read: threads that import one package can deadlock."""
        if not self._started:
            self._started.append(self._pool.submit(without_collections()(self._import)))

    def wait(self) -> None:
        self.start()
        self._started[0].result()

    def close(self) -> None:
        self._pool.shutdown()
