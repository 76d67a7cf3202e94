"""Where a stored series is broken, so that no window spans the break."""

import re
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.decoding import Decoder
from scitfds.loading.windows import Windows
from scitfds.storage.dataset import StoredDataset
from scitfds.storage.records import Selection
from scitfds.support.console import warn
from scitfds.support.types import Json

_SCAN_ROWS = 1 << 16
_TIME = re.compile(
    r"(.*[/@])?(valid_|event_|sim_)?(t|times?|timestamps?|date(time)?s?|(time_?)?steps?|frames?)"
    r"([_-](coord|coordinate|index|number|[mun]?s)s?)?",
    re.IGNORECASE,
)


def run_starts(stored: StoredDataset, selection: Selection, windows: Windows) -> np.ndarray:
    if not stored.in_source_order:
        raise UsageError(
            f"{stored.full_name} is stored shuffled, so its neighbours are unrelated. Build "
            "it in source order (see `scitfds convert --help`) to read windows."
        )
    time, step = windows.time, windows.step
    metadata = stored.metadata() if time is None else {}
    if isinstance(clock := metadata.get("time"), dict):
        time, step = clock.get("feature"), clock.get("step")
    has_sequences = stored.manifest and stored.manifest.options.get("steps")
    if time is None and not has_sequences:
        _warn_if_rows_are_series(stored, metadata)
    gaps = _clock_gaps(stored, selection, time, step) if time and step else []
    if has_sequences or not (time and step):
        gaps += _file_gaps(stored, selection)
    return np.unique([*selection.firsts[:-1], *gaps])


def _warn_if_rows_are_series(stored: StoredDataset, metadata: dict[str, Json]) -> None:
    """Arrays of (trajectory, time, ...) look just like arrays of (time, ...) once they are rows."""
    options = stored.manifest.options if stored.manifest else {}
    are_steps = any(_TIME.fullmatch(f.path[-1]) for f in stored.features if not f.shape)
    if are_steps or not options.get("converted") or {"stack", "window", "axis"} & options.keys():
        return
    short = cast(dict[str, Json], metadata.get("arrays", {}))
    clocks = [len(v) for k, v in short.items() if isinstance(v, list) and _TIME.fullmatch(k)]
    is_whole = any(f.path in (("group",), ("array",), ("file",)) for f in stored.features)
    for feature in (feature for feature in stored.features if feature.shape):
        first = feature.shape[0]
        if is_whole or len(feature.shape) > 1 or first is None or {first, first + 1} & {*clocks}:
            return warn(
                f"Windows run across examples, and nothing marks those of {stored.full_name} as "
                f"steps in time: each holds a '{feature.name}' of {feature.shape}. If that is a "
                "whole trajectory, a window joins unrelated ones. Convert it with --steps instead."
            )


def _clock_gaps(stored: StoredDataset, selection: Selection, time: str, step: float) -> list[int]:
    clocks = [f for f in stored.features if f.name == time and f.nbytes == f.dtype.itemsize]
    if not clocks or clocks[0].dtype.kind not in "iuf":
        raise UsageError(f"The dataset has no numeric scalar '{time}'. Name one as Windows' time.")
    decoder, gaps = Decoder(selection, clocks), []
    for first in range(0, len(selection) - 1, _SCAN_ROWS):
        (times,) = decoder.read(np.arange(first, min(first + _SCAN_ROWS + 1, len(selection))))
        steps = np.diff(np.reshape(times, -1))
        # Half a step of slack, for jitter and for rounding in a float clock.
        gaps += (first + 1 + np.flatnonzero(~(np.abs(steps - float(step)) < step / 2))).tolist()
    return gaps


def _file_gaps(stored: StoredDataset, selection: Selection) -> list[int]:
    if stored.manifest is None:
        return []
    gaps = []
    for stretch, first in zip(selection.stretches, selection.firsts.tolist(), strict=False):
        path, record = stretch.index.whereabouts(stretch.start)
        for name, split in stored.splits.items():
            if path in split.paths:
                start = record + sum(split.shard_lengths[: split.paths.index(path)])
                inside = range(start, start + stretch.stop - stretch.start)
                file_starts = stored.manifest.splits[name].file_starts
                gaps += [first + row - start for row in file_starts if row in inside]
    return gaps
