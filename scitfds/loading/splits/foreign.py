"""Other people's TFRecord files, read in place."""

from collections.abc import Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.order.windows import WindowIndex, Windows
from scitfds.loading.sources.wrappers import Origins
from scitfds.loading.splits.foreign_records import Spans
from scitfds.loading.splits.gaps import starts_in
from scitfds.loading.splits.series import Series
from scitfds.loading.splits.shards import Recorded
from scitfds.storage.meaning.stored import Fills
from scitfds.storage.schema import Feature

NEEDS_A_DATASET = "origin, balance, bucket and patches need a built dataset. See `scitfds convert`."


class ForeignSplit:
    """A `Split` whose features are the stored keys. Nothing beside the records says more."""

    name, selected, digest = "these records", "", ""
    supervised_keys = shares = None

    def __init__(self, records: Spans, features: Sequence[Feature]) -> None:
        self._records, self.features = records, features
        self.firsts, self.examples = [0, len(records)], Recorded(records)
        self.fills: dict[str, Fills] = {}
        self.axis_names: dict[str, Sequence[str]] = {}

    def __len__(self) -> int:
        return len(self._records)

    def check_readable(self, features: Sequence[Feature], every: bool) -> None:
        """Each record is checked as it is read."""

    def windows(self, windows: Windows | None) -> WindowIndex | None:
        if windows is None:
            return None
        records = self._records
        breaks = np.unique(records.firsts[:-1]), np.unique(records.file_starts())
        series = Series(self.name, self.examples, self.features, *breaks)
        return WindowIndex(starts_in(series, windows, windows.marks), len(self), windows)

    def origins(self) -> Origins:
        raise UsageError(NEEDS_A_DATASET)
