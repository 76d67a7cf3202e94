"""The names of classes, which Hugging Face's `datasets` keeps in the metadata of a schema."""

import json
from collections.abc import Iterator, Mapping

from scitfds.formats.tables import distinct_names
from scitfds.support.nests import KeyPath
from scitfds.support.types import Json

Classes = tuple[str, ...]


def classes_by_column(metadata: Mapping[bytes, bytes] | None) -> dict[KeyPath, Classes]:
    """A path names a column and the fields of its structs. A list adds nothing to it."""
    try:
        return dict(_walk(json.loads((metadata or {})[b"huggingface"])["info"]["features"], ()))
    except (ValueError, LookupError, TypeError, RecursionError):  # absent, or another writer's
        return {}


def _walk(feature: Json, path: KeyPath) -> Iterator[tuple[KeyPath, Classes]]:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)} if names:
            # ImageNet has two classes called crane.
            distinct, _ = distinct_names([(str(name),) for name in names])
            yield path, tuple(name for (name,) in distinct)
        case [item] | {"_type": "Sequence" | "List" | "LargeList", "feature": item}:
            yield from _walk(item, path)
        case dict(members):
            for name, member in members.items():
                yield from _walk(member, (*path, name))
