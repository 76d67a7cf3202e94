"""What gives stored numbers their meaning, and the check that all sources agree on it."""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from scitfds.formats.attributes import as_json, attribute_as_json, text
from scitfds.formats.contents import Array, Contents
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity
from scitfds.planning.propose.metadata import (
    CLASS_LIST,
    COLUMN_LIST,
    Metadata,
    Section,
    is_called_a_list,
)
from scitfds.planning.read.arrays import Feature
from scitfds.planning.unpacking import PACKING
from scitfds.support.nests import KeyPath, joined
from scitfds.support.types import Json

_ANYWHERE = re.compile(
    r"scale_factor|add_offset|_?fill_?value|missing_value|_unsigned|y?units?|calendar|enum|bscale"
    rf"|bzero|flag_(values|masks|meanings)|time_?(origin|zone)|{CLASS_LIST.pattern}"
    rf"|{COLUMN_LIST.pattern}",
    re.IGNORECASE,
)
# On a file or a group, these are as likely to be the parameters of a run.
_ON_AN_ARRAY = re.compile(r"scale|scaling_factor|offset|slope|intercept|conversion|gain", re.I)
COORDINATE = re.compile(
    r"[txyz]|times?|lat|latitude|lon|longitude|levels?|depths?|heights?|wavelengths?"
    r"|wavenumbers?|freqs?|frequency|frequencies|energy|energies|redshifts?|channels?|bands?|bins"
    r"|edges|grid|axis|ids?|coords?|coordinates?",
    re.IGNORECASE,
)
# Fewer numbers than this may rise or fall by chance.
_LEAST_UNNAMED_COORDINATE = 8
# Each says no more than an attribute that is absent.
_DEFAULTS: dict[str, tuple[Json, ...]] = {
    "scale_factor": (1,),
    "add_offset": (0,),
    "_unsigned": ("false",),
    "calendar": ("standard", "gregorian"),
}
UNPACKED = Alternative("physical values, by each file's own packing", {"unpack": True})
_UNPACKS = re.compile(rf"attribute ({'|'.join(PACKING)}) of| since ")
_SHOWN_CHARACTERS = 60


class Subject(NamedTuple):
    words: str
    skip: str  # the pattern that leaves out what it concerns, if that helps
    must_exist: bool = True  # a source that is silent on it differs from one that is not


@dataclasses.dataclass(frozen=True)
class Meaning:
    compared: str
    shown: str = dataclasses.field(compare=False)

    @classmethod
    def of(cls, value: Json) -> "Meaning":
        # As text, NaN equals NaN. Read back as floats, 1 equals 1.0.
        plain = json.loads(json.dumps(value, sort_keys=True), parse_int=_exact_float)
        whole = repr(json.loads(json.dumps(value)))
        return cls(
            repr(plain), whole[:_SHOWN_CHARACTERS] + "..." * (len(whole) > _SHOWN_CHARACTERS)
        )


Meanings = dict[Subject, Meaning]
_ABSENT = Meaning("", "none")


@dataclasses.dataclass(frozen=True)
class Claimant:
    """A source, and what it says that its values mean."""

    path: Path
    label: str
    meanings: Meanings


def gives_meaning(attribute: str, of_array: bool) -> bool:
    return bool(_ANYWHERE.fullmatch(attribute) or (of_array and _ON_AN_ARRAY.fullmatch(attribute)))


def of_attributes(attributes: Mapping[str, Json]) -> Meanings:
    """For attributes that are named as features are: `x@units`."""
    found: Meanings = {}
    for key, value in attributes.items():
        owner, _, name = key.rpartition("@")
        if gives_meaning(name, bool(owner)) and not _is_default(name, value):
            found[Subject(f"the attribute {name} of '{owner or '/'}'", owner)] = Meaning.of(value)
    return found


def in_metadata(metadata: Metadata, features: Container[str]) -> Meanings:
    """Packing, units, calendars, classes and column names, unless each example has its own."""
    found: Meanings = {}
    for owner, attributes in cast(dict[str, Section], metadata.get("attributes", {})).items():
        # A scalar or a short array stays with its own attributes, under its source's name.
        if owner[1:] in metadata.get("arrays", {}) or not isinstance(attributes, dict):
            continue
        is_feature = not owner.startswith("/")
        for name, value in attributes.items():
            is_carried = f"{owner.lstrip('/')}@{name}" in features
            if gives_meaning(name, is_feature) and not (is_carried or _is_default(name, value)):
                subject = Subject(f"the attribute {name} of '{owner}'", owner * is_feature)
                found[subject] = Meaning.of(value)
    for key in ("units", "class_names", "columns"):
        for name, value in metadata.get(key, {}).items():
            found[Subject(f"the {key.replace('_', ' ')} of '{name}'", name)] = Meaning.of(value)
    return found


def _is_default(name: str, value: Json) -> bool:
    is_nan = isinstance(value, float) and math.isnan(value)
    return is_nan or value in ("", None, *_DEFAULTS.get(name.lower(), ()))


def along_axes(
    contents: Contents, features: Mapping[Array, Sequence[Feature]], rest: Iterable[Array]
) -> Meanings:
    """The names and coordinates, among the arrays that are no features, of an example's axes."""
    found: Meanings = {}
    lengths, dims, named = set[int | None](), set[str](), set[str]()
    for array, some in features.items():
        lengths.update(length for feature in some for length in feature.shape)
        sparse = np.ravel(contents.attribute(array.path[:-1], "shape"))  # type: ignore[arg-type]
        lengths.update(sparse[1:].tolist() if sparse.dtype.kind in "iu" else ())
        named.update(text(contents.attribute(array.path, "coordinates")).split())
        dims.update(array.dims)
        if all(array.dims or [""]):
            name = joined(array.name)
            found[Subject(f"the axes of '{name}'", name, False)] = Meaning.of([*array.dims])
    for array in (array for array in rest if array.ndim and array.size):
        name = array.name[-1]
        is_listed = array.is_text and is_called_a_list(name)
        is_marked = is_listed or name in named or (array.is_coordinate and name in dims)
        is_vector = array.size in array.shape and array.size > 1
        # Coordinates may be the edges of cells.
        fits = is_vector and bool({array.size, array.size - array.is_numbers} & lengths)
        if (is_marked or fits) and len(array.elements) == 1 and not array.elements[0].sequence:
            with contents.open() as reader:
                values = np.ravel(reader.read(array)[0])
            if is_marked or array.is_text or _is_coordinate(array, values):
                found.update(_of_axis(contents, array, values))
    return found


def _is_coordinate(array: Array, values: np.ndarray) -> bool:
    words = re.split("[_ -]", array.name[-1])
    if COORDINATE.fullmatch(words[-1]):
        return True
    # `channel_mean` is none, unless it is sorted.
    is_likely = len(values) >= _LEAST_UNNAMED_COORDINATE or any(map(COORDINATE.fullmatch, words))
    if not (is_likely and values.dtype.kind in "iuf"):
        return False
    return bool(np.all(values[1:] > values[:-1]) or np.all(values[1:] < values[:-1]))


def _of_axis(
    contents: Contents, array: Array, values: np.ndarray
) -> Iterator[tuple[Subject, Meaning]]:
    name = joined(array.name)
    is_numbers = values.dtype.kind in "iuf"
    held = (values.astype(float) + 0).tobytes() if is_numbers else repr(as_json(values)).encode()
    # Many files may each have long coordinates, so only their ends and a digest are kept.
    first, last = (Meaning.of(as_json(value)).shown for value in values[[0, -1]])
    shown = Meaning.of(as_json(values)).shown if len(values) <= 4 else f"[{first}, ..., {last}]"
    kind = "values" if is_numbers else "names"
    subject = Subject(f"the {kind} in '{name}'", "", must_exist=False)
    yield subject, Meaning(hashlib.sha256(held).hexdigest(), shown)
    for key, value in contents.attributes.get(array.path, {}).items():
        if gives_meaning(key, of_array=True) and not _is_default(key, attribute_as_json(value)):
            subject = Subject(f"the attribute {key} of '{name}'", "", must_exist=False)
            yield subject, Meaning.of(attribute_as_json(value))


def is_packed(metadata: Metadata, feature: str) -> bool:
    """True if --unpack would give it another type."""
    said = cast(Section, metadata.get("attributes", {}).get(feature, {}))
    return " since " in str(said.get("units")) or any(key in said for key in PACKING)


def check_pieces(contents: Contents, path: KeyPath) -> None:
    """A virtual dataset joins its sources' numbers, whatever their attributes say."""
    name, claimants = joined(path), []
    for label, some in contents.pieces.get(path, {}).items():
        named = {f"{name}@{key}": attribute_as_json(value) for key, value in some.items()}
        claimants.append(Claimant(contents.path, label, of_attributes(named)))
    check_agreement(claimants, main=name, unpacks=False)


def check_agreement(
    claimants: Sequence[Claimant], main: str, *ways: Alternative, unpacks: bool = True
) -> None:
    """Raises an `Ambiguity` that names the first difference. No answer leaves out `main`."""
    differing: dict[Subject, tuple[Claimant, Claimant]] = {}
    for subject in dict.fromkeys(subject for one in claimants for subject in one.meanings):
        first, *others = (one for one in claimants if subject.must_exist or subject in one.meanings)
        for other in others:
            if other.meanings.get(subject) != first.meanings.get(subject):
                differing[subject] = first, other
                break
    if not differing:
        return
    subject, pair = next(iter(differing.items()))
    shown = {s: [each.meanings.get(s, _ABSENT).shown for each in pair] for s in differing}
    one, another = shown[subject]
    another = "others" if one == another else another
    cause = (
        f"one number would mean different things: {subject.words}: {one} in {pair[0].label}, but "
        f"{another} in {pair[1].label}"
    )
    # Units and class names are also listed as the attributes or arrays that they come from.
    if more := [other.words for other in differing if shown[other] != shown[subject]]:
        cause += f". Also different: {', '.join(more[:3])}" + ", and more" * (len(more) > 3)
    if unpacks and any(_UNPACKS.search(" ".join((s.words, *shown[s]))) for s in differing):
        ways = (UNPACKED, *ways)
    skipped = list(dict.fromkeys(subject.skip for subject in differing))
    if all(skipped) and main not in skipped:
        patterns = [names.anywhere(tuple(name.split("/"))) for name in skipped]
        ways = (*ways, Alternative(f"without {names.listed(skipped)}", {"skip": [*patterns]}))
    mixed = Alternative("the values as they are stored, mixed", {"allow_mixed": True})
    raise Ambiguity(pair[1].path, f"{cause}. The sources can be converted apart", [*ways, mixed])


def _exact_float(digits: str) -> float | int:
    return float(digits) if abs(int(digits)) < 2**53 else int(digits)
