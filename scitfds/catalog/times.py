"""Times as dates, and spans in a unit that fits them."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np

from scitfds.catalog.schema import ShownFeature
from scitfds.storage.meaning.times import TimeScale

_SECONDS = {"years": 365.25 * 86400, "days": 86400, "h": 3600, "min": 60, "s": 1}
_SECONDS |= {"ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
# By NumPy's codes, and by the words of the CF conventions.
_UNITS = {"D": "days", "m": "min", "us": "µs", "day": "days", "hour": "h", "minute": "min"}
_UNITS |= {"second": "s", "millisecond": "ms", "microsecond": "µs"}


def span(seconds: float) -> str:
    unit = next((unit for unit, size in _SECONDS.items() if abs(seconds) >= 2 * size), "ns")
    return f"{seconds / _SECONDS[unit]:.4g} {unit}" if seconds else "0 s"


def cells(feature: ShownFeature, values: Sequence[float], deviation: float) -> list[str] | None:
    """For the least, the greatest and the mean value, and their deviation. None if not times."""
    word, is_date, _ = feature.units.partition(" since ")
    unit = _UNITS.get(word, _UNITS.get(word.lower().removesuffix("s"), word))
    if is_date and unit in _SECONDS:
        with contextlib.suppress(ValueError, OverflowError):  # a unit or a date that is none
            seconds = _SECONDS[unit]
            dates = _dates(feature, values, (values[1] - values[0]) * seconds)
            return [*dates, span(deviation * seconds)]
    elif feature.dtype == np.int64 and word in ("ns", "us", "ms") and values[1] - values[0] > 9999:
        return [span(value * _SECONDS[unit]) for value in (*values, deviation)]
    return None


def _dates(feature: ShownFeature, values: Sequence[float], seconds_apart: float) -> list[str]:
    scale = TimeScale.parse(feature.units, "" if feature.time_unit else feature.calendar)
    dates = (scale.dates(np.array([value]))[0] for value in values)
    texts = [
        str(date.astype("M8[us]"))
        if isinstance(date, np.datetime64)
        else date.isoformat(timespec="microseconds")
        for date in dates
    ]
    # Only as many digits as tell them apart, and no time of day where all are whole days.
    cut = 0 if 0 < seconds_apart < 0.1 else 3 if 0 < seconds_apart < 100 else 7
    texts = [text[: len(text) - cut].replace("T", " ") for text in texts]
    if seconds_apart > 1e6 and all(text.endswith(" 00:00:00") for text in texts[:2]):
        return [re.sub(" .*", "", text) for text in texts]
    return texts
