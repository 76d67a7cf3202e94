"""Strings to numbers. Arrow's parser rounds correctly; this respells what it would not take."""

import contextlib
import dataclasses
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scitfds.formats.csv.spellings import GROUP_MARKS, MINUS, number_pattern

_NOT_FINITE = r"^[-+]?(?:\d+|(?i:inf|infinity|nan))$"
_FEW_CELLS = 100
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


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    """Arrow compiles the pattern on every call, which would dominate in a wide table."""
    if len(cells) > _FEW_CELLS:
        return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
    search = re.compile(pattern.replace("$", r"\Z"), re.ASCII).search
    return np.array([search(cell) is not None for cell in cells.to_pylist()], bool)


def _where(cells: pa.Array, mask: np.ndarray) -> pa.Array:
    return cells if mask.all() else cells.filter(mask) if mask.any() else cells[:0]


def spelled_as_numbers(cells: pa.Array, decimal: str) -> np.ndarray:
    return matching(_narrow(cells), number_pattern(decimal))


def _narrow(cells: pa.Array) -> pa.Array:
    """Full-width digits as ASCII."""
    if pc.string_is_ascii(cells).false_count and matching(cells, "[\uff0b-\uff19]").any():
        return pa.array([unicodedata.normalize("NFKC", cell) for cell in cells.to_pylist()])
    return cells


def _standard(cells: pa.Array, decimal: str) -> tuple[pa.Array, np.ndarray, bool] | None:
    """The cells as Python spells them, their values, and whether that took more than the mark.

    None unless all are numbers.
    """
    if decimal == "." or not pc.match_substring(cells, ".").true_count:
        plain = cells if decimal == "." else pc.replace_substring(cells, ",", ".")
        with contextlib.suppress(pa.ArrowInvalid):
            return plain, pc.cast(plain, pa.float64()).to_numpy(), False
    if not all(spelled_as_numbers(some, decimal).all() for some in (cells[:1], cells)):
        return None
    cells = _narrow(cells)
    for old, new in (
        (f"[{GROUP_MARKS}{',' if decimal == '.' else '.'})]", ""),
        (f"^[({MINUS}]", "-"),
        ("^(.*)-$", r"-\1"),
        ("[dD]", "e"),
    ):
        if matching(cells, old).any():
            cells = pc.replace_substring_regex(cells, old, new)
    cells = pc.replace_substring(cells, ",", ".")
    return cells, pc.cast(cells, pa.float64()).to_numpy(), True


def summary(cells: pa.Array, decimal: str) -> Numbers | None:
    standard = _standard(cells, decimal)
    if standard is None:
        return None
    plain, values, respelled = standard
    # 1e999 is more likely an id than a number, and float64 could not hold it anyway.
    if not matching(_where(plain, ~np.isfinite(values)), _NOT_FINITE).all():
        return None
    is_integer = values == np.floor(values)
    if pc.ascii_is_decimal(plain).false_count:
        is_integer[is_integer] = matching(_where(plain, is_integer), r"^[-+]?\d+$")
    integers = _where(plain, is_integer)
    padded = _where(integers, matching(integers, r"^0\d"))
    large = _where(plain, is_integer & (np.abs(values) >= _EXACT_LIMIT))
    exact = [int(cell[:40]) for cell in large.to_pylist()]  # 40 digits are out of range too
    exact = [0, *(value for value in exact if abs(value) > _EXACT_LIMIT)]
    return Numbers(
        integers=len(integers) == len(plain),
        leading_zero=padded[0].as_py() if len(padded) else None,
        low=min(exact),
        high=max(exact),
        negative=bool((values < 0).any()),
        respelled=respelled,
        bracketed=respelled and not pc.starts_with(cells, "(").false_count,
        serial_days=bool(((values > 30_000) & (values < 55_000)).all()),
    )


def parse(cells: pa.Array, decimal: str, dtype: np.dtype) -> np.ndarray:
    standard = _standard(cells, decimal)
    if standard is None:
        raise ValueError("a cell is not a number")
    plain, values, _ = standard
    if dtype.kind == "f":
        return values
    if np.abs(values).max(initial=0) < _EXACT_LIMIT:
        return values.astype(dtype)
    return np.array([int(cell) for cell in plain.to_pylist()], dtype)
