"""A field that all examples of a dataset share, given as if each held it."""

import functools
from collections.abc import Sequence

import numpy as np

from scitfds.errors import DatasetError
from scitfds.loading.sources.base import MOST_CALL_BYTES, Read, Regions
from scitfds.storage.line_readers import CheckedLines, KeptLines
from scitfds.storage.manifest import REBUILD
from scitfds.storage.schema import Feature
from scitfds.storage.static import StoredArray
from scitfds.support.buffers import BatchBuffers
from scitfds.support.lines import Lines
from scitfds.support.regions import gathered, whole


class Static:
    """A `PartSource` of one feature."""

    varying_bytes, call_bytes = 0, MOST_CALL_BYTES

    def __init__(
        self, feature: Feature, arrays: Sequence[StoredArray], firsts: np.ndarray, room: int
    ) -> None:
        """There is an array for each dataset, whose examples begin at its entry of `firsts`."""
        self._feature, self._arrays, self._firsts = feature, arrays, firsts
        self._starts = np.array([array.start for array in arrays])
        total = sum(array.size for array in arrays)
        self.nbytes, self.example_bytes = total if total <= room else 0, 1
        readers = [CheckedLines(one.store, np.array([one.size]), one.blocks) for one in arrays]
        self._readers = [
            KeptLines(one, np.zeros_like(one.sizes), one.sizes) if self.nbytes else one
            for one in readers
        ]
        self._buffers = BatchBuffers()

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        feature, owners = self._feature, self._firsts.searchsorted(examples, "right") - 1
        region = (regions or {}).get(feature.name) or whole(len(examples))
        shapes = np.tile(np.array(feature.shape, np.int64), (len(examples), 1))
        arrays = self._starts[owners], shapes, feature.shape, feature.dtype
        copy = functools.partial(self._copy, owners)
        return {feature.name: gathered(*arrays, region, self._buffers, copy)}

    def _copy(self, owners: np.ndarray, lines: Lines) -> None:
        for number, (array, reader) in enumerate(zip(self._arrays, self._readers, strict=True)):
            own = lines.some(owners == number)
            if reader.read(np.zeros_like(own.sizes), own).any():
                cause = "it is damaged, or from another build than its checksums"
                raise DatasetError(array.store.paths[0], cause, REBUILD)
