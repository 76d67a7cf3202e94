"""Decides which arrays hold one example a row, and along which axis."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from scitfds.errors import SourceError
from scitfds.formats.hdf5 import files as hdf5
from scitfds.planning import conventions, doubts, names
from scitfds.planning.arrays import Array, largest
from scitfds.planning.choices import Choices
from scitfds.planning.survey import Tree
from scitfds.planning.tie_search import TieSearch, item_axis, item_count
from scitfds.planning.ties import Every, Tie
from scitfds.support import nests


@dataclasses.dataclass(frozen=True)
class Rule:
    """How to cut arrays into examples. It is settled on one file, and applied to all by name.

    Attributes:
        axes: The axis to cut, for each array that is a feature.
        windows: Items in one example, for the arrays that are cut into windows.
        ragged: The values of --ragged.
        aliases: Arrays that are a feature under another name.
    """

    example: str
    axes: dict[nests.KeyPath, int]
    windows: dict[nests.KeyPath, int] = dataclasses.field(default_factory=dict)
    ragged: Sequence[Sequence[str]] = ()
    aliases: dict[nests.KeyPath, nests.KeyPath] = dataclasses.field(default_factory=dict)
    notices: Sequence[str] = ()


def settle_rule(tree: Tree, arrays: Sequence[Array], choices: Choices) -> Rule:
    """Raises a `Question` where another reading is as likely."""
    arrays = [array for array in arrays if array.ndim]
    if choices.ragged:
        return _ragged_rule(tree, arrays, choices)
    signal = None if choices.rows_of else conventions.nexus_signal(tree, arrays)
    if signal:
        arrays = conventions.with_nexus_axes(tree, arrays, signal)
        anchor = next(array for array in arrays if array.key == signal.key)
    else:
        anchor = _anchor(tree, arrays, choices)
    # NeXus puts the points of a scan first, whatever the axes are called.
    axis = _axis(tree, anchor, arrays, 0 if signal and choices.axis is None else choices.axis)
    axes = _sharing(anchor, axis, arrays)
    windows = _windows(axes, anchor, arrays, choices.window) if choices.window else {}
    if choices.window:
        count = Every(choices.window, anchor.shape[axis]).rows
        axes = {
            **{a: item_axis(a) for a in arrays if a in windows or _is_per_window(a, count)},
            **axes,
        }
    aliases = _aliases(anchor, axes)
    case = doubts.Case(tree, arrays, anchor, axis, [a for a in axes if a.name not in aliases])
    if not signal and not choices.rows_of:
        doubts.ask_about_lengths(case, choices)
    notices = []
    if not (choices.per or choices.about_rows):
        notices = doubts.ask_about_shape(case)
    return Rule(
        _describe(case, choices.window),
        {array.name: axes[array] for array in case.features},
        {array.name: size for array, size in windows.items()},
        aliases=aliases,
        notices=notices,
    )


def _anchor(tree: Tree, arrays: Sequence[Array], choices: Choices) -> Array:
    """The largest array of the length that holds most of the bytes."""
    if choices.rows_of:
        arrays = [array for array in arrays if array.is_named(choices.rows_of)]
        if not arrays:
            cause = f"--rows_of names '{choices.rows_of}', which is no array with rows here"
            raise SourceError(tree.path, cause, "See the names with `scitfds inspect`.")
    arrays = [a for a in arrays if not a.is_scale and not doubts.is_name_list(a)] or arrays
    if choices.axis is not None or any(array.matlab or any(array.dims) for array in arrays):
        return largest(arrays)
    held: dict[int, int] = collections.Counter()
    for array in arrays:
        held[array.shape[0]] += array.nbytes
    length = max(held, key=held.__getitem__)
    return largest(array for array in arrays if array.shape[0] == length)


def _axis(tree: Tree, anchor: Array, arrays: Sequence[Array], given: int | str | None) -> int:
    if given is None:
        return conventions.row_axis(anchor, arrays)
    if isinstance(given, str) and given in anchor.dims:
        return anchor.dims.index(given)
    if isinstance(given, int) and -anchor.ndim <= given < anchor.ndim:
        return given % anchor.ndim
    known = names.listed(filter(None, anchor.dims))
    cause = f"'{nests.joined(anchor.name)}' has no axis {given}: its shape is {anchor.shape}"
    remedy = "Count from 0, or name another array with --rows_of."
    raise SourceError(tree.path, cause + (f", along {known}" if known else ""), remedy)


def _sharing(anchor: Array, axis: int, arrays: Sequence[Array]) -> dict[Array, int]:
    """The arrays that have the anchor's axis too, and where."""
    length, dim = anchor.shape[axis], anchor.dims[axis] if anchor.dims else ""
    places = [0]
    if axis or anchor.matlab:
        places = [-1, axis, 0] if axis == anchor.ndim - 1 else [axis, 0, -1]

    def shared_axis(array: Array) -> int | None:
        if array is anchor:
            return axis
        tried = [place % array.ndim for place in places if place < array.ndim]
        if dim and array.dims:
            named = [place for place, name in enumerate(array.dims) if name == dim]
            tried = named or [place for place in tried if not array.dims[place]]
        fitting = (place for place in tried if array.shape[place] == length)
        return None if doubts.is_name_list(array, strictly=True) else next(fitting, None)

    return {array: place for array in arrays if (place := shared_axis(array)) is not None}


def _windows(
    axes: Mapping[Array, int], anchor: Array, arrays: Sequence[Array], size: int
) -> dict[Array, int]:
    """The anchor's fellows get `size` items a window; slower signals get as many as fall in it."""
    count, left = divmod(anchor.shape[axes[anchor]], size)
    slower = {
        array: item_count(array) // count
        for array in arrays
        if count > 1 and not left and doubts.is_slower_signal(array, anchor.shape[axes[anchor]])
        if item_count(array) > count and item_count(array) % count == 0
    }
    return {**slower, **dict.fromkeys(axes, size)}


def _is_per_window(array: Array, count: int) -> bool:
    return item_count(array) == count and not doubts.is_name_list(array, strictly=True)


def _aliases(anchor: Array, arrays: Mapping[Array, Any]) -> dict[nests.KeyPath, nests.KeyPath]:
    """Of several links to one array, the one beside the anchor is kept."""
    first: dict[Any, nests.KeyPath] = {}
    for array in sorted(arrays, key=lambda a: (a is not anchor, a.path[:-1] != anchor.path[:-1])):
        first.setdefault(array.identity, array.name)
    return {a.name: first[a.identity] for a in arrays if first[a.identity] != a.name}


def _describe(case: doubts.Case, window: int | None) -> str:
    anchor, axis = case.anchor, case.axis
    dim = anchor.dims[axis] if anchor.dims else ""
    along = f"along '{dim}' in" if dim else f"along axis {axis} of" if axis else "of"
    unit = "row" if along == "of" else "step"
    what = doubts.called([anchor] if window else case.features)
    return (
        f"a window of {window:,} {unit}s {along} {what}" if window else f"one {unit} {along} {what}"
    )


def ties_in(
    tree: Tree, arrays: Sequence[Array], ragged: Sequence[Sequence[str]]
) -> dict[Array, Tie]:
    if not ragged:
        return {}
    with hdf5.open_file(tree.path) as file:
        search = TieSearch(file, arrays)
        found = [search.named(*words) for words in ragged]
    return {array: tie for some in reversed(found) for array, tie in some.items()}


def _ragged_rule(tree: Tree, arrays: Sequence[Array], choices: Choices) -> Rule:
    ties = ties_in(tree, arrays, choices.ragged)
    counts = {nests.joined(tie.index.name): tie.rows for tie in ties.values()}
    if len(set(counts.values())) != 1:
        cause = f"the indexes given to --ragged differ in their numbers of rows: {counts}"
        raise SourceError(tree.path, cause, "Keep those that describe the same rows.")
    rows = min(counts.values())
    axes = {
        array.name: item_axis(array)
        for array in arrays
        if array in ties or (item_count(array) == rows and not doubts.is_name_list(array, True))
    }
    example = f"one row of {names.listed(counts)}, with the items that belong to it"
    return Rule(example, axes, ragged=choices.ragged)
