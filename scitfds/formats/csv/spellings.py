"""How numbers, dates and missing values are written. Both `re` and RE2 read these patterns."""

import functools
import re

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# A column of nothing but these is numbers that are all missing.
NOT_A_NUMBER = ("", "nan", "NaN", "NAN", "NA")
# Missing only among numbers, dates and bools: in text, NA is Namibia.
MISSING = (
    *NOT_A_NUMBER,
    *SPREADSHEET_ERRORS,
    *("N/A", "n/a", "n.a.", "<NA>", "NaT", "null", "NULL", "Null", "None", "\\N"),
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "."),
)
BOOLS = ("false", "true")

MINUS = "\N{MINUS SIGN}"
GROUP_MARKS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"


@functools.cache
def number_pattern(decimal: str) -> str:
    groups = GROUP_MARKS + ("," if decimal == "." else ".")
    grouped = rf"[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+"
    digits = rf"(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    # Fortran's exponent always has a sign, which tells it from an id such as 1D2.
    size = rf"(?:{digits}(?:[eE][-+]?\d+|[dD][-+]\d+)?|(?i:inf|infinity|nan))"
    return rf"^(?:[-+{MINUS}]?{size}|\({digits}\)|{digits}-)$"


MONTHS = "january february march april may june july august september october november december"
_MONTH = "(?i:" + "|".join(f"{m[:3]}(?:{m[3:]})?" for m in MONTHS.split()) + "|sept)"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)? ?(?P<half>(?i:[ap]m))?"
    r" ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)?)?"
)
_DAY = r"\d\d?"
# The orders in which each spelling can be read, from its groups a, b and c.
DATE_PATTERNS = {
    f"^{date}{_TIME}$": orders
    for date, orders in {
        rf"(?P<a>\d{{4}})[-/.](?P<b>{_DAY}|{_MONTH})[-/.](?P<c>{_DAY})": ("ymd",),
        rf"(?P<a>{_DAY})[-/](?P<b>{_DAY})[-/](?P<c>\d{{4}})": ("dmy", "mdy"),
        rf"(?P<a>{_DAY})\. ?(?P<b>{_DAY})\. ?(?P<c>\d{{4}})": ("dmy", "mdy"),
        rf"(?P<a>{_DAY})/(?P<b>{_DAY})/(?P<c>\d\d)": ("dmy", "mdy", "ymd"),
        r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<c>\d\d)": ("dmy",),
        rf"{_WEEKDAY}(?P<a>{_DAY})(?:st|nd|rd|th|\.)?[- /]?(?P<b>{_MONTH})[.,]?[- /]?"
        r"(?P<c>\d{4}|\d\d)": ("dmy",),
        rf"{_WEEKDAY}(?P<a>{_MONTH})\.?[- /](?P<b>{_DAY})(?:st|nd|rd|th)?,?[- /]"
        r"(?P<c>\d{4})": ("mdy",),
    }.items()
}
_NUMBERS = [re.compile(number_pattern(mark)) for mark in ".,"]
_DATES = list(map(re.compile, DATE_PATTERNS))
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?")


def is_date(cell: str) -> bool:
    return any(pattern.match(cell) for pattern in _DATES)


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date, a time or a bool, which a column's name rarely is."""
    if cell in MISSING or len(cell) > 64:
        return False
    matched = any(pattern.fullmatch(cell) for pattern in (*_NUMBERS, *_DATES, _CLOCK))
    return matched or cell.lower() in BOOLS
