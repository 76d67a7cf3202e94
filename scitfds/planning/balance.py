"""Notices about a conversion's splits: a class that one lacks, a series that is cut."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.formats.attributes import text
from scitfds.formats.parts import Part
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.propose.proposal import SourceTable
from scitfds.planning.read.parts import Splits, count, read_part
from scitfds.planning.read.tables import narrowed
from scitfds.support import nests
from scitfds.support.nests import KeyPath, joined

# With more distinct values than this, a label is a quantity or an id.
_MOST_CLASSES = 1 << 15


def divided_series(
    sources: Sequence[SourceTable], splits: Splits, choices: Choices
) -> Iterator[str]:
    """Of the sequences or, without --steps, the tables that are runs of related rows."""
    if not (choices.steps or (len(sources) > 1 and (choices.keep_order or choices.stack))):
        return
    homes: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for split, parts in splits.items():
        for part in parts:
            label, starts = sources[part.detail.table].label, sources[part.detail.table].sequences
            if starts is None:
                homes[label][split] = None
                continue
            # Rows in order are cut only at the ends of a part.
            for run in np.searchsorted(
                starts, [part.start, (part.stop or 0) - 1], "right"
            ).tolist():
                homes[f"sequence {run - 1} of {label}"][split] = None
    if cut := [label for label, some in homes.items() if len(some) > 1]:
        key = "sequence" if choices.steps else "group" if choices.stack else "file"
        yield (
            f"--splits cuts through {names.listed(cut)}: the first has rows in "
            f"{' and '.join(homes[cut[0]])}. Related rows in two splits make a model look better "
            f"than it is. To keep them together, add --split_by {key}."
        )


def missing_classes(
    tables: Sequence[Table], splits: Splits, labels: Mapping[KeyPath, Sequence[str]]
) -> Iterator[str]:
    """Reads the labels, and as little else as the tables allow."""
    splits = {split: parts for split, parts in splits.items() if parts}
    for label, class_names in labels.items() if len(splits) > 1 else ():
        narrow = [narrowed(table, label) for table in tables]
        held = {split: _classes(narrow, parts, label) for split, parts in splits.items()}
        held = {split: some for split, some in held.items() if some}  # the others lack the label
        every = set().union(*held.values())
        total = sum(map(count, splits.values()))
        if len(every) > min(_MOST_CLASSES, total if class_names else total // 2):
            continue
        for split, some in held.items():
            if missing := [_name(value, class_names) for value in sorted(every - some)]:
                yield (
                    f"Split '{split}' lacks {len(missing):,} of the {len(every):,} classes of "
                    f"'{joined(label)}': {names.listed(missing)}."
                )


def _classes(tables: Sequence[Table], parts: Sequence[Part], label: KeyPath) -> set[int | str]:
    found = set[int | str]()
    for block in (block for part in parts for block in read_part(tables, part)):
        column = cast(np.ndarray, nests.flatten(block.columns)[label])
        values = set(np.ravel(column).tolist())
        found.update(value if isinstance(value, int) else text(value) for value in values)
        if len(found) > _MOST_CLASSES:
            break
    return found


def _name(value: int | str, class_names: Sequence[str]) -> str:
    is_named = isinstance(value, int) and 0 <= value < len(class_names)
    return class_names[int(value)] if is_named else str(value)
