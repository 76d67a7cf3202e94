"""Which of the readings that work are worth showing, and in what order."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.propose.group_offers import is_called_a_sequence
from scitfds.planning.propose.metadata import SHORT, TOO_LARGE, entries
from scitfds.planning.propose.transitions import is_an_action, is_notice
from scitfds.planning.survey import Survey
from scitfds.support.nests import joined

# Of a last year that is worth testing on.
_TEST_SHARES = (0.02, 0.4)


class Answer(NamedTuple):
    """Choices that work, and how they were reached."""

    meanings: tuple[str, ...]
    choices: Choices
    conversion: Conversion


def ranked(survey: Survey, answers: Sequence[Answer]) -> list[Answer]:
    """A question lists its alternatives by plausibility, but knows nothing of what they keep.

    A reading that drops most of the data goes last. It is left out if another keeps most, and
    all that it does. A whole file keeps everything, so it replaces nothing. Values of different
    meanings are mixed only where nothing else works.
    """
    outcomes = [(one.choices, one.conversion.example) for one in answers]
    answers = [
        one for one in answers if not (_stacks_nothing(one, outcomes) or _skips_no_tile(one))
    ]
    answers = [one for one in answers if not one.choices.allow_mixed] or answers
    if len(answers) < 2:
        return answers
    sizes, dropped = _sizes(survey), [_dropped(one.conversion) for one in answers]
    by_all = set.intersection(*dropped)
    at_stake = sizes.total() - sum(sizes[name] for name in by_all)
    is_partial = [2 * sum(sizes[name] for name in some - by_all) > at_stake for some in dropped]
    each = list(zip(answers, dropped, is_partial, strict=True))
    keepers = [some for one, some, partial in each if not (partial or _is_whole(one.choices))]
    shown = [
        (one, partial)
        for one, some, partial in each
        if not (partial and any(kept <= some for kept in keepers))
    ]
    last_resort = [shown.pop()[0]] if _is_whole(shown[-1][0].choices) else []
    return [*(one for one, _ in sorted(shown, key=lambda pair: pair[1])), *last_resort]


def is_likelier(offer: Answer, plain: Answer) -> bool:
    """Whether an offer is what more users want than the reading that it was made for."""
    choices, found, before = offer.choices, offer.conversion, plain.conversion
    count, plain_count = (sum(one.counts.values()) for one in (found, before))
    if choices.tile and not plain.choices.tile:
        return plain_count == 1
    if choices.split_at and not plain.choices.split_at:
        return _TEST_SHARES[0] <= found.counts["test"] / count <= _TEST_SHARES[1]
    if choices.keep_order and not plain.choices.keep_order:
        return True
    if plain.choices.steps or not choices.steps or found.num_sequences < 2:
        return False
    actions = [name for name in found.fields.keys() & before.fields if is_an_action(name)]
    if count == plain_count:  # the same rows, which now know their episode
        is_telling = actions or (choices.ragged and any(f.shape for f in found.fields.values()))
        return bool(is_telling) and all(map(is_called_a_sequence, choices.group_by))
    # A vector of one length is more likely one action than a sequence of them.
    shapes = ((before.fields[name].shape, found.fields[name].shape) for name in actions)
    has_next = _has_next(offer)
    return any(len(new) < len(old) and (new or has_next or not old[0]) for old, new in shapes)


def transitions_first(answers: Sequence[Answer]) -> list[Answer]:
    """One state more than actions in each of several sequences explains why lengths differ."""
    return sorted(answers, key=lambda one: not _has_next(one))


def _has_next(one: Answer) -> bool:
    found, choices = one.conversion, one.choices
    # Not the nine numbers of a state beside the eight of an action.
    is_telling = choices.per or choices.ragged or any(f.shape for f in found.fields.values())
    return bool(is_telling) and found.num_sequences > 1 and any(map(is_notice, found.notices))


def _stacks_nothing(one: Answer, outcomes: Sequence[tuple[Choices, str]]) -> bool:
    unstacked = dataclasses.replace(one.choices, stack=False)
    return one.choices.stack and (unstacked, one.conversion.example) in outcomes


def _skips_no_tile(one: Answer) -> bool:
    found = one.conversion
    return one.choices.skip_missing and sum(map(len, found.grids)) == sum(found.counts.values())


def _is_whole(choices: Choices) -> bool:
    return choices.per == "file" and not choices.steps


def _dropped(found: Conversion) -> set[str]:
    """The arrays that are in no example."""
    too_large = (name for name, why in found.skipped.items() if TOO_LARGE in why)
    short = (name for name, _ in entries(found.metadata, "arrays"))
    return {*map(_unmarked, {*found.left_out, *too_large, *short})}


def _sizes(survey: Survey) -> collections.Counter[str]:
    by_path = collections.Counter[str]()
    for contents in survey.contents.values():
        # A short list of names describes the data, and its size is only a guess.
        for array in (a for a in contents.arrays if not a.is_text or a.size > SHORT):
            by_path[joined(array.path)] += array.nbytes
    sizes = collections.Counter[str]()
    for path, size in by_path.items():
        sizes[_unmarked(path)] += size
    return sizes


def _unmarked(name: str) -> str:
    return joined(names.without_marker(tuple(name.split("/")))[1])
