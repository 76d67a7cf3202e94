"""Sums up the large arrays of a few records at a time, while they are in the core's own cache.

The plain way is to decode a whole batch, which has left that cache by the time it is summed.
"""

import math
import mmap
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.loading.kernels import direct
from scitfds.loading.kernels.moments import TYPES, summarize_frames, width_for
from scitfds.loading.moments import Moments
from scitfds.loading.sources.decoding import packed_names
from scitfds.storage.indexing import DirectReader
from scitfds.storage.records import LendBuffer, Records, Selection, fresh
from scitfds.storage.schema import Feature
from scitfds.storage.stores import Ranges
from scitfds.storage.tfrecord.example_kernels import BYTES_LIST
from scitfds.support.ragged import offsets_of

LEAST_BYTES = 16 << 10
GROUP_BYTES = 512 << 10
_MOST_CHANNELS = 1024


def worth_sifting(
    selection: Selection, features: Sequence[Feature], kept: Mapping[str, tuple[int, ...]]
) -> list[Feature]:
    """Large arrays with few channels, of the largest one's type, if they are most of a record."""
    if not selection.is_local or any(some.index.is_grouped for some in selection.stretches):
        return []
    raw = [f for f in features if f.encoding == "bytes" and not (f.sequence or f.optional)]
    large = [f for f in raw if f.dtype in TYPES and f.nbytes >= LEAST_BYTES]
    fit = [f for f in large if math.prod(kept[f.name]) <= _MOST_CHANNELS]
    alike = [f for f in fit if f.dtype == max(fit, key=lambda one: one.nbytes).dtype]
    return alike if 2 * sum(f.nbytes for f in alike) >= selection.record_bytes else []


class Remains:
    """A `RecordSource` of some neighbouring records, with holes where those arrays were."""

    reads_directly = False

    def __init__(self, selection: Selection, first: int, records: Records, size: int) -> None:
        self._first, self._records, self.record_bytes = first, records, size
        self.refusal = selection.refusal

    def __len__(self) -> int:
        return self._first + len(self._records.starts)

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records:
        held, rows = self._records, indices - self._first
        return Records(held.buffer, held.starts[rows], held.lengths[rows])


class Sifter:
    """`kept` has, for each feature, the lengths of the last axes that are kept."""

    def __init__(
        self, selection: Selection, features: Sequence[Feature], kept: Mapping[str, tuple[int, ...]]
    ) -> None:
        self._selection, self._features, self._own = selection, features, threading.local()
        self._keys = *packed_names(features), np.full(len(features), BYTES_LIST)
        self._dtype, self._bytes = features[0].dtype, np.array([f.nbytes for f in features])
        self._group = max(1, GROUP_BYTES // int(self._bytes.sum()))
        self._counts = self._bytes // self._dtype.itemsize
        self._channels = np.array([math.prod(kept[f.name]) for f in features])
        self._rows = self._counts // self._channels
        self._starts = offsets_of(self._group * self._counts)
        widths = [*map(width_for, self._group * self._rows, self._channels)]
        self._layout = np.column_stack([self._starts[:-1], self._counts, widths, self._channels])

    def _buffer(self, size: int) -> np.ndarray:
        """Of small pages, so that the holes take no memory."""
        if len(getattr(self._own, "buffer", ())) < size:
            self._own.buffer = np.frombuffer(mmap.mmap(-1, 2 * size, mmap.MAP_PRIVATE), np.uint8)
        return self._own.buffer

    def read(self, examples: range) -> tuple[dict[str, Moments], Remains] | None:
        """None if a record was unusual or read twice. The remains last until the thread's next."""
        values, figures = (
            np.empty(self._starts[-1], self._dtype),
            np.zeros(6 * self._channels.sum()),
        )
        sinks = np.zeros(len(self._features), direct.SINK)
        sinks["address"] = values.ctypes.data + self._starts[:-1] * values.itemsize
        sinks["stored"], sinks["code_bytes"], sinks["out_bytes"] = self._bytes, 1, 1
        small, floats = (values, None) if values.itemsize <= 2 else (None, values)
        plan = self._keys, sinks, small, floats, self._group, self._layout, figures
        summed, were_faults = 0, False

        def sift(
            fds: np.ndarray, frames: Ranges, buffer: np.ndarray, faults: np.ndarray, _: np.ndarray
        ) -> None:
            nonlocal summed, were_faults
            live = np.flatnonzero(fds >= 0)
            where = fds[live], frames.offsets[live], frames.sizes[live], frames.places[live]
            summed += summarize_frames(where, buffer, own := faults[live], *plan)
            faults[live] = own
            were_faults |= bool(faults.any())

        records = self._selection.read(np.arange(examples.start, examples.stop), self._buffer, sift)
        if were_faults or summed != len(examples) * len(self._features):
            return None
        each = np.split(figures, 6 * self._channels.cumsum()[:-1])
        found = {
            feature.name: Moments(
                own.reshape(6, -1), rows * len(examples), values.dtype.kind != "f"
            )
            for feature, own, rows in zip(self._features, each, self._rows.tolist(), strict=True)
        }
        left = max(1, self._selection.record_bytes - int(self._bytes.sum()))
        return found, Remains(self._selection, examples.start, records, left)
