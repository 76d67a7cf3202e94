"""Checks on the fields of tables, and one schema for several."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats.parts import Field
from scitfds.formats.tables import Table
from scitfds.storage.tfrecord.framing import MAX_RECORD_BYTES
from scitfds.support import nests
from scitfds.support.console import format_bytes

Fields = Mapping[nests.KeyPath, Field]


def nested_fields(path: Path, fields: Sequence[tuple[nests.KeyPath, Field]]) -> nests.Tree[Field]:
    """Refuses two features that a record could not tell apart."""
    taken = {nests.joined(name[:depth]) for name, _ in fields for depth in range(1, len(name))}
    groups = set(taken)
    for name, _ in fields:
        text = nests.joined(name)
        holds_others = text in groups and any(n[: len(name)] == name != n for n, _ in fields)
        if holds_others or (text in taken and text not in groups):
            cause = f"two features would both be named '{text}'"
            raise SourceError(path, cause, "Leave one out with --skip, or rename it.")
        taken.add(text)
        groups.discard(text)
    return nests.nest(dict(fields))


def check_example_size(path: Path, nbytes: int) -> None:
    if nbytes >= MAX_RECORD_BYTES:
        cause = f"one example would take {format_bytes(nbytes)}, over the 2 GiB limit of a record"
        raise SourceError(path, cause, "Make smaller examples with --per row, --axis or --window.")


def least_bytes(fields: Fields) -> int:
    """Of one example."""
    numbers = (field for field in fields.values() if not field.dtype.hasobject)
    return sum(math.prod(n or 0 for n in field.shape) * field.dtype.itemsize for field in numbers)


def describe(field: Field | None) -> str:
    if field is None:
        return "missing"
    kind = "text" if field.dtype.hasobject else field.dtype.name
    kind = f"one of {len(field.class_names)} classes" if field.class_names else kind
    return f"{kind} {field.shape}" if field.shape else kind


def common_fields(tables: Sequence[tuple[str, Table]]) -> Fields:
    """The schema of some labelled tables, or an error that names the first difference."""
    first_label, first = tables[0]
    common = nests.flatten(first.fields)
    for label, table in tables[1:]:
        fields = nests.flatten(table.fields)
        for name in {**common, **fields}:
            merged = _merged(common.get(name), fields.get(name))
            if merged is None:
                here, there = describe(fields.get(name)), describe(common.get(name))
                there = "has other classes" if here == there else f"is {there}"
                raise SourceError(
                    table.path,
                    f"the schemas differ: '{nests.joined(name)}' is {here} in {label}, but {there} "
                    f"in {first_label}",
                    "Convert them apart, or leave that out with --skip. If each file is one "
                    "example, add --per file.",
                )
            common[name] = merged
    return common


def _merged(one: Field | None, other: Field | None) -> Field | None:
    if not one or not other or (one.dtype, len(one.shape)) != (other.dtype, len(other.shape)):
        return None
    if one.class_names and other.class_names and one.class_names != other.class_names:
        return None
    pairs = list(zip(one.shape, other.shape, strict=True))
    if any(a != b and None not in (a, b) for a, b in pairs):
        return None
    shape = tuple(a if a == b else None for a, b in pairs)
    return dataclasses.replace(one, shape=shape, class_names=other.class_names and one.class_names)
