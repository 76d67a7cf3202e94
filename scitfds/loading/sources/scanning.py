"""Reads a few features of every record, and as little else as it can."""

import functools
from collections.abc import Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.kernels import thinning
from scitfds.loading.prefetching import prefetched
from scitfds.loading.sources.decoding import Decoder, is_one_span, packed_names
from scitfds.storage.indexing import DirectReader
from scitfds.storage.parts import block_bytes, read_parts
from scitfds.storage.records import LendBuffer, Records, RecordSource, Selection, fresh
from scitfds.storage.schema import Feature
from scitfds.storage.stores import LocalStore
from scitfds.storage.summing import LEAST_PARTED_BYTES
from scitfds.storage.tfrecord.framing import FRAME_BYTES
from scitfds.support import buffers, ragged
from scitfds.support.console import format_bytes
from scitfds.support.machine import usable_cores
from scitfds.support.ragged import Ragged
from scitfds.support.types import Listed

_PIECE_BYTES = 4 << 20
_VARYING_BYTES = 1 << 10  # room for a value of unknown size; a record with more is read whole
_WALKED_RECORDS = 1 << 9  # at a time, so that their blocks stay in the cache
_OBJECT_BYTES = 48  # what Python takes for each string or array, beside its values


def read_columns(
    selection: Selection, features: Sequence[Feature], budget: int
) -> dict[str, np.ndarray]:
    size, threads = len(selection), usable_cores()
    decoder = Decoder(thinned(selection, features), features)
    found = [
        np.empty(size, object)
        if f.fixed_shape is None
        else np.empty((size, *f.fixed_shape), f.dtype)
        for f in features
    ]

    def read(first: int) -> int:
        """Returns the bytes in values of varying size."""
        rows, varying = np.arange(first, min(first + step, size)), 0
        for feature, out, values in zip(features, found, decoder.read(rows), strict=True):
            if isinstance(values, Ragged):
                values = np.fromiter(ragged.as_lists(values), object, len(values))
            out[first : first + step] = values
            varying += 0 if feature.nbytes else sum(map(_bytes_in, values.flat))
        return varying

    # What varies is judged by the first few records, and then by all that have been read.
    step = min(_PIECE_BYTES // decoder.example_bytes, max(_WALKED_RECORDS, -(-size // threads)))
    step, held, fixed = max(1, step), 0, sum(x.nbytes for x in found)
    jobs = (functools.partial(read, first) for first in range(0, size, step))
    for count, varying in enumerate(prefetched(jobs, threads, 2 * threads), 1):
        held += varying
        check_size(features, fixed + held * size // min(size, count * step), budget)
    return {feature.name: values for feature, values in zip(features, found, strict=True)}


def thinned(selection: Selection, features: Sequence[Feature]) -> RecordSource:
    """With only these features, where that spares most of the reading."""
    thin = _Thinned(selection, features)
    is_sparse = selection.record_bytes >= max(LEAST_PARTED_BYTES, 4 * thin.record_bytes)
    is_local = all(isinstance(store, LocalStore) for store in selection.stores)
    has_blocks = any(block_bytes(stretch.index).any() for stretch in selection.stretches)
    return thin if is_sparse and is_local and has_blocks else selection


def _bytes_in(value: Listed | bytes) -> int:
    own = len(value) if isinstance(value, bytes) else sum(x.nbytes for x in ragged.arrays_in(value))
    return _OBJECT_BYTES + own


def check_size(features: Sequence[Feature], nbytes: int, budget: int) -> None:
    if nbytes > budget:
        raise UsageError(
            f"All of {', '.join(repr(feature.name) for feature in features)} would take about "
            f"{format_bytes(nbytes)}, over the memory_budget of {format_bytes(budget)}. Raise it, "
            "take a slice of the split, or use scitfds.batches."
        )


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
