"""`Meaning`, as the metadata of a source or a dataset gives it. docs/format.md has the keys."""

import collections
import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import cast

from scitfds.storage.schema import Feature
from scitfds.support.types import Json

# The owner of what concerns no one feature. A group's name starts with it.
ROOT = "/"
BY_SOURCE = "by_source"
CLASS_LIST = re.compile(r"(list_)?(classes|categories)|(class|label|target|category)_?names", re.I)
COLUMN_LIST = re.compile(r"columns|(col|column|feature|channel|variable|field)_?names", re.I)
# As an attribute, it names the variables along an axis in Anemoi's stores.
VARIABLES = re.compile(r"variables", re.I)
UNITS = re.compile(r"y?units?", re.I)
FILL = re.compile(r"_?fill_?value|missing_?value|_?no_?data(_?value)?|undetect", re.I)
# The part of the packing that a conversion applies, by the CF conventions.
CF_SCALING = ("scale_factor", "add_offset", "_Unsigned")
CF_FILLS = ("_FillValue", "missing_value")
_ANYWHERE = re.compile(
    "|".join(
        [*CF_SCALING, *(some.pattern for some in (FILL, UNITS, CLASS_LIST, COLUMN_LIST, VARIABLES))]
    )
    + r"|calendar|enum|bscale|bzero|flag_(values|masks|meanings)|time_?(origin|zone)",
    re.IGNORECASE,
)
# On a file or a group, these are as likely to be the parameters of a run.
_ON_AN_ARRAY = re.compile(
    r"scale|scaling_factor|offset|slope|intercept|conversion|gain|quantity", re.IGNORECASE
)


@dataclasses.dataclass(frozen=True)
class Meaning:
    """Of one feature, or of a group. Each field is the key of the metadata that holds it.

    Attributes:
        attributes: Those that give meaning: packing, fill values, calendar, flags and so on.
        columns: The names along its last axis.
        axes: The name of each axis of an example, or "".
        coordinates: By name, as `coordinates.summary` gives them.
        subgroups: Attributes as above, of groups beside its array, as `group@name`.
        default_fills: What netCDF fills it with, where it names no value of its own.
    """

    attributes: Mapping[str, Json] = dataclasses.field(default_factory=dict)
    units: Json = None
    class_names: Json = None
    columns: Json = None
    axes: Json = None
    coordinates: Mapping[str, Mapping[str, Json]] = dataclasses.field(default_factory=dict)
    subgroups: Mapping[str, Json] = dataclasses.field(default_factory=dict)
    default_fills: Json = None


SECTIONS = tuple(field.name for field in dataclasses.fields(Meaning))
# By owner.
Meanings = dict[str, Meaning]
_NESTED = ("attributes", "coordinates", "subgroups")


def gives_meaning(attribute: str, of_array: bool = True) -> bool:
    return bool(_ANYWHERE.fullmatch(attribute) or (of_array and _ON_AN_ARRAY.fullmatch(attribute)))


def section(metadata: Mapping[str, Json], key: str) -> Mapping[str, Json]:
    """A builder may put a list or a word under one of our keys. That is then of the whole."""
    found = metadata.get(key) or {}
    return found if isinstance(found, Mapping) else {ROOT: found}


def meanings_in(metadata: Mapping[str, Json], features: Collection[str]) -> Meanings:
    """An attribute that is among the `features`, as `x@units`, comes with each example instead."""
    found: dict[str, dict[str, Json]] = collections.defaultdict(dict)
    for key in SECTIONS:
        for owner, value in section(metadata, key).items():
            if key not in _NESTED or isinstance(value, Mapping):
                found[owner][key] = value
    # A scalar or a short array stays with its own attributes, under its source's name.
    for name in section(metadata, "arrays"):
        found.pop(ROOT + name, None)
    for owner, parts in found.items():
        said = cast(Mapping[str, Json], parts.get("attributes", {}))
        carried = [name for name in said if f"{owner.lstrip(ROOT)}@{name}" in features]
        parts["attributes"] = {
            name: value
            for name, value in said.items()
            if gives_meaning(name, not owner.startswith(ROOT)) and name not in carried
        }
        if beside := cast(Mapping[str, Json], parts.get("subgroups")):
            own = [name for name in features if "@" in name]
            parts["subgroups"] = {
                key: value for key, value in beside.items() if not any(n.endswith(key) for n in own)
            }
        if any(map(UNITS.fullmatch, carried)):
            parts.pop("units", None)
    return {owner: Meaning(**parts) for owner, parts in found.items()}  # type: ignore[arg-type]


def meanings_by_source(
    metadata: Mapping[str, Json], features: Collection[str]
) -> dict[str, Meanings]:
    """Of a whole dataset: an entry for each way in which its sources describe it."""
    found, seen = {}, set[str]()
    for label, own in {**section(metadata, BY_SOURCE)}.items() or [("", {})]:
        whole = cast(dict[str, Json], _overlaid(metadata, own, depth=3))
        meanings = meanings_in(whole if isinstance(own, Mapping) else metadata, features)
        if (text := repr(meanings)) not in seen:
            seen.add(text)
            found[label] = meanings
    return found


def agreed_axes(
    features: Iterable[Feature], sources: Sequence[Meanings]
) -> dict[str, Sequence[str]]:
    """The names of each feature's axes, where all sources give the same."""
    found: dict[str, Sequence[str]] = {}
    for feature in features:
        first, *others = (some.get(feature.name, Meaning()).axes for some in sources)
        fits = isinstance(first, list) and len(first) == len(feature.whole_shape)
        if fits and all(other == first for other in others):
            found[feature.name] = [*map(str, cast(list[Json], first))]
    return found


def _overlaid(common: Json, own: Json, depth: int) -> Json:
    if not (depth and isinstance(common, Mapping) and isinstance(own, Mapping)):
        return own
    return {**common, **{k: _overlaid(common.get(k), value, depth - 1) for k, value in own.items()}}
