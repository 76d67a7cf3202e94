"""The seam between the order of examples and their values."""

from collections.abc import Mapping
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from scitfds.support.ragged import Values
from scitfds.support.types import Region

# By the name of each feature.
Read: TypeAlias = dict[str, Values]
# Likewise. A feature that has none comes whole.
Regions: TypeAlias = Mapping[str, Region]
# Each call from a thread waits for the GIL several times, so small batches share one.
CALL_BYTES = 4 << 20
# For work whose speed does not depend on what stays in the cache.
MOST_CALL_BYTES = 64 << 20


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


class PartSource(BatchSource, Protocol):
    """It reads no more than a region needs, and sees to its own copy in memory."""

    @property
    def nbytes(self) -> int:
        """The most that it will keep."""


def no_examples(source: BatchSource) -> Read:
    """For the types and shapes of what it gives."""
    return source.read(np.empty(0, np.int64))
