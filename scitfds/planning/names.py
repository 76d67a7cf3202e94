"""Names in a source: patterns that pick them, and the split markers in them."""

import functools
import re
from collections.abc import Iterable

from scitfds.formats import tables
from scitfds.formats.discovery import split_named
from scitfds.support import nests

# A name that nothing is left of, once its marker or number is stripped.
UNNAMED = "data"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SEPARATORS = "_-. "


@functools.lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    body = re.sub(r"(\\\*)+", "[^/]*", re.escape(pattern.strip("/"))).replace(r"\?", "[^/]")
    if not body:
        return re.compile("")
    return re.compile(("^" if pattern.startswith("/") else "(?:^|/)") + body + r"(?:/|\Z)")


def matches(pattern: str, path: nests.KeyPath) -> bool:
    """Whether `pattern` names `path` or a group above it. A leading / anchors it at the root."""
    return _compiled(pattern).search(nests.joined(path)) is not None


def absolute(path: nests.KeyPath) -> str:
    """A pattern for `path` that can be printed and typed."""
    return "/" + "".join(c if c.isprintable() else "?" for c in nests.joined(path))


def anywhere(path: nests.KeyPath) -> str:
    """Like `absolute`, at any depth. A leading - would make it a flag."""
    return re.sub("^-", "?", absolute(path)[1:])


def common_group(paths: Iterable[nests.KeyPath]) -> nests.KeyPath:
    groups = zip(*(path[:-1] for path in paths), strict=False)
    common = []
    for names in groups:
        if len(set(names)) > 1:
            break
        common.append(names[0])
    return tuple(common)


def marker_in(name: str) -> tuple[str, str] | None:
    """The one split that `name` mentions, and what is left of the name without it."""
    found = []
    for word in _WORD.finditer(name):
        start, stop = word.span()
        # Besides the whole word, `Xtrain` and `trainy`.
        spans = [(start, stop)]
        spans += [(start + 1, stop)] if word[0][0] in "xyXY" else []
        spans += [(start, stop - 1)] if word[0][-1] in "xyXY" else []
        found += [(split, a, b) for a, b in spans if (split := split_named(name[a:b]))]
    if len({split for split, _, _ in found}) != 1:
        return None
    split, start, stop = found[0]
    before, after = name[:start].rstrip(_SEPARATORS), name[stop:]
    return split, before + (after if before else after.lstrip(_SEPARATORS))


def without_marker(path: nests.KeyPath) -> tuple[str | None, nests.KeyPath]:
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


def listed(names: Iterable[str | nests.KeyPath]) -> str:
    """The first few names or paths, for a message."""
    return tables.listed([n if isinstance(n, str) else nests.joined(n) for n in names], limit=6)
