"""Examples that are rows of a table: a whole file, or frames that are joined or stacked."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.contents import Contents, absolute
from scitfds.formats.tables import ListsOpener, Table
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.propose import metadata
from scitfds.planning.propose.categories import unified_columns
from scitfds.planning.propose.metadata import Metadata, Section, overlaid
from scitfds.planning.propose.proposal import (
    Partition,
    Proposal,
    RecordPlace,
    SourceTable,
    nothing_usable,
)
from scitfds.planning.propose.row_ids import TiedFrame
from scitfds.planning.propose.steps import table_steps
from scitfds.planning.read.grouped import in_windows
from scitfds.planning.read.tables import SideBySide, least_bytes, read_whole
from scitfds.support.nests import KeyPath, flatten, joined

_MOST_KEYS_OFFERED = 6
Frames = dict[KeyPath, SourceTable]


def propose_tables(proposal: Proposal, files: Sequence[Partition], format_name: str) -> bool:
    """False unless the files are tables."""
    openers = [(file, file.contents.table) for file in files if file.contents.table]
    if not openers:
        return False
    _refuse_array_options(proposal.choices, f"{format_name} files", "stack")
    proposal.example = "one row"
    chosen = [_chosen(proposal, _opened(table, proposal.choices), file) for file, table in openers]
    proposal.check_patterns_matched()
    if None in chosen:
        cause = "no column is left in it"
        raise SourceError(
            files[chosen.index(None)].contents.path, cause, "Check --arrays and --skip."
        )
    _add(proposal, list(filter(None, chosen)))
    if isinstance(first := openers[0][1], ListsOpener) and not _fixes_lists(proposal.choices):
        fields = flatten(proposal.tables[0].table.fields)
        varying = {joined(name) for name, field in fields.items() if None in field.shape}
        if alike := [name for name in first.seemingly_fixed() if name in varying]:
            cause = f"The lists in {names.listed(alike)} seem to have one length in all rows."
            proposal.notices.append(f"{cause} To make tensors of those that do, add --fixed_lists.")
    return True


def _fixes_lists(choices: Choices) -> bool:
    """In a group, a list of varying length would be a second free axis."""
    return choices.fixed_lists or bool(choices.group_by or choices.ragged)


def _opened(opener: Callable[[], Table], choices: Choices) -> Table:
    if isinstance(opener, ListsOpener) and _fixes_lists(choices):
        return opener.with_fixed_lists()
    return opener()


def _add(proposal: Proposal, sources: list[SourceTable], origin: str = "") -> None:
    sources = unified_columns(proposal, sources)
    has_steps = proposal.choices.steps and not proposal.choices.ragged
    for source in table_steps(proposal, sources) if has_steps else sources:
        proposal.add(_in_windows(proposal, source), origin)


def propose_frames(proposal: Proposal, files: Sequence[Partition]) -> bool:
    """False if no frame is chosen."""
    choices, by_file = proposal.choices, _chosen_frames(proposal, files)
    if not any(by_file):
        if choices.join:
            raise UsageError("--join is for the keys of a pandas store. Drop it.")
        return False
    proposal.check_patterns_matched()
    _refuse_array_options(choices, "a pandas store", "stack", "join")
    sources = []
    for file, frames in zip(files, by_file, strict=True):
        _check_arrays_beside(file, frames)
        attributes = metadata.attributes_of(file.contents, file.arrays)
        short = proposal.short_arrays.read(file.contents, file.arrays)
        beside = metadata.describe({}, attributes, short)
        for key, source in _combined(proposal, file.contents, frames).items():
            own = source.metadata | overlaid(beside, source.metadata)
            sources.append(
                replace(source, metadata=own, series=joined(key) if choices.stack else "")
            )
    _add(proposal, sources, origin="key" if choices.stack else "")
    return True


def _refuse_array_options(choices: Choices, what: str, *allowed: str) -> None:
    allowed += "window", "group_by", "ragged"
    given = [name for name in choices.row_options if name not in allowed]
    is_whole = choices.per_record and not (choices.steps and choices.per == "file")
    if choices.groups:
        given.append("groups")
    if is_whole:
        given.append(f"per {choices.per}")
    if given:
        raise UsageError(
            f"--{given[0]} does not apply to {what}, whose examples are rows. Drop it."
        )


def _chosen(
    proposal: Proposal, table: Table, file: Partition, key: KeyPath = ()
) -> SourceTable | None:
    """`table` with the chosen columns, if any. The proposal takes what its reader has to say."""
    columns, label = flatten(table.fields), joined((file.file, *key))
    dropped = {name: None for name in columns if not proposal.keeps((*key, *name))}
    if columns and len(dropped) == len(columns):
        proposal.left_out[joined(key) or label] = None
        return None
    proposal.left_out.update({joined((*key, *name)): None for name in dropped})
    proposal.notices += table.notices
    proposal.skipped.update({k: s for k, s in table.skipped.items() if proposal.keeps((*key, k))})
    if not columns:
        remedy = "Save the values as numbers or as text."
        raise nothing_usable(table.path, table.skipped.items(), remedy)
    source = SourceTable(file, label, file.split, table, cast(Metadata, table.metadata))
    return replace(source, places=[RecordPlace(0, key)]).renamed(dropped)


def _in_windows(proposal: Proposal, source: SourceTable) -> SourceTable:
    if (size := proposal.choices.window) is None:
        return source
    proposal.example = f"a window of {size:,} rows"
    # A class label is a scalar, so in a window its names go to the metadata.
    fields = flatten(source.table.fields)
    classes: Section = {joined(k): [*f.class_names] for k, f in fields.items() if f.class_names}
    own = overlaid(source.metadata, {"class_names": classes} if classes else {})
    return replace(source, table=in_windows(source.table, size), metadata=own)


def _chosen_frames(proposal: Proposal, files: Sequence[Partition]) -> list[Frames]:
    def open_all(keep_index: bool) -> list[dict[KeyPath, Table]]:
        each = (file.contents.frames.items() for file in files)
        return [{k: f.open(keep_index) for k, f in some if not proposal.skips(k)} for some in each]

    opened = open_all(proposal.choices.join or proposal.choices.beside)
    # An index that only counts the rows is no feature, but in another frame it may be one.
    columns = {tuple(flatten(table.fields)) for tables in opened for table in tables.values()}
    if len(columns) > 1 and {some[1:] for some in columns} & columns:
        opened = open_all(True)
    by_file: list[Frames] = [{} for _ in files]
    for file, tables, frames in zip(files, opened, by_file, strict=True):
        for key, table in tables.items():
            if kept := _chosen(proposal, table, file, key):
                frames[key] = kept
    return by_file


def _check_arrays_beside(file: Partition, frames: Frames) -> None:
    if not frames:
        cause = "the schemas differ: it lacks the pandas frame that the other files have"
        raise SourceError(file.contents.path, cause, "Convert it apart.")
    size = sum(f.table.num_rows * least_bytes(flatten(f.table.fields)) for f in frames.values())
    if large := metadata.too_large(file.arrays, size):
        keys = [*map(absolute, frames)]
        only = Alternative("the frames", {"arrays": keys})
        others = Alternative("the arrays", {"skip": keys})
        cause = f"it holds pandas frames, and also {names.listed(large)}"
        raise Ambiguity(file.contents.path, cause, [only, others])


def _combined(proposal: Proposal, contents: Contents, frames: Frames) -> Frames:
    choices, keys = proposal.choices, names.listed(frames)
    if choices.join or choices.beside:
        proposal.example = f"one row of {keys}, joined on their index"
        return {(): _joined(contents, frames)}
    proposal.example = f"one row of the pandas frame {keys}"
    marked = {
        k: names.without_marker(k) if choices.names_mark_splits else (None, k) for k in frames
    }
    if all(split for split, _ in marked.values()):
        frames = {k: replace(f, split=marked[k][0] or "") for k, f in frames.items()}
        if len({name for _, name in marked.values()}) == 1:
            return frames
    if len(frames) == 1 or choices.stack:
        return frames
    ways = []
    for key in list(frames)[:_MOST_KEYS_OFFERED]:
        others = [absolute(other) for other in frames if other != key]
        changes = {"skip": others} if choices.arrays else {"arrays": [absolute(key)]}
        ways.append(Alternative(f"only '{joined(key)}'", changes))
    ways.append(Alternative("all keys side by side, joined on their index", {"join": True}))
    ways.append(Alternative("the rows of all keys, one key after another", {"stack": True}))
    raise Ambiguity(contents.path, f"it holds {len(frames)} pandas frames ({keys})", ways)


def _joined(contents: Contents, frames: Frames) -> SourceTable:
    """Each key's columns go under its name. Their ids or indexes are equal, so no row is lost."""
    group, first, tables = names.common_group(frames), next(iter(frames)), []
    indexes = {key: contents.frames[key].index() for key in frames}
    combined: Metadata = {}
    for key, source in frames.items():
        is_apart = key != first and not are_equal(indexes[first], indexes[key])
        if is_apart and not isinstance(contents.frames[key], TiedFrame):
            cause = f"{names.listed([first, key])} have different indexes: a join would drop or "
            cause += "invent rows"
            raise SourceError(contents.path, cause, "Choose one key with --arrays, or use --stack.")
        index, columns = flatten(indexes[key].fields), flatten(source.table.fields)
        new = {c: (*key[len(group) :], *c) if is_apart or c not in index else None for c in columns}
        new.update({c: c for c in index if key == first and c in columns})
        tables += [source.renamed(new).table] if any(new.values()) else []
        features = {joined(name) for name in new.values() if name}
        for part, section in metadata.renamed(source.metadata, new).items():
            for name, value in section.items():
                name = name if name in features else f"{absolute(key)}@{name}"
                combined.setdefault(part, {})[name] = value
    return replace(frames[first], table=SideBySide(tables), metadata=combined)


def are_equal(one: Table, other: Table) -> bool:
    def types(table: Table) -> list[object]:
        units = cast(Metadata, table.metadata).get("units", {})
        return [(field, units.get(joined(name))) for name, field in flatten(table.fields).items()]

    blocks = ([read_whole(t, *rows).values() for t in (one, other)] for rows in one.ranges())
    alike = one.num_rows == other.num_rows and types(one) == types(other)
    return alike and all(all(map(same_values, *pair)) for pair in blocks)


def same_values(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(one, other, equal_nan={one.dtype.kind, other.dtype.kind} <= {*"fc"})
