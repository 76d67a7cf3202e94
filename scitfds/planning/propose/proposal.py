"""A `Proposal`: one reading of the source, which the other modules fill in."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.attributes import Attributes
from scitfds.formats.contents import Array, Contents, total_bytes
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Choices, SchemaMismatch
from scitfds.planning.propose.meanings import check_pieces
from scitfds.planning.propose.metadata import Metadata, ShortArrays, describe, renamed
from scitfds.planning.propose.surroundings import Features, Surroundings
from scitfds.planning.read.tables import Renamed
from scitfds.support.nests import KeyPath, joined


@dataclasses.dataclass(frozen=True)
class Partition:
    """The chosen arrays of a file, of one split in it, or of one of its stacked records."""

    contents: Contents
    file: str
    label: str
    split: str
    arrays: list[Array]
    shared: Sequence[Array] = ()  # the file's arrays that belong to no split or record
    record: str = ""  # its label, if it is a record
    mains: Sequence[KeyPath] = ()  # the largest array of each file that was put beside it


class RecordPlace(NamedTuple):
    """Where in its file a run of rows comes from."""

    start: int  # the first of them
    group: KeyPath = ()
    record: str = ""  # its label, if it is a record


@dataclasses.dataclass(frozen=True)
class SourceTable:
    partition: Partition
    label: str  # its file, and its place there if the file has several tables
    split: str
    table: Table
    metadata: Metadata
    series: str = ""  # tells apart tables of one file that do not continue each other
    places: Sequence[RecordPlace] = (RecordPlace(0),)
    sequences: np.ndarray | None = None  # the first row of each, if the rows are steps

    def renamed(self, new: names.Renaming) -> "SourceTable":
        table = Renamed(self.table, new, {}) if new else self.table
        return dataclasses.replace(self, table=table, metadata=renamed(self.metadata, new))


class Earlier(NamedTuple):
    """What is stored already, when a conversion is appended to."""

    files: Collection[str]
    features: Collection[str]
    counts: Mapping[str, int]  # by split
    sequences: int  # in those of the files that are not surveyed again


class Proposal:
    def __init__(self, choices: Choices, earlier: Earlier | None, is_dated: bool) -> None:
        self.choices, self.earlier = choices, earlier
        self.is_dated = is_dated  # as a `Survey` is
        self.num_sequences = earlier.sequences if earlier else 0
        self.example = ""  # what one example is, in words
        self.along = ""  # the dimension that the rows lie along, if it has a name
        self.tables: list[SourceTable] = []
        self.notices: list[str] = []
        self.gaps: list[str] = []  # notices of fill values
        self.left_out: dict[str, None] = {}  # the arrays and columns that the user left out
        self.skipped: dict[str, str] = {}  # the reason for each other one that is not stored
        self.origins: list[KeyPath] = []  # the features that only say where an example came from
        self.lists: dict[str, dict[str, Array]] = {}  # of --split_from: by file, then by split
        self.unpaired = collections.Counter[str]()  # the rows left out, by their kind of file
        self.short_arrays = ShortArrays(self.skipped)
        self._surroundings: dict[Path, Surroundings] = {}
        # A pattern that never matches is a typing mistake.
        self._unmatched = {*choices.arrays, *choices.skip}
        needed = [*choices.named, *choices.carry, *(words[1] for words in choices.ragged)]
        self._wanted = [*choices.arrays, *needed] if choices.arrays else []

    def surroundings(self, contents: Contents) -> Surroundings:
        if contents.path not in self._surroundings:
            self._surroundings[contents.path] = Surroundings(contents, self.short_arrays)
        return self._surroundings[contents.path]

    def describe(
        self,
        contents: Contents,
        features: Features,
        attributes: Mapping[KeyPath, Attributes],
        rest: Sequence[Array],
    ) -> Metadata:
        """The metadata of one table. `rest` has the arrays that are no features."""
        described = describe(features, attributes, self.short_arrays.read(contents, rest))
        return described | self.surroundings(contents).describe(features, rest)

    def add(self, source: SourceTable, origin: str = "") -> None:
        """`origin` names a new feature, which holds the table's `series`."""
        if origin:
            self.origins = [(names.unused(origin, source.table.fields),)]
            table = Renamed(source.table, {}, {self.origins[0]: source.series})
            source = dataclasses.replace(source, table=table)
        self.tables.append(source)

    def split_of(self, source: Partition | SourceTable) -> str:
        """For what it may lack. Until the rows are divided, each could be a split of its own."""
        return source.label if self.choices.split_from else source.split

    def _matches(self, patterns: Sequence[str], path: KeyPath) -> bool:
        spellings = {path, names.without_marker(path)[1]} if patterns else ()
        found = {p for p in patterns if any(names.matches(p, one) for one in spellings)}
        self._unmatched -= found
        return bool(found)

    def skips(self, path: KeyPath) -> bool:
        return self._matches(self.choices.skip, path)

    def keeps(self, path: KeyPath) -> bool:
        """By --arrays and --skip."""
        wanted = not self._wanted or self._matches(self._wanted, path)
        return not self.skips(path) and wanted

    def check_patterns_matched(self) -> None:
        for flag, patterns in (("--arrays", self.choices.arrays), ("--skip", self.choices.skip)):
            if unmatched := [pattern for pattern in patterns if pattern in self._unmatched]:
                raise UsageError(
                    f"{flag} names {names.listed(unmatched)}, which the source does not have. "
                    "`scitfds inspect` shows its names."
                )

    def choose_arrays(self, contents: Contents) -> list[Array]:
        """The arrays that are kept, each with only the fields that are."""
        for path, problem in contents.problems.items():
            if self.keeps(path):
                raise problem
            self.left_out[joined(path)] = None
        self.skipped.update({joined(p): s for p, s in contents.skipped.items() if self.keeps(p)})
        for path in filter(self.keeps, () if self.choices.allow_mixed else contents.pieces):
            check_pieces(contents, path)
        self.gaps += (gap for p, some in contents.gaps.items() if self.keeps(p) for gap in some)
        lost = (f"{joined(p)}@{name}" for p, name in contents.lost_attributes if not self.skips(p))
        self.skipped.update(dict.fromkeys(lost, "it is an attribute with no plain value"))
        if not (self._wanted or self.choices.skip) and all(a.elements for a in contents.arrays):
            return list(contents.arrays)
        chosen = []
        for array in contents.arrays:
            kept = tuple(e for e in array.elements if self.keeps((*array.path, *e.path)))
            dropped = [e.path for e in array.elements if e not in kept] if kept else [()]
            self.left_out.update({joined((*array.path, *path)): None for path in dropped})
            if kept:
                chosen.append(dataclasses.replace(array, elements=kept) if dropped else array)
        return chosen


def are_lacked_by_splits(held: Iterable[tuple[str, set[KeyPath]]]) -> bool:
    """Whether each split has the same names throughout, one has all, and all have some."""
    distinct = {(split, frozenset(some)) for split, some in held}
    each = [some for _, some in distinct]
    is_even = len(distinct) == len(dict(distinct)) > 1
    return is_even and frozenset.union(*each) in each and bool(frozenset.intersection(*each))


def model_of(proposal: Proposal, partitions: Sequence[Partition]) -> Partition:
    """The largest of those that lack nothing by their split."""
    held = [(proposal.split_of(one), {array.name for array in one.arrays}) for one in partitions]
    most = max(len(some) for _, some in held) if are_lacked_by_splits(held) else 0
    full = (one for one in partitions if len(one.arrays) >= most)
    return max(full, key=lambda partition: total_bytes(partition.arrays))


def check_same_arrays(
    holders: Sequence[tuple[Path, str, set[KeyPath]]], noun: str, splits: Sequence[str] = ()
) -> None:
    """Each holder is a file, a label within it, and the names of the arrays there.

    Given the split of each, a whole split may lack some.
    """
    each = [held for _, _, held in holders]
    if are_lacked_by_splits(zip(splits, each, strict=False)):
        return
    for split in dict.fromkeys(splits) if len({*splits}) > 1 else ():
        check_same_arrays([h for h, s in zip(holders, splits, strict=True) if s == split], noun)
    common = set.intersection(*each)
    if odd := sorted(set.union(*each) - common):
        has = next(label for _, label, held in holders if odd[0] in held)
        path, lacks = next((path, label) for path, label, held in holders if odd[0] not in held)
        cause = f"{lacks} lacks '{joined(odd[0])}', which {has} has"
        without = Alternative(f"without {names.listed(odd)}", {"skip": [*map(names.anywhere, odd)]})
        ways = [without] if common else []
        raise SchemaMismatch(path, f"the schemas of the {noun}s differ: {cause}", ways)


def nothing_usable(path: Path, skipped: Iterable[tuple[str, str]], remedy: str) -> SourceError:
    reasons = "; ".join([f"'{name}': {why}" for name, why in skipped][:4]) or "no columns"
    return SourceError(path, f"nothing is left that TensorFlow has a type for ({reasons})", remedy)
