"""A `BatchSource` that keeps another's examples once they have been read and checked."""

import functools
import math
import threading
import weakref
from collections.abc import Mapping
from typing import cast

import numpy as np

from scitfds.loading.kernels import rows as kernels
from scitfds.loading.sources.base import (
    CALL_BYTES,
    MOST_CALL_BYTES,
    BatchSource,
    Read,
    Regions,
    no_examples,
)
from scitfds.loading.sources.cutting import cut_to, group_size
from scitfds.loading.sources.runs import Turns
from scitfds.loading.sources.scattered import Scattered
from scitfds.loading.sources.text import with_strings
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers, address_of, addresses_of
from scitfds.support.distinct import distinct
from scitfds.support.joining import STREAMED_BYTES
from scitfds.support.ragged import Ragged
from scitfds.support.regions import cut

# Keeping a larger example costs more than reading it, which a single pass must not pay for.
_SMALL_EXAMPLE_BYTES = 16 << 10
# Narrower features lie side by side, so that one trip to memory fetches them all.
_WIDE_BYTES = 128
# An example may be kept twice, and a block of the heap may end unused.
_HEAP_SLACK = 2
_FEW = 32  # one in so many
_SHAPES, _PLACES = "\0shapes", "\0places"


def kept_in_memory(
    source: BatchSource,
    room: int,
    in_runs: bool,
    is_final: bool = False,
    edges: np.ndarray | None = None,
) -> "InMemory | None":
    """None unless it seems to fit in `room` bytes.

    Args:
        in_runs: Neighbours are read together.
        is_final: Nothing reads the values again before they are handed over.
        edges: Of the runs of examples that are best read whole.
    """
    like = no_examples(source)
    varying = {name: values for name, values in like.items() if isinstance(values, Ragged)}
    is_nested = any(values.is_nested for values in varying.values())
    if is_nested or not like or any(values.dtype.hasobject for values in like.values()):
        return None
    row_bytes = sum(map(_item_bytes, _fixed(like).values()))
    table = len(source) * (row_bytes + 1 + (16 + 8 * len(varying) if varying else 0))
    # Only the size of the records is known, and what varies may take more once it is decoded.
    stored = len(source) * max(0, source.example_bytes - row_bytes) if varying else 0
    if table + stored > room:
        return None
    heaped = (
        min(room - table, _HEAP_SLACK * len(source) * source.varying_bytes + CALL_BYTES)
        if varying
        else 0
    )
    heap = _Heap(varying, heaped) if varying else None
    return InMemory(source, like, heap, table + heaped, in_runs, is_final, edges)


def _fixed(read: Read) -> dict[str, np.ndarray]:
    """All that is of one size in each example."""
    found = {}
    for name, values in read.items():
        if not isinstance(values, Ragged):
            found[name] = values
        elif values.shapes is not None:
            found[name + _SHAPES] = np.ascontiguousarray(values.shapes)
    return found


def _item_bytes(array: np.ndarray) -> int:
    return math.prod(array.shape[1:]) * array.itemsize


class InMemory:
    """It fills as examples are asked for, so the first batch does not wait for the whole split.

    Two threads that fetch the same example write the same values.

    Attributes:
        nbytes: The most that it will take.
        is_warm: It held nearly all that was last asked for.
    """

    def __init__(
        self,
        source: BatchSource,
        like: Read,
        heap: "_Heap | None",
        nbytes: int,
        in_runs: bool,
        is_final: bool,
        edges: np.ndarray | None,
    ) -> None:
        self._source, self._names, self._heap, self.nbytes = source, list(like), heap, nbytes
        self._in_runs, self._is_final, self._edges, self._turns = in_runs, is_final, edges, Turns()
        places, columns = {_PLACES: heap.no_places} if heap else {}, _fixed(like)
        narrow = {k: x for k, x in columns.items() if _item_bytes(x) < _WIDE_BYTES and not in_runs}
        narrow, columns = places | narrow, places | columns
        self._columns = {name: (x.shape[1:], x.dtype) for name, x in (narrow | columns).items()}
        self._sizes = np.array([_item_bytes(columns[name]) for name in self._columns], np.int64)
        starts, self._strides = ragged.offsets_of(self._sizes), self._sizes.copy()
        if heap:  # an aligned address is never seen half written
            starts[len(narrow) :] += -starts[len(narrow)] % 8
        self._width, size = int(starts[-1]), len(source)
        self._table = np.empty(size * self._width, np.uint8)
        self._strides[: len(narrow)] = starts[len(narrow)]
        starts[len(narrow) :] *= size
        self._starts, self._bases = starts[:-1], address_of(self._table) + starts[:-1]
        self._held, self._is_whole, self.is_warm = np.zeros(size, bool), False, False
        self._buffers = BatchBuffers(arrays=len(like))
        self.example_bytes = source.example_bytes if heap else max(1, self._width)
        self.varying_bytes, self.call_bytes = source.varying_bytes, source.call_bytes
        is_large = self.example_bytes > _SMALL_EXAMPLE_BYTES and not in_runs and edges is None
        self._to_pass_on, self._to_fetch = size if is_large else 0, size

    def __len__(self) -> int:
        return len(self._held)

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        if not (examples.size or self._is_whole):
            return self._source.read(examples, regions)
        if regions:
            return self._cut(examples, regions)
        if self._to_pass_on > 0:
            self._to_pass_on -= len(examples)
            return self._source.read(examples)
        if self._edges is not None and not self._fill(examples):
            return self._source.read(examples)
        if not self._holds(examples, 1):
            if (missing := self._missing(examples)) is None:
                return self._source.read(examples)
            is_all = len(missing) == len(examples)
            fetched = self._source.read(missing := examples if is_all else missing)
            is_kept = self._keep(missing, fetched)
            if is_all:
                return fetched
            if not is_kept:
                return self._source.read(examples)
        return self._gather(examples, ())

    def _missing(self, examples: np.ndarray) -> np.ndarray | None:
        """None if there is no room for them."""
        if self._heap and self._heap.is_full:
            self.is_warm = False
            return None
        missing = distinct(examples[~self._held[examples]])
        self.is_warm = _FEW * len(missing) < len(examples)
        return missing

    def _fill(self, examples: np.ndarray) -> bool:
        """With these, a few at a time. False if there is no room."""
        if self._holds(examples, 1):
            return True
        source, edges = self._source, self._edges
        if (missing := self._missing(examples)) is None:
            return False

        def fetch(some: np.ndarray) -> None:
            if not self._held[some].all():
                self._keep(some, source.read(some))

        if edges is None:
            for first in range(0, len(missing), size := group_size(source)):
                fetch(missing[first : first + size])
        else:
            runs = distinct(edges.searchsorted(missing, "right") - 1).tolist()
            self._turns.each(runs, lambda run: fetch(np.arange(*edges[run : run + 2])))
        return bool(self._held[missing].all())

    def _cut(self, examples: np.ndarray, regions: Regions) -> Read:
        """Straight from where they are kept."""
        if not self._fill(examples):
            return self._source.read(examples, regions)
        every = cut_to(regions, {**self._arrays}, examples, self._buffers)
        if self._heap:
            for name, values in self._heap.entries(cast(dict[str, np.ndarray], every)).items():
                every[name] = values
                if name in regions:
                    every[name] = cut(with_strings(values), regions[name], self._buffers)
        return {name: every[name] for name in self._names}

    @functools.cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        """Each column of the table."""
        each = zip(self._columns.items(), self._starts, self._strides, strict=True)
        return {
            name: np.ndarray(len(self), (dtype, shape), self._table, start, (stride,))
            for (name, (shape, dtype)), start, stride in each
        }

    def read_runs(self, starts: np.ndarray, length: int) -> Read | None:
        if self._heap or not (self._in_runs and starts.size and length):
            return None
        return self._gather(starts, (length,)) if self._holds(starts, length) else None

    def _holds(self, starts: np.ndarray, length: int) -> bool:
        is_held = self._is_whole or kernels.are_held(self._held, starts, length)
        self.is_warm |= is_held
        return is_held

    def _keep(self, examples: np.ndarray, read: Read) -> bool:
        columns = _fixed(read)
        if self._heap:
            if (places := self._heap.keep(read)) is None:
                return False
            columns[_PLACES] = places
        arrays = addresses_of(map(columns.__getitem__, self._columns))
        kernels.scatter(self._bases, self._strides, self._sizes, examples, arrays)
        self._held[examples] = True
        self._to_fetch -= len(examples)  # only a hint, since threads may fetch one twice
        if self._to_fetch <= 0 and self._held.all():
            # The source's buffers are freed. A thread that was about to read it finds all here.
            self._is_whole, self._source = True, weakref.proxy(self)
        return True

    def _gather(self, starts: np.ndarray, run: tuple[int, ...]) -> Read:
        outer, empty = (len(starts), *run), self._buffers.empty
        fixed = {
            name: empty(outer + shape, dtype) for name, (shape, dtype) in self._columns.items()
        }
        is_streamed = self._is_final and math.prod(outer) * self._width >= STREAMED_BYTES
        rows = self._bases, self._strides, self._sizes, starts, math.prod(run)
        kernels.gather(*rows, addresses_of(fixed.values()), is_streamed)
        every: Read = {**fixed, **(self._heap.entries(fixed) if self._heap else {})}
        return {name: every[name] for name in self._names}


class _Heap:
    """Features of varying size. Those of one example lie end to end, wherever there was room."""

    def __init__(self, like: Mapping[str, Ragged], nbytes: int) -> None:
        self._like, self.is_full = like, False
        self.no_places = np.empty((0, 1 + len(like)), np.int64)
        self._item_bytes = np.array([values.item_bytes for values in like.values()], np.int64)
        self._room, self._lock = nbytes, threading.Lock()
        self._blocks: list[np.ndarray] = []
        self._free, self._buffers = np.empty(0, np.uint8), BatchBuffers(arrays=len(like))

    def _reserve(self, nbytes: int) -> int | None:
        """An address. No thread waits for the lock, which a fork may have left taken for ever."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            if nbytes > len(self._free):
                # Few and large, for the sake of huge pages.
                size = min(self._room, max(nbytes, sum(map(len, self._blocks)), MOST_CALL_BYTES))
                if size < nbytes:
                    self.is_full = True
                    return None
                self._free, self._room = np.empty(size, np.uint8), self._room - size
                self._blocks.append(self._free)
            taken, self._free = self._free[:nbytes], self._free[nbytes:]
            return address_of(taken)
        finally:
            self._lock.release()

    def keep(self, read: Read) -> np.ndarray | None:
        """Returns where each example is now, if there was room."""
        varying = [cast(Ragged, read[name]) for name in self._like]
        offsets = np.array([values.offsets for values in varying])
        if (address := self._reserve(int(self._item_bytes @ offsets[:, -1]))) is None:
            return None
        arrays = addresses_of(map(ragged.flat, varying))
        return kernels.heap_up(address, offsets, self._item_bytes, arrays)

    def entries(self, fixed: Mapping[str, np.ndarray]) -> dict[str, Ragged]:
        found = zip(
            self._like.items(), *kernels.locate(fixed[_PLACES], self._item_bytes), strict=True
        )
        return {
            name: Scattered(like, addresses, offsets, fixed.get(name + _SHAPES), self._empty)
            for (name, like), addresses, offsets in found
        }

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return self._buffers.empty(shape, dtype)
