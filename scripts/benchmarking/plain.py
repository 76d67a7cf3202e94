"""The plain contestant: NumPy on one thread, over memory maps, with no checks."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .forms import Batch, Picked
from .workloads import PAST_ROWS, WORKLOADS

OFFSETS = ".offsets"
_BATCHES_A_POOL = 50
# Below this many bytes an item, one index for the batch beats a slice for each example.
_WIDE_ITEM = 32


@dataclasses.dataclass(frozen=True)
class Columns:
    """An array for each feature. A ragged one has its values end to end, and offsets."""

    values: Mapping[str, np.ndarray]
    offsets: Mapping[str, np.ndarray]

    @classmethod
    def load(cls, folder: Path, layout: str = "") -> "Columns":
        # A memmap object would cost more for each slice than an ndarray does.
        found = {p.stem: np.asarray(np.load(p, "r")) for p in sorted(folder.glob("*.npy"))}
        values = {k: v for k, v in found.items() if not k.endswith(OFFSETS)}
        offsets: dict[str, np.ndarray] = {}
        for name in values:
            if (own := found.get(name + OFFSETS)) is not None:  # equal ones become one
                offsets[name] = next((x for x in offsets.values() if np.array_equal(x, own)), own)
        if layout == "matrix":
            values = {"x": np.stack([values[name] for name in sorted(values)], -1)}
        if layout == "windows":
            past = {f"past/{k}": sliding_window_view(v[:-1], PAST_ROWS) for k, v in values.items()}
            values = past | {f"future/{k}": v[PAST_ROWS:, None] for k, v in values.items()}
        return cls({k: as_objects(v) for k, v in values.items()}, offsets)

    def __len__(self) -> int:
        name, values = next(iter(self.values.items()))
        return len(self.offsets[name]) - 1 if name in self.offsets else len(values)

    def example(self, row: int) -> Batch:
        at = {name: slice(bounds[row], bounds[row + 1]) for name, bounds in self.offsets.items()}
        return {name: values[at.get(name, row)] for name, values in self.values.items()}


def as_objects(values: np.ndarray) -> np.ndarray:
    """Text as the loader gives it."""
    return values.astype(object) if values.dtype.kind == "S" else values


class Rows(Picked):
    def __init__(self, columns: Columns, rows: np.ndarray) -> None:
        self._values, self._offsets, self._rows = columns.values, columns.offsets, rows
        self.names, self.ragged = columns.values, columns.offsets
        self._places: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._masks: dict[int, np.ndarray] = {}

    def each(self, name: str) -> Sequence[np.ndarray]:
        values, bounds = self._values[name], self._offsets.get(name)
        if bounds is None:
            return [values[row] for row in self._rows.tolist()]
        pairs = zip(bounds[self._rows].tolist(), bounds[self._rows + 1].tolist(), strict=True)
        return [values[start:stop] for start, stop in pairs]

    def stacked(self, name: str) -> np.ndarray:
        values = self._values[name]  # `take` is quicker, but would first copy a view of windows
        return values.take(self._rows, 0) if values.flags.c_contiguous else values[self._rows]

    def flat(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Columns with the same offsets share one index."""
        bounds = self._offsets[name]
        if id(bounds) not in self._places:
            starts = bounds[self._rows]
            lengths = bounds[self._rows + 1] - starts
            ends = lengths.cumsum()
            places = np.arange(ends[-1]) + np.repeat(starts - ends + lengths, lengths)
            self._places[id(bounds)] = places, lengths
        places, lengths = self._places[id(bounds)]
        return self._values[name].take(places, 0), lengths

    def padded(self, name: str, to: int | None) -> tuple[np.ndarray, np.ndarray]:
        if self._values[name].strides[0] >= _WIDE_ITEM:
            return super().padded(name, to)
        values, lengths = self.flat(name)
        if id(lengths) not in self._masks:
            self._masks[id(lengths)] = np.arange(to or lengths.max()) < lengths[:, None]
        mask = self._masks[id(lengths)]
        out = np.zeros((*mask.shape, *values.shape[1:]), values.dtype)
        out[mask] = values
        return out, lengths


def order(folder: Path, count: int, workload: str, shuffle: bool = True) -> Iterator[np.ndarray]:
    """The rows of each batch, from a new permutation every epoch."""
    rng, size = np.random.default_rng(0), WORKLOADS[workload].batch_size
    bucket = WORKLOADS[workload].bucket
    lengths = np.diff(np.load(folder / f"{bucket}{OFFSETS}.npy")) if bucket and shuffle else None
    while True:
        rows = (rng.permutation(count) if shuffle else np.arange(count))[: count // size * size]
        if lengths is None:
            yield from rows.reshape(-1, size)
            continue
        pools = np.split(rows, range(0, len(rows), _BATCHES_A_POOL * size))
        rows = np.concatenate([pool[lengths[pool].argsort()] for pool in pools])
        yield from rng.permutation(rows.reshape(-1, size))


def read(folder: Path, workload: str, shuffle: bool = True) -> Iterator[Batch]:
    form, rng = WORKLOADS[workload].form, np.random.default_rng(1)
    columns = Columns.load(folder, WORKLOADS[workload].layout)
    for rows in order(folder, len(columns), workload, shuffle):
        yield form(Rows(columns, rows), rng)


def indexed(folder: Path, workload: str) -> Iterator[Batch]:
    """By fancy indexing, which is how most write it."""
    columns = Columns.load(folder)
    for rows in order(folder, len(columns), workload):
        yield {name: values[rows] for name, values in columns.values.items()}


def single_rows(folder: Path, count: int, workload: str) -> Iterator[list[int]]:
    return map(np.ndarray.tolist, order(folder, count, workload))


def items(folder: Path, workload: str) -> Iterator[list[Batch]]:
    """Examples that are the caller's own, and so copies."""
    columns = Columns.load(folder)
    for rows in single_rows(folder, len(columns), workload):
        yield [
            {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in example.items()}
            for example in map(columns.example, rows)
        ]


def save(out: Path, name: str, entries: np.ndarray | list[np.ndarray]) -> None:
    if isinstance(entries, list):
        np.save(out / f"{name}{OFFSETS}.npy", [0, *itertools.accumulate(map(len, entries))])
        entries = np.concatenate(entries)
    np.save(out / f"{name}.npy", entries.astype("S") if entries.dtype.hasobject else entries)
