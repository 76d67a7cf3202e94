"""A bounded number of examples from a split of any size."""

import dataclasses
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.loading.random_access import Value
from scitfds.loading.sources.text import with_strings
from scitfds.storage.schema import Feature
from scitfds.support.ragged import Ragged, as_lists
from scitfds.support.types import Listed

RUN_EXAMPLES = 600
AT_RANDOM = "a random sample"
_SMALL_VALUE_BYTES = 4096
_RUN_BYTES = 16 << 20

SampledValues = dict[str, list[np.ndarray]]


@dataclasses.dataclass(frozen=True)
class SampleLimits:
    examples: int = 10_000
    values: int = 400_000  # examples times features: each is decoded on its own
    read_bytes: int = 256 << 20
    decoded_bytes: int = 128 << 20  # past this, only small features such as labels are decoded
    scan_bytes: int = 256 << 20  # the largest split whose record offsets are worth finding
    exact_bytes: int = 2 << 30  # the largest split that is read whole, for its statistics
    example_bytes: int = 32 << 20  # of a larger array in a source file, only a part is read
    seconds: float = 5.0

    def count(self, total: int, features: int) -> int:
        return min(total, self.examples, max(1, self.values // max(1, features)))

    def for_a_run(self) -> "SampleLimits":
        return dataclasses.replace(self, read_bytes=_RUN_BYTES, seconds=self.seconds / 2)


@dataclasses.dataclass(frozen=True)
class Sample:
    split: str
    total: int
    count: int
    how: str  # it was taken, in words
    columns: SampledValues  # by feature; large features may have fewer than `count` values
    run: SampledValues  # the first examples in order, for a dataset kept in source order
    undecodable: list[str]
    numbers: Sequence[int] = ()  # of its examples in the split, if they are known
    parted: Sequence[str] = ()  # features of which it has only the middle of an example


class Collector:
    """Keeps values until a limit is reached.

    Attributes:
        features: Those that are still wanted. None are, once the sample is complete.
    """

    def __init__(self, features: Sequence[Feature], budget: SampleLimits) -> None:
        self.features, self.columns, self.count = [*features], SampledValues(), 0
        self._budget, self._started = budget, 0.0
        self._read_bytes = self._decoded_bytes = 0

    def add(self, columns: Mapping[str, Iterable[Value]], count: int, read_bytes: int) -> None:
        """Takes the values of `count` examples."""
        budget, large = self._budget, set[str]()
        # The first read may have had to compile its code.
        self._started = self._started or time.monotonic()
        self.count += count
        for name, values in columns.items():
            if arrays := [_as_array(value) for value in values if value is not None]:
                self.columns.setdefault(name, []).extend(arrays)
                sizes = [array.nbytes for array in arrays]
                self._decoded_bytes += sum(sizes)
                if max(sizes) > _SMALL_VALUE_BYTES:
                    large.add(name)
        self._read_bytes += read_bytes
        elapsed = time.monotonic() - self._started
        if self._decoded_bytes >= budget.decoded_bytes or elapsed > budget.seconds * 0.6:
            self.features = [feature for feature in self.features if feature.name not in large]
        if self._read_bytes >= budget.read_bytes or elapsed > budget.seconds:
            self.features = []


def listed_by_feature(read: Mapping[str, np.ndarray | Ragged]) -> dict[str, Listed]:
    return {name: as_lists(with_strings(values)) for name, values in read.items()}


def traceable(features: Iterable[Feature]) -> list[Feature]:
    """Those that a chart can follow from one example to the next."""
    return [f for f in features if f.fixed_shape in ((), (1,)) and f.encoding and not f.sequence]


def _as_array(value: Value) -> np.ndarray:
    """Rows of differing lengths are joined end to end."""
    try:
        return np.asarray(value, object if isinstance(value, bytes | str) else None)
    except ValueError:
        return np.concatenate(
            [_as_array(row).reshape(-1) for row in cast(list[Listed], value) if len(row)]
        )
