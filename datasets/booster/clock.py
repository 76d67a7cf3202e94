"""Putting one file's devices on a common clock, a stretch of time after another."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from scitfds.errors import SourceError
from scitfds.support.types import NOT_A_TIME

from .files import Stream

# Samples of each device in one stretch, on average.
STRETCH_ROWS = 1 << 14
_PROBES_PER_STRETCH = 8
_DAY = 86400 * 10**9

Series = tuple[np.ndarray, np.ndarray]  # times, and a column of values for each device


def row_dtype(num_devices: int) -> np.dtype:
    return np.dtype([("time", "i8"), ("values", "f8", (num_devices,))])


def read_rows(path: str | Path, num_devices: int, start: int, stop: int) -> np.ndarray:
    dtype = row_dtype(num_devices)
    return np.fromfile(path, dtype, stop - start, offset=start * dtype.itemsize)


def _rows(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    rows = np.empty(len(times), row_dtype(values.shape[1]))
    rows["time"], rows["values"] = times, values
    return rows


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

    def means(self, begin: int, end: int, period: int) -> Series:
        rows = self.between(begin, end)
        ticks = rows["time"] - (rows["time"] - begin) % period
        starts = np.flatnonzero(np.diff(ticks, prepend=begin - 1))
        sums = np.add.reduceat(rows["values"], starts, axis=0)
        return ticks[starts], sums / np.diff(starts, append=len(rows))[:, None]


class Aligned:
    """One file's complete rows, in time order in the scratch file `path`.

    They are means over each `period`, in nanoseconds. None keeps one stream's rows as they are.
    """

    def __init__(
        self, streams: Sequence[Stream], devices: Sequence[str], period: int | None, path: Path
    ) -> None:
        self.source, self.path, self._width = streams[0].table.path, path, len(devices)
        self.num_rows = self.first_time = self.last_time = self.repeated = 0
        self.incomplete = 0  # periods in which only some devices have a sample
        self.absences = collections.Counter[str]()
        self.steps = collections.Counter[int]()  # the usual step of each stretch, by rows
        self.start = 0  # the rows before it are at times that an earlier file covers
        samples = [_Samples(s, path.with_suffix(f".{n}")) for n, s in enumerate(streams)]
        self.not_finite = sum(one.not_finite for one in samples)
        stored = [device for one in samples for device in one.devices]
        order = [stored.index(device) for device in devices]
        with path.open("wb") as file:
            for begin, end in _stretches(samples, period):
                if period is None:
                    times, values = self._without_repeats(samples[0].between(begin, end))
                else:
                    means = {s.devices[0]: s.means(begin, end, period) for s in samples}
                    times, values = self._complete(means)
                file.write(_rows(times, values[:, order]).data)
                self._count(times, period)
        for one in samples:
            one.path.unlink()

    def _complete(self, means: Mapping[str, Series]) -> Series:
        """The periods in which every device has a sample."""
        ticks, counts = np.unique(np.hstack([t for t, _ in means.values()]), return_counts=True)
        times = ticks[counts == len(means)]
        self.incomplete += len(ticks) - len(times)
        self.absences.update({device: len(ticks) - len(own) for device, (own, _) in means.items()})
        return times, np.hstack([v[np.searchsorted(own, times)] for own, v in means.values()])

    def _without_repeats(self, rows: np.ndarray) -> Series:
        times, values = rows["time"], rows["values"]
        repeats = np.flatnonzero(np.diff(times) == 0) + 1
        clashes = repeats[(values[repeats] != values[repeats - 1]).any(axis=1)]
        if clashes.size:
            time = np.datetime64(int(times[clashes[0]]), "ns")
            cause = f"two rows at {time} have different values"
            remedy = """Average them: --config '{"name": "means", "period_ms": 66}'."""
            raise SourceError(self.source, cause, remedy)
        self.repeated += len(repeats)
        return np.delete(times, repeats), np.delete(values, repeats, axis=0)

    def _count(self, times: np.ndarray, period: int | None) -> None:
        if len(times):
            self.first_time = self.first_time if self.num_rows else int(times[0])
            self.last_time = int(times[-1])
            self.num_rows += len(times)
        if len(times) > (0 if period else 1):
            # A low quantile, since gaps only lengthen steps.
            step = period or int(np.quantile(np.diff(times), 0.25, method="lower"))
            self.steps[step] += len(times)

    def time_of(self, row: int) -> int:
        return int(read_rows(self.path, self._width, row, row + 1)["time"][0])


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
