"""Examples in files of arrays: chooses between rows and whole records."""

import dataclasses
import functools
from collections.abc import Sequence

from scitfds.errors import SourceError
from scitfds.formats.contents import total_bytes
from scitfds.planning import names
from scitfds.planning.choices import (
    EACH_ARRAY,
    STACKED,
    WHOLE_FILE,
    Alternative,
    Ambiguity,
    Choices,
)
from scitfds.planning.propose import groups, metadata
from scitfds.planning.propose.groups import NumberedArrays, SiblingGroups
from scitfds.planning.propose.proposal import Partition, Proposal, nothing_usable
from scitfds.planning.propose.records import outside, propose_records
from scitfds.planning.propose.rows import main_signal, propose_rows
from scitfds.planning.propose.splits import by_split, names_mark_splits
from scitfds.planning.read.arrays import Record
from scitfds.support.nests import joined

Grouping = SiblingGroups | NumberedArrays


def propose_arrays(proposal: Proposal, files: Sequence[Partition]) -> None:
    proposal.check_patterns_matched()
    choices, partitions = proposal.choices, []
    by_name = not choices.no_splits and names_mark_splits(a for file in files for a in file.arrays)
    for file in files:
        _check_usable(file)
        partitions += by_split(file) if by_name else [file]
    largest = max(partitions, key=lambda partition: total_bytes(partition.arrays))
    if choices.per == "file" or _is_one_record(largest, choices):
        propose_records(proposal, [(p, [Record(p.file, p.arrays, ())]) for p in partitions], "file")
    elif (grouping := _grouping(largest, choices)) is None:
        propose_rows(proposal, partitions)
    else:
        held = [(partition, _records(partition, grouping, choices)) for partition in partitions]
        if choices.stack:
            propose_rows(proposal, [p for pair in held for p in _stacked(*pair)], grouping.noun)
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


def _is_one_record(partition: Partition, choices: Choices) -> bool:
    """True for a file of scalars, which has no rows and no groups to be the examples."""
    if any(array.ndim for array in partition.arrays) or choices.per_record or choices.groups:
        return False
    if choices.per or choices.row_options:
        cause = "it holds only scalars, so no rows"
        raise SourceError(partition.contents.path, cause, "Use --per file.")
    return groups.find_groups(partition.arrays, insist=False) is None


def _grouping(partition: Partition, choices: Choices) -> Grouping | None:
    """None for rows."""
    contents, arrays = partition.contents, partition.arrays
    if choices.groups:
        return SiblingGroups(choices.groups)
    if choices.per == "array":
        return groups.find_numbered(arrays, insist=True)
    if choices.per == "group":
        if siblings := groups.find_groups(arrays, insist=True):
            return siblings
        cause = "no set of sibling groups holds most of it"
        raise SourceError(contents.path, cause, "Name them with --groups 'parent/*'.")
    if not choices.stack and (choices.per or choices.row_options):
        return None
    if not choices.stack and contents.marks.is_model:
        raise Ambiguity(contents.path, "it holds the weights of a model", [WHOLE_FILE])
    # `input/0001` and `target/0001` are two series of numbered arrays, not two groups.
    both: Sequence[Grouping | None]
    both = groups.find_groups(arrays, False), groups.find_numbered(arrays, False)
    candidates = [(grouping, grouping.records(arrays)) for grouping in both if grouping]
    found, records = max(candidates, key=lambda pair: len(pair[1]), default=(None, []))
    # Entries with a signal each are examples; monitors or detectors beside one are not.
    if main_signal(contents, arrays) and not all(main_signal(contents, r.arrays) for r in records):
        found = None
    if choices.stack:
        # With neither, only files are stacked, as they always are.
        alike = len({array.schema for array in arrays if array.ndim}) == 1 < len(arrays)
        return found or groups.find_groups(arrays, True) or (NumberedArrays() if alike else None)
    if isinstance(found, NumberedArrays):
        labels = names.listed(array.path for record in records for array in record.arrays)
        columns = Alternative("each row, with the arrays as its columns", {"per": "row"})
        cause = f"{labels} may be shards, columns or examples"
        raise Ambiguity(contents.path, cause, [STACKED, columns, EACH_ARRAY])
    return found


def _records(partition: Partition, grouping: Grouping, choices: Choices) -> list[Record]:
    path, records = partition.contents.path, grouping.records(partition.arrays)
    if not records:
        remedy = "See `scitfds inspect` for its names."
        raise SourceError(path, f"no {grouping.wanted} in it", remedy)
    rest = outside(records, partition.arrays)
    large = metadata.too_large(rest, total_bytes(partition.arrays) - total_bytes(rest))
    if large and not (choices.per or choices.groups or choices.stack):
        cause = f"its groups are alike, but {names.listed(large)} outside them are large too"
        ways = [Alternative(f"each {per}", {"per": per}) for per in ("group", "row")]
        raise Ambiguity(path, cause, [*ways, WHOLE_FILE])
    return records


def _stacked(whole: Partition, records: Sequence[Record]) -> list[Partition]:
    shared = [*whole.shared, *outside(records, whole.arrays)]
    part = functools.partial(dataclasses.replace, whole, shared=shared)
    return [part(label=f"{whole.file}/{r.label}", arrays=r.arrays, record=r.label) for r in records]
