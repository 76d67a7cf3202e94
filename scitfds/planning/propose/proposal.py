"""What proposing gives: a `Proposal`, or an `Ambiguity` with the alternatives that settle it."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from scitfds.errors import SourceError, UsageError
from scitfds.formats.contents import Array, Contents
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.propose.metadata import Metadata, ShortArrays
from scitfds.planning.read.tables import renamed
from scitfds.support.nests import KeyPath, joined
from scitfds.support.types import Json


class Alternative(NamedTuple):
    """One plausible reading: what an example would be, and the options that choose it."""

    meaning: str
    changes: Mapping[str, Json]


WHOLE_FILE = Alternative("the whole file", {"per": "file"})
EACH_ARRAY = Alternative("each array", {"per": "array"})
STACKED = Alternative("their rows, end to end", {"stack": True})


class Ambiguity(SourceError):
    """The source can be read in several ways, and none is clearly the one."""

    def __init__(self, path: str | Path, cause: str, ways: Sequence[Alternative] | str) -> None:
        """`ways` is text once the commands have been written out."""
        super().__init__(path, cause, ways if isinstance(ways, str) else "Choose a layout.")
        self.alternatives = [] if isinstance(ways, str) else list(ways)


class SchemaMismatch(Ambiguity):
    """A fault in the source, though leaving something out may get by it."""


@dataclasses.dataclass(frozen=True)
class Partition:
    """The chosen arrays of a file, of one split in it, or of one of its stacked records.

    Attributes:
        shared: Arrays of the file that belong to no split or record, and describe them all.
        record: Its label, if it is a record.
    """

    contents: Contents
    file: str
    label: str
    split: str
    arrays: list[Array]
    shared: Sequence[Array] = ()
    record: str = ""


@dataclasses.dataclass(frozen=True)
class SourceTable:
    label: str  # its file, and its place there if the file has several tables
    split: str
    table: Table
    series: str = ""  # tells apart tables of one file that do not continue each other


class Proposal:
    """One reading of the source, filled in step by step.

    Attributes:
        example: What one example is, in words.
        metadata: By the label of the table that it describes.
        skipped: The reason for each array or column that the user did not leave out.
        left_out: Those that the user did.
        origin: The feature that only says where an example came from, if any.
    """

    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self.example = ""
        self.tables: list[SourceTable] = []
        self.metadata: dict[str, Metadata] = {}
        self.notices: list[str] = []
        self.skipped: dict[str, str] = {}
        self.left_out: dict[str, None] = {}
        self.origin: KeyPath = ()
        self.short_arrays = ShortArrays(self.skipped)
        # A pattern that never matches is a typing mistake.
        self._unmatched = {*choices.arrays, *choices.skip}
        needed = [*filter(None, [choices.label]), *(words[1] for words in choices.ragged)]
        self._wanted = [*choices.arrays, *needed] if choices.arrays else []

    def add(self, source: SourceTable, origin: str = "") -> None:
        """`origin` names a new feature, which holds the table's `series`."""
        if origin:
            self.origin = (names.unused(origin, source.table.fields),)
            table = renamed(source.table, {}, {self.origin: source.series})
            source = dataclasses.replace(source, table=table)
        self.tables.append(source)

    def _matches(self, patterns: Iterable[str], path: KeyPath) -> bool:
        spellings = {path, names.without_marker(path)[1]}
        found = {p for p in patterns if any(names.matches(p, one) for one in spellings)}
        self._unmatched -= found
        return bool(found)

    def skips(self, path: KeyPath) -> bool:
        return bool(self.choices.skip) and self._matches(self.choices.skip, path)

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
        self.skipped.update(
            {joined(p): why for p, why in contents.skipped.items() if self.keeps(p)}
        )
        chosen = []
        for array in contents.arrays:
            kept = tuple(e for e in array.elements if self.keeps((*array.path, *e.path)))
            dropped = [e.path for e in array.elements if e not in kept] if kept else [()]
            self.left_out.update({joined((*array.path, *path)): None for path in dropped})
            if kept:
                chosen.append(dataclasses.replace(array, elements=kept) if dropped else array)
        return chosen


def check_same_arrays(holders: Sequence[tuple[Path, str, set[KeyPath]]], noun: str) -> None:
    """Each holder is a file, a label within it, and the names of the arrays there."""
    each = [held for _, _, held in holders]
    common = set.intersection(*each)
    if odd := sorted(set.union(*each) - common):
        has = next(label for _, label, held in holders if odd[0] in held)
        path, lacks = next((path, label) for path, label, held in holders if odd[0] not in held)
        cause = (
            f"the schemas of the {noun} differ: {lacks} lacks '{joined(odd[0])}', which {has} has"
        )
        without = Alternative(f"without {names.listed(odd)}", {"skip": [*map(names.anywhere, odd)]})
        raise SchemaMismatch(path, cause, [without] if common else [])


def nothing_usable(path: Path, skipped: Iterable[tuple[str, str]], remedy: str) -> SourceError:
    reasons = "; ".join([f"'{name}': {why}" for name, why in skipped][:4]) or "no columns"
    return SourceError(path, f"nothing is left that TensorFlow has a type for ({reasons})", remedy)
