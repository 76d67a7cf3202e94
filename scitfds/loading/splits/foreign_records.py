"""Random access to files that come with no index."""

import os
import zlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from scitfds.errors import DatasetError, SourceError
from scitfds.formats.tfrecord import files as record_files
from scitfds.formats.tfrecord.keys import KeyCensus, map_files
from scitfds.loading.splits.foreign_inflate import inflate_frame, is_one_frame
from scitfds.storage.indexing import DirectReader, RecordIndex
from scitfds.storage.records import LendBuffer, Records, Selection, Stretch, fresh
from scitfds.storage.tfrecord.example_kernels import FIRST_FIELD, field
from scitfds.storage.tfrecord.framing import (
    FRAME_BYTES,
    HEADER_BYTES,
    MAX_RECORD_BYTES,
    declared_length,
)
from scitfds.support.jit import kernel

# Enough for the header of the stream, its first Huffman tables and the header of the record.
_HEAD_BYTES = 4 << 10


class Files(Protocol):
    """All records of some files, one after the other. It reads as a `RecordSource` does."""

    counts: Sequence[int]
    record_bytes: int

    @property
    def reads_directly(self) -> bool: ...

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records: ...

    def whereabouts(self, index: int) -> tuple[str, int]:
        """A record's file, and its number there."""


def open_source(paths: Sequence[str], found: KeyCensus, room: int) -> Files | None:
    """None if there is no way but to stream: long compressed files that overflow `room` bytes."""
    if found.stands_for_all:
        return OneRecordFiles(paths, found.record_bytes)
    if not found.is_compressed and not any(map_files(record_files.compression_of, paths)):
        return PlainFiles(paths)
    return HeldFiles.within(paths, room)


def count_records(paths: Sequence[str]) -> list[tuple[str, int]]:
    """Each file's compression and number of records. Its first must be an Example."""

    def count(path: str) -> tuple[str, int]:
        record_files.parse(path, 0, next(record_files.read_records(path), b""))
        return record_files.compression_of(path), sum(1 for _ in record_files.frame_sizes(path))

    return map_files(count, paths)


def _as_source_error(error: DatasetError) -> SourceError:
    """Files that others wrote cannot be built again."""
    path, cause, _ = error.args
    return SourceError(path, cause, record_files.RESTORE)


class PlainFiles(Selection):
    def __init__(self, paths: Sequence[str]) -> None:
        try:
            index = RecordIndex.scanned(paths)
        except DatasetError as error:
            next(record_files.frame_sizes(error.args[0]), None)  # which tells if it is no TFRecord
            raise _as_source_error(error) from error
        self.counts: Sequence[int] = np.diff(index.firsts).tolist()
        super().__init__([Stretch(index, 0, len(index))])

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records:
        try:
            return super().read(indices, scratch, direct)
        except DatasetError as error:
            raise _as_source_error(error) from error


class OneRecordFiles:
    """Opens a file only when its turn comes, and refuses it then if it has not one record."""

    reads_directly = False

    def __init__(self, paths: Sequence[str], record_bytes: int) -> None:
        self._paths, self.record_bytes = paths, record_bytes
        self.counts: Sequence[int] = [1] * len(paths)

    def whereabouts(self, index: int) -> tuple[str, int]:
        return self._paths[index], 0

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records:
        paths = [self._paths[index] for index in indices.tolist()]
        if len(paths) == 1:  # as large records always come
            return _only_record(paths[0], scratch)
        return Records.of([_only_record(path, scratch).as_bytes()[0] for path in paths])


def _only_record(path: str, scratch: LendBuffer) -> Records:
    with record_files.opened(path) as file:
        head, stored = file.read(_HEAD_BYTES), os.fstat(file.fileno()).st_size
        compression = record_files.wrapper_of(head)
        if compression:
            head = zlib.decompressobj(record_files.EITHER_WRAPPER).decompress(head, HEADER_BYTES)
        length = declared_length(head)
        # Deflate grows data by well under this, so a longer file has more than the record.
        if length is not None and length <= MAX_RECORD_BYTES and stored <= 2 * length + _HEAD_BYTES:
            size = length + FRAME_BYTES
            buffer = scratch(stored + size if compression else stored)
            data = buffer[: os.preadv(file.fileno(), [buffer[:stored].data], 0)]
            frame = buffer[stored : stored + size] if compression else data
            if inflate_frame(data, compression, frame) if compression else is_one_frame(frame):
                return Records(frame, np.array([HEADER_BYTES]), np.array([length]))
    return Records.of([record_files.only_record(path)])


class HeldFiles:
    """Compressed files, inflated once and kept in memory."""

    reads_directly = False

    def __init__(self, paths: Sequence[str], counts: Sequence[int], held: Records) -> None:
        self._paths, self.counts, self._held = paths, counts, held
        self._firsts = np.cumsum([0, *counts])
        self.record_bytes = len(held.buffer) // max(1, len(held.starts))

    @classmethod
    def within(cls, paths: Sequence[str], room: int) -> "HeldFiles | None":
        if sum(os.path.getsize(path) for path in paths if os.path.exists(path)) > room:
            return None
        lengths: list[int] = []
        content, counts = bytearray(), []
        for path in paths:
            before = len(lengths)
            for record in record_files.read_records(path):
                content += record
                lengths.append(len(record))
                if len(content) + FRAME_BYTES * len(lengths) > room:
                    return None
            counts.append(len(lengths) - before)
        sizes = np.array(lengths, np.int64)
        held = Records(np.frombuffer(content, np.uint8), sizes.cumsum() - sizes, sizes)
        return cls(paths, counts, held)

    def whereabouts(self, index: int) -> tuple[str, int]:
        file = int(self._firsts.searchsorted(index, "right")) - 1
        return self._paths[file], index - int(self._firsts[file])

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records:
        return Records(self._held.buffer, self._held.starts[indices], self._held.lengths[indices])


class Spans:
    """The records of a split within some files. Refuses any that holds more than features."""

    def __init__(self, files: Files, spans: Sequence[tuple[int, int]]) -> None:
        self._files, self._spans, self.record_bytes = files, spans, files.record_bytes
        self.reads_directly = files.reads_directly
        self._starts = np.array([start for start, _ in spans])
        self.firsts = np.cumsum([0, *(stop - start for start, stop in spans)])

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def _rows(self, indices: np.ndarray) -> np.ndarray:
        spans = self.firsts.searchsorted(indices, "right") - 1
        return indices - self.firsts[spans] + self._starts[spans]

    def whereabouts(self, index: int) -> tuple[str, int]:
        return self._files.whereabouts(int(self._rows(np.array([index]))[0]))

    def refusal(self, index: int, cause: str) -> SourceError:
        remedy = "Pass scan_all=True to infer the features from every record, or correct the spec."
        return record_files.bad_record(*self.whereabouts(index), cause, remedy)

    def file_starts(self) -> list[int]:
        """Where a record does not follow the one before it in a file."""
        firsts, found = np.cumsum(self._files.counts), self.firsts[:-1].tolist()
        for (start, stop), first in zip(self._spans, self.firsts, strict=False):
            found += (firsts[(start < firsts) & (firsts < stop)] - start + first).tolist()
        return found

    def read(
        self, indices: np.ndarray, scratch: LendBuffer = fresh, direct: DirectReader | None = None
    ) -> Records:
        records = self._files.read(self._rows(indices), scratch, direct)
        for row in _not_one_field(records.buffer, records.starts, records.lengths).tolist():
            # Anew, since a direct read leaves holes.
            (record,) = self._files.read(self._rows(indices[row : row + 1])).as_bytes()
            record_files.parse(*self.whereabouts(int(indices[row])), record)
        return records


@kernel
def _not_one_field(buffer: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The records that are anything but one `features` field from end to end."""
    unusual = np.ones(len(starts), np.bool_)
    for row in range(len(starts)):
        end = starts[row] + lengths[row]
        unusual[row] = field(buffer, starts[row], end, FIRST_FIELD)[1] != end
    return np.flatnonzero(unusual)
