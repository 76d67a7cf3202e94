"""Which files hold the same rows: `train_x.h5` goes with `train_y.h5`."""

import collections
import functools
import operator
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from scitfds.errors import SourceError
from scitfds.planning import names
from scitfds.planning.split_names import marker_in, split_named, split_of_file

_REMEDY = "With --beside, each file needs one of every other kind, named alike."


def kinds_of(signatures: Mapping[str, Hashable]) -> dict[str, list[str]]:
    """The files of each kind, by its name. What they hold tells kinds apart, or their paths."""

    def unnumbered(text: str) -> Hashable:
        return tuple(word for word in _tokens(text) if not (word.isdigit() or split_named(word)))

    ways: list[Callable[[str], Hashable]] = [
        signatures.__getitem__,
        lambda file: unnumbered(PurePosixPath(file).stem),
        lambda file: unnumbered(str(PurePosixPath(file).parent)),
        lambda file: tuple(word for word in _tokens(file) if not split_named(word)),
    ]
    grouped = (_grouped(signatures, way) for way in ways)
    kinds = next((some for some in grouped if len(some) > 1), [list(signatures)])
    own = [_shared(map(_words, files)) for files in kinds]
    everywhere = _shared(own)
    named: dict[str, list[str]] = {}
    for words, files in zip(own, kinds, strict=True):
        name = "_".join(dict.fromkeys(_without(words, everywhere))) or names.UNNAMED
        named[names.unused(name, named)] = files
    return named


def partners(kinds: Mapping[str, Sequence[str]], root: Path) -> list[dict[str, str]]:
    """Sets of one file of each kind, whose paths vary in the same way."""
    sets: dict[Hashable, dict[str, str]] = collections.defaultdict(dict)
    for kind, files in kinds.items():
        constant = _shared(map(_tokens, files))
        for file in files:
            varying = (word for word in _without(_tokens(file), constant) if not split_named(word))
            others = sets[split_of_file(file), tuple(sorted(varying, key=str.isdigit))]
            if others.setdefault(kind, file) != file:
                cause = (
                    f"it cannot be told from {others[kind]} by the words and numbers in its path"
                )
                raise SourceError(root / file, cause, _REMEDY)
    for files_by_kind in sets.values():
        if absent := [kind for kind in kinds if kind not in files_by_kind]:
            cause = f"no file like {kinds[absent[0]][0]} goes with it"
            raise SourceError(root / next(iter(files_by_kind.values())), cause, _REMEDY)
    return list(sets.values())


def _words(path: str) -> list[str]:
    """Without the suffix, and with a split's marker as a word of its own."""
    words: list[str] = []
    for word in re.findall(r"[^\W_]+", path.removesuffix(PurePosixPath(path).suffix)):
        words += filter(None, marker_in(word) or [word])
    return words


def _tokens(path: str) -> list[str]:
    pieces = re.findall(r"[0-9]+|[^0-9 ]+", " ".join(_words(f"{path}.x")).lower())
    return [piece.lstrip("0") or "0" for piece in pieces]


def _grouped(files: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    groups = collections.defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return list(groups.values())


def _shared(lists: Iterable[Sequence[str]]) -> list[str]:
    return list(functools.reduce(operator.and_, map(collections.Counter, lists)).elements())


def _without(words: Sequence[str], unwanted: Sequence[str]) -> list[str]:
    rest = list(words)
    for word in unwanted:
        rest.remove(word)
    return rest
