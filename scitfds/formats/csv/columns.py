"""What one column of one file could be, narrowed down chunk by chunk."""

import collections
import functools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scitfds.formats.csv import dates, numbers
from scitfds.formats.csv.options import DATE_ORDERS, CsvOptions
from scitfds.formats.csv.sniffing import CsvFile
from scitfds.formats.csv.spellings import BOOLS, MISSING, is_date, is_value, number_pattern

_SAMPLE = 50
_QUANTITY = re.compile(r"-?[\d.,]+(?: ?[%°$€£]| [^\s\d])\S{0,7}|-?[$€£¥] ?-?[\d.,]+")


def split_missing(cells: pa.Array, more: tuple[str, ...]) -> tuple[pa.Array, pa.Array]:
    """The cells that hold something, and a mask of those that do not."""
    missing = pc.is_in(cells, _missing_spellings(more))
    return (cells.filter(pc.invert(missing)) if missing.true_count else cells), missing


@functools.lru_cache(maxsize=8)
def _missing_spellings(more: tuple[str, ...]) -> pa.Array:
    return pa.array(MISSING + more)


class ColumnScan:
    """`numbers` and `dates` hold the readings that every cell so far allows."""

    def __init__(self, file: CsvFile, place: int, name: str, options: CsvOptions) -> None:
        self.file, self.place, self.name = file, place, name
        self.is_named, self._missing_values = bool(file.names[place]), options.missing_values
        is_text = name in options.text_columns
        marks = "" if is_text else options.decimal or ".,"
        orders = () if is_text else (options.date_order,) if options.date_order else DATE_ORDERS
        self.numbers = dict.fromkeys(marks, numbers.Numbers())
        self.dates = dict.fromkeys(orders, dates.Dates(0))
        self.bools = not is_text
        self.count = 0
        self.missing: collections.Counter[str] = collections.Counter()
        # A cell whose value depends on the reading, such as 1,234 or 03/04/2020.
        self.ambiguous_cell: str | None = None
        # The cell that made text of a column of values.
        self.odd_cell: str | None = None
        # The first cell of a column that starts as numbers with units, such as "12 mm".
        self.quantity: str | None = None
        # The decimal mark, or the order of day, month and year, once all files are read.
        self.spelling = "."

    @property
    def is_text(self) -> bool:
        return not (self.numbers or self.dates or self.bools)

    def add(self, cells: pa.Array) -> None:
        if self.is_text:
            self.count += len(cells)
            return
        present, missing = split_missing(cells, self._missing_values)
        if missing.true_count:
            for entry in cells.filter(missing).value_counts().to_pylist():
                self.missing[entry["values"]] += entry["counts"]
        if not len(present):
            return
        marks, orders = list(self.numbers), list(self.dates)
        # One cell settles most readings, and spares trying them on the rest.
        first = present[0].as_py()
        self.bools &= first.lower() in BOOLS and bool(_are_bools(present).all())
        self.dates = self.dates if self.dates and is_date(first) else {}
        if "." in first and len(self.numbers) > 1 and not re.match(number_pattern(","), first):
            del self.numbers[","]
        self._add_numbers(present)
        self._add_dates(present)
        if self.is_text:
            self.odd_cell = self._find_odd_cell(present, marks, orders)
            if all(map(_QUANTITY.fullmatch, present[:_SAMPLE].to_pylist())):
                self.quantity = first
        self.count += len(present)

    def _add_numbers(self, cells: pa.Array) -> None:
        marked = np.flatnonzero(numbers.matching(cells, "[.,]") if len(self.numbers) > 1 else [])
        found = None
        for place, (mark, before) in enumerate(list(self.numbers.items())):
            if not place or len(marked):  # without a mark, both readings agree
                found = numbers.summary(cells, mark)
            if found is None:
                del self.numbers[mark]
            else:
                self.numbers[mark] = before | found
        if len(self.numbers) > 1 and len(marked):
            self.ambiguous_cell = self.ambiguous_cell or cells[marked[0]].as_py()

    def _add_dates(self, cells: pa.Array) -> None:
        parsed = first = None
        for order, before in list(self.dates.items()):
            if parsed is None or dates.Dates.NEEDS_ORDER in parsed.found or not parsed.valid.all():
                parsed = dates.parse(cells, order)
            if not parsed.valid.all():
                del self.dates[order]
                continue
            self.dates[order] = before | parsed.summary()
            first = first or parsed
            for place in np.flatnonzero(first.seconds != parsed.seconds)[:1]:
                self.ambiguous_cell = self.ambiguous_cell or cells[place].as_py()

    def _find_odd_cell(self, cells: pa.Array, marks: list[str], orders: list[str]) -> str | None:
        sample = cells[:_SAMPLE].to_pylist()
        if not self.count and 2 * sum(map(is_value, sample)) < len(sample):
            return None
        fits = [numbers.spelled_as_numbers(cells, mark) for mark in marks] + [_are_bools(cells)]
        if self.count or any(map(is_date, sample)):
            fits += [dates.parse(cells, order).valid for order in orders]
        best = max(fits, key=np.count_nonzero)
        return cells[int(best.argmin())].as_py() if self.count or best.any() else None


def _are_bools(cells: pa.Array) -> np.ndarray:
    return pc.is_in(pc.ascii_lower(cells), pa.array(BOOLS)).to_numpy(zero_copy_only=False)
