"""`scitfds.info`: what a stored dataset holds, from its descriptions alone."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from scitfds.storage.dataset import DatasetName, Keys, StoredDataset, folder_of
from scitfds.storage.locating import StorageOptions
from scitfds.storage.meaning.description import ROOT, UNITS, Meaning, section
from scitfds.storage.meaning.stored import stored_meanings
from scitfds.storage.schema import Feature
from scitfds.support.arguments import check_place
from scitfds.support.console import aligned, format_bytes, printable
from scitfds.support.types import Json, PathLike, Shape

T = TypeVar("T")
_MOST_SHOWN = 6  # of a list's items


@dataclasses.dataclass(frozen=True, eq=False)
class Coordinate:
    """Where the values along an axis lie.

    Attributes:
        values: None if they differ between the sources, or were too many to keep.
        attributes: Such as its calendar.
    """

    values: np.ndarray | None
    units: str | None
    attributes: dict[str, Json]


@dataclasses.dataclass(frozen=True, eq=False)
class FeatureInfo:
    """One example's part of a feature. What the dataset does not say is None or empty.

    Attributes:
        shape: With None for a length that varies.
        dtype: `object` for text. It and `shape` are None if only its own TFDS class decodes it.
        optional: An example may lack it.
        classes: The name of each value of a label. `num_classes` may be known without them.
        columns: The names along its last axis.
        axes: The name of each axis, or "".
        coordinates: By name.
        attributes: Those that say what a number means: fill values, packing, calendar, flags.
        mixed: Which of the above differ between the sources, as `--allow_mixed` lets them.
    """

    shape: Shape | None
    dtype: np.dtype | None
    optional: bool
    units: str | None
    classes: tuple[str, ...]
    num_classes: int | None
    columns: tuple[str, ...]
    axes: tuple[str, ...]
    coordinates: dict[str, Coordinate]
    attributes: dict[str, Json]
    mixed: tuple[str, ...]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Info:
    """It prints as a table.

    Attributes:
        name, config, version, folder: Which dataset was found, and where.
        splits: The number of examples in each.
        num_bytes: Of the records of all splits.
        features: By name. Nested names are joined with "/".
        coordinates: Those of all features, by name.
        supervised_keys: What `as_supervised` yields. Empty if the dataset does not say.
        metadata: All of TFDS's `info.metadata`.
    """

    name: str
    config: str | None
    version: str
    folder: str
    splits: dict[str, int]
    num_bytes: int
    features: dict[str, FeatureInfo]
    coordinates: dict[str, Coordinate]
    supervised_keys: tuple[Keys, ...]
    metadata: dict[str, Json]

    def __repr__(self) -> str:
        name = "/".join(filter(None, (self.name, self.config)))
        size = format_bytes(self.num_bytes)
        kind = ", synthetic" if self.metadata.get("synthetic") is True else ""
        head = [f"{name}:{self.version} ({size}{kind}) in {self.folder}"]
        head.append(f"splits: {listed_splits(self.splits)}")
        if self.supervised_keys:
            head.append(f"as_supervised: {self.supervised_keys}")
        features = [("feature", "shape", "type", "units", "")]
        features += (_feature_row(*pair) for pair in self.features.items())
        tables = [map(printable, head), aligned(features)]
        if self.coordinates:
            rows = (_coordinate_row(*pair) for pair in self.coordinates.items())
            tables.append(aligned([("coordinate", "length", "units", "values"), *rows]))
        return "\n\n".join(map("\n".join, tables))


def info(
    name: DatasetName, data_dir: PathLike | None = None, *, storage_options: StorageOptions = None
) -> Info:
    """A built dataset's features, splits, units, classes, axis names and coordinates.

    It reads no record, and imports no TensorFlow. The arguments are those of `batches`.
    """
    check_place(data_dir, storage_options)
    stored = StoredDataset(folder_of(name, data_dir, storage_options))
    stored.warn_if_stale()
    metadata, sources = stored.metadata(), list(stored_meanings(stored, "").values())
    arrays = section(metadata, "arrays")
    features = {}
    for feature in stored.features:
        # The rows of one array that vary in length lie below its name.
        owners = feature.name, feature.name.removesuffix("/values")
        meanings = [next(filter(None, map(some.get, owners)), Meaning()) for some in sources]
        features[feature.name] = _described(feature, meanings, arrays)
    coordinates = {k: one for f in features.values() for k, one in f.coordinates.items()}
    coordinates |= _coordinates([some.get(ROOT, Meaning()) for some in sources], arrays)
    dataset, *config, version = stored.full_name.split("/")
    return Info(
        name=dataset,
        config="/".join(config) or None,
        version=version,
        folder=stored.folder,
        splits={split: sum(some.shard_lengths) for split, some in stored.splits.items()},
        num_bytes=sum(some.num_bytes for some in stored.splits.values()),
        features=features,
        coordinates=coordinates,
        supervised_keys=stored.supervised_keys,
        metadata=metadata,
    )


def _described(
    feature: Feature, meanings: Sequence[Meaning], arrays: Mapping[str, Json]
) -> FeatureInfo:
    said: dict[str, list[Json]] = {
        "units": [one.units for one in meanings],
        "classes": [one.class_names for one in meanings],
        "columns": [one.columns for one in meanings],
        "axes": [one.axes for one in meanings],
        "coordinates": [{k: dict(v) for k, v in _vectors(one).items()} for one in meanings],
        "attributes": [dict(one.attributes) for one in meanings],
    }
    mixed = tuple(key for key, values in said.items() if not _are_alike(values))
    agreed = {key: values[0] for key, values in said.items() if key not in mixed}
    units = agreed.get("units")
    classes, columns, axes = (_names(agreed.get(key)) for key in ("classes", "columns", "axes"))
    shape, is_known = (*feature.sequence, *feature.shape), feature.encoding is not None
    return FeatureInfo(
        shape=shape if is_known else None,
        dtype=feature.dtype if is_known else None,
        optional=feature.optional,
        units=str(units) if units else None,
        classes=classes,
        num_classes=len(classes) or feature.num_classes or None,
        # Other people's builders may use these keys for something else.
        columns=columns if shape[-1:] == (len(columns),) else (),
        axes=axes if len(axes) == len(shape) else (),
        coordinates=_coordinates(meanings, arrays),
        attributes=_shared([one.attributes for one in meanings]),
        mixed=mixed,
    )


def _coordinates(meanings: Sequence[Meaning], arrays: Mapping[str, Json]) -> dict[str, Coordinate]:
    """`arrays` has only those on which all sources agree."""
    found, each = {}, [*map(_vectors, meanings)]
    for name in dict.fromkeys(name for vectors in each for name in vectors):
        said = _shared([vectors[name] for vectors in each if name in vectors])
        attributes = {key: value for key, value in said.items() if key not in ("values", "sha256")}
        units = next((str(value) for key, value in said.items() if UNITS.fullmatch(key)), None)
        values = np.ravel(np.array(arrays[name])) if name in arrays else None
        found[name] = Coordinate(values, units, attributes)
    return found


def _vectors(meaning: Meaning) -> dict[str, Mapping[str, Json]]:
    pairs = meaning.coordinates.items()
    return {name: said for name, said in pairs if isinstance(said, Mapping) and "sha256" in said}


def _are_alike(values: Sequence[object]) -> bool:
    return len(set(map(repr, values))) == 1  # as text, NaN equals NaN


def _shared(some: Sequence[Mapping[str, T]]) -> dict[str, T]:
    return {key: v for key, v in some[0].items() if _are_alike([one.get(key) for one in some])}


def _names(value: Json) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else ()


def listed_splits(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {size:,}" for name, size in sizes.items()) or "none"


def _feature_row(name: str, feature: FeatureInfo) -> tuple[str, str, str, str, str]:
    remarks = "; ".join(_remarks(feature))
    if feature.shape is None or feature.dtype is None:
        return name, "?", "its own class", feature.units or "", remarks
    axes = feature.axes or ("",) * len(feature.shape)
    lengths = [f"{a}: {n}" if a else str(n) for a, n in zip(axes, feature.shape, strict=True)]
    kind = "text" if feature.dtype.hasobject else feature.dtype.name
    shape = f"({', '.join(lengths)})" if any(axes) else str(feature.shape)
    return name, shape, kind, feature.units or "", remarks


def _remarks(feature: FeatureInfo) -> Iterator[str]:
    if feature.optional:
        yield "optional"
    if feature.num_classes:
        names = f": {_shortened(feature.classes)}" if feature.classes else ""
        yield f"{feature.num_classes:,} classes{names}"
    if feature.columns:
        yield f"columns: {_shortened(feature.columns)}"
    if feature.coordinates:
        yield f"coordinates: {_shortened(list(feature.coordinates))}"
    for key, value in feature.attributes.items():
        is_shown = UNITS.fullmatch(key) or (feature.classes and key == "flag_meanings")
        if isinstance(value, str | int | float) and not is_shown:
            yield f"{key}={value}"
    if feature.mixed:
        yield f"its sources differ in {', '.join(feature.mixed)}"


def _coordinate_row(name: str, coordinate: Coordinate) -> tuple[str, str, str, str]:
    units, values = coordinate.units or "", coordinate.values
    if values is None:
        return name, "?", units, "differ between the sources, or were too many to keep"
    shown = [f"{n:.7g}" if isinstance(n, float) else str(n) for n in values.tolist()]
    return name, f"{len(values):,}", units, _shortened(shown)


def _shortened(items: Sequence[str]) -> str:
    return ", ".join(items if len(items) <= _MOST_SHOWN else [*items[:3], "...", items[-1]])
