"""Records with only a few of their features, read with as little else as can be."""

from collections.abc import Sequence

import numpy as np

from scitfds.loading.kernels import thinning
from scitfds.loading.sources.decoding import keys_of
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
# From a server, a smaller record comes sooner in one request than a part of it does in several.
_LEAST_FETCHED_BYTES = 256 << 10
_NO_SPANS = np.empty((0, 0, 2), np.int64)


def is_worth_parting(selection: Selection) -> bool:
    least = LEAST_PARTED_BYTES if selection.is_local else _LEAST_FETCHED_BYTES
    return selection.record_bytes >= least


def thinned(selection: Selection, features: Sequence[Feature]) -> RecordSource:
    """With only these features, where that spares most of the reading."""
    thin = _Thinned(selection, features)
    is_sparse = is_worth_parting(selection) and selection.record_bytes >= 4 * thin.record_bytes
    has_blocks = any(block_bytes(stretch.index).any() for stretch in selection.stretches)
    needs_all = any(feature.encoding == "record" for feature in features)
    return thin if is_sparse and has_blocks and not needs_all else selection


def value_spans(
    selection: Selection, features: Sequence[Feature], indices: np.ndarray
) -> np.ndarray:
    """By feature and record: where in it the values start, or -1, and their size."""
    spans = np.full((len(features), len(indices), 2), -1, np.int64)
    heads = np.empty((len(indices), thinning.HEAD_BYTES), np.uint8)
    _Thinned(selection, features).walk(indices, heads, spans)
    return spans


class _Thinned:
    """A `RecordSource` whose records hold only some features."""

    reads_directly = False

    def __init__(self, selection: Selection, features: Sequence[Feature]) -> None:
        self._selection, self.refusal = selection, selection.refusal
        self._keys = keys_of(features)
        self._entries = len(features) if all(map(is_one_span, features)) else 1 << 62
        self.record_bytes = thinning.HEAD_BYTES + sum(map(_room, features))
        self._scratch = buffers.Scratch()

    def __len__(self) -> int:
        return len(self._selection)

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records:
        count, room = len(indices), self.record_bytes
        buffer = scratch(count * room)[: count * room]
        lengths = self.walk(indices, buffer.reshape(count, room), _NO_SPANS)
        records = Records(buffer, np.arange(count) * room, lengths)
        if (lengths >= 0).all():
            return records
        each = zip(indices[:, None], lengths, records.as_bytes(), strict=True)
        return Records.of([some if n >= 0 else self._whole(index) for index, n, some in each])

    def walk(self, indices: np.ndarray, out: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Returns the bytes that it has picked of each record, or -1."""
        walks = self._walks(indices)
        # A record that is read whole counts for more.
        loads = np.maximum(walks[thinning.STOP], _PIECE_BYTES // _WALKED_RECORDS)
        cuts = np.flatnonzero(np.diff((loads.cumsum() - loads) // _PIECE_BYTES)) + 1
        with self._scratch.borrow() as pieces:
            for rows in np.split(np.arange(len(indices)), cuts):
                while len(rows := rows[walks[thinning.START, rows] < walks[thinning.STOP, rows]]):
                    bounds = walks[thinning.START, rows], walks[thinning.STOP, rows]
                    parts = read_parts(self._selection, indices[rows], *bounds, pieces)
                    wanted = *self._keys, self._entries, spans
                    thinning.thin(parts.buffer, parts.starts, rows, walks, out, *wanted)
        return walks[thinning.PICKED]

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
