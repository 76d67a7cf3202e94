"""The tables beside a source's files, whose columns `scitfds inspect` offers to add."""

import os
from collections.abc import Iterator

from scitfds.errors import ScitfdsError
from scitfds.planning.choices import Alternative, Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.keys import find_feature, is_one_value
from scitfds.planning.survey import Survey
from scitfds.support.nests import flatten, joined

_MOST_TABLES, _MOST_KEYS = 3, 3


def with_tables(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    others = [
        p for p in survey.files.passed_over if p.suffix.lower() in (".csv", ".tsv", ".parquet")
    ]
    for path in others if len(others) <= _MOST_TABLES and not choices.table else ():
        try:
            fields = flatten(survey.table_at(path).fields)
        except ScitfdsError:
            continue
        keys = [joined(n) for n, f in fields.items() if is_one_value(f) and f.dtype.kind in "iuO"]
        keys.sort(key=lambda key: not find_feature(found.fields, key))
        for key in keys[:_MOST_KEYS]:
            changes = {"table": os.path.abspath(path), "on": key}
            yield Alternative(f"with the columns of {path.name}", changes)
