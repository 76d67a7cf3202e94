"""Large arrays in records, of which only the blocks that hold a region are read and checked."""

import functools
from collections.abc import Sequence

import numpy as np

from scitfds.loading.sources.base import MOST_CALL_BYTES, Read, Regions
from scitfds.loading.sources.boxes import parts_of
from scitfds.loading.sources.placement import is_one_span
from scitfds.loading.sources.thinning import is_worth_parting, value_spans
from scitfds.storage.indexing import RecordIndex
from scitfds.storage.line_readers import KeptLines, LineReader
from scitfds.storage.parts import block_bytes, checked_lines, read_lines
from scitfds.storage.records import Located, Selection
from scitfds.storage.schema import Feature
from scitfds.storage.tfrecord.framing import HEADER_BYTES
from scitfds.support.buffers import BatchBuffers
from scitfds.support.distinct import distinct
from scitfds.support.lines import Lines
from scitfds.support.regions import gathered, whole

_LEAST_BYTES = 4 << 10
_UNKNOWN = -1


def is_parted(selection: Selection, feature: Feature) -> bool:
    """Whether its values lie in the records as they do in memory, and blocks vouch for them."""
    is_raw = feature.encoding == "bytes" or (feature.encoding, feature.dtype) == ("floats", "f4")
    is_large = not 0 < feature.nbytes < _LEAST_BYTES and is_worth_parting(selection)
    have_blocks = (
        block_bytes(one.index)[_extents(selection, one.index)[1] > 0].all()
        for one in selection.stretches
    )
    return is_raw and is_large and all(map(is_one_span, parts_of(feature))) and all(have_blocks)


def _extents(selection: Selection, index: RecordIndex) -> np.ndarray:
    """For each of its files: from where to where the selection reaches."""
    own = [(one.start, one.stop) for one in selection.stretches if one.index is index]
    ends = index.offsets[[np.min(own), np.max(own)]].astype(np.int64)
    lows, highs = np.clip(ends[:, None] - index.bases[:-1], 0, np.diff(index.bases))
    return np.where(lows < highs, [lows, highs], 0)


class Parted:
    """A `PartSource` of features that are `is_parted`."""

    example_bytes, varying_bytes, call_bytes = 1, 0, MOST_CALL_BYTES

    def __init__(
        self,
        selection: Selection,
        features: Sequence[Feature],
        lengths: Sequence[np.ndarray],
        room: int,
    ) -> None:
        """It keeps what it has read, if all of the records would fit in `room` bytes."""
        self._selection, self._features, size = selection, features, len(selection)
        self._shapes = [np.broadcast_to(some, (size, some.shape[1])) for some in lengths]
        self._starts = np.full((size, len(features)), _UNKNOWN)  # in the record
        extents = {one.index: _extents(selection, one.index) for one in selection.stretches}
        total = sum(int((highs - lows).sum()) for lows, highs in extents.values())
        self.nbytes = total if total <= room else 0
        self._readers: dict[RecordIndex, LineReader] = {
            index: KeptLines(checked_lines(index), *own) if self.nbytes else checked_lines(index)
            for index, own in extents.items()
        }
        self._buffers = BatchBuffers(arrays=len(features))

    def __len__(self) -> int:
        return len(self._selection)

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        found, starts = self._selection.frames(examples), self._starts_of(examples)
        for records in found:
            starts[records.slots] += records.frames.offsets[:, None] + HEADER_BYTES
        copy, read = functools.partial(self._copy, found), {}
        for n, feature in enumerate(self._features):
            region = (regions or {}).get(feature.name) or whole(len(examples))
            arrays = starts[:, n].copy(), self._shapes[n][examples], feature.whole_shape
            read[feature.name] = gathered(*arrays, feature.dtype, region, self._buffers, copy)
        return read

    def _copy(self, found: Sequence[Located], lines: Lines) -> None:
        for records in found:
            own = lines.some(records.slots) if len(found) > 1 else lines
            read_lines(records, self._readers[records.owner], own)

    def _starts_of(self, examples: np.ndarray) -> np.ndarray:
        starts = self._starts[examples]
        if starts.min(initial=0) > _UNKNOWN:
            return starts
        new = distinct(examples[starts.min(1) == _UNKNOWN])
        spans = value_spans(self._selection, [parts_of(one)[-1] for one in self._features], new)
        for feature, shapes, own in zip(self._features, self._shapes, spans, strict=True):
            if (is_wrong := own[:, 1] != shapes[new].prod(1) * feature.dtype.itemsize).any():
                cause = f"has no '{feature.name}' that is {feature.dtype} of shape {feature.shape}"
                raise self._selection.refusal(int(new[is_wrong.argmax()]), cause)
        self._starts[new] = spans[..., 0].T
        return self._starts[examples]
