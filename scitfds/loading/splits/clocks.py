"""Which feature is a series' clock, and where that shows a gap."""

import contextlib
import re
import warnings
from typing import NamedTuple

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.splits.series import Series, breaks_where
from scitfds.storage.meaning.times import missing_dates
from scitfds.support.cf_time import SECOND, TimeUnits
from scitfds.support.episode_names import words_of
from scitfds.support.types import NOT_A_TIME

TIME = re.compile(
    r"(valid_|event_|sim_)?(times?|time_?stamps?|date(_?time)?s?)"
    r"(_(coord(inate)?s?|index|idx|number|[mun]?s))?"
)
# These may as well be a duration or a temperature, so they are followed only if they are regular.
_MAYBE_TIME = re.compile(
    r"(.*_)?(time|timestamp|date|elapsed|unix|m?jd)(_.*)?"
    r"|(t|ts|epoch|sec(ond)?|minute|hour|day|year)s?(_[mun]?s)?"
)
_SINCE = re.compile(r"\w+ +since +-?\d|day as %Y%m%d", re.IGNORECASE)
_SCAN_ROWS = 1 << 20
# Of a regular clock's intervals, at least so many are within a quarter of its step. Months are.
_LEAST_REGULAR = 0.6
_MOST_SHORT = 0.02
_MOST_GAPS_IN_A_ROW = 16
_LEAST_WEEKENDS = 3
_DAY = 86400 * SECOND
_NO_CLOCK = "Windows(..., time=False) to take the rows as they come"
# How surely a feature is the time of its row.
HINTED, _NAMED, _DATED, _DECLARED = range(4)


class ClockReading(NamedTuple):
    """What a clock shows: its gaps, or the reason why it cannot be followed."""

    gaps: np.ndarray
    fault: str = ""


def candidates(series: Series) -> dict[str, int]:
    found = {}
    for name, feature in series.scalars.items():
        said, words = series.said(name), words_of(name)
        units = _units(series, name)
        is_dated = any(map(_SINCE.match, units))
        if feature.dtype.kind == "b" or feature.num_classes or "midnight" in " ".join(units):
            continue
        if said.get("axis") == "T" or said.get("standard_name") == "time":
            found[name] = _DECLARED
        elif is_dated:
            found[name] = _DECLARED if words == "time" else _DATED
        elif "@" in name or said.get("standard_name") is not None:
            continue
        elif TIME.fullmatch(words):
            found[name] = _NAMED
        elif _MAYBE_TIME.fullmatch(words):
            found[name] = HINTED
    return found


def own_reading(series: Series) -> ClockReading | None:
    """By the source's own time coordinate. None if it has none."""
    found = candidates(series)
    for sureness in (_DECLARED, _DATED, _NAMED, HINTED):
        names = [name for name in found if found[name] == sureness]
        readings = {n: one for n in names if (one := _as_a_clock(series, n, sureness))}
        # Beside a regular clock, one that is not is a coarser one, or the date of something else.
        readings = {n: one for n, one in readings.items() if not one.fault} or readings
        if len({one.gaps.tobytes() for one in readings.values()}) > 1:
            best = next(iter(readings))
            fault = (
                f"{series.name} has several clocks, which disagree on its gaps: "
                f"{', '.join(map(repr, readings))}. Name one, as in Windows(..., time={best!r}), "
                f"or pass {_NO_CLOCK}."
            )
            return ClockReading(series.files, fault)
        if readings:
            return next(iter(readings.values()))
    return None


def named_reading(series: Series, name: str, step: float | None) -> ClockReading:
    feature = series.scalar(name, "time")
    if step is None:
        if (intervals := _intervals(series, name)) is None:
            raise UsageError(f"'{name}' holds text that is no date. Name another as Windows' time.")
        return _judged(series, name, intervals)
    if feature.dtype.kind not in "iuf":
        raise UsageError(f"A step needs a clock of numbers, unlike '{name}'. Drop Windows' step.")
    gaps, size = [np.empty(0, np.int64)], len(series.examples)
    for first in range(0, size - 1, _SCAN_ROWS):  # such a clock may have a billion rows
        times = series.read([feature], range(first, min(first + _SCAN_ROWS + 1, size)))[name]
        gaps.append(first + breaks_where(~_is_one_step(np.diff(times), float(step))))
    return ClockReading(np.concatenate(gaps))


def _is_one_step(intervals: np.ndarray, step: float) -> np.ndarray:
    """Half a step of slack, for jitter, calendar months and rounding in a float clock."""
    return np.abs(intervals - step) < step / 2


def _units(series: Series, name: str) -> set[str]:
    """Several, if its sources differ."""
    each = (series.said(name, some) for some in (series.metadata, *series.by_source.values()))
    return {str(said["units"]) for said in each if "units" in said}


def _as_a_clock(series: Series, name: str, sureness: int) -> ClockReading | None:
    """None for what only looked like one: a constant, a duration, a temperature called t."""
    if (intervals := _intervals(series, name)) is None:
        return None
    inner = _judged_by(series, intervals)
    is_constant = not inner.any()
    if is_constant and (sureness < _DECLARED or len(series.firm) > 1 or not len(inner)):
        return None
    reading = _judged(series, name, intervals)
    if sureness == HINTED and reading.fault:
        return None
    if sureness == _NAMED and reading.fault:
        has_a_direction = max(np.mean(inner >= 0), np.mean(inner <= 0)) >= 0.95
        usual = np.median(inner)
        ticks = np.mean(np.abs(inner - usual) < usual / 100) >= _LEAST_REGULAR
        return reading if has_a_direction or ticks else None
    return reading


def _intervals(series: Series, name: str) -> np.ndarray | None:
    """From each row to the next; NaN beside a missing time. None for text that is no date."""
    times, units = series.column(name), str(series.said(name).get("units", ""))
    if times.dtype.hasobject:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that NumPy converts an offset to UTC
                # Not through fixed-length strings, on which NumPy 2.4 crashes if it has to warn.
                times = times.astype("M8[us]").view(np.int64)
        except ValueError:
            return None
        units = "us since 1970-01-01"
    is_missing = times == NOT_A_TIME if times.dtype == np.int64 else ~np.isfinite(times)
    is_missing |= np.isin(times, series.fills.get(name) or ())
    is_missing |= np.isin(times, _missing_dates(series, units))
    if not units or "%Y%m" in units:
        times, units = _counted(times, is_missing)
    # As integers, since a float would round nanoseconds.
    wide = times.astype(np.float64 if times.dtype.kind == "f" else np.int64)
    intervals = np.diff(np.where(is_missing, 0, wide)).astype(np.float64)
    intervals[is_missing[1:] | is_missing[:-1]] = np.nan
    with contextlib.suppress(ValueError):  # of units that have no days
        return _without_weekends(intervals, _DAY / TimeUnits.parse(units).unit)
    return intervals


def _without_weekends(intervals: np.ndarray, day: float) -> np.ndarray:
    """A daily clock that skips the same two days in every week counts business days."""
    days = np.rint(intervals / day)
    if not (days >= 1).all() or np.count_nonzero(days == 3) < _LEAST_WEEKENDS:
        return intervals
    dates = np.append(0, days.cumsum()).astype(np.int64)
    is_open = np.bincount(dates % 7, minlength=7) > 0
    if np.count_nonzero(is_open) != 5:
        return intervals
    return day * np.diff(dates // 7 * 5 + is_open.cumsum()[dates % 7])


def _missing_dates(series: Series, units: str) -> np.ndarray:
    unit = units.partition(" since 1970-01-01")[0]
    with contextlib.suppress(TypeError, ValueError):
        return missing_dates(series.metadata).astype(f"M8[{unit}]").view(np.int64)
    return np.empty(0, np.int64)


def _counted(times: np.ndarray, is_missing: np.ndarray) -> tuple[np.ndarray, str]:
    """Days or months and their units, for dates written as 20200131 or 202001. Others stay."""
    known = times[~is_missing]
    for scale in (100, 1):
        if len(known) and 150001 * scale <= int(known.min()) <= int(known.max()) <= 250000 * scale:
            months, days = np.divmod(np.where(is_missing, known[0], times), scale)
            year, month = np.divmod(months.astype(np.int64), 100)
            if (month >= 1).all() and (month <= 12).all() and (days < 32).all():
                count = (year - 1970) * 12 + month - 1
                first_day = count.astype("M8[M]").astype("M8[D]").view(np.int64)
                return (count, "") if scale == 1 else (days + first_day, "days since 1969-12-31")
    return times, ""


def _judged_by(series: Series, intervals: np.ndarray) -> np.ndarray:
    """The intervals within files or, if each file is one row, those between them."""
    for breaks in (series.files, series.firm):
        inner = np.delete(intervals, breaks[1:] - 1)
        if len(inner):
            break
    return inner[~np.isnan(inner)]


def _judged(series: Series, name: str, intervals: np.ndarray) -> ClockReading:
    inner, clock = _judged_by(series, intervals), f"The clock '{name}' of {series.name}"
    if len(_units(series, name)) > 1 and len(series.files) > len(series.firm):
        return ClockReading(
            series.files,
            f"{clock} has another origin or unit in some files, so it cannot say which follow one "
            "another. Convert with --unpack, or pass Windows(..., time=False) to break at each "
            "file.",
        )
    forward = inner[inner > 0]
    step = float(np.quantile(forward, 0.5, method="lower")) if len(forward) else 1.0
    is_gap = ~_is_one_step(intervals, step)
    with_step = f"Windows(..., time={name!r}, step={step:.15g}) to break wherever a step is another"
    if (inner == 0).any():
        cause = "repeats a time, as where the rows of several series alternate"
        ways = f"Sort the source by series and pass Windows(..., within=FEATURE); or {with_step}"
    elif (inner < 0).any() and len(forward):
        cause = "goes back, so the rows are not one series"
        ways = f"Pass Windows(..., within={name!r}) if a new one begins there; or {with_step}"
    elif (inner < 0).any():
        cause, ways = "runs backward", "Sort the source by time, and convert it again"
    elif len(inner) and _is_irregular(series, inner, step, intervals):
        cause, ways = "has no regular step", f"Pass {with_step}"
    else:
        return ClockReading(breaks_where(is_gap))
    return ClockReading(series.files, f"{clock} {cause}. {ways}; or pass {_NO_CLOCK}.")


def _is_irregular(series: Series, inner: np.ndarray, step: float, intervals: np.ndarray) -> bool:
    """Also where a part has a longer step, and so would give no window at all."""
    if np.mean(np.abs(inner - step) <= step / 4) < _LEAST_REGULAR:
        return True
    if np.mean(inner <= step / 2) > _MOST_SHORT:
        return True
    is_long = np.append(intervals >= 1.5 * step, False)
    is_long[series.files - 1] = False
    longest = np.diff(np.flatnonzero(~is_long), prepend=-1).max() - 1
    counts = np.diff(series.files, append=len(is_long)) - 1
    is_all_gaps = (np.add.reduceat(is_long, series.files, dtype=np.int64) == counts) & (counts > 2)
    return bool(longest >= _MOST_GAPS_IN_A_ROW or is_all_gaps.any())
