"""Tables as the parts of a build, whole or divided into splits by fractions."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.formats.parts import Block, Part, Values
from scitfds.formats.tables import Table, flat_blocks
from scitfds.planning.read.tables import count_rows
from scitfds.support import nests

_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclasses.dataclass(frozen=True)
class RowSubset:
    """The rows of `total` whose rank is from `low` to `high`. Row n has rank n x `stride`.

    With a stride of 1 that is a run of rows. With one near the golden section of `total`, the
    rows are spread evenly, so a source sorted by class gives every split its share of each.
    """

    low: int
    high: int
    total: int
    stride: int

    def holds(self, first: int, count: int) -> np.ndarray:
        steps = np.arange(count, dtype=np.int64) * self.stride
        ranks = (first * self.stride % self.total + steps) % self.total
        return (self.low <= ranks) & (ranks < self.high)


@dataclasses.dataclass(frozen=True)
class PartRows:
    """A part's `detail`: which rows it stands for, besides its range."""

    table: int  # its place among the conversion's tables
    first_key: int  # of the table's first row
    subset: RowSubset | None = None


def divided(
    parts: Sequence[Part], total: int, fractions: Mapping[str, float], in_order: bool
) -> dict[str, list[Part]]:
    coprime = (n for n in itertools.count(round(total * _GOLDEN)) if math.gcd(n, total) == 1)
    stride = 1 if in_order else next(coprime)
    edges = [0, *(round(total * reached) for reached in itertools.accumulate(fractions.values()))]
    edges[-1] = total
    return {
        name: list(_within(parts, RowSubset(low, high, total, stride)))
        for name, (low, high) in zip(fractions, itertools.pairwise(edges), strict=True)
    }


def _within(parts: Sequence[Part], subset: RowSubset) -> Iterator[Part]:
    for part in parts:
        count = part.expected_examples or 0
        kept = np.flatnonzero(subset.holds(part.detail.first_key + part.start, count))
        if kept.size:
            start, stop = part.start + int(kept[0]), part.start + int(kept[-1]) + 1
            has_gaps = kept.size < stop - start
            rows = dataclasses.replace(part.detail, subset=subset if has_gaps else None)
            yield Part(part.path, start, stop, rows, num_examples=kept.size)


def read_part(tables: Sequence[Table], part: Part[PartRows]) -> Iterator[Block]:
    rows, key = part.detail, part.detail.first_key + part.start
    for columns in flat_blocks(tables[rows.table], part.start, part.stop or 0):
        count = count_rows(columns)
        keys = np.arange(key, key + count)
        if rows.subset:
            kept = rows.subset.holds(key, count)
            keys, columns = keys[kept], {name: _taken(c, kept) for name, c in columns.items()}
        key += count
        yield Block(cast(Sequence[int], keys), nests.nest(columns))
        del columns  # before the next one is read


def _taken(column: Values, kept: np.ndarray) -> Values:
    return column[kept] if isinstance(column, np.ndarray) else [*itertools.compress(column, kept)]
