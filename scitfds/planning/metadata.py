"""Attributes and short arrays as `info.metadata`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import h5py
import numpy as np

from scitfds.planning import doubts
from scitfds.planning.arrays import Array
from scitfds.planning.attributes import as_json, attributes_as_json
from scitfds.planning.slots import Slot, enum_names
from scitfds.support import nests

BY_SOURCE = "by_source"
_BY_FEATURE = ("units", "class_names", "columns", "attributes")
_UNITS = re.compile(r"y?units?", re.IGNORECASE)
_PACKING = ("scale_factor", "add_offset", "_Unsigned")


def read_short(file: h5py.File, array: Array) -> Any:
    values = [as_json(np.asarray(values)) for values in array.read(file)]
    if not array.elements[0].path:
        return values[0]
    return nests.nest({e.path: value for e, value in zip(array.elements, values, strict=True)})


def describe_features(
    features: Iterable[tuple[Array, Sequence[Slot]]],
    attributes: Mapping[nests.KeyPath, dict[str, Any]],
    short: Mapping[nests.KeyPath, Any],
) -> dict[str, Any]:
    """Metadata for one file or member.

    Args:
        attributes, short: The attributes, and the values of short arrays, by `Array.name`. The
            attributes of a feature's array are filed under the feature's name.
    """
    found: dict[str, dict[str, Any]] = {key: {} for key in (*_BY_FEATURE, "arrays")}
    unclaimed = {name: attributes_as_json(some) for name, some in attributes.items() if some}
    features = list(features)
    for array, slots in features:
        own = unclaimed.pop(array.name, {}) if not slots[0].element.path else {}
        for slot in slots:
            _describe_slot(found, slot, own)
    found["attributes"].update({"/" + nests.joined(name): some for name, some in unclaimed.items()})
    found["arrays"] = {nests.joined(name): values for name, values in short.items()}
    for name, values in short.items():
        _attach_names(found, name, values, features)
    return {key: some for key, some in found.items() if some}


def _describe_slot(found: dict[str, Any], slot: Slot, attributes: dict[str, Any]) -> None:
    name, element = nests.joined(slot.name), slot.element
    if extended := {**attributes, **({"enum": dict(element.enum)} if element.enum else {})}:
        found["attributes"][name] = extended
    if element.units:
        found["units"][name] = element.units
    if classes := enum_names(element) or _flag_meanings(attributes):
        found["class_names"][name] = list(classes)
    for key, value in attributes.items():
        if _UNITS.fullmatch(key) and isinstance(value, str) and value:
            found["units"][name] = value
        elif doubts.CLASS_LIST.fullmatch(key) and _is_names(value) and element.is_integer:
            found["class_names"][name] = value
        elif doubts.COLUMN_LIST.fullmatch(key) and _is_names(value, slot):
            found["columns"][name] = value


def _flag_meanings(attributes: dict[str, Any]) -> list[str]:
    meanings = str(attributes.get("flag_meanings")).split()
    return meanings if attributes.get("flag_values") == list(range(len(meanings))) else []


def _is_names(value: Any, along: Slot | None = None) -> bool:
    is_texts = isinstance(value, list) and bool(value) and all(isinstance(v, str) for v in value)
    return is_texts and (along is None or along.outer[-1:] == (len(value),))


def _attach_names(
    found: dict[str, Any],
    name: nests.KeyPath,
    values: Any,
    features: Sequence[tuple[Array, Sequence[Slot]]],
) -> None:
    """Gives a list of class or column names to the one feature that it can belong to."""
    slots = [(array, slot) for array, some in features for slot in some]
    if doubts.CLASS_LIST.fullmatch(name[-1]) and _is_names(values):
        codes = [slot for array, slot in slots if array.name == (*name[:-1], "codes")]
        labels = (slot for _, slot in slots if doubts.LABEL.fullmatch(slot.name[-1]))
        key, owners = "class_names", codes or [s for s in labels if s.element.is_integer]
    elif doubts.COLUMN_LIST.fullmatch(name[-1]):
        key, owners = "columns", [slot for _, slot in slots if _is_names(values, slot)]
    else:
        return
    if len(owners) == 1:
        found[key].setdefault(nests.joined(owners[0].name), values)


def merged(by_label: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """What all sources agree on, with the rest under `by_source`."""
    common, own = _agreed(list(by_label.values()), depth=3)
    differing = {label: some for label, some in zip(by_label, own, strict=True) if some}
    return {**common, BY_SOURCE: differing} if differing else common


def _agreed(sides: Sequence[dict[str, Any]], depth: int) -> tuple[Any, list[dict[str, Any]]]:
    common: dict[str, Any] = {}
    own: list[dict[str, Any]] = [{} for _ in sides]
    for key in dict.fromkeys(key for side in sides for key in side):
        holders = [place for place, side in enumerate(sides) if key in side]
        values = [sides[place][key] for place in holders]
        if len(holders) < len(sides):
            differing = values
        elif len({json.dumps(value) for value in values}) == 1:  # as text, NaN equals NaN
            common[key], differing = values[0], []
        elif depth > 1 and all(isinstance(value, dict) for value in values):
            shared, differing = _agreed(values, depth - 1)
            common.update({key: shared} if shared else {})
        else:
            differing = values
        for place, value in zip(holders, differing, strict=False):
            own[place].update({key: value} if value != {} else {})
    return common, own


def with_new_names(metadata: dict[str, Any], names: Mapping[str, str | None]) -> dict[str, Any]:
    """After features were renamed, or left out."""
    result = dict(metadata)
    for key in set(_BY_FEATURE) & metadata.keys():
        pairs = ((names.get(name, name), value) for name, value in metadata[key].items())
        result[key] = {name: value for name, value in pairs if name is not None}
    return result


def packed_features(metadata: dict[str, Any], features: Iterable[str]) -> list[str]:
    """Features whose stored numbers are not yet the physical values."""
    sides = [metadata, *metadata.get(BY_SOURCE, {}).values()]
    attributes = [side.get("attributes", {}) for side in sides]
    return [
        name
        for name in features
        if any(isinstance(a.get(name), dict) and a[name].keys() & _PACKING for a in attributes)
    ]
