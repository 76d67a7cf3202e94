"""Strings to numbers. Arrow's parser rounds correctly; this respells what it would not take."""

import dataclasses
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scitfds.sources.csv.spellings import GROUP_MARKS, MINUS, number_pattern

_INTEGER = r"^[-+]?\d+$"
_EXACT_LIMIT = 2**53


@dataclasses.dataclass(frozen=True)
class Numbers:
    """What a column's cells show, when read with one decimal mark."""

    integers: bool = True
    leading_zero: str | None = None
    # Of the integers that float64 could round, and 0 if there are none.
    low: int = 0
    high: int = 0
    negative: bool = False
    respelled: bool = False
    bracketed: bool = True  # all of them, which makes labels more likely than debts
    serial_days: bool = True  # all could be the day counts that spreadsheets keep dates as

    def __or__(self, other: "Numbers") -> "Numbers":
        return Numbers(
            self.integers and other.integers,
            self.leading_zero or other.leading_zero,
            min(self.low, other.low),
            max(self.high, other.high),
            self.negative or other.negative,
            self.respelled or other.respelled,
            self.bracketed and other.bracketed,
            self.serial_days and other.serial_days,
        )


def spelled_as_numbers(cells: Any, decimal: str) -> Any:
    return pc.match_substring_regex(_narrow(cells), number_pattern(decimal))


def _narrow(cells: Any) -> Any:
    """Full-width digits as ASCII."""
    wide = "[\uff0b-\uff19]"
    if pc.string_is_ascii(cells).false_count and pc.match_substring_regex(cells, wide).true_count:
        return pa.array([unicodedata.normalize("NFKC", cell) for cell in cells.to_pylist()])
    return cells


def _standard(cells: Any, decimal: str) -> tuple[Any, np.ndarray] | None:
    """The cells as Python would spell them, and their values; None unless all are numbers."""
    if decimal == ".":
        try:
            return cells, pc.cast(cells, pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            pass
    if spelled_as_numbers(cells[:1], decimal).false_count:
        return None
    if spelled_as_numbers(cells, decimal).false_count:
        return None
    cells = _narrow(cells)
    for old, new in (
        (f"[{GROUP_MARKS}{',' if decimal == '.' else '.'})]", ""),
        (f"^[({MINUS}]", "-"),
        ("^(.*)-$", r"-\1"),
        ("[dD]", "e"),
    ):
        if pc.match_substring_regex(cells, old).true_count:
            cells = pc.replace_substring_regex(cells, old, new)
    cells = pc.replace_substring(cells, ",", ".")
    return cells, pc.cast(cells, pa.float64()).to_numpy()


def survey(cells: Any, decimal: str) -> Numbers | None:
    standard = _standard(cells, decimal)
    if standard is None:
        return None
    plain, values = standard
    # 1e999 is more likely an id than a number, and float64 could not hold it anyway.
    odd = plain.filter(pa.array(~np.isfinite(values)))
    if pc.match_substring_regex(odd, r"^[-+]?(?:\d+|(?i:inf|infinity|nan))$").false_count:
        return None
    is_whole = values == np.floor(values)
    whole = plain if is_whole.all() else plain.filter(pa.array(is_whole))
    is_integer = pc.match_substring_regex(whole, _INTEGER)
    integers = whole.filter(is_integer)
    padded = integers.filter(pc.match_substring_regex(integers, r"^0\d"))
    large = whole.filter(pc.and_(is_integer, pa.array(np.abs(values[is_whole]) >= _EXACT_LIMIT)))
    exact = [int(cell[:40]) for cell in large.to_pylist()]  # 40 digits are out of range too
    exact = [0, *(value for value in exact if abs(value) > _EXACT_LIMIT)]
    return Numbers(
        integers=len(integers) == len(plain),
        leading_zero=padded[0].as_py() if len(padded) else None,
        low=min(exact),
        high=max(exact),
        bracketed=not pc.starts_with(cells, "(").false_count,
        negative=bool((values < 0).any()),
        serial_days=bool(((values > 30_000) & (values < 55_000)).all()),
        respelled=plain is not cells
        and not plain.equals(pc.replace_substring(cells, decimal, ".")),
    )


def parse(cells: Any, decimal: str, dtype: np.dtype) -> np.ndarray:
    standard = _standard(cells, decimal)
    if standard is None:
        raise ValueError("a cell is not a number")
    plain, values = standard
    if dtype.kind == "f":
        return values
    if np.abs(values).max(initial=0) < _EXACT_LIMIT:
        return values.astype(dtype)
    return np.array([int(cell) for cell in plain.to_pylist()], dtype)
