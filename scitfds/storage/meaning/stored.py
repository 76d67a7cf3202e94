"""What a stored dataset says that its numbers mean, and which of them are no values."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.storage.described import Dataset
from scitfds.storage.meaning import coordinates
from scitfds.storage.meaning.description import (
    FILL,
    ROOT,
    Meaning,
    Meanings,
    meanings_by_source,
    section,
)
from scitfds.storage.schema import Feature
from scitfds.support.types import NOT_A_TIME, Json

# The numbers that stand for a missing value. None if they are not the same in all examples.
Fills = tuple[float, ...] | None
# Those of netCDF's default fill values that no one measures.
_IMPLAUSIBLE = {"float32": 1.875 * 2.0**122, "float64": 1.875 * 2.0**122, "int32": 1 - 2**31}


def stored_meanings(stored: Dataset, label: str) -> dict[str, Meanings]:
    """There is more than one entry where its sources differed."""
    metadata = stored.metadata()
    classes = {f.name: stored.class_names(f) or f.num_classes for f in stored.features}
    listed = section(metadata, "class_names")
    classes |= {f.name: cast(list[str], listed.get(f.name, [])) for f in stored.static}
    whole = {**metadata, "class_names": {name: some for name, some in classes.items() if some}}
    if "coordinates" not in metadata:
        whole["coordinates"] = _among_arrays(stored, metadata)
    found = meanings_by_source(whole, classes)
    if len(found) == 1:
        return {label: next(iter(found.values()))}
    return {f"{label} ({source})": some for source, some in found.items()}


def _among_arrays(stored: Dataset, metadata: Mapping[str, Json]) -> dict[str, Json]:
    """Earlier releases kept coordinates only as short arrays, with nothing to mark them."""
    found: dict[str, dict[str, Json]] = {}
    for name, listed in section(metadata, "arrays").items():
        with contextlib.suppress(ValueError):  # of lists that differ in length
            values, said = np.array(listed), section(metadata, "attributes").get(ROOT + name)
            for feature in stored.features:
                fits = coordinates.fits(values.shape, values.dtype.kind in "iuf", feature.shape)
                if fits and coordinates.looks_like_one(name, values.ravel()):
                    summary = coordinates.summary(values.ravel(), cast(dict, said or {}))
                    found.setdefault(feature.name, {})[name] = summary
    return {**found}


def stored_fills(datasets: Sequence[Dataset]) -> dict[str, Fills]:
    """By feature, for those that have any. The datasets agree on all that they name."""
    found: dict[str, Fills] = {}
    for name, fills in (pair for stored in datasets for pair in _fills_in(stored).items()):
        known = found.get(name, ())
        found[name] = None if known is None or fills is None else tuple(sorted({*known, *fills}))
    return found


def known_fills(fills: Mapping[str, Fills], feature: str) -> tuple[float, ...]:
    if (found := fills.get(feature, ())) is None:
        raise UsageError(
            f"The fill value of '{feature}' differs between its examples, so which values are "
            "missing is not known. Convert it with --unpack, or leave it out with features=[...]."
        )
    return found


def _fills_in(stored: Dataset) -> dict[str, Fills]:
    features = stored.every_feature
    names = {feature.name for feature in features}
    each = meanings_by_source(stored.metadata(), names).values()
    # Earlier releases noted neither netCDF's default fill values nor that a source was netCDF.
    lacks_defaults = bool(stored.options.get("converted")) and "raw" not in stored.options
    carried = (name.rpartition("@") for name in names)
    varying = {owner for owner, _, attribute in carried if FILL.fullmatch(attribute)}
    found: dict[str, Fills] = {}
    for feature in (feature for feature in features if feature.dtype.kind in "biuf"):
        # The rows of one array that vary in length lie below its name.
        owner = feature.name.removesuffix("/values")
        meanings = [some.get(feature.name) or some.get(owner) or Meaning() for some in each]
        named = {frozenset(_named(feature, meaning)) for meaning in meanings}
        fills = {*frozenset().union(*named)}
        if feature.optional:
            wide = feature.widened().dtype
            fills.add(float(np.finfo(wide).min) if wide.kind == "f" else np.iinfo(wide).min)
        for meaning in meanings:
            if lacks_defaults and "_FillValue" not in meaning.attributes:
                meaning = _with_default(feature, meaning)
            fills.update(_as_stored(feature, meaning, meaning.default_fills))
            if meaning.units and feature.dtype == np.int64:
                fills.add(NOT_A_TIME)
        if len(named) > 1 or {feature.name, owner} & varying:
            found[feature.name] = None
        elif fills:
            found[feature.name] = tuple(sorted(fills))
    return found


def _with_default(feature: Feature, meaning: Meaning) -> Meaning:
    is_packed = feature.dtype == np.int16 and "scale_factor" in meaning.attributes
    default = 1 - 2**15 if is_packed else _IMPLAUSIBLE.get(feature.dtype.name)
    return dataclasses.replace(meaning, default_fills=default)


def _named(feature: Feature, meaning: Meaning) -> Iterator[float]:
    for key, value in {**meaning.subgroups, **meaning.attributes}.items():
        if FILL.fullmatch(key.rpartition("@")[2]):
            yield from _as_stored(feature, meaning, value)


def _as_stored(feature: Feature, meaning: Meaning, said: Json) -> Iterator[float]:
    """A value that the feature's type cannot hold marks nothing. Floats are rounded to it."""
    dtype, is_unsigned = feature.dtype, str(meaning.attributes.get("_Unsigned")).lower() == "true"
    for given in said if isinstance(said, list) else [said]:
        with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
            value = given if isinstance(given, int) else float(cast(str, given))
            if dtype.kind == "f":
                yield from filter(np.isfinite, [dtype.type(value).item()])
            elif dtype.kind != "b" and value == int(value):
                is_wrapped = is_unsigned and value > np.iinfo(dtype).max
                value = int(value) - (256**dtype.itemsize if is_wrapped else 0)
                if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                    yield value
