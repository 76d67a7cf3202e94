"""Sliding windows over a dataset kept in source order. They are cut on reading, not stored."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.options import whole_number

if TYPE_CHECKING:
    from scitfds.loading.records import RecordSource, Selection
    from scitfds.tf.stored import Stored

_SCAN_ROWS = 1 << 16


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
        self._run_starts, self._firsts = run_starts, np.concatenate([[0], counts.cumsum()])
        if not len(self):
            raise UsageError(
                f"A window takes {self.length} rows, and the longest run without a gap has "
                f"{run_lengths.max()}. Use shorter windows."
            )

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        runs = self._firsts.searchsorted(numbers, "right") - 1
        starts = self._run_starts[runs] + (numbers - self._firsts[runs]) * self._stride
        return (starts[:, None] + np.arange(self.length)).reshape(-1)


def index_windows(stored: "Stored", selection: "Selection", windows: Windows) -> WindowIndex:
    if not isinstance(windows, Windows):
        raise UsageError(f"windows must be a scitfds.Windows. Got {windows!r}.")
    if not stored.info.disable_shuffling:
        raise UsageError(
            f"{stored.info.full_name} is stored shuffled, so its neighbours are unrelated. Build "
            "it in source order (see `scitfds convert --help`) to read windows."
        )
    clock = (stored.info.metadata or {}).get("time", {})
    time, step = windows.time or clock.get("feature"), windows.step or clock.get("step")
    gaps = (
        clock_gaps(stored.info.features, selection, time, step)
        if time
        else _file_gaps(stored, selection)
    )
    return WindowIndex(np.unique([*selection.firsts[:-1], *gaps]), len(selection), windows)


def clock_gaps(features: Any, selection: "RecordSource", time: str, step: float) -> list[int]:
    from scitfds.loading.decoding import BatchReader
    from scitfds.tf.leaves import leaves_of

    clocks = [leaf for leaf in leaves_of(features) if leaf.name == time]
    if not clocks or clocks[0].count != 1 or clocks[0].dtype.kind not in "iuf":
        raise UsageError(f"The dataset has no numeric scalar '{time}'. Name one as Windows' time.")
    reader, gaps = BatchReader(selection, clocks), []
    for first in range(0, len(selection) - 1, _SCAN_ROWS):
        (times,) = reader(np.arange(first, min(first + _SCAN_ROWS + 1, len(selection))))
        steps = np.diff(times.reshape(-1))
        # Half a step of slack, for jitter and for rounding in a float clock.
        gaps += (first + 1 + np.flatnonzero(~(np.abs(steps - float(step)) < step / 2))).tolist()
    return gaps


def _file_gaps(stored: "Stored", selection: "Selection") -> list[int]:
    if stored.manifest is None:
        return []
    gaps = []
    for stretch, first in zip(selection.stretches, selection.firsts.tolist(), strict=False):
        path, record = stretch.index.whereabouts(stretch.start)
        for split in stored.manifest.splits.values():
            names = [shard.name for shard in split.shards]
            if (name := path.rsplit("/", 1)[-1]) in names:
                start = record + sum(s.num_examples for s in split.shards[: names.index(name)])
                inside = range(start, start + stretch.stop - stretch.start)
                gaps += [first + row - start for row in split.file_starts if row in inside]
    return gaps
