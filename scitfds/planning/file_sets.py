"""The words of paths, and the sets of files of several kinds whose paths vary in the same way."""

import collections
import functools
import operator
import os
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from scitfds.planning.split_names import marker_in, respelled, split_named, split_of_file

Kinds = Mapping[str, Sequence[str]]
# The kinds of file that are parts of one example, and hardly classes or places.
MASK = re.compile(r"(mask|seg|segmentation|annotation|label|gt|ground_?truth)s?", re.I)
TARGET = re.compile(rf"{MASK.pattern}|targets?|truth|clean", re.I)
ROLE = re.compile(rf"{TARGET.pattern}|(image|img|input|output)s?|noisy|lr|hr|flair", re.I)


class Matching(NamedTuple):
    """
    Attributes:
        sets: Each has a file of every kind that its split has.
        lone: A file, and a kind that has none for it.
        twins: Two files of one kind that the words of their paths do not tell apart.
    """

    sets: list[dict[str, str]]
    lone: list[tuple[str, str]]
    twins: list[tuple[str, str]]


def matched(kinds: Kinds) -> Matching:
    """A split may lack a kind altogether, if another split has them all."""
    found = _matched(kinds, {})
    if found.twins and not (literal := _matched(kinds, _spellings(kinds))).twins:
        return literal
    return found


def _spellings(kinds: Kinds) -> dict[str, str]:
    """What varies in the names of a kind, letter for letter: it tells `-1` from `1`, and `01`."""
    alike: dict[Hashable, dict[str, str]] = collections.defaultdict(dict)
    for kind, files in kinds.items():
        for file in files:
            alike[kind, split_of_file(file)][file] = stem_of(file).rpartition("/")[2].lower()
    found: dict[str, str] = {}
    for some in alike.values():
        start = len(os.path.commonprefix([*some.values()]))  # noqa: RUF071
        ends = {file: name[start:][::-1] for file, name in some.items()}
        end = len(os.path.commonprefix([*ends.values()]))  # noqa: RUF071
        found |= {file: name[end:] for file, name in ends.items()}
    return found


def _matched(kinds: Kinds, spellings: Mapping[str, str]) -> Matching:
    splits = {file: split_of_file(file) for files in kinds.values() for file in files}
    held: dict[str | None, dict[str, None]] = collections.defaultdict(dict)
    for kind, files in kinds.items():
        for file in files:
            held[splits[file]][kind] = None
    whole = {split for split, some in held.items() if len(some) == len(kinds)}
    models = {
        kind: [tokens_of(file) for file in files if splits[file] in whole or not whole]
        for kind, files in kinds.items()
    }
    constant = {kind: shared(some) for kind, some in models.items()}
    everywhere, twins = shared(constant.values()), []
    sets: dict[tuple[str | None, Hashable], dict[str, str]] = collections.defaultdict(dict)
    for kind, files in kinds.items():
        own, fixed = without(constant[kind], everywhere), _fixed_numbers(models[kind])
        for file in files:
            varying = _varying(tokens_of(file), own, fixed)
            others = sets[splits[file], (_key(varying, everywhere), spellings.get(file))]
            twins += [(file, others[kind])] if others.setdefault(kind, file) != file else []
    found = Matching([], [], twins)
    for (split, _), some in sets.items():
        wanted = held[split] if whole and split else kinds
        if len(some) == len(wanted):
            found.sets.append(some)
        else:
            found.lone.append((next(iter(some.values())), next(k for k in wanted if k not in some)))
    return found


def _fixed_numbers(paths: Sequence[Sequence[str]]) -> dict[int, str]:
    """By their place from the start or the end, which tells the 1 of `ch1` from that of tile 1."""
    starts, ends = (zip(*some, strict=False) for some in (paths, map(reversed, paths)))
    places = [*enumerate(starts), *((~place, same) for place, same in enumerate(ends))]
    return {n: same[0] for n, same in places if same[0].isdigit() and len({*same}) == 1}


def _varying(tokens: Sequence[str], own: Sequence[str], fixed: Mapping[int, str]) -> list[str]:
    count = len(tokens)
    gone = {n % count: t for n, t in fixed.items() if -count <= n < count and tokens[n] == t}
    rest = [token for place, token in enumerate(tokens) if place not in gone]
    return without(rest, without(own, [*gone.values()]))


def _key(tokens: Sequence[str], everywhere: Sequence[str]) -> Hashable:
    """A word that all paths have may stand anywhere. Numbers keep their order."""
    words = without(tokens, [word for word in everywhere if not word.isdigit()])
    return tuple(sorted(words, key=str.isdigit))


def stem_of(file: str) -> str:
    """The path without its suffix, which may be two as in `.nii.gz`."""
    file = re.sub(r"(?i)\.gz$", "", "/".join(map(respelled, file.split("/"))))
    return file.removesuffix(PurePosixPath(file).suffix)


def words_in(text: str) -> list[str]:
    """Without the markers of splits."""
    return [rest for word in re.findall(r"[^\W_]+", text) if (rest := _unmarked(word))]


def _unmarked(word: str) -> str:
    return marked[1] if (marked := marker_in(word)) else word


@functools.lru_cache(maxsize=1 << 16)
def tokens_in(text: str) -> tuple[str, ...]:
    """Runs of letters in lower case, and numbers."""
    pieces = re.findall(r"[0-9]+|[^0-9 ]+", " ".join(words_in(text)).lower())
    return tuple(piece.lstrip("0") or "0" for piece in pieces if not split_named(piece))


def tokens_of(file: str) -> tuple[str, ...]:
    return tuple(token for name in stem_of(file).split("/") for token in tokens_in(name))


def shared(lists: Iterable[Sequence[str]]) -> list[str]:
    return list(functools.reduce(operator.and_, map(collections.Counter, lists)).elements())


def without(words: Sequence[str], unwanted: Sequence[str]) -> list[str]:
    rest = list(words)
    for word in (word for word in unwanted if word in rest):
        rest.remove(word)
    return rest
