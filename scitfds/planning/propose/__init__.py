"""The second stage: what one example is, in files of tables, of frames or of arrays."""

from collections.abc import Sequence

from scitfds.errors import SourceError, UsageError
from scitfds.formats import registry
from scitfds.formats.contents import total_bytes
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.propose.groups import choose_grouping, is_one_record, records_in, stacked
from scitfds.planning.propose.proposal import Partition, Proposal, nothing_usable
from scitfds.planning.propose.records import propose_records
from scitfds.planning.propose.rows import propose_rows
from scitfds.planning.propose.splits import DEFAULT, by_split, names_mark_splits
from scitfds.planning.propose.tables import propose_frames, propose_tables
from scitfds.planning.read.arrays import Record
from scitfds.planning.split_names import split_of_file
from scitfds.planning.survey import Survey
from scitfds.support.nests import joined

_MOST_GAPS = 8


def propose(survey: Survey, choices: Choices) -> Proposal:
    """The one plausible reading that `choices` allow. Raises an `Ambiguity` if there are more."""
    format = survey.files.format
    for other in registry.FORMATS:
        given = choices.format_options.get(other.options.key) if other.options else None
        if given and other.name != format.name:
            flag = next(iter(given))
            raise UsageError(f"--{flag} is for {other.name} files, not {format.name}. Drop it.")
    proposal = Proposal(choices)
    every, notices = survey.unpacked if choices.unpack else (survey.contents, [])
    marked = {name: None if choices.no_splits else split_of_file(name) for name in survey.contents}
    files = [
        Partition(contents, name, name, marked[name] or DEFAULT, proposal.choose_arrays(contents))
        for name, contents in every.items()
    ]
    if not (propose_tables(proposal, files, format.name) or propose_frames(proposal, files)):
        _propose_arrays(proposal, files)
    gaps = list(dict.fromkeys(proposal.gaps))
    proposal.notices += [*survey.notices, *notices, *gaps[:_MOST_GAPS]]
    if more := gaps[_MOST_GAPS:]:
        proposal.notices.append(f"{len(more):,} more arrays hold fill values in the same way.")
    unmarked = [name for name, split in marked.items() if split is None]
    if 0 < len(unmarked) < len(marked):
        proposal.notices.append(f"No split is named in {names.listed(unmarked)}: taken as train.")
    return proposal


def _propose_arrays(proposal: Proposal, files: Sequence[Partition]) -> None:
    proposal.check_patterns_matched()
    choices, partitions = proposal.choices, []
    by_name = not choices.no_splits and names_mark_splits(a for file in files for a in file.arrays)
    for file in files:
        _check_usable(file)
        partitions += by_split(file) if by_name else [file]
    largest = max(partitions, key=lambda partition: total_bytes(partition.arrays))
    if choices.per == "file" or is_one_record(largest, choices):
        propose_records(proposal, [(p, [Record(p.file, p.arrays, ())]) for p in partitions], "file")
    elif (grouping := choose_grouping(largest, choices)) is None:
        propose_rows(proposal, partitions)
    else:
        held = [(partition, records_in(partition, grouping, choices)) for partition in partitions]
        if choices.stack:
            propose_rows(proposal, [p for pair in held for p in stacked(*pair)], grouping.noun)
        else:
            propose_records(proposal, held, grouping.noun)
            lengths = {array.shape[:1] for array in held[0][1][0].arrays}
            if not (choices.per or choices.groups) and len(lengths) == 1 and lengths != {()}:
                proposal.notices.append("If the rows in the groups are the examples, add --stack.")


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
