"""One schema for all tables: axes that differ between files, and features that a split lacks."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from scitfds.errors import SourceError
from scitfds.formats.parts import Field
from scitfds.formats.tables import Table
from scitfds.planning import names, splitting
from scitfds.planning.choices import Alternative, Ambiguity
from scitfds.planning.propose import metadata, tiles
from scitfds.planning.propose.meanings import UNPACKED, is_packed
from scitfds.planning.propose.proposal import (
    Proposal,
    SourceTable,
    are_lacked_by_splits,
    check_same_arrays,
)
from scitfds.planning.propose.splits import DEFAULT
from scitfds.planning.read.absent import InAList, Vacant, stored_field
from scitfds.planning.read.tables import Fields
from scitfds.storage.absent import ABSENT, Absence
from scitfds.storage.meaning.description import SECTIONS
from scitfds.support.nests import KeyPath, flatten, joined

Absences = Mapping[KeyPath, Absence]
_END_TO_END = Alternative("their rows, end to end, in varying shapes", {"per": "row"})


def common_fields(proposal: Proposal, sources: Sequence[SourceTable]) -> Fields:
    """Or an error that names the first difference."""
    each = [flatten(source.table.fields) for source in sources]
    held = (some.keys() - proposal.origins for some in each)
    may_lack = are_lacked_by_splits(zip(map(proposal.split_of, sources), held, strict=True))
    images = {name for some in each for name, field in some.items() if field.is_image}
    may_lack &= all(images <= some.keys() for some in each)  # no picture's file is empty
    first, common = max(zip(sources, each, strict=True), key=lambda pair: len(pair[1]) * may_lack)
    common = dict(common)
    for other, fields in zip(sources, each, strict=True):
        for name in fields if may_lack else {**common, **fields}:
            if not (merged := _merged(common.get(name), fields.get(name))):
                raise _mismatch(name, first, other)
            common[name] = merged
    return common


def tiled(proposal: Proposal) -> list[SourceTable]:
    """Splits that lack a feature are cut apart from the others, and must come out alike."""
    sources = proposal.tables
    held = [(proposal.split_of(source), {*flatten(source.table.fields)}) for source in sources]
    if not (proposal.choices.tile and are_lacked_by_splits(held)):
        return tiles.tiled(proposal)
    found, plain = dict[int, SourceTable](), copy.copy(proposal)
    for features in sorted({frozenset(some) for _, some in held}, key=len, reverse=True):
        places = [place for place, (_, some) in enumerate(held) if some == features]
        own = copy.copy(plain)
        own.tables, own.notices = [sources[place] for place in places], []
        is_fullest = not found
        found.update(zip(places, tiles.tiled(own), strict=True))
        if is_fullest:
            proposal.example, proposal.origins = own.example, own.origins
            proposal.notices, proposal.earlier = [*plain.notices, *own.notices], own.earlier
    cuts: dict[KeyPath, object] = {}
    for source in found.values():
        for name in flatten(source.table.fields):
            said = cast(
                metadata.Section, source.metadata.get("attributes", {}).get(joined(name), {})
            )
            if cuts.setdefault(name, said.get("tile_axes")) != said.get("tile_axes"):
                cause = f"it lacks features, and its '{joined(name)}' would be cut along other axes"
                raise SourceError(
                    source.table.path, cause, "Name the axes, as in --tile 0=64 1=64."
                )
    return [found[place] for place in range(len(sources))]


def _merged(one: Field | None, other: Field | None) -> Field | None:
    if not one or not other or (one.dtype, len(one.shape)) != (other.dtype, len(other.shape)):
        return None
    if one.class_names and other.class_names and one.class_names != other.class_names:
        return None
    shape = tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
    if one.dtype.hasobject and shape.count(None) > 1 and one.shape != other.shape:
        return None  # TFDS cannot store that
    return dataclasses.replace(one, shape=shape, class_names=other.class_names and one.class_names)


def _mismatch(name: KeyPath, first: SourceTable, other: SourceTable) -> SourceError:
    pair = [flatten(source.table.fields).get(name) for source in (first, other)]
    there, here = map(_described, pair)
    there = "has other classes" if here == there else f"is {there}"
    cause = f"the schemas differ: '{joined(name)}' is {here} in {other.label}, but "
    cause += f"{there} in {first.label}"
    types = {field and field.dtype for field in pair}
    if len(types) > 1 and any(is_packed(s.metadata, joined(name)) for s in (first, other)):
        return Ambiguity(other.table.path, cause, [UNPACKED])
    remedy = "Convert them apart, or leave that out with --skip. If each file is one example, "
    remedy += "add --per file; if they share their rows, --beside."
    return SourceError(other.table.path, cause, remedy)


def _described(field: Field | None) -> str:
    classes = f" ({names.listed(field.class_names)})" if field and field.class_names else ""
    return field.summary + classes if field else "missing"


def varying_shapes(sources: Sequence[SourceTable], fields: Fields) -> Iterator[tuple[str, str]]:
    """Each feature whose shape is fixed within a file and not over all, and that in words."""
    for name in (name for name, field in fields.items() if None in field.shape):
        own = ((flatten(source.table.fields).get(name), source.label) for source in sources)
        shapes = {field.shape: label for field, label in own if field and None not in field.shape}
        if len(shapes) > 1:
            one, other, *_ = (f"{shape} in {label}" for shape, label in shapes.items())
            yield joined(name), f"'{joined(name)}' is {one}, but {other}"


def shape_notices(sources: Sequence[SourceTable], fields: Fields) -> Iterator[str]:
    shapes = {joined(name): field.shape for name, field in fields.items()}
    for name, words in varying_shapes(sources, fields):
        yield (
            f"{words}, so it gets the shape {shapes[name]}. If the files hold different things, "
            "convert them apart."
        )


def check_one_kind(
    sources: Sequence[SourceTable], fields: Fields, kinds: Mapping[str, Sequence[str]]
) -> None:
    """Rows of other shapes, in files of other names but of one length, may go side by side."""
    rows = dict.fromkeys((source.partition.file for source in sources), 0)
    for source in sources:
        rows[source.partition.file] += source.table.num_rows
    lengths = [{rows.get(file) for file in files} for files in kinds.values()]
    if all(some <= lengths[0] or some >= lengths[0] for some in lengths):
        for _, words in varying_shapes(sources, fields):
            raise Ambiguity(sources[-1].table.path, f"the schemas differ: {words}", [_END_TO_END])


def absences(proposal: Proposal, sources: Sequence[SourceTable], fields: Fields) -> Absences:
    choices, each = proposal.choices, [{*flatten(source.table.fields)} for source in sources]
    homes = [(source.split, place) for place, source in enumerate(sources)]
    if choices.split_from and any(len(some) < len(fields) for some in each):
        homes = splitting.homes_of_tables(proposal)
        holders = [(sources[n].table.path, sources[n].label, each[n]) for _, n in homes]
        check_same_arrays(holders, "source", [split for split, _ in homes])
    held = {split: each[place] for split, place in homes}
    if choices.new_splits and DEFAULT in held:
        held = dict.fromkeys(choices.new_splits, held.pop(DEFAULT)) | held
    return {
        name: Absence(field.shape, lacking, [split for split in held if split not in lacking])
        for name, field in fields.items()
        if (lacking := [split for split, some in held.items() if name not in some])
    }


def described_alike(sources: Sequence[SourceTable], absent: Absences) -> list[SourceTable]:
    """A source that lacks a feature does not disagree about what it means."""
    alike = list(sources)
    for name in absent:
        has, text = [name in flatten(source.table.fields) for source in sources], joined(name)
        said = sources[has.index(True)].metadata
        own = {key: {text: said[key][text]} for key in SECTIONS if text in said.get(key, ())}
        for place in (place for place, is_held in enumerate(has) if not is_held):
            described = metadata.overlaid(alike[place].metadata, own)
            alike[place] = dataclasses.replace(alike[place], metadata=described)
    return alike


def with_absences(merged: metadata.Metadata, fields: Fields, absent: Absences) -> metadata.Metadata:
    classes = {joined(name): [*(fields[name].class_names or ())] for name in absent}
    said: metadata.Metadata = {
        ABSENT: {joined(name): one.as_json() for name, one in absent.items()},
        "class_names": {name: [*some] for name, some in classes.items() if some},
    }
    return metadata.overlaid(merged, {key: some for key, some in said.items() if some})


def absence_notices(absent: Absences) -> Iterator[str]:
    for splits in dict.fromkeys((*one.absent_from,) for one in absent.values()):
        lacked = names.listed(k for k, one in absent.items() if (*one.absent_from,) == splits)
        yield (
            f"There is no {lacked} in {names.listed(splits)}. The loaders of scitfds leave it out "
            "there, and tfds.load gives an empty tensor."
        )


def as_stored(table: Table, fields: Fields, absent: Absences) -> Table:
    own = flatten(table.fields) if absent else {}
    for name in (name for name in absent if name in own and not own[name].shape):
        table = InAList(table, name)
    lacked = {name: stored_field(fields[name]) for name in absent if name not in own}
    return Vacant(table, lacked) if lacked else table
