"""Merges the indexes of a split into the order in which TFDS would write it, in bounded memory."""

import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from scitfds.building.spill import INDEX, SpillJob
from scitfds.errors import SourceError
from scitfds.support.files import atomic_path

SORT_ENTRIES = 1 << 18


@dataclasses.dataclass(frozen=True)
class Order:
    path: Path
    num_examples: int
    num_bytes: int
    shuffled: bool


def read_entries(path: Path, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
    for first in range(start, stop, step):
        yield np.fromfile(path, INDEX, min(step, stop - first), offset=first * INDEX.itemsize)


def merge(jobs: Sequence[SpillJob], path: Path, ignore_duplicates: bool) -> Order:
    pieces = _entries(jobs)
    if not jobs[0].ordered:
        buckets = _buckets(pieces, sum(job.count() for job in jobs), path.with_suffix(".buckets"))
        pieces = (_sorted(bucket, jobs, ignore_duplicates) for bucket in buckets)
    count = size = 0
    with atomic_path(path) as temporary, open(temporary, "wb") as file:
        for entries in pieces:
            file.write(entries.data)
            count += len(entries)
            size += int(entries["size"].sum(dtype=np.uint64))
    return Order(path, count, size, not jobs[0].ordered)


def _entries(jobs: Sequence[SpillJob]) -> Iterator[np.ndarray]:
    held: list[np.ndarray] = []
    count = 0
    for number, job in enumerate(jobs):
        for entries in read_entries(job.index_path, 0, job.count(), SORT_ENTRIES):
            entries["job"] = number
            held.append(entries)
            count += len(entries)
            if count >= SORT_ENTRIES:
                yield np.concatenate(held)
                held, count = [], 0
    if held:
        yield np.concatenate(held)


def _buckets(pieces: Iterator[np.ndarray], total: int, folder: Path) -> Iterator[np.ndarray]:
    """The entries grouped by the top bits of their hashes, lowest first."""
    bits = (total // (SORT_ENTRIES + 1)).bit_length()
    if not bits:
        yield from pieces
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for entries in pieces:
        entries = entries.take(np.argsort(entries["high"]))
        numbers, firsts = np.unique(entries["high"] >> np.uint64(64 - bits), return_index=True)
        for number, group in zip(numbers, np.split(entries, firsts[1:]), strict=True):
            with open(folder / str(number), "ab") as file:
                file.write(group.data)
    for bucket in sorted(folder.iterdir(), key=lambda file: int(file.name)):
        yield np.fromfile(bucket, INDEX)
        bucket.unlink()


def _sorted(entries: np.ndarray, jobs: Sequence[SpillJob], ignore_duplicates: bool) -> np.ndarray:
    entries = entries.take(np.argsort(entries["high"]))
    if (entries["high"][1:] != entries["high"][:-1]).all():
        return entries
    entries = entries.take(np.lexsort([entries[key] for key in ("turn", "job", "low", "high")]))
    high, low = entries["high"], entries["low"]
    repeats = np.flatnonzero((high[1:] == high[:-1]) & (low[1:] == low[:-1])) + 1
    if repeats.size and not ignore_duplicates:
        twins = entries[repeats[0] - 1 : repeats[0] + 1]
        first, second = (jobs[twin["job"]].part_at(int(twin["turn"])) for twin in twins)
        cause = f"one of its examples has the same key as one from {first.path}"
        raise SourceError(second.path, cause, "Give every example of a split its own key.")
    return np.delete(entries, repeats)
