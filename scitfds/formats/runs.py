"""A column whose rows differ in length, without an array for each."""

import itertools
from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np

from scitfds.support.ragged import offsets_of, spread

# Up to this size, copying a row is quicker than making a view of it.
_MOST_COPIED_BYTES = 1 << 10


class Runs(Sequence[np.ndarray]):
    """Row n is `values[edges[n] : edges[n + 1]]`. It stands wherever a list of those does."""

    def __init__(self, values: np.ndarray, edges: np.ndarray) -> None:
        self.values = values[edges[0] : edges[-1]]
        self.edges = (edges - edges[0]).astype(np.int64, copy=False)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:stop] for start, stop in itertools.pairwise(self.edges.tolist()))

    @overload
    def __getitem__(self, rows: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, rows: slice) -> Sequence[np.ndarray]: ...
    def __getitem__(self, rows: int | slice) -> np.ndarray | Sequence[np.ndarray]:
        at = range(len(self))[rows]
        if not isinstance(at, range):
            return self.values[self.edges[at] : self.edges[at + 1]]
        if at.step != 1:
            return self.taken(np.array(at, np.int64))
        return Runs(self.values, self.edges[at.start : at.start + len(at) + 1])

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.edges)

    @property
    def are_short(self) -> bool:
        return self.values.nbytes <= _MOST_COPIED_BYTES * len(self)

    def taken(self, rows: np.ndarray) -> Sequence[np.ndarray]:
        starts, stops = self.edges[:-1][rows], self.edges[1:][rows]
        if (stops - starts).sum() * self.values[:1].nbytes > _MOST_COPIED_BYTES * len(rows):
            return [self.values[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
        return Runs(self.values[spread(starts, stops - starts)], offsets_of(stops - starts))
