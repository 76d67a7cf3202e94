"""All that the loader needs to know of a dataset."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from scitfds.loading.budget import Budget
from scitfds.loading.order.windows import WindowIndex, Windows
from scitfds.loading.sources.base import BatchSource, PartSource
from scitfds.loading.sources.wrappers import Origins
from scitfds.storage.dataset import Keys
from scitfds.storage.meaning.stored import Fills
from scitfds.storage.schema import Feature
from scitfds.transforms.base import Lookup


class Split(Protocol):
    """Numbered examples, of one dataset or of several end to end."""

    @property
    def name(self) -> str:
        """Of the dataset, for messages and saved states."""

    @property
    def selected(self) -> str:
        """Which part of it this is, such as "train[:80%]"."""

    @property
    def digest(self) -> str:
        """Of all that it holds. Empty if that is not known."""

    @property
    def features(self) -> Sequence[Feature]: ...

    @property
    def supervised_keys(self) -> Sequence[Keys] | None: ...

    @property
    def fills(self) -> Mapping[str, Fills]:
        """By feature, the stored numbers that stand for a missing value."""

    @property
    def axis_names(self) -> Mapping[str, Sequence[str]]:
        """By feature, where the source named any. An axis without a name has ""."""

    @property
    def firsts(self) -> Sequence[int]:
        """The number of each dataset's first example, and then the total."""

    @property
    def shares(self) -> Sequence[float] | None:
        """Of an epoch, for each dataset. None for every example once."""

    @property
    def held_bytes(self) -> int:
        """The memory that it takes of the budget."""

    @property
    def stored_bytes(self) -> int:
        """Of a typical example."""

    @property
    def costs_requests(self) -> bool:
        """Whether some examples come from a server each time that they are read."""

    def __len__(self) -> int: ...

    def check_readable(self, features: Sequence[Feature], every: bool) -> None:
        """Refuses those that it cannot give. `every`: the user has named none."""

    def source(
        self, features: Sequence[Feature], lookups: Mapping[str, Lookup], budget: Budget
    ) -> BatchSource:
        """Of features that are not static."""

    def scanner(self, features: Sequence[Feature]) -> BatchSource:
        """A source for one pass over a few features, which reads as little else as it can."""

    def lengths(self, feature: Feature) -> np.ndarray:
        """Of each example along each of its axes. One row stands for all examples."""

    def reads_parts(self, feature: Feature) -> bool:
        """Whether a region of it can be read without the rest. That holds for a static one."""

    def in_parts(self, features: Sequence[Feature], room: int) -> Sequence[PartSource]:
        """Sources of such features, which together keep at most `room` bytes."""

    def windows(self, windows: Windows | None) -> WindowIndex | None: ...

    def origins(self) -> Origins: ...

    def is_ready(self, examples: np.ndarray) -> bool:
        """Whether their bytes can be had without a wait."""

    def expect(self, examples: np.ndarray) -> None:
        """Starts to fetch their bytes."""
