"""What is no feature, as `info.metadata`: attributes, and arrays that are small enough."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.formats.attributes import Attributes, as_json, attribute_as_json
from scitfds.formats.contents import Array, ArrayReader, Contents
from scitfds.planning.names import Renaming, listed
from scitfds.planning.read.arrays import ArrayFeature
from scitfds.storage.meaning.description import (
    BY_SOURCE,
    CF_SCALING,
    CLASS_LIST,
    COLUMN_LIST,
    SECTIONS,
    UNITS,
)
from scitfds.support.nests import KeyPath, joined, nest
from scitfds.support.types import Json

Section = dict[str, Json]
# By the keys of `SECTIONS`, and a few more such as "arrays".
Metadata = dict[str, Section]
TOO_LARGE = "too large for metadata"
# Lengths of arrays.
TINY, SHORT = 16, 256
_MAX_VALUES = 1 << 18
_MAX_BYTES = 16 << 20
# For all files together, so that many files with large metadata do not fill the memory.
_MAX_VALUES_IN_ALL = 1 << 22

# `on_target` and `has_label` are flags, and `n_classes` is a count.
_NO_LABEL = "(?!(.*_)?(on|off|in|at|to|from|per|has|no|n|num)_(label|target|class))"
LABEL = re.compile(rf"y|{_NO_LABEL}(.*_)?(label|target|class)(s|es)?|.*_y|y_.*", re.I)


def is_called_a_list(name: str) -> bool:
    """Of classes or of columns."""
    return bool(CLASS_LIST.fullmatch(name) or COLUMN_LIST.fullmatch(name))


def is_name_list(array: Array, strictly: bool = False) -> bool:
    """A short list of strings. `strictly`: one that is called a list of classes or columns."""
    if not array.is_text or not array.ndim or array.size > _MAX_VALUES:
        return False
    called = is_called_a_list(array.name[-1])
    # One called `classes` may be each row's class, and ends up a feature if it is as long as them.
    if strictly:
        return called and array.name[-1].lower() not in ("classes", "categories")
    return called or (not array.is_variable_length and array.size <= TINY)


def is_minor(array: Array, main_bytes: int) -> bool:
    """Small enough beside the examples to be metadata without asking."""
    if not array.ndim or array.size <= 1 or is_name_list(array):
        return True
    if array.size > _MAX_VALUES:
        return False
    is_tiny = array.size <= TINY and math.prod(array.shape) in array.shape
    if is_tiny or (array.is_text and array.size <= SHORT):
        return array.is_text or 2 * array.nbytes <= main_bytes
    return 10 * array.nbytes < main_bytes


def too_large(arrays: Iterable[Array], main_bytes: int) -> list[KeyPath]:
    return [array.path for array in arrays if not is_minor(array, main_bytes)]


class ShortArrays:
    """Reads each array once, as JSON. Those that are too large go into `skipped`."""

    def __init__(self, skipped: dict[str, str]) -> None:
        self._skipped, self._room = skipped, _MAX_VALUES_IN_ALL
        self._values: dict[Array, Json] = {}

    def read(self, contents: Contents, arrays: Sequence[Array]) -> dict[KeyPath, Json]:
        if new := [array for array in arrays if array not in self._values]:
            with contents.open() as reader:
                self._values.update({array: self._read(reader, array) for array in new})
        return {a.name: self._values[a] for a in arrays if self._values[a] is not None}

    def numbers(self, array: Array) -> np.ndarray | None:
        """Those of an array of real numbers that has been read, which saves opening its file."""
        known, dtype = self._values.get(array), array.elements[0].dtype
        is_plain = array.is_numbers and dtype.kind != "c"
        return np.array(known, dtype) if is_plain and known is not None else None

    def _read(self, reader: ArrayReader, array: Array) -> Json:
        if array.size > min(_MAX_VALUES, self._room) or array.nbytes > _MAX_BYTES:
            reason = f"{array.summary} is no part of an example, and {TOO_LARGE}"
            self._skipped[joined(array.path)] = reason
            return None
        self._room -= array.size
        read = zip(array.elements, reader.read(array), strict=True)
        values = {element.path: as_json(np.asarray(some)) for element, some in read}
        return values[()] if () in values else nest(values)


def attributes_of(
    contents: Contents, arrays: Iterable[Array], below: KeyPath = ()
) -> dict[KeyPath, Attributes]:
    """The attributes of `arrays` by their names, and of the groups from `below` down to them."""
    found = {}
    for array in arrays:
        for depth in range(len(below), len(array.path)):
            if array.path[:depth] in contents.attributes:
                found[array.path[len(below) : depth]] = contents.attributes[array.path[:depth]]
        if array.path in contents.attributes:
            found[array.name] = contents.attributes[array.path]
    return found


def other_attributes(contents: Contents) -> dict[KeyPath, Attributes]:
    """The attributes of what holds no usable array, such as a `/metadata` or `/config`."""
    used = {a.path[:depth] for a in contents.arrays for depth in range(len(a.path) + 1)}
    return {path: some for path, some in contents.attributes.items() if path not in used}


def describe(
    features: Mapping[Array, Sequence[ArrayFeature]],
    attributes: Mapping[KeyPath, Attributes],
    short: Mapping[KeyPath, Json],
) -> Metadata:
    """The metadata of one table. `attributes` and `short` arrays are by `Array.name`."""
    found: Metadata = {key: {} for key in SECTIONS}
    unclaimed = {
        owner: {name: attribute_as_json(value) for name, value in some.items()}
        for owner, some in attributes.items()
        if some
    }
    every = [(array, feature) for array, some in features.items() for feature in some]
    for array, feature in every:
        own = {} if feature.element.path else unclaimed.pop(array.name, {})
        _describe_feature(found, feature, own)
    found["attributes"].update({"/" + joined(name): some for name, some in unclaimed.items()})
    found["arrays"] = {joined(name): values for name, values in short.items()}
    # A list of class or column names goes to the one feature that it can belong to.
    for name, values in short.items():
        if CLASS_LIST.fullmatch(name[-1]) and _is_names(values):
            codes = [feature for array, feature in every if array.name == (*name[:-1], "codes")]
            labels = [f for _, f in every if LABEL.fullmatch(f.name[-1]) and f.element.is_integer]
            key, owners = "class_names", codes or labels
        elif COLUMN_LIST.fullmatch(name[-1]):
            key, owners = "columns", [feature for _, feature in every if _is_names(values, feature)]
        else:
            continue
        if len(owners) == 1:
            found[key].setdefault(joined(owners[0].name), values)
    return {key: some for key, some in found.items() if some}


def _describe_feature(found: Metadata, feature: ArrayFeature, attributes: Section) -> None:
    name, element = joined(feature.name), feature.element
    if attributes or element.enum:
        enum = {"enum": dict(element.enum)} if element.enum else {}
        found["attributes"][name] = {**attributes, **enum}
    if any(feature.axes):
        found["axes"][name] = list(feature.axes)
    if element.units:
        found["units"][name] = element.units
    meanings = str(attributes.get("flag_meanings")).split()
    counted = attributes.get("flag_values") == list(range(len(meanings)))
    if classes := element.class_names or (meanings if counted else []):
        found["class_names"][name] = list(classes)
    for key, value in attributes.items():
        if UNITS.fullmatch(key) and isinstance(value, str) and value:
            found["units"][name] = value
        elif CLASS_LIST.fullmatch(key) and _is_names(value) and element.is_integer:
            found["class_names"][name] = value
        elif COLUMN_LIST.fullmatch(key) and _is_names(value, feature):
            found["columns"][name] = value


def _is_names(value: Json, along: ArrayFeature | None = None) -> bool:
    if not (isinstance(value, list) and value and all(isinstance(item, str) for item in value)):
        return False
    return along is None or along.shape[-1:] == (len(value),)


def overlaid(*layers: Metadata) -> Metadata:
    """Where several have an entry, the last one counts."""
    keys = dict.fromkeys(key for layer in layers for key in layer)
    return {k: {n: v for layer in layers for n, v in layer.get(k, {}).items()} for k in keys}


def renamed(metadata: Metadata, names: Renaming) -> Metadata:
    texts = {joined(old): joined(new) if new else None for old, new in names.items()}
    result = dict(metadata)
    for key in metadata.keys() & SECTIONS:
        pairs = ((texts.get(name, name), value) for name, value in metadata[key].items())
        result[key] = {name: value for name, value in pairs if name is not None}
    return result


def merged(by_label: Mapping[str, Metadata]) -> Metadata:
    """What all sources agree on, with the rest under `by_source`."""
    common, own = _agreed(list(by_label.values()), depth=3)
    differing: Section = {label: some for label, some in zip(by_label, own, strict=True) if some}
    return {**common, BY_SOURCE: differing} if differing else common


def extended(stored: Metadata, by_label: Mapping[str, Metadata]) -> Metadata | None:
    """`merged` with more sources. None if they differ in anything that the earlier ones do not."""
    common = {key: some for key, some in stored.items() if key != BY_SOURCE}
    differing = dict(stored.get(BY_SOURCE, {}))
    usual = {_outline(some, 3) for some in differing.values()} or {_outline({}, 3)}
    for label, described in by_label.items():
        _, (lost, own) = _agreed([common, described], depth=3)
        if lost or _outline(own, 3) not in usual:
            return None
        differing.update({label: own} if own else {})
    return {**common, BY_SOURCE: differing} if differing else common


def _outline(value: Json, depth: int) -> frozenset[object]:
    items = value.items() if depth and isinstance(value, dict) else ()
    return frozenset((key, _outline(item, depth - 1)) for key, item in items)


def _agreed(sources: Sequence[dict], depth: int) -> tuple[dict, list[dict]]:
    common = {}
    own: list[dict] = [{} for _ in sources]
    for key in dict.fromkeys(key for source in sources for key in source):
        holders = [place for place, source in enumerate(sources) if key in source]
        values = [sources[place][key] for place in holders]
        sections = [value for value in values if isinstance(value, dict)]
        # As text, NaN equals NaN.
        if len(values) == len(sources) and len(set(map(json.dumps, values))) == 1:
            common[key], values = values[0], []
        elif depth > 1 and len(sections) == len(sources):
            shared, values = _agreed(sections, depth - 1)
            common.update({key: shared} if shared else {})
        for place, value in zip(holders, values, strict=False):
            own[place].update({key: value} if value != {} else {})
    return common, own


def entries(merged: Metadata, key: str) -> list[tuple[str, Json]]:
    """Those of a section that all sources agree on, and then each source's own."""
    sources = cast(dict[str, Metadata], merged.get(BY_SOURCE, {})).values()
    return [entry for source in (merged, *sources) for entry in source.get(key, {}).items()]


def packing_notices(merged: Metadata, features: Iterable[str]) -> Iterator[str]:
    """Of features whose stored numbers are not yet the physical values."""
    own = cast(dict[str, Metadata], merged.get(BY_SOURCE, {})).values()
    features = set(features)
    for place, sources in (("", [merged]), (f"['{BY_SOURCE}'][SOURCE]", own)):
        each = (entry for source in sources for entry in source.get("attributes", {}).items())
        held = ((name, some) for name, some in each if name in features and isinstance(some, dict))
        if found := [(name, key) for name, some in held for key in CF_SCALING if key in some]:
            packed, keys = (list(dict.fromkeys(side)) for side in zip(*found, strict=True))
            yield (
                f"{listed(packed)} keep their stored values. For physical ones, apply "
                f"{' and '.join(keys)} from info.metadata{place}['attributes']."
            )
