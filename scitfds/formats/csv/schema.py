"""From the surveys of all files to one type for each column, and how each file spells it."""

import dataclasses
import functools
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from scitfds.errors import SourceError
from scitfds.formats.csv import dates, numbers
from scitfds.formats.csv.spellings import NOT_A_NUMBER
from scitfds.formats.csv.survey import Survey, split_missing
from scitfds.formats.tables import NOT_A_TIME, listed, time_units


@dataclasses.dataclass(frozen=True)
class Type:
    kind: str  # "text", "bool", "number" or "date"
    dtype: np.dtype
    units: str | None = None

    def convert(self, cells: Any, spelling: str, missing_values: tuple[str, ...]) -> np.ndarray:
        """`spelling` is the decimal mark, or the order of day, month and year."""
        if self.kind == "text":
            return np.array(cells.to_pylist(), object)
        present, missing = split_missing(cells, missing_values)
        if self.kind == "bool":
            values = pc.equal(pc.ascii_lower(present), "true").to_numpy(zero_copy_only=False)
        elif self.kind == "number":
            values = numbers.parse(present, spelling, self.dtype)
        else:
            values = dates.parse(present, spelling).counts(str(self.units).split()[0])
        if not missing.true_count:
            return values.astype(self.dtype, copy=False)
        result = np.full(len(cells), NOT_A_TIME if self.kind == "date" else np.nan, self.dtype)
        result[~missing.to_numpy(zero_copy_only=False)] = values
        return result


TEXT = Type("text", np.dtype(object))


@dataclasses.dataclass
class Surveyed:
    """One file. `decide` adds the spellings and notices."""

    path: Path
    delimiter: str
    columns: dict[str, Survey]
    notices: list[str]
    spellings: dict[str, str] = dataclasses.field(default_factory=dict)


def decide(files: Sequence[Surveyed]) -> dict[str, Type]:
    pooled = _Evidence(column for file in files for column in file.columns.items())
    evidence = {file.path: (_Evidence(file.columns.items()), pooled) for file in files}
    types = {}
    for name in files[0].columns:
        filled = [file for file in files if file.columns[name].count]
        surveys = [file.columns[name] for file in filled]
        missing = {cell for file in files for cell in file.columns[name].missing}
        if any(file.columns[name].is_text for file in files):
            types[name] = _as_text(name, filled)
        elif not filled:
            types[name] = Type("number", np.dtype(float)) if missing <= {*NOT_A_NUMBER} else TEXT
        elif all(survey.bools for survey in surveys):
            types[name] = Type("bool", np.dtype(float if missing else bool))
        elif lists := [file for file in filled if _holds_lists(name, file, evidence[file.path][0])]:
            reason = "its commas cannot be decimal marks beside other columns' decimal points"
            types[name] = _kept_as_text(name, lists[0], reason)
        elif all(survey.numbers for survey in surveys):
            for file in filled:
                file.spellings[name] = _decimal_mark(name, file, evidence[file.path])
            types[name] = _number_type(name, filled, bool(missing))
        elif all(survey.dates for survey in surveys):
            for file in filled:
                file.spellings[name] = _date_order(name, file, evidence[file.path])
            types[name] = _date_type(name, filled)
        else:
            types[name] = _kept_as_text(name, filled[0], "its type differs between the files")
    for file in files:
        file.notices += _missing_notices(file, types)
    return types


class _Evidence:
    """The decimal marks and date orders that some column cannot do without."""

    def __init__(self, columns: Iterable[tuple[str, Survey]]) -> None:
        self.marks: set[str] = set()
        self.orders: set[str] = set()
        for _, survey in columns:
            if len(survey.numbers) == 1 and survey.count:
                self.marks.update(survey.numbers)
            if len(survey.dates) == 1:
                self.orders.update(o for o, found in survey.dates.items() if found.needs_order)


def _holds_lists(name: str, file: Surveyed, evidence: _Evidence) -> bool:
    """Whether a cell such as "1,2" is two things and not one number."""
    return (
        list(file.columns[name].numbers) == [","]
        and len(evidence.marks) > 1
        and file.delimiter == ","
    )


def _decimal_mark(name: str, file: Surveyed, evidence: Sequence[_Evidence]) -> str:
    survey = file.columns[name]
    cell = survey.doubtful
    if len(survey.numbers) == 1 or cell is None:
        return next(iter(survey.numbers))
    shown = next((found.marks for found in evidence if found.marks), set())
    if "." in cell and (shown != {","} or file.delimiter == ","):
        return "."
    if len(shown) != 1 and (shown or file.delimiter != ";"):
        raise SourceError(
            file.path,
            f"{cell!r} in column '{name}' may have a decimal comma or a thousands comma",
            "Give --decimal , for the first, or --decimal . for the second.",
        )
    mark = next(iter(shown), ",")
    if not shown or mark not in cell:
        role = "the decimal mark" if mark in cell else "a thousands mark"
        file.notices.append(f"{cell!r} in '{name}' is read with {role}. --decimal overrides that.")
    return mark


def _date_order(name: str, file: Surveyed, evidence: Sequence[_Evidence]) -> str:
    survey = file.columns[name]
    orders, cell = list(survey.dates), survey.doubtful
    if len(orders) == 1 or cell is None:
        return orders[0]
    # A name such as "Date (MM/DD/YYYY)" says it outright.
    named = re.search(r"(dd|mm|yy)(?:yy)?\W(dd|mm)\W(dd|yy)", name.lower())
    hints = [{"".join(part[0] for part in named.groups())}] if named else []
    hints += [found.orders for found in evidence]
    hints += [{"dmy"}] if re.match(r"\d+\.", cell) else []
    hints += [set(orders) - {"ymd"}]  # 31/12/19 is hardly a day in 2031
    for hint in hints:
        if len(hint) == 1 and hint <= set(orders):
            return next(iter(hint))
    raise SourceError(
        file.path,
        f"the date {cell!r} in column '{name}' is ambiguous, and no other row shows the order of "
        "day and month",
        f"Give {' or '.join(f'--date_order {order}' for order in orders)}.",
    )


def _kept_as_text(name: str, file: Surveyed, reason: str) -> Type:
    file.notices.append(f"'{name}' is kept as text: {reason}.")
    return TEXT


def _as_text(name: str, files: Sequence[Surveyed]) -> Type:
    for file in files:
        if (cell := file.columns[name].misfit) is not None:
            reason = f"{cell[:60]!r} is unlike its other values"
            return _kept_as_text(name, file, f"{reason} (if it means none: --missing_values)")
        if (cell := file.columns[name].quantity) is not None:
            return _kept_as_text(name, file, f"{cell[:60]!r} has a unit in the cell")
    if any(not file.columns[name].is_text for file in files):
        return _kept_as_text(name, files[0], "its type differs between the files")
    return TEXT


def _number_type(name: str, files: Sequence[Surveyed], has_missing: bool) -> Type:
    each = [file.columns[name].numbers[file.spellings[name]] for file in files]
    found = functools.reduce(operator.or_, each)
    if found.bracketed:
        return _kept_as_text(name, files[0], "all its numbers are in brackets")
    if found.leading_zero:
        return _kept_as_text(name, files[0], f"{found.leading_zero[:60]!r} has a leading zero")
    dtype = np.dtype(np.int64 if found.integers and not has_missing else np.float64)
    if found.low or found.high:
        if found.high >= 2**63 and not found.negative and dtype.kind == "i":
            dtype = np.dtype(np.uint64)
        limit = {"f": 0, "i": 2**63, "u": 2**64}[dtype.kind]
        if found.low < -limit or found.high >= limit:
            return _kept_as_text(name, files[0], f"{dtype} cannot hold its largest integers")
    if found.respelled:
        files[0].notices.append(
            f"'{name}' is read as numbers, with thousands marks and signs in their usual sense. "
            "--text_columns keeps a column as written."
        )
    if found.serial_days and re.search(r"date|day|time|when", name.lower()):
        files[0].notices.append(
            f"'{name}' stays numbers. If they are a spreadsheet's dates, export them as dates."
        )
    return Type("number", dtype)


def _date_type(name: str, files: Sequence[Surveyed]) -> Type:
    each = [file.columns[name].dates[file.spellings[name]] for file in files]
    found = functools.reduce(operator.or_, each)
    if found.zoned and found.unzoned:
        return _kept_as_text(name, files[0], "only some of its times have a zone")
    if found.far and found.fine:
        return _kept_as_text(name, files[0], "int64 cannot hold its years in nanoseconds")
    if found.short_years:
        files[0].notices.append(
            f"The two-digit years of '{name}' are read as 1969 to 2068, and the order of a date "
            f"such as 13/02/20 as {files[0].spellings[name]}."
        )
    return Type("date", np.dtype(np.int64), time_units("us" if found.far else "ns", found.zoned))


def _missing_notices(file: Surveyed, types: Mapping[str, Type]) -> list[str]:
    notices = []
    for kinds, outcome in ((("number", "bool"), "NaN in float64"), (("date",), "NaT (-2**63)")):
        gaps = {n: s.missing for n, s in file.columns.items() if types[n].kind in kinds}
        if names := [name for name, counts in gaps.items() if counts]:
            total = sum(counts.total() for counts in gaps.values())
            spelled = sorted({cell for counts in gaps.values() for cell in counts})
            notices.append(
                f"{total:,} missing value(s) in {listed(names)}, written {listed(spelled)}, "
                f"become {outcome}."
            )
    return notices
