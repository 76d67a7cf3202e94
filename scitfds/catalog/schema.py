"""A dataset's features as a reader sees them: flat, with units and names from the metadata."""

import dataclasses
import re
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow_datasets as tfds

from scitfds.storage.meaning.stored import Fills
from scitfds.support import nests
from scitfds.support.types import Json, Shape
from scitfds.tf import tfds_private
from scitfds.tf.leaves import tensors_of
from scitfds.tf.stored import Stored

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


def features_of(info: tfds.core.DatasetInfo, fills: Mapping[str, Fills]) -> Iterator[ShownFeature]:
    columns, names, units = (convention(info, key) for key in ("columns", "class_names", "units"))
    for path, connector, outer in tensors_of(info.features):
        name, shape = nests.joined(path), (*outer, *connector.shape)
        own_columns, classes = _texts(columns.get(name)), _texts(names.get(name))
        count, said = len(classes) or None, convention(info, "attributes").get(name)
        if not classes and isinstance(connector, tfds.features.ClassLabel):
            classes = tuple(connector.names) if tfds_private.has_class_names(connector) else ()
            count = connector.num_classes or 0
        yield ShownFeature(
            name=name,
            dtype=np.dtype(connector.np_dtype),
            shape=shape,
            doc=connector.doc.desc or "",
            units=str(units.get(name, "")),
            calendar=str(
                said.get("calendar", "standard") if isinstance(said, dict) else "standard"
            ),
            columns=own_columns if shape[-1:] == (len(own_columns),) else (),
            class_names=classes,
            num_classes=count,
            is_image=isinstance(connector, tfds.features.Image),
            is_target=name in (info.supervised_keys or ())[1:2],
            fills=fills.get(name, ()),
        )


def static_fields_of(stored: Stored) -> Iterator[ShownFeature]:
    doc = "Static: stored once for all examples. tfds.load passes it over."
    for field in stored.static:
        units = str(convention(stored.info, "units").get(field.name, ""))
        yield ShownFeature(field.name, field.dtype, field.shape, doc, units)


def convention(info: tfds.core.DatasetInfo, key: str) -> Mapping[str, Json]:
    """A table in `info.metadata`. Other people's builders may use its key for something else."""
    table = (info.metadata or {}).get(key)
    return table if isinstance(table, Mapping) else {}


def _texts(value: Json) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else ()
