"""The array whose rows are the examples, its axis of rows, and the arrays that share that axis."""

import collections
from collections.abc import Sequence

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents, largest
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.propose.ambiguities import RECORD_AXIS
from scitfds.planning.propose.metadata import is_name_list
from scitfds.support.nests import joined

_FEW_CHANNELS, _WIDEST_ROWS = 4, 16


def main_array(contents: Contents, arrays: Sequence[Array], choices: Choices) -> Array:
    """The largest array of the length that holds most of the bytes."""
    if choices.rows_of:
        arrays = [array for array in arrays if names.picks(choices.rows_of, array)]
        if not arrays:
            cause = f"--rows_of names '{choices.rows_of}', which is no array with rows here"
            raise SourceError(contents.path, cause, "See the names with `scitfds inspect`.")
    arrays = [a for a in arrays if not a.is_coordinate and not is_name_list(a)] or arrays
    # What lies along an axis of its own, as AnnData's genes do, describes the examples.
    arrays = [a for a in arrays if not a.span() or a.whole is not None] or arrays
    if choices.axis is not None or any(a.column_major or any(a.dimensions) for a in arrays):
        return largest(arrays)
    held: dict[tuple[int, str], int] = collections.Counter()
    for array in arrays:
        held[array.shape[0], array.span()] += array.nbytes
    rows = max(held, key=held.__getitem__)
    return largest(array for array in arrays if (array.shape[0], array.span()) == rows)


def axis_of(
    contents: Contents,
    main: Array,
    arrays: Sequence[Array],
    given: int | str | None,
    is_dated: bool,
) -> int:
    """`is_dated` takes the axis that an earlier release did."""
    if given is None:
        return _likeliest_axis(main, arrays, is_dated)
    if isinstance(given, str) and given in main.dims:
        return main.dims.index(given)
    if isinstance(given, int) and -main.ndim <= given < main.ndim:
        return given % main.ndim
    known = names.listed(filter(None, main.dims))
    cause = f"'{joined(main.name)}' has no axis {given}: its shape is {main.shape}"
    remedy = "Count from 0, or name another array with --rows_of."
    raise SourceError(contents.path, cause + (f", along {known}" if known else ""), remedy)


def _likeliest_axis(array: Array, others: Sequence[Array], is_dated: bool) -> int:
    if any(array.dimensions):
        named = (n for n, dim in enumerate(array.dimensions) if RECORD_AXIS.fullmatch(dim))
        return next(iter(array.unlimited or named), 0)
    if not array.column_major or array.item_axis:
        return array.item_axis
    # MATLAB users put examples first in a matrix, and last in a stack of images.
    ends = [(a.shape[0], a.shape[-1]) for a in others if a is not array]
    first, last = (sum(array.shape[axis] in pair for pair in ends) for axis in (0, -1))
    may_be_rows = not is_dated and array.ndim > 1 and _looks_like_rows(array)
    longer_last = array.shape[-1] > array.shape[0] and not may_be_rows
    prefers_last = last > first or (last == first and longer_last and (last or array.ndim > 2))
    return array.ndim - 1 if prefers_last and array.shape[-1] > 1 else 0


def _looks_like_rows(array: Array) -> bool:
    """Of square pictures, or of a matrix that is not far wider than long, and no mere channels."""
    first, second, *rest = array.shape
    fits = first != second == rest[0] if rest else second <= _WIDEST_ROWS * first
    return fits and first > _FEW_CHANNELS


def sharing_axis(main: Array, axis: int, arrays: Sequence[Array]) -> dict[Array, int]:
    """The arrays that have this axis of `main` too, and where."""
    length, dim, places = main.shape[axis], main.dimension(axis), [0]
    if axis or main.column_major:
        places = [-1, axis, 0] if axis == main.ndim - 1 else [axis, 0, -1]

    def shared_axis(array: Array) -> int | None:
        if array is main:
            return axis
        tried = [place % array.ndim for place in places if place < array.ndim]
        if dim and array.dims:
            named = [place for place, name in enumerate(array.dims) if name == dim]
            tried = named or [place for place in tried if not array.dimension(place)]
        elif main.dims and main.dims[axis] and array.dims:
            tried = _by_labels(main, axis, array, tried)
        fitting = (n for n in tried if (array.shape[n], array.span(n)) == (length, main.span(axis)))
        return None if is_name_list(array, strictly=True) else next(fitting, None)

    return {array: place for array in arrays if (place := shared_axis(array)) is not None}


def _by_labels(main: Array, axis: int, array: Array, likely: Sequence[int]) -> list[int]:
    """Writers label one axis in several ways, so only a label that `main` has too says anything."""
    label = main.dims[axis]
    if named := [place for place, name in enumerate(array.dims) if name == label]:
        return sorted(named, key=lambda place: place not in likely)
    return [
        place for place in likely if not array.dims[place] or array.dims[place] not in main.dims
    ]
