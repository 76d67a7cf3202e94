"""Runs of rows that flags mark: one on the first row of each, or on the last."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import ArrayReader
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.keys import find_feature, is_one_value
from scitfds.planning.read.indexes import FlagIndex, IntVector
from scitfds.planning.read.lookup import keys_in
from scitfds.planning.read.one_column import column_blocks
from scitfds.support.distinct import distinct
from scitfds.support.episode_names import END_FLAG, START_FLAG, words_of
from scitfds.support.nests import KeyPath, flatten, joined

FLAG_FORMS = ("first", "last")
_WORDS: dict[str, float] = dict.fromkeys(("1", "true", "t", "yes", "y"), 1)
_WORDS |= dict.fromkeys(("0", "false", "f", "no", "n"), 0) | {"": np.nan}


def form_by_name(name: str) -> str | None:
    words = words_of(name)
    return "first" if START_FLAG.fullmatch(words) else "last" if END_FLAG.fullmatch(words) else None


def form_by_places(flagged: np.ndarray, total: int) -> str | None:
    """Of the rows with a flag, one is the very first or else the very last."""
    first, last = 0 in flagged[:1], total - 1 in flagged[-1:]
    return None if first == last else "first" if first else "last"


def flagged_rows(blocks: Iterable[ColumnValues]) -> np.ndarray | None:
    """The places of the ones. None if there is anything but ones, and zeros or blanks.

    Beside zeros, a blank may be a flag that is not known.
    """
    found, start, blanks = [np.empty(0, np.int64)], 0, 0
    for block in (np.ravel(np.asarray(one)) for one in blocks):
        is_blank = np.isnan(block)
        places, blanks = np.flatnonzero((block != 0) & ~is_blank), blanks + is_blank.sum()
        if (block[places] != 1).any():
            return None
        found.append(places + start)
        start += len(block)
    return np.concatenate(found) if blanks in (0, start - sum(map(len, found))) else None


def flags_of(table: Table, name: KeyPath) -> Iterator[ColumnValues]:
    """The blocks of a column, with words such as `yes` as numbers."""
    field = flatten(table.fields)[name]
    for block in column_blocks(table, name):
        if field.class_names or field.dtype.hasobject:
            words, places = keys_in(block, field.class_names or ())
            yield np.array([_WORDS.get(word.lower(), -1) for word in words])[places]
        else:
            yield block


def may_be_flags(field: Field) -> bool:
    return is_one_value(field) and field.dtype.kind in "biufO"


def _edges(
    path: Path, name: str, blocks: Iterable[ColumnValues], total: int, form: str | None
) -> tuple[str, np.ndarray]:
    """The form, and the edges. The rows before the first flag, or after the last, are a run too."""
    if (flagged := flagged_rows(blocks)) is None:
        cause = f"'{name}' holds other values than 0 and 1, so no flags"
        raise SourceError(path, cause, "Check its name and the form, and fill any blanks in it.")
    if not (form := form or form_by_name(name) or form_by_places(flagged, total)):
        cause = f"'{name}' could flag the first row of each run or the last"
        raise SourceError(path, cause, "Add one: --ragged ARRAYS INDEX first, or last.")
    return form, distinct(flagged + (form == "last"), [0, total])


def flag_index(reader: ArrayReader, path: Path, vector: IntVector, form: str | None) -> FlagIndex:
    form, edges = _edges(path, joined(vector.name), vector.stored_blocks(reader), len(vector), form)
    return FlagIndex(form, vector, len(vector), edges=edges)


def starts_in(table: Table, ragged: Sequence[Sequence[str]]) -> np.ndarray:
    """The first row of each run that the values of --ragged mark. All columns are cut."""
    fields, edges = flatten(table.fields), [np.empty(0, np.int64)]
    fitting = [name for name, field in fields.items() if may_be_flags(field)]
    for target, word, *form in ragged if table.num_rows else ():
        if not (name := find_feature(fitting, word)) or not {*form} <= {*FLAG_FORMS}:
            cause = f"--ragged cuts a table by a column of flags, and '{word}' is none"
            remedy = "Name one that is 1 on each first or last row. For ids, use --group_by."
            raise SourceError(table.path, cause, remedy)
        if not any(names.matches(target, column) for column in fields):
            cause = f"--ragged names '{target}', which is no column here"
            raise SourceError(table.path, cause, "All columns are cut, so write / for it.")
        blocks = flags_of(table, name)
        edges.append(_edges(table.path, joined(name), blocks, table.num_rows, "".join(form))[1])
    return distinct(*edges)[:-1]


def together(indexes: Sequence[FlagIndex]) -> FlagIndex:
    """A run ends wherever one of them says so, as at a terminal state and at a timeout."""
    first, edges = indexes[0], distinct(*(index.edges for index in indexes))
    return FlagIndex(first.form, first.vector, first.total, edges=edges)
