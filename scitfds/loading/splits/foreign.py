"""Other people's TFRecord files, read in place."""

from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.budget import Budget
from scitfds.loading.order.windows import WindowIndex, Windows
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.wrappers import Origins
from scitfds.loading.splits.foreign_records import Spans
from scitfds.loading.splits.gaps import starts_in
from scitfds.loading.splits.series import Series
from scitfds.storage.meaning.stored import Fills
from scitfds.storage.schema import Feature
from scitfds.transforms.base import Lookup

NEEDS_A_DATASET = "origin, balance, bucket and patches need a built dataset. See `scitfds convert`."


class ForeignSplit:
    """A `Split` whose features are the stored keys. Nothing beside the records says more."""

    name, selected, digest = "these records", "", ""
    supervised_keys = shares = None
    held_bytes, costs_requests = 0, False

    def __init__(self, records: Spans, features: Sequence[Feature]) -> None:
        self._records, self.features = records, features
        self.firsts, self.stored_bytes = [0, len(records)], records.record_bytes
        self.fills: dict[str, Fills] = {}
        self.axis_names: dict[str, Sequence[str]] = {}

    def __len__(self) -> int:
        return len(self._records)

    def check_readable(self, features: Sequence[Feature], every: bool) -> None:
        """Each record is checked as it is read."""

    def source(
        self, features: Sequence[Feature], lookups: Mapping[str, Lookup], budget: Budget
    ) -> Decoder:
        return Decoder(self._records, features, lookups, budget)

    def scanner(self, features: Sequence[Feature]) -> Decoder:
        return Decoder(self._records, features)

    def lengths(self, feature: Feature) -> np.ndarray:
        return np.array([feature.fixed_shape], np.int64)

    def reads_parts(self, feature: Feature) -> bool:
        """Only a whole record can be checked."""
        return False

    def in_parts(self, features: Sequence[Feature], room: int) -> tuple[()]:
        return ()

    def windows(self, windows: Windows | None) -> WindowIndex | None:
        if windows is None:
            return None
        records = self._records
        breaks = np.unique(records.firsts[:-1]), np.unique(records.file_starts())
        series = Series(self.name, records, self.features, *breaks)
        return WindowIndex(starts_in(series, windows, windows.marks), len(self), windows)

    def origins(self) -> Origins:
        raise UsageError(NEEDS_A_DATASET)

    def is_ready(self, examples: np.ndarray) -> bool:
        return True

    def expect(self, examples: np.ndarray) -> None:
        """They are read when they are due."""
