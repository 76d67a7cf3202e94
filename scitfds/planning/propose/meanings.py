"""The check that all sources agree on what their numbers mean, and the ways on if they do not."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from scitfds.formats.attributes import attribute_as_json
from scitfds.formats.contents import Contents
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity
from scitfds.planning.propose.metadata import Metadata, Section
from scitfds.storage.meaning.comparison import differences, spelling_of
from scitfds.storage.meaning.description import (
    CF_FILLS,
    CF_SCALING,
    ROOT,
    UNITS,
    Meanings,
    meanings_in,
)
from scitfds.support.nests import KeyPath, joined
from scitfds.support.types import Json

UNPACKED = Alternative(
    "physical values, by each file's own packing and time origin", {"unpack": True, "raw": None}
)
_UNPACKS = re.compile(rf"attribute ({'|'.join([*CF_SCALING, *CF_FILLS])}) | since ")
_MOST_NAMED = 3


class Claimant(NamedTuple):
    """A source, and what it says that its values mean."""

    path: Path
    label: str
    meanings: Meanings


def is_packed(metadata: Metadata, feature: str) -> bool:
    """True if --unpack would give it another type."""
    said = meanings_in(metadata, ()).get(feature)
    attributes = said.attributes if said else {}
    is_time = " since " in str(attributes.get("units"))
    return is_time or any(key in attributes for key in (*CF_SCALING, *CF_FILLS))


def check_pieces(contents: Contents, path: KeyPath) -> None:
    """A virtual dataset joins its sources' numbers, whatever their attributes say."""
    name, claimants = joined(path), []
    for label, some in contents.pieces.get(path, {}).items():
        said: Section = {key: attribute_as_json(value) for key, value in some.items()}
        claimants.append(
            Claimant(contents.path, label, meanings_in({"attributes": {name: said}}, ()))
        )
    check_agreement(claimants, main=name, unpacks=False)


def check_agreement(
    claimants: Sequence[Claimant], main: str, *ways: Alternative, unpacks: bool = True
) -> None:
    """Raises an `Ambiguity` that names the first difference. No answer leaves out `main`."""
    if not (found := differences({one.label: one.meanings for one in claimants})):
        return
    first = next(iter(found.values()))
    cause = f"one number would mean different things: {first}"
    # Units and class names are also listed as the attributes or arrays that they come from.
    if more := [*{one.words: None for one in found.values() if one.values != first.values}]:
        listed = [*more[:_MOST_NAMED], "and more"] if more[_MOST_NAMED:] else more
        cause += f". Also different: {', '.join(listed)}"
    if unpacks and any(_UNPACKS.search(str(one)) for one in found.values()):
        ways = (UNPACKED, *ways)
    owners = list(dict.fromkeys(subject.owner for subject in found))
    if main not in owners and not any(owner.startswith(ROOT) for owner in owners):
        patterns = [names.anywhere(tuple(name.split("/"))) for name in owners]
        ways = (*ways, Alternative(f"without {names.listed(owners)}", {"skip": [*patterns]}))
    mixed = Alternative("the values as they are stored, mixed", {"allow_mixed": True})
    path = next(one.path for one in claimants if one.label == first.labels[1])
    cause += ". The sources can be converted apart or, if that does not matter, with --allow_mixed"
    raise Ambiguity(path, cause, [*ways, mixed])


def spelled_alike(described: Mapping[str, Metadata]) -> dict[str, Metadata]:
    """With the first spelling of equal units and calendars, so that the dataset keeps them."""
    first: dict[tuple[str, str], str] = {}

    def respelled(owner: str, key: str, value: Json) -> Json:
        if isinstance(value, dict):
            return {name: respelled(owner, name, item) for name, item in value.items()}
        if isinstance(value, str) and (key == "calendar" or UNITS.fullmatch(key)):
            return first.setdefault((owner, spelling_of(key, value)), value)
        return value

    return {
        label: {
            key: {owner: respelled(owner, key, value) for owner, value in section.items()}
            if key in ("units", "attributes")
            else section
            for key, section in metadata.items()
        }
        for label, metadata in described.items()
    }
