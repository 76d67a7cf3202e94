"""`Table`, which gives rows as NumPy, and what its implementations share."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.stamps import Stamp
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
