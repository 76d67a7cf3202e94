"""Sliding windows over a dataset kept in source order. They are cut on reading, not stored."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, TypeAlias, get_args

import numpy as np
import xxhash

from scitfds.errors import UsageError
from scitfds.support.arguments import is_number, names_of_features, whole_number

Mark: TypeAlias = Literal["id", "counter", "start", "end"]


@dataclasses.dataclass(frozen=True)
class Windows:
    """Windows of `back` consecutive examples and the `ahead` that follow, every `stride`.

    A window never spans two splits, two episodes or a gap. With a clock, a gap is any two rows
    that are not one step apart; without one, it is the start of another source file.

    Attributes:
        time: The feature that is the clock, or False for none. Default: the source's own time
            coordinate, if it has one.
        step: The clock's usual increase. Default: worked out from a clock that is regular.
        within: What marks episodes: an id, a counter that restarts, flags on each first or last
            row, or a list such as `episode_ends` in the metadata. Or several of those. A dict
            says what each is: "id", "counter", "start" or "end". False: the rows are one series.
    """

    back: int = 150
    ahead: int = 1
    stride: int = 1
    time: str | Literal[False] | None = None
    step: float | None = None
    within: str | Sequence[str] | Mapping[str, Mark] | Literal[False] | None = dataclasses.field(
        default=None, hash=False
    )

    finds_clock: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name, least in (("back", 1), ("ahead", 0), ("stride", 1)):
            whole_number(name, getattr(self, name), least)
        for name in ("time", "within"):
            if getattr(self, name) is np.False_:
                object.__setattr__(self, name, False)
        if not (
            self.time is None or self.time is False or (isinstance(self.time, str) and self.time)
        ):
            raise UsageError(f"time must be the name of a feature, or False. Got {self.time!r}.")
        if self.step is not None and not (is_number(self.step) and 0 < self.step < math.inf):
            raise UsageError(f"step must be a number above 0. Got {self.step!r}.")
        if self.step is not None and not self.time:
            raise UsageError("A step is that of a clock. Give Windows its name as time, too.")
        if not self.marks and self.within is not None and self.within is not False:
            raise UsageError("within is empty. Name a feature, or pass False.")
        if any(mark not in (None, *get_args(Mark)) for mark in self.marks.values()):
            raise UsageError(f"within's values must be in {get_args(Mark)}. Got {self.within!r}.")

    @property
    def marks(self) -> dict[str, Mark | None]:
        """Each name of `within`, with what it is if the user has said so."""
        if self.within is None or self.within is False:
            return {}
        names = names_of_features("within", self.within)
        return dict(self.within) if isinstance(self.within, Mapping) else dict.fromkeys(names)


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
                f"{run_lengths.max()}. Use shorter windows, or check their time and within. The "
                "rows of each series must lie together."
            )

    @property
    def digest(self) -> str:
        """Equal for the same windows, however they were asked for."""
        counts = np.diff(self._firsts)
        runs = np.stack([self._run_starts, counts])[:, counts > 0].astype("<i8")
        shape = [*map(int, (self._back, self.length, self._stride))]
        return xxhash.xxh3_64_hexdigest(str(shape).encode() + runs.tobytes())

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def starts(self, numbers: np.ndarray) -> np.ndarray:
        is_broken = len(self._run_starts) > 1
        runs = self._firsts.searchsorted(numbers, "right") - 1 if is_broken else 0
        return self._run_starts[runs] + (numbers - self._firsts[runs]) * self._stride

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        return (self.starts(numbers)[:, None] + np.arange(self.length)).reshape(-1)

    def anchors(self) -> np.ndarray:
        """The last row of each window's past, by which subsets and weights choose it."""
        return self.starts(np.arange(len(self))) + self._back - 1
