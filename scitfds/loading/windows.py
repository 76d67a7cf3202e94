"""Sliding windows over a dataset kept in source order. They are cut on reading, not stored."""

import dataclasses

import numpy as np

from scitfds.errors import UsageError
from scitfds.support.arguments import whole_number


@dataclasses.dataclass(frozen=True)
class Windows:
    """Windows of `back` consecutive examples and the `ahead` that follow, every `stride`.

    A window never spans two splits or a gap. With a clock, a gap is any two rows that are not
    one step apart; without one, it is the start of another source file.

    Attributes:
        time, step: A feature and its usual increase. Default: the dataset's own, if it has one.
    """

    back: int = 150
    ahead: int = 1
    stride: int = 1
    time: str | None = None
    step: float | None = None

    def __post_init__(self) -> None:
        for name, least in (("back", 1), ("ahead", 0), ("stride", 1)):
            whole_number(name, getattr(self, name), least)
        if (self.time is None) != (self.step is None) or (self.step is not None and self.step <= 0):
            raise UsageError("Give Windows both time and a positive step, or neither.")


class WindowIndex:
    """Numbers the windows, in memory that grows only with the number of gaps."""

    def __init__(self, run_starts: np.ndarray, size: int, windows: Windows) -> None:
        self.length, self._stride = windows.back + windows.ahead, windows.stride
        run_lengths = np.diff(run_starts, append=size)
        counts = np.maximum(0, (run_lengths - self.length) // self._stride + 1)
        self._back = windows.back
        self._run_starts, self._firsts = run_starts, np.concatenate([[0], counts.cumsum()])
        if not len(self):
            raise UsageError(
                f"A window takes {self.length} rows, and the longest run without a gap has "
                f"{run_lengths.max()}. Use shorter windows."
            )

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def _starts(self, numbers: np.ndarray) -> np.ndarray:
        runs = self._firsts.searchsorted(numbers, "right") - 1
        return self._run_starts[runs] + (numbers - self._firsts[runs]) * self._stride

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        return (self._starts(numbers)[:, None] + np.arange(self.length)).reshape(-1)

    def anchors(self) -> np.ndarray:
        """The last row of each window's past, by which subsets and weights choose it."""
        return self._starts(np.arange(len(self))) + self._back - 1
