"""A dataset's features as a reader sees them: flat, with units and names from the metadata."""

import dataclasses
import re
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow_datasets as tfds

from scitfds.support import nests
from scitfds.support.types import Json, Shape
from scitfds.tf import tfds_private

_DATETIME_UNITS = re.compile(r"(D|h|m|s|ms|us|ns) since 1970-01-01( UTC)?")


@dataclasses.dataclass(frozen=True)
class Feature:
    name: str
    dtype: np.dtype
    shape: Shape
    doc: str = ""
    units: str = ""
    columns: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()
    num_classes: int | None = None  # 0 for a label that does not say, None for other features
    is_image: bool = False
    is_target: bool = False

    @property
    def is_text(self) -> bool:
        return self.dtype.kind in "OSU"

    @property
    def type_name(self) -> str:
        return "string" if self.is_text else self.dtype.name

    @property
    def shape_text(self) -> str:
        return str(self.shape) if self.shape else "scalar"

    @property
    def has_details(self) -> bool:
        return bool(self.doc or self.columns or self.num_classes)

    @property
    def time_unit(self) -> str | None:
        """NumPy's code for the unit, if this holds datetimes."""
        match = _DATETIME_UNITS.fullmatch(self.units)
        return match[1] if match and self.dtype == np.int64 else None

    def is_named(self, pattern: str) -> bool:
        """Whether a word of the name matches."""
        return any(re.fullmatch(pattern, word) for word in re.findall("[a-z]+", self.name.lower()))

    @property
    def is_label(self) -> bool:
        return self.num_classes is not None or (self.dtype.kind in "biu" and self.may_be_label)

    @property
    def may_be_label(self) -> bool:
        named = self.is_named("labels?|class(es)?|category|targets?|seg|pid") or self.name == "y"
        return self.is_target or named

    def spell(self, value: object) -> str:
        """One value of a label or a text."""
        if isinstance(value, bytes):
            return value.decode(errors="backslashreplace")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, int) and 0 <= value < len(self.class_names):
            return self.class_names[value]
        return "no label" if value == -1 and self.num_classes else str(value)


def features_of(info: tfds.core.DatasetInfo) -> list[Feature]:
    columns, names, units = (convention(info, key) for key in ("columns", "class_names", "units"))
    keys = info.supervised_keys or ()
    features = []
    for path, connector, outer in _walk(info.features, (), ()):
        name, shape = nests.joined(path), (*outer, *connector.shape)
        classes, count = _classes(connector, _texts(names.get(name)))
        own_columns = _texts(columns.get(name))
        features.append(
            Feature(
                name=name,
                dtype=np.dtype(connector.np_dtype),
                shape=shape,
                doc=connector.doc.desc or "",
                units=str(units.get(name, "")),
                columns=own_columns if shape[-1:] == (len(own_columns),) else (),
                class_names=classes,
                num_classes=count,
                is_image=isinstance(connector, tfds.features.Image),
                is_target=name in keys[1:2],
            )
        )
    return features


def convention(info: tfds.core.DatasetInfo, key: str) -> Mapping[str, Json]:
    """A table in `info.metadata`. Other people's builders may use its key for something else."""
    table = (info.metadata or {}).get(key)
    return table if isinstance(table, Mapping) else {}


def _texts(value: Json) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else ()


def _classes(
    connector: tfds.features.FeatureConnector, listed: tuple[str, ...]
) -> tuple[tuple[str, ...], int | None]:
    if listed or not isinstance(connector, tfds.features.ClassLabel):
        return listed, len(listed) or None
    names = tuple(connector.names) if tfds_private.has_class_names(connector) else ()
    return names, connector.num_classes or 0


def _walk(
    connector: tfds.features.FeatureConnector, path: nests.KeyPath, outer: Shape
) -> Iterator[tuple[nests.KeyPath, tfds.features.FeatureConnector, Shape]]:
    if isinstance(connector, tfds.features.FeaturesDict):
        for name, child in sorted(connector.items()):
            yield from _walk(child, (*path, name), outer)
    elif isinstance(connector, tfds.features.Sequence):
        length = connector.to_json_content().length
        yield from _walk(connector.feature, path, (*outer, length if length >= 0 else None))
    elif connector is not None:
        yield path, connector, outer
