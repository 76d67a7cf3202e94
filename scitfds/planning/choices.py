"""What a user may decide about a conversion, and the `Ambiguity` that asks them to."""

import dataclasses
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats import registry
from scitfds.planning.option_kinds import (
    AXIS,
    BOUNDARIES,
    COUNT,
    FORMS,
    NAMES,
    OF_A_FORMAT,
    PATH_PATTERN,
    RENAMING,
    RUNS,
    SHARES,
    SWITCH,
    Question,
    flags_of,
    kinds_of,
    lengths,
    one_of,
    option,
    text,
)
from scitfds.support.types import Json, PathLike

PER = ("row", "group", "array", "file", "window")
_EXCLUSIVE = [("stack", "join"), ("window", "ragged"), ("axis", "ragged"), ("rows_of", "ragged")]
_EXCLUSIVE += [("window", "steps"), ("no_splits", "split_from"), ("raw", "unpack")]
_EXCLUSIVE += [("static", "tile"), ("splits", "split_at"), ("images", "tile")]
_EXCLUSIVE += [("group_by", other) for other in ("window", "ragged", "tile")]
_NEEDS = [("table", "on"), ("on", "table"), ("split_by", "splits"), ("overlap", "tile")]
_NEEDS += [("independent", "splits"), ("skip_unpaired", "beside"), ("skip_missing", "tile")]
_EXAMPLE, _COMPANY, _SPLIT, _STORAGE = Question
# A column of a matrix goes by its number.
_KEYS = dataclasses.replace(
    NAMES, respelled=lambda value: NAMES.respelled(str(value) if type(value) is int else value)
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choices:
    """The keywords of `scitfds.convert`, its flags and the saved plan follow from these fields.

    What is left out is inferred. The values are plain JSON, since the manifest holds them too.
    """

    arrays: list[str] = option(NAMES, _EXAMPLE, "use only these arrays, groups, keys or columns")
    skip: list[str] = option(NAMES, _EXAMPLE, "leave these out")
    per: str | None = option(one_of(PER), _EXAMPLE, "make one example of each of these")
    rows_of: str | None = option(
        text("the name of an array"),
        _EXAMPLE,
        "take this array's rows, where lengths differ",
        "ARRAY",
    )
    axis: int | str | None = option(
        AXIS, _EXAMPLE, "the axis of examples: a number, or a dimension's name"
    )
    groups: str | None = option(
        text("a pattern such as 'data/*'"),
        _EXAMPLE,
        "the groups that are examples, such as 'data/*'",
        "PATTERN",
    )
    window: int | None = option(COUNT, _EXAMPLE, "one example for each N rows", "N")
    ragged: list[list[str]] = option(
        RUNS,
        _EXAMPLE,
        f"cut ARRAYS into runs by INDEX, which holds {', '.join(FORMS)}; may be repeated",
        ("ARRAYS INDEX", "FORM"),
    )
    group_by: list[str] = option(
        _KEYS, _EXAMPLE, "the rows that share these: a column, MATRIX:NUMBER or file", "KEY"
    )
    stack: bool = option(
        SWITCH, _EXAMPLE, "use the rows of groups, arrays or pandas keys, end to end"
    )
    join: bool = option(SWITCH, _COMPANY, "put pandas keys with one index side by side")
    steps: bool = option(
        SWITCH, _EXAMPLE, "one example for each step of a trajectory or an episode"
    )
    tile: list[int] | dict[str, int] = option(
        lengths(1), _EXAMPLE, "one example for each tile of this size, such as 64 64 or y=64 x=64"
    )
    overlap: list[int] | dict[str, int] = option(
        lengths(0), _EXAMPLE, "what neighbouring tiles share: one number, or one for each axis"
    )
    skip_missing: bool = option(
        SWITCH, _EXAMPLE, "with --tile: leave out the tiles that hold only NaN or fill values"
    )
    beside: bool = option(SWITCH, _COMPANY, "the files hold different features of the same rows")
    skip_unpaired: bool = option(
        SWITCH, _COMPANY, "with --beside: leave out the rows whose id another file lacks"
    )
    carry: list[str] = option(
        NAMES, _COMPANY, "copy into each row: file, @attribute or a small array", "WHAT"
    )
    static: list[str] = option(
        NAMES, _COMPANY, "store once what all rows share: an array, or a file of them", "WHAT"
    )
    # Those of `static` that are files, once they have been found.
    static_files: list[str] = option(NAMES)
    from_path: str | None = option(
        PATH_PATTERN, _COMPANY, "carry the (?P<name>...) groups found in the path", "PATTERN"
    )
    table: str | None = option(
        text("the path of a file"), _COMPANY, "add the columns of this CSV or Parquet table", "FILE"
    )
    on: str | None = option(
        text("the name of a column"),
        _COMPANY,
        "the column to look rows up by, FEATURE=COLUMN, or 'position' for rows in the same order",
        "KEY",
    )
    unpack: bool = option(
        SWITCH, _STORAGE, "also move times to one origin, and give integers NaN for fill values"
    )
    raw: bool = option(
        SWITCH, _STORAGE, "keep the stored numbers: apply no packing and no fill values"
    )
    fixed_lists: bool = option(
        SWITCH, _STORAGE, "make tensors of Parquet lists whose length is the same in all rows"
    )
    classes: list[str] = option(NAMES, _STORAGE, "make class labels of these columns of text")
    images: list[str] = option(
        NAMES, _STORAGE, "these hold JPEG or PNG files, which the loader is to decode"
    )
    allow_mixed: bool = option(
        SWITCH, _STORAGE, "accept sources whose packing, units, classes or axes differ"
    )
    label: str | None = option(
        text("the name of a feature"),
        _COMPANY,
        "the target: a feature, or what --carry takes",
        "WHAT",
    )
    splits: dict[str, float] = option(SHARES, _SPLIT, "such as train=0.8 test=0.2", "NAME=SHARE")
    split_at: list[str] = option(
        BOUNDARIES,
        _SPLIT,
        "by ranges of a feature, such as time validation=2020 test=2021; stores in source order",
        ("FEATURE", "SPLIT=FROM"),
    )
    independent: bool = option(
        SWITCH, _SPLIT, "with --splits: rows along time are unrelated, so any may go to any split"
    )
    split_by: str | None = option(
        text("the name of a feature, 'file' or 'sequence'"),
        _SPLIT,
        "keep together an equal feature, file or sequence",
        "KEY",
    )
    split_from: str | None = option(
        text("the name of a column, or of a group of lists"),
        _SPLIT,
        "the source's column of splits, or lists of members",
        "PATH",
    )
    no_splits: bool = option(SWITCH, _SPLIT, "do not take train or test in a name for a split")
    keep_order: bool = option(
        SWITCH, _STORAGE, "store in source order, and divide --splits by position"
    )
    zlib: bool = option(SWITCH, _STORAGE, "compress the arrays")
    # From the plan file or Python only: a feature's new name, or None to leave it out.
    rename: dict[str, str | None] = option(RENAMING)
    # By `FormatOptions.key`, which is how users and files name them.
    format_options: dict[str, dict[str, Json]] = dataclasses.field(default_factory=dict)

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "Choices":
        """Checks options that came from Python or from a file."""
        formats = [options.key for options in registry.all_options()]
        kinds = kinds_of(cls) | dict.fromkeys(formats, OF_A_FORMAT)
        if unknown := [name for name in given if name not in kinds]:
            raise UsageError(f"There is no option '{unknown[0]}'. Choose from {', '.join(kinds)}.")
        values = cast(dict, _plain({k: value for k, value in given.items() if value is not None}))
        for name, value in values.items():
            kind = kinds[name]
            values[name] = kind.respelled(value)
            if not kind.fits(values[name]):
                raise UsageError(f"The option '{name}' must be {kind.wanted}, not {value!r}.")
        own = {k: {n: v for n, v in values.pop(k, {}).items() if v is not None} for k in formats}
        choices = cls(**values, format_options={key: some for key, some in own.items() if some})
        choices._check_together()
        return choices

    def as_json(self) -> dict[str, Json]:
        """Every option, as `parse` takes them."""
        values = {name: getattr(self, name) for name in kinds_of(Choices)}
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
        words, flags = [], flags_of(Choices)
        for name, value in self._as_typed().items():
            if name not in flags:
                continue
            if name == "ragged":
                words += [word for some in self.ragged for word in ("--ragged", *some)]
            elif isinstance(value, dict):
                words += [f"--{name}", *(f"{key}={number}" for key, number in value.items())]
            elif isinstance(value, list):
                words += [f"--{name}", *map(str, value)]
            else:
                flag = [f"--{name}"] if value is True else [f"--{name}", str(value)]
                words += ["=".join(flag)] if str(value).startswith("-") else flag
        return words

    def format_flags(self) -> list[str]:
        """Those that `as_flags` leaves out."""
        each = (o.as_flags(self.format_options.get(o.key, {})) for o in registry.all_options())
        return [word for words in each for word in words]

    def as_keywords(self) -> dict[str, Json]:
        return {name: value for name, value in self._as_typed().items() if name != "static_files"}

    def _as_typed(self) -> dict[str, Json]:
        """Like `given`, with files and names under the one flag that takes both."""
        static: list[Json] = [*self.static_files, *self.static]
        return self.given() | ({"static": static} if static else {})

    @property
    def files_apart(self) -> list[str]:
        """Those that give no examples, though a folder or a glob may hold them."""
        return [*filter(None, [self.table]), *self.static_files]

    @property
    def per_record(self) -> bool:
        """True if an example is a whole group, array or file."""
        return self.per in ("group", "array", "file")

    @property
    def in_order(self) -> bool:
        return self.keep_order or self.steps or bool(self.split_at)

    @property
    def boundaries(self) -> list[tuple[str, str]]:
        """Of --split_at: each split, and where it starts."""
        return [(name, start) for name, _, start in (w.partition("=") for w in self.split_at[1:])]

    @property
    def new_splits(self) -> list[str]:
        """Those that the options name."""
        return [*self.splits, *(name for name, _ in self.boundaries)]

    @property
    def names_mark_splits(self) -> bool:
        """Of arrays, groups and keys. The lists of --split_from are named as splits are."""
        return not (self.no_splits or self.split_from)

    @property
    def named(self) -> list[str]:
        """The features that other options need."""
        key = self.on and self.on.partition("=")[0]
        return [
            *filter(None, [self.label, key, self.split_by, self.split_from]),
            *self.split_at[:1],
            *self.group_by,
            *self.classes,
        ]

    @property
    def row_options(self) -> list[str]:
        """The given options that only make sense if arrays are cut along an axis."""
        names = ("rows_of", "axis", "window", "ragged", "group_by", "stack", "join")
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
        given = self._as_typed()
        for first, second in _EXCLUSIVE:
            if first in given and second in given:
                raise UsageError(f"--{first} and --{second} exclude each other. Keep one.")
        for first, second in _NEEDS:
            if first in given and second not in given:
                raise UsageError(f"--{first} needs --{second}. Add it.")
        if self.splits and not math.isclose(sum(self.splits.values()), 1, abs_tol=1e-6):
            raise UsageError(f"--splits must add up to 1, not {sum(self.splits.values()):g}.")
        for name in self.new_splits:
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
    """Without tuples, paths and NumPy's types."""
    if isinstance(value, np.datetime64):  # whose `tolist` may be a count of nanoseconds
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value
