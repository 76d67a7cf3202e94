"""The seam between the order of examples and their values."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from scitfds.loading.sources.text import with_strings
from scitfds.support import regions as region_kernels
from scitfds.support.buffers import BatchBuffers
from scitfds.support.ragged import Values

# By the name of each feature.
Read: TypeAlias = dict[str, Values]
# Each call from a thread waits for the GIL several times, so small batches share one.
CALL_BYTES = 4 << 20
# For work whose speed does not depend on what stays in the cache.
MOST_CALL_BYTES = 64 << 20


class Regions(NamedTuple):
    """A box in each example.

    Attributes:
        axes: By feature, the axes of one example that the box lies along. Others come whole.
        corners: Where it starts, of shape (examples, axes).
    """

    axes: Mapping[str, tuple[int, ...]]
    corners: np.ndarray
    shape: tuple[int, ...]


class BatchSource(Protocol):
    """Numbered examples. Several threads read at once."""

    @property
    def example_bytes(self) -> int:
        """The memory that reading a typical example takes."""

    @property
    def varying_bytes(self) -> int:
        """The most that an example's text and features of varying shape take, on average."""

    @property
    def call_bytes(self) -> int:
        """How much is best asked for at once."""

    def __len__(self) -> int: ...

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        """The values of these examples, to which nothing else refers."""


@runtime_checkable
class RunSource(Protocol):
    """A `BatchSource` that can take neighbours without a number for each."""

    def read_runs(self, starts: np.ndarray, length: int) -> Read | None:
        """With each run along a new first axis. None if it has no quick way to these."""


def cut_to(regions: Regions | None, read: Read, buffers: BatchBuffers) -> Read:
    """For a source that has read whole examples."""
    if regions is None:
        return read
    box = regions.corners, regions.shape, buffers
    return read | {
        name: region_kernels.cut(with_strings(read[name]), axes, *box)
        for name, axes in regions.axes.items()
    }


def no_examples(source: BatchSource) -> Read:
    """For the types and shapes of what it gives."""
    return source.read(np.empty(0, np.int64))
