"""The seam between the order of examples and their values, and the sources that wrap another."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from scitfds.loading.kernels import rows as row_kernels
from scitfds.loading.order.windows import WindowIndex
from scitfds.loading.splits.mixture import Origins
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers, address_of
from scitfds.support.ragged import Values


class BatchSource(Protocol):
    """Numbered examples. Several threads read at once."""

    @property
    def example_bytes(self) -> int:
        """The memory that reading a typical example takes."""

    def __len__(self) -> int: ...

    def read(self, examples: np.ndarray) -> list[Values]:
        """For each feature, the values of these examples. Nothing else refers to them."""


class InMemory:
    """Keeps examples of fixed size once they have been read and checked.

    It fills as examples are asked for, so the first batch does not wait for the whole split.
    Threads need no lock: two that fetch the same example write the same bytes.
    """

    def __init__(self, source: BatchSource, like: Sequence[np.ndarray]) -> None:
        """`like` is a batch of no examples."""
        self._source, self._like = source, like
        self._sizes = np.array([np.prod(x.shape[1:], dtype=int) * x.itemsize for x in like])
        self.example_bytes = int(self._sizes.sum())
        self._rows = np.empty((len(source), self.example_bytes), np.uint8)
        self._held = np.zeros(len(source), bool)
        self._buffers = BatchBuffers(spare=2 + len(like))

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, examples: np.ndarray) -> list[Values]:
        missing = examples[~self._held[examples]]
        if len(missing):
            fetched = self._source.read(missing)
            row_kernels.scatter(self._rows, missing, self._sizes, _addresses(fetched))
            self._held[missing] = True
            if len(missing) == len(examples):
                return fetched
        rows = len(examples)
        batch: list[Values] = [
            self._buffers.empty((rows, *x.shape[1:]), x.dtype) for x in self._like
        ]
        row_kernels.gather(self._rows, examples, self._sizes, _addresses(batch))
        return batch


def _addresses(arrays: Sequence[Values]) -> np.ndarray:
    return np.array([address_of(np.asarray(array)) for array in arrays], np.int64)


class Traced:
    """Another source's examples, with their origins as two more features."""

    def __init__(self, source: BatchSource, origins: Origins) -> None:
        self._source, self._origins, self.example_bytes = source, origins, source.example_bytes + 16

    def __len__(self) -> int:
        return len(self._source)

    def read(self, examples: np.ndarray) -> list[Values]:
        return [*self._source.read(examples), *self._origins.read(examples)]


class Windowed:
    """Each example is a run of another source's, along a new second axis."""

    def __init__(self, source: BatchSource, index: WindowIndex) -> None:
        self._source, self._index = source, index
        self.example_bytes = source.example_bytes * index.length

    def __len__(self) -> int:
        return len(self._index)

    def read(self, examples: np.ndarray) -> list[Values]:
        rows = self._source.read(self._index.rows(examples))
        return [ragged.grouped(values, self._index.length) for values in rows]
