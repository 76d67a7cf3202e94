"""Copies what belongs to a file or a group into each of its rows."""

import collections
import contextlib
import dataclasses
import decimal
import functools
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.attributes import Attribute, Attributes, text
from scitfds.formats.contents import TEXT, Array, Contents
from scitfds.formats.exact import cast_exactly
from scitfds.formats.parts import ColumnValues, Field
from scitfds.planning import names
from scitfds.planning.keys import every_field, find_feature
from scitfds.planning.propose import metadata
from scitfds.planning.propose.categories import unified_arrays
from scitfds.planning.propose.proposal import Partition, Proposal, RecordPlace, SourceTable
from scitfds.planning.propose.records import common_shape
from scitfds.planning.propose.text_classes import classify, is_one_text
from scitfds.planning.read.arrays import FromHeaders, Record, RecordsTable, columns_of
from scitfds.planning.read.extended import Repeated
from scitfds.planning.read.one_column import whole_column
from scitfds.support.console import format_bytes
from scitfds.support.nests import KeyPath, flatten, joined
from scitfds.support.types import Json

FILE = "file"
MAX_BYTES = 16 << 20
# A leading zero marks an id, and so does a letter that only looks like an exponent, as in 12e4.
_WHOLE = "[+-]?(0|[1-9][0-9]{0,17})"
_FRACTION = rf"({_WHOLE}\.[0-9]*|[+-]?\.[0-9]+)(e[+-]?[0-9][0-9]?)?|{_WHOLE}(e[+-][0-9][0-9]?)?"
_NUMBERS = ((np.dtype(np.int64), _WHOLE), (np.dtype(np.float64), _FRACTION))
# By the feature's name, then by the group that it belongs to.
Candidates = dict[KeyPath, dict[KeyPath, Array | Attribute]]


@dataclasses.dataclass(frozen=True)
class _SameValues:
    """Rows that get the same values."""

    source: SourceTable
    start: int
    values: dict[KeyPath, Array | Attribute]


def without_carried(file: Partition, patterns: Sequence[str]) -> Partition:
    """A small array may by chance be as long as there are rows."""
    kept = [a for a in file.arrays if not any(names.picks(pattern, a) for pattern in patterns)]
    return dataclasses.replace(file, arrays=kept)


def carry(proposal: Proposal) -> None:
    choices, sources = proposal.choices, proposal.tables
    features = every_field(sources)
    in_path = re.compile(choices.from_path or "").groupindex
    implied = [w for w in choices.named if w not in in_path and not find_feature(features, w)]
    wanted = [*choices.carry, *(word for word in implied if _is_implied(proposal, word))]
    if FILE == choices.label in implied:
        wanted.append(FILE)
    with_file = FILE in wanted and not any(name[0].startswith(FILE) for name in proposal.origins)
    runs = _runs(proposal, [word for word in dict.fromkeys(wanted) if word != FILE])
    files = [run.source.partition.file for run in runs]
    plain = _from_path(runs, choices.from_path) if choices.from_path else {}
    if taken := [name[0] for name in plain if name in features]:
        raise UsageError(f"--from_path names a group '{taken[0]}', as a feature is. Rename it.")
    if with_file:
        proposal.origins.append((names.unused(FILE, sources[0].table.fields),))
        plain[proposal.origins[-1]] = Field(TEXT), np.array(files, object)
    for name in (n for n, value in runs[0].values.items() if not isinstance(value, Array)):
        plain[name] = _attribute_column(name, runs)
    if plain or runs[0].values:
        _add(proposal, runs, plain)
    label = choices.label and find_feature(flatten(sources[0].table.fields), choices.label)
    if label and label not in features:
        _make_classes(proposal, label)


def _is_implied(proposal: Proposal, word: str) -> bool:
    """Whether an option that names no feature means a value to carry.

    Labels that are a few rows short are an array too, and must not go with every row.
    """
    if word == FILE or (proposal.lists and word == proposal.choices.split_from):
        return False
    most = metadata.TINY if len(proposal.tables) > 1 else 1
    found = [v for some in _candidates(proposal.tables[0], word).values() for v in some.values()]
    return bool(found) and all(value.size <= most for value in found if isinstance(value, Array))


def _runs(proposal: Proposal, wanted: Sequence[str]) -> list[_SameValues]:
    found: dict[str, Candidates] = {}
    scopes: dict[str, set[KeyPath]] = collections.defaultdict(set)
    for source in proposal.tables:
        groups = (place.group[:n] for place in source.places for n in range(len(place.group) + 1))
        scopes[source.partition.file].update(groups)
        if source.partition.file not in found:
            each = {word: _candidates(source, word) for word in wanted}
            if absent := [word for word in wanted if not each[word]]:
                cause = f"--carry names '{absent[0]}', which is no attribute or array here"
                remedy = (
                    "See the names with `scitfds inspect`. An attribute is @name or group@name."
                )
                raise SourceError(source.partition.contents.path, cause, remedy)
            found[source.partition.file] = dict(collections.ChainMap(*[*each.values()][::-1]))
    features = flatten(proposal.tables[0].table.fields)
    carried = [n for n in {n: None for some in found.values() for n in some} if n not in features]
    runs, used = [], set[Array]()
    for source in proposal.tables:
        own, file = found[source.partition.file], source.partition.file
        nearest = functools.partial(_nearest, source, own, carried, scopes[file])
        for owners, places in itertools.groupby(source.places, nearest):
            values = {name: own[name][owner] for name, owner in zip(carried, owners, strict=True)}
            runs.append(_SameValues(source, next(places).start, values))
            used.update(value for value in values.values() if isinstance(value, Array))
    for value in (v for some in found.values() for each in some.values() for v in each.values()):
        if isinstance(value, Array) and value not in used and proposal.choices.carry:
            proposal.skipped[joined(value.path)] = "--carry names it, but it belongs to no example"
    return runs


def _candidates(source: SourceTable, word: str) -> Candidates:
    contents, found = source.partition.contents, Candidates()
    for array in contents.arrays:
        if (depth := names.depth_of(word, array.path)) is not None:
            found.setdefault(array.path[depth:], {})[array.path[:depth]] = array
    owner, at, attribute = word.partition("@")
    for path, some in _attributes(contents, source).items() if at else ():
        if owner == "/":
            depth = None if path else 0
        else:
            depth = names.depth_of(owner, path, whole=True) if owner else len(path)
        for name in (name for name in some if names.matches(attribute, (name,))):
            if depth is not None:
                *groups, last = path[depth:] or ("",)
                found.setdefault((*groups, f"{last}@{name}"), {})[path[:depth]] = some[name]
    return found


def _attributes(contents: Contents, source: SourceTable) -> Mapping[KeyPath, Attributes]:
    """A table has its attributes in its metadata."""
    own = source.metadata.get("attributes", {}) if contents.table else {}
    by_path = {tuple(filter(None, key.split("/"))): some for key, some in own.items()}
    return contents.attributes or cast(dict[KeyPath, Attributes], by_path)


def _nearest(
    source: SourceTable,
    found: Candidates,
    carried: Sequence[KeyPath],
    scopes: set[KeyPath],
    place: RecordPlace,
) -> list[KeyPath]:
    """For each name, the closest group above the rows that has it, or else the only one."""
    above = [place.group[:depth] for depth in range(len(place.group), -1, -1)]

    def is_anothers(group: KeyPath) -> bool:
        return any(group[:n] in scopes and group[:n] not in above for n in range(len(group) + 1))

    owners = []
    for name in carried:
        holders = found.get(name, {})
        fitting = [group for group in above if group in holders][:1]
        fitting = fitting or [group for group in holders if not is_anothers(group)]
        if len(fitting) != 1:
            rows = f"'{place.record}'" if place.record else "it"
            cause = f"{names.listed(fitting)} each have" if fitting else f"{rows} has no"
            remedy = "Give --carry its whole path." if fitting else "Mend the file, or do without."
            path = source.partition.contents.path
            raise SourceError(path, f"{cause} '{joined(name)}' to carry", remedy)
        owners += fitting
    return owners


def _attribute_column(name: KeyPath, runs: Sequence[_SameValues]) -> tuple[Field, ColumnValues]:
    """An attribute that is 1 in one file and 0.5 in another is a float in all."""
    given = [run.values[name] for run in runs]
    each = [np.asarray(v, object if isinstance(v, str | bytes) else None) for v in given]
    each = [value.reshape(()) if value.shape == (1,) else value for value in each]
    with contextlib.suppress(TypeError, ValueError):
        if is_text := all(isinstance(item, str | bytes) for value in each for item in value.flat):
            dtype, each = TEXT, [value.astype(object) for value in each]
        else:
            dtype = np.dtype(np.result_type(*{value.dtype for value in each}).name)
            each = [cast_exactly(value, dtype) for value in each]
        shape = common_shape(each)
        if is_text or (dtype.kind in "biufc" and dtype.char not in "gG"):
            return Field(dtype, shape), each if None in shape else np.stack(each)
    kinds = {(type(v), e.dtype, e.ndim): r for v, e, r in zip(given, each, runs, strict=True)}
    shown = [f"{run.values[name]!r:.60} in {run.source.label}" for run in kinds.values()]
    cause = f"no one type holds every '{joined(name)}' exactly: {', '.join(shown[:3])}"
    raise SourceError(runs[0].source.table.path, cause, "Mend the files, or do not carry it.")


def _from_path(runs: Sequence[_SameValues], pattern: str) -> FromHeaders:
    found = []
    for file in (run.source.partition for run in runs):
        match = re.search(pattern, file.file)
        if match is None or None in match.groupdict().values():
            cause = f"--from_path does not find all its groups in '{file.file}'"
            raise SourceError(
                file.contents.path, cause, "Check the pattern, or leave the file out."
            )
        found.append(match)
    return {(name,): _typed([match[name] for match in found]) for name in found[0].groupdict()}


def _typed(words: Sequence[str]) -> tuple[Field, ColumnValues]:
    """Numbers, unless one would lose a digit, or two spellings such as 1.1 and 1.10 become one."""
    for dtype, form in _NUMBERS:
        if all(re.fullmatch(form, word, re.IGNORECASE) for word in words):
            values = np.array(words).astype(dtype)
            pairs = zip(words, values.tolist(), strict=True)
            is_exact = all(decimal.Decimal(word) == decimal.Decimal(repr(n)) for word, n in pairs)
            if is_exact and len(set(values.tolist())) == len(set(words)):
                return Field(dtype), values
    return Field(TEXT), np.array(words, object)


def _add(proposal: Proposal, runs: Sequence[_SameValues], plain: FromHeaders) -> None:
    held = []
    for run in runs:
        arrays = [v.named(name) for name, v in run.values.items() if isinstance(v, Array)]
        held.append((run.source.partition.contents, arrays))
        if array := next((array for array in arrays if array.nbytes > MAX_BYTES), None):
            cause = (
                f"'{joined(array.path)}' takes {format_bytes(array.nbytes)}, and --carry copies "
            )
            cause += f"at most {format_bytes(MAX_BYTES)} into each row"
            raise SourceError(held[-1][0].path, cause, "Convert it apart.")
    records = [Record("", arrays) for arrays in unified_arrays(proposal, held, pairs=False)]
    every = [(contents, record) for (contents, _), record in zip(held, records, strict=True)]
    columns, rows = columns_of(every, {}, group=()), slice(0)
    features = {column.array: column.features for column in columns}
    for place, (_, same) in enumerate(itertools.groupby(runs, lambda run: id(run.source))):
        source, starts = proposal.tables[place], np.array([run.start for run in same])
        contents, rows = source.partition.contents, slice(rows.stop, rows.stop + len(starts))
        own = {name: (field, values[rows]) for name, (field, values) in plain.items()}
        table = Repeated(source.table, RecordsTable(contents, records[rows], columns, own), starts)
        said = {a.name: contents.attributes.get(a.path, {}) for a in records[rows.start].arrays}
        described = metadata.overlaid(source.metadata, metadata.describe(features, said, {}))
        proposal.tables[place] = dataclasses.replace(source, table=table, metadata=described)


def _make_classes(proposal: Proposal, label: KeyPath) -> None:
    if not is_one_text(flatten(proposal.tables[0].table.fields)[label]):
        return
    each = (whole_column(cast(Repeated, source.table).whole, label) for source in proposal.tables)
    classify(proposal, label, {text(value) for column in each for value in column})


def differing(sources: Sequence[SourceTable]) -> list[str]:
    """What --carry would call the values that every source has, and that no feature holds."""
    each = [dict(_own_values(source)) for source in sources]
    features = flatten(sources[0].table.fields)
    common = (word for word in each[0] if all(word in values for values in each))
    varying = (word for word in common if len({json.dumps(some[word]) for some in each}) > 1)
    return [word for word in varying if tuple(word.split("/")) not in features]


def _own_values(source: SourceTable) -> Iterator[tuple[str, Json]]:
    yield from source.metadata.get("arrays", {}).items()
    # A split's or a stacked record's own group has another name in each source.
    is_file = source.label == source.partition.file
    inside = "/" + joined(() if is_file else source.places[0].group)
    for owner, some in source.metadata.get("attributes", {}).items():
        owner = owner[len(inside) :] if f"{owner}/".startswith(f"{inside}/") else owner
        for name, value in some.items() if isinstance(some, dict) else ():
            yield f"{owner.lstrip('/')}@{name}", value
