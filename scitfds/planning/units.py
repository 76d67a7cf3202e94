"""HDF5 files as units: the chosen arrays of one split of one file."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import h5py

from scitfds.formats.hdf5 import files as hdf5
from scitfds.planning import doubts, metadata, names, splits
from scitfds.planning.arrays import Array, total_bytes
from scitfds.planning.choices import Answer, Mismatch, Question
from scitfds.planning.draft import Draft
from scitfds.planning.survey import Tree
from scitfds.support import nests

# For all files together, so that many files with large notes do not fill the memory.
MAX_METADATA_VALUES_IN_ALL = 1 << 22
_MAX_BYTES = 16 << 20


@dataclasses.dataclass(frozen=True)
class Unit:
    """
    Attributes:
        loose: Arrays of the file that belong to no split or member, and are notes on all.
        member: The group or array that it is, if those are stacked.
    """

    tree: Tree
    file: str
    label: str
    split: str
    arrays: list[Array]
    loose: Sequence[Array] = ()
    member: str = ""


def units_of(tree: Tree, arrays: list[Array], file: str, split: str, by_name: bool) -> list[Unit]:
    found = splits.arrays_by_split(arrays) if by_name else {None: arrays}
    loose = found.pop(None)
    if not found:
        return [Unit(tree, file, file, split, loose)]
    main_bytes = total_bytes(arrays) - total_bytes(loose)
    if large := [array.path for array in loose if not doubts.is_minor(array, main_bytes)]:
        cause = f"its names mark splits, but not those of {names.listed(large)}"
        without = Answer(
            "the splits, without those arrays", {"skip": [*map(names.absolute, large)]}
        )
        raise Question(tree.path, cause, [without, Answer("no splits", {"no_splits": True})])
    return [
        Unit(tree, file, f"{file} ({name})", name, some, loose)
        for name, some in found.items()
        if name
    ]


def ask_about_missing(
    holders: Sequence[tuple[Tree, str, Iterable[nests.KeyPath]]], noun: str
) -> None:
    """Stops unless all the labelled holders have arrays of the same names."""
    each = [set(held) for _, _, held in holders]
    common = set.intersection(*each)
    odd = sorted(set.union(*each) - common)
    if not odd:
        return
    has, lacks = (
        [h for h, held in zip(holders, each, strict=True) if (odd[0] in held) is side]
        for side in (True, False)
    )
    cause = f"the schemas of the {noun} differ: {lacks[0][1]} lacks '{nests.joined(odd[0])}', "
    cause += f"which {has[0][1]} has"
    without = Answer(f"without {names.listed(odd)}", {"skip": [*map(names.anywhere, odd)]})
    raise Mismatch(lacks[0][0].path, cause, [without] if common else [])


class Notes:
    """Files the arrays that are not features as metadata, or as skipped."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._room = MAX_METADATA_VALUES_IN_ALL
        self._values: dict[Array, Any] = {}

    def short_arrays(self, tree: Tree, arrays: Sequence[Array]) -> dict[nests.KeyPath, Any]:
        if new := [array for array in arrays if array not in self._values]:
            with hdf5.open_file(tree.path) as file:
                self._values.update({array: self._read(file, array) for array in new})
        return {a.name: self._values[a] for a in arrays if self._values[a] is not None}

    def _read(self, file: h5py.File, array: Array) -> Any:
        if array.count > min(doubts.MAX_METADATA_VALUES, self._room) or array.nbytes > _MAX_BYTES:
            reason = f"{array.summary} is no part of an example, and too large for metadata"
            self._draft.skipped[nests.joined(array.path)] = reason
            return None
        self._room -= array.count
        return metadata.read_short(file, array)


def attributes_of(
    tree: Tree, arrays: Iterable[Array], below: nests.KeyPath = ()
) -> dict[nests.KeyPath, Any]:
    """The attributes of `arrays` by their names, and of the groups from `below` down to them."""
    found = {}
    for array in arrays:
        for depth in range(len(below), len(array.path)):
            if array.path[:depth] in tree.attributes:
                found[array.path[len(below) : depth]] = tree.attributes[array.path[:depth]]
        if array.path in tree.attributes:
            found[array.name] = tree.attributes[array.path]
    return found


def other_attributes(tree: Tree) -> dict[nests.KeyPath, Any]:
    """The attributes of groups that hold no arrays, such as a `/metadata` or `/config`."""
    paths = [*(array.path for array in tree.arrays), *tree.skipped, *tree.problems]
    used = {path[:depth] for path in paths for depth in range(len(path) + 1)}
    return {path: some for path, some in tree.attributes.items() if path not in used}
