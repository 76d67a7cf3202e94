"""How an option of a conversion is declared: the values that it takes, and its flag."""

import dataclasses
import enum
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from scitfds.support.arguments import positive_int

T = TypeVar("T")
FORMS = ("bounds", "counts", "starts", "ends", "pairs", "ids", "first", "last")


class Question(enum.Enum):
    """The headings of `--help`."""

    EXAMPLE = "What is one example?"
    COMPANY = "What goes with it?"
    SPLIT = "Which split?"
    STORAGE = "How is it stored?"


@dataclasses.dataclass(frozen=True)
class Kind(Generic[T]):
    wanted: str  # for messages
    fits: Callable[[object], bool]
    default: Callable[[], T]
    parsing: Mapping[str, object] = dataclasses.field(default_factory=dict)  # for `add_argument`
    # From another spelling, such as a flag's words, to the one that `fits`. The rest is unchanged.
    respelled: Callable[[object], object] = lambda value: value


class Flag(NamedTuple):
    question: Question
    arguments: Mapping[str, object]  # of `add_argument`


def option(
    kind: Kind[T],
    question: Question | None = None,
    meaning: str = "",
    metavar: str | tuple[str, str] | None = None,
) -> T:
    """A field of a dataclass. Without a question it has no flag."""
    arguments = {**kind.parsing, "help": meaning, **({"metavar": metavar} if metavar else {})}
    declared = {"kind": kind, "flag": Flag(question, arguments) if question else None}
    return dataclasses.field(default_factory=kind.default, metadata=declared)


def kinds_of(declared: type) -> dict[str, Kind[object]]:
    return {f.name: f.metadata["kind"] for f in dataclasses.fields(declared) if f.metadata}


def flags_of(declared: type) -> dict[str, Flag]:
    fields = dataclasses.fields(declared)
    return {f.name: f.metadata["flag"] for f in fields if f.metadata.get("flag")}


def text(wanted: str) -> Kind[str | None]:
    return Kind(wanted, _is_text, _none)


def one_of(words: Sequence[str]) -> Kind[str | None]:
    return Kind(f"one of {', '.join(words)}", lambda word: word in words, _none, {"choices": words})


def _none() -> None:
    return None


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_ragged(value: object) -> bool:
    return isinstance(value, list) and all(
        _is_texts(one) and (len(one) == 2 or (len(one) == 3 and one[2] in FORMS)) for one in value
    )


def _has_named_groups(value: object) -> bool:
    try:
        return isinstance(value, str) and bool(re.compile(value).groupindex)
    except (re.error, OverflowError, RecursionError):
        return False


def _maps_text_to(fits: Callable[[object], bool]) -> Callable[[object], bool]:
    return lambda value: (
        isinstance(value, dict) and all(isinstance(k, str) and fits(v) for k, v in value.items())
    )


def _axis(word: str) -> int | str:
    return int(word) if word.removeprefix("-").isdecimal() else word


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _lengths(value: object) -> object:
    """Also from 64, "64x64", ["64", "64"] and ["y=64", "x=64"]."""
    value = [value] if type(value) is int else _as_list(value)
    if not (value and isinstance(value, list) and _is_texts(value)):
        return value
    words = re.split(r"[\s,]+|(?<=[0-9])[xX](?=[0-9])", " ".join(value).strip(" ,"))
    if all(word.isdecimal() for word in words):
        return [*map(int, words)]
    pairs = (word.rpartition("=") for word in words)
    named = {name: int(length) for name, _, length in pairs if name and length.isdecimal()}
    return named if len(named) == len(words) else value


def _boundaries(value: object) -> object:
    """Also from one string, ("time", {"test": 2021}) and {"time": {"test": 2021}}."""

    def words(item: object) -> list[str]:
        if isinstance(item, list):
            return [word for one in item for word in words(one)]
        if not isinstance(item, dict):
            return [str(item)]
        return [
            word
            for key, one in item.items()
            for word in ([key, *words(one)] if isinstance(one, dict | list) else [f"{key}={one}"])
        ]

    # A date with spaces in it may have come as several words.
    line = re.sub(r"\s*=\s*", "=", " ".join(map(str, words(value))).strip(" ,"))
    return re.split(r"[\s,]+(?=[^\s,=]+=)", line) if line else []


def _are_boundaries(value: object) -> bool:
    if not (isinstance(value, list) and _is_texts(value)):
        return False
    return (
        len(value) != 1
        and all(re.fullmatch("[^=]+=[^=]+", word) for word in value[1:])
        and "=" not in "".join(value[:1])
    )


def lengths(least: int) -> Kind[list[int] | dict[str, int]]:
    """One for each of some axes, in order or by name."""

    def fits(value: object) -> bool:
        def is_length(length: object) -> bool:
            return type(length) is int and least <= length < 2**63

        is_listed = isinstance(value, list) and all(map(is_length, value))
        return is_listed or _maps_text_to(is_length)(value)

    wanted = f"whole numbers of {least} or more, such as 64 64, or by axis, such as y=64 x=64"
    return Kind(wanted, fits, list, {**_SEVERAL, "metavar": "N"}, _lengths)


_SEVERAL = {"nargs": "+", "action": "extend", "metavar": "NAME"}
# Its flag is None unless it is given, so that a saved plan can supply it.
SWITCH = Kind[bool](
    "true or false",
    lambda value: isinstance(value, bool),
    bool,
    {"action": "store_true", "default": None},
)
COUNT = Kind[int | None](
    "a positive whole number",
    lambda value: type(value) is int and value > 0,
    _none,
    {"type": positive_int},
)
AXIS = Kind[int | str | None](
    "a number or a dimension's name",
    lambda value: type(value) is int or _is_text(value),
    _none,
    {"type": _axis},
)
NAMES = Kind[list[str]]("a list of names", _is_texts, list, _SEVERAL, _as_list)
RUNS = Kind[list[list[str]]](
    f"a list of [arrays, index] or [arrays, index, {' | '.join(FORMS)}]",
    _is_ragged,
    list,
    {**_SEVERAL, "action": "append"},
)
PATH_PATTERN = Kind[str | None](
    "a regular expression with a group such as (?P<run>[0-9]+)", _has_named_groups, _none
)
SHARES = Kind[dict[str, float]](
    "a positive fraction for each split, such as train=0.8 test=0.2",
    _maps_text_to(lambda n: (type(n) is int or type(n) is float) and 0 < n <= 1),
    dict,
    _SEVERAL,
)
BOUNDARIES = Kind[list[str]](
    "a feature and where each split starts, such as time validation=2020 test=2021-06-01",
    _are_boundaries,
    list,
    _SEVERAL,
    _boundaries,
)
RENAMING = Kind[dict[str, str | None]](
    "a new name or null for each feature",
    _maps_text_to(lambda name: name is None or _is_text(name)),
    dict,
)
OF_A_FORMAT = Kind[dict[str, object]]("a mapping of options", _maps_text_to(lambda _: True), dict)
