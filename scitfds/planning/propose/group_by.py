"""--group_by: the rows that share a key become one example or, with --steps, one sequence.

So do the runs of a table's rows that --ragged cuts by flags.
A group belongs to the source that has its first row, whose table reads the rest from the others.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats import blocks
from scitfds.formats.attributes import text
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.keys import every_field, find_feature, is_one_value
from scitfds.planning.propose import carry, flags, metadata
from scitfds.planning.propose.group_keys import (
    check_alike,
    check_present,
    key_feature,
    unify_spellings,
)
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.read.extended import runs_at
from scitfds.planning.read.grouped import Grouped
from scitfds.planning.read.key_runs import ColumnRuns, Groups
from scitfds.planning.read.regrouped import Regrouped, row_bytes
from scitfds.support.nests import KeyPath, flatten, joined
from scitfds.support.ragged import offsets_of

_FEW_PASSES = 1.5
_MANY_PASSES = 8


def for_rows(choices: Choices) -> Choices:
    """What the rows are proposed with, before they are grouped."""
    return dataclasses.replace(choices, steps=False) if choices.group_by else choices


def group_rows(proposal: Proposal, choices: Choices) -> None:
    """It also carries: first what may be a key, and then what goes with a whole group."""
    if proposal.lists:
        raise UsageError("The lists of --split_from name rows, not groups. Name a column instead.")
    own = flatten(proposal.tables[0].table.fields)
    later = [] if choices.steps else [w for w in choices.carry if w not in choices.group_by]
    sooner = [word for word in choices.carry if word not in later]
    if carry.FILE in choices.group_by and (carry.FILE,) not in own:
        sooner.append(carry.FILE)
    proposal.choices = dataclasses.replace(choices, carry=sooner)
    carry.carry(proposal)
    _check_one_schema(proposal)
    keys = [*dict.fromkeys(key_feature(proposal, word) for word in choices.group_by)]
    if not any(source.table.num_rows for source in proposal.tables):
        raise SourceError(
            proposal.tables[0].table.path, "it holds no rows", "Point at other files."
        )
    grouping = _Grouping(proposal, keys)
    if keys:
        grouping.check_sources(later)
    if choices.steps:
        grouping.as_sequences(choices)
    else:
        carried = [name for name in flatten(proposal.tables[0].table.fields) if name not in own]
        grouping.as_examples(carried)
        proposal.choices = Choices(carry=later, allow_mixed=choices.allow_mixed)
        carry.carry(proposal)
    proposal.choices = choices


def _check_one_schema(proposal: Proposal) -> None:
    """No group spans splits, so one of those may lack a column."""
    first_with: dict[KeyPath, SourceTable] = {}
    first_of: dict[str, SourceTable] = {}
    for source in proposal.tables:
        model = first_of.setdefault(proposal.split_of(source), source)
        theirs, own = flatten(model.table.fields), flatten(source.table.fields)
        for name in (name for name in theirs | own if theirs.get(name) != own.get(name)):
            check_alike(name, model, source)
        for name in own if model is source else ():
            check_alike(name, first_with.setdefault(name, source), source)


class _Grouping:
    def __init__(self, proposal: Proposal, keys: Sequence[KeyPath]) -> None:
        self._proposal, self._sources = proposal, [*proposal.tables]
        self._tables = [source.table for source in self._sources]
        self._fields = every_field(self._sources)
        self._firsts = offsets_of([table.num_rows for table in self._tables])
        self._keys = {name: ColumnRuns(self._tables, name) for name in keys}
        for name, key in self._keys.items():
            check_present(self._sources, name, key)
            proposal.notices += unify_spellings(name, key)
        total = int(self._firsts[-1])
        if keys:
            self._groups = Groups.of([*self._keys.values()], total)
            self._alike = f"the rows with one {names.listed(keys)}"
        else:
            each = (flags.starts_in(table, proposal.choices.ragged) for table in self._tables)
            starts = np.concatenate([*map(np.add, each, self._firsts)])
            self._groups = Groups(starts, np.diff(starts, append=total), np.arange(len(starts) + 1))
            marks = names.listed(words[1] for words in proposal.choices.ragged)
            self._alike = f"the rows of one run that {marks} marks in a file"
        # Each source's first group, and then the number of groups.
        self._owned = np.searchsorted(self._groups.first_rows, self._firsts)
        self._passes = 0.0

    def _called(self, group: int) -> str:
        row = self._groups.first_rows[group : group + 1]
        values = {joined(name): key.values_at(row)[0] for name, key in self._keys.items()}
        shown = {k: repr(text(v)) if isinstance(v, str | bytes) else v for k, v in values.items()}
        said = " and ".join(f"'{name}' {value}" for name, value in shown.items())
        return f"the group of {said}" if said else f"run {group:,}"

    def _across(self, homes: Sequence[object]) -> tuple[int, str, SourceTable]:
        """How many groups lie in sources of several homes, one in words, and where that ends."""
        codes = np.array([*map({home: n for n, home in enumerate(homes)}.get, homes)])
        filled = np.diff(self._firsts) > 0
        if len({*homes}) == 1 or not len(
            odd := self._groups.varying(self._firsts[:-1][filled], codes[filled])
        ):
            return 0, "", self._sources[0]
        places = runs_at(self._firsts, self._groups.some(odd[0], odd[0] + 1).starts)
        one, other = (
            self._sources[n] for n in (places[0], places[codes[places] != codes[places[0]]][0])
        )
        return len(odd), f"{self._called(odd[0])} has rows in {one.label} and {other.label}", other

    def check_sources(self, carried: Sequence[str]) -> None:
        proposal, sources = self._proposal, self._sources
        choices, earlier = proposal.choices, proposal.earlier
        by_source = [carry.FILE] if len({s.partition.file for s in sources}) > 1 else []
        by_source = [*map(joined, proposal.origins[:1])] if choices.stack else by_source
        if earlier and carry.FILE not in choices.group_by:
            are_stored = [source.partition.file in earlier.files for source in sources]
            if not any(are_stored):
                raise UsageError("Only the stored files tell whether a key is new.")
            count, where, source = self._across(are_stored)
            if count:
                raise SourceError(source.table.path, f"{where}, which is stored already", "")
        # Where the rows say their split, sources with other columns must be of other splits.
        homes = [
            frozenset(flatten(s.table.fields)) if choices.split_from else s.split for s in sources
        ]
        count, where, source = self._across(homes)
        if count:
            apart = {"group_by": [*by_source, *choices.group_by]}
            ways = [Alternative("each file counts its own keys", cast(dict, apart))]
            ways.append(Alternative("the names of the files mark no splits", {"no_splits": True}))
            raise Ambiguity(source.table.path, f"{where}, which are in different splits", ways)
        count, where, source = self._across(range(len(sources)))
        if count and carried:
            cause = f"{where}, so no one value of {names.listed(carried)} goes with it"
            raise SourceError(source.table.path, cause, "Name that in --group_by too, or drop it.")
        if count:
            notice = f"{count:,} of {self._owned[-1]:,} groups span sources: {where}."
            flag = " ".join(["--group_by", *map(repr, [*by_source, *choices.group_by])])
            proposal.notices.append(
                f"{notice} If each counts its own keys, use {flag}." if by_source else notice
            )

    def _shared_columns(self, words: Sequence[str]) -> list[KeyPath]:
        found = (find_feature(self._fields, word) for word in words)
        return [n for n in found if n and n not in self._keys and is_one_value(self._fields[n])]

    def as_sequences(self, choices: Choices) -> None:
        for name in self._shared_columns([*filter(None, [choices.split_by, choices.split_from])]):
            column = ColumnRuns(self._tables, name)
            if len(odd := self._groups.varying(column.starts, column.numbers)):
                cause = f"'{joined(name)}' varies in {self._called(odd[0])}, which splits would cut"
                raise SourceError(
                    self._tables[0].path, cause, "Split by what a group's rows share."
                )
        for place, source in enumerate(self._sources):
            table, edges = self._in_order(place)
            self._proposal.tables[place] = dataclasses.replace(
                source, table=table, sequences=edges[:-1]
            )
        self._proposal.example += f", as a step among {self._alike}"
        self._tell_of_passes()

    def as_examples(self, carried: Sequence[KeyPath]) -> None:
        """What is carried, or named by another option, is one value if each group has only one."""
        proposal, rows = self._proposal, self._groups.first_rows
        shared = {name: key.values_at(rows) for name, key in self._keys.items()}
        for name in self._shared_columns(
            [*proposal.choices.named, *map(joined, [*carried, *proposal.origins])]
        ):
            column = ColumnRuns(self._tables, name)
            if not len(self._groups.varying(column.starts, column.numbers)):
                shared[name] = column.values_at(rows)
        for place, source in enumerate(self._sources):
            own = slice(*self._owned[place : place + 2])
            table = Grouped(
                *self._in_order(place), {name: some[own] for name, some in shared.items()}
            )
            proposal.tables[place] = dataclasses.replace(
                source, table=table, metadata=_described(source, shared)
            )
        proposal.origins += [name for name in self._keys if name not in proposal.origins]
        proposal.example, proposal.along = self._alike, ""
        self._tell_of_passes()

    def _in_order(self, place: int) -> tuple[Table, np.ndarray]:
        """The rows of a source's groups, and the first of each group, and then the total."""
        own, groups = self._tables[place], self._groups.some(*self._owned[place : place + 2])
        starts, offsets = groups.starts, offsets_of(groups.lengths)
        edges, shifts = offsets[groups.bounds], starts - offsets[:-1]
        if edges[-1] == own.num_rows and (shifts == self._firsts[place]).all():
            return own, edges
        holders = np.flatnonzero(np.bincount(runs_at(self._firsts, starts))).tolist()
        tables = {int(self._firsts[n]): self._tables[n] for n in holders}
        runs = np.flatnonzero(np.diff(shifts, prepend=shifts[:1] - 1))
        lengths = np.diff(offsets[runs], append=offsets[-1])
        ranges = self._ranges(place, groups, edges) if len(starts) else []
        return Regrouped(own, tables, starts[runs], lengths, ranges), edges

    def _ranges(self, place: int, groups: Groups, edges: np.ndarray) -> list[tuple[int, int]]:
        """Those of the source, unless each would reach far. Then as few as memory allows."""
        firsts, lasts = groups.first_rows, groups.last_rows

        def rows_read(cuts: np.ndarray) -> int:
            return int((np.maximum.reduceat(lasts, cuts) + 1 - firsts[cuts]).sum())

        most = max(1, blocks.MAX_BLOCK_BYTES // row_bytes(self._tables[place]))
        cuts = np.flatnonzero(np.diff(edges[:-1] // most, prepend=-1))
        own = [self._firsts[place] + start for start, _ in self._tables[place].ranges()]
        finer = np.union1d(cuts, np.searchsorted(firsts, own).clip(max=len(firsts) - 1))
        if rows_read(finer) <= _FEW_PASSES * max(edges[-1], rows_read(cuts[:1])):
            cuts = finer
        self._passes += rows_read(cuts) / self._firsts[-1]
        return list(itertools.pairwise([*edges[cuts].tolist(), int(edges[-1])]))

    def _tell_of_passes(self) -> None:
        if self._passes > _MANY_PASSES:
            self._proposal.notices.append(
                f"A group's rows lie far apart, so the sources are read up to {self._passes:,.0f} "
                f"times. Files that are sorted by {names.listed(self._keys)} are read once."
            )


def _described(source: SourceTable, shared: Mapping[KeyPath, object]) -> metadata.Metadata:
    """A class label is a scalar, so in a group its names go to the metadata."""
    fields = {n: f for n, f in flatten(source.table.fields).items() if n not in shared}
    axes, said = source.metadata.get("axes", {}), metadata.Metadata()
    for name, field in fields.items():
        if field.class_names:
            said.setdefault("class_names", {})[joined(name)] = [*field.class_names]
        if isinstance(own := axes.get(joined(name)), list) and None not in field.shape:
            said.setdefault("axes", {})[joined(name)] = ["", *own]
    lists = {name: (*name, "values") for name, field in fields.items() if None in field.shape}
    return metadata.renamed(metadata.overlaid(source.metadata, said), lists)
