"""What a user may decide about a conversion, and the question that asks for a decision."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scitfds.errors import SourceError, UsageError

PER = ("row", "group", "array", "file", "window")
FORMS = ("bounds", "counts", "starts", "ends", "pairs", "ids")
_EXCLUSIVE = (("stack", "join"), ("window", "ragged"), ("axis", "ragged"), ("rows_of", "ragged"))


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
    label: str | None = None
    splits: dict[str, float] = dataclasses.field(default_factory=dict)
    no_splits: bool = False
    keep_order: bool = False
    zlib: bool = False
    # From the plan file or Python only: a feature's new name, or None to leave it out.
    rename: dict[str, str | None] = dataclasses.field(default_factory=dict)
    # Arguments for `CsvOptions` and `RecordOptions`.
    csv: dict[str, Any] = dataclasses.field(default_factory=dict)
    records: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Choices":
        """From the options in a converted dataset's manifest."""
        options = {k: v for k, v in stored.items() if k not in ("converted", "order")}
        return cls.parse({**options, "splits": dict(options.get("splits", ()))})

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Choices":
        """Checks options that came from Python or from a file."""
        for name in given.keys() - _EXPECTED.keys():
            raise UsageError(f"There is no option '{name}'. Choose from {', '.join(_EXPECTED)}.")
        values = {name: _plain(value) for name, value in given.items() if value is not None}
        for name in ("arrays", "skip"):
            if isinstance(values.get(name), str):
                values[name] = [values[name]]
        for name, value in values.items():
            wanted, fits = _EXPECTED[name]
            if not fits(value):
                raise UsageError(f"The option '{name}' must be {wanted}, not {value!r}.")
        for name in ("csv", "records"):
            values[name] = {k: v for k, v in values.get(name, {}).items() if v is not None}
        choices = cls(**values)
        choices._check_together()
        return choices

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        defaults = vars(Choices())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def changed(self, changes: Mapping[str, Any]) -> "Choices":
        """`skip` is added to; anything else is replaced."""
        skip = [*self.skip, *(name for name in changes.get("skip", ()) if name not in self.skip)]
        return Choices.parse({**self.given(), **changes, "skip": skip})

    def as_flags(self) -> list[str]:
        """For a command line. Sources with `csv` or `records` options raise no questions."""
        words = []
        for name, value in self.given().items():
            if name == "ragged":
                words += [word for tie in value for word in ("--ragged", *tie)]
            elif name == "splits":
                words += ["--splits", *(f"{split}={share!r}" for split, share in value.items())]
            elif isinstance(value, list):
                words += [f"--{name}", *value]
            elif not isinstance(value, dict):
                flag = [f"--{name}"] if value is True else [f"--{name}", str(value)]
                words += ["=".join(flag)] if str(value).startswith("-") else flag
        return words

    @property
    def whole(self) -> bool:
        """True if an example is a whole group, array or file."""
        return self.per in ("group", "array", "file")

    @property
    def about_rows(self) -> list[str]:
        """The given options that only make sense if arrays are cut along an axis."""
        names = ("rows_of", "axis", "window", "ragged", "stack", "join")
        return [name for name in self.given() if name in names]

    def _check_together(self) -> None:
        if self.whole and self.about_rows:
            raise UsageError(f"--per {self.per} cuts nothing. Drop it or --{self.about_rows[0]}.")
        if self.per == "window" and not self.window:
            raise UsageError("--per window needs --window N, the rows in one example.")
        if self.per == "row" and self.window:
            raise UsageError("--window makes one example per window. Drop it or --per row.")
        if self.groups and not self.stack and (self.about_rows or self.per not in (None, "group")):
            raise UsageError("--groups makes one example per group. Add --stack to use their rows.")
        for first, second in _EXCLUSIVE:
            if first in self.about_rows and second in self.about_rows:
                raise UsageError(f"--{first} and --{second} exclude each other. Keep one.")
        if self.splits and not math.isclose(sum(self.splits.values()), 1, abs_tol=1e-6):
            raise UsageError(f"--splits must add up to 1, not {sum(self.splits.values()):g}.")
        for name in self.splits:
            if not is_split_name(name):
                raise UsageError(f"TFDS cannot name a split {name!r}. Use letters, digits and _.")


def is_split_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w+", name, re.ASCII)) and name.lower() != "all"


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value.item() if hasattr(value, "item") else value


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_ties(value: Any) -> bool:
    return isinstance(value, list) and all(
        _is_texts(tie) and (len(tie) == 2 or (len(tie) == 3 and tie[2] in FORMS)) for tie in value
    )


def _maps_text_to(fits: Any) -> Any:
    return lambda value: (
        isinstance(value, dict) and all(isinstance(k, str) and fits(v) for k, v in value.items())
    )


_SWITCH = ("true or false", lambda value: isinstance(value, bool))
_OPTIONS = ("a mapping of options", _maps_text_to(lambda _: True))
_EXPECTED: dict[str, tuple[str, Any]] = {
    "arrays": ("a list of names", _is_texts),
    "skip": ("a list of names", _is_texts),
    "per": (f"one of {', '.join(PER)}", lambda value: value in PER),
    "rows_of": ("the name of an array", _is_text),
    "axis": ("a number or a dimension's name", lambda v: type(v) is int or _is_text(v)),
    "groups": ("a pattern such as 'data/*'", _is_text),
    "window": ("a positive whole number", lambda value: type(value) is int and value > 0),
    "ragged": (f"a list of [arrays, index] or [arrays, index, {' | '.join(FORMS)}]", _is_ties),
    "stack": _SWITCH,
    "join": _SWITCH,
    "label": ("the name of a feature", _is_text),
    "splits": (
        "a positive fraction for each split, such as train=0.8 test=0.2",
        _maps_text_to(lambda share: type(share) in (int, float) and 0 < share <= 1),
    ),
    "no_splits": _SWITCH,
    "keep_order": _SWITCH,
    "zlib": _SWITCH,
    "rename": (
        "a new name or null for each feature",
        _maps_text_to(lambda v: v is None or _is_text(v)),
    ),
    "csv": _OPTIONS,
    "records": _OPTIONS,
}


@dataclasses.dataclass(frozen=True)
class Answer:
    """One way to settle a `Question`: what it gives, and the options that choose it."""

    meaning: str
    changes: dict[str, Any]


class Question(SourceError):
    """The source can be read in several ways, and none is clearly the one."""

    def __init__(self, path: str | Path, cause: str, answers: Sequence[Answer] | str) -> None:
        """`answers` is text once the commands have been written out."""
        super().__init__(path, cause, answers if isinstance(answers, str) else "Choose a layout.")
        self.answers = [] if isinstance(answers, str) else list(answers)


class Mismatch(Question):
    """Schemas differ. That is a fault in the source, though leaving something out may get by it."""
