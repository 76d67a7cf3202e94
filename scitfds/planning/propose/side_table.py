"""Adds the columns of a table to each example, looked up by a key or by position."""

import collections
import dataclasses
from collections.abc import Collection, Container, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import cast

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.keys import KeyColumn, every_field, find_feature, is_one_value
from scitfds.planning.propose import metadata
from scitfds.planning.propose.carry import FILE
from scitfds.planning.propose.categories import unified_columns
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.propose.tables import same_values
from scitfds.planning.read.end_to_end import EndToEnd
from scitfds.planning.read.lookup import ByPosition, LookedUp, as_key, keys_in
from scitfds.planning.read.tables import BlockColumns, gathered, taken
from scitfds.planning.spellings import spelled
from scitfds.support.nests import KeyPath, flatten, joined

POSITION = "position"


def add_columns(proposal: Proposal, table: Table) -> None:
    sources, given = proposal.tables, proposal.choices.on or ""
    table = _with_one_schema(proposal, table) if isinstance(table, EndToEnd) else table
    feature, _, wanted = given.partition("=") if "=" in given else ("", "", given)
    fields = flatten(table.fields)
    if given == POSITION and table.num_rows and not find_feature(fields, given):
        return _add_by_position(proposal, table)
    column = _key_column(table, wanted)
    columns = gathered(table, 0, table.num_rows)
    rows, odd = _rows_by_key(proposal, table, column, columns)
    key, each, spelling = _keys_of(proposal, feature or joined(column), bool(feature), rows)
    unlisted = _unlisted_splits(sources, each, spelling, rows)
    listed = (keys for s, keys in zip(sources, each, strict=True) if s.split not in unlisted)
    spelling = {one: spelling[one] for keys in listed for one in keys} if unlisted else spelling
    _check_found(table, column, key, spelling, rows)
    called = PurePosixPath(proposal.choices.table or "").name
    if unused := len(rows) - len(set(spelling.values())):
        proposal.notices.append(f"{unused:,} rows of {called} belong to no example.")
    kept, said = _named(proposal, table, key, column, odd)
    for place, (source, keys) in enumerate(zip(sources, each, strict=True)):
        if source.split in unlisted:
            continue
        used = np.array([rows[spelling[one]] for one in keys], int)
        added = {name: (fields[old], taken(columns[old], used)) for old, name in kept.items()}
        classes = KeyColumn(source, key, "--on").class_names if key else ()
        joined_table = LookedUp(source.table, key, classes, list(keys), added)
        described = metadata.overlaid(source.metadata, said)
        sources[place] = dataclasses.replace(source, table=joined_table, metadata=described)


def _add_by_position(proposal: Proposal, table: Table) -> None:
    source, *others = proposal.tables
    if others or source.table.num_rows != table.num_rows:
        cause = f"it has {table.num_rows:,} rows, for {source.table.num_rows:,} examples"
        cause = "the examples lie in several files or groups" if others else cause
        remedy = f"--on {POSITION} needs a row for each example of one source. Name a key instead."
        raise SourceError(table.path, cause, remedy)
    kept, said = _named(proposal, table)
    fields, columns = flatten(table.fields), gathered(table, 0, table.num_rows)
    whole = ByPosition(source.table, {new: (fields[n], columns[n]) for n, new in kept.items()})
    described = metadata.overlaid(source.metadata, said)
    proposal.tables[0] = dataclasses.replace(source, table=whole, metadata=described)
    proposal.notices.append(f"Took the rows of {table.path.name} to be in the examples' order.")


def _named(
    proposal: Proposal,
    table: Table,
    key: KeyPath = (),
    column: KeyPath = (),
    odd: Container[KeyPath] = (),
) -> tuple[dict[KeyPath, KeyPath], metadata.Metadata]:
    """The feature that each kept column becomes, and what the table says of those."""
    sources, fields = proposal.tables, flatten(table.fields)
    new: dict[KeyPath, KeyPath | None] = {}
    own_names = {name[0] for name in every_field(sources)}
    for name in fields:
        if name == key == column:
            new[name] = None
        elif name in odd:
            new[name] = None
            proposal.skipped[joined(name)] = (
                f"it differs between the rows of one '{joined(column)}'"
            )
        elif proposal.skips(name) and name != column:
            new[name], proposal.left_out[joined(name)] = None, None
        elif name[0] in own_names:
            new[name] = names.unused(name[0], [*own_names, *table.fields]), *name[1:]
            taken_name = f"The name '{joined(name)}' is taken, so the table's column is"
            proposal.notices.append(f"{taken_name} '{joined(new[name] or ())}'.")
    kept = {old: to for old in fields if (to := new.get(old, old))}
    proposal.origins += [kept[column]] if column in kept else []
    proposal.notices += table.notices
    proposal.skipped.update(table.skipped)
    said = metadata.renamed(cast(metadata.Metadata, table.metadata), new)
    if own := said.get("attributes", {}).get("/"):
        said["attributes"] = {**said["attributes"], f"/{table.path.name}": own}
        del said["attributes"]["/"]
    return kept, said


def _with_one_schema(proposal: Proposal, table: EndToEnd) -> Table:
    def schema(part: SourceTable) -> dict[KeyPath, object]:
        units, fields = part.metadata.get("units", {}), flatten(part.table.fields).items()
        return {name: (f.summary, f.class_names, units.get(joined(name))) for name, f in fields}

    each = [
        dataclasses.replace(
            proposal.tables[0], table=t, metadata=cast(metadata.Metadata, t.metadata)
        )
        for t in table.parts
    ]
    first, *others = each = unified_columns(proposal, each)
    wanted = schema(first)
    for part, own in zip(others, map(schema, others), strict=True):
        if odd := [name for name in wanted | own if wanted.get(name) != own.get(name)]:
            cause = f"its '{joined(odd[0])}' is not like that of {table.path.name}"
            raise SourceError(part.table.path, cause, "Give --table only the parts of one table.")
    whole = EndToEnd([part.table for part in each])
    whole.metadata, whole.notices, whole.skipped = first.metadata, table.notices, table.skipped
    return whole


def _key_column(table: Table, wanted: str) -> KeyPath:
    fields = flatten(table.fields)
    column = find_feature(fields, wanted)
    if not (column and is_one_value(fields[column]) and table.num_rows):
        cause = f"it has no column '{wanted}' of keys" if table.num_rows else "it has no rows"
        raise SourceError(table.path, cause, f"Give --on one of {names.listed(fields)}.")
    return column


def _rows_by_key(
    proposal: Proposal, table: Table, column: KeyPath, columns: BlockColumns
) -> tuple[dict[str, int], list[KeyPath]]:
    """With the columns on which the rows of a key disagree.

    A table may list each key several times, as once for each sensor. A few repeats are a fault.
    """
    distinct, places = keys_in(columns[column], flatten(table.fields)[column].class_names or ())
    keys = [distinct[place] for place in places.tolist()]
    rows = {key: row for row, key in enumerate(keys)}
    if len(rows) == len(keys):
        return rows, []
    lasts = np.array([rows[key] for key in keys])
    others = [name for name in columns if name != column and not proposal.skips(name)]
    odd = [name for name in others if not _are_same(columns[name], taken(columns[name], lasts))]
    repeated = [(key, n) for key, n in collections.Counter(keys).items() if n > 1]
    needed = [word for word in proposal.choices.named if find_feature(columns, word) in odd]
    if odd and (odd == others or needed or 2 * len(repeated) <= len(rows)):
        cause = f"{len(repeated):,} of the keys in '{joined(column)}' are repeated: "
        cause += "'{}' is in {:,} rows".format(*repeated[0])
        cause += f", and such rows differ in {names.listed(odd)}"
        raise SourceError(table.path, cause, "Keep one row for each key, or choose another --on.")
    return rows, odd


def _are_same(one: ColumnValues, other: ColumnValues) -> bool:
    if isinstance(one, np.ndarray):
        return same_values(one, np.asarray(other))
    return all(same_values(np.asarray(a), np.asarray(b)) for a, b in zip(one, other, strict=True))


def _keys_of(
    proposal: Proposal, wanted: str, is_named: bool, rows: Mapping[str, int]
) -> tuple[KeyPath, list[Collection[str]], dict[str, str]]:
    """The feature, or () for the file's path; each source's keys; and how the table spells them."""
    sources = proposal.tables
    features = flatten(sources[0].table.fields)
    table = Path(proposal.choices.table or "")
    paths = [name for name in proposal.origins if features[name].dtype.hasobject]
    if found := find_feature(features, wanted):
        candidates = [found]
    else:
        candidates = [()] if wanted == FILE else [] if is_named else [*paths, ()]
    for key in candidates:
        each = [_distinct(source, key) for source in sources]
        every = [one for keys in each for one in keys]
        is_path = not key or key in proposal.origins
        spelling = spelled(every, rows, table) if is_path else {one: one for one in every}
        if found or wanted == FILE or any(one in rows for one in spelling.values()):
            return key, each, spelling
    raise UsageError(
        f"No feature is called '{wanted}', and the table does not name the examples or their "
        f"files. Give --on FEATURE=COLUMN, with one of {names.listed(features)}."
    )


def _distinct(source: SourceTable, key: KeyPath) -> Collection[str]:
    return KeyColumn(source, key, "--on").distinct() if key else [as_key(source.partition.file)]


def _unlisted_splits(
    sources: Sequence[SourceTable],
    each: Sequence[Collection[str]],
    spelling: Mapping[str, str],
    rows: Container[str],
) -> set[str]:
    """Those of which the table knows nothing, such as a test set, if it knows another."""
    pairs = zip(sources, each, strict=True)
    listed = {source.split for source, keys in pairs if any(spelling[k] in rows for k in keys)}
    return {source.split for source in sources} - listed if listed else set()


def _check_found(
    table: Table,
    column: KeyPath,
    key: KeyPath,
    spelling: Mapping[str, str],
    rows: Container[str],
) -> None:
    if missing := [one for one in spelling.values() if one not in rows]:
        cause = f"its '{joined(column)}' lacks {len(missing):,} of the {len(spelling):,} keys in "
        cause += f"'{joined(key) or FILE}', such as '{missing[0]}'"
        raise SourceError(table.path, cause, "Add their rows: no example is dropped or made up.")
