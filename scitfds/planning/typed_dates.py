"""A date as a person types it, in any calendar."""

import re

from scitfds.formats.csv.spellings import DATE_PATTERNS, MONTHS
from scitfds.storage.meaning.times import Moment

# What a table's cell would not hold: a year or a month alone, digits with nothing between them.
_COMPLETIONS = {
    r"^(\d{1,4})$": r"\1-01-01",
    r"^(\d{4})[-/ ]?([A-Z]+|\d\d)$|^(\d{4})[-/](\d)$": r"\1\3-\2\4-01",
    r"^(\d\d?)[-/](\d{4})$": r"\2-\1-01",
    r"^([A-Z]+)[.,]?[-/ ]?(\d{4})$": r"\2-\1-01",
    r"^(\d{4})(\d\d)(\d\d)(?:[T_ ]?(\d\d))?$": r"\1-\2-\3T\4",
    r"^(\d{4})(\d\d)(\d\d)[T_ ]?(\d\d):?(\d\d)(?::?(\d\d))?(Z?)$": r"\1-\2-\3T\4:\5:\6\7",
    r"(?<=\d)T$|:(?=Z?$)": "",
    r"(?<=\d)(ST|ND|RD|TH)\b": "",
    r"(?<=\d)_(?=\d)": "T",
    r"^(\d{4}) ([A-Z]+) (\d\d?)": r"\1-\2-\3",
    r"^(\d{1,4}[-/.]\w+[-/.]\d+[T ])(\d\d?) ?(Z|UTC|[AP]M)?$": r"\1\2:00\3",
    r"^(\d{3})(?=-)|^(\d\d?)(?=-01-01$)": lambda found: found[0].zfill(4),
}


def typed_date(word: str) -> Moment:
    """The start of what `word` names. Raises ValueError, with the cause."""
    text = " ".join(word.upper().split())
    if re.fullmatch(r"\d\d?-\d\d?-\d\d?", text):
        raise ValueError("its year has fewer than four digits")
    for pattern, completed in _COMPLETIONS.items():
        text = re.sub(pattern, completed, text)  # type: ignore[call-overload]
    for pattern, orders in DATE_PATTERNS.items():
        if found := re.match(pattern, text):
            return Moment(_day(found, orders), _time_of_day(text[found.end("c") :]))
    raise ValueError("it is no date")


def _day(found: re.Match[str], orders: tuple[str, ...]) -> tuple[int, int, int]:
    days = set()
    for written in (dict(zip(order, found.group(*"abc"), strict=True)) for order in orders):
        if len(written["y"]) < 4:
            raise ValueError("its year has fewer than four digits")
        year, month, day = (_number(written[part]) for part in "ymd")
        if 1 <= month <= 12:
            days.add((year, month, day))
    if len(days) > 1:
        both = " or ".join("{:04}-{:02}-{:02}".format(*day) for day in sorted(days))
        raise ValueError(f"it may be {both}")
    if not days:
        raise ValueError("it names no month")
    return days.pop()


def _number(text: str) -> int:
    months = [name[:3].upper() for name in MONTHS.split()]
    return int(text) if text.isdecimal() else months.index(text[:3]) + 1


def _time_of_day(text: str) -> int:
    if not text:
        return 0
    import pyarrow as pa

    from scitfds.formats.csv import dates

    parsed = dates.parse_any(pa.array([f"1970-01-01{text}"]), "ymd")
    if not parsed.valid[0]:
        raise ValueError("its time of day is none")
    return int(parsed.counts("ns")[0])
