"""The columns that --group_by names, and the check that every row has a key."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.parts import Field
from scitfds.planning import names
from scitfds.planning.keys import find_feature, is_one_value
from scitfds.planning.propose.metadata import Section
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.read.grouped import MatrixColumn
from scitfds.planning.read.key_runs import ColumnRuns
from scitfds.planning.read.lookup import as_key
from scitfds.storage.meaning.description import FILL
from scitfds.support.nests import KeyPath, flatten, joined
from scitfds.support.ragged import offsets_of
from scitfds.support.types import NOT_A_TIME

# `hits:0`, `hits[0]`, `hits[:, 0]`, or the number alone.
_NUMBERED = re.compile(r"(?:(.+?)\s*(?::|\[\s*(?::\s*,)?)\s*)?(-?[0-9]+)\s*\]?")


def is_matrix(field: Field) -> bool:
    return len(field.shape) == 1 and (field.shape[0] or 0) > 1


def column_names(source: SourceTable, matrix: KeyPath) -> Sequence[str]:
    return cast(list[str], source.metadata.get("columns", {}).get(joined(matrix), ()))


def key_feature(proposal: Proposal, word: str) -> KeyPath:
    """A column of a matrix becomes a feature of its own."""
    first = proposal.tables[0]
    fields = flatten(first.table.fields)
    name = find_feature(fields, word.strip())
    if name and is_one_value(fields[name]):
        return _in_every_source(proposal, name)
    if name:
        hint = f"{joined(name)}:0 for its first column" if is_matrix(fields[name]) else "another"
        cause = f"--group_by needs one value a row, but '{joined(name)}' is {fields[name].summary}"
        raise UsageError(f"{cause}. Name {hint}.")
    matrix, place = _matrix_column(first, fields, word.strip())
    listed = column_names(first, _in_every_source(proposal, matrix))
    name = (names.unused(listed[place] if listed else f"{matrix[-1]}_{place}", first.table.fields),)
    proposal.tables[:] = [
        dataclasses.replace(source, table=MatrixColumn(source.table, matrix, place, name))
        for source in proposal.tables
    ]
    return name


def _in_every_source(proposal: Proposal, name: KeyPath) -> KeyPath:
    for source in proposal.tables:
        check_alike(name, proposal.tables[0], source)
    return name


def check_alike(name: KeyPath, model: SourceTable, source: SourceTable) -> None:
    pair = [flatten(one.table.fields).get(name) for one in (model, source)]
    if pair[0] != pair[1]:
        there, here = (field.summary if field else "missing" for field in pair)
        cause = f"the schemas differ: '{joined(name)}' is {here} in {source.label}, but "
        cause += f"{there} in {model.label}"
        remedy = "Convert them apart, or leave that out with --skip."
        raise SourceError(source.table.path, cause, remedy)


def _matrix_column(
    source: SourceTable, fields: Mapping[KeyPath, Field], word: str
) -> tuple[KeyPath, int]:
    matrices = {name: field.shape[0] or 0 for name, field in fields.items() if is_matrix(field)}
    given, _, label = word.rpartition(":")
    if numbered := _NUMBERED.fullmatch(word):
        given, label = numbered[1], numbered[2]
    found = []
    for matrix in filter(None, [find_feature(matrices, given)]) if given else matrices:
        listed = [name.lower() for name in column_names(source, matrix)]
        if numbered and -matrices[matrix] <= int(label) < matrices[matrix]:
            found.append((matrix, int(label) % matrices[matrix]))
        elif label.lower() in listed:
            found.append((matrix, listed.index(label.lower())))
    if len(found) == 1:
        return found[0]
    known = [joined(name) for name, field in fields.items() if is_one_value(field)]
    known += [f"{joined(name)}:0 to {width - 1}" for name, width in matrices.items()]
    known += ["file"]
    raise UsageError(
        f"--group_by '{word}' does not name one column. Choose from {names.listed(known)}."
    )


def check_present(sources: Sequence[SourceTable], name: KeyPath, key: ColumnRuns) -> None:
    """Rows without a key would form one group, of things that have nothing in common."""
    firsts = offsets_of([source.table.num_rows for source in sources])
    cuts = np.searchsorted(key.starts, firsts)
    blanks = [
        n for n, text in enumerate(() if key.texts is None else key.texts) if not text.strip()
    ]
    for place, source in enumerate(sources):
        numbers = key.numbers[cuts[place] : cuts[place + 1]]
        marks = blanks if key.texts is not None else _marks_of_absence(source, name)
        if len(odd := np.flatnonzero(np.isin(numbers, marks) | np.isnan(numbers))):
            row = key.starts[cuts[place] + odd[0]] - firsts[place]
            cause = f"its '{joined(name)}' is missing in row {row:,}, counted from 0"
            remedy = "Give each row a key or remove it: no row is dropped, and no group made up."
            raise SourceError(source.table.path, cause, remedy)


def unify_spellings(name: KeyPath, key: ColumnRuns) -> Iterator[str]:
    """Texts that look the same are one key. Other letters may be another, so they get a notice."""
    if key.texts is None:
        return
    texts, firsts, folded = key.texts.tolist(), dict[str | bytes, int](), dict[str | bytes, int]()
    codes = np.array([firsts.setdefault(_as_it_looks(text), n) for n, text in enumerate(texts)])
    key.numbers = codes[key.numbers]
    for n in np.flatnonzero(codes != np.arange(len(codes)))[:1]:
        pair = f"{texts[codes[n]]!a} and {texts[n]!a}"
        yield f"Keys in '{joined(name)}' that look the same are taken as one, such as {pair}."
    for look, n in firsts.items():
        if (other := folded.setdefault(look.lower(), n)) != n:
            pair = f"{texts[other]!r} and {texts[n]!r}"
            yield f"Keys in '{joined(name)}' that differ in case stay apart, such as {pair}."
            break


def _as_it_looks(text: str | bytes) -> str | bytes:
    """Bytes may be a binary id, of which only the padding goes."""
    if isinstance(text, bytes):
        return text.rstrip(b" ")
    return as_key(" ".join(text.rstrip("\0").split()))


def fills_of(source: SourceTable, name: KeyPath) -> list[float]:
    field, marks = flatten(source.table.fields)[name], list[float]()
    said = cast(Section, source.metadata.get("attributes", {}).get(joined(name), {}))
    for value in (value for attribute, value in said.items() if FILL.fullmatch(attribute)):
        with contextlib.suppress(ValueError, TypeError, OverflowError):  # it is none of its values
            marks += np.ravel(np.array(value, field.dtype)).tolist()
    return marks


def _marks_of_absence(source: SourceTable, name: KeyPath) -> list[float]:
    field, marks = flatten(source.table.fields)[name], fills_of(source, name)
    has_classes = field.class_names or joined(name) in source.metadata.get("class_names", {})
    return [*marks, *[-1] * bool(has_classes), *[NOT_A_TIME] * (field.dtype == np.int64)]
