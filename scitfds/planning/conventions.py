"""What netCDF, NeXus, MATLAB and Keras files say about their own axes."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from scitfds.planning.arrays import Array, largest
from scitfds.planning.attributes import text
from scitfds.planning.survey import Tree
from scitfds.planning.tie_search import item_axis
from scitfds.support import nests

_RECORD_DIMENSION = re.compile(
    r"t|(.*_)?n?(time|date|day|month|year|step|frame|sample|example|record|event|obs|observation"
    r"|station|profile|trajectory|batch|index)s?(_.*|[0-9]*)",
    re.IGNORECASE,
)
_SPACE_DIMENSION = re.compile(
    r"(.*_)?n?([xyzijk]|r?lat|latitude|r?lon|longitude|p?lev|level|depth|height|altitude|row|col"
    r"|column|line|scanline|scan|pixel|band|north|east)s?(_.*|[0-9]*)",
    re.IGNORECASE,
)


def row_axis(array: Array, others: Sequence[Array]) -> int:
    """The axis along which an array most likely holds examples."""
    if any(array.dims):
        named = (axis for axis, dim in enumerate(array.dims) if _RECORD_DIMENSION.fullmatch(dim))
        return next(iter(array.unlimited or named), 0)
    if not array.matlab or item_axis(array):
        return item_axis(array)
    # MATLAB users put examples first in a matrix, and last in a stack of images.
    ends = [(a.shape[0], a.shape[-1]) for a in others if a is not array and a.ndim]
    first, last = (sum(array.shape[axis] in pair for pair in ends) for axis in (0, -1))
    longer_last = array.shape[-1] > array.shape[0]
    prefers_last = last > first or (last == first and longer_last and (last or array.ndim > 2))
    return array.ndim - 1 if prefers_last and array.shape[-1] > 1 else 0


def is_record_axis(array: Array, axis: int) -> bool:
    dim = array.dims[axis] if array.dims else ""
    return bool(dim) and (axis in array.unlimited or bool(_RECORD_DIMENSION.fullmatch(dim)))


def is_space_axis(tree: Tree, array: Array, axis: int) -> bool:
    dim = array.dims[axis] if array.dims else ""
    marked = text(tree.attribute((*array.path[:-1], dim), "axis")).upper()
    # In NeXus, a first axis called x is the motor of a scan.
    if not dim or marked == "T" or _RECORD_DIMENSION.fullmatch(dim) or _is_signal(tree, array):
        return False
    return marked in ("X", "Y", "Z") or bool(_SPACE_DIMENSION.fullmatch(dim))


def holds_model_weights(tree: Tree) -> bool:
    marks = {"keras_version", "layer_names", "model_config"} & tree.attributes.get((), {}).keys()
    in_vars = [array.path[-2:-1] == ("vars",) for array in tree.arrays]
    return bool(marks) or (bool(in_vars) and all(in_vars))


def is_sparse_triplets(arrays: Sequence[Array]) -> bool:
    return {array.name[-1] for array in arrays} >= {"row", "col", "data"}


def nexus_signal(tree: Tree, arrays: Sequence[Array]) -> Array | None:
    """The array that a NeXus file marks as its data: the default one, or else the largest."""
    signals = [array for array in arrays if array.ndim and _is_signal(tree, array)]
    default: nests.KeyPath = ()
    while step := text(tree.attribute(default, "default")):
        default += (step,)
    signals = [array for array in signals if array.path[: len(default)] == default] or signals
    return largest(signals) if signals else None


def _is_signal(tree: Tree, array: Array) -> bool:
    group = array.path[:-1]
    if text(tree.attribute(group, "NX_class")) != "NXdata":
        return False
    old_mark = tree.attribute(array.path, "signal")
    return text(tree.attribute(group, "signal")) == array.path[-1] or (
        old_mark is not None and "1" in (text(old_mark), *map(str, np.ravel(old_mark)))
    )


def with_nexus_axes(tree: Tree, arrays: Sequence[Array], signal: Array) -> list[Array]:
    """Names the signal's axes, so that one of them is not taken for another as long."""
    group = signal.path[:-1]
    listed = tree.attribute(group, "axes")
    listed = tree.attribute(signal.path, "axes") if listed is None else listed
    axes = [name for item in np.ravel(listed) for name in re.split("[:,]", text(item))]
    if len(axes) != signal.ndim:
        return list(arrays)
    dims = tuple(f"axis {place}" if name == "." else name for place, name in enumerate(axes))
    scales = {a.identity: a.path[-1] for a in arrays if a.path[:-1] == group and a.path[-1] in dims}

    def marked(array: Array) -> Array:
        if array is signal:
            return dataclasses.replace(array, dims=dims)
        if array.identity in scales and array.ndim == 1:
            return dataclasses.replace(array, dims=(scales[array.identity],), is_scale=True)
        return array

    return [*map(marked, arrays)]
