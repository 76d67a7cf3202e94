"""The columns that seem to tie rows together, and the commands that group by them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scitfds.formats.tables import Table
from scitfds.planning.choices import Alternative
from scitfds.planning.keys import is_one_value
from scitfds.planning.propose.group_keys import is_matrix
from scitfds.planning.propose.metadata import LABEL
from scitfds.planning.read.columns import as_array
from scitfds.planning.read.key_runs import is_new
from scitfds.planning.read.one_column import column_blocks
from scitfds.support.episode_names import EPISODE, words_of
from scitfds.support.nests import KeyPath, flatten, joined
from scitfds.support.types import Json

_WHOLE = "event|evt|track|jet|shot|subject|patient|user|object|molecule|graph|station|unit|group"
_ID = re.compile(rf"(.*_)?(u?id|index|idx|no|nr|num|number|key|{EPISODE}|{_WHOLE})|({_WHOLE})id")
_SEQUENCE = re.compile(rf"(.*_)?{EPISODE}(_.*)?")
_STEP = re.compile(r"(.*_)?(frame|(time_?)?step|time|t)(_.*)?")
_MOST_COLUMNS, _MOST_TABLES, _MOST_KEYS, _WIDEST_MATRIX = 16, 3, 2, 64
# Fewer runs of a column that is not named like an id are more likely sorted classes.
_LEAST_RUNS = 4
_MOST_DISTINCT = 0.9  # of the rows


class _Signs(NamedTuple):
    """Of a key, the weightiest first."""

    both: bool
    is_named: bool
    is_in_runs: bool


def likely_keys(tables: Sequence[Table], looked_up: Sequence[KeyPath] = ()) -> list[str]:
    """By the first rows of a few tables. Other tables have a row for each of `looked_up`."""
    tables = [table for table in tables if table.num_rows][:_MOST_TABLES]
    found: dict[str, _Signs] = {}
    for word, name, values in _samples(tables) if tables else ():
        words, distinct = words_of(name[-1]), len(set(values.tolist()))
        runs = np.count_nonzero(is_new(values))
        is_named = word == joined(name) and (name in looked_up or bool(_ID.fullmatch(words)))
        is_in_runs = runs == distinct <= len(values) / 2
        is_likely = is_named or (is_in_runs and runs >= _LEAST_RUNS and not LABEL.fullmatch(words))
        if (
            is_likely
            and 1 < distinct <= _MOST_DISTINCT * len(values)
            and not _STEP.fullmatch(words)
        ):
            found[word] = _Signs(is_named and is_in_runs, is_named, is_in_runs)
    return [word for word, signs in found.items() if signs == max(found.values())][:_MOST_KEYS]


def _samples(tables: Sequence[Table]) -> Iterator[tuple[str, KeyPath, np.ndarray]]:
    """What --group_by would call each column of texts or whole numbers, and its feature."""
    fields, each = flatten(tables[0].fields), [flatten(table.fields) for table in tables]
    usable = [
        name
        for name, field in fields.items()
        if all(some.get(name) == field for some in each) and field.dtype.kind in "iufO"
        if is_one_value(field) or (is_matrix(field) and (field.shape[0] or 0) <= _WIDEST_MATRIX)
    ]
    usable.sort(key=lambda n: (not _ID.fullmatch(words_of(n[-1])), fields[n].dtype.kind == "f"))
    for name in usable[:_MOST_COLUMNS]:
        heads = (as_array(next(column_blocks(t, name)), fields[name].dtype) for t in tables)
        matrix = np.concatenate([head.reshape(len(head), -1) for head in heads])
        for place, values in enumerate(matrix.T):
            if values.dtype.kind != "f" or (values == np.floor(values)).all():
                yield joined(name) + f":{place}" * is_matrix(fields[name]), name, values


def is_called_a_sequence(key: str) -> bool:
    return bool(_SEQUENCE.fullmatch(words_of(key)))


def numbers_sequences(name: KeyPath) -> bool:
    return is_called_a_sequence(name[-1]) and bool(_ID.fullmatch(words_of(name[-1])))


def grouped_by(key: str, tables: Mapping[Path, Table]) -> Iterator[Alternative]:
    """`tables` may have a row for each group. Those that have not will fail to plan."""
    whole, steps = f"the rows of each '{key}'", f"each row, as a step of its '{key}'"
    joins: list[tuple[str, dict[str, Json]]] = [
        (f", with the columns of {path.name}", {"table": os.path.abspath(path), "on": key})
        for path, table in tables.items()
        if key in map(joined, flatten(table.fields))
    ]
    as_wholes = [Alternative(whole + more, {"group_by": [key], **join}) for more, join in joins]
    as_wholes.append(Alternative(whole, {"group_by": [key]}))
    as_steps = [Alternative(steps, {"group_by": [key], "steps": True})]
    if not is_called_a_sequence(key):
        yield from (*as_wholes, *as_steps)
        return
    as_steps += [Alternative(steps + more, {**as_steps[0].changes, **join}) for more, join in joins]
    yield from (*as_steps, as_wholes[-1])
