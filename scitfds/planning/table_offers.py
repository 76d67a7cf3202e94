"""The tables beside a source's files, whose columns `scitfds inspect` offers to add."""

import os
from collections.abc import Iterator

from scitfds.planning.choices import Alternative, Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.keys import find_feature
from scitfds.planning.label_tables import key_columns, tables_near
from scitfds.planning.survey import Survey
from scitfds.support.nests import joined

_MOST_KEYS = 4


def with_tables(survey: Survey, choices: Choices, found: Conversion) -> Iterator[Alternative]:
    for path, is_given in () if choices.table else tables_near(survey):
        keys = [*map(joined, key_columns(survey, path, is_given))]
        keys.sort(key=lambda key: not find_feature(found.fields, key))
        for key in keys[:_MOST_KEYS]:
            changes = {"table": os.path.abspath(path), "on": key}
            yield Alternative(f"with the columns of {path.name}", changes)
