"""CSV, TSV and other delimited text. Importing this does not import pyarrow."""

from collections.abc import Sequence

from scitfds.formats.csv.options import CsvOptions
from scitfds.formats.csv.text import looks_like_text
from scitfds.formats.tables import Table
from scitfds.support.types import PathLike

__all__ = ["CsvOptions", "looks_like_text", "open_csv"]


def open_csv(paths: Sequence[PathLike], options: CsvOptions | None = None) -> list[Table]:
    """One table for each file, all with the same fields. Reads every row to decide the types."""
    from scitfds.formats.csv.table import open_tables

    return list(open_tables(paths, options or CsvOptions()))
