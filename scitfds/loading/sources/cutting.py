"""Takes a read apart and puts it together again: by regions, and by where its examples lie."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from scitfds.loading.sources.base import BatchSource, Read, Regions
from scitfds.loading.sources.scattered import Scattered
from scitfds.loading.sources.text import with_strings
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.ragged import Ragged, Values
from scitfds.support.regions import cut

_GROUP_BYTES = 8 << 20


def group_size(source: BatchSource) -> int:
    """How many whole examples to hold at a time."""
    return max(1, _GROUP_BYTES // source.example_bytes)


def cut_to(regions: Regions, read: Read, rows: np.ndarray, buffers: BatchBuffers) -> Read:
    return {
        name: cut(with_strings(values), regions[name], buffers, rows)
        if name in regions
        else _picked([values], rows, buffers)
        for name, values in read.items()
    }


def _picked(parts: Sequence[Values], rows: np.ndarray, buffers: BatchBuffers) -> Values:
    """Of the parts end to end. Indexing a `Ragged` takes 16 bytes for each of its values."""
    like, each = parts[0], cast(Sequence[Ragged], parts)
    if not isinstance(like, Ragged) or like.is_nested or like.dtype.hasobject:
        return ragged.concatenated(parts)[rows]
    addresses = np.concatenate([part.addresses for part in each])[rows]
    offsets = ragged.offsets_of(np.concatenate([part.lengths for part in each])[rows])
    shapes = None if like.shapes is None else np.concatenate([one.extents for one in each])[rows]
    found = Scattered(like, addresses, offsets, shapes, buffers.empty)
    return found.with_values(found.values)


def regions_of(regions: Regions | None, slots: np.ndarray) -> Regions:
    """Those of some of the examples."""
    return {name: one._replace(corners=one.corners[slots]) for name, one in (regions or {}).items()}


def by_owner(
    examples: np.ndarray, firsts: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each stretch that has any: its number, their slots, and their numbers within it.

    If there are no examples, the first stretch is given none.
    """
    owners = firsts.searchsorted(examples, "right") - 1
    order = owners.argsort(kind="stable")
    for slots in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
        owner = int(owners[slots[0]]) if len(slots) else 0
        yield owner, slots, examples[slots] - firsts[owner]


def assembled(pieces: Sequence[tuple[np.ndarray, Read]]) -> Read:
    """From the examples for some rising slots, which together are all."""
    if len(pieces) == 1:
        return pieces[0][1]
    slots, found = np.concatenate([own for own, _ in pieces]), Read()
    for name, like in pieces[0][1].items():
        if isinstance(like, Ragged):
            found[name] = _picked(
                [read[name] for _, read in pieces], slots.argsort(), BatchBuffers()
            )
            continue
        found[name] = whole = np.empty((len(slots), *like.shape[1:]), like.dtype)
        for own, read in pieces:
            whole[own] = read[name]
    return found


def read_and_cut(
    source: BatchSource, examples: np.ndarray, regions: Regions, buffers: BatchBuffers
) -> Read:
    """Reads each example once, and a few at a time."""
    (distinct, rows), size, pieces = (
        np.unique(examples, return_inverse=True),
        group_size(source),
        [],
    )
    for number, slots, own in by_owner(rows, np.arange(0, len(distinct) + 1, size)):
        read = source.read(distinct[number * size :][:size])
        pieces.append((slots, cut_to(regions_of(regions, slots), read, own, buffers)))
    return assembled(pieces)
