"""The splits that the names of files, groups and arrays mark."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence

from scitfds.formats.contents import Array, absolute, total_bytes
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, is_split_name
from scitfds.planning.propose.metadata import too_large
from scitfds.planning.propose.proposal import Partition
from scitfds.planning.split_names import marker_in, split_named
from scitfds.support.nests import KeyPath, joined

DEFAULT = "train"


def names_mark_splits(arrays: Iterable[Array]) -> bool:
    """A lone marker must stand apart in a longer name: `EnumTest` and `val` are only names."""
    paths = {array.path for array in arrays}
    markers = set(filter(marker_in, set[str]().union(*paths)))
    marked = [(names.without_marker(p)[0], p) for p in paths if not markers.isdisjoint(p)]
    if len({split for split, _ in marked}) != 1:
        return bool(marked)
    words = (re.split(r"[\W_0-9]+", joined(path)) for _, path in marked)
    return any(len(some) > 1 and any(map(split_named, some)) for some in words)


def by_split(file: Partition) -> list[Partition]:
    """The arrays of each split, without their markers."""
    found: dict[str, list[Array]] = collections.defaultdict(list)
    unmarked: list[Array] = []
    for array in file.arrays:
        split, name = names.without_marker(array.name)
        (found[split] if split else unmarked).append(array.named(name) if split else array)
    if not found or any(len({a.name for a in some}) < len(some) for some in found.values()):
        return [file]
    stripped = {array.name for some in found.values() for array in some}
    by_group = any(len(a.path) > len(a.name) for some in found.values() for a in some)
    shared = []
    for array in unmarked:
        split, name = _implied_split(array.name, stripped, by_group)
        if split and array.ndim and not any(a.name == name for a in found.get(split, ())):
            found[split].append(array.named(name))
        else:
            shared.append(array)
    if not _are_splits(found, shared):
        return [file]
    if large := too_large(shared, total_bytes(file.arrays) - total_bytes(shared)):
        cause = f"its names mark splits, but not those of {names.listed(large)}"
        without = Alternative("the splits, without those arrays", {"skip": [*map(absolute, large)]})
        no_splits = Alternative("no splits", {"no_splits": True})
        raise Ambiguity(file.contents.path, cause, [without, no_splits])
    return [
        dataclasses.replace(
            file, label=f"{file.file} ({split})", split=split, arrays=arrays, shared=shared
        )
        for split, arrays in found.items()
    ]


def _implied_split(name: KeyPath, stripped: set[KeyPath], by_group: bool) -> tuple[str, KeyPath]:
    """`x` beside `x_test` is for training, and `extra/x` beside `test/x` is a split too."""
    if name in stripped:
        return DEFAULT, name
    if by_group and name[1:] in stripped and is_split_name(name[0]):
        return name[0], name[1:]
    return "", name


def _are_splits(found: Mapping[str, list[Array]], rest: Sequence[Array]) -> bool:
    """Not if the names only mention a split, as `test_statistic` or `valid` in a table do."""
    marked = [array for some in found.values() for array in some]
    lengths = {array.shape[0] for array in marked if array.ndim}
    shared = len(lengths) == 1 and lengths <= {a.shape[0] for a in rest if a.ndim and not a.is_text}
    each = [{array.name for array in some} for some in found.values()]
    in_groups = all(len(array.path) > len(array.name) for array in marked)
    comparable = len(each) == 1 or bool(set.intersection(*each)) or in_groups
    is_a_value = len(each) == 1 and all(a.path[-1].lower() in ("val", "valid") for a in marked)
    return comparable and not shared and not is_a_value and total_bytes(marked) > total_bytes(rest)
