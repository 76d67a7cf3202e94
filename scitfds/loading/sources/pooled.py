"""A `BatchSource` that keeps the runs of another's examples that it has read last."""

import collections
import functools
import math
import os
import threading
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from scitfds.loading.sources.base import MOST_CALL_BYTES, BatchSource, Read, Regions, no_examples
from scitfds.loading.sources.cutting import assembled, by_owner, cut_to, regions_of
from scitfds.loading.sources.runs import Turns
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers, address_of
from scitfds.support.joining import STREAMED_BYTES, join
from scitfds.support.lines import Lines
from scitfds.support.regions import gathered

# In place of a run's number: the turn to change which are kept.
_ORDER = -1
# A run that is being read takes memory besides.
_RUNS_A_READER = 24


class _Run(NamedTuple):
    read: Read
    addresses: list[int]  # of its dense features
    nbytes: int


class Pooled:
    """The run that came first makes room for a new one.

    Attributes:
        edges: The first example of each run, and then the total.
    """

    call_bytes = MOST_CALL_BYTES

    def __init__(self, source: BatchSource, edges: np.ndarray, room: int) -> None:
        """It keeps `room` bytes at most, or one run."""
        self._source, self.edges, self._room = source, edges, room
        self.example_bytes, self.varying_bytes = source.example_bytes, source.varying_bytes
        self.nbytes, self._like = min(room, len(source) * source.example_bytes), no_examples(source)
        self._dense = {k: x for k, x in self._like.items() if isinstance(x, np.ndarray)}
        self._kept, self._run_buffers = dict[int, _Run](), BatchBuffers(spare=1 + len(self._like))
        at_once = max(
            2, room // (_RUNS_A_READER * source.example_bytes * int(np.diff(edges).max()))
        )
        limit = functools.partial(threading.Semaphore, at_once)
        self._readers: dict[int, threading.Semaphore] = collections.defaultdict(limit)  # by process
        self._turns, self._buffers = Turns(), BatchBuffers(arrays=len(self._like))

    def __len__(self) -> int:
        return len(self._source)

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        if not len(examples):
            return self._source.read(examples, regions)
        owners, kept = self.edges.searchsorted(examples, "right") - 1, self._kept.copy()
        if (is_kept := np.isin(owners, [*kept])).all():
            return self._gathered(kept, examples, owners, regions)
        pieces: list[tuple[np.ndarray, Read]] = []

        def take(runs: Mapping[int, _Run], slots: np.ndarray) -> None:
            own = examples[slots], owners[slots], regions_of(regions, slots)
            pieces.append((slots, self._gathered(runs, *own)))

        if is_kept.any():
            take(kept, np.flatnonzero(is_kept))
        del kept  # so that what makes room is freed
        missing = np.unique(owners[~is_kept]).tolist()
        self._turns.each(missing, lambda n: take({n: self._run(n)}, np.flatnonzero(owners == n)))
        return assembled(pieces)

    def expect(self, used_up: Collection[int], coming: Iterable[int]) -> None:
        """Reads the runs that are `coming`. Those that are `used_up` make room first."""
        with self._turns.of(_ORDER):
            self._kept = dict(sorted(self._kept.items(), key=lambda pair: pair[0] not in used_up))
        self._turns.each([n for n in coming if n not in self._kept], self._run, waits=False)

    def _run(self, number: int) -> _Run:
        if run := self._kept.get(number):
            return run
        with self._readers[os.getpid()]:
            return self._read(number)

    def _read(self, number: int) -> _Run:
        examples = np.arange(*self.edges[number : number + 2])
        with self._turns.of(_ORDER):
            self._make_room(len(examples) * self.example_bytes)
        read = self._source.read(examples)
        if self.nbytes == self._room:  # so others will take its place
            read = {name: ragged.mapped(self._recycled, some) for name, some in read.items()}
        addresses = [address_of(np.asarray(read[name])) for name in self._dense]
        run = _Run(read, addresses, sum(values.nbytes for values in read.values()))
        with self._turns.of(_ORDER):
            self._kept[number] = run
        return run

    def _recycled(self, values: np.ndarray) -> np.ndarray:
        """In the memory of an earlier run. Once freed, much of that would stay with a thread."""
        kept = self._run_buffers.empty(values.shape, values.dtype)
        Lines.single(*np.array([[address_of(values)], [values.nbytes], [address_of(kept)]])).copy()
        return kept

    def _make_room(self, wanted: int) -> None:
        held = sum(run.nbytes for run in self._kept.values())
        while self._kept and held + wanted > self._room:
            held -= self._kept.pop(next(iter(self._kept))).nbytes

    def _gathered(
        self,
        runs: Mapping[int, _Run],
        examples: np.ndarray,
        owners: np.ndarray,
        regions: Regions | None,
    ) -> Read:
        numbers, regions, found = sorted(runs), regions or {}, Read()
        addresses = np.array([runs[number].addresses for number in numbers], np.int64).T
        places, rows = np.searchsorted(numbers, owners), examples - self.edges[owners]
        for (name, like), bases in zip(self._dense.items(), addresses, strict=True):
            shape, dtype = like.shape[1:], like.dtype
            starts = bases[places] + rows * (size := math.prod(shape) * dtype.itemsize)
            if region := regions.get(name):
                arrays = starts, np.tile(shape, (len(rows), 1)), shape, dtype
                found[name] = gathered(*arrays, region, self._buffers, Lines.copy)
            else:
                found[name] = out = self._buffers.empty((len(rows), *shape), dtype)
                join(
                    address_of(out), starts, np.full_like(rows, size), out.nbytes >= STREAMED_BYTES
                )
        if varying := [name for name in self._like if name not in found]:
            pieces = []
            for number, slots, own in by_owner(examples, self.edges):
                read = {name: runs[number].read[name] for name in varying}
                pieces.append((slots, cut_to(regions_of(regions, slots), read, own, self._buffers)))
            found |= assembled(pieces)
        return {name: found[name] for name in self._like}
