"""Sums up arrays too large for the cache on their way from the file, without ever holding one.

The plain way is to decode them, and to sum the batch.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.loading.kernels.lookup import as_entries
from scitfds.loading.kernels.moments import TYPES, summarize_stored, width_for
from scitfds.loading.moments import Moments
from scitfds.storage.records import Selection
from scitfds.storage.schema import Feature
from scitfds.storage.tfrecord import example_kernels as kernels
from scitfds.storage.tfrecord import frame_kernels as frames
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES
from scitfds.transforms.base import Lookup

PIECE_BYTES = 2 << 20


def is_streamed(feature: Feature, table: Lookup | None) -> bool:
    is_raw = feature.encoding == "bytes" and not (feature.sequence or feature.optional)
    is_by_value = table is None or not (table.needs_mean or table.affine)
    return is_raw and is_by_value and feature.dtype in TYPES and feature.nbytes > 2 * PIECE_BYTES


class Streamer:
    """`kept` has, for each feature, the lengths of the last axes that are kept."""

    def __init__(
        self,
        records: Selection,
        features: Sequence[Feature],
        tables: Mapping[str, Lookup],
        kept: Mapping[str, tuple[int, ...]],
    ) -> None:
        self._records, self._kept = records, kept
        self._features = {feature.name.encode(): feature for feature in features}
        self._tables = {
            k: as_entries(t.for_mean(0)) for k, t in tables.items() if k in kept and t.for_mean
        }

    def moments(self, example: int) -> dict[str, Moments]:
        """Empty for a record that is unusual or fails a check. The plain way then says which."""
        ((index, rows, ranges, _),) = self._records.frames(np.array([example]))
        found: dict[str, Moments] = {}
        footer, faults = np.zeros(4, np.uint8), np.zeros(1, np.int64)

        def read(fds: np.ndarray) -> None:
            if fds[0] >= 0:
                frame = int(fds[0]), int(ranges.offsets[0]), int(ranges.sizes[0])
                found.update(self._read(*frame, footer))

        if index.store.is_local and not index.is_grouped and (local := index.store.local(ranges)):
            local[0].with_descriptors(ranges.files, read)
            index.check(rows, ranges._replace(places=4 - ranges.sizes), footer, faults, False)
        return found if len(found) == len(self._features) and not faults[0] else {}

    def _read(self, fd: int, offset: int, size: int, footer: np.ndarray) -> dict[str, Moments]:
        """Leaves the record's CRC in `footer`."""

        def taken(start: int, stop: int) -> np.ndarray:
            some = np.zeros(stop - start, np.uint8)
            frames.fill(fd, some.ctypes.data, min(stop, size) - start, offset + start)
            return some

        def checked(crc: int, start: int, stop: int) -> int:
            for first in range(start, stop, PIECE_BYTES):
                some = taken(first, min(first + PIECE_BYTES, stop))
                crc = frames.crc32c(crc, some.ctypes.data, len(some))
            return crc

        longest, end = max(map(len, self._features)), size - 4
        head = taken(0, kernels.ENTRY_HEAD_BYTES)
        at, stop = kernels.field(head, HEADER_BYTES, end, kernels.FIRST_FIELD)
        if stop != end or frames.declared_length(head, 0) != size - FRAME_BYTES:
            return {}
        found, crc, done = {}, 0, HEADER_BYTES
        while at < end:
            head = taken(at, at + kernels.ENTRY_HEAD_BYTES + longest)
            inside, length = kernels.field(head, 0, end - at, kernels.FIRST_FIELD)
            key, key_end = kernels.field(head, inside, length, kernels.FIRST_FIELD)
            if key < 0:
                return {}
            if feature := self._features.get(head[key:key_end].tobytes()):
                start = kernels.values_start(head, key_end, length, kernels.BYTES_LIST)
                if start < 0 or length - start != feature.nbytes:
                    return {}
                crc = checked(crc, done, at + start)
                crc, found[feature.name] = self._sum(feature, fd, offset + at + start, crc)
                if crc < 0:
                    return {}
                done = at + length
            at += length
        footer[:] = taken(end, size)
        return found if frames.crc_matches(checked(crc, done, end), footer, 0) else {}

    def _sum(self, feature: Feature, fd: int, offset: int, crc: int) -> tuple[int, Moments]:
        channels, count = (
            math.prod(self._kept[feature.name]),
            feature.nbytes // feature.dtype.itemsize,
        )
        fitting = PIECE_BYTES // feature.dtype.itemsize
        width = width_for(fitting // channels, channels)
        piece = np.empty(width * max(fitting // width, 8), feature.dtype)
        table = self._tables.get(feature.name)
        dtype = feature.dtype if table is None else np.dtype(np.float32)
        small = piece if piece.itemsize <= 2 else None
        floats = (
            np.empty(len(piece), dtype) if table is not None else piece if small is None else None
        )
        found = Moments(np.zeros((6, channels)), count // channels, dtype.kind in "iu")
        crc = summarize_stored(fd, offset, count, small, floats, table, crc, width, found.figures)
        return crc, found
