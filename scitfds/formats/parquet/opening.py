"""Parquet files that are read as one dataset, with their lists as they are or as tensors."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from scitfds.formats.parquet import lists
from scitfds.formats.parquet.files import Layout, layouts_of
from scitfds.formats.parquet.folders import refuse_logged_tables
from scitfds.formats.parquet.table import ParquetTable, tables_of


class PartFiles:
    """Each pass over them is made once, when it is first needed."""

    def __init__(self, paths: Sequence[Path], root: Path | None = None) -> None:
        self._paths, self._root = paths, root

    @functools.cached_property
    def layouts(self) -> list[Layout]:
        refuse_logged_tables(self._paths)
        return layouts_of(self._paths)

    @functools.cached_property
    def tables(self) -> list[ParquetTable]:
        return tables_of(self.layouts, self._root)

    @functools.cached_property
    def with_fixed_lists(self) -> list[ParquetTable]:
        if not (fixed := lists.fixed_lengths(self.layouts)):
            return self.tables
        return tables_of([one.with_fixed_lists(fixed) for one in self.layouts], self._root)


@dataclasses.dataclass(frozen=True)
class Opener:
    """A `ListsOpener`."""

    files: PartFiles
    place: int

    def __call__(self) -> ParquetTable:
        return self.files.tables[self.place]

    def with_fixed_lists(self) -> ParquetTable:
        return self.files.with_fixed_lists[self.place]

    def seemingly_fixed(self) -> list[str]:
        return lists.seemingly_fixed(self.files.layouts)
