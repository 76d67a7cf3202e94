"""Times as dates, and spans in a unit that fits them."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np

from scitfds.catalog.schema import ShownFeature
from scitfds.storage.meaning.times import TimeScale
from scitfds.support.cf_time import SECOND

_SECONDS = {"years": 365.25 * 86400, "days": 86400, "h": 3600, "min": 60, "s": 1}
_SECONDS |= {"ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
_DURATIONS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_IN_A_ZONE = re.compile(r".*(UTC|Z|:\d\d(\.\d+)? ?[-+]\d[\d:]*)")


def is_utc(feature: ShownFeature) -> bool:
    """Times of any zone are shown in UTC. Others are shown as they are."""
    return bool(_IN_A_ZONE.fullmatch(feature.units))


def span(seconds: float) -> str:
    unit = next((unit for unit, size in _SECONDS.items() if abs(seconds) >= 2 * size), "ns")
    return f"{seconds / _SECONDS[unit]:.4g} {unit}" if seconds else "0 s"


def seconds_in(scale: TimeScale, count: float) -> float:
    return count * (scale.unit / SECOND or scale.months * _SECONDS["years"] / 12)


def cells(feature: ShownFeature, values: Sequence[float], deviation: float) -> list[str] | None:
    """For the least, the greatest and the mean value, and their deviation. None if not times."""
    if scale := feature.time_scale:
        with contextlib.suppress(ValueError, OverflowError):  # a date that is none
            spelled = (date + " UTC" * is_utc(feature) for date in dates(scale, values))
            return [*spelled, span(seconds_in(scale, deviation))]
    elif feature.dtype == np.int64 and feature.units in _DURATIONS and values[1] - values[0] > 9999:
        return [span(value * _DURATIONS[feature.units]) for value in (*values, deviation)]
    return None


def date_or_number(scale: TimeScale, value: float) -> str:
    with contextlib.suppress(ValueError, OverflowError):  # a date that is none
        return dates(scale, (value, value))[0].removesuffix(" 00:00:00")
    return str(value)


def dates(scale: TimeScale, values: Sequence[float]) -> list[str]:
    """With as many digits as tell the first two apart, and no time if those are whole days."""
    apart = seconds_in(scale, values[1] - values[0])
    digits = sum(3 for most in (100, 0.1, 1e-4) if 0 < apart < most)
    texts = []
    for date in (scale.dates(np.array([value]))[0] for value in values):
        whole, _, fraction = str(date).replace("T", " ").partition(".")
        texts.append(f"{whole}.{fraction.ljust(digits, '0')[:digits]}".rstrip("."))
    if apart > 1e6 and all(text.endswith(" 00:00:00") for text in texts[:2]):
        return [re.sub(" .*", "", text) for text in texts]
    return texts
