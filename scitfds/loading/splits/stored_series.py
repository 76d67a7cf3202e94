"""What a built dataset's manifest and metadata say about its rows as a series."""

import re
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.order.windows import Windows
from scitfds.loading.splits import clocks, episodes
from scitfds.loading.splits.examples import Examples, InPlace
from scitfds.loading.splits.series import Series
from scitfds.storage.described import Dataset
from scitfds.storage.meaning.stored import stored_fills
from scitfds.storage.schema import Feature
from scitfds.storage.slices import SplitSpec
from scitfds.support.distinct import distinct
from scitfds.support.episode_names import words_of
from scitfds.support.types import Json

_STEP = re.compile(rf"{clocks.TIME.pattern}|(t|(time_?)?steps?|frames?)(_(index|number))?")
_PICTURE = re.compile(r"(.*_)?(image|img|frame|picture|rgb)s?")
_LIST = re.compile(
    r"(episode|ep|traj|trajectory)s?_(end|start|len|length)s?(_(idxs?|index|indices))?"
)


def of(stored: Dataset, split: SplitSpec, examples: Examples, windows: Windows) -> Series:
    if not stored.in_source_order:
        raise UsageError(
            f"The rows of {stored.full_name} are spread over its splits, and lack neighbours. "
            "Open it with keep_order=True or split_at to read windows."
            if isinstance(stored, InPlace)
            else f"{stored.full_name} is stored shuffled, so its neighbours are unrelated. Build "
            "it in source order (see `scitfds convert --help`) to read windows."
        )
    stretches = _stretches(stored, split)
    firm = files = np.array([first for first, *_ in stretches], np.int64)
    for first, name, rows in stretches:
        starts = np.array(stored.file_starts(name), np.int64)
        inside = starts[(rows.start <= starts) & (starts < rows.stop)]
        files = distinct(files, first + inside - rows.start)
    options = stored.options
    # Only a clock that the user names joins stacked groups.
    if options.get("steps") or (options.get("stack") and not windows.time):
        firm = files
    sizes = [size.num_examples for size in stored.sizes.values()]
    is_whole = sizes == [len(examples)] and len(stretches) == 1
    settled = ("sequence", "step") if options.get("steps") else ()
    known = firm, files, stored.metadata(), is_whole, settled, stored_fills([stored])
    features = [feature for feature in stored.features_in(split) if not feature.is_static]
    return Series(stored.full_name, examples, features, *known)


def _stretches(stored: Dataset, split: SplitSpec) -> list[tuple[int, str, range]]:
    """For each run of neighbours: its first row in the selection, its split, and its rows there."""
    found: list[tuple[int, str, range]] = []
    for name, rows in stored.ranges(split):
        first, last_name, last = found[-1] if found else (0, "", range(0))
        if (last_name, last.stop) == (name, rows.start):
            found[-1] = first, name, range(last.start, rows.stop)
        else:
            found.append((first + len(last), name, rows))
    return found


def _arrays(metadata: object) -> dict[str, Json]:
    return cast(dict[str, dict[str, Json]], metadata).get("arrays", {})


def listed_episodes(stored: Dataset, series: Series) -> dict[str, str]:
    """The paths of the source's lists such as `episode_ends`, by each name that they go by."""
    if {"steps", "window", "ragged"} & stored.options.keys():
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


def listed_breaks(stored: Dataset, selected: SplitSpec, series: Series, path: str) -> np.ndarray:
    """Such a list counts the rows of its own file."""
    found = []
    for first, split, rows in _stretches(stored, selected):
        places, names = stored.origins(split)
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


def refuse_trajectories(stored: Dataset, series: Series, is_marked: bool) -> None:
    """Arrays of (trajectory, time, ...) look just like arrays of (time, ...) once they are rows."""
    options = stored.options
    if not options.get("converted") or {"steps", "stack", "window", "axis"} & options.keys():
        return
    short = _arrays(series.metadata)
    times = {len(v) for k, v in short.items() if isinstance(v, list) and _is_step(k)}
    is_whole = any(f.path in (("group",), ("array",), ("file",)) for f in stored.features)
    suspects = [
        f
        for f in series.features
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


def _are_steps(stored: Dataset, series: Series) -> bool:
    has_clock = any(sureness > clocks.HINTED for sureness in clocks.candidates(series).values())
    if has_clock or any(map(_is_step, series.scalars)):
        return True
    if {"start", "end"} & {*episodes.candidates(series).values()}:
        return True
    # Only the description tells of an axis of time that has no coordinate.
    return "One example is one step along" in stored.description
