"""Lines up the rows of files that go side by side, by the ids that both have."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents
from scitfds.formats.parts import ColumnValues
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.keys import is_one_value
from scitfds.planning.propose.metadata import is_name_list
from scitfds.planning.read.lookup import keys_in
from scitfds.planning.read.reordered import InOrder, Reordered
from scitfds.planning.read.tables import gathered, narrowed
from scitfds.support.nests import KeyPath, flatten, joined

_ID = re.compile(
    r"(?i:(.*[^a-z])?(u{0,2}ids?|keys?|names?|filenames?|no|num|number|idx|index|barcodes?))"
    r"|.*[a-z]I[dD]s?|(?i:(obj|object|event|sample|source|patient|subject)(ids?)?|time|date)"
    r"|(?i:(target|spec|gal|galaxy|halo|star|cell|user|item|image|scan|track|run|shot)ids?)"
)
_SAME_IDS = "With --beside, the files must hold the same rows, each once. Check them."


class Ids(NamedTuple):
    """A column that may say which row is which."""

    is_text: bool
    is_alone: bool  # so it is the file's data
    length: int
    read: Callable[[], ColumnValues]


def is_called_an_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def lined_up(
    first: Contents, other: Contents, choices: Choices, are_alike: bool
) -> tuple[Contents, KeyPath]:
    """`other` with its rows in the order of `first`, and the ids that moved them, if any did."""
    order_of = functools.partial(_order, first.path, other.path, choices.skip, are_alike)
    if other.frames and first.frames:
        ours, theirs = (next(iter(one.frames.values())).open(False) for one in (first, other))
        if found := order_of(_of_table(ours), _of_table(theirs)):
            cause = f"its '{joined(found[0])}' are in another order than those of {first.path.name}"
            raise SourceError(other.path, cause, "Sort the pandas frames alike.")
    if not (found := order_of(_of_arrays(first), _of_arrays(other))):
        return other, ()
    path, order = found
    if choices.ragged or choices.groups:
        cause = f"its '{joined(path)}' are in another order than those of {first.path.name}"
        raise SourceError(other.path, cause, "Only plain rows are joined by id. Sort them alike.")
    ids = _id_arrays(other)[path]

    def moved(array: Array) -> Array:
        axis = _axis_of(array, ids, choices.axis)
        return (
            array if axis is None else dataclasses.replace(array, key=Reordered(array, axis, order))
        )

    return dataclasses.replace(other, arrays=[*map(moved, other.arrays)]), path


def table_lined_up(
    first: Table, other: Table, choices: Choices, are_alike: bool
) -> tuple[Table, KeyPath]:
    ours, theirs = _of_table(first), _of_table(other)
    found = _order(first.path, other.path, choices.skip, are_alike, ours, theirs)
    return (InOrder(other, found[1]), found[0]) if found else (other, ())


def _axis_of(array: Array, ids: Array, chosen: int | str | None) -> int | None:
    """Along which it has an item for each id."""
    dim = ids.dimension(ids.shape.index(ids.size))
    if dim and any(array.dimensions):
        return array.dimensions.index(dim) if dim in array.dimensions else None
    axes = [axis for axis, length in enumerate(array.shape) if length == ids.size]
    if isinstance(chosen, int) and axes and chosen % array.ndim in axes:
        return chosen % array.ndim
    return next(iter(axes), None)


def _may_be_ids(name: KeyPath, dtype: np.dtype) -> bool:
    return dtype.kind in "iuO" or (dtype.kind == "f" and is_called_an_id(name[-1]))


def _id_arrays(contents: Contents) -> dict[KeyPath, Array]:
    """Each has one element, so a compound gives one for each of its fields."""
    # Neither the names of classes or channels, nor a list within each of many groups.
    leaves = collections.Counter(array.path[-1] for array in contents.arrays)
    rows = [a for a in contents.arrays if leaves[a.path[-1]] == 1 and not is_name_list(a, True)]
    each = (
        ((*names.without_marker(a.path)[1], *e.path), dataclasses.replace(a, elements=(e,)))
        for a in rows
        for e in a.elements
        if None not in e.steps and e.sequence is None and not e.enum
    )
    return {
        name: array
        for name, array in each
        if array.size in array.shape and array.size > 1
        if array.is_coordinate or _may_be_ids(name, array.elements[0].dtype)
    }


def _of_arrays(contents: Contents) -> dict[KeyPath, Ids]:
    def column(array: Array) -> Ids:
        def read() -> np.ndarray:
            with contents.open() as reader:
                return np.ravel(reader.read(array)[0])

        return Ids(array.is_text, is_alone, array.size, read)

    is_alone = sum(len(array.elements) for array in contents.arrays) == 1
    return {name: column(array) for name, array in _id_arrays(contents).items()}


def _of_table(table: Table) -> dict[KeyPath, Ids]:
    def read(name: KeyPath) -> Callable[[], ColumnValues]:
        return lambda: gathered(narrowed(table, name), 0, table.num_rows)[name]

    return {
        name: Ids(field.dtype.hasobject, len(table.fields) == 1, table.num_rows, read(name))
        for name, field in flatten(table.fields).items()
        if is_one_value(field) and _may_be_ids(name, field.dtype) and table.num_rows > 1
        if not field.class_names
    }


def _candidates(
    ours: Mapping[KeyPath, Ids], theirs: Mapping[KeyPath, Ids], skipped: Sequence[str]
) -> Iterator[tuple[KeyPath, KeyPath]]:
    """Pairs of columns that may hold the same ids."""
    alike = {name[-1].lower(): name for name in ours}
    for name, ids in theirs.items():
        twin = name if name in ours else alike.get(name[-1].lower())
        if twin and (ids.is_text or is_called_an_id(name[-1]) or not ids.is_alone):
            yield twin, name
    unwanted = {n for n in (*ours, *theirs) if any(names.matches(word, n) for word in skipped)}
    own = (ours.keys() - theirs.keys() - unwanted, theirs.keys() - ours.keys() - unwanted)
    yield from itertools.product(*(sorted(n for n in s if is_called_an_id(n[-1]))[:4] for s in own))


def _order(
    first: Path,
    other: Path,
    skipped: Sequence[str],
    are_alike: bool,
    ours: Mapping[KeyPath, Ids],
    theirs: Mapping[KeyPath, Ids],
) -> tuple[KeyPath, np.ndarray] | None:
    """The other file's ids, and its row for each of the first's. None if no id says to move any."""
    found: tuple[KeyPath, np.ndarray] | None = None
    refusal = None
    repeating: dict[KeyPath, tuple[np.ndarray, np.ndarray]] = {}  # as a run and an event in it do
    for one, name in _candidates(ours, theirs, skipped):
        if ours[one].length != theirs[name].length:
            continue
        left, right = ours[one].read(), theirs[name].read()
        if isinstance(left, np.ndarray) and np.array_equal(left, np.asarray(right)):
            continue
        # In files that are alike, one name is no sign that two columns say the same.
        is_plain = not (theirs[name].is_text or is_called_an_id(name[-1]))
        if is_plain and (are_alike or name not in ours) and not _are_shuffled_ids(left, right):
            continue
        wanted, held = (np.array(keys)[places] for keys, places in map(keys_in, (left, right)))
        are_namesakes = one[-1].lower() == name[-1].lower()
        if (wanted == held).all() or not (are_namesakes or _are_arbitrary(left)):
            continue
        if (order := _joining(wanted, held)) is not None:
            if found and (found[1] != order).any():
                cause = f"its {names.listed([found[0], name])} tie its rows to different ones of "
                raise SourceError(other, cause + first.name, _SAME_IDS)
            found = name, order
            continue
        if are_namesakes and np.array_equal(np.sort(wanted), np.sort(held)):
            repeating[name] = wanted, held
        if _are_out_of_step(wanted, held, name[-1], are_namesakes):
            cause = f"its '{joined(name)}' differs from that of {first.name}, and not only in order"
            refusal = SourceError(other, cause, _SAME_IDS)
    if not found and len(repeating) > 1:
        order = _joining(*map(np.rec.fromarrays, zip(*repeating.values(), strict=True)))
        found = None if order is None else (next(iter(repeating)), order)
    if refusal and not found:
        raise refusal
    return found


def _joining(wanted: np.ndarray, held: np.ndarray) -> np.ndarray | None:
    """The place in `held` of each that is `wanted`, if both have the same ones, each once."""
    (ours, places), (theirs, sources) = (np.unique(a, return_index=True) for a in (wanted, held))
    if len(theirs) < len(held) or not np.array_equal(ours, theirs):
        return None
    return sources[places.argsort()]


def _are_shuffled_ids(left: ColumnValues, right: ColumnValues) -> bool:
    ours, theirs = (np.asarray(one).ravel() for one in (left, right))
    return _are_arbitrary(ours) and _joining(ours, theirs) is not None


def _are_out_of_step(wanted: np.ndarray, held: np.ndarray, name: str, are_namesakes: bool) -> bool:
    """Whether ids that cannot be joined show that the rows do not pair up by position either."""
    if name.lower() in ("time", "date"):  # an input and its target may well be of different ones
        return False
    moved, is_called_so = set(wanted[wanted != held]) & set(held), is_called_an_id(name)
    if are_namesakes and is_called_so:
        return bool(moved)
    are_distinct = len(held) in (len(set(held)), len(set(wanted)))
    return (is_called_so or are_distinct) and len(moved) > len(held) // 4


def _are_arbitrary(ids: ColumnValues) -> bool:
    """Two unrelated columns may well both count the rows."""
    values = np.asarray(ids)
    return values.dtype.kind not in "iuf" or not (values.min() >= 0 and values.max() <= len(values))
