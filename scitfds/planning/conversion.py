"""The third stage: from a proposal to a `Conversion`, with one schema and its splits."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from scitfds.errors import SourceError, UsageError
from scitfds.formats.parts import Part
from scitfds.formats.tables import Table
from scitfds.planning import balance, companions, names, ranges, schemas, splitting, tile_splits
from scitfds.planning.choices import Alternative, Choices
from scitfds.planning.example_size import check_example_size
from scitfds.planning.keys import find_feature, is_one_value
from scitfds.planning.propose import carry, metadata, propose, static, static_offers, tiles
from scitfds.planning.propose.meanings import Claimant, check_agreement, spelled_alike
from scitfds.planning.propose.metadata import Metadata
from scitfds.planning.propose.proposal import Earlier, SourceTable
from scitfds.planning.propose.text_classes import is_one_text
from scitfds.planning.read.absent import stored_field
from scitfds.planning.read.depth import check_depth
from scitfds.planning.read.parts import count
from scitfds.planning.read.static import StaticTable
from scitfds.planning.read.tables import Fields, main_feature
from scitfds.planning.read.tile_grid import TileGrid
from scitfds.planning.survey import Survey
from scitfds.storage.meaning.description import BY_SOURCE, meanings_in
from scitfds.support import nests
from scitfds.support.nests import KeyPath, joined

_MOST_LISTED = 12


@dataclasses.dataclass(frozen=True)
class Conversion:
    """All that a build needs to know."""

    example: str  # what one example is, in words
    fields: Fields
    inferred: list[str]  # the features' names before the user's `rename`
    tables: list[Table]
    parts: dict[str, list[Part]]  # by split; `read.parts.read_part` reads one from `tables`
    supervised_keys: tuple[str | dict[str, str], str] | None
    metadata: metadata.Metadata
    notices: list[str]
    skipped: dict[str, str]
    left_out: list[str]
    differing: list[str]  # between sources, and in no feature; as --carry would name them
    series_starts: Mapping[str, list[int]]  # by split: where a window must not run on
    num_sequences: int
    described: Mapping[str, Metadata]  # each source's metadata, by its label
    static: Sequence[StaticTable]
    grids: Sequence[TileGrid]  # of each table, if the examples are tiles
    absent: schemas.Absences  # the features that some splits lack

    @property
    def stored_fields(self) -> Fields:
        """Those of the records, and of `tables`."""
        return {k: stored_field(f) if k in self.absent else f for k, f in self.fields.items()}

    @property
    def counts(self) -> dict[str, int]:
        return {k: count(some) for k, some in self.parts.items()}

    @property
    def dates(self) -> dict[KeyPath, str]:
        """The features that hold one date an example, with their units."""
        said = dict(metadata.entries(self.metadata, "units"))
        units = {
            name: str(said.get(joined(name))) for name, f in self.fields.items() if not f.shape
        }
        return {name: text for name, text in units.items() if " since " in text}

    @property
    def labels(self) -> dict[KeyPath, Sequence[str]]:
        """The features that hold one class an example, with the classes' names if they have any."""
        chosen = self.supervised_keys and (self.supervised_keys[1],)
        named = cast(dict[str, list[str]], self.metadata.get("class_names", {}))
        found: dict[KeyPath, Sequence[str]] = {}
        for name, field in self.fields.items():
            classes = field.class_names or named.get(joined(name), ())
            is_label = name == chosen if chosen else classes or metadata.LABEL.fullmatch(name[-1])
            if is_label and is_one_value(field) and field.dtype.kind in "biuO":
                found[name] = classes
        return found


def conversion_of(
    survey: Survey, choices: Choices, earlier: Earlier | None = None, any_size: bool = False
) -> Conversion:
    """`any_size` allows examples that no record could hold."""
    survey = survey.without(choices.table)
    if not survey.files.paths:
        raise UsageError("--table names the source itself. Name another table, or drop it.")
    with survey.knowing_dev(earlier.files if earlier else (), in_arrays=True):
        return _conversion_of(survey, choices, earlier, any_size)


def _conversion_of(
    survey: Survey, choices: Choices, earlier: Earlier | None, any_size: bool
) -> Conversion:
    apart = static.set_apart(survey, choices)
    with static_offers.for_files_of_their_own(apart.rows, choices):
        remarks = companions.ask_about(apart.rows, choices)
        proposal = propose(ranges.comparable(apart.rows, choices), apart.choices, earlier)
        examples = schemas.tiled(proposal)
        inferred = schemas.common_fields(proposal, examples)
        if any(schemas.varying_shapes(examples, inferred)) and (
            kinds := companions.other_things(apart.rows, choices)
        ):
            schemas.check_one_kind(examples, inferred, kinds)
    if not any_size:
        check_example_size(examples, choices)
    path = proposal.tables[0].table.path
    new_names, label = _new_names(list(inferred), choices)
    sources = [source.renamed(new_names) for source in examples]
    fields = {new: field for old, field in inferred.items() if (new := new_names.get(old, old))}
    check_depth(path, fields)
    fields = nests.flatten(nests.nest(fields))  # a group's features together, as they are stored
    if not any(source.table.num_rows for source in sources):
        raise SourceError(path, "it holds no examples", "Point at other files.")
    absent = schemas.absences(proposal, sources, fields)
    sources = schemas.described_alike(sources, absent)
    if len(sources) > 1 and not choices.allow_mixed:
        _check_meanings(sources, fields, choices)
    shared, said = static.fields_of(apart, proposal, sources, fields)
    each = {source.label: metadata.overlaid(said, source.metadata) for source in sources}
    described = spelled_alike(each)
    merged = schemas.with_absences(metadata.merged(described), fields, absent)
    origins = [new_names.get(name, name) for name in proposal.origins]
    parts, differing = splitting.split_parts(proposal), carry.differing(proposal.tables)
    notices = [*_notices(fields, merged, differing, choices)]
    notices += [*remarks, *schemas.shape_notices(sources, fields), *schemas.absence_notices(absent)]
    if label and is_one_text(fields[label,]):
        flag = shlex.join(["--classes", choices.label or label])
        notices.append(f"The label '{label}' is text. For a loss, number its classes with {flag}")
    merged |= {"skipped": {**proposal.skipped}} if proposal.skipped else {}
    if unshared := [] if choices.tile else static_offers.in_no_example(apart.rows, fields, merged):
        flag = shlex.join(["--static", *(names.anywhere(array.path) for array in unshared)])
        shown = names.listed(array.path for array in unshared)
        notices.append(f"To have {shown} with every example, stored once, add: {flag}")
    if choices.splits and not (choices.split_by or (choices.group_by and choices.steps)):
        notices += balance.divided_series(sources, parts, choices)
    is_picked = choices.split_by or choices.split_from or choices.split_at
    has_gaps = choices.steps or (choices.in_order and is_picked)
    starts = splitting.series_starts(sources, parts) if has_gaps else {}
    if grids := tiles.grids_of(examples):
        parts = tile_splits.of_tiles(proposal, examples, parts)
        starts = tile_splits.series_starts(parts) if choices.in_order else {}
    return Conversion(
        example=proposal.example,
        fields=fields,
        inferred=[*map(joined, inferred)],
        tables=[schemas.as_stored(source.table, fields, absent) for source in sources],
        parts=parts,
        supervised_keys=_supervised_keys(fields, label, origins) if label else None,
        metadata=merged,
        notices=list(dict.fromkeys([*proposal.notices, *notices])),
        skipped=proposal.skipped,
        left_out=[*proposal.left_out, *(joined(old) for old, new in new_names.items() if not new)],
        differing=differing,
        series_starts=starts,
        num_sequences=proposal.num_sequences,
        described=described,
        static=shared,
        grids=grids,
        absent=absent,
    )


def _check_meanings(sources: Sequence[SourceTable], fields: Fields, choices: Choices) -> None:
    carried = set(map(joined, fields))
    claimants = [Claimant(s.table.path, s.label, meanings_in(s.metadata, carried)) for s in sources]
    # An attribute or an array that differs between whole records is a feature of each.
    per = "group" if choices.stack else "file"
    whole = Alternative(f"each {per}, with what it says of itself", {"stack": None, "per": per})
    wants_rows = any([choices.per, choices.label, choices.steps, choices.carry])
    wants_rows = wants_rows or choices.row_options not in ([], ["stack"])
    check_agreement(claimants, joined(main_feature(fields)), *([] if wants_rows else [whole]))


def _new_names(features: Sequence[KeyPath], choices: Choices) -> tuple[names.Renaming, str | None]:
    """The features that are renamed or left out, and the name of the label."""
    by_text = {joined(name): name for name in features}
    if unknown := choices.rename.keys() - by_text.keys():
        known = names.listed(by_text)
        raise UsageError(f"There is no feature '{min(unknown)}' to rename. Choose from {known}.")
    new = {by_text[old]: tuple(to.split("/")) if to else None for old, to in choices.rename.items()}
    kept = {old: name for old in features if (name := new.get(old, old))}
    if not kept:
        raise UsageError("Every feature is left out. Keep at least one.")
    if choices.label is None:
        return new, None
    label = _label(kept, choices.label)
    # TFDS looks for supervised keys at the top level. The name in a record stays the same.
    if len(kept[label]) > 1:
        new[label] = (joined(kept[label]),)
    return new, joined(kept[label])


def _label(features: Mapping[KeyPath, KeyPath], given: str) -> KeyPath:
    if found := find_feature(features.values(), given):
        return next(old for old, name in features.items() if name == found)
    known = names.listed(features.values())
    raise UsageError(f"--label '{given}' does not name one feature. Choose from {known}.")


def _supervised_keys(
    fields: Fields, label: str, origins: Sequence[KeyPath | None]
) -> tuple[str | dict[str, str], str]:
    inputs = {name[0]: name[0] for name in fields if name[0] != label and name[:1] not in origins}
    if not inputs:
        raise UsageError(f"--label '{label}' leaves no feature to learn from. Drop it.")
    return next(iter(inputs)) if len(inputs) == 1 else inputs, label


def _notices(
    fields: Fields, merged: metadata.Metadata, differing: Sequence[str], choices: Choices
) -> Iterator[str]:
    yield from metadata.packing_notices(merged, map(joined, fields))
    if BY_SOURCE in merged:
        yield f"Metadata that differs between sources is in info.metadata['{BY_SOURCE}']."
    if differing:
        flag = shlex.join(["--carry", *differing[:_MOST_LISTED]])
        yield f"No example holds {names.listed(differing)}, which differ by source. Add: {flag}"
    if choices.window and any(None in field.shape for field in fields.values()):
        yield "A last window keeps the rows that are left, so windows may vary in length."
