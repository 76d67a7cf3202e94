"""Virtual datasets. Where a source fails HDF5 in any way, it returns fill values and no error."""

import contextlib
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np
from h5py import h5s

from scitfds.errors import SourceError
from scitfds.formats.hdf5 import links
from scitfds.formats.hdf5.files import open_file

FixedShape = tuple[int, ...]
# How far past the end of a numbered series to look for a member that HDF5 would not reach.
_SERIES_GAP = 32
_RESTORE = "Restore its sources: HDF5 would return fill values in their place."


def refusal(dataset: h5py.Dataset, cause: str, remedy: str = _RESTORE) -> SourceError:
    cause = f"the virtual dataset '{dataset.name}' {cause}"
    return SourceError(dataset.file.filename, cause, remedy)


def sources_of(dataset: h5py.Dataset) -> Iterator[h5py.Dataset]:
    """Each array that HDF5 will read. One that lacks what is mapped to it is then refused."""
    mappings, failure = dataset.id.get_create_plist(), None
    try:
        shape = dataset.shape
    except (OSError, RuntimeError) as error:  # it grows with its sources, and HDF5 names none
        failure = error
    for place in range(mappings.get_virtual_count()):
        names = mappings.get_virtual_filename(place), mappings.get_virtual_dsetname(place)
        members = _members(dataset, *names)
        wanted = 0 if failure else _covered([mappings.get_virtual_vspace(place)], shape)
        for name, key in members:
            with _opened(dataset, name, key) as source:
                if isinstance(source, str):
                    raise refusal(dataset, f"needs {source}, which is gone")
                yield source  # first, since a fault of its own may be why it is short
                if wanted:
                    selection = mappings.get_virtual_srcspace(place)
                    _check_fit(dataset, source, selection, -(-wanted // len(members)))
    if failure:
        raise refusal(dataset, f"has a source that HDF5 cannot read ({failure})") from failure


def unmapped_values(dataset: h5py.Dataset) -> int:
    mappings = dataset.id.get_create_plist()
    selections = map(mappings.get_virtual_vspace, range(mappings.get_virtual_count()))
    return dataset.size - _covered(selections, dataset.shape)


def _members(dataset: h5py.Dataset, name: str, key: str) -> list[tuple[str, str]]:
    """The file and array of one source or, with %b in a name, of each in a numbered series."""

    def numbered(number: int) -> tuple[str, str]:
        def fill(text: str) -> str:
            return re.sub("%[%b]", lambda mark: "%" if mark[0] == "%%" else str(number), text)

        return fill(name), fill(key)

    def exists(number: int) -> bool:
        with _opened(dataset, *numbered(number)) as source:
            return not isinstance(source, str)

    if numbered(0) == numbered(1):
        return [numbered(0)]
    count = next(itertools.filterfalse(exists, itertools.count()))
    # The one that is missing is then listed, and refused.
    is_broken = not count or any(map(exists, range(count + 1, count + 1 + _SERIES_GAP)))
    return [*map(numbered, range(count + is_broken))]


@contextlib.contextmanager
def _opened(dataset: h5py.Dataset, name: str, key: str) -> Iterator[h5py.Dataset | str]:
    """The source, or words for what is missing."""
    path = Path(dataset.file.filename) if name == "." else _find(dataset, name)
    if path is None:
        yield name
        return
    with open_file(path) as file:
        source = file.get(key)
        yield source if isinstance(source, h5py.Dataset) else links.dead_end(file, key)


def _find(dataset: h5py.Dataset, name: str) -> Path | None:
    own = os.fsdecode(
        dataset.id.get_access_plist().get_virtual_prefix()
    )  # with ${ORIGIN} filled in
    return links.find_file(dataset.file, name, [*links.prefixes("HDF5_VDS_PREFIX"), own])


def _check_fit(
    dataset: h5py.Dataset, source: h5py.Dataset, selection: h5s.SpaceID, wanted: int
) -> None:
    what = f"'{source.name}' in {source.file.filename}"
    held = 0 if source.shape is None else _covered([selection], source.shape)
    if held < wanted:
        cause = f"maps {wanted:,} values to {what}, whose shape {source.shape} gives {held:,}"
        raise refusal(dataset, cause)
    # HDF5 takes the values in order, which only a longer first axis leaves as it was.
    if held > wanted and selection.get_select_type() == h5s.SEL_ALL:
        cause = f"maps {wanted:,} values to all of {what}, which now has {held:,}"
        raise refusal(dataset, cause, "Write the virtual dataset again, or convert its sources.")
    if _may_change(source.dtype, dataset.dtype):
        cause = f"is {dataset.dtype}, so HDF5 would round or clip the {source.dtype} of {what}"
        raise refusal(dataset, cause, "Give it the type of its sources, or convert those.")


def _may_change(source: np.dtype, target: np.dtype) -> bool:
    if source.names and target.names:  # HDF5 matches fields by name
        return any(n not in source.names or _may_change(source[n], target[n]) for n in target.names)
    # NumPy calls int64 to float64 safe.
    rounds = source.kind in "iu" and target.kind == "f" and source.itemsize >= target.itemsize
    return rounds or not np.can_cast(source, target)


def _covered(selections: Iterable[h5s.SpaceID], shape: FixedShape) -> int:
    """How many places of an array of this shape the selections pick."""
    if not shape or not math.prod(shape):
        return min(math.prod(shape), len(list(selections)))
    union = h5s.create_simple(shape)
    union.select_none()
    for selection in selections:
        for slab in _hyperslabs(selection, shape):
            union.select_hyperslab(*slab, op=h5s.SELECT_OR)
    union.select_hyperslab((0,) * len(shape), shape, op=h5s.SELECT_AND)
    return union.get_select_npoints()


def _hyperslabs(selection: h5s.SpaceID, shape: FixedShape) -> Iterator[tuple[FixedShape, ...]]:
    """Start, count, stride and block of each, with what is unlimited cut off at `shape`."""
    kind, ones = selection.get_select_type(), (1,) * len(shape)
    if kind == h5s.SEL_ALL:
        yield (0,) * len(shape), shape
    elif kind != h5s.SEL_HYPERSLABS or len(selection.shape) != len(shape):
        return
    elif selection.is_regular_hyperslab():
        start, stride, count, block = selection.get_regular_hyperslab()
        room = [max(0, length - first) for length, first in zip(shape, start, strict=True)]
        count = tuple(min(n, -(-r // step)) for n, r, step in zip(count, room, stride, strict=True))
        if all(room):
            yield start, count, stride, tuple(map(min, block, room))
    else:
        for low, high in selection.get_select_hyper_blocklist():
            yield tuple(low), ones, ones, tuple(high - low + 1)
