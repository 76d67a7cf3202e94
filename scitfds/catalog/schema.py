"""A dataset's features as a reader sees them: flat, with units and names from the metadata."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from scitfds.storage.described import Dataset
from scitfds.storage.meaning.stored import Fills, stored_fills
from scitfds.support.types import Json, Shape

_DATETIME_UNITS = re.compile(r"(D|h|m|s|ms|us|ns) since 1970-01-01( UTC)?")
_MAX_NAMED_COLUMNS = 1024
_MAX_UNNAMED_COLUMNS = 12
_LABEL_NAMES = "labels?|class(es)?|category|targets?|seg|pid"


@dataclasses.dataclass
class ShownFeature:
    name: str
    dtype: np.dtype
    shape: Shape
    doc: str = ""
    units: str = ""
    calendar: str = "standard"
    columns: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()
    num_classes: int | None = None  # 0 for a label that does not say, None for other features
    is_image: bool = False
    is_target: bool = False
    fills: Fills = ()

    def __post_init__(self) -> None:
        self.is_text = self.dtype.kind in "OSU"
        self.type_name = "string" if self.is_text else self.dtype.name
        self.has_details = bool(self.doc or self.columns or self.num_classes)
        datetimes = self.dtype == np.int64 and _DATETIME_UNITS.fullmatch(self.units)
        self.time_unit = datetimes[1] if datetimes else None  # NumPy's code for it
        self.may_be_label = self.is_target or self.name == "y" or self.is_named(_LABEL_NAMES)
        is_discrete = self.dtype.kind in "biu"
        self.is_label = self.num_classes is not None or (is_discrete and self.may_be_label)
        self.has_classes = self.is_label or self.dtype == bool
        width = (self.shape[-1] if self.shape and not self.has_classes else None) or 1
        is_few = 1 < width <= (_MAX_NAMED_COLUMNS if self.columns else _MAX_UNNAMED_COLUMNS)
        # Those that get statistics of their own.
        self.shown_columns = (self.columns or tuple(map(str, range(width)))) if is_few else ()

    @property
    def spelled_classes(self) -> list[str]:
        return [*map(self.spell, range(len(self.class_names)))]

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
    for feature in declared:
        name = feature.name
        own_columns, classes = _texts(columns.get(name)), _texts(names.get(name))
        said = convention(metadata, "attributes").get(name)
        yield dataclasses.replace(
            feature,
            units=str(units.get(name, "")),
            calendar=str(
                said.get("calendar", "standard") if isinstance(said, dict) else "standard"
            ),
            columns=own_columns if feature.shape[-1:] == (len(own_columns),) else (),
            class_names=classes or feature.class_names,
            num_classes=len(classes) or feature.num_classes,
            is_target=name in dataset.supervised_keys[1:2],
            fills=fills.get(name, ()),
        )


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
