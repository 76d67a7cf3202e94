"""Puts patches back onto the grid of the feature that they were cut from."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from scitfds.errors import UsageError
from scitfds.loading.feature_info import FeatureInfo
from scitfds.support.types import Json, Shape

if TYPE_CHECKING:
    import torch
    import xarray

_TILE_CORNER = "tile_corner"


def dataset_of(
    features: Mapping[str, FeatureInfo],
    patches: Mapping[str, ArrayLike],
    corners: ArrayLike | None,
    axes: Sequence[int | str] | None,
    labels: Mapping[str, ArrayLike],
) -> "xarray.Dataset":
    """See `Info.to_xarray`."""
    import xarray

    if not isinstance(patches, Mapping):
        raise UsageError("Give to_xarray a dict, with the patches under their feature's name.")
    dataset, arrays = xarray.Dataset(), {name: _array(given) for name, given in patches.items()}
    columns: list[str] = []  # the axis that each of the corners' is along, if they have names
    for name in sorted(arrays, key=lambda name: -arrays[name].ndim):
        values, feature = arrays[name], features.get(name)
        if feature is None or feature.shape is None:
            raise UsageError(f"There is no feature '{name}'. Choose from {', '.join(features)}.")
        if values.ndim != 1 + len(feature.shape):
            raise UsageError(
                f"'{name}' is {feature.shape}, so a batch of it has {1 + len(feature.shape)} axes, "
                f"unlike {values.shape}. Pick one step or channel first."
            )
        starts = np.zeros((len(values), 0), int) if corners is None else _array(corners)
        if starts.ndim != 2 or len(starts) != len(values) or starts.dtype.kind not in "iu":
            raise UsageError(f"The {len(values)} patches need a corner each: pass patch_corner.")
        own = [axes] if isinstance(axes, int | str) else axes
        if shared := [column for column in columns if column in feature.axes]:
            own, starts = shared, starts[:, np.isin(columns, shared)]
        cut = None if own is None else _numbered(name, feature, own, starts.shape[1])
        is_tile = _TILE_CORNER in features
        offsets, cut_along = _offsets(name, feature.shape, values.shape[1:], starts, cut, is_tile)
        if not columns and feature.axes and all(feature.axes):
            columns = [feature.axes[axis] for axis in cut_along]
        dim, distinct, rows = _wholes(features, labels, len(values))
        whole = _assembled(values, offsets, rows, feature.shape)
        known = {k: one.values for k, one in feature.coordinates.items() if one.values is not None}
        names = [
            # A mask may have one channel where its image has several.
            text if not text or dataset.sizes.get(text, n) == n else f"{text}_{n}"
            for text, n in zip(
                feature.axes or [""] * len(feature.shape), whole.shape[1:], strict=True
            )
        ]
        dims, along = _placed(whole.shape[1:], names, known)
        attributes = _plain(feature.attributes, feature.units)
        if dims == [name] and len(whole) and (whole == whole[0]).all():
            dataset.coords[name] = dims, whole[0], attributes
        else:
            dataset[name] = [dim, *dims], whole, attributes
        dataset.coords[dim] = distinct
        for key, one in known.items():
            said = feature.coordinates[key]
            dataset.coords[key] = along[key], one, _plain(said.attributes, said.units)
    return dataset


def _array(given: ArrayLike) -> np.ndarray:
    """Also of a PyTorch tensor that has a gradient or is on a GPU. netCDF has no bfloat16."""
    if hasattr(given, "detach"):
        tensor = cast("torch.Tensor", given).detach().cpu()
        given = tensor.float() if "bfloat16" in str(tensor.dtype) else tensor
    values = np.asarray(given)
    return values.astype(np.float32) if values.dtype.name == "bfloat16" else values


def _plain(attributes: Mapping[str, Json], units: str | None) -> dict[str, Json]:
    """Those that a netCDF file can hold."""
    every = {**attributes, "units": units}
    return {key: value for key, value in every.items() if not isinstance(value, dict | None)}


def _numbered(name: str, feature: FeatureInfo, axes: Sequence[int | str], count: int) -> list[int]:
    rank = len(feature.shape or ())
    places = {n: n % rank for n in range(-rank, rank)} | {a: n for n, a in enumerate(feature.axes)}
    found = [places[axis] for axis in axes if axis in places]
    if not len(axes) == len({*found}) == count:
        raise UsageError(
            f"axes={axes!r} must be {count} axes of '{name}', one for each column of the corners. "
            f"It has {feature.axes or rank}."
        )
    return found


def _wholes(
    features: Mapping[str, FeatureInfo], labels: Mapping[str, ArrayLike], count: int
) -> tuple[str, np.ndarray, np.ndarray]:
    """The dimension that they lie along, its values, and each patch's place on it."""
    (dim, given), *others = labels.items() or [("example", np.arange(count))]
    if others or (given := _array(given)).size != count:
        raise UsageError(f"Give to_xarray one label, with one value for each of {count} patches.")
    distinct, rows = np.unique(np.ravel(given), return_inverse=True)
    if distinct.dtype.hasobject and all(isinstance(one, bytes) for one in distinct):
        distinct = np.array([one.decode(errors="surrogateescape") for one in distinct], object)
    feature = features.get(dim)
    is_time = feature and (" since " in (feature.units or "") or "units" in feature.mixed)
    if feature and is_time and distinct.dtype.kind in "iuf":
        distinct = feature.dates(distinct)
    return dim, distinct, rows


def _offsets(
    name: str,
    shape: Shape,
    patch: Shape,
    corners: np.ndarray,
    axes: Sequence[int] | None,
    is_tile: bool,
) -> tuple[np.ndarray, Sequence[int]]:
    """Where each patch starts along every axis, and the axes that the corners are along.

    Without `axes`, the shapes must tell them. A tile's corners reach past its feature's shape.
    """
    every = itertools.combinations(range(len(shape)), corners.shape[1])
    found = {}
    for some in every if axes is None else [axes]:
        offsets = np.zeros((len(corners), len(shape)), np.int64)
        offsets[:, [*some]] = corners
        ends = offsets.max(0, initial=0) + patch
        if offsets.min(initial=0) >= 0 and all(
            n is None or (end <= n or is_tile if axis in some else end == n)
            for axis, (n, end) in enumerate(zip(shape, ends, strict=True))
        ):
            found[offsets.tobytes()] = offsets, some
    if len(found) != 1:
        cause = "fit in several ways into" if found else "do not fit into"
        raise UsageError(
            f"Patches of {patch} at these corners {cause} '{name}', which is {shape}. Pass the "
            f"batch's {_TILE_CORNER if is_tile else 'patch_corner'}, and the axes that the "
            "patches were cut along as axes=."
        )
    return found.popitem()[1]


def _assembled(
    patches: np.ndarray, offsets: np.ndarray, rows: np.ndarray, shape: Shape
) -> np.ndarray:
    """`rows` has the whole that each patch is part of."""
    ends = offsets.max(0, initial=0) + patches.shape[1:]
    size = rows.max(initial=-1) + 1, *(max(n or 0, end) for n, end in zip(shape, ends, strict=True))
    whole, counts = np.zeros(size, patches.dtype), np.zeros(size, np.int32)
    is_label = patches.dtype.kind in "biu"
    for patch, starts, row in zip(patches, offsets, rows, strict=True):
        box = row, *(slice(at, at + n) for at, n in zip(starts, patch.shape, strict=True))
        counts[box] += 1
        # A running mean, which leaves equal values exactly as they are.
        old, is_kept = whole[box], is_label | (counts[box] == 1) | (whole[box] == patch)
        with np.errstate(invalid="ignore"):
            whole[box] = (
                patch if is_label else np.where(is_kept, patch, old + (patch - old) / counts[box])
            )
    return whole if counts.all() else np.where(counts > 0, whole, np.nan)


def _placed(
    shape: tuple[int, ...], axes: Sequence[str], coordinates: Mapping[str, np.ndarray]
) -> tuple[list[str], dict[str, list[str]]]:
    """The dimensions of a feature, and those of each of its coordinates.

    One that may lie along several axes gets dimensions of its own, rather than a guess.
    """
    starts: dict[str, int] = {}
    for name, values in coordinates.items():
        fitting = [n for n in range(len(shape)) if shape[n : n + values.ndim] == values.shape]
        fitting = [n for n in fitting if axes[n] == name] or fitting
        starts |= {name: fitting[0]} if len(fitting) == 1 and values.ndim else {}
    dims = []
    for axis, given in enumerate(axes):
        along = [k for k, start in starts.items() if start == axis and coordinates[k].ndim == 1]
        dims.append(given or (along[0] if len(along) == 1 else f"dim_{axis}_{shape[axis]}"))
    return dims, {
        name: dims[starts[name] : starts[name] + values.ndim]
        if name in starts
        else [f"{name}_{axis}" for axis in range(values.ndim)]
        for name, values in coordinates.items()
    }
