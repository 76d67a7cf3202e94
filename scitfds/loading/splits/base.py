"""All that the loader needs to know of a dataset."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from scitfds.loading.order.windows import WindowIndex, Windows
from scitfds.loading.sources.wrappers import Origins
from scitfds.loading.splits.examples import Examples
from scitfds.storage.described import Keys
from scitfds.storage.meaning.stored import Fills
from scitfds.storage.schema import Feature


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
    def examples(self) -> Examples: ...

    def __len__(self) -> int: ...

    def check_readable(self, features: Sequence[Feature], every: bool) -> None:
        """Refuses those that it cannot give. `every`: the user has named none."""

    def windows(self, windows: Windows | None) -> WindowIndex | None: ...

    def origins(self) -> Origins: ...
