"""What the folders around Parquet files say of them."""

import os
import re
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from scitfds.errors import SourceError

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Tables whose log says which files, and which rows in them, still count.
_LOGS = {"a Delta": "_delta_log", "a Hudi": ".hoodie", "an Iceberg": "metadata/*.metadata.json"}


def refuse_logged_tables(paths: Sequence[Path]) -> None:
    parents = dict.fromkeys(path.absolute().parent for path in paths)
    places = (place for parent in parents for place in (parent, parent.resolve()))
    for folder in dict.fromkeys(above for place in places for above in (place, *place.parents)):
        for kind, log in _LOGS.items():
            if next(folder.glob(log), None):
                cause = f"it is {kind} table, whose files may hold deleted or replaced rows"
                raise SourceError(folder, cause, "Export the table as plain Parquet.")


def partitions_of(paths: Sequence[Path], root: Path | None) -> list[dict[str, str | int]]:
    """The columns that are only in the names of folders below `root`, such as `year=2020`."""
    parents = [path.absolute().parent for path in paths]
    top = os.path.commonpath([*parents, (root or parents[0]).absolute()])
    each: list[dict[str, str]] = []
    for folders in (parent.relative_to(top).parts for parent in parents):
        pairs = (map(urllib.parse.unquote, f.split("=", 1)) for f in folders if "=" in f[1:])
        each.append({k: "" if v == "__HIVE_DEFAULT_PARTITION__" else v for k, v in pairs})
    texts = {k for some in each for k, value in some.items() if not _INTEGER.fullmatch(value)}
    return [{k: value if k in texts else int(value) for k, value in some.items()} for some in each]
