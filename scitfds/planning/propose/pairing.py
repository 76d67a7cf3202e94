"""Which files hold the same rows: `train_x.h5` goes with `train_y.h5`."""

import collections
import posixpath
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.planning import names
from scitfds.planning.file_sets import (
    ROLE,
    TARGET,
    Kinds,
    matched,
    shared,
    stem_of,
    tokens_in,
    without,
    words_in,
)

_REMEDY = "With --beside, each file needs one of every other kind, named alike."
# Two contrasts of a scan, or two satellites, unless the count goes on as that of subjects does.
_SENSOR, _COUNTED = re.compile(r"[st][12](w|ce?|gd)?", re.I), re.compile(r"[st][0-9]+", re.I)
# From the tokens of a file's folders, and of its own name.
_Way = Callable[[Sequence[str], Sequence[str]], Hashable]
_Parts = tuple[Sequence[str], Sequence[str]]


def _unnumbered(tokens: Sequence[str]) -> tuple[str, ...]:
    return tuple(token for token in tokens if not token.isdigit())


def _channel(folders: Sequence[str], name: Sequence[str]) -> list[str]:
    is_mask = any(map(TARGET.fullmatch, (*folders, *name)))
    return [] if is_mask else [token for token in name if token.isdigit()][1:][-1:]


_WAYS: list[_Way] = [
    lambda _, name: _unnumbered(name),
    lambda folders, _: _unnumbered(folders),
    lambda folders, _: _unnumbered(folders)[-1:],
    lambda folders, _: _unnumbered(folders)[:1],
    lambda folders, name: tuple(filter(ROLE.fullmatch, (*folders, *name))),
    lambda _, name: _unnumbered(name)[-1:],
    lambda _, name: _unnumbered(name)[:1],
]
# Beside a mask, a number may name a channel of its image: `a_t1` and `a_t2`, `a_0000` and `a_0001`.
_WAYS_BESIDE_MASKS: list[_Way] = [
    lambda _, name: tuple(name[-2:] if name and name[-1].isdigit() else name[-1:]),
    lambda folders, name: (*_unnumbered(folders), *_channel(folders, name)),
]


def kinds_of(
    signatures: Mapping[str, Hashable],
    types: Mapping[str, Hashable] | None = None,
    takes_first: bool = False,
) -> dict[str, list[str]]:
    """The files of each kind, by its name. What they hold tells kinds apart, or their paths.

    Args:
        types: Equal for files whose values could be one feature.
        takes_first: Of several ways, as earlier releases did, and not the most plausible.
    """

    def plausibility(kinds: Kinds) -> tuple[bool, bool, bool, int]:
        count = sum(len(some) == len(kinds) for some in matched(kinds).sets)
        are_even = all(len({types[f] for f in some}) == 1 for some in kinds.values() if types)
        return (True, has_roles(kinds), are_even, count) if count else (False, False, False, 0)

    first, *others = map(_named, {str(one): one for one in _groupings(signatures)}.values())
    return first if takes_first or not others else max([first, *others], key=plausibility)


def has_roles(kinds: Kinds) -> bool:
    sensors = [kind for kind, files in kinds.items() if _SENSOR.fullmatch(kind) and files[1:]]
    are_x_and_y = {*map(str.lower, kinds)} == {"x", "y"}
    return any(map(ROLE.fullmatch, kinds)) or are_x_and_y or len(sensors) > 1


def are_folders(kinds: Kinds) -> bool:
    folders = [{posixpath.dirname(file) for file in files} for files in kinds.values()]
    return sum(map(len, folders)) == len(set[str]().union(*folders))


def _groupings(signatures: Mapping[str, Hashable]) -> Iterator[list[list[str]]]:
    """At least one."""
    paths = {file: stem_of(file).rpartition("/") for file in signatures}
    tokens = {file: (tokens_in(path[0]), tokens_in(path[2])) for file, path in paths.items()}

    def grouped(way: _Way, parts: Mapping[str, _Parts] = tokens) -> list[list[str]]:
        groups = collections.defaultdict(list)
        for file, signature in signatures.items():
            groups[signature, way(*parts[file])].append(file)
        return list(groups.values())

    words = {token for folders, name in tokens.values() for token in (*folders, *name)}
    ways = [*_WAYS, *(_WAYS_BESIDE_MASKS if any(map(TARGET.fullmatch, words)) else ())]
    found = [some for way in (lambda *_: (), *ways) if len(some := grouped(way)) > 1]
    if {"s", "t"} & words:
        whole = {file: (words_in(path[0]), words_in(path[2])) for file, path in paths.items()}
        every = {word for folders, name in whole.values() for word in (*folders, *name)}
        sensors = {*filter(_SENSOR.fullmatch, every)}
        if len(sensors) > 1 and not any(map(_COUNTED.fullmatch, every - sensors)):
            some = grouped(lambda folders, name: frozenset(sensors & {*folders, *name}), whole)
            found += [some] if all(files[1:] for files in some) else []
    yield from found or [grouped(lambda folders, name: (*folders, *name))]


def _named(kinds: Sequence[list[str]]) -> dict[str, list[str]]:
    own = [shared(words_in(stem_of(file)) for file in files) for files in kinds]
    everywhere = shared(own)
    named: dict[str, list[str]] = {}
    for words, files in zip(own, kinds, strict=True):
        name = "_".join(dict.fromkeys(without(words, everywhere))) or names.UNNAMED
        named[names.unused(name, named) if name in named else name] = files
    return named


def partners(kinds: Kinds, root: Path) -> list[dict[str, str]]:
    """Sets of one file of each kind that their split has."""
    found = matched(kinds)
    for file, other in found.twins:
        cause = f"it cannot be told from {other} by the words and numbers in its path"
        raise SourceError(root / file, cause, _REMEDY)
    for file, kind in found.lone:
        raise SourceError(root / file, f"no file like {kinds[kind][0]} goes with it", _REMEDY)
    return found.sets
