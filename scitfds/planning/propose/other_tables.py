"""A folder with a table of rows, and other tables that describe groups of them."""

import collections
import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from scitfds.errors import ScitfdsError, SourceError
from scitfds.formats import blocks
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.keys import find_feature, is_one_value
from scitfds.planning.propose.group_offers import grouped_by, likely_keys
from scitfds.planning.read.key_runs import ColumnRuns, Groups
from scitfds.planning.survey import Survey
from scitfds.planning.two_formats import TABLE_SUFFIXES
from scitfds.support.nests import KeyPath, flatten, joined

Columns = frozenset[KeyPath]
# A folder with more beside it is not one half of a dataset.
_MOST_NEIGHBOURS = 8


def with_one_table(survey: Survey, choices: Choices) -> tuple[Survey, list[str]]:
    """With --group_by, the files of the table to group, and a notice of the others.

    Without it, such a folder raises the question.
    """
    if choices.beside or not all(contents.table for contents in survey.contents.values()):
        return survey, []
    kinds = _by_columns(survey) if survey.files.paths[1:] else {}
    if len(kinds) < 2:
        return survey, []
    main = max(kinds, key=lambda columns: sum(table.num_rows for table in kinds[columns]))
    others = {columns: tables for columns, tables in kinds.items() if columns != main}
    if not choices.group_by:
        may_agree = choices.arrays or choices.skip  # in the columns that are left
        if not may_agree and (ways := [*_readings(survey, kinds[main], main, others)]):
            shown = names.listed(survey.files.relative(some[0].path) for some in kinds.values())
            raise Ambiguity(
                survey.files.root, f"it holds {len(kinds)} different tables ({shown})", ways
            )
        return survey, []
    keys = [key for word in choices.group_by if (key := find_feature(main, word))]
    if not all(_is_apart(tables, main, keys) for tables in others.values()):
        return survey, []
    shown = names.listed(survey.files.relative(t.path) for some in others.values() for t in some)
    notice = f"Passed over the other tables, in {shown}. --table adds the columns of one."
    return survey.of(table.path for table in kinds[main]), [notice]


def _by_columns(survey: Survey) -> dict[Columns, list[Table]]:
    try:
        tables = [contents.table() for contents in survey.contents.values() if contents.table]
    except SourceError:  # a format may refuse to open different tables together
        tables = [survey.table_at(path) for path in survey.files.paths]
    kinds = collections.defaultdict(list)
    for table in tables:
        kinds[frozenset(flatten(table.fields))].append(table)
    return kinds


def _is_apart(tables: Sequence[Table], main: Columns, keys: Sequence[KeyPath]) -> bool:
    """Not if it may be a part of the main table, with a column more, less or renamed."""
    columns, rest = flatten(tables[0].fields), main.difference(keys)
    if main.issuperset(columns) or 2 * len(rest & columns.keys()) > len(rest):
        return False
    return not all(key in columns for key in keys) or _has_a_row_each(tables, keys)


def _has_a_row_each(tables: Sequence[Table], keys: Sequence[KeyPath]) -> bool:
    """Whether no table repeats a key."""
    for table in (table for table in tables if table.num_rows and keys):
        if not all(is_one_value(flatten(table.fields)[key]) for key in keys):
            return False
        if (
            len(Groups.of([ColumnRuns([table], k) for k in keys], table.num_rows).first_rows)
            < table.num_rows
        ):
            return False
    return True


def _readings(
    survey: Survey, tables: Sequence[Table], main: Columns, others: Mapping[Columns, list[Table]]
) -> Iterator[Alternative]:
    shared = [name for name in main if any(name in columns for columns in others)]
    beside = {path: some[0] for some in others.values() if (path := _home(survey, some))}
    for word in likely_keys(tables, shared):
        keys = [name for name in main if joined(name) == word]
        if all(_is_apart(some, main, keys) for some in others.values()):
            yield from grouped_by(word, beside)
            for path in beside if len(others) == 1 else ():
                changes = {"table": os.path.abspath(path), "on": word}
                yield Alternative(f"each row, with the columns of {path.name}", changes)


def _home(survey: Survey, tables: Sequence[Table]) -> Path | None:
    """A file, the highest folder that holds only these files, or a glob for them."""
    own = [table.path for table in tables]
    rest = {*survey.files.paths}.difference(own)
    if len(own) == 1 and any(path.parent == own[0].parent for path in rest):
        return own[0]
    common = Path(os.path.commonpath([path.parent for path in own]))
    taken = {folder for path in rest for folder in path.parents}
    if homes := [*itertools.takewhile(lambda one: one not in taken, (common, *common.parents))]:
        return homes[-1]
    if len(own) == 1:
        return own[0]
    start = os.path.commonprefix([str(path) for path in own])  # noqa: RUF071
    return None if any(str(path).startswith(start) for path in rest) else Path(f"{start}*")


def tables_beside(survey: Survey) -> dict[Path, Table]:
    """The files and folders of tables next to the folder of the sources, or to the only one."""
    files, found = survey.files, {}
    is_alone = len(files.paths) == 1 and files.paths[0].parent == files.root
    for place in [files.paths[0], files.root] if is_alone else [files.root]:
        with contextlib.suppress(OSError):
            near = sorted(itertools.islice(place.parent.iterdir(), _MOST_NEIGHBOURS + 1))
            for path in near if len(near) <= _MOST_NEIGHBOURS else ():
                with contextlib.suppress(ScitfdsError, OSError):
                    first = next(path.iterdir(), path) if path.is_dir() else path
                    is_table = path != place and first.suffix.lower() in TABLE_SUFFIXES
                    if is_table and first.stat().st_size <= blocks.MAX_BLOCK_BYTES:
                        found[path] = survey.table_at(first)
    return found
