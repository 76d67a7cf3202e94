"""Names in a source: patterns that pick them, and the markers and numbers in them."""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping

from scitfds.formats import tables
from scitfds.formats.contents import Array, absolute
from scitfds.planning.split_names import marker_in
from scitfds.support.nests import KeyPath, joined

# New names for features. One that maps to None is left out; one that is not mentioned is kept.
Renaming = Mapping[KeyPath, KeyPath | None]
# A name that nothing is left of, once its marker or number is stripped.
UNNAMED = "data"
_SEPARATORS = "_-. "


@functools.lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    body = re.sub(r"(\\\*)+", "[^/]*", re.escape(pattern.strip("/"))).replace(r"\?", "[^/]")
    if not body:
        return re.compile("")
    return re.compile(("^" if pattern.startswith("/") else "(?:^|/)") + body + r"(?:/|\Z)")


def matches(pattern: str, path: KeyPath) -> bool:
    """Whether `pattern` names `path` or a group above it. A leading / anchors it at the root."""
    return _compiled(pattern).search(joined(path)) is not None


def depth_of(pattern: str, path: KeyPath, whole: bool = False) -> int | None:
    """How many names come before what `pattern` matches. `whole`: it must reach the last one."""
    text = joined(path)
    found = re.search(_compiled(pattern).pattern + (r"\Z" if whole else ""), text)
    return None if found is None else text[: found.start() + 1].count("/")


def picks(pattern: str, array: Array) -> bool:
    return matches(pattern, array.path) or matches(pattern, array.name)


def anywhere(path: KeyPath) -> str:
    """A pattern for `path` at any depth. A leading - would make it a flag."""
    return re.sub("^-", "?", absolute(path)[1:])


def common_group(paths: Iterable[KeyPath]) -> KeyPath:
    groups = zip(*(path[:-1] for path in paths), strict=False)
    return tuple(names[0] for names in itertools.takewhile(lambda n: len(set(n)) == 1, groups))


def without_marker(path: KeyPath) -> tuple[str | None, KeyPath]:
    for place, name in enumerate(path):
        if marked := marker_in(name):
            split, rest = marked
            kept = [rest] if rest else [UNNAMED] if place == len(path) - 1 else []
            return split, (*path[:place], *kept, *path[place + 1 :])
    return None, path


def without_number(name: str) -> tuple[str, str] | None:
    """`name` without its last number, and that number."""
    found = re.fullmatch(r"(.*?)([0-9]+)([^0-9]*)", name, re.DOTALL)
    if not found:
        return None
    return (found[1].rstrip(_SEPARATORS) + found[3]).strip(_SEPARATORS), found[2]


def unused(name: str, taken: Iterable[str]) -> str:
    taken = set(taken)
    while name in taken:
        name += "_"
    return name


def as_word(path: str) -> str:
    """A path as an argument that cannot be taken for a flag."""
    return f"./{path}" if path.startswith("-") else path


def listed(names: Iterable[str | KeyPath]) -> str:
    """The first few names or paths, for a message."""
    return tables.listed([n if isinstance(n, str) else joined(n) for n in names], limit=6)
