"""Putting one file's devices on a common clock, a stretch of time after another."""

import bisect
import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.tables import NOT_A_TIME

from .files import Stream

# Samples of each device in one stretch, on average.
STRETCH_ROWS = 1 << 14
_PROBES_PER_STRETCH = 8
_DAY = 86400 * 10**9


def row_dtype(num_devices: int) -> np.dtype:
    return np.dtype([("time", "i8"), ("values", "f8", (num_devices,))])


def read_rows(path: str | Path, num_devices: int, start: int, stop: int) -> np.ndarray:
    dtype = row_dtype(num_devices)
    return np.fromfile(path, dtype, stop - start, offset=start * dtype.itemsize)


def _rows(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    rows = np.empty(len(times), row_dtype(values.shape[1]))
    rows["time"], rows["values"] = times, values
    return rows


@dataclasses.dataclass
class Aligned:
    """One file's complete rows, in time order in the scratch file `path`."""

    path: Path
    num_rows: int = 0
    first_time: int = 0
    last_time: int = 0
    # The usual step of each stretch, by rows: a low quantile, since gaps only lengthen steps.
    steps: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    not_finite: int = 0
    incomplete: int = 0  # periods in which only some devices have a sample
    absences: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    repeated: int = 0


class _Samples:
    """A stream's finite samples in a scratch file, so that the source is read only once."""

    def __init__(self, stream: Stream, path: Path) -> None:
        self.devices, self.path = list(stream.columns), path
        self.spans: list[tuple[int, int, int, int]] = []  # start, stop, earliest, latest
        self.probes: list[np.ndarray] = []
        count = 0
        with path.open("wb") as file:
            for times, values in stream.blocks():
                finite = (times != NOT_A_TIME) & np.isfinite(values).all(axis=1)
                if finite.any():
                    file.write(_rows(times[finite], values[finite]).data)
                    times = np.sort(times[finite])
                    self.spans.append((count, count + len(times), int(times[0]), int(times[-1])))
                    self.probes.append(times[:: STRETCH_ROWS // _PROBES_PER_STRETCH].copy())
                    count += len(times)
        self.not_finite = stream.table.num_rows - count

    def between(self, begin: int, end: int) -> np.ndarray:
        found = [np.empty(0, row_dtype(len(self.devices)))]
        for start, stop, earliest, latest in self.spans:
            if earliest < end and latest >= begin:
                rows = read_rows(self.path, len(self.devices), start, stop)
                found.append(rows[(rows["time"] >= begin) & (rows["time"] < end)])
        rows = np.concatenate(found)
        return rows[np.argsort(rows["time"], kind="stable")]


def align(
    streams: Sequence[Stream], devices: Sequence[str], period: int | None, path: Path
) -> Aligned:
    """Takes means over each `period`, in nanoseconds. None keeps one stream's rows as they are."""
    result = Aligned(path)
    samples = [_Samples(s, path.with_suffix(f".{n}")) for n, s in enumerate(streams)]
    result.not_finite = sum(one.not_finite for one in samples)
    stored = [device for one in samples for device in one.devices]
    order = [stored.index(device) for device in devices]
    with path.open("wb") as file:
        for begin, end in _stretches(samples, period):
            found = [one.between(begin, end) for one in samples]
            if period is None:
                times, values = _without_repeats(found[0], result, streams[0].table.path)
            else:
                means = [_means(rows, begin, period) for rows in found]
                times, values = _complete(means, samples, result)
            file.write(_rows(times, values[:, order]).data)
            _count(result, times)
    for one in samples:
        one.path.unlink()
    return result


def _stretches(samples: Sequence[_Samples], period: int | None) -> Iterator[tuple[int, int]]:
    """Cuts time, on the clock's ticks, so that each stretch has about as many samples."""
    if any(one.spans for one in samples):
        probes = np.sort(np.concatenate([probes for one in samples for probes in one.probes]))
        edges = probes[:: _PROBES_PER_STRETCH * len(samples)]
        if period:
            # As in pandas' `resample`, the clock starts at the midnight before the first sample.
            origin = probes[0] - probes[0] % _DAY
            edges = edges - (edges - origin) % period
        end = max(span[3] for one in samples for span in one.spans) + 1
        yield from itertools.pairwise([*np.unique(edges).tolist(), end])


def _means(rows: np.ndarray, tick: int, period: int) -> tuple[np.ndarray, np.ndarray]:
    ticks = rows["time"] - (rows["time"] - tick) % period
    starts = np.flatnonzero(np.diff(ticks, prepend=tick - 1))
    sums = np.add.reduceat(rows["values"], starts, axis=0)
    return ticks[starts], sums / np.diff(starts, append=len(rows))[:, None]


def _complete(
    means: Sequence[tuple[np.ndarray, np.ndarray]], samples: Sequence[_Samples], result: Aligned
) -> tuple[np.ndarray, np.ndarray]:
    """The periods in which every device has a sample."""
    ticks, counts = np.unique(np.concatenate([ticks for ticks, _ in means]), return_counts=True)
    times = ticks[counts == len(means)]
    result.incomplete += len(ticks) - len(times)
    for one, (own, _) in zip(samples, means, strict=True):
        result.absences[one.devices[0]] += len(ticks) - len(own)
    return times, np.hstack([values[np.searchsorted(own, times)] for own, values in means])


def _without_repeats(
    rows: np.ndarray, result: Aligned, path: Path
) -> tuple[np.ndarray, np.ndarray]:
    times, values = rows["time"], rows["values"]
    repeats = np.flatnonzero(np.diff(times) == 0) + 1
    for place in repeats[(values[repeats] != values[repeats - 1]).any(axis=1)][:1]:
        cause = f"two rows at {np.datetime64(int(times[place]), 'ns')} have different values"
        remedy = """Average them: --config '{"name": "means", "period_ms": 66}'."""
        raise SourceError(path, cause, remedy)
    result.repeated += len(repeats)
    return np.delete(times, repeats), np.delete(values, repeats, axis=0)


def _count(result: Aligned, times: np.ndarray) -> None:
    if len(times):
        result.first_time = result.first_time if result.num_rows else int(times[0])
        result.last_time = int(times[-1])
        result.num_rows += len(times)
    if len(times) > 1:
        result.steps[int(np.quantile(np.diff(times), 0.25, method="lower"))] += len(times)


def rows_until(aligned: Aligned, num_devices: int, time: int) -> int:
    """How many rows lie at or before `time`."""
    read = functools.partial(read_rows, aligned.path, num_devices)
    return bisect.bisect_right(
        range(aligned.num_rows), time, key=lambda n: read(n, n + 1)["time"][0]
    )
