"""One stored number must mean one thing: the comparison for sources, appends and mixtures."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from scitfds.storage.meaning.description import CF_FILLS, UNITS, Meaning, Meanings
from scitfds.support.cf_time import TimeUnits, calendar_name
from scitfds.support.types import Json

# Each says no more than an attribute that is absent.
_DEFAULTS: dict[str, Json] = {"scale_factor": 1, "add_offset": 0, "_unsigned": "false"}
_DEFAULTS |= {"calendar": "standard"}
_SHOWN_CHARACTERS = 60


class Subject(NamedTuple):
    owner: str
    key: str  # an attribute in lower case, or a part of the `Meaning`
    is_optional: bool = False  # a source that is silent on it agrees with all


class _Fact(NamedTuple):
    words: str
    compared: str
    shown: str

    @classmethod
    def of(cls, words: str, attribute: str, value: Json) -> "_Fact":
        return cls(words, spelling_of(attribute, value), repr(json.loads(json.dumps(value))))


@dataclasses.dataclass(frozen=True)
class Difference:
    words: str
    labels: tuple[str, str]
    values: tuple[str, str]

    def __str__(self) -> str:
        one, other = self.values
        other = "others" if one == other else other
        return f"{self.words}: {one} in {self.labels[0]}, but {other} in {self.labels[1]}"


def differences(claims: Mapping[str, Meanings]) -> dict[Subject, Difference]:
    """For each subject on which the labelled sources disagree, the first two that do."""
    each = {
        label: dict(fact for pair in meanings.items() for fact in _facts(*pair))
        for label, meanings in claims.items()
    }
    found = {}
    for subject, fact in {s: f for facts in each.values() for s, f in facts.items()}.items():
        absent = _Fact(fact.words, "", "none")
        first, *others = (
            (label, facts.get(subject, absent))
            for label, facts in each.items()
            if subject in facts or not subject.is_optional
        )
        if other := next((one for one in others if one[1].compared != first[1].compared), None):
            values = _shortened(first[1].shown), _shortened(other[1].shown)
            found[subject] = Difference(fact.words, (first[0], other[0]), values)
    return found


def differences_between(
    datasets: Sequence[Mapping[str, Meanings]], may_mix: Callable[[Iterable[bool]], bool]
) -> dict[Subject, Difference]:
    """Each dataset has several claims if --allow_mixed let its own sources disagree.

    That choice stands for a subject if it was made for `any` or for `all` of them, by `may_mix`.
    """
    own = [differences(claims) for claims in datasets]
    found = differences({k: one for claims in datasets for k, one in claims.items()})
    return {s: one for s, one in found.items() if not may_mix(s in mixed for mixed in own)}


def _facts(owner: str, meaning: Meaning) -> Iterator[tuple[Subject, _Fact]]:
    yield from _of_attributes(owner, meaning.attributes, f"'{owner}'")
    for key, value in (
        ("units", meaning.units),
        ("class names", meaning.class_names),
        ("columns", meaning.columns),
    ):
        if value:
            words = f"the {key} of '{owner}'"
            yield Subject(owner, f"the {key}"), _Fact.of(words, key, value)
    # Only some files name their axes, have coordinates, or were stored with either.
    axes = meaning.axes if isinstance(meaning.axes, list) else []
    for place, axis in (pair for pair in enumerate(axes) if pair[1]):
        words, shown = f"the axes of '{owner}'", repr(axes)
        yield Subject(owner, f"axis {place}", True), _Fact(words, str(axis), shown)
        yield Subject(owner, f"axis '{axis}'", True), _Fact(words, str(axes.index(axis)), shown)
    for name, said in meaning.coordinates.items():
        if isinstance(said, Mapping) and "sha256" in said:
            fact = _Fact(f"the values in '{name}'", str(said["sha256"]), str(said.get("values")))
            yield Subject(owner, f"values {name}", True), fact
            attributes = {k: v for k, v in said.items() if k not in ("values", "sha256")}
            for subject, fact in _of_attributes(owner, attributes, f"'{name}'"):
                yield Subject(owner, f"{name}@{subject.key}", True), fact
    for key, value in meaning.subgroups.items():
        words, name = f"the attribute {key} beside '{owner}'", key.rpartition("@")[2]
        yield Subject(owner, key, True), _Fact.of(words, name, value)


def _of_attributes(
    owner: str, attributes: Mapping[str, Json], place: str
) -> Iterator[tuple[Subject, _Fact]]:
    said = {name: value for name, value in attributes.items() if not _is_default(name, value)}
    # Either name marks a value as missing.
    if fills := [name for name in said if name in CF_FILLS]:
        values = [said.pop(name) for name in fills]
        every = [n for some in values for n in (some if isinstance(some, list) else [some])]
        compared = repr(sorted({spelling_of("", value) for value in every}))
        words = f"the attribute {' or '.join(CF_FILLS)} of {place}"
        shown = " and ".join(map(str, every))
        yield Subject(owner, CF_FILLS[0].lower()), _Fact(words, compared, shown)
    for name, value in said.items():
        words = f"the attribute {name} of {place}"
        yield Subject(owner, name.lower()), _Fact.of(words, name, value)


def spelling_of(attribute: str, value: Json) -> str:
    """Equal for values that say the same."""
    if isinstance(value, str):
        if attribute.lower() == "calendar":
            value = calendar_name(value)
        elif UNITS.fullmatch(attribute):
            with contextlib.suppress(ValueError):
                value = cast(Json, TimeUnits.parse(value))
        elif attribute == "flag_meanings":
            value = value.split()
        elif attribute == "_Unsigned":
            value = value.lower()
    # As text, NaN equals NaN. Read back as floats, 1 equals 1.0.
    return repr(json.loads(json.dumps(value, sort_keys=True), parse_int=_exact_float))


def _is_default(name: str, value: Json) -> bool:
    if value in ("", None) or (isinstance(value, float) and math.isnan(value)):
        return True
    default = _DEFAULTS.get(name.lower())
    return default is not None and spelling_of(name, value) == spelling_of(name, default)


def _exact_float(digits: str) -> float | int:
    return float(digits) if abs(int(digits)) < 2**53 else int(digits)


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
