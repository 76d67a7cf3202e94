"""A `BatchSource` that keeps another's examples once they have been read and checked."""

import math
import threading
from collections.abc import Mapping
from typing import cast

import numpy as np

from scitfds.loading.kernels import rows as kernels
from scitfds.loading.sources.base import CALL_BYTES, BatchSource, Read, Regions, cut_to, no_examples
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers, address_of, addresses_of
from scitfds.support.ragged import Ragged

# Keeping a larger example costs more than reading it, which a single pass must not pay for.
_SMALL_EXAMPLE_BYTES = 16 << 10
_SHAPES = "\0shapes"


def kept_in_memory(source: BatchSource, room: int, in_runs: bool) -> "InMemory | None":
    """None unless it seems to fit in `room` bytes. `in_runs`: neighbours are read together."""
    like = no_examples(source)
    varying = [values for values in like.values() if isinstance(values, Ragged)]
    is_nested = any(isinstance(values.values, Ragged) for values in varying)
    if is_nested or not like or any(values.dtype.hasobject for values in like.values()):
        return None
    row_bytes = sum(map(_item_bytes, _fixed(like).values()))
    table = len(source) * (row_bytes + 1 + (8 + 8 * len(varying) if varying else 0))
    # Only the size of the records is known, and what varies may take more once it is decoded.
    stored = len(source) * max(0, source.example_bytes - row_bytes) if varying else 0
    if table + stored > room:
        return None
    return InMemory(source, like, in_runs, table, room - table if varying else 0)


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

    Two threads that fetch the same example write the same bytes.

    Attributes:
        nbytes: The most that it will take.
    """

    call_bytes = CALL_BYTES

    def __init__(
        self, source: BatchSource, like: Read, in_runs: bool, table_bytes: int, heap_bytes: int
    ) -> None:
        self._source, self._names, self._in_runs = source, list(like), in_runs
        self.example_bytes, self.nbytes = source.example_bytes, table_bytes + heap_bytes
        self._like = _fixed(like)
        self._sizes = np.array([*map(_item_bytes, self._like.values())], np.int64)
        self._width, size = int(self._sizes.sum()), len(source)
        self._table = np.empty(size * self._width, np.uint8)
        starts = ragged.offsets_of(self._sizes)[:-1]
        self._bases = address_of(self._table) + (starts * size if in_runs else starts)
        self._strides = self._sizes if in_runs else np.full_like(self._sizes, self._width)
        varying = {name: values for name, values in like.items() if isinstance(values, Ragged)}
        self._heap = _Heap(varying, size, heap_bytes) if varying else None
        self._held = np.zeros(size, bool)
        self._buffers = BatchBuffers(spare=2 * (1 + len(like)))
        if not varying:
            self.example_bytes = max(1, self._width)
        is_large = self.example_bytes > _SMALL_EXAMPLE_BYTES and not in_runs
        self._to_pass_on = size if is_large else 0

    def __len__(self) -> int:
        return len(self._held)

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        if self._to_pass_on > 0:
            self._to_pass_on -= len(examples)
            return self._source.read(examples, regions)
        if not kernels.are_held(self._held, examples):
            if self._heap and self._heap.is_full:
                return self._source.read(examples, regions)
            missing = np.unique(examples[~self._held[examples]])
            is_all = len(missing) == len(examples)
            fetched = self._source.read(missing := examples if is_all else missing)
            is_kept = self._keep(missing, fetched)
            if is_all:
                return cut_to(regions, fetched, self._buffers)
            if not is_kept:
                return self._source.read(examples, regions)
        return cut_to(regions, self._gather(examples), self._buffers)

    def _keep(self, examples: np.ndarray, read: Read) -> bool:
        if self._heap and not self._heap.keep(examples, read):
            return False
        fixed = _fixed(read)
        arrays = addresses_of(fixed.values())
        kernels.scatter(self._bases, self._strides, self._sizes, examples, arrays)
        self._held[examples] = True
        return True

    def _gather(self, examples: np.ndarray) -> Read:
        rows, empty = len(examples), self._buffers.empty
        fixed = {name: empty((rows, *x.shape[1:]), x.dtype) for name, x in self._like.items()}
        arrays = addresses_of(fixed.values())
        if self._in_runs:
            kernels.gather_runs(self._bases, self._sizes, examples, arrays)
        elif fixed:
            kernels.gather(self._bases, self._width, self._sizes, examples, arrays)
        if self._heap is None:
            return cast(Read, fixed)
        every: Read = {**fixed, **self._heap.gather(examples, fixed, self._buffers)}
        return {name: every[name] for name in self._names}


class _Heap:
    """Features of varying size. Those of one example lie end to end, wherever there was room."""

    def __init__(self, like: Mapping[str, Ragged], size: int, nbytes: int) -> None:
        self._like, self.is_full = like, False
        self._item_bytes = np.array([_item_bytes(ragged.flat(x)) for x in like.values()], np.int64)
        self._lengths, self._places = (
            np.empty((size, len(like)), np.int64),
            np.empty(size, np.int64),
        )
        self._room, self._lock = nbytes, threading.Lock()
        self._blocks: list[np.ndarray] = []
        self._free = np.empty(0, np.uint8)

    def _reserve(self, nbytes: int) -> int | None:
        """An address. No thread waits for the lock, which a fork may have left taken for ever."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            if nbytes > len(self._free):
                # Few and large, for the sake of huge pages.
                size = min(self._room, max(nbytes, sum(map(len, self._blocks)), CALL_BYTES))
                if size < nbytes:
                    self.is_full = True
                    return None
                self._free, self._room = np.empty(size, np.uint8), self._room - size
                self._blocks.append(self._free)
            taken, self._free = self._free[:nbytes], self._free[nbytes:]
            return address_of(taken)
        finally:
            self._lock.release()

    def keep(self, examples: np.ndarray, read: Read) -> bool:
        varying = [cast(Ragged, read[name]) for name in self._like]
        offsets = np.array([values.offsets for values in varying])
        starts = self._item_bytes @ offsets
        if (address := self._reserve(int(starts[-1]))) is None:
            return False
        places, arrays = address + starts[:-1], addresses_of(map(ragged.flat, varying))
        kernels.move_varying(places, offsets, self._item_bytes, arrays, True)
        self._lengths[examples], self._places[examples] = np.diff(offsets).T, places
        return True

    def gather(
        self, examples: np.ndarray, fixed: Mapping[str, np.ndarray], buffers: BatchBuffers
    ) -> dict[str, Ragged]:
        offsets = kernels.offsets_at(self._lengths, examples)
        counts = zip(self._like.values(), offsets[:, -1].tolist(), strict=True)
        items = [buffers.empty((n, *ragged.flat(x).shape[1:]), x.dtype) for x, n in counts]
        places = self._places.take(examples)
        kernels.move_varying(places, offsets, self._item_bytes, addresses_of(items), False)
        return {
            name: Ragged(values, own, like.leading, fixed.get(name + _SHAPES), like.is_text)
            for (name, like), values, own in zip(self._like.items(), items, offsets, strict=True)
        }
