"""The files of one conversion, with the reader for their kind."""

import functools
from pathlib import Path
from typing import Any

from scitfds.errors import UsageError
from scitfds.formats import csv
from scitfds.formats import tfrecord as records
from scitfds.planning import files, names, splits
from scitfds.planning.choices import Choices
from scitfds.planning.draft import Draft, Piece
from scitfds.planning.from_hdf5 import draft_hdf5
from scitfds.planning.from_tables import draft_tables, refuse_array_options
from scitfds.planning.survey import Tree, survey

# For each kind that is a table already: its member of `Choices`, the class for it, the reader.
_TABLE_READERS: dict[str, tuple[str, Any, Any]] = {
    files.TEXT: ("csv", csv.CsvOptions, csv.open_csv),
    files.RECORDS: ("records", records.RecordOptions, records.open_records),
}


class Source:
    """Surveys the files once, however many layouts are tried on them."""

    def __init__(self, found: files.Files) -> None:
        self.files = found

    @functools.cached_property
    def _all_trees(self) -> list[Tree]:
        return [survey(path) for path in self.files.paths] if self.files.kind == files.HDF5 else []

    @functools.cached_property
    def linked(self) -> list[Path]:
        """The files that hold values for the given ones, through links or virtual datasets."""
        return list(dict.fromkeys(path for tree in self._all_trees for path in tree.linked))

    @functools.cached_property
    def trees(self) -> dict[str, Tree]:
        """By relative name. A file that is read through another's links is not read twice."""
        reached = {path.resolve() for path in self.linked}
        own = [tree for tree in self._all_trees if tree.path.resolve() not in reached]
        return {self.files.relative(tree.path): tree for tree in own or self._all_trees}

    @property
    def synthetic(self) -> bool:
        folders = {self.files.root, *(path.parent for path in self.files.paths)}
        noted = any((folder / files.SYNTHETIC_NOTE).exists() for folder in folders)
        return noted or any(tree.synthetic for tree in self._all_trees)

    def draft(self, choices: Choices) -> Draft:
        found = self.files
        labels = list(self.trees) or [found.relative(path) for path in found.paths]
        marked = {one: None if choices.no_splits else splits.split_of_file(one) for one in labels}
        split_of = {label: split or splits.DEFAULT for label, split in marked.items()}
        for kind, (member, _, _) in _TABLE_READERS.items():
            if kind != found.kind and (given := getattr(choices, member)):
                raise UsageError(
                    f"--{next(iter(given))} is for {kind} files, not {found.kind}. Drop it."
                )
        if found.kind == files.HDF5:
            draft = draft_hdf5(self.trees, split_of, choices)
        else:
            draft = self._draft_tables(split_of, choices)
        draft.notices += self._notices(marked)
        return draft

    def _draft_tables(self, split_of: dict[str, str], choices: Choices) -> Draft:
        member, options, open_tables = _TABLE_READERS[self.files.kind]
        refuse_array_options(choices, f"{self.files.kind} files", allowed=("stack",))
        given = getattr(choices, member)
        known = ", ".join(vars(options()))
        for name in given.keys() - vars(options()).keys():
            raise UsageError(f"There is no {member} option '{name}'. Choose from {known}.")
        tables = open_tables(self.files.paths, options(**given))
        labelled = ((self.files.relative(table.path), table) for table in tables)
        return draft_tables(
            [Piece(label, split_of[label], table) for label, table in labelled], choices
        )

    def _notices(self, marked: dict[str, str | None]) -> list[str]:
        found, notices = self.files, []
        if found.passed_over:
            others = names.listed(map(found.relative, found.passed_over))
            notices.append(f"Took the {found.kind} files, and passed over {others}.")
        if reached := [name for p in found.paths if (name := found.relative(p)) not in marked]:
            notices.append(f"Reading {names.listed(reached)} only through the links to them.")
        unmarked = [label for label, split in marked.items() if split is None]
        if 0 < len(unmarked) < len(marked):
            notices.append(f"No split is named in {names.listed(unmarked)}: taken as train.")
        return notices
