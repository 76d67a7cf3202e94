"""Adds the columns of a table to each example, looked up by a key."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from pathlib import PurePosixPath
from typing import cast

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.keys import KeyColumn, find_feature, is_one_value
from scitfds.planning.propose import metadata
from scitfds.planning.propose.carry import FILE
from scitfds.planning.propose.categories import unified_columns
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.read.end_to_end import EndToEnd
from scitfds.planning.read.lookup import LookedUp, as_key, keys_in
from scitfds.planning.read.tables import BlockColumns, gathered, taken
from scitfds.support.nests import KeyPath, flatten, joined

# How a table or a list may spell the path of a group, an array or a file.
_SPELLINGS: list[Callable[[str], str]] = [
    str,
    "/{}".format,
    lambda path: PurePosixPath(path).name,
    lambda path: path.removesuffix(PurePosixPath(path).suffix),
    lambda path: PurePosixPath(path).stem,
]


def spelled(paths: Iterable[str], known: Container[str]) -> dict[str, str]:
    """Each path in the spelling that finds the most, of those that keep the paths apart."""
    paths = list(dict.fromkeys(paths))
    each = (dict(zip(paths, map(spelling, paths), strict=True)) for spelling in _SPELLINGS)
    apart = (some for some in each if len(set(some.values())) == len(paths))
    return max(apart, key=lambda some: sum(key in known for key in some.values()))


def add_columns(proposal: Proposal, table: Table) -> None:
    sources, given = proposal.tables, proposal.choices.on or ""
    table = _with_one_schema(proposal, table) if isinstance(table, EndToEnd) else table
    feature, _, wanted = given.partition("=") if "=" in given else ("", "", given)
    fields = flatten(table.fields)
    column = _key_column(table, wanted)
    columns = gathered(table, 0, table.num_rows)
    rows = _rows_by_key(table, column, columns)
    key, each, spelling = _keys_of(proposal, feature or joined(column), bool(feature), rows)
    _check_found(table, column, key, spelling, rows)
    called = PurePosixPath(proposal.choices.table or "").name
    if unused := len(rows) - len(set(spelling.values())):
        proposal.notices.append(f"{unused:,} rows of {called} belong to no example.")
    new: dict[KeyPath, KeyPath | None] = {}
    for name in fields:
        if name == key == column:
            new[name] = None
        elif proposal.skips(name) and name != column:
            new[name], proposal.left_out[joined(name)] = None, None
        elif name[0] in sources[0].table.fields:
            new[name] = (
                names.unused(name[0], [*sources[0].table.fields, *table.fields]),
                *name[1:],
            )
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
    for place, (source, keys) in enumerate(zip(sources, each, strict=True)):
        used = np.array([rows[spelling[one]] for one in keys], int)
        added = {name: (fields[old], taken(columns[old], used)) for old, name in kept.items()}
        classes = KeyColumn(source, key, "--on").class_names if key else ()
        joined_table = LookedUp(source.table, key, classes, list(keys), added)
        described = metadata.overlaid(source.metadata, said)
        sources[place] = dataclasses.replace(source, table=joined_table, metadata=described)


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


def _rows_by_key(table: Table, column: KeyPath, columns: BlockColumns) -> dict[str, int]:
    distinct, places = keys_in(columns[column], flatten(table.fields)[column].class_names or ())
    keys = [distinct[place] for place in places.tolist()]
    if repeated := [(key, n) for key, n in collections.Counter(keys).items() if n > 1]:
        cause = f"{len(repeated):,} of the keys in '{joined(column)}' are repeated: "
        cause += "'{}' is in {:,} rows".format(*repeated[0])
        raise SourceError(table.path, cause, "Keep one row for each key, or choose another --on.")
    return {key: row for row, key in enumerate(keys)}


def _keys_of(
    proposal: Proposal, wanted: str, is_named: bool, rows: Mapping[str, int]
) -> tuple[KeyPath, list[Collection[str]], dict[str, str]]:
    """The feature, or () for the file's path; each source's keys; and how the table spells them."""
    sources = proposal.tables
    features = flatten(sources[0].table.fields)
    paths = [name for name in proposal.origins if features[name].dtype.hasobject]
    if found := find_feature(features, wanted):
        candidates = [found]
    else:
        candidates = [()] if wanted == FILE else [] if is_named else [*paths, ()]
    for key in candidates:
        each = [_distinct(source, key) for source in sources]
        every = [one for keys in each for one in keys]
        is_path = not key or key in proposal.origins
        spelling = spelled(every, rows) if is_path else {one: one for one in every}
        if found or wanted == FILE or any(one in rows for one in spelling.values()):
            return key, each, spelling
    raise UsageError(
        f"No feature is called '{wanted}', and the table does not name the examples or their "
        f"files. Give --on FEATURE=COLUMN, with one of {names.listed(features)}."
    )


def _distinct(source: SourceTable, key: KeyPath) -> Collection[str]:
    return KeyColumn(source, key, "--on").distinct() if key else [as_key(source.partition.file)]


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
