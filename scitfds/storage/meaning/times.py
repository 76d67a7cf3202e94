"""Between the numbers that a feature of times holds and the dates that they stand for."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from scitfds.storage.meaning.description import BY_SOURCE, ROOT, section
from scitfds.support.cf_time import SECOND, TimeUnits, calendar_name
from scitfds.support.types import NOT_A_TIME, Json

DAY = 86400 * SECOND
# As the units of a datetime64 column are written, where m is a minute and M a month.
_OF_NUMPY = re.compile(r"(?:(\d+) )?([YMWDhms]|[mun]s) since 1970-01-01( UTC)?")
_NUMPY_WORDS = {"Y": "years", "M": "months", "W": "weeks", "m": "minutes"}
_IN_MONTHS = re.compile(r"(month|year)s?( +since .*)", re.IGNORECASE)
_TICKS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_GREGORIAN_START = np.datetime64("1582-10-15")
_LONGEST_MONTH = 31 * DAY


class Moment(NamedTuple):
    """A date of any calendar."""

    date: tuple[int, int, int]
    time_of_day: int = 0  # in nanoseconds and in UTC, so it may lie outside the day

    def since_1970(self, calendar: str) -> int:
        """In nanoseconds. Raises ValueError if the calendar has no such day."""
        import cftime

        start = cftime.datetime(1970, 1, 1, calendar=calendar)
        if not (self.date[0] or start.has_year_zero):
            raise ValueError(f"the {calendar} calendar has no year 0")
        days = (cftime.datetime(*self.date, calendar=calendar) - start).days
        return days * DAY + self.time_of_day

    def in_months(self) -> Fraction:
        """It keeps the order of days, though not their distance."""
        year, month, day = self.date
        return 12 * year + month - 1 + Fraction((day - 1) * DAY + self.time_of_day, _LONGEST_MONTH)


@dataclasses.dataclass(frozen=True)
class TimeScale:
    """One count is `unit` nanoseconds or, if that is 0, so many calendar `months`."""

    origin: Moment
    calendar: str
    unit: int = 0
    months: int = 0

    @classmethod
    def parse(cls, units: str, calendar: str = "") -> "TimeScale":
        """Raises ValueError for units that are not those of a time."""
        units, count = units.strip(), 1
        if found := _OF_NUMPY.fullmatch(units):
            units = f"{_NUMPY_WORDS.get(found[2], found[2])} since 1970-01-01"
            count, calendar = int(found[1] or 1), calendar or "proleptic_gregorian"
        if found := _IN_MONTHS.fullmatch(units):
            start = TimeUnits.parse(f"days{found[2]}")
            months = count * (12 if found[1].lower() == "year" else 1)
            return cls(Moment(start.date, start.time_of_day), calendar_name(calendar), 0, months)
        start = TimeUnits.parse(units)
        origin = Moment(start.date, start.time_of_day)
        return cls(origin, calendar_name(calendar), count * start.unit)

    def count_at(self, moment: Moment) -> Fraction:
        since = moment.since_1970(self.calendar)
        if self.months:
            return (moment.in_months() - self.origin.in_months()) / self.months
        return Fraction(since - self.origin.since_1970(self.calendar), self.unit)

    def dates(self, counts: np.ndarray) -> np.ndarray:
        """`datetime64`, with NaT for a missing time, or cftime's objects in other calendars."""
        counts = np.asarray(counts)
        is_known = ~np.isnan(counts) if counts.dtype.kind == "f" else counts != NOT_A_TIME
        ticks, name = self._since_1970(counts[is_known])
        found = np.full(counts.shape, NOT_A_TIME).view(f"M8[{name}]")
        found[is_known] = ticks.view(found.dtype)
        is_julian = self.calendar == "standard" and np.any(found.astype("M8[D]") < _GREGORIAN_START)
        if self.calendar in ("standard", "proleptic_gregorian") and not is_julian:
            return found
        import cftime

        objects, micros = np.full(counts.shape, None), found[is_known].astype("M8[us]").view("i8")
        objects[is_known] = cftime.num2date(micros, "microseconds since 1970-01-01", self.calendar)
        return objects

    def _since_1970(self, counts: np.ndarray) -> tuple[np.ndarray, str]:
        """As int64, in the coarsest of NumPy's units that keeps them. Floats keep microseconds."""
        if self.months:
            return np.array([*map(self._month_since_1970, counts.tolist())], np.int64), "s"
        origin, whole = self.origin.since_1970(self.calendar), np.floor(counts)
        is_whole = counts.dtype.kind != "f" or np.array_equal(whole, counts)
        name, tick = next(
            (name, tick)
            for name, tick in _TICKS.items()
            if not (self.unit % tick or origin % tick) and (is_whole or tick <= _TICKS["us"])
        )
        step, start = self.unit // tick, origin // tick
        if counts.size and float(np.abs(counts).max()) * step + abs(start) >= 2**63:
            raise ValueError("a time is too far from 1970 to be a date")
        if is_whole:
            return counts.astype(np.int64) * step + start, name
        rest = np.rint((counts.astype(np.float64) - whole) * step).astype(np.int64)
        return whole.astype(np.int64) * step + rest + start, name

    def _month_since_1970(self, count: float) -> int:
        """In seconds."""
        months, rest = divmod(self.origin.in_months() + Fraction(count) * self.months, 1)
        year, month = divmod(months, 12)
        first, last = (
            Moment((year + n // 12, n % 12 + 1, 1)).since_1970(self.calendar)
            for n in (month, month + 1)
        )
        return min(first + int(rest * _LONGEST_MONTH), last - SECOND) // SECOND


def missing_dates(metadata: Mapping[str, Json]) -> np.ndarray:
    """Anemoi's stores keep a row of NaN for each, and list them in an attribute."""
    own = [some for some in section(metadata, BY_SOURCE).values() if isinstance(some, Mapping)]
    said = (section(section(some, "attributes"), ROOT) for some in (metadata, *own))
    lists = (some for one in said if isinstance(some := one.get("missing_dates"), list))
    with contextlib.suppress(ValueError):  # of an attribute that means something else
        return np.unique(np.array([str(date) for some in lists for date in some], "M8[s]"))
    return np.empty(0, "M8[s]")
