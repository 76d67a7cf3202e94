"""Columns of text as class labels: those that --classes names, and a carried label."""

import dataclasses
from collections.abc import Iterable

from scitfds.errors import UsageError
from scitfds.formats.attributes import text
from scitfds.formats.contents import TEXT
from scitfds.formats.discovery import natural_key
from scitfds.formats.parts import Field
from scitfds.planning import names
from scitfds.planning.keys import every_field, find_feature
from scitfds.planning.propose.proposal import Proposal
from scitfds.planning.read.classes import Classified
from scitfds.planning.read.columns import as_array
from scitfds.planning.read.one_column import column_blocks
from scitfds.support.nests import KeyPath, flatten, joined

_MOST_CLASSES = 1 << 16


def is_one_text(field: Field) -> bool:
    return field.dtype == TEXT and not (field.shape or field.is_image)


def number_classes(proposal: Proposal) -> None:
    """A blank is no class."""
    for word in proposal.choices.classes:
        fields = every_field(proposal.tables)
        if not (name := find_feature(fields, word)):
            known = names.listed(name for name, field in fields.items() if is_one_text(field))
            raise UsageError(
                f"--classes '{word}' names no feature. Those of text: {known or 'none'}."
            )
        if fields[name].class_names:
            continue
        if not is_one_text(fields[name]):
            held = f"'{joined(name)}' is {fields[name].summary}"
            raise UsageError(f"--classes needs one text an example, but {held}. Drop it.")
        values = set[str]()
        for table in (one.table for one in proposal.tables if name in flatten(one.table.fields)):
            for block in column_blocks(table, name):
                values.update(map(text, {*as_array(block, TEXT).tolist()}))
                if len(values) > _MOST_CLASSES:
                    held = f"'{joined(name)}' has over {_MOST_CLASSES:,} different values"
                    raise UsageError(f"{held}, too many for --classes. Drop it.")
        if not (values := values - {""}):
            raise UsageError(f"'{joined(name)}' is blank in all rows. Drop it from --classes.")
        classify(proposal, name, values)


def classify(proposal: Proposal, name: KeyPath, values: Iterable[str]) -> None:
    classes = tuple(sorted(values, key=lambda value: (natural_key(value), value)))
    for place, source in enumerate(proposal.tables):
        if name in flatten(source.table.fields):
            table = Classified(source.table, name, classes)
            proposal.tables[place] = dataclasses.replace(source, table=table)
