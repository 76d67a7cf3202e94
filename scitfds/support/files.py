"""Writing a file so that it appears whole or not at all, and walking folders that have links."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

TEMPORARY = ".partial"


@contextlib.contextmanager
def atomic_path(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """A fresh name to write to, which becomes `path` if the block succeeds."""
    temporary = (folder or path.parent) / f"{uuid.uuid4().hex}{TEMPORARY}"
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def walk_once(
    root: Path, onerror: Callable[[OSError], None] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk` through links, giving each folder only once, so that a loop of links ends."""
    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=onerror, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        yield folder, subfolders, names
