"""A draft in which each group, array or file is one example."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scitfds.formats.parts import Field
from scitfds.planning import metadata, names
from scitfds.planning.attributes import attributes_as_json
from scitfds.planning.draft import Draft, Piece
from scitfds.planning.elements import TEXT
from scitfds.planning.member_table import Template, member_table, templates_for
from scitfds.planning.members import Member
from scitfds.planning.units import Notes, Unit, ask_about_missing, attributes_of, other_attributes
from scitfds.support import nests

Attribute = tuple[nests.KeyPath, str]  # whose it is within a member, and its name
Known = dict[nests.KeyPath, tuple[Field, list[Any]]]


def draft_members(draft: Draft, held: Sequence[tuple[Unit, list[Member]]], noun: str) -> None:
    every = [(unit, member) for unit, members in held for member in members]
    holders = [(u.tree, f"'{m.label}'", [array.name for array in m.arrays]) for u, m in every]
    ask_about_missing(holders, f"{noun}s")
    templates = templates_for([(unit.tree.path, member) for unit, member in every])
    attributes = [_member_attributes(unit, member, noun) for unit, member in every]
    known, constant, leftovers = _sort_attributes(attributes, templates)
    taken = {slot.name[0] for template in templates for slot in template.slots}
    draft.tags = [(names.unused(noun, taken),)]
    known[draft.tags[0]] = Field(TEXT), [member.label for _, member in every]
    draft.example = f"one {noun}" + f", such as '{every[0][1].label}'" * (noun != "file")
    notes, first = Notes(draft), 0
    for unit, members in held:
        rows = slice(first, first + len(members))
        first = rows.stop
        own = {name: (field, values[rows]) for name, (field, values) in known.items()}
        table = member_table(unit.tree.path, members, templates, own)
        draft.pieces.append(Piece(unit.label, unit.split, table))
        draft.metadata[unit.label] = _describe(unit, members, noun, templates, constant, notes)
        odd = {m.label: some for m, some in zip(members, leftovers[rows], strict=True) if some}
        if odd:
            draft.metadata[unit.label]["member_attributes"] = odd


def _member_attributes(unit: Unit, member: Member, noun: str) -> dict[Attribute, Any]:
    tree = unit.tree
    if member.group is None:
        found = {array.name: tree.attributes.get(array.path, {}) for array in member.arrays}
    else:
        found = attributes_of(tree, member.arrays, member.group)
        found.update(other_attributes(tree) if noun == "file" else {})
    return {(owner, name): value for owner, some in found.items() for name, value in some.items()}


def _sort_attributes(
    each: Sequence[dict[Attribute, Any]], templates: Sequence[Template]
) -> tuple[Known, dict[nests.KeyPath, Any], list[dict[str, Any]]]:
    """Attributes that differ between examples, such as a label, are features where they can be.

    Returns those; the attributes that all share; and for each member, the rest as JSON.
    """
    known: Known = {}
    constant: dict[nests.KeyPath, Any] = {}
    leftovers: list[dict[str, Any]] = [{} for _ in each]
    features = {t.array.name: t.slots[0].name for t in templates if not t.slots[0].element.path}
    for owner, name in dict.fromkeys(key for some in each for key in some):
        values = [some.get((owner, name)) for some in each]
        plain = [attributes_as_json({name: value})[name] for value in values]
        feature = features.get(owner, owner) or ("",)
        feature = (*feature[:-1], f"{feature[-1]}@{name}")
        if len(set(map(json.dumps, plain))) == 1:
            constant.setdefault(owner, {})[name] = values[0]
        elif as_feature := _as_feature(values):
            known[feature] = as_feature
        else:
            for rest, value in zip(leftovers, plain, strict=True):
                rest.update({} if value is None else {nests.joined(feature): value})
    return known, constant, leftovers


def _as_feature(values: Sequence[Any]) -> tuple[Field, list[Any]] | None:
    if all(isinstance(value, str | bytes) for value in values):
        return Field(TEXT), list(values)
    arrays = [np.asarray(value) for value in values]
    dtypes = {array.dtype.newbyteorder("=") for array in arrays}
    dtype = dtypes.pop()
    if (
        dtypes
        or dtype.kind not in "biufc"
        or dtype.char in "gG"
        or len({a.ndim for a in arrays}) > 1
    ):
        return None
    lengths = zip(*(array.shape for array in arrays), strict=True)
    shape = tuple(some[0] if some[0] and len(set(some)) == 1 else None for some in lengths)
    return Field(np.dtype(dtype.name), shape), arrays


def _describe(
    unit: Unit,
    members: Sequence[Member],
    noun: str,
    templates: Sequence[Template],
    constant: Mapping[nests.KeyPath, Any],
    notes: Notes,
) -> dict[str, Any]:
    inside = {array.key for member in members for array in member.arrays}
    rest = [array for array in (*unit.arrays, *unit.loose) if array.key not in inside]
    attributes = dict(constant)
    if noun != "file":
        owners = {template.array.name for template in templates}
        # Attributes of the groups within a member are told from the file's own by a star.
        attributes = {k if k in owners else ("*", *k): some for k, some in constant.items()}
        above = members[0].group or members[0].arrays[0].path
        groups = (above[:depth] for depth in range(len(above)))
        attributes.update({path: unit.tree.attributes.get(path, {}) for path in groups})
        attributes.update(other_attributes(unit.tree))
    attributes.update(attributes_of(unit.tree, rest))
    features = [(template.array, template.slots) for template in templates]
    return metadata.describe_features(features, attributes, notes.short_arrays(unit.tree, rest))
