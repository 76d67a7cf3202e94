"""Which chunk files an array had when it was listed, so that none can go or change unnoticed."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from scitfds.formats.direct.boxes import Boxes, grid_of
from scitfds.formats.stamps import Stamp, changed
from scitfds.formats.zarr.folders import Entry, Folders

# A file's place in the grid of files.
Place = Sequence[int]


def mark_of(entry: Entry) -> int:
    return (entry.mtime_ns + entry.size * 1_000_000_007) % (2**63 - 1) + 1


@dataclasses.dataclass(frozen=True, eq=False)
class ChunkFiles:
    """A file is a chunk, or a shard of several."""

    folders: Folders
    folder: Path
    document: Stamp  # of the array's metadata, or of the zip that holds it
    template: str  # of a file's name, with a field for each axis
    shape: tuple[int, ...]
    each: tuple[int, ...]  # the shape in one file
    numbers: np.ndarray  # of those that exist, in C order
    marks: np.ndarray

    def path_of(self, place: Place) -> str:
        return f"{self.folder}/{self.template.format(*place)}"

    def mark_at(self, place: Place) -> int:
        """0 for a file that was never written."""
        number = number_of(place, grid_of(self.shape, self.each))
        at = int(self.numbers.searchsorted(number))
        return int(self.marks[at]) if at < len(self.marks) and self.numbers[at] == number else 0

    def check(self, place: Place, stat: Entry | None, is_exact: bool) -> None:
        """A cluster's worker may have a copy of the store, so only `is_exact` minds times."""
        if (mark := self.mark_at(place)) and stat is None:
            raise changed(self.path_of(place), "removed")
        if is_exact and mark != (mark_of(stat) if stat else 0):
            raise changed(self.path_of(place), "changed or replaced" if mark else "added")

    def check_under(self, boxes: Boxes, is_exact: bool) -> None:
        for place in set(self._places_under(boxes)):
            try:
                stat = self.folders.entry(self.path_of(place))
            except FileNotFoundError:
                stat = None
            self.check(place, stat, is_exact)

    def _places_under(self, boxes: Boxes) -> Iterator[tuple[int, ...]]:
        corners, counts = boxes.some(np.flatnonzero(boxes.counts.all(1)))
        each = np.array(self.each, np.int64)
        starts, stops = corners // each, -(-(corners + counts) // each)
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            yield from itertools.product(*map(range, start, stop))


def number_of(place: Place, grid: Sequence[int]) -> int:
    number = 0
    for at, count in zip(place, grid, strict=True):
        number = number * count + at
    return number
