"""Finding source files under a folder."""

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.support.files import walk_once

_NUMBER = re.compile(r"([0-9]+)")


def natural_key(path: str | Path) -> list[str | int]:
    """Sorts `file_2` before `file_10`."""
    pieces: list = _NUMBER.split(os.fspath(path))
    pieces[1::2] = map(int, pieces[1::2])
    return pieces


def find_files(
    root: Path, patterns: Sequence[str], is_whole: Callable[[Path], bool] = lambda _: False
) -> list[Path]:
    """Files at any depth whose lower-cased names match a pattern, in natural order.

    Follows links, visits a folder once, and passes over hidden files and `__MACOSX`.
    A subfolder that `is_whole` counts as a file.
    """

    def refuse(error: OSError) -> None:
        raise SourceError(error.filename, str(error.strerror), "Make the folder readable.")

    if not root.is_dir():
        return [root] if root.exists() else []
    found = []
    for folder, subfolders, names in walk_once(root, refuse):
        subfolders[:] = sorted(s for s in subfolders if not s.startswith(".") and s != "__MACOSX")
        whole = {name for name in subfolders if is_whole(Path(folder, name))}
        subfolders[:] = [name for name in subfolders if name not in whole]
        names += whole
        wanted = (n for n in names if any(fnmatchcase(n.lower(), pattern) for pattern in patterns))
        found += [Path(folder, name) for name in wanted if not name.startswith(".")]
    return sorted(found, key=lambda path: (natural_key(path), path))
