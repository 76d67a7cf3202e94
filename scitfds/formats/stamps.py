"""What tells that a source is still the one that was planned from."""

import os
from collections.abc import Iterable
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

from scitfds.errors import SourceError, reading


class Stamp(NamedTuple):
    """Of a file. A Zarr store has the sum and the newest of its arrays' files."""

    path: Path
    size: int
    mtime_ns: int


def stamp_of(path: Path) -> Stamp:
    try:
        stat = os.stat(path)
    except OSError:  # for whoever reads it to report
        return Stamp(path, -1, -1)
    return Stamp(path, stat.st_size, stat.st_mtime_ns)


def changed(path: Path | str, how: str = "changed or replaced") -> SourceError:
    cause = f"it was {how} after the sources were opened"
    return SourceError(path, cause, "Restore it, or open the sources again.")


def check_unchanged(stamps: Iterable[Stamp]) -> None:
    """After a read, this vouches for it. A store's reader checks each file that it reads."""
    for path, size, mtime_ns in stamps:
        try:
            stat = os.stat(path)
        except FileNotFoundError as error:
            raise changed(path, "removed") from error
        except OSError:
            with reading(path):
                raise
        if (stat.st_size != size or stat.st_mtime_ns != mtime_ns) and not S_ISDIR(stat.st_mode):
            raise changed(path, "cut short") if stat.st_size < size else changed(path)
