"""Finds the feature that a flag names, and reads its values as text that any type agrees on."""

from collections.abc import Iterable, Iterator
from typing import cast

from scitfds.errors import UsageError
from scitfds.formats.parts import Field
from scitfds.planning import names
from scitfds.planning.propose.proposal import SourceTable
from scitfds.planning.read.lookup import DistinctKeys, keys_in
from scitfds.planning.read.one_column import column_blocks
from scitfds.support.nests import KeyPath, flatten, joined


def find_feature(features: Iterable[KeyPath], given: str) -> KeyPath | None:
    """The one of this name; or else the one whose name ends so, or whose array has it."""
    texts = {name: "/" + joined(name) for name in features}
    wanted = "/" + given.strip("/")
    unmarked = "/" + joined(names.without_marker(tuple(wanted[1:].split("/")))[1])
    for fits in (
        lambda text: text in (wanted, "/" + given),
        lambda text: text.endswith(wanted),
        lambda text: wanted.endswith(text) or unmarked.endswith(text),
        lambda text: text.endswith((f"{wanted}/codes", "@" + given.removeprefix("@"))),
        lambda text: text.lower().endswith(wanted.lower()),
    ):
        if len(found := [name for name, text in texts.items() if fits(text)]) == 1:
            return found[0]
    return None


def every_field(sources: Iterable[SourceTable]) -> dict[KeyPath, Field]:
    """Also those that some splits lack."""
    return {name: field for one in sources for name, field in flatten(one.table.fields).items()}


def is_one_value(field: Field) -> bool:
    return set(field.shape) <= {1}


class KeyColumn:
    """One feature of a source's table, as keys."""

    def __init__(self, source: SourceTable, name: KeyPath, flag: str) -> None:
        if (field := flatten(source.table.fields).get(name)) is None:
            raise UsageError(f"{flag} needs '{joined(name)}', which {source.label} lacks.")
        if not is_one_value(field):
            raise UsageError(
                f"{flag} needs one value an example, but '{joined(name)}' is {field.summary}."
            )
        listed = cast(list[str], source.metadata.get("class_names", {}).get(joined(name), ()))
        self.class_names = tuple(field.class_names or listed)
        self._table, self._name = source.table, name

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[DistinctKeys]:
        columns = column_blocks(self._table, self._name, start, stop)
        return (keys_in(column, self.class_names) for column in columns)

    def distinct(self) -> dict[str, None]:
        return {key: None for some, _ in self.read() for key in some}
