"""`scitfds.info`: what a dataset holds, from its descriptions alone."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from scitfds.loading import regridding
from scitfds.loading.feature_info import Coordinate, FeatureInfo
from scitfds.storage.dataset import DatasetName, StoredDataset, folder_of
from scitfds.storage.described import Dataset, Keys
from scitfds.storage.locating import StorageOptions
from scitfds.storage.meaning.description import (
    BY_SOURCE,
    ROOT,
    UNITS,
    VARIABLES,
    Meaning,
    section,
)
from scitfds.storage.meaning.stored import stored_meanings
from scitfds.storage.meaning.times import missing_dates
from scitfds.storage.schema import Feature
from scitfds.support.arguments import check_place
from scitfds.support.console import aligned, format_bytes, printable
from scitfds.support.types import Json, PathLike

if TYPE_CHECKING:
    import xarray

T = TypeVar("T")
_MOST_SHOWN = 6  # of a list's items


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Info:
    """It prints as a table.

    Attributes:
        name, config, version, folder: Which dataset was found, and where. Sources have no version.
        splits: The number of examples in each.
        num_bytes: The size of all splits' records, or of the source files.
        features: By name, with the static fields. Nested names are joined with "/".
        coordinates: The coordinates of all features, by name.
        supervised_keys: What `as_supervised` yields. Empty if the dataset does not say.
        missing_dates: Dates whose rows the sources mark as empty, as Anemoi's stores do.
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
    missing_dates: np.ndarray
    metadata: dict[str, Json]

    def to_xarray(
        self,
        patches: Mapping[str, ArrayLike],
        corners: ArrayLike | None = None,
        axes: Sequence[int | str] | None = None,
        **labels: ArrayLike,
    ) -> "xarray.Dataset":
        """Puts predictions back onto the source's grid, with its coordinates. It needs xarray.

        Where patches overlap, floats are averaged, and the last integer counts. What none covers
        is NaN.

        Args:
            patches: A dict from a feature's name to a batch of its patches, or of whole examples.
            corners: The batch's `patch_corner`.
            axes: The axes that the patches were cut along. Default: they are worked out from the
                patches' shape, and taken in the feature's order.
            **labels: One value for each patch, such as `time=batch["time"]`. Patches with the same
                value are put onto the same grid, and the grids are stacked along a dimension of
                that name. A feature's times become dates. Default: each patch gets a grid of its
                own, along `example`.
        """
        return regridding.dataset_of(self.features, patches, corners, axes, labels)

    def __repr__(self) -> str:
        name = "/".join(filter(None, (self.name, self.config)))
        size = format_bytes(self.num_bytes)
        kind = ", synthetic" if self.metadata.get("synthetic") is True else ""
        name += f":{self.version}" if self.version else ""
        head = [f"{name} ({size}{kind}) in {self.folder}"]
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
    name: DatasetName | Dataset,
    data_dir: PathLike | None = None,
    *,
    storage_options: StorageOptions = None,
) -> Info:
    """A dataset's features, splits, units, classes, axis names and coordinates.

    It reads no record, and imports no TensorFlow. The arguments are those of `batches`.
    """
    check_place(data_dir, storage_options)
    if isinstance(name, Dataset):
        return info_of(name)
    stored = StoredDataset(folder_of(name, data_dir, storage_options))
    stored.warn_if_stale()
    return info_of(stored)


def info_of(stored: Dataset) -> Info:
    metadata, sources = stored.metadata(), list(stored_meanings(stored, "").values())
    own = [some for some in section(metadata, BY_SOURCE).values() if isinstance(some, Mapping)]
    arrays = {k: v for some in (*own, metadata) for k, v in section(some, "arrays").items()}
    features, static = {}, stored.static
    for feature in sorted(stored.features_in(None), key=lambda one: one.is_static):
        # The rows of one array that vary in length lie below its name.
        owners = feature.name, feature.name.removesuffix("/values")
        meanings = [next(filter(None, map(some.get, owners)), Meaning()) for some in sources]
        features[feature.name] = _described(feature, meanings, arrays, feature in static)
    _name_variables(features, _shared([some.get(ROOT, Meaning()).attributes for some in sources]))
    coordinates = {k: one for f in features.values() for k, one in f.coordinates.items()}
    coordinates |= _coordinates([some.get(ROOT, Meaning()) for some in sources], arrays)
    dataset, *rest = stored.full_name.split("/")
    *config, version = rest or [""]
    return Info(
        name=dataset,
        config="/".join(config) or None,
        version=version,
        folder=stored.folder,
        splits={split: size.num_examples for split, size in stored.sizes.items()},
        num_bytes=stored.num_bytes,
        features=features,
        coordinates=coordinates,
        supervised_keys=stored.supervised_keys,
        missing_dates=missing_dates(metadata),
        metadata=metadata,
    )


def _name_variables(features: Mapping[str, FeatureInfo], said: Mapping[str, Json]) -> None:
    """By a file's list of `variables`, if it is as long as just one axis of its features."""
    for key in filter(VARIABLES.fullmatch, said):
        names = _names(said[key])
        owners = [one for one in features.values() for n in one.shape or () if n == len(names) > 0]
        if len(owners) == 1:
            owners[0].coordinates.setdefault(key, Coordinate(np.array(names), None, {}))


def _described(
    feature: Feature, meanings: Sequence[Meaning], arrays: Mapping[str, Json], is_static: bool
) -> FeatureInfo:
    said: dict[str, list[Json]] = {
        "units": [one.units for one in meanings],
        "classes": [one.class_names for one in meanings],
        "columns": [one.columns for one in meanings],
        "axes": [one.axes for one in meanings],
        "coordinates": [{k: dict(v) for k, v in _vectors(one).items()} for one in meanings],
        "attributes": [dict(one.attributes) for one in meanings],
        "calendar": [one.attributes.get("calendar") for one in meanings],
    }
    mixed = tuple(key for key, values in said.items() if not _are_alike(values))
    agreed = {key: values[0] for key, values in said.items() if key not in mixed}
    units = agreed.get("units")
    classes, columns, axes = (_names(agreed.get(key)) for key in ("classes", "columns", "axes"))
    shape, is_known = feature.whole_shape, feature.encoding is not None
    return FeatureInfo(
        shape=shape if is_known else None,
        dtype=feature.dtype if is_known else None,
        optional=feature.optional,
        static=is_static,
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
    """`arrays` has those of any source, so only a digest tells that all agree."""
    found, each = {}, [*map(_vectors, meanings)]
    for name in dict.fromkeys(name for vectors in each for name in vectors):
        said = _shared([vectors[name] for vectors in each if name in vectors])
        attributes = {key: value for key, value in said.items() if key not in ("values", "sha256")}
        units = next((str(value) for key, value in said.items() if UNITS.fullmatch(key)), None)
        is_known = name in arrays and "sha256" in said
        values = np.atleast_1d(np.squeeze(np.array(arrays[name]))) if is_known else None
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
    if feature.static:
        yield "static"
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
    shown = [f"{n:.7g}" if isinstance(n, float) else str(n) for n in values.ravel().tolist()]
    return name, " x ".join(f"{n:,}" for n in values.shape), units, _shortened(shown)


def _shortened(items: Sequence[str]) -> str:
    return ", ".join(items if len(items) <= _MOST_SHOWN else [*items[:3], "...", items[-1]])
