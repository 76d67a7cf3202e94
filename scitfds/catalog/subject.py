"""What the catalog asks of a dataset, be it stored or opened."""

import abc
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scitfds.catalog.sampling import Sample, SampleLimits
from scitfds.catalog.schema import ShownFeature
from scitfds.loading.splits.mixture import Name
from scitfds.storage.described import Dataset
from scitfds.storage.schema import Feature

SLOWER = 32  # is a feature that Python decodes, or that is compressed


class ShownSplit(NamedTuple):
    name: str
    num_examples: int
    num_bytes: int = 0
    num_shards: int = 0


class Subject(abc.ABC):
    """
    Attributes:
        name: As `scitfds.statistics` takes it.
    """

    dataset: Dataset
    name: Name
    title: str
    description: str
    is_stored: bool
    is_remote = False

    @abc.abstractmethod
    def declared(self) -> Iterator[ShownFeature]:
        """Its features but for static ones, without what the metadata says of them."""

    @abc.abstractmethod
    def splits(self) -> list[ShownSplit]: ...

    def cautions(self) -> list[str]:
        return []

    @abc.abstractmethod
    def sample(self, split: str, budget: SampleLimits) -> Sample: ...

    @abc.abstractmethod
    def cost_of_all(self, features: Sequence[Feature], sample: Sample) -> int:
        """Of reading the sample's whole split, in plain bytes. 0 if that cannot be done."""
