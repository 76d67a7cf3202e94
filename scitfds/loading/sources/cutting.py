"""Regions from a source that can only read whole examples."""

import numpy as np

from scitfds.loading.sources.base import BatchSource, Read, Regions
from scitfds.loading.sources.text import with_strings
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.regions import cut

_GROUP_BYTES = 8 << 20


def group_size(source: BatchSource) -> int:
    """How many whole examples to hold at a time."""
    return max(1, _GROUP_BYTES // source.example_bytes)


def cut_to(regions: Regions, read: Read, rows: np.ndarray, buffers: BatchBuffers) -> Read:
    return {
        name: cut(with_strings(values), regions[name], buffers, rows)
        if name in regions
        else values[rows]
        for name, values in read.items()
    }


def read_and_cut(
    source: BatchSource, examples: np.ndarray, regions: Regions, buffers: BatchBuffers
) -> Read:
    """Reads each example once, and a few at a time."""
    distinct, rows = np.unique(examples, return_inverse=True)
    size, pieces, slots = group_size(source), [], []
    for first in range(0, len(distinct) or 1, size):
        slots.append(own := np.flatnonzero(rows // size == first // size))
        some = {name: one._replace(corners=one.corners[own]) for name, one in regions.items()}
        read = source.read(distinct[first : first + size])
        pieces.append(cut_to(some, read, rows[own] - first, buffers))
    if len(pieces) == 1:
        return pieces[0]
    order = np.concatenate(slots).argsort()
    return {name: ragged.concatenated([one[name] for one in pieces])[order] for name in pieces[0]}
