"""Examples that are whole records: each group, array or file is one."""

import collections
import fnmatch
import itertools
import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from scitfds.formats.attributes import Attribute, Attributes, attribute_as_json
from scitfds.formats.contents import TEXT, Array, Contents, largest
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import WHOLE_FILE
from scitfds.planning.propose import meanings, metadata
from scitfds.planning.propose.categories import unified_arrays
from scitfds.planning.propose.proposal import (
    Partition,
    Proposal,
    RecordPlace,
    SourceTable,
    check_same_arrays,
)
from scitfds.planning.propose.steps import record_steps
from scitfds.planning.read.arrays import (
    ArrayFeature,
    FromHeaders,
    Record,
    RecordColumn,
    RecordsTable,
    columns_of,
)
from scitfds.planning.read.extended import Repeated
from scitfds.planning.read.sequences import StepsTable
from scitfds.storage.meaning.comparison import spelling_of
from scitfds.storage.meaning.description import ROOT, meanings_in
from scitfds.support.nests import KeyPath, joined
from scitfds.support.types import Json, Shape

# Where an image lies stays with it, even if all files so far agree.
_OF_PLACE = ("affine", "geotransform")
# By their owner within a record, and their name.
RecordAttributes = dict[tuple[KeyPath, str], Attribute]


def propose_records(
    proposal: Proposal, held: Sequence[tuple[Partition, list[Record]]], noun: str
) -> None:
    if proposal.choices.split_from:
        held = [run for pair in held for run in _runs_alike(*pair)]
    every = [(partition.contents, record) for partition, records in held for record in records]
    holders = [(c.path, f"'{r.label}'", {array.name for array in r.arrays}) for c, r in every]
    # Which arrays have steps is settled by all records together.
    splits = [proposal.split_of(p) for p, records in held for _ in records]
    check_same_arrays(holders, noun, () if proposal.choices.steps else splits)
    unified = unified_arrays(proposal, [(c, record.arrays) for c, record in every], pairs=False)
    every = [(c, replace(r, arrays=some)) for (c, r), some in zip(every, unified, strict=True)]
    proposal.example = f"one {noun}"
    if noun != "file":
        proposal.example += f", such as '{every[0][1].label}'"
    steps = record_steps(proposal, every) if proposal.choices.steps else {}
    columns = columns_of(every, steps)
    features = {column.array: column.features for column in columns}
    each = [_attributes(*one, noun) for one in every]
    lacked = [{a.name for a in features} - {a.name for a in r.arrays} for _, r in every]
    for name in set[KeyPath]().union(*lacked):  # its attributes differ only where it is present
        said = next(some for some, lacks in zip(each, lacked, strict=True) if name not in lacks)
        for some in (some for some, lacks in zip(each, lacked, strict=True) if name in lacks):
            some.update({key: value for key, value in said.items() if key[0] == name})
    stored = {*proposal.earlier.features, *proposal.choices.rename} if proposal.earlier else ()
    varying, constant, irregular = _sort_attributes(each, features, stored)
    if late := [name for name in varying if stored and joined(name) not in stored]:
        for name in late:
            for odd, value in zip(irregular, varying.pop(name)[1], strict=True):
                odd[joined(name)] = attribute_as_json(value)
        proposal.notices.append(
            f"The {noun}s now differ in {names.listed(late)}, and an append adds no feature, so "
            "the values are in the metadata's 'member_attributes'. To have them in each example, "
            "run this with --overwrite instead of --append."
        )
    proposal.origins = [(names.unused(noun, (f.name[0] for c in columns for f in c.features)),)]
    varying[proposal.origins[0]] = Field(TEXT), [record.label for _, record in every]
    if noun != "file" and all(array.is_image for array in features):  # the series of a TIFF
        proposal.origins.append(("file",))
        varying["file",] = Field(TEXT), [p.file for p, records in held for _ in records]
    if noun != "file":
        # Attributes of the groups within a record are told from the file's own by a star.
        owners = {array.name for array in features}
        constant = {k if k in owners else ("*", *k): some for k, some in constant.items()}
    if keys := {key: None for some in irregular for key in some if key not in map(joined, late)}:
        proposal.notices.append(
            f"No feature is made of {names.listed(keys)}: such an attribute is missing in some "
            f"{noun}s, differs in type, or is no tensor. It is in the metadata's "
            "'member_attributes'."
        )
    if not proposal.choices.allow_mixed:
        _check_meanings(proposal, every, irregular, noun)
    rows = slice(0)
    for partition, records in held:
        contents, rows = partition.contents, slice(rows.stop, rows.stop + len(records))
        present = [column for column in columns if column.array.name not in lacked[rows.start]]
        gone = tuple(f"{joined(_feature_name(c))}@" for c in columns if c not in present)
        own = {k: (f, v[rows]) for k, (f, v) in varying.items() if not joined(k).startswith(gone)}
        table, starts = _table(contents, [r for _, r in every[rows]], present, own, steps)
        rest = outside(records, (*partition.arrays, *partition.shared))
        around = {} if noun == "file" else _attributes_around(contents, records)
        usual = {owner: some for owner, some in constant.items() if owner not in lacked[rows.start]}
        attributes = {**usual, **around, **metadata.attributes_of(contents, rest)}
        by_name = {array.name: array for array in every[rows.start][1].arrays}
        described = proposal.describe(
            contents, {by_name[c.array.name]: c.features for c in present}, attributes, rest
        )
        if odd := {r.label: some for r, some in zip(records, irregular[rows], strict=True) if some}:
            described["member_attributes"] = {**odd}
        places = [
            RecordPlace(
                start,
                r.arrays[0].path if r.group is None else r.group,
                r.label if noun != "file" else "",
            )
            for start, r in zip(starts.tolist(), records, strict=True)
        ]
        source = SourceTable(partition, partition.label, partition.split, table, described)
        proposal.add(replace(source, places=places, sequences=starts if steps else None))


def _runs_alike(
    partition: Partition, records: list[Record]
) -> list[tuple[Partition, list[Record]]]:
    """Records with the same arrays are one table, since those of a split may lack some."""
    runs = [[*run] for _, run in itertools.groupby(records, lambda r: {a.name for a in r.arrays})]
    if len(runs) < 2:
        return [(partition, records)]
    rest = outside(records, partition.arrays)
    return [
        (
            replace(
                partition, label=f"{partition.label}/{run[0].label}", arrays=[*run[0].arrays, *rest]
            ),
            run,
        )
        for run in runs
    ]


def _feature_name(column: RecordColumn) -> KeyPath:
    """That its attributes are called after."""
    return column.array.name if column.array.elements[0].path else column.features[0].name


def _table(
    contents: Contents,
    records: Sequence[Record],
    columns: Sequence[RecordColumn],
    from_headers: FromHeaders,
    steps: Mapping[KeyPath, int],
) -> tuple[Table, np.ndarray]:
    """With the first row of each record."""
    if not steps:
        return RecordsTable(contents, records, columns, from_headers), np.arange(len(records))
    stepped = StepsTable(contents, records, [c for c in columns if c.array.name in steps], steps)
    others = [column for column in columns if column.array.name not in steps]
    rest = [replace(r, arrays=[a for a in r.arrays if a.name not in steps]) for r in records]
    # As arrays, the values are repeated and encoded a block at a time.
    for name, (field, values) in from_headers.items():
        from_headers[name] = field, values if None in field.shape else np.array(values, field.dtype)
    whole, starts = RecordsTable(contents, rest, others, from_headers), stepped.edges[:-1]
    return Repeated(stepped, whole, starts), starts


def _check_meanings(
    proposal: Proposal,
    every: Sequence[tuple[Contents, Record]],
    irregular: Sequence[Mapping[str, Json]],
    noun: str,
) -> None:
    """Of all that does not come with its example: axes, subgroups and `irregular` attributes."""
    claimants: dict[str, meanings.Claimant] = {}
    carried = [f"*{word}" for word in proposal.choices.carry]
    for (contents, record), odd in zip(every, irregular, strict=True):
        said: metadata.Metadata = collections.defaultdict(dict)
        for key, value in odd.items():
            owner, _, name = key.rpartition("@")
            cast(dict, said["attributes"].setdefault(owner or ROOT, {}))[name] = value
        surroundings = proposal.surroundings(contents)
        for array in record.arrays:
            if any(array.dims):
                said["axes"][joined(array.name)] = list(array.dims)
            # The subgroups of a file are features where they differ.
            if noun != "file" and (beside := surroundings.subgroups_of(array)):
                said["subgroups"][joined(array.name)] = {
                    key: value
                    for key, value in beside.items()
                    if not any(fnmatch.fnmatchcase(key, pattern) for pattern in carried)
                }
        if (text := repr(said)) not in claimants:
            is_apart = noun != "file" and contents is not every[0][0]
            label = f"{contents.path.name}/{record.label}" if is_apart else record.label
            claimants[text] = meanings.Claimant(contents.path, label, meanings_in(said, ()))
    main = joined(largest(every[0][1].arrays).name)
    ways = [] if noun == "file" or proposal.choices.per_record else [WHOLE_FILE]
    meanings.check_agreement(list(claimants.values()), main, *ways)


def outside(records: Iterable[Record], arrays: Iterable[Array]) -> list[Array]:
    inside = {array.key for record in records for array in record.arrays}
    return [array for array in arrays if array.key not in inside]


def _attributes(contents: Contents, record: Record, noun: str) -> RecordAttributes:
    if record.group is None:
        found = {array.name: contents.attributes.get(array.path, {}) for array in record.arrays}
    else:
        found = metadata.attributes_of(contents, record.arrays, record.group)
        found.update(metadata.other_attributes(contents) if noun == "file" else {})
    return {(owner, name): value for owner, some in found.items() for name, value in some.items()}


def _attributes_around(contents: Contents, records: Sequence[Record]) -> dict[KeyPath, Attributes]:
    paths = (record.group or array.path for record in records for array in record.arrays)
    groups = (path[:depth] for path in paths for depth in range(len(path)))
    above = {group: contents.attributes.get(group, {}) for group in groups}
    return {**above, **metadata.other_attributes(contents)}


def _sort_attributes(
    each: Sequence[RecordAttributes],
    features: Mapping[Array, list[ArrayFeature]],
    stored: Container[str],
) -> tuple[FromHeaders, dict[KeyPath, Attributes], list[dict[str, Json]]]:
    """Attributes that differ between examples, such as a label, are features where they can be.

    So are those that are `stored` as features already.
    Returns those; the attributes that all share; and for each record, the rest as JSON.
    """
    varying: FromHeaders = {}
    constant: dict[KeyPath, Attributes] = {}
    irregular: list[dict[str, Json]] = [{} for _ in each]
    renamed = {a.name: some[0].name for a, some in features.items() if not a.elements[0].path}
    images = {array.name for array in features if array.is_image}
    for owner, name in dict.fromkeys(key for some in each for key in some):
        values = [some.get((owner, name)) for some in each]
        plain = [*map(attribute_as_json, values)]
        feature = renamed.get(owner, owner) or ("",)
        feature = (*feature[:-1], f"{feature[-1]}@{name}")
        # An append can add no feature, and another spelling needs none.
        said = {json.dumps(value): value for value in plain}
        is_constant = len({spelling_of(name, v) for v in said.values()} if stored else said) == 1
        if (
            is_constant
            and not (owner in images and name in _OF_PLACE)
            and joined(feature) not in stored
        ):
            constant.setdefault(owner, {})[name] = values[0]
        elif as_feature := _as_feature(values):
            varying[feature] = as_feature
        else:
            for rest, value in zip(irregular, plain, strict=True):
                rest.update({} if value is None else {joined(feature): value})
    return varying, constant, irregular


def _as_feature(values: Sequence[Attribute]) -> tuple[Field, ColumnValues] | None:
    if len(texts := [value for value in values if isinstance(value, str | bytes)]) == len(values):
        return Field(TEXT), texts
    arrays = [np.asarray(value) for value in values]
    (dtype, _), *others = {(array.dtype.newbyteorder("="), array.ndim) for array in arrays}
    if others or dtype.kind not in "biufc" or dtype.char in "gG":
        return None
    field = Field(np.dtype(dtype.name), common_shape(arrays))
    return field, arrays if None in field.shape else np.array(arrays, field.dtype)


def common_shape(arrays: Iterable[np.ndarray]) -> Shape:
    """None for an axis that varies or is empty. A `ValueError` if their ranks differ."""
    lengths = zip(*(array.shape for array in arrays), strict=True)
    return tuple(some[0] if some[0] and len(set(some)) == 1 else None for some in lengths)
