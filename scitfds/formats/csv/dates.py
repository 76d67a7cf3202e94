"""Strings to dates and times."""

import dataclasses
import enum
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scitfds.formats.csv.spellings import DATE_PATTERNS, MONTHS

_MONTH_NAMES = [name[:3] for name in MONTHS.split()]
_NANOSECOND_LIMIT = 2**63 // 10**9 - 1  # in seconds: the years 1678 to 2262
_CENTURY_PIVOT = 69  # as in POSIX


class Dates(enum.Flag):
    """What some of a column's cells are, when read in one order of day, month and year."""

    ZONED = enum.auto()
    UNZONED = enum.auto()
    FAR = enum.auto()  # beyond what nanoseconds in int64 reach
    FINE = enum.auto()  # finer than microseconds
    NEEDS_ORDER = enum.auto()
    SHORT_YEARS = enum.auto()


@dataclasses.dataclass
class Parsed:
    seconds: np.ndarray
    nanoseconds: np.ndarray
    valid: np.ndarray
    found: Dates

    def counts(self, unit: str) -> np.ndarray:
        per_second = {"ns": 10**9, "us": 10**6}[unit]
        return self.seconds * per_second + self.nanoseconds // (10**9 // per_second)

    def summary(self) -> Dates:
        far = (np.abs(self.seconds) > _NANOSECOND_LIMIT).any()
        found = self.found | Dates.FAR if far else self.found
        return found | Dates.FINE if (self.nanoseconds % 1000).any() else found


def parse(cells: pa.Array, order: str) -> Parsed:
    """`order` applies to the spellings that leave it open."""
    return parse_iso(cells) or parse_any(cells, order)


def parse_iso(cells: pa.Array) -> Parsed | None:
    """Equal to `parse_any`, or None unless all cells are ISO 8601 without a zone."""
    bounds = pc.min_max(cells).as_py()
    if not len(cells) or not "1700" <= bounds["min"] <= bounds["max"] <= "2200":
        return None
    try:
        counts = pc.cast(pc.cast(cells, pa.timestamp("ns")), pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if pc.equal(pc.binary_length(cells), len("2020-01-01 10")).true_count:
        return None
    return Parsed(counts // 10**9, counts % 10**9, np.ones(len(cells), bool), Dates.UNZONED)


def parse_any(cells: pa.Array, order: str) -> Parsed:
    zeros = np.zeros(len(cells), np.int64)
    result = Parsed(zeros, zeros.copy(), zeros.astype(bool), Dates(0))
    places = np.arange(len(cells))
    for pattern, orders in DATE_PATTERNS.items():
        groups = pc.extract_regex(cells, pattern)
        matched = groups.is_valid().to_numpy(zero_copy_only=False)
        if matched.any() and (order in orders or len(orders) == 1):
            _fill(result, places[matched], groups.drop_null(), order if orders[1:] else orders[0])
            result.found |= Dates.NEEDS_ORDER if orders[1:] else Dates(0)
        cells, places = cells.filter(pa.array(~matched)), places[~matched]
        if not places.size:
            break
    return result


def _each(strings: pa.Array, convert: Callable[[str], int]) -> np.ndarray:
    """Applies `convert` once to each distinct string."""
    coded = strings.dictionary_encode()
    values = np.array([convert(text) for text in coded.dictionary.to_pylist()], np.int64)
    return values[coded.indices.to_numpy()]


def _number(text: str) -> int:
    return _MONTH_NAMES.index(text[:3].lower()) + 1 if text.isalpha() else int(text or 0)


def _offset(zone: str) -> int:
    """In seconds."""
    digits = zone.lstrip("ZUTCGM+-").replace(":", "").ljust(4, "0")
    return (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * (-1 if "-" in zone else 1)


def _fill(result: Parsed, places: np.ndarray, groups: pa.StructArray, order: str) -> None:
    written = {part: groups.field(group) for part, group in zip(order, "abc", strict=True)}
    year, month, day = (_each(written[part], _number) for part in "ymd")
    hour, minute, second = (_each(groups.field(n), _number) for n in ("hour", "minute", "second"))
    short = _each(written["y"], len) <= 2
    year += short * np.where(year < _CENTURY_PIVOT, 2000, 1900)
    half = _each(groups.field("half"), lambda text: ("", "am", "pm").index(text.lower()))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (minute < 60) & (second < 60)
    valid &= np.where(half > 0, (hour >= 1) & (hour <= 12), hour * 3600 + minute + second <= 86400)
    hour = np.where(half > 0, hour % 12 + 12 * (half == 2), hour)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    zone = groups.field("zone")
    clock = hour * 3600 + minute * 60 + second - _each(zone, _offset)
    fraction = pc.utf8_rpad(groups.field("fraction"), 9, "0")
    result.seconds[places] = days.astype(np.int64) * 86400 + clock
    result.nanoseconds[places] = pc.cast(fraction, pa.int64()).to_numpy()
    result.valid[places] = valid & (days.astype("M8[M]") == months)
    zoned = _each(zone, len) > 0
    for flag, has in ((Dates.ZONED, zoned), (Dates.UNZONED, ~zoned), (Dates.SHORT_YEARS, short)):
        result.found |= flag if has.any() else Dates(0)
