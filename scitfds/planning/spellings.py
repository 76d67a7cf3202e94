"""How a table or a list may spell the path of a file, a group or an array."""

import itertools
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from scitfds.planning.split_names import split_in, split_of_file

_SUFFIX = re.compile(r"(?<=[^/])\.[^./]+(\.gz)?$", re.I)
_PLAIN_SUFFIX = re.compile(r"(?<=[^/])\.[a-z][a-z0-9]{0,6}(\.gz)?$", re.I)  # not that of run_0.5


def spelled(
    paths: Iterable[str], known: Collection[str], table: Path | None = None
) -> dict[str, str]:
    """Each path as it is among the `known`, in the way that finds most and keeps all apart.

    Where each split counts its files from the start, a `table` such as train.csv lists its own.
    """
    paths = list(dict.fromkeys(paths))
    best = {path: path for path in paths if path in known}
    for is_loose, is_bare, depth in itertools.product((False, True), (False, True), (0, 2, 1)):
        if len(best) == len(paths):
            break
        ours = {_short(_SUFFIX.sub("", p) if is_bare else p, depth, is_loose): p for p in paths}
        theirs: dict[str, str | None] = {}
        for key in known if len(ours) == len(paths) else ():
            forms = {key, _PLAIN_SUFFIX.sub("", key) if is_bare else key}
            for short in {_short(form, depth, is_loose) for form in forms}:
                theirs[short] = None if short in theirs else key
        pairs = ((path, theirs.get(short)) for short, path in ours.items())
        found = {path: key for path, key in pairs if key and _may_be_one(path, key)}
        if len({*found.values()}) == len(found) > len(best):
            best = found
    if table and not best and (split := split_of_table(table)):
        best = spelled((path for path in paths if split_of_file(path) == split), known)
    return {path: best.get(path, path) for path in paths}


def split_of_table(path: Path) -> str | None:
    return split_of_file(path.name) or split_in(path.parent.name)


def loosest(paths: Iterable[str]) -> set[str]:
    """Two paths that `spelled` takes for one have something in common here."""
    return {_short(form, 1, True) for path in paths for form in (path, _SUFFIX.sub("", path))}


def _steps(path: str) -> list[str]:
    return [name for name in path.replace("\\", "/").split("/") if name not in ("", ".")]


def _short(path: str, depth: int, is_loose: bool) -> str:
    """Its last names, or all. `is_loose`: in any case, and with 007 for 7."""
    short = "/".join(_steps(path)[-depth:])
    return (short.lstrip("0") if short.isdigit() else short.casefold()) if is_loose else short


def _may_be_one(path: str, key: str) -> bool:
    """`cats/1.tif` is not `dogs/1.tif`, even if the table has no other `1.tif`."""
    ours, theirs = _steps(path), _steps(key)
    if not (ours[1:] and theirs[1:]):
        return True
    splits = {split_of_file("/".join(some)) for some in (ours, theirs)}
    return ours[-2].casefold() == theirs[-2].casefold() and len(splits - {None}) < 2
