"""Which rows of some tables share their keys. Only runs of equal keys are held, never rows."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.formats.tables import Table
from scitfds.planning.read.columns import as_array
from scitfds.planning.read.extended import runs_at
from scitfds.planning.read.one_column import column_blocks
from scitfds.planning.read.regrouped import stable_order
from scitfds.support.distinct import distinct
from scitfds.support.nests import KeyPath, flatten
from scitfds.support.ragged import offsets_of, spread


def differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """NaN equals NaN."""
    found = one != other
    return found & ~(np.isnan(one) & np.isnan(other)) if one.dtype.kind in "fc" else found


def is_new(values: np.ndarray) -> np.ndarray:
    """For each value, whether it starts a run of equal ones."""
    return np.append(True, differ(values[1:], values[:-1]))[: len(values)]


class ColumnRuns:
    """A column of one value a row, through all tables end to end. No run spans two tables.

    Attributes:
        starts: The first row of each run.
        numbers: Its value or, for text, its place in `texts`.
    """

    def __init__(self, tables: Sequence[Table], name: KeyPath) -> None:
        each = (flatten(table.fields).get(name) for table in tables)
        self._dtype = next(filter(None, each)).dtype
        codes, starts, numbers, row = dict[str | bytes, int](), [], [], 0
        for values, follows in self._blocks(tables, name):
            places = np.flatnonzero(is_new(values))[int(follows) :]
            some = values[places]
            if self._dtype.hasobject:
                coded = (codes.setdefault(text, len(codes)) for text in some.tolist())
                some = np.fromiter(coded, np.int64, len(some))
            starts.append(places + row)
            numbers.append(some)
            row += len(values)
        self.starts, self.numbers = np.concatenate(starts), np.concatenate(numbers)
        self.texts = np.fromiter(codes, object, len(codes)) if self._dtype.hasobject else None

    def _blocks(self, tables: Sequence[Table], name: KeyPath) -> Iterator[tuple[np.ndarray, bool]]:
        """Each with whether it continues the run before it."""
        for table in tables:
            last = None
            if name not in flatten(table.fields):  # a split without labels
                yield np.zeros(table.num_rows, self._dtype), False
                continue
            for column in column_blocks(table, name):
                values = as_array(column, self._dtype).reshape(-1)
                yield values, last is not None and not differ(last, values[:1])[0]
                last = values[-1:]

    def values_at(self, rows: np.ndarray) -> np.ndarray:
        numbers = self.numbers[runs_at(self.starts, rows)]
        return numbers if self.texts is None else self.texts[numbers]

    def codes_at(self, starts: np.ndarray) -> np.ndarray:
        """Numbers below 2**31 or the count of runs, which are equal where the values are."""
        codes = _as_codes(self.numbers)
        return codes if len(starts) == len(self.starts) else codes[runs_at(self.starts, starts)]


def _as_codes(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind in "iu":
        least, most = int(numbers.min()), int(numbers.max())
        if most - least < 2**31 and most < 2**63:
            return numbers.astype(np.int64, copy=False) - least
    return np.unique(numbers, return_inverse=True)[1]


@dataclasses.dataclass(frozen=True)
class Groups:
    """Runs of rows, group after group in the order of their first rows, and rising within each.

    Attributes:
        bounds: The first run of each group, and then the number of runs.
    """

    starts: np.ndarray
    lengths: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, keys: Sequence[ColumnRuns], num_rows: int) -> "Groups":
        starts = distinct(*(key.starts for key in keys))
        codes = keys[0].codes_at(starts)
        for more in (key.codes_at(starts) for key in keys[1:]):
            codes = _as_codes(codes * (more.max() + 1) + more)
        order = stable_order(codes)
        firsts = np.flatnonzero(is_new(np.sort(codes)))
        ranking = np.argsort(order[firsts])
        counts = np.diff(firsts, append=len(order))[ranking]
        order = order[spread(firsts[ranking], counts)]
        lengths = np.diff(starts, append=num_rows)
        lengths = lengths.astype(np.min_scalar_type(lengths.max()))  # which fit the cache
        return cls(starts.take(order), lengths.take(order).astype(np.int64), offsets_of(counts))

    @property
    def first_rows(self) -> np.ndarray:
        return self.starts[self.bounds[:-1]]

    @property
    def last_rows(self) -> np.ndarray:
        runs = self.bounds[1:] - 1
        return self.starts[runs] + self.lengths[runs] - 1

    def some(self, low: int, high: int) -> "Groups":
        bounds = self.bounds[low : high + 1]
        runs = slice(bounds[0], bounds[-1])
        return Groups(self.starts[runs], self.lengths[runs], bounds - bounds[0])

    def varying(self, starts: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The groups in which a column, given as runs, has more than one value."""
        changes = np.flatnonzero(is_new(numbers))
        starts, numbers = starts[changes], numbers[changes]
        runs = runs_at(starts, self.starts)
        is_odd = runs != runs_at(starts, self.starts + self.lengths - 1)
        own = numbers[runs]
        is_odd |= differ(own, np.repeat(own[self.bounds[:-1]], np.diff(self.bounds)))
        return np.flatnonzero(np.logical_or.reduceat(is_odd, self.bounds[:-1]))
