"""Which examples are one series, and what their time is."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.catalog.sampling import Sample, SampledValues
from scitfds.catalog.schema import ShownFeature, convention
from scitfds.catalog.statistics import measured, real
from scitfds.errors import DatasetError
from scitfds.loading.splits import clocks
from scitfds.storage.described import Dataset
from scitfds.support.episode_names import words_of
from scitfds.support.types import Json

MOST_LINES = 6
MIN_STEPS = 16
FILE = ShownFeature("origin_file", np.dtype(object), ())
_TIME_OF_DAY = re.compile(r"(time|hour|hr|minute)(_|$)")
_PAIRED_KEYS = 6
_LEAST_BY_CHANCE = 7  # so many repeats all stay away in under one of 1,000 tries
_MOST_ORIGINS = 1 << 24
Columns = dict[str, np.ndarray]
Key = tuple[ShownFeature, ...]


class Stated(NamedTuple):
    """What a dataset says of its series."""

    clock: Mapping[str, Json] = {}
    options: Mapping[str, Json] = {}  # of its conversion
    dataset: Dataset | None = None  # for its origins

    @classmethod
    def by(cls, dataset: Dataset) -> "Stated":
        return cls(convention(dataset.metadata(), "time"), dataset.options, dataset)


@dataclasses.dataclass(frozen=True)
class Lines:
    columns: Columns
    timer: ShownFeature | None
    key: Key  # the features that tell the series apart
    rows: list[tuple[str, np.ndarray]]  # each shown series' name, and its rows by time
    count: int  # of all series
    is_run: bool  # these are the first examples, and no sample
    is_mixed: bool  # nothing tells the series apart, so no line may join the rows


def _with_files(sample: Sample, dataset: Dataset) -> Sample:
    """Adds each example's source file, which may be all that tells series apart."""
    ranges = dataset.ranges(sample.split)
    is_large = any(dataset.sizes[split].num_examples > _MOST_ORIGINS for split, _ in ranges)
    if is_large or not len(sample.numbers) or FILE.name in sample.columns:
        return sample
    try:
        each = [(*dataset.origins(split), rows) for split, rows in ranges]
    except DatasetError:  # as stock TFDS and the first release kept none
        return sample
    files = np.concatenate(
        [np.array(names, object)[at["file"][rows.start : rows.stop]] for at, names, rows in each]
    )
    in_run = max(map(len, sample.run.values()), default=0)
    columns = {**sample.columns, FILE.name: [*files[np.asarray(sample.numbers), None]]}
    run = {**sample.run, FILE.name: [*files[:in_run, None]]} if in_run else {}
    return dataclasses.replace(sample, columns=columns, run=run)


def _timer(features: Sequence[ShownFeature], sample: Sample, stated: Stated) -> ShownFeature | None:
    scalars = [f for f in features if not f.shape and f.dtype.kind in "iuf" and not f.has_classes]
    scalars = [f for f in scalars if f.name in (sample.run or sample.columns)]
    named = [f for f in scalars if clocks.TIME.fullmatch(words_of(f.name))]
    found = [f for f in scalars if f.name == stated.clock.get("feature")]
    found += [f for f in (*named, *scalars) if f.time_scale]
    # Without dates, a "time" may be a duration. A clock mostly rises from row to row.
    found += [f for f in named if sample.run and _rises(np.array(sample.run[f.name]))]
    found += [f for f in scalars if f.name == "step" and stated.options.get("steps")]
    return found[0] if found else None


def lines_of(features: Sequence[ShownFeature], sample: Sample, stated: Stated) -> Lines | None:
    """None without a time or an order."""
    timer = _timer(features, sample, stated)
    if timer and stated.dataset:
        sample = _with_files(sample, stated.dataset)
    scalars = [f for f in (*features, FILE) if not f.shape and f is not timer]
    tables = [(_whole(sample.run, features), True)] if sample.run else []
    tables += [(_whole(sample.columns, features), False)] if timer else []
    tables = [
        (columns, is_run) for columns, is_run in tables if timer is None or timer.name in columns
    ]
    if not tables or not tables[0][0]:
        return None
    keys = (_key(scalars, columns, timer, stated.options) for columns, _ in tables)
    key = next(filter(None, keys), ())
    tables = [one for one in tables if all(f.name in one[0] for f in key)]
    first, *others = (_lines(columns, timer, key, is_run) for columns, is_run in tables)
    # Where series lie end to end, the first examples hold few of them.
    fuller = (
        one
        for one in others
        if len(one.rows) > len(first.rows) and min(len(rows) for _, rows in one.rows) >= MIN_STEPS
    )
    return next(fuller, first)


def _rises(values: np.ndarray) -> bool:
    steps = np.diff(real(values))
    return bool(np.count_nonzero(steps > 0) > 4 * np.count_nonzero(steps < 0))


def _whole(values: SampledValues, features: Sequence[ShownFeature]) -> Columns:
    """The scalars that every example has. Those of an optional feature would slip."""
    names = [f.name for f in (*features, FILE) if not f.shape and f.name in values]
    count = max((len(values[name]) for name in names if name != FILE.name), default=0)
    whole = (name for name in names if 0 < count <= len(values[name]))
    return {name: np.concatenate(values[name][:count], axis=None) for name in whole}


def _codes(columns: Columns, key: Key) -> np.ndarray:
    """A number for each row's series, in the order of their names."""
    codes = np.zeros(len(next(iter(columns.values()))), np.int64)
    for feature in key:
        values, own = np.unique(columns[feature.name], return_inverse=True)
        codes = np.unique(codes * len(values) + own, return_inverse=True)[1]
    return codes


def _key(
    scalars: Sequence[ShownFeature],
    columns: Columns,
    timer: ShownFeature | None,
    options: Mapping[str, Json],
) -> Key:
    present = [f for f in scalars if f.name in columns and not f.time_scale]
    made = ["sequence"] if options.get("steps") else []
    made += ["group", "array", "key"] if options.get("stack") else []
    origin = tuple(f for name in made for f in present if f.name == name)[:1]
    count = len(next(iter(columns.values())))
    able = [f for f in present if f.is_id or f.is_text or f.dtype.kind in "iu"]
    # Beside a date, the hour makes each time unique, and yet names no series.
    able = [f for f in able if not (timer and _TIME_OF_DAY.match(words_of(f.name)))]
    sizes = {f.name: len(np.unique(columns[f.name])) for f in able}
    able = [f for f in able if 2 <= sizes[f.name] <= count / 3 and f not in origin]
    able.sort(key=lambda f: (not f.is_id, not f.is_text, f is FILE, sizes[f.name]))
    if timer is None:
        return origin or tuple(f for f in able if f.is_id)[:1]
    times = columns[timer.name]
    known = np.flatnonzero(np.isfinite(measured(timer, times)))
    columns = {name: values[known] for name, values in columns.items()}
    times = times[known]
    if _repeats(times, whole := _codes(columns, origin)):
        again = _again(times, whole)
        for key in _choices(able):
            codes = _codes(columns, (*origin, *key))
            # Any feature with many values leaves few repeats, by chance.
            by_chance = again * (whole.max() + 1) / (codes.max() + 1)
            is_sure = all(f.is_id or f is FILE for f in key)
            is_sure = is_sure or 10 * _again(times, codes) + _LEAST_BY_CHANCE <= by_chance
            if is_sure and 3 * codes.max() < len(codes) and not _repeats(times, codes):
                return (*origin, *key)
    if origin:
        return origin
    signals = [measured(f, columns[f.name]) for f in present if f.dtype.kind == "f"][:MOST_LINES]
    for feature in able[:_PAIRED_KEYS]:
        codes = _codes(columns, (feature,))
        by_time = np.argsort(times, kind="stable")
        overlap = np.count_nonzero(np.diff(codes[by_time])) > max(sizes[feature.name], count / 8)
        by_series = np.lexsort((times, codes))
        is_calmer = any(2 * _travel(x[by_series]) < _travel(x[by_time]) for x in signals)
        if overlap and (feature.is_id or feature is FILE or is_calmer):
            return (feature,)
    return ()


def _choices(able: Sequence[ShownFeature]) -> Iterator[Key]:
    yield from zip(able)
    yield from itertools.combinations(able[:_PAIRED_KEYS], 2)


def _again(times: np.ndarray, codes: np.ndarray) -> int:
    """How often a series has a time that it had before."""
    order = np.lexsort((times, codes))
    return int(np.count_nonzero((np.diff(times[order]) == 0) & (np.diff(codes[order]) == 0)))


def _repeats(times: np.ndarray, codes: np.ndarray) -> bool:
    """More often than in a log that has a few lines twice."""
    return _again(times, codes) > len(times) / 50


def _travel(values: np.ndarray) -> float:
    return float(np.nansum(np.abs(np.diff(values))))


def _lines(columns: Columns, timer: ShownFeature | None, key: Key, is_run: bool) -> Lines:
    codes = _codes(columns, key)
    rows, is_mixed = np.arange(len(codes)), False
    if timer is not None:
        times = columns[timer.name]
        rows = rows[np.isfinite(measured(timer, times))]
        grouped = rows[np.argsort(codes[rows], kind="stable")]
        steps = np.diff(real(times[grouped]))[np.diff(codes[grouped]) == 0]
        turns = is_run and (steps < 0).any() and (steps > 0).any()
        is_mixed = bool(turns) or _repeats(times[rows], codes[rows])
        rows = rows[np.argsort(times[rows], kind="stable")]
    sizes = np.bincount(codes[rows])
    longest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_LINES])
    each = [rows[codes[rows] == code] for code in longest if sizes[code]]
    named = [(", ".join(f.spell(columns[f.name].item(own[0])) for f in key), own) for own in each]
    return Lines(columns, timer, key, named, int(np.count_nonzero(sizes)), is_run, is_mixed)
