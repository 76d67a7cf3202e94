"""Where a series is broken, so that no window spans the break."""

from collections.abc import Mapping

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.order.windows import Mark, Windows
from scitfds.loading.splits import clocks, episodes, stored_series
from scitfds.loading.splits.examples import Examples
from scitfds.loading.splits.series import Series
from scitfds.storage.described import Dataset
from scitfds.storage.slices import SplitSpec

_SIGNS: dict[Mark, str] = {
    "id": "changes",
    "counter": "starts again",
    "start": "flags the start of an episode",
    "end": "says that an episode has ended",
}
_ONE_SERIES = "within=False if the rows are one series after all"


def run_starts(
    stored: Dataset, split: SplitSpec, examples: Examples, windows: Windows
) -> np.ndarray:
    """The first row of each run of rows that follow one another."""
    series = stored_series.of(stored, split, examples, windows)
    listed = stored_series.listed_episodes(stored, series)
    given = [name for name in windows.marks if name in listed]
    if windows.within is None:
        stored_series.refuse_trajectories(stored, series, is_marked=bool(listed))
    starts = [stored_series.listed_breaks(stored, split, series, listed[n]) for n in given]
    marks = {name: mark for name, mark in windows.marks.items() if name not in given}
    found = starts_in(_broken(series, *starts), windows, marks)
    for name in listed if windows.within is None else ():
        breaks = stored_series.listed_breaks(stored, split, series, listed[name])
        if len(inside := np.setdiff1d(breaks, np.union1d(found, series.files))):
            raise _not_one_series(series, f"its array '{name}' begins an episode", inside, name)
        found = np.union1d(found, breaks)
    return found


def starts_in(series: Series, windows: Windows, marks: Mapping[str, Mark | None]) -> np.ndarray:
    """`marks` are the features that the user has named as `within`."""
    suspects = episodes.candidates(series) if windows.within is None else {}
    looks_for_clock = windows.time is None and not _recorded_clock(series) and windows.finds_clock
    named = [series.scalar(name, "within").name for name in marks]
    series.load([*named, *suspects, *(clocks.candidates(series) if looks_for_clock else ())])
    given = {name: episodes.breaks_by(series, name, mark) for name, mark in marks.items()}
    series = _broken(series, *(breaks for _, breaks in given.values()))
    if given and all(mark in ("start", "end") for mark, _ in given.values()):
        # An episode may end in several ways, each with flags of its own.
        others = episodes.candidates(series).items()
        suspects = {name: mark for name, mark in others if mark == "end" and name not in given}
    reading = clocks.own_reading(series) if looks_for_clock else _named_reading(series, windows)
    starts = series.files if reading is None else np.union1d(series.firm, reading.gaps)
    known, inside = np.union1d(starts, series.files), {}
    for name, mark, breaks in episodes.shown(series, suspects):
        if len(rows := np.setdiff1d(breaks, known)):
            inside[name] = mark, rows
        elif mark != "counter" and not episodes.is_other_id(name):  # which may be the file's own
            starts = np.union1d(starts, breaks)
    if inside:
        name, (mark, rows) = next(iter(inside.items()))
        flags = [*given, *(other for other in inside if inside[other][0] == "end")]
        way = flags if mark == "end" and len(flags) > 1 else name
        raise _not_one_series(series, f"'{name}' {_SIGNS[mark]}", rows, way)
    if reading and reading.fault:
        raise UsageError(reading.fault)
    return starts


def _recorded_clock(series: Series) -> tuple[str, float] | None:
    clock = series.metadata.get("time")
    if isinstance(clock, dict) and clock.get("feature") and clock.get("step"):
        return clock["feature"], clock["step"]
    return None


def _named_reading(series: Series, windows: Windows) -> clocks.ClockReading | None:
    if windows.time:
        return clocks.named_reading(series, windows.time, windows.step)
    recorded = _recorded_clock(series) if windows.time is None else None
    return clocks.named_reading(series, *recorded) if recorded else None


def _broken(series: Series, *breaks: np.ndarray) -> Series:
    series.firm, series.files = (
        np.unique(np.concatenate([known, *breaks])) for known in (series.firm, series.files)
    )
    return series


def _not_one_series(
    series: Series, sign: str, rows: np.ndarray, way: str | list[str]
) -> UsageError:
    return UsageError(
        f"The rows of {series.name} are not one series: {sign} at row {rows[0]:,}, and a window "
        f"would run across. Pass Windows(..., within={way!r}), or {_ONE_SERIES}."
    )
