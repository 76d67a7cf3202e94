"""Writing a file so that it appears whole or not at all."""

import contextlib
import uuid
from collections.abc import Iterator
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
