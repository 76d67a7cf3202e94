"""What the readers of tables (CSV files, pandas stores) have in common."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol


class Table(Protocol):
    """Rows with one schema, in one file. Small and picklable: it holds no open file.

    Attributes:
        fields: A nested dict of `Field`s, in the order of the source's columns.
        metadata: JSON for `info.metadata`: `units`, `class_names` and `attributes`.
        notices: What the reader decided or passed over, for the user.
        skipped: The reason for each column that cannot be a feature.
    """

    path: Path
    fields: dict[str, Any]
    num_rows: int
    metadata: dict[str, Any]
    notices: list[str]
    skipped: dict[str, str]

    def ranges(self) -> list[tuple[int, int]]:
        """`(start, stop)` for rows that are cheap to read on their own. They cover the table."""

    def read(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        """Any range of rows, as blocks of bounded size: arrays, nested like `fields`."""
