"""Sliding windows over a dataset kept in source order. They are cut on reading, not stored."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, TypeAlias, get_args

import numpy as np
import xxhash

from scitfds.errors import UsageError
from scitfds.support.arguments import is_number, names_of_features, switch, whole_number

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
        within: The feature that marks episodes, or several. It may be an id, a counter that
            restarts, a flag on each first or last row, or a list such as `episode_ends` in the
            metadata. To say which it is, pass a dict from its name to "id", "counter", "start" or
            "end". False treats all rows as one series.
        lead: The distance in rows from the last row of the past to the first of the future.
        dilation: The distance between neighbouring rows, within the past and within the future.
        inside_subset: Drop every window that gives a row outside `subset`. Otherwise only the
            last row of its past must be in it.
    """

    back: int = 150
    ahead: int = 1
    stride: int = 1
    time: str | Literal[False] | None = None
    step: float | None = None
    within: str | Sequence[str] | Mapping[str, Mark] | Literal[False] | None = dataclasses.field(
        default=None, hash=False
    )
    lead: int = 1
    dilation: int = 1
    inside_subset: bool = False

    finds_clock: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name in ("back", "ahead", "stride", "lead", "dilation"):
            whole_number(name, getattr(self, name), 0 if name == "ahead" else 1)
        switch("inside_subset", self.inside_subset)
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
    def span(self) -> int:
        """How many rows a window reaches over."""
        back, ahead, lead, dilation = map(int, (self.back, self.ahead, self.lead, self.dilation))
        return 1 + (back - 1) * dilation + (lead + (ahead - 1) * dilation if ahead else 0)

    @property
    def marks(self) -> dict[str, Mark | None]:
        """Each name of `within`, with what it is if the user has said so."""
        if self.within is None or self.within is False:
            return {}
        names = names_of_features("within", self.within)
        return dict(self.within) if isinstance(self.within, Mapping) else dict.fromkeys(names)


class WindowIndex:
    """Numbers the windows, in memory that grows only with the number of gaps.

    Attributes:
        length: How many rows a window gives.
        offsets: Of those, from its first.
    """

    def __init__(self, run_starts: np.ndarray, size: int, windows: Windows) -> None:
        run_lengths, span = np.diff(run_starts, append=size), windows.span
        if span > (longest := int(run_lengths.max())):
            raise UsageError(
                f"A window takes {span} rows, and the longest run without a gap has {longest}. "
                "Use shorter windows, or check their time and within. The rows of each series "
                "must lie together."
            )
        self.length, self._stride = windows.back + windows.ahead, windows.stride
        self._back, past = windows.back, np.arange(windows.back) * windows.dilation
        future = past[-1] + windows.lead + np.arange(windows.ahead) * windows.dilation
        self.offsets = np.concatenate([past, future])
        counts = np.maximum(0, (run_lengths - span) // self._stride + 1)
        self._run_starts, self._firsts = run_starts, np.concatenate([[0], counts.cumsum()])

    @property
    def digest(self) -> str:
        """Equal for the same windows, however they were asked for."""
        counts = np.diff(self._firsts)
        runs = np.stack([self._run_starts, counts])[:, counts > 0].astype("<i8")
        skipping = self.offsets.tolist() if self.offsets[-1] >= self.length else []
        shape = [*map(int, (self._back, self.length, self._stride)), *skipping]
        return xxhash.xxh3_64_hexdigest(str(shape).encode() + runs.tobytes())

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def starts(self, numbers: np.ndarray) -> np.ndarray:
        is_broken = len(self._run_starts) > 1
        runs = self._firsts.searchsorted(numbers, "right") - 1 if is_broken else 0
        return self._run_starts[runs] + (numbers - self._firsts[runs]) * self._stride

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        return (self.starts(numbers)[:, None] + self.offsets).reshape(-1)

    def anchors(self) -> np.ndarray:
        """The last row of each window's past, by which subsets and weights choose it."""
        return self.starts(np.arange(len(self))) + self.offsets[self._back - 1]

    def count_before(self, rows: np.ndarray) -> np.ndarray:
        """How many windows start before each of these rows."""
        runs = self._run_starts.searchsorted(rows, "right") - 1
        begun = -((self._run_starts[runs] - rows) // self._stride)
        return np.minimum(self._firsts[runs] + begun, self._firsts[runs + 1])

    def are_inside(self, numbers: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
        """Whether each window gives only such rows."""
        starts, found = self.starts(numbers), np.ones(len(numbers), bool)
        for offset in self.offsets:
            found &= is_allowed[starts + offset]
        return found
