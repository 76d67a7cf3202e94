"""Gives each row its split: by the source's own word, by position, range, or a key's hash."""

import collections
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import xxhash

from scitfds.errors import SourceError, UsageError
from scitfds.formats.parts import Part
from scitfds.planning import names
from scitfds.planning.choices import is_split_name
from scitfds.planning.keys import KeyColumn, every_field, find_feature
from scitfds.planning.leaks import check_not_along_time
from scitfds.planning.propose.carry import FILE
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.propose.split_lists import Members
from scitfds.planning.propose.splits import DEFAULT
from scitfds.planning.ranges import by_ranges
from scitfds.planning.read.extended import runs_of
from scitfds.planning.read.lookup import DistinctKeys
from scitfds.planning.read.parts import PartRows, Splits, count, divided, kept_rows
from scitfds.planning.split_names import (
    SPLITS,
    UNASSIGNED,
    in_last_split,
    split_of_file,
    split_said,
)
from scitfds.support.nests import KeyPath, flatten, joined

_GOLDEN = (math.sqrt(5) - 1) / 2
_MOST_SPLITS = 64
# The place of each row's split.
Assignment = Callable[[Part[PartRows]], np.ndarray]


def split_parts(proposal: Proposal) -> Splits:
    sources, choices, earlier = proposal.tables, proposal.choices, proposal.earlier
    parts: Splits = {}
    totals: dict[str, int] = collections.Counter()
    for place, source in enumerate(sources):
        if earlier and source.partition.file in earlier.files:
            continue
        table, split = source.table, DEFAULT if choices.split_from else source.split
        # In a dataset kept in order, windows end wherever the parts' path changes.
        path = table.path / source.series if choices.in_order else table.path
        own = (Part(path, *rows, PartRows(place, totals[split])) for rows in table.ranges())
        parts.setdefault(split, []).extend(own)
        totals[split] += table.num_rows
    if choices.split_from:
        parts = _from_source(proposal, parts.get(DEFAULT, []))
        if rest := count(parts.get(UNASSIGNED, [])):
            proposal.notices.append(f"{rest:,} examples are in no split, so are in '{UNASSIGNED}'.")
    if not choices.new_splits:
        return parts
    named = {split_of_file(file) or DEFAULT for file in earlier.files} if earlier else set()
    split, *others = {*parts, *named}
    split = DEFAULT if others else split
    if (split not in parts and not earlier) or {*choices.new_splits} & parts.keys() - {split}:
        flag = "--splits" if choices.splits else "--split_at"
        raise UsageError(
            f"The source has the splits {names.listed(parts)}, and {flag} divides 'train' into "
            "new ones. Choose other names, or add --no_splits to divide everything."
        )
    some = parts.pop(split, [])
    if choices.split_at:
        return {**by_ranges(proposal, some), **parts}
    if choices.split_by:
        return {**_by_key(proposal, some, choices.split_by), **parts}
    if choices.group_by and choices.steps:
        return {**divided(some, _by_sequence(proposal, some), list(choices.splits)), **parts}
    if not (earlier or choices.in_order or choices.independent):
        check_not_along_time(proposal, some)
    return {**divided(some, _by_position(proposal, some), list(choices.splits)), **parts}


def homes_of_tables(proposal: Proposal) -> list[tuple[str, int]]:
    """Each split of --split_from with each table that has rows in it, stored or new."""
    tables = [source.table for source in proposal.tables]
    parts = [Part(t.path, *r, PartRows(n, 0)) for n, t in enumerate(tables) for r in t.ranges()]
    found = _from_source(proposal, parts).items()
    homes = {(split, part.detail.table): None for split, some in found for part in some}
    return [*homes, *((DEFAULT, n) for n, table in enumerate(tables) if not table.num_rows)]


def _by_position(proposal: Proposal, parts: Sequence[Part]) -> Assignment:
    """Row n has rank n x `stride`, and each split takes a run of ranks.

    With a stride near the golden section of the total, the rows are spread evenly, so a source
    sorted by class gives every split its share of each. Appended rows make up for what the
    stored splits lack of their shares.
    """
    choices, earlier, total, first = proposal.choices, proposal.earlier, count(parts), 0
    stride = 1 if choices.in_order else _even_stride(total)
    stored = [earlier.counts.get(name, 0) if earlier else 0 for name in choices.splits]
    reached = itertools.accumulate(choices.splits.values(), initial=0.0)
    wanted = np.diff([round((total + sum(stored)) * share) for share in reached])
    edges = np.maximum(wanted - stored, 0).cumsum()
    if earlier and choices.keep_order:
        edges[:] = 0
        proposal.notices.append(in_last_split([*choices.splits][-1]))

    def assign(part: Part) -> np.ndarray:
        nonlocal first
        kept = kept_rows(part)
        ranks = (first * stride % total + (np.cumsum(kept) - 1) * stride) % total
        first += count([part])
        return np.searchsorted(edges[:-1], ranks, "right")

    return assign


def _even_stride(total: int) -> int:
    return next(n for n in itertools.count(round(total * _GOLDEN)) if math.gcd(n, total) == 1)


def _by_sequence(proposal: Proposal, parts: Sequence[Part]) -> Assignment:
    """Whole sequences are ranked as rows are, and each new split gets at least one."""
    choices, tables = proposal.choices, dict.fromkeys(part.detail.table for part in parts)
    starts = {place: np.asarray(proposal.tables[place].sequences) for place in tables}
    *before, total = itertools.accumulate(map(len, starts.values()), initial=0)
    edges = np.round(np.cumsum([*choices.splits.values()])[:-1] * total)
    if not proposal.earlier:
        if (spare := total - len(choices.splits)) < 0:
            raise UsageError(f"--splits keeps groups whole, and {total} are too few to divide so.")
        least = np.arange(len(edges)) + 1
        edges = np.maximum.accumulate((edges - least).clip(0, spare)) + least
    firsts = dict(zip(tables, before, strict=True))
    stride = 1 if choices.keep_order else _even_stride(total)

    def assign(part: Part) -> np.ndarray:
        place = part.detail.table
        numbers = firsts[place] + runs_of(starts[place], part.start, part.stop or 0)
        return np.searchsorted(edges, numbers * stride % total, "right")

    return assign


def _by_key(proposal: Proposal, parts: Sequence[Part], key: str) -> Splits:
    """A key's hash alone decides, so other rows and files change nothing."""
    shares, read = proposal.choices.splits, _key_reader(proposal, key)
    edges = list(itertools.accumulate(shares.values()))[:-1]

    def splits_of(keys: Sequence[str]) -> np.ndarray:
        hashes = [xxhash.xxh3_64_intdigest(one.encode(errors="surrogateescape")) for one in keys]
        return np.searchsorted(edges, np.array(hashes, np.uint64) / 2.0**64, "right")

    def assign(part: Part) -> np.ndarray:
        return np.concatenate([splits_of(keys)[places] for keys, places in read(part)])

    found = divided(parts, assign, list(shares))
    total = max(1, count(parts))
    sizes = ", ".join(
        f"{k} {count(some):,} ({count(some) / total:.1%})" for k, some in found.items()
    )
    if not proposal.earlier and (empty := [name for name, some in found.items() if not some]):
        raise UsageError(
            f"--split_by {key} leaves {names.listed(empty)} empty: {sizes}. There are too few "
            "different keys for these shares. Give it a larger share, or choose another key."
        )
    proposal.notices.append(f"--split_by {key} gave {sizes}.")
    return found


def _key_reader(proposal: Proposal, key: str) -> Callable[[Part], Iterator[DistinctKeys]]:
    sources = proposal.tables
    features = every_field(sources)
    feature = find_feature(features, key)
    if proposal.choices.steps and key == "sequence" and feature in proposal.origins:
        return lambda part: iter([_sequence_keys(sources[part.detail.table], part)])
    if feature:
        return _column_reader(sources, feature, "--split_by")
    if key != FILE:
        known = names.listed([FILE, *features])
        hint = " Sequences need --steps." if key == "sequence" else ""
        raise UsageError(
            f"--split_by '{key}' does not name one feature. Choose from {known}.{hint}"
        )
    files = [source.partition.file for source in sources]
    return lambda part: iter([([files[part.detail.table]], np.zeros_like(kept_rows(part), int))])


def _column_reader(
    sources: Sequence[SourceTable], feature: KeyPath, flag: str
) -> Callable[[Part], Iterator[DistinctKeys]]:
    column = functools.cache(lambda place: KeyColumn(sources[place], feature, flag))
    return lambda part: column(part.detail.table).read(part.start, part.stop)


def _sequence_keys(source: SourceTable, part: Part) -> DistinctKeys:
    """By place in the file, since `sequence` is counted anew when a file is added."""
    runs = runs_of(np.asarray(source.sequences), part.start, part.stop or 0)
    distinct, places = np.unique(runs, return_inverse=True)
    is_records = len(source.places) > 1 or (source.places[0].record and not source.series)
    own = (source.places[run].record if is_records else run for run in distinct.tolist())
    return [f"{source.partition.file}/{source.series}/{name}" for name in own], places


def _from_source(proposal: Proposal, parts: Sequence[Part]) -> Splits:
    found: list[str] = []
    assign = _from_lists(proposal, found) if proposal.lists else _from_column(proposal, found)
    splits = {name: some for name, some in divided(parts, assign, found).items() if some}
    return {name: splits[name] for name in (*SPLITS, *splits) if name in splits}


def _place(name: str, found: list[str]) -> int:
    if name not in found:
        found.append(name)
    return found.index(name)


def _from_column(proposal: Proposal, found: list[str]) -> Assignment:
    sources, given = proposal.tables, proposal.choices.split_from or ""
    features = every_field(sources)
    if not (feature := find_feature(features, given)):
        raise UsageError(
            f"--split_from '{given}' names no lists of members, and not one feature. Choose from "
            f"{names.listed(features)}."
        )
    read, column = _column_reader(sources, feature, "--split_from"), re.sub(r"\W", "", feature[-1])

    @functools.cache
    def place_of(value: str) -> int:
        name = "" if value in ("-1", "nan") else re.sub(r"[ .-]+", "_", value.lower()).strip("_")
        if name.isdigit() or name in ("true", "false"):
            name = f"{column}_{name}"
        name = split_said(name) or name or UNASSIGNED
        if not is_split_name(name) or (name not in found and len(found) == _MOST_SPLITS):
            cause = f"'{joined(feature)}' holds '{value}', which cannot name a split"
            remedy = f"Use at most {_MOST_SPLITS} names of letters, digits and _, or --split_by."
            raise SourceError(sources[0].table.path, cause, remedy)
        return _place(name, found)

    def assign(part: Part) -> np.ndarray:
        source = sources[part.detail.table]
        named = feature not in flatten(source.table.fields) and split_of_file(source.partition.file)
        if named:
            return np.array(_place(named, found))
        return np.concatenate([np.array([*map(place_of, keys)])[at] for keys, at in read(part)])

    return assign


def _from_lists(proposal: Proposal, found: list[str]) -> Assignment:
    assigned = []
    for file, same in itertools.groupby(proposal.tables, lambda source: source.partition.file):
        sources = list(same)
        if lists := proposal.lists.get(file):
            rest = UNASSIGNED if DEFAULT in lists else DEFAULT
            places = np.array([_place(name, found) for name in (*lists, rest)])
            assigned += [(starts, places[own]) for starts, own in Members(sources).assigned(lists)]
        elif split := split_of_file(file):
            assigned += [(np.zeros(1, int), np.array([_place(split, found)]))] * len(sources)
        else:
            cause = f"it lacks the lists of --split_from that {next(iter(proposal.lists))} has"
            raise SourceError(sources[0].table.path, cause, "Add them, or convert it apart.")

    def assign(part: Part) -> np.ndarray:
        starts, places = assigned[part.detail.table]
        return places[runs_of(starts, part.start, part.stop or 0)]

    return assign


def series_starts(sources: Sequence[SourceTable], splits: Splits) -> Mapping[str, list[int]]:
    """By split, the stored rows that do not follow the one before them in their sequence."""
    found: dict[str, list[int]] = {}
    for name, parts in splits.items():
        found[name], stored, previous = [], 0, (-1, 0)
        for part in parts:
            rows, table = part.start + np.flatnonzero(kept_rows(part)), part.detail.table
            is_new = np.diff(rows, prepend=previous[1] if previous[0] == table else -2) != 1
            if (starts := sources[table].sequences) is not None:
                is_new |= starts[np.searchsorted(starts, rows, "right") - 1] == rows
            found[name] += [row for row in (stored + np.flatnonzero(is_new)).tolist() if row]
            stored, previous = stored + len(rows), (table, int(rows[-1]))
    return found
