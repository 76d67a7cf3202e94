"""What a user may decide about a conversion, and the `Ambiguity` that asks them to."""

import dataclasses
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, cast

from scitfds.errors import SourceError, UsageError
from scitfds.formats import registry
from scitfds.support.types import Json, PathLike

PER = ("row", "group", "array", "file", "window")
FORMS = ("bounds", "counts", "starts", "ends", "pairs", "ids")
_EXCLUSIVE = [("stack", "join"), ("window", "ragged"), ("axis", "ragged"), ("rows_of", "ragged")]
_EXCLUSIVE += [("window", "steps"), ("no_splits", "split_from"), ("raw", "unpack")]
_NEEDS = [("table", "on"), ("on", "table"), ("split_by", "splits")]


@dataclasses.dataclass(frozen=True)
class Choices:
    """Each is a flag of `scitfds convert` too. What is left out is inferred.

    The values are plain JSON, since the manifest and the plan file hold them.
    """

    arrays: list[str] = dataclasses.field(default_factory=list)
    skip: list[str] = dataclasses.field(default_factory=list)
    per: str | None = None
    rows_of: str | None = None
    axis: int | str | None = None
    groups: str | None = None
    window: int | None = None
    ragged: list[list[str]] = dataclasses.field(default_factory=list)
    stack: bool = False
    join: bool = False
    steps: bool = False
    beside: bool = False
    carry: list[str] = dataclasses.field(default_factory=list)
    from_path: str | None = None
    table: str | None = None
    on: str | None = None
    unpack: bool = False
    raw: bool = False
    allow_mixed: bool = False
    label: str | None = None
    splits: dict[str, float] = dataclasses.field(default_factory=dict)
    split_by: str | None = None
    split_from: str | None = None
    no_splits: bool = False
    keep_order: bool = False
    zlib: bool = False
    # From the plan file or Python only: a feature's new name, or None to leave it out.
    rename: dict[str, str | None] = dataclasses.field(default_factory=dict)
    # By `FormatOptions.key`, which is how users and files name them.
    format_options: dict[str, dict[str, Json]] = dataclasses.field(default_factory=dict)

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "Choices":
        """Checks options that came from Python or from a file."""
        formats = [options.key for options in registry.all_options()]
        expected = _EXPECTED | dict.fromkeys(formats, _FORMAT_OPTIONS)
        for name in given.keys() - expected.keys():
            raise UsageError(f"There is no option '{name}'. Choose from {', '.join(expected)}.")
        values = cast(dict, _plain({k: value for k, value in given.items() if value is not None}))
        for name in ("arrays", "skip", "carry"):
            if isinstance(values.get(name), str):
                values[name] = [values[name]]
        for name, value in values.items():
            wanted, fits = expected[name]
            if not fits(value):
                raise UsageError(f"The option '{name}' must be {wanted}, not {value!r}.")
        own = {k: {n: v for n, v in values.pop(k, {}).items() if v is not None} for k in formats}
        choices = cls(**values, format_options={key: some for key, some in own.items() if some})
        choices._check_together()
        return choices

    def as_json(self) -> dict[str, Json]:
        """Every option, as `parse` takes them."""
        values = {name: getattr(self, name) for name in _EXPECTED}
        return values | {o.key: self.format_options.get(o.key, {}) for o in registry.all_options()}

    def given(self) -> dict[str, Json]:
        """The options that differ from their defaults."""
        defaults = Choices().as_json()
        return {name: value for name, value in self.as_json().items() if value != defaults[name]}

    def changed(self, changes: Mapping[str, Json]) -> "Choices":
        """`skip` is added to; anything else is replaced."""
        more = [name for name in cast(list, changes.get("skip", [])) if name not in self.skip]
        return Choices.parse({**self.given(), **changes, "skip": [*self.skip, *more]})

    def as_flags(self) -> list[str]:
        """For a command line, which cannot say `rename`. It leaves out `format_options` too."""
        words = []
        for name, value in self.given().items():
            if name == "ragged":
                words += [word for some in self.ragged for word in ("--ragged", *some)]
            elif name == "splits":
                words += ["--splits", *(f"{k}={share!r}" for k, share in self.splits.items())]
            elif isinstance(value, list):
                words += [f"--{name}", *value]
            elif not isinstance(value, dict):
                flag = [f"--{name}"] if value is True else [f"--{name}", str(value)]
                words += ["=".join(flag)] if str(value).startswith("-") else flag
        return words

    @property
    def per_record(self) -> bool:
        """True if an example is a whole group, array or file."""
        return self.per in ("group", "array", "file")

    @property
    def in_order(self) -> bool:
        return self.keep_order or self.steps

    @property
    def names_mark_splits(self) -> bool:
        """Of arrays, groups and keys. The lists of --split_from are named as splits are."""
        return not (self.no_splits or self.split_from)

    @property
    def named(self) -> list[str]:
        """The features that other options need."""
        key = self.on and self.on.partition("=")[0]
        return [*filter(None, [self.label, key, self.split_by, self.split_from])]

    @property
    def row_options(self) -> list[str]:
        """The given options that only make sense if arrays are cut along an axis."""
        names = ("rows_of", "axis", "window", "ragged", "stack", "join")
        return [name for name in self.given() if name in names]

    def _check_together(self) -> None:
        # With --steps, these two say where a record's steps are.
        cuts = [n for n in self.row_options if not (self.steps and n in ("rows_of", "axis"))]
        if self.per_record and cuts:
            raise UsageError(f"--per {self.per} cuts nothing. Drop it or --{cuts[0]}.")
        if self.per == "window" and not self.window:
            raise UsageError("--per window needs --window N, the rows in one example.")
        if self.per == "row" and self.window:
            raise UsageError("--window makes one example per window. Drop it or --per row.")
        if self.groups and not self.stack and (cuts or self.per not in (None, "group")):
            raise UsageError("--groups makes one example per group. Add --stack to use their rows.")
        given = self.given()
        for first, second in _EXCLUSIVE:
            if first in given and second in given:
                raise UsageError(f"--{first} and --{second} exclude each other. Keep one.")
        for first, second in _NEEDS:
            if first in given and second not in given:
                raise UsageError(f"--{first} needs --{second}. Add it.")
        if self.splits and not math.isclose(sum(self.splits.values()), 1, abs_tol=1e-6):
            raise UsageError(f"--splits must add up to 1, not {sum(self.splits.values()):g}.")
        for name in self.splits:
            if not is_split_name(name):
                raise UsageError(f"TFDS cannot name a split {name!r}. Use letters, digits and _.")


class Alternative(NamedTuple):
    """One plausible reading: what an example would be, and the options that choose it."""

    meaning: str
    changes: Mapping[str, Json]


WHOLE_FILE = Alternative("the whole file", {"per": "file"})
EACH_ARRAY = Alternative("each array", {"per": "array"})
STACKED = Alternative("their rows, end to end", {"stack": True})


class Ambiguity(SourceError):
    """The source can be read in several ways, and none is clearly the one."""

    def __init__(self, path: PathLike, cause: str, ways: Sequence[Alternative] | str) -> None:
        """`ways` is text once the commands have been written out."""
        super().__init__(path, cause, ways if isinstance(ways, str) else "Choose a layout.")
        self.alternatives = [] if isinstance(ways, str) else list(ways)


class SchemaMismatch(Ambiguity):
    """A fault in the source, though leaving something out may get by it."""


def is_split_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w+", name, re.ASCII)) and name.lower() != "all"


def _plain(value: object) -> object:
    """Without tuples, paths and NumPy scalars."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value.item() if hasattr(value, "item") else value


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


_is_fractions = _maps_text_to(lambda n: (type(n) is int or type(n) is float) and 0 < n <= 1)
_is_renaming = _maps_text_to(lambda name: name is None or _is_text(name))
_SWITCH = ("true or false", lambda value: isinstance(value, bool))
_FORMAT_OPTIONS = ("a mapping of options", _maps_text_to(lambda _: True))
_EXPECTED: dict[str, tuple[str, Callable[[object], bool]]] = {
    "arrays": ("a list of names", _is_texts),
    "skip": ("a list of names", _is_texts),
    "per": (f"one of {', '.join(PER)}", lambda value: value in PER),
    "rows_of": ("the name of an array", _is_text),
    "axis": ("a number or a dimension's name", lambda v: type(v) is int or _is_text(v)),
    "groups": ("a pattern such as 'data/*'", _is_text),
    "window": ("a positive whole number", lambda value: type(value) is int and value > 0),
    "ragged": (f"a list of [arrays, index] or [arrays, index, {' | '.join(FORMS)}]", _is_ragged),
    "stack": _SWITCH,
    "join": _SWITCH,
    "steps": _SWITCH,
    "beside": _SWITCH,
    "carry": ("a list of names", _is_texts),
    "from_path": ("a regular expression with a group such as (?P<run>[0-9]+)", _has_named_groups),
    "table": ("the path of a file", _is_text),
    "on": ("the name of a column", _is_text),
    "unpack": _SWITCH,
    "raw": _SWITCH,
    "allow_mixed": _SWITCH,
    "label": ("the name of a feature", _is_text),
    "splits": ("a positive fraction for each split, such as train=0.8 test=0.2", _is_fractions),
    "split_by": ("the name of a feature, 'file' or 'sequence'", _is_text),
    "split_from": ("the name of a column, or of a group of lists", _is_text),
    "no_splits": _SWITCH,
    "keep_order": _SWITCH,
    "zlib": _SWITCH,
    "rename": ("a new name or null for each feature", _is_renaming),
}
