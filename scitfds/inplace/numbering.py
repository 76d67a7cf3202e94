"""Which row of which table each example is."""

from collections.abc import Iterable, Sequence

import numpy as np

from scitfds.formats.parts import Part
from scitfds.planning.read.parts import PartRows, kept_rows
from scitfds.support.distinct import distinct
from scitfds.support.ragged import offsets_of


class Numbering:
    """Runs of neighbouring rows. The rows of all tables are counted end to end.

    Attributes:
        starts: The first row of each run.
        firsts: Its first example, and then the total.
    """

    def __init__(self, starts: np.ndarray, lengths: np.ndarray) -> None:
        is_first = np.append(True, starts[1:] != (starts + lengths)[:-1])[: len(starts)]
        self.starts = starts[is_first]
        self.firsts = offsets_of(lengths)[np.append(is_first, True)]

    @classmethod
    def of(cls, parts: Iterable[Part[PartRows]], table_firsts: np.ndarray) -> "Numbering":
        """In the order of the sources."""
        bounds = [np.empty((0, 2), np.int64)]
        for part in parts:
            edges = np.array([0, (part.stop or 0) - part.start])
            if part.detail.mask:
                edges = np.flatnonzero(np.diff(kept_rows(part), prepend=False, append=False))
            bounds.append(edges.reshape(-1, 2) + part.start + table_firsts[part.detail.table])
        starts, stops = np.concatenate(bounds).T
        order = np.flatnonzero(starts < stops)
        order = order[starts[order].argsort()]
        return cls(starts[order], (stops - starts)[order])

    @classmethod
    def chained(cls, some: Sequence[tuple["Numbering", range]]) -> "Numbering":
        """Some examples of each, one after the other."""
        starts, lengths = [], []
        for numbering, examples in some:
            edges = np.unique(np.clip(numbering.firsts, examples.start, examples.stop))
            starts.append(numbering.rows(edges[:-1]))
            lengths.append(np.diff(edges))
        return cls(np.concatenate(starts), np.concatenate(lengths))

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def rows(self, examples: np.ndarray) -> np.ndarray:
        runs = self.firsts.searchsorted(examples, "right") - 1 if len(self.starts) > 1 else 0
        return examples + (self.starts[runs] - self.firsts[runs])

    def crossings(self, edges: np.ndarray) -> np.ndarray:
        """The examples whose rows lie between other `edges` than the one before. The first too."""
        stops = self.starts + np.diff(self.firsts)
        lows, highs = (
            edges.searchsorted(self.starts, "right"),
            edges.searchsorted(stops - 1, "right"),
        )
        runs = np.repeat(np.arange(len(lows)), highs - lows)
        inside = edges[np.arange(len(runs)) + (lows - offsets_of(highs - lows)[:-1])[runs]]
        is_new = lows != np.append(-1, highs[:-1])
        return distinct(self.firsts[:-1][is_new], inside - self.starts[runs] + self.firsts[runs])
