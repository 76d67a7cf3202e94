"""From the columns of all files to one type for each column, and how each file spells it."""

import dataclasses
import functools
import operator
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scitfds.errors import SourceError
from scitfds.formats.csv import dates, numbers
from scitfds.formats.csv.columns import ColumnScan, split_missing
from scitfds.formats.csv.dates import Dates
from scitfds.formats.csv.spellings import NOT_A_NUMBER
from scitfds.formats.tables import listed, time_units
from scitfds.support.types import NOT_A_TIME


@dataclasses.dataclass(frozen=True)
class Type:
    kind: str  # "text", "bool", "number" or "date"
    dtype: np.dtype
    units: str | None = None

    def convert(
        self, cells: pa.Array, spelling: str, missing_values: tuple[str, ...]
    ) -> np.ndarray:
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
_DIFFERS = "its type differs between the files"


class _Evidence:
    """The decimal marks and date orders that some column cannot do without."""

    def __init__(self, columns: Collection[ColumnScan]) -> None:
        self.marks = {m for c in columns if len(c.numbers) == 1 and c.count for m in c.numbers}
        settled = (entry for c in columns if len(c.dates) == 1 for entry in c.dates.items())
        self.orders = {order for order, found in settled if Dates.NEEDS_ORDER in found}


def decide(files: Sequence[Mapping[str, ColumnScan]]) -> dict[str, Type]:
    """Also sets each column's spelling, and adds to its file's notices."""
    pooled = _Evidence([column for file in files for column in file.values()])
    evidence = [(_Evidence(file.values()), pooled) for file in files]
    types = {
        name: _type_of(
            {f[name]: found for f, found in zip(files, evidence, strict=True) if name in f}
        )
        for name in max(files, key=len)
    }
    for file in files:
        _report_missing(file.values(), types)
    return types


def _type_of(evidence: Mapping[ColumnScan, Sequence[_Evidence]]) -> Type:
    """For the column of one name in every file: the evidence of its own file, then that of all."""
    filled = [column for column in evidence if column.count]
    missing = {cell for column in evidence for cell in column.missing}
    if any(column.is_text for column in evidence):
        return _as_text(filled)
    if not filled:
        return Type("number", np.dtype(float)) if missing <= {*NOT_A_NUMBER} else TEXT
    if all(column.bools for column in filled):
        return Type("bool", np.dtype(float if missing else bool))
    for column in filled:
        # A cell such as "1,2" may be two things and not one number.
        has_commas = column.file.dialect.delimiter == "," and list(column.numbers) == [","]
        if has_commas and len(evidence[column][0].marks) > 1:
            reason = "its commas cannot be decimal marks beside other columns' decimal points"
            return _kept_as_text(column, reason)
    if all(column.numbers for column in filled):
        for column in filled:
            column.spelling = _decimal_mark(column, evidence[column])
        return _number_type(filled, bool(missing))
    if all(column.dates for column in filled):
        for column in filled:
            column.spelling = _date_order(column, evidence[column])
        return _date_type(filled)
    return _kept_as_text(filled[0], _DIFFERS)


def _decimal_mark(column: ColumnScan, evidence: Sequence[_Evidence]) -> str:
    file, name, cell = column.file, column.name, column.ambiguous_cell
    if len(column.numbers) == 1 or cell is None:
        return next(iter(column.numbers))
    shown = next((found.marks for found in evidence if found.marks), set())
    if "." in cell and (shown != {","} or file.dialect.delimiter == ","):
        return "."
    if len(shown) != 1 and (shown or file.dialect.delimiter != ";"):
        raise SourceError(
            file.text.path,
            f"{cell!r} in column '{name}' may have a decimal comma or a thousands comma",
            "Give --decimal , for the first, or --decimal . for the second.",
        )
    mark = next(iter(shown), ",")
    if not shown or mark not in cell:
        role = "the decimal mark" if mark in cell else "a thousands mark"
        file.notices.append(f"{cell!r} in '{name}' is read with {role}. --decimal overrides that.")
    return mark


def _date_order(column: ColumnScan, evidence: Sequence[_Evidence]) -> str:
    orders, name, cell = list(column.dates), column.name, column.ambiguous_cell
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
        column.file.text.path,
        f"the date {cell!r} in column '{name}' is ambiguous, and no other row shows the order of "
        "day and month",
        f"Give {' or '.join(f'--date_order {order}' for order in orders)}.",
    )


def _kept_as_text(column: ColumnScan, reason: str) -> Type:
    column.file.notices.append(f"'{column.name}' is kept as text: {reason}.")
    return TEXT


def _as_text(columns: Sequence[ColumnScan]) -> Type:
    for column in columns:
        if column.odd_cell is not None:
            reason = f"{column.odd_cell[:60]!r} is unlike its other values"
            return _kept_as_text(column, f"{reason} (if it means none: --missing_values)")
        if column.quantity is not None:
            return _kept_as_text(column, f"{column.quantity[:60]!r} has a unit in the cell")
    return TEXT if all(c.is_text for c in columns) else _kept_as_text(columns[0], _DIFFERS)


def _number_type(columns: Sequence[ColumnScan], has_missing: bool) -> Type:
    first, name = columns[0], columns[0].name
    found = functools.reduce(operator.or_, (c.numbers[c.spelling] for c in columns))
    if found.bracketed:
        return _kept_as_text(first, "all its numbers are in brackets")
    if found.leading_zero:
        return _kept_as_text(first, f"{found.leading_zero[:60]!r} has a leading zero")
    dtype = np.dtype(np.int64 if found.integers and not has_missing else np.float64)
    if found.low or found.high:
        if found.high >= 2**63 and not found.negative and dtype.kind == "i":
            dtype = np.dtype(np.uint64)
        limit = {"f": 0, "i": 2**63, "u": 2**64}[dtype.kind]
        if found.low < -limit or found.high >= limit:
            return _kept_as_text(first, f"{dtype} cannot hold its largest integers")
    if found.respelled:
        first.file.notices.append(
            f"'{name}' is read as numbers, with thousands marks and signs in their usual sense. "
            "--text_columns keeps a column as written."
        )
    if found.serial_days and re.search(r"date|day|time|when", name.lower()):
        first.file.notices.append(
            f"'{name}' stays numbers. If they are a spreadsheet's dates, export them as dates."
        )
    return Type("number", dtype)


def _date_type(columns: Sequence[ColumnScan]) -> Type:
    first, name = columns[0], columns[0].name
    found = functools.reduce(operator.or_, (c.dates[c.spelling] for c in columns))
    if Dates.ZONED | Dates.UNZONED in found:
        return _kept_as_text(first, "only some of its times have a zone")
    if Dates.FAR | Dates.FINE in found:
        return _kept_as_text(first, "int64 cannot hold its years in nanoseconds")
    if Dates.SHORT_YEARS in found:
        first.file.notices.append(
            f"The two-digit years of '{name}' are read as 1969 to 2068, and the order of a date "
            f"such as 13/02/20 as {first.spelling}."
        )
    unit = "us" if Dates.FAR in found else "ns"
    return Type("date", np.dtype(np.int64), time_units(unit, Dates.ZONED in found))


def _report_missing(columns: Collection[ColumnScan], types: Mapping[str, Type]) -> None:
    for kinds, outcome in ((("number", "bool"), "NaN in float64"), (("date",), "NaT (-2**63)")):
        if gappy := [c for c in columns if c.missing and types[c.name].kind in kinds]:
            total = sum(column.missing.total() for column in gappy)
            spelled = sorted({cell for column in gappy for cell in column.missing})
            gappy[0].file.notices.append(
                f"{total:,} missing value(s) in {listed([column.name for column in gappy])}, "
                f"written {listed(spelled)}, become {outcome}."
            )
