"""Records with only a few of their features, read with as little else as can be."""

from collections.abc import Sequence

import numpy as np

from scitfds.loading.kernels import thinning
from scitfds.loading.sources.decoding import packed_names
from scitfds.loading.sources.placement import is_one_span
from scitfds.storage.indexing import DirectReader
from scitfds.storage.parts import block_bytes, read_parts
from scitfds.storage.records import LendBuffer, Records, RecordSource, Selection, fresh
from scitfds.storage.schema import Feature
from scitfds.storage.summing import LEAST_PARTED_BYTES
from scitfds.storage.tfrecord.framing import FRAME_BYTES
from scitfds.support import buffers

_PIECE_BYTES = 4 << 20
_VARYING_BYTES = 1 << 10  # room for a value of unknown size; a record with more is read whole
_WALKED_RECORDS = 1 << 9  # at a time, so that their blocks stay in the cache


def thinned(selection: Selection, features: Sequence[Feature]) -> RecordSource:
    """With only these features, where that spares most of the reading."""
    thin = _Thinned(selection, features)
    is_sparse = selection.record_bytes >= max(LEAST_PARTED_BYTES, 4 * thin.record_bytes)
    has_blocks = any(block_bytes(stretch.index).any() for stretch in selection.stretches)
    return thin if is_sparse and selection.is_local and has_blocks else selection


class _Thinned:
    """A `RecordSource` whose records hold only some features."""

    reads_directly = False

    def __init__(self, selection: Selection, features: Sequence[Feature]) -> None:
        self._selection, self.refusal = selection, selection.refusal
        self._names = packed_names(features)
        self._entries = len(features) if all(map(is_one_span, features)) else 1 << 62
        self.record_bytes = thinning.HEAD_BYTES + sum(map(_room, features))
        self._scratch = buffers.Scratch()

    def __len__(self) -> int:
        return len(self._selection)

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records:
        count, room = len(indices), self.record_bytes
        buffer, walks = scratch(count * room)[: count * room], self._walks(indices)
        # A record that is read whole counts for more.
        loads = np.maximum(walks[thinning.STOP], _PIECE_BYTES // _WALKED_RECORDS)
        cuts = np.flatnonzero(np.diff((loads.cumsum() - loads) // _PIECE_BYTES)) + 1
        with self._scratch.borrow() as pieces:
            for rows in np.split(np.arange(count), cuts):
                while len(rows := rows[walks[thinning.START, rows] < walks[thinning.STOP, rows]]):
                    bounds = walks[thinning.START, rows], walks[thinning.STOP, rows]
                    parts = read_parts(self._selection, indices[rows], *bounds, pieces)
                    out = buffer.reshape(count, room), *self._names, self._entries
                    thinning.thin(parts.buffer, parts.starts, rows, walks, *out)
        lengths = walks[thinning.PICKED]
        records = Records(buffer, np.arange(count) * room, lengths)
        if (lengths >= 0).all():
            return records
        each = zip(indices[:, None], lengths, records.as_bytes(), strict=True)
        return Records.of([some if n >= 0 else self._whole(index) for index, n, some in each])

    def _walks(self, indices: np.ndarray) -> np.ndarray:
        walks = np.zeros((thinning.FOUND + 1, len(indices)), np.int64)
        for index, _, frames, slots in self._selection.frames(indices):
            lengths = walks[thinning.END, slots] = frames.sizes - FRAME_BYTES
            first = np.minimum(lengths, thinning.FIRST_PIECE_BYTES)
            walks[thinning.STOP, slots] = np.where(block_bytes(index)[frames.files], first, lengths)
        return walks

    def _whole(self, index: np.ndarray) -> bytes:
        return self._selection.read(index).as_bytes()[0]


def _room(feature: Feature) -> int:
    """The most that its entry takes in a record, where that is known."""
    most = 10 * feature.nbytes // feature.dtype.itemsize if feature.encoding == "ints" else 0
    return 64 + len(feature.name.encode()) + (max(most, feature.nbytes) or _VARYING_BYTES)
