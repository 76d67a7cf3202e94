"""Units of time and calendars, as the CF conventions spell them."""

import re
from typing import NamedTuple

SECOND = 10**9
_UNITS = {
    "weeks?": 7 * 86400 * SECOND,
    "days?|d": 86400 * SECOND,
    "hours?|hrs?|h": 3600 * SECOND,
    "minutes?|mins?": 60 * SECOND,
    "seconds?|secs?|s": SECOND,
    "millisec(ond)?s?|msecs?|ms": 10**6,
    "microsec(ond)?s?|us": 10**3,
    "nanosec(ond)?s?|ns": 1,
}
# As in UDUNITS, a time of day may lack its colons, and a zone comes only after one.
_SINCE = re.compile(
    r"(?P<unit>\w+) +since +(?P<year>-?\d{1,6})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"(?:(?:T| +)(?P<clock>\d\d?(?::\d\d?){0,2}|\d{4}|\d{6})(?:\.(?P<fraction>\d{0,9})0*)?)?"
    r"(?P<zone> *(?:Z|UTC|GMT)?(?: *(?P<sign>[-+])|(?(clock) +|(?!)))"
    r"(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?| *(?:Z|UTC|GMT))?",
    re.IGNORECASE,
)
_CALENDARS = {"": "standard", "gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}


class TimeUnits(NamedTuple):
    """Equal for two spellings of one thing. cftime's parser passes over zones such as -6:00."""

    unit: int  # in nanoseconds, like `time_of_day`
    date: tuple[int, int, int]
    time_of_day: int  # in UTC, so it may lie outside the day
    names_zone: bool

    @classmethod
    def parse(cls, text: str) -> "TimeUnits":
        if not (found := _SINCE.fullmatch(text.strip())):
            raise ValueError("that is not the CF form of an origin")
        lengths = [n for words, n in _UNITS.items() if re.fullmatch(words, found["unit"].lower())]
        if not lengths:
            raise ValueError("its unit has no fixed length")
        clock = [*map(int, re.findall(r"\d\d?", found["clock"] or ""))]
        hour, minute, second = [*clock, 0, 0, 0][:3]
        if hour > 24 or minute > 59 or second > 60 or (found["fraction"] and len(clock) < 3):
            raise ValueError("its time of day is none")
        zone = int(found["hours"] or 0) * 60 + int(found["minutes"] or 0)
        seconds = (hour * 60 + minute + (zone if found["sign"] == "-" else -zone)) * 60 + second
        date = int(found["year"]), int(found["month"]), int(found["day"])
        fraction = int((found["fraction"] or "").ljust(9, "0"))
        return cls(lengths[0], date, seconds * SECOND + fraction, bool(found["zone"]))


def calendar_name(text: str) -> str:
    """One name for each calendar."""
    name = text.strip().lower()
    return _CALENDARS.get(name, name)
