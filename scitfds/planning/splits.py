"""Splits: from the names of files, groups and arrays, and from fractions."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np

from scitfds.formats.discovery import split_named
from scitfds.planning import names
from scitfds.planning.arrays import Array, total_bytes
from scitfds.planning.choices import is_split_name
from scitfds.support import nests

DEFAULT = "train"
_GOLDEN = (math.sqrt(5) - 1) / 2


def split_of_file(relative: str) -> str | None:
    """A folder that is named for a split decides; then the file; then a word in a folder."""
    *folders, file = PurePosixPath(relative).parts
    exact = filter(None, map(split_named, reversed(folders)))
    marked = filter(None, map(names.marker_in, (file, *reversed(folders))))
    return next(itertools.chain(exact, (split for split, _ in marked)), None)


def names_mark_splits(arrays: Iterable[Array]) -> bool:
    """A lone marker must stand apart in a longer name: `EnumTest` and `val` are only names."""
    marked = [(split, a.path) for a in arrays if (split := names.without_marker(a.path)[0])]
    if len({split for split, _ in marked}) != 1:
        return bool(marked)
    words = (re.split(r"[\W_0-9]+", nests.joined(path)) for _, path in marked)
    return any(len(some) > 1 and any(map(split_named, some)) for some in words)


def arrays_by_split(arrays: Sequence[Array]) -> dict[str | None, list[Array]]:
    """The arrays of each split, without their markers. Under None, those of no split."""
    found: dict[str | None, list[Array]] = collections.defaultdict(list)
    for array in arrays:
        split, name = names.without_marker(array.name)
        found[split].append(array.named(name) if split else array)
    loose = found.pop(None, [])
    if not found or any(len({a.name for a in some}) < len(some) for some in found.values()):
        return {None: list(arrays)}
    stripped = {array.name for some in found.values() for array in some}
    by_group = any(len(a.path) > len(a.name) for some in found.values() for a in some)
    rest = []
    for array in loose:
        split, name = _implied_split(array, stripped, by_group)
        if split and array.ndim and not any(a.name == name for a in found.get(split, ())):
            found[split].append(array.named(name))
        else:
            rest.append(array)
    return {**found, None: rest} if _are_splits(found, rest) else {None: list(arrays)}


def _implied_split(
    array: Array, stripped: set[nests.KeyPath], by_group: bool
) -> tuple[str | None, nests.KeyPath]:
    """`x` beside `x_test` is for training, and `extra/x` beside `test/x` is a split too."""
    if array.name in stripped:
        return DEFAULT, array.name
    if by_group and array.name[1:] in stripped and is_split_name(array.name[0]):
        return array.name[0], array.name[1:]
    return None, array.name


def _are_splits(found: Mapping[str | None, list[Array]], rest: Sequence[Array]) -> bool:
    """Not if the names only mention a split, as `test_statistic` or `valid` in a table do."""
    marked = [array for some in found.values() for array in some]
    lengths = {array.shape[0] for array in marked if array.ndim}
    shared = len(lengths) == 1 and any(
        a.ndim and not a.is_text and a.shape[0] in lengths for a in rest
    )
    each = [{array.name for array in some} for some in found.values()]
    comparable = (
        len(each) == 1
        or bool(set.intersection(*each))
        or all(len(a.path) > len(a.name) for a in marked)
    )
    is_a_value = len(each) == 1 and all(a.path[-1].lower() in ("val", "valid") for a in marked)
    return comparable and not shared and not is_a_value and total_bytes(marked) > total_bytes(rest)


@dataclasses.dataclass(frozen=True)
class Share:
    """The rows of `total` whose rank is from `low` to `high`. Row n has rank n x `stride`.

    With a stride of 1 that is a run of rows. With one near the golden section of `total`, the
    rows are spread evenly, so a source sorted by class gives every split its share of each.
    """

    low: int
    high: int
    total: int
    stride: int

    def holds(self, first: int, count: int) -> np.ndarray:
        steps = np.arange(count, dtype=np.int64) * self.stride
        ranks = (first * self.stride % self.total + steps) % self.total
        return (self.low <= ranks) & (ranks < self.high)


def shares(fractions: Mapping[str, float], total: int, in_order: bool) -> dict[str, Share]:
    coprime = (n for n in itertools.count(round(total * _GOLDEN)) if math.gcd(n, total) == 1)
    stride = 1 if in_order else next(coprime)
    edges = [0, *(round(total * reached) for reached in itertools.accumulate(fractions.values()))]
    edges[-1] = total
    spans = zip(fractions, itertools.pairwise(edges), strict=True)
    return {name: Share(low, high, total, stride) for name, (low, high) in spans}
