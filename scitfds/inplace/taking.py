"""A `BatchSource` over tables, for any format and any plan."""

from collections.abc import Callable, Sequence

import numpy as np

from scitfds.inplace.columns import check_classes, values_of
from scitfds.inplace.tables import Tables
from scitfds.loading.sources.base import CALL_BYTES, Read, Regions
from scitfds.loading.sources.cutting import assembled, by_owner, regions_of
from scitfds.storage.schema import Feature
from scitfds.support.regions import shape_within

# How much more than was estimated a feature of varying size may take.
_LEEWAY = 4


class Taken:
    call_bytes = 2 * CALL_BYTES

    def __init__(
        self,
        tables: Tables,
        rows_of: Callable[[np.ndarray], np.ndarray],
        size: int,
        features: Sequence[Feature],
        bytes_of: Callable[[Feature], int],
    ) -> None:
        self._tables, self._rows_of, self._size, self._features = tables, rows_of, size, features
        self.example_bytes = max(1, sum(map(bytes_of, features)))
        self.varying_bytes = _LEEWAY * sum(bytes_of(one) for one in features if not one.nbytes)

    def __len__(self) -> int:
        return self._size

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        each = by_owner(self._rows_of(examples), self._tables.firsts)
        return assembled(
            [(slots, self._take(n, rows, regions_of(regions, slots))) for n, slots, rows in each]
        )

    def _take(self, number: int, rows: np.ndarray, regions: Regions) -> Read:
        handle, read = self._tables.handles[number], Read()
        cut = {one.path: regions[one.name] for one in self._features if one.name in regions}
        columns = handle.take(rows, [feature.path for feature in self._features], cut)
        for feature in self._features:
            region = cut.get(feature.path)
            shape = shape_within(feature.shape, region) if region else feature.shape
            read[feature.name] = values_of(columns.pop(feature.path), feature, shape)
            if feature.num_classes:
                check_classes(read[feature.name], feature, handle.table.path)
        return read
