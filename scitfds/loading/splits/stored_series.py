"""What a built dataset's manifest and metadata say about its rows as a series."""

import json
import re
from collections.abc import Iterator
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.order.windows import Windows
from scitfds.loading.splits import clocks, episodes
from scitfds.loading.splits.series import Series, words_of
from scitfds.storage.dataset import StoredDataset
from scitfds.storage.locating import INFO_FILE
from scitfds.storage.meaning.stored import stored_fills
from scitfds.storage.origins import read_origins
from scitfds.storage.records import Selection
from scitfds.storage.schema import Feature
from scitfds.support.types import Json

_STEP = re.compile(rf"{clocks.TIME.pattern}|(t|(time_?)?steps?|frames?)(_(index|number))?")
_PICTURE = re.compile(r"(.*_)?(image|img|frame|picture|rgb)s?")
_LIST = re.compile(
    r"(episode|ep|traj|trajectory)s?_(end|start|len|length)s?(_(idxs?|index|indices))?"
)


def of(stored: StoredDataset, selection: Selection, windows: Windows) -> Series:
    if not stored.in_source_order:
        raise UsageError(
            f"{stored.full_name} is stored shuffled, so its neighbours are unrelated. Build "
            "it in source order (see `scitfds convert --help`) to read windows."
        )
    firm = files = np.asarray(selection.firsts[:-1], np.int64)
    for first, split, rows in _stretches(stored, selection) if stored.manifest else ():
        starts = np.array(stored.manifest.splits[split].file_starts, np.int64)  # type: ignore[union-attr]
        inside = starts[(rows.start <= starts) & (starts < rows.stop)]
        files = np.union1d(files, first + inside - rows.start)
    options = _options(stored)
    # Only a clock that the user names joins stacked groups.
    if options.get("steps") or (options.get("stack") and not windows.time):
        firm = files
    sizes = [sum(split.shard_lengths) for split in stored.splits.values()]
    is_whole = sizes == [len(selection)] and len(selection.stretches) == 1
    settled = ("sequence", "step") if options.get("steps") else ()
    known = firm, files, stored.metadata(), is_whole, settled, stored_fills([stored])
    return Series(stored.full_name, selection, stored.features, *known)


def _options(stored: StoredDataset) -> dict[str, Json]:
    return stored.manifest.options if stored.manifest else {}


def _stretches(stored: StoredDataset, selection: Selection) -> Iterator[tuple[int, str, range]]:
    """For each: its first row in the selection, its split, and its rows there."""
    for stretch, first in zip(selection.stretches, selection.firsts.tolist(), strict=False):
        path, record = stretch.index.whereabouts(stretch.start)
        for name, split in stored.splits.items():
            if path in split.paths:
                start = record + sum(split.shard_lengths[: split.paths.index(path)])
                yield first, name, range(start, start + stretch.stop - stretch.start)


def _arrays(metadata: object) -> dict[str, Json]:
    return cast(dict[str, dict[str, Json]], metadata).get("arrays", {})


def listed_episodes(stored: StoredDataset, series: Series) -> dict[str, str]:
    """The paths of the source's lists such as `episode_ends`, by each name that they go by."""
    if {"steps", "window", "ragged"} & _options(stored).keys():
        return {}
    each = map(_arrays, (series.metadata, *series.by_source.values()))
    paths = (path for some in each for path, held in some.items() if isinstance(held, list))
    return {
        name: path
        for path in paths
        if _LIST.fullmatch(words_of(path))
        for name in (path, path.rpartition("/")[2])
        if name not in series.scalars
    }


def listed_breaks(
    stored: StoredDataset, selection: Selection, series: Series, path: str
) -> np.ndarray:
    """Such a list counts the rows of its own file."""
    found = []
    for first, split, rows in _stretches(stored, selection):
        places, names = read_origins(stored, split)
        places = places[rows.start : rows.stop]
        numbers = np.zeros(len(rows), np.int64)
        for some in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(places["file"])) + 1):
            own = _arrays(series.by_source.get(names[places["file"][some[0]]], {}))
            bounds = np.ravel(
                cast(list[int], own.get(path, _arrays(series.metadata).get(path, [])))
            )
            bounds = bounds.cumsum() if "len" in words_of(path) else np.sort(bounds)
            numbers[some] = bounds.searchsorted(places["row"][some], "right")
        is_new = (np.diff(numbers) != 0) | (np.diff(places["file"]) != 0)
        found.append(first + 1 + np.flatnonzero(is_new))
    return np.concatenate(found)


def refuse_trajectories(stored: StoredDataset, series: Series, is_marked: bool) -> None:
    """Arrays of (trajectory, time, ...) look just like arrays of (time, ...) once they are rows."""
    options = _options(stored)
    if not options.get("converted") or {"steps", "stack", "window", "axis"} & options.keys():
        return
    short = _arrays(series.metadata)
    times = {len(v) for k, v in short.items() if isinstance(v, list) and _is_step(k)}
    is_whole = any(f.path in (("group",), ("array",), ("file",)) for f in stored.features)
    suspects = [
        f
        for f in stored.features
        if f.shape not in ((), (1,))
        and (
            is_whole
            or (len(f.shape) > 1 and not _is_picture(f))
            or f.shape[0] is None
            or {f.shape[0], f.shape[0] + 1} & times
        )
    ]
    if suspects and not (is_marked or _are_steps(stored, series)):
        raise UsageError(
            f"Windows run across examples, and nothing marks those of {stored.full_name} as steps "
            f"in time: each holds a '{suspects[0].name}' of {suspects[0].shape}. If that is a "
            "whole trajectory, convert the source with --steps. If each example is one step, pass "
            "Windows(..., within=False)."
        )


def _is_step(name: str) -> bool:
    return bool(_STEP.fullmatch(words_of(name)))


def _is_picture(feature: Feature) -> bool:
    """By its name, and with no room in its shape for a whole film."""
    has_room = feature.shape[2:] not in ((), (1,), (3,), (4,))
    return bool(_PICTURE.fullmatch(words_of(feature.name))) and not has_room


def _are_steps(stored: StoredDataset, series: Series) -> bool:
    has_clock = any(sureness > clocks.HINTED for sureness in clocks.candidates(series).values())
    if has_clock or any(map(_is_step, series.scalars)):
        return True
    if {"start", "end"} & {*episodes.candidates(series).values()}:
        return True
    # Only the description tells of an axis of time that has no coordinate.
    description = json.loads((stored.location / INFO_FILE).read_bytes()).get("description", "")
    return "One example is one step along" in description
