"""The second stage: what one example is, in files of tables, of frames or of arrays."""

from collections.abc import Sequence
from pathlib import Path

from scitfds.errors import SourceError, UsageError
from scitfds.formats import registry
from scitfds.formats.contents import total_bytes
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.propose import beside, carry, group_by, pyramids, tiles
from scitfds.planning.propose.groups import choose_grouping, is_one_record, records_in, stacked
from scitfds.planning.propose.images import mark_images
from scitfds.planning.propose.other_tables import with_one_table
from scitfds.planning.propose.proposal import Earlier, Partition, Proposal, nothing_usable
from scitfds.planning.propose.records import propose_records
from scitfds.planning.propose.rows import propose_rows
from scitfds.planning.propose.side_table import add_columns
from scitfds.planning.propose.split_lists import without_lists
from scitfds.planning.propose.splits import DEFAULT, by_split, names_mark_splits
from scitfds.planning.propose.steps import number_steps
from scitfds.planning.propose.tables import propose_frames, propose_tables
from scitfds.planning.propose.text_classes import number_classes
from scitfds.planning.propose.tile_axes import is_one_volume
from scitfds.planning.read.arrays import Record
from scitfds.planning.split_names import split_of_file
from scitfds.planning.survey import Survey
from scitfds.support.nests import flatten, joined

_MOST_GAPS = 8


def propose(survey: Survey, choices: Choices, earlier: Earlier | None = None) -> Proposal:
    """The one plausible reading that `choices` allow. Raises an `Ambiguity` if there are more."""
    survey, passed_over = with_one_table(survey, choices)
    format = survey.files.format
    proposal = Proposal(group_by.for_rows(choices), earlier, survey.is_dated)
    table = survey.table_at(Path(choices.table)) if choices.table else None
    in_use = {format.name, registry.format_of(table.path).name if table else None}
    for other in registry.FORMATS:
        given = choices.format_options.get(other.options.key) if other.options else None
        if given and other.name not in in_use:
            flag = next(iter(given))
            raise UsageError(f"--{flag} is for {other.name} files, not {format.name}. Drop it.")
    kinds = tuple(map(tuple, beside.kinds_in(survey).values())) if choices.beside else ()
    every, notices = survey.contents, list[str]()
    if not choices.raw:
        every, notices = survey.unpacked(choices.unpack, kinds)
    if pyramids.may_be_images(choices):
        every = {name: pyramids.with_axis_names(contents) for name, contents in every.items()}
    if not (choices.beside or choices.per or choices.row_options):
        beside.check_not_labels(survey)
    held = beside.merged(proposal, survey, every) if choices.beside else {}
    held = held or {name: (contents, []) for name, contents in every.items()}
    marked = {name: None if choices.no_splits else split_of_file(name) for name in held}
    files = []
    for name, (contents, mains) in held.items():
        arrays, split = proposal.choose_arrays(contents), marked[name] or DEFAULT
        file = Partition(contents, name, name, split, arrays, mains=mains)
        files.append(carry.without_carried(without_lists(proposal, file), choices.carry))
    for column in flatten(table.fields) if table else ():
        proposal.keeps(column)  # so that --skip may name it
    are_tables = propose_tables(proposal, files, format.name) or propose_frames(proposal, files)
    if not are_tables:
        _propose_arrays(proposal, files)
    if is_grouped := choices.group_by or (are_tables and choices.ragged):
        group_by.group_rows(proposal, choices)
    if choices.steps:
        number_steps(proposal)
    if choices.tile:
        tiles.carry_coordinates(proposal)
    if not is_grouped:
        carry.carry(proposal)
    if table:
        add_columns(proposal, table)
    mark_images(proposal)
    number_classes(proposal)
    gaps = list(dict.fromkeys(proposal.gaps))
    proposal.notices += [*survey.notices, *passed_over, *notices, *gaps[:_MOST_GAPS]]
    if more := gaps[_MOST_GAPS:]:
        proposal.notices.append(f"{len(more):,} more arrays hold fill values in the same way.")
    for kind, count in proposal.unpaired.items():
        proposal.notices.append(
            f"Left out {count:,} rows of '{kind}', whose id another file lacks."
        )
    unmarked = [name for name, split in marked.items() if split is None]
    if 0 < len(unmarked) < len(marked) and not choices.split_from:
        proposal.notices.append(f"No split is named in {names.listed(unmarked)}: taken as train.")
    return proposal


def _propose_arrays(proposal: Proposal, files: Sequence[Partition]) -> None:
    proposal.check_patterns_matched()
    choices, partitions = proposal.choices, []
    by_name = choices.names_mark_splits and names_mark_splits(
        a for file in files for a in file.arrays
    )
    for file in files:
        _check_usable(file)
        partitions += by_split(file) if by_name else [file]
    largest = max(partitions, key=lambda partition: total_bytes(partition.arrays))
    if pyramids.holds_images(largest, choices):
        pyramids.propose_images(proposal, partitions)
    elif choices.per == "file" or is_one_record(largest, choices):
        _propose_files(proposal, partitions)
    elif (grouping := choose_grouping(largest, choices)) is None:
        is_whole = is_one_volume(largest.arrays, choices)
        (_propose_files if is_whole else propose_rows)(proposal, partitions)
    else:
        held = [(partition, records_in(partition, grouping, choices)) for partition in partitions]
        # The rows of a group are its steps, but a numbered array is a shard of sequences.
        if choices.stack and not (choices.steps and grouping.noun == "group"):
            propose_rows(proposal, [p for pair in held for p in stacked(*pair)], grouping.noun)
        else:
            propose_records(proposal, held, grouping.noun)
            lengths = {array.shape[:1] for array in held[0][1][0].arrays}
            is_chosen = choices.per or choices.groups or choices.steps
            if not is_chosen and len(lengths) == 1 and lengths != {()}:
                proposal.notices.append("If the rows in the groups are the examples, add --stack.")


def _propose_files(proposal: Proposal, partitions: Sequence[Partition]) -> None:
    propose_records(proposal, [(p, [Record(p.file, p.arrays, ())]) for p in partitions], "file")


def _check_usable(file: Partition) -> None:
    contents = file.contents
    if file.arrays:
        return
    if contents.arrays or contents.frames:
        raise SourceError(contents.path, "no array is left in it", "Check --arrays and --skip.")
    if not contents.skipped:
        raise SourceError(contents.path, "it holds no arrays", "Point at another file.")
    skipped = ((joined(path), why) for path, why in contents.skipped.items())
    remedy = "Save the values as numbers of up to 64 bits, or as text."
    raise nothing_usable(contents.path, skipped, remedy)
