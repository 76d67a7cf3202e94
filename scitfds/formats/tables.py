"""`Table`, which gives rows as NumPy, and what its implementations share."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.stamps import Stamp
from scitfds.support.distinct import distinct
from scitfds.support.nests import KeyPath, Tree, flatten, joined
from scitfds.support.types import Json


class Table(Protocol):
    """Rows with one schema, in one file. Small and picklable: it holds no open file."""

    path: Path
    num_rows: int

    @property
    def stamps(self) -> Sequence[Stamp]:
        """Its identity: every file that it reads, as that was when its headers were read."""

    @property
    def fields(self) -> Tree[Field]:
        """In the order of the source's columns."""

    @property
    def metadata(self) -> Mapping[str, Json]:
        """JSON for `info.metadata`: `units`, `class_names` and `attributes`."""

    @property
    def notices(self) -> Sequence[str]:
        """What the reader decided or passed over, for the user."""

    @property
    def skipped(self) -> Mapping[str, str]:
        """The reason for each column that cannot be a feature."""

    def ranges(self) -> list[tuple[int, int]]:
        """`(start, stop)` for rows that are cheap to read on their own. They cover the table."""

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        """Any range of rows, as blocks of bounded size, nested like `fields`."""


class Reach(enum.IntEnum):
    """What must be decoded to get one row."""

    ROW = 0  # little else
    CHUNK = 1  # a run of rows
    NONE = 2  # there is no random access


class Chunking(NamedTuple):
    """Which rows are decoded together.

    Attributes:
        edges: The first row of each run, and the number of rows. Empty for `Reach.ROW`.
    """

    reach: Reach
    edges: np.ndarray

    @classmethod
    def of(cls, edges: Sequence[int] | np.ndarray) -> Chunking:
        rising = distinct(np.asarray(edges, np.int64))
        return cls(Reach.CHUNK, rising) if (np.diff(rising) > 1).any() else BY_ROW

    @classmethod
    def every(cls, count: int | None, rows: int) -> Chunking:
        """None for no random access."""
        if count is None:
            return cls(Reach.NONE, np.array([0, rows]))
        return BY_ROW if count == 1 else cls.of(np.append(np.arange(0, rows, count), rows))

    def mapped(self, rows_of: Callable[[np.ndarray], np.ndarray]) -> Chunking:
        """For a table whose rows are made from these."""
        if self.reach is Reach.ROW:
            return self
        edges = rows_of(self.edges)
        return Chunking(Reach.NONE, edges) if self.reach is Reach.NONE else Chunking.of(edges)


BY_ROW = Chunking(Reach.ROW, np.empty(0, np.int64))


class Seeking:
    """A format's table that reaches a run of rows without decoding the others."""

    def chunking(self) -> Chunking:
        raise NotImplementedError

    def picked(
        self, rows: np.ndarray, names: Sequence[KeyPath]
    ) -> Iterator[Mapping[KeyPath, ColumnValues]] | None:
        """Blocks of only `rows`, which rise. None if it has no better way than `read`."""
        return None


@runtime_checkable
class ListsOpener(Protocol):
    """Opens a table of a format that does not say whether its lists vary in length."""

    def with_fixed_lists(self) -> Table:
        """A pass over the lists of all files finds those that are tensors."""

    def seemingly_fixed(self) -> Sequence[str]:
        """The columns for which the headers suggest it."""


def flat_blocks(table: Table, start: int, stop: int) -> Iterator[dict[KeyPath, ColumnValues]]:
    return map(flatten, table.read(start, stop))


def time_units(unit: str, utc: bool) -> str:
    """The `units` of a datetime column. One whose source names no zone claims none."""
    return f"{unit} since 1970-01-01" + (" UTC" if utc else "")


def distinct_names(paths: Sequence[KeyPath]) -> tuple[list[KeyPath], list[str]]:
    """Renames repeats as pandas does (`a`, `a.1`), with a notice for each."""
    groups = {joined(path[:depth]) for path in paths for depth in range(1, len(path))}
    reserved, taken = groups | set(map(joined, paths)), set(groups)
    counters: dict[KeyPath, Iterator[int]] = {}
    result, notices = [], []
    for path in paths:
        free = path
        if joined(path) in taken:
            while joined(free) in reserved:
                number = next(counters.setdefault(path, itertools.count(1)))
                free = (*path[:-1], f"{path[-1]}.{number}")
            reserved.add(joined(free))
            notices.append(f"The name '{joined(path)}' is taken, so a column is '{joined(free)}'.")
        taken.add(joined(free))
        result.append(free)
    return result, notices


def listed(names: Sequence[str], limit: int = 8) -> str:
    """Names for a message."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(f"'{name}'" for name in names[:limit]) + more
