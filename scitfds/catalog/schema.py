"""A dataset's features as a reader sees them: flat, with units and names from the metadata."""

import contextlib
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import numpy as np

from scitfds.loading.splits.episodes import is_other_id
from scitfds.storage.described import Dataset
from scitfds.storage.meaning.stored import Fills, stored_fills
from scitfds.storage.meaning.times import TimeScale
from scitfds.storage.schema import Feature
from scitfds.support.episode_names import words_of
from scitfds.support.types import Json, Shape

# "flags" are a 0 or a 1 for each class. Empty until the values of a label have been seen.
Holds = Literal["", "classes", "flags", "amounts"]
_MAX_NAMED_COLUMNS = 1024
_MAX_UNNAMED_COLUMNS = 12
_OWNER_NAME = re.compile(
    r"(episode|traj(ectory)?|sequence|series|trial|run|shot|station|site|sensor|meter|subject"
    r"|patient|member)(_(index|id|number|name))?"
)
# The last word says what a thing is: `true_label` is a label, and `label_count` is not.
_LABEL_NAME = re.compile(r"y|targets?|(.*_)?(labels?|class(es)?|category|seg|pid)(_(id|index))?")


@dataclasses.dataclass
class ShownFeature:
    name: str
    dtype: np.dtype
    shape: Shape
    doc: str = ""
    units: str = ""
    calendar: str = ""
    columns: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()
    num_classes: int | None = None  # 0 for a label that does not say, None for other features
    is_image: bool = False
    is_target: bool = False
    fills: Fills = ()
    goes_by_name: bool = True  # nothing but its name says whether it is a label
    holds: Holds = ""

    def __post_init__(self) -> None:
        self.is_text = self.dtype.kind in "OSU"
        self.type_name = "string" if self.is_text else self.dtype.name
        self.is_single = self.shape in ((), (1,))
        self.has_details = bool(self.doc or self.columns or self.num_classes)
        self.time_scale: TimeScale | None = None
        if self.dtype.kind in "iuf":
            with contextlib.suppress(ValueError):
                self.time_scale = TimeScale.parse(self.units, self.calendar)
        is_named = self.goes_by_name and bool(_LABEL_NAME.fullmatch(words_of(self.name)))
        self.may_be_label = self.is_target or is_named
        is_owner = is_other_id(self.name) or bool(_OWNER_NAME.fullmatch(words_of(self.name)))
        self.is_id = is_owner and not (self.shape or self.may_be_label)
        are_classes = self.holds != "amounts" if self.holds else self.dtype.kind in "biu"
        self.is_label = self.num_classes is not None or (are_classes and self.may_be_label)
        self.has_classes = self.is_label or self.dtype == bool
        width = (self.shape[-1] if self.shape and not self.has_classes else None) or 1
        is_few = 1 < width <= (_MAX_NAMED_COLUMNS if self.columns else _MAX_UNNAMED_COLUMNS)
        # Those that get statistics of their own.
        self.shown_columns = (self.columns or tuple(map(str, range(width)))) if is_few else ()

    @property
    def spelled_classes(self) -> list[str]:
        return [*map(self.spell, range(len(self.class_names)))]

    @property
    def in_units(self) -> str:
        """A sentence for a caption, as a picture may have no room for all of them."""
        return f"Values are in {self.units}. " if self.units else ""

    def with_units(self, name: str = "") -> str:
        return (name or self.name) + (f" ({self.units})" if self.units else "")

    def is_named(self, pattern: str) -> bool:
        """Whether a word of the name matches."""
        return any(re.fullmatch(pattern, word) for word in re.findall("[a-z]+", self.name.lower()))

    def spell(self, value: object) -> str:
        """One value of a label or a text."""
        if isinstance(value, bytes):
            value = value.decode(errors="backslashreplace")
        if isinstance(value, str):
            return value if value.strip() else "(blank)" if value else "(empty)"
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, int) and 0 <= value < len(self.class_names):
            name = self.class_names[value]
            return name if name.strip() else f"(class {value}, with no name)"
        return "no label" if value == -1 and self.num_classes else str(value)


def features_of(dataset: Dataset, declared: Iterable[ShownFeature]) -> Iterator[ShownFeature]:
    metadata, fills = dataset.metadata(), stored_fills([dataset])
    columns, names, units = (
        convention(metadata, key) for key in ("columns", "class_names", "units")
    )
    shapes = {feature.name: feature.whole_shape for feature in dataset.features}
    for feature in declared:
        name = feature.name
        own_columns, classes = _texts(columns.get(name)), _texts(names.get(name))
        said = convention(metadata, "attributes").get(name)
        is_coordinate = name == "y" and shapes.get("x") == shapes[name]
        if absence := dataset.absent.get(name):
            doc = f"{feature.doc} Not in {', '.join(absence.absent_from)}.".strip()
            feature = dataclasses.replace(feature, shape=absence.shape, doc=doc)
        yield dataclasses.replace(
            feature,
            units=str(units.get(name, "")),
            calendar=str(said.get("calendar", "")) if isinstance(said, dict) else "",
            columns=own_columns if feature.shape[-1:] == (len(own_columns),) else (),
            class_names=classes or feature.class_names,
            num_classes=len(classes) or feature.num_classes,
            is_target=name in dataset.supervised_keys[1:2],
            fills=fills.get(name, ()),
            goes_by_name=not (dataset.supervised_keys or is_coordinate),
        )


def read_from(dataset: Dataset, split: str) -> list[Feature]:
    """The features that this split's examples hold, in their true shapes."""
    held = {feature.name: feature for feature in dataset.features_in(split)}
    return [held[feature.name] for feature in dataset.features if feature.name in held]


def static_fields_of(dataset: Dataset, is_stored: bool) -> Iterator[ShownFeature]:
    stored = "Static: stored once for all examples. tfds.load passes it over."
    doc = stored if is_stored else "Static: the same for all examples."
    units = convention(dataset.metadata(), "units")
    for field in dataset.static:
        yield ShownFeature(
            field.name, field.dtype, field.shape, doc, str(units.get(field.name, ""))
        )


def convention(metadata: Mapping[str, Json], key: str) -> Mapping[str, Json]:
    """A table in the metadata. Other people's builders may use its key for something else."""
    table = metadata.get(key)
    return table if isinstance(table, Mapping) else {}


def _texts(value: Json) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else ()
