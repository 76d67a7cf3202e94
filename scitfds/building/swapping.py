"""Puts a new build in the place of an old one, so that a kill at any moment loses nothing."""

import contextlib
import ctypes
import os
import stat
from pathlib import Path

from scitfds.building import ownership
from scitfds.errors import DatasetError
from scitfds.storage.locating import aside_folder, stand_in
from scitfds.storage.manifest import FILENAME

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_INCOMING = "incoming"


def exchange(one: Path, other: Path) -> bool:
    """Swaps two names in one step. False where that cannot be done, as on NFS."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    names = _AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other)
    return renameat2 is not None and renameat2(*names, _RENAME_EXCHANGE) == 0


def replace(target: Path, new: Path) -> None:
    """The user's own files in `target` stay there."""
    needed, aside = ownership.names_in(new), aside_folder(target)
    ownership.check_room(target, needed)
    for name in needed:
        with open(new / name, "rb") as file:
            os.fsync(file.fileno())
    users = ownership.names_in(target) - ownership.written_files(target, needed)
    new.rename(aside)
    for name in users:
        with contextlib.suppress(OSError):  # what cannot be linked is moved afterwards
            _link(target / name, aside / name)
    if exchange(aside, target):
        for name in users:  # a folder stays the very same one, with its owner and rights
            exchange(aside / name, target / name)
    else:
        new = aside.rename(aside.with_name(_INCOMING))
        # Stock TFDS takes this link for the newest version. It leads somewhere only between
        # the two renames, when both folders on its way exist.
        with contextlib.suppress(OSError):
            stand_in(target).symlink_to(new.relative_to(target.parent) / ".." / aside.name)
        target.rename(aside)
        new.rename(target)
    settle(target)


def settle(target: Path) -> None:
    """Ends a swap, wherever it stopped. The build that is not in `target` by then is dropped."""
    aside, link = aside_folder(target), stand_in(target)
    if aside.exists() and not target.exists():
        aside.rename(target)
    if link.is_symlink() and link.resolve() == aside.resolve():
        link.unlink()
    for dropped in filter(Path.exists, (aside, aside.with_name(_INCOMING))):
        written = ownership.written_files(dropped, ownership.written_files(target))
        for name in ownership.names_in(dropped) - written:
            _move(dropped / name, target / name)
        # Last, since the manifest says which the others are.
        for name in sorted(written, key=FILENAME.__eq__):
            (dropped / name).unlink()
        dropped.rmdir()


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)


def _link(source: Path, copy: Path) -> None:
    if not _is_folder(source):
        return os.link(source, copy, follow_symlinks=False)
    copy.mkdir(source.stat().st_mode | stat.S_IRWXU)
    for child in source.iterdir():
        _link(child, copy / child.name)


def _move(source: Path, place: Path) -> None:
    """`place` may hold links to some of it already."""
    if not os.path.lexists(place):
        source.rename(place)
    elif os.path.samestat(source.lstat(), place.lstat()):
        source.unlink()
    elif _is_folder(source) and _is_folder(place):
        for name in ownership.names_in(source):
            _move(source / name, place / name)
        source.rmdir()
    else:
        cause = f"it belongs in {place.parent}, where its name is taken"
        raise DatasetError(source, cause, "Move it, and build again.")
