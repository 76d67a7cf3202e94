"""Asks before --splits spreads the steps of a time series over the splits."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scitfds.errors import ScitfdsError
from scitfds.formats.parts import Part
from scitfds.planning.choices import Alternative, Ambiguity
from scitfds.planning.positions import Positions
from scitfds.planning.propose.carry import FILE
from scitfds.planning.propose.proposal import Proposal
from scitfds.planning.propose.splits import DEFAULT
from scitfds.planning.propose.steps import CLOCK, TIME
from scitfds.planning.read.parts import count, kept_rows
from scitfds.support.nests import KeyPath, flatten, joined

_DATE = re.compile(r"(.*[_-])?(date(_?time)?|day|month|year)s?", re.IGNORECASE)
_JUDGED_ROWS, _LEAST_ROWS, _SAMPLED_ROWS = 4096, 4, 1 << 16
# Of the intervals of a clock, at least so many are within a quarter of its step.
_LEAST_REGULAR = 0.6
# How far a split's share may be from what was asked, for the sake of a round date.
_SLACK = 0.25


def check_not_along_time(proposal: Proposal, parts: Sequence[Part]) -> None:
    """Events that each have a time, at no regular step, are independent examples."""
    is_axis = bool(TIME.fullmatch(proposal.along) or _DATE.fullmatch(proposal.along))
    clock = next(_clocks(proposal, parts, is_axis), None)
    if len(proposal.choices.splits) < 2 or not (is_axis or clock):
        return
    ways = [*_by_ranges(proposal, parts, clock)] if clock else []
    if len(proposal.tables) > 1:
        key = joined(proposal.origins[0]) if proposal.choices.stack and proposal.origins else FILE
        ways.append(Alternative(f"each {key} whole in one split", {"split_by": key}))
    ways.append(Alternative("one run of rows for each split", {"keep_order": True}))
    ways.append(Alternative("spread all the same, as unrelated rows", {"independent": True}))
    cause = (
        f"its rows are steps along '{joined(clock) if clock else proposal.along}', and --splits "
    )
    cause += (
        "would put neighbouring steps into different splits, so a model is tested on what it saw"
    )
    raise Ambiguity(proposal.tables[0].table.path, cause, ways)


def _clocks(proposal: Proposal, parts: Sequence[Part], is_axis: bool) -> Iterator[KeyPath]:
    first = proposal.tables[0]
    for name in flatten(first.table.fields):
        is_called_one = CLOCK.fullmatch(name[-1]) or _DATE.fullmatch(name[-1])
        if is_called_one or " since " in str(first.metadata.get("units", {}).get(joined(name))):
            with contextlib.suppress(ScitfdsError):  # it holds something else
                if (is_axis and name[-1] == proposal.along) or _ticks(proposal, parts, name):
                    yield name


def _ticks(proposal: Proposal, parts: Sequence[Part], name: KeyPath) -> bool:
    seen = np.empty(0)
    for part in parts:
        if len(seen) < _JUDGED_ROWS:
            stop = min(part.stop or 0, part.start + _JUDGED_ROWS)
            column = Positions(proposal.tables[part.detail.table], name)
            seen = np.append(seen, column.known(part.start, stop))
    if len(seen) < _LEAST_ROWS:
        return False
    step = np.median(intervals := np.diff(seen))
    return bool(np.mean(np.abs(intervals - step) < abs(step) / 4) >= _LEAST_REGULAR)


def _by_ranges(proposal: Proposal, parts: Sequence[Part], clock: KeyPath) -> Iterator[Alternative]:
    """With the roundest dates that give about the shares."""
    if DEFAULT not in (given := proposal.choices.splits):
        return
    shares, stride = {DEFAULT: given[DEFAULT], **given}, -(-count(parts) // _SAMPLED_ROWS)
    with contextlib.suppress(ScitfdsError):
        columns = [Positions(source, clock) for source in proposal.tables]
        if len({column.scale for column in columns}) > 1:  # under --allow_mixed
            return
        each = (columns[p.detail.table].read(p)[kept_rows(p)][::stride].copy() for p in parts)
        words = _starts(columns[0], np.sort(np.concatenate([*each])), shares)
        pairs = [f"{name}={word}" for name, word in zip([*shares][1:], words, strict=True)]
        changes = {"splits": None, "split_at": [joined(clock), *pairs]}
        yield Alternative("train first, and each other split later in time", changes)


def _starts(column: Positions, values: np.ndarray, shares: Mapping[str, float]) -> list[str]:
    reached = [*itertools.accumulate(shares.values())][:-1]
    exact = [column.spelled(values[min(round(s * len(values)), len(values) - 1)]) for s in reached]
    for length in map(len, ("2020", "2020-06", "2020-06-01")) if column.scale else ():
        words = [word[:length] for word in exact]
        after = [column.reached(values, column.of_word(word)).mean() for word in words]
        if np.allclose(-np.diff([1, *after, 0]), [*shares.values()], rtol=_SLACK):
            return words
    return exact
