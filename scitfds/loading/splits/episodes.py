"""Where the rows themselves say that another episode begins: by an id, a counter or flags."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.order.windows import Mark
from scitfds.loading.splits.series import Series, breaks_where
from scitfds.support.episode_names import END_FLAG, EPISODE, START_FLAG, words_of

_OWNER = "(session|shot|track|clip|video|station|site|sensor|subject|patient|member|realization)"
_NUMBER = "(_?(index|idx|ids?|number|num|no|nr|name|key|uuid))?"
_NAMES: dict[Mark, re.Pattern[str]] = {
    "id": re.compile(rf"({EPISODE}|{_OWNER}){_NUMBER}|episodes"),
    "counter": re.compile(
        rf"(.*_)?((time_?)?step|frame|tick|t|elapsed)s?({_NUMBER}|_count(er)?)|.*_in_{EPISODE}"
    ),
    "start": START_FLAG,
    "end": END_FLAG,
}
# An id of something else marks episodes only if none of its values comes back.
_OTHER_ID = re.compile(
    r"(.*_)?(uu)?id|(recording|experiment|flight|trip|game|scene|unit|device|user|ticker|symbol)"
    + _NUMBER
)
_CYCLE_OR_CLASS = re.compile(
    r"(^|_)(second|minute|hour|hr|day|weekday|week|month|quarter|season|year|doy|dow"
    r"|label|class|category|target|activity|state|status|phase|mode|type|kind)s?($|_)|^y$"
)
# The last numbers of cycles whose length varies: days of a month or a year, weeks of a year.
_CALENDAR_PEAKS = ({27, 28, 29, 30, 31}, {364, 365, 366}, {51, 52, 53})
# Lengths of cycles that are no episodes: classes in turn, parts of a day, a register that wraps.
_CYCLES = {*range(13), 24, 48, 60, 96, 144, 288, 360, 365, 1440, 3600, 86400, 1 << 8, 1 << 16}
# Any column may be a counter. Only one that counts in the first rows is read whole.
_HEAD_ROWS, _HEAD_BYTES = 64, 16 << 20


def candidates(series: Series) -> dict[str, Mark]:
    """What each feature would be, if it turns out to mark episodes."""
    scalars = {k: v for k, v in series.scalars.items() if k not in series.settled}
    found = {name: mark for name in scalars if (mark := _by_name(name))}
    others = [
        feature
        for name, feature in scalars.items()
        if feature.dtype.kind in "iu"
        and (name not in found or is_other_id(name))
        and not (feature.num_classes or _CYCLE_OR_CLASS.search(words_of(name)))
    ]
    rows = min(_HEAD_ROWS, max(4, _HEAD_BYTES // max(1, series.examples.stored_bytes)))
    head = series.read(others, range(min(rows, len(series.examples)))) if others else {}
    return found | {name: "counter" for name, values in head.items() if _counts_by_one(values)}


def shown(series: Series, marks: Mapping[str, Mark]) -> Iterator[tuple[str, Mark, np.ndarray]]:
    """Those of `marks` whose values bear their name out, ids first, with their breaks."""
    for name in sorted(marks, key=lambda name: [*_NAMES].index(marks[name])):
        mark, values = marks[name], series.column(name)
        if mark in ("id", "counter") and (_is_id if mark == "id" else _is_counter)(name, values):
            yield name, mark, _breaks(values, mark)
        elif mark in ("start", "end") and _are_flags(values):
            # Some sources flag the last few steps of an episode.
            edges = np.diff(values.astype(np.int8))
            yield name, mark, breaks_where(edges > 0 if mark == "start" else edges < 0)


def breaks_by(series: Series, name: str, mark: Mark | None) -> tuple[Mark, np.ndarray]:
    """For a feature that the user has named."""
    values = series.column(series.scalar(name, "within").name)
    mark = mark or _mark_of(series, name, values)
    if values.dtype.hasobject and mark != "id":
        raise UsageError(f"'{name}' is text, so Windows can take it only as an 'id'.")
    return mark, _breaks(values, mark)


def _by_name(name: str) -> Mark | None:
    words = words_of(name)
    other: Mark | None = "id" if is_other_id(name) else None
    return next((mark for mark, names in _NAMES.items() if names.fullmatch(words)), other)


def is_other_id(name: str) -> bool:
    words = words_of(name)
    is_known = any(names.fullmatch(words) for names in _NAMES.values())
    return bool(_OTHER_ID.fullmatch(words) and not (is_known or _CYCLE_OR_CLASS.search(words)))


def _breaks(values: np.ndarray, mark: Mark) -> np.ndarray:
    before, after = values[:-1], values[1:]
    if mark in ("start", "end"):
        return breaks_where((after if mark == "start" else before) != 0)
    return breaks_where(after != before if mark == "id" else ~(after > before))


def _mark_of(series: Series, name: str, values: np.ndarray) -> Mark:
    named = None if is_other_id(name) else _by_name(name)
    if values.dtype.hasobject or named == "id":
        return "id"
    if not _are_flags(values):
        return "counter" if _mostly_rises(values) else "id"
    if named:
        return named
    flags = values.astype(bool)
    is_sparse = np.count_nonzero(flags[1:] & flags[:-1]) * 2 < np.count_nonzero(flags)
    if not is_sparse:
        return "id"
    if series.is_whole and flags[0] != flags[-1]:
        return "start" if flags[0] else "end"
    raise UsageError(
        f"Nothing says whether '{name}' flags the first row of each episode or the last. Pass "
        f"Windows(..., within={{{name!r}: 'start'}}), or 'end'."
    )


def _are_flags(values: np.ndarray) -> bool:
    return not values.dtype.hasobject and bool(((values == 0) | (values == 1)).all())


def _mostly_rises(values: np.ndarray) -> bool:
    return bool(2 * np.count_nonzero(values[1:] > values[:-1]) >= len(values) - 1)


def _is_id(name: str, values: np.ndarray) -> bool:
    """Its rows lie together or take turns, unlike those of a serial number or a measurement."""
    if values.dtype.kind == "f" and (np.nan_to_num(values) % 1).any():
        return False
    firsts = values[np.append(0, _breaks(values, "id"))]
    if 2 * len(firsts) <= len(values):
        return not is_other_id(name) or len(np.unique(firsts)) == len(firsts)
    turn = len(np.unique(values))
    return 2 * turn <= len(values) and bool(np.mean(values[turn:] == values[:-turn]) > 0.8)


def _counts_by_one(values: np.ndarray) -> bool:
    """And starts again, if at all, at 0 or 1."""
    after = values[1:][values[1:] != values[:-1] + 1]
    return 4 * len(after) < len(values) and {*after.tolist()} in (set(), {0}, {1})


def _is_counter(name: str, values: np.ndarray) -> bool:
    if values.dtype.kind not in "iuf" or len(values) < 2:
        return False
    if _by_name(name) == "counter":
        steps = np.diff(values.astype(np.float64))
        usual = np.median(steps)
        sinks = ((steps[1:] < 0) & (steps[:-1] < 0)).any()  # as a temperature called T does
        return bool(usual > 0 and not sinks and np.mean(np.abs(steps - usual) < usual / 100) > 0.6)
    peaks = {*values[:-1][values[1:] < values[:-1]].tolist(), values.max()}
    if len(peaks) == 1 and not values.min():
        is_cyclic = int(values.max()) + 1 in _CYCLES
    else:
        is_cyclic = any(peaks <= known for known in _CALENDAR_PEAKS)
        is_cyclic |= len(peaks) == 1 and peaks <= _CYCLES
    return _counts_by_one(values) and not is_cyclic
