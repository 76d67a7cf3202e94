"""Where the values of some examples come from, and what it costs to reach them."""

import abc
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.loading.budget import ONE_THREAD, Budget
from scitfds.loading.sources.base import BatchSource, PartSource
from scitfds.loading.sources.scanning import scanned_lengths
from scitfds.storage.described import Dataset
from scitfds.storage.schema import Feature
from scitfds.storage.slices import SplitSpec
from scitfds.transforms.base import Lookup


class Chunks(NamedTuple):
    """The runs of examples in which a feature is decoded together.

    Attributes:
        edges: The first example of each, and then the total.
        remedy: The command that converts them.
        are_streams: Each has no random access, and so is only of use whole.
    """

    edges: np.ndarray
    remedy: str
    are_streams: bool = False


class Examples(abc.ABC):
    """They are numbered from 0.

    Attributes:
        stored_bytes: Of a typical one.
        held_bytes: The memory that they take of the budget.
        costs_requests: Some come from a server each time that they are read.
        are_records: An example's features lie together. Only then does a source take lookups.
    """

    stored_bytes: int
    held_bytes, costs_requests, are_records = 0, False, True

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def source(
        self,
        features: Sequence[Feature],
        lookups: Mapping[str, Lookup] | None = None,
        budget: Budget = ONE_THREAD,
    ) -> BatchSource:
        """Of features that are not static."""

    def scanner(self, features: Sequence[Feature]) -> BatchSource:
        """A source for one pass over a few features, which reads as little else as it can."""
        return self.source(features)

    def bytes_of(self, feature: Feature) -> int:
        """Of a typical example, once it is decoded."""
        return feature.nbytes or self.source([feature]).example_bytes

    def lengths(self, feature: Feature) -> np.ndarray:
        """Of each example along each of the feature's axes. One row stands for all examples."""
        if None in feature.whole_shape:
            return self._varying_lengths(feature)
        return np.array([feature.whole_shape], np.int64)

    def _varying_lengths(self, feature: Feature) -> np.ndarray:
        return scanned_lengths(self.scanner([feature]), feature)

    def reads_parts(self, feature: Feature) -> bool:
        """Whether a region of it can be read without the rest. That holds for a static one."""
        return False

    def in_parts(self, features: Sequence[Feature], room: int) -> Sequence[PartSource]:
        """Sources of such features, which together keep at most `room` bytes."""
        return ()

    def chunks(self, feature: Feature) -> Chunks | None:
        """None if each example is cheap to reach."""
        return None

    def is_ready(self, examples: np.ndarray) -> bool:
        """Whether their bytes can be had without a wait."""
        return True

    def expect(self, examples: np.ndarray) -> None:  # noqa: B027
        """Starts to fetch their bytes."""

    def check_unchanged(self) -> None:  # noqa: B027
        """For files that are the user's own, of which a copy in memory would hide a change."""


class InPlace(Dataset):
    """A dataset that is not stored. It stands wherever a name does."""

    @abc.abstractmethod
    def examples(self, split: SplitSpec) -> Examples: ...
