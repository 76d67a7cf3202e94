"""--split_at: gives each row the split whose range holds its value of a feature."""

import itertools
from collections.abc import Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.formats.attributes import text
from scitfds.formats.parts import Part
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.keys import every_field, find_feature
from scitfds.planning.positions import Positions
from scitfds.planning.propose.proposal import Proposal
from scitfds.planning.propose.splits import DEFAULT
from scitfds.planning.read.parts import Splits, count, divided, kept_rows
from scitfds.planning.split_names import UNASSIGNED
from scitfds.planning.survey import Survey
from scitfds.support.nests import flatten, joined


def comparable(survey: Survey, choices: Choices) -> Survey:
    """Ranges of time run across files, so those that count from different origins get one."""
    if not choices.split_at or choices.unpack or choices.allow_mixed:
        return survey
    said = (
        text(contents.attribute(array.path, "units"))
        for contents in survey.contents.values()
        for array in contents.arrays
        if array.path[-1].lower() == choices.split_at[0].rpartition("/")[2].lower()
    )
    return survey.retimed() if len({u for u in said if " since " in u}) > 1 else survey


def by_ranges(proposal: Proposal, parts: Sequence[Part]) -> Splits:
    """A row's own value decides, so other rows and files change nothing."""
    choices, features = proposal.choices, every_field(proposal.tables)
    if not (feature := find_feature(features, choices.split_at[0])):
        raise UsageError(
            f"--split_at '{choices.split_at[0]}' does not name one feature. Choose from "
            f"{names.listed(sorted(features, key=lambda name: len(features[name].shape)))}."
        )
    # A split that is not divided may lack the feature.
    held = (n for n, one in enumerate(proposal.tables) if feature in flatten(one.table.fields))
    needed = dict.fromkeys([next(held), *(part.detail.table for part in parts)])
    columns = {place: Positions(proposal.tables[place], feature) for place in needed}
    starts = {
        n: [one.of_word(word) for _, word in choices.boundaries] for n, one in columns.items()
    }
    pairs = itertools.pairwise(zip(next(iter(starts.values())), choices.split_at[1:], strict=True))
    for (start, word), (next_start, next_word) in pairs:
        if next_start <= start:
            raise UsageError(
                f"--split_at has {next_word} after {word}, but each split must start later than "
                "the one before it. Put them in order."
            )
    first = UNASSIGNED if choices.new_splits[0] == DEFAULT else DEFAULT
    splits = [*dict.fromkeys([first, *choices.new_splits])]
    places = np.array([splits.index(name) for name in (first, *choices.new_splits)])
    ends: list[tuple[Positions, np.ndarray]] = []

    def assign(part: Part) -> np.ndarray:
        column, own = columns[part.detail.table], starts[part.detail.table]
        values = column.read(part)
        if (kept := values[kept_rows(part)]).size:
            ends.append((column, kept[[kept.argmin(), kept.argmax()]]))
        return places[np.sum([column.reached(values, start) for start in own], axis=0)]

    found = {
        k: some for k, some in divided(parts, assign, splits).items() if some or k != UNASSIGNED
    }
    if ends and not proposal.earlier and (empty := [k for k, some in found.items() if not some]):
        raise UsageError(
            f"--split_at leaves {names.listed(empty)} empty: '{joined(feature)}' {_extent(ends)}. "
            "Each split runs from its own start to the next, and train has what comes before."
        )
    if before := count(found.get(UNASSIGNED, [])):
        proposal.notices.append(f"{before:,} examples come before train, so are in '{UNASSIGNED}'.")
    return found


def _extent(ends: Sequence[tuple[Positions, np.ndarray]]) -> str:
    def order(end: tuple[Positions, np.generic]) -> float:
        scale, value = end[0].scale, float(end[1])  # the tables may count from different origins
        if not (scale and scale.unit):
            return value
        return value * scale.unit + scale.origin.since_1970(scale.calendar)

    every = sorted(((column, value) for column, some in ends for value in some), key=order)
    low, high = (column.spelled(value) for column, value in (every[0], every[-1]))
    return f"runs from {low} to {high}"
