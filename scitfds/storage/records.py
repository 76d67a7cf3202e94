"""TFRecord files as a random-access format."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from scitfds.storage.indexing import DirectReader, RecordIndex
from scitfds.storage.stores import ByteStore, Ranges
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, damaged

# Lends a buffer of at least so many bytes.
LendBuffer = Callable[[int], np.ndarray]


def fresh(size: int) -> np.ndarray:
    return np.empty(size, np.uint8)


@dataclasses.dataclass(frozen=True)
class Records:
    """Serialized records, somewhere in one buffer of bytes."""

    buffer: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, records: Sequence[bytes]) -> "Records":
        lengths = np.array([len(record) for record in records], np.int64)
        buffer = np.frombuffer(bytearray().join(records), np.uint8)
        return cls(buffer, np.cumsum(lengths) - lengths, lengths)

    def as_bytes(self) -> list[bytes]:
        view = self.buffer.data
        pairs = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [bytes(view[start : start + length]) for start, length in pairs]


class RecordSource(Protocol):
    """Numbered records. Several threads read at once."""

    @property
    def record_bytes(self) -> int:
        """The size of a typical record."""

    @property
    def reads_directly(self) -> bool:
        """Whether `read` uses its `direct`. Otherwise it holds each record whole."""

    def __len__(self) -> int: ...

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records:
        """The records, checked by their CRCs and by any checksums beside them."""

    def refusal(self, index: int, cause: str) -> Exception:
        """The error for a record that does not hold what its features say."""


@dataclasses.dataclass(frozen=True)
class Stretch:
    """Rows `start` to `stop` of an index."""

    index: RecordIndex
    start: int
    stop: int


class Located(NamedTuple):
    """Some records of one index: their `rows` there, and their `slots` among those asked for."""

    owner: RecordIndex
    rows: np.ndarray
    frames: Ranges
    slots: np.ndarray

    def some(self, chosen: np.ndarray) -> "Located":
        return Located(self.owner, self.rows[chosen], self.frames.some(chosen), self.slots[chosen])


class Selection:
    """A `RecordSource` made of stretches, one after the other."""

    held_bytes = 0  # of memory, for copies of remote records

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches = stretches
        self.firsts = np.cumsum([0, *(some.stop - some.start for some in stretches)])
        ends = (some.index.offsets[[some.start, some.stop]] for some in stretches)
        self.record_bytes = sum(int(stop - start) for start, stop in ends) // max(1, len(self))

    def __len__(self) -> int:
        return int(self.firsts[-1])

    @property
    def stores(self) -> set[ByteStore]:
        return {stretch.index.store for stretch in self.stretches}

    @property
    def is_local(self) -> bool:
        """Whether all records are in plain files on this machine, and none in a cache."""
        return all(store.is_local for store in self.stores)

    @property
    def costs_requests(self) -> bool:
        """Whether some records come from a server each time that they are read."""
        return any(store.costs_requests for store in self.stores)

    @property
    def reads_directly(self) -> bool:
        return not self.costs_requests

    def whereabouts(self, index: int) -> tuple[str, int]:
        number = int(self.firsts.searchsorted(index, "right")) - 1
        stretch = self.stretches[number]
        return stretch.index.whereabouts(index - int(self.firsts[number]) + stretch.start)

    def refusal(self, index: int, cause: str) -> Exception:
        return damaged(*self.whereabouts(index), cause)

    def frames(self, indices: np.ndarray) -> list[Located]:
        """Their places are end to end in one buffer."""
        groups = [(0, np.arange(len(indices)))]
        if len(self.stretches) > 1:
            numbers = self.firsts.searchsorted(indices, "right") - 1
            groups = [(n, np.flatnonzero(numbers == n)) for n in set(numbers.tolist())]
        found = list[Located]()
        for number, slots in groups:
            stretch = self.stretches[number]
            rows = indices[slots] + (stretch.start - int(self.firsts[number]))
            frames = stretch.index.frames(rows, found[-1].frames.end if found else 0)
            found.append(Located(stretch.index, rows, frames, slots))
        return found

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records:
        found = self.frames(indices)
        buffer = scratch(found[-1].frames.end if found else 0)
        records = Records(buffer, np.empty_like(indices), np.empty_like(indices))
        for index, rows, frames, slots in found:
            index.read(rows, frames, buffer, slots, direct)
            records.starts[slots] = frames.places + HEADER_BYTES
            records.lengths[slots] = frames.sizes - FRAME_BYTES
        return records
