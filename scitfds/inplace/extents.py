"""Reads a column that lies in its files as it does in memory. `Taken` is the plain way."""

import functools
from typing import NamedTuple

import numpy as np

from scitfds.errors import SourceError
from scitfds.inplace.numbering import Numbering
from scitfds.inplace.tables import Tables
from scitfds.loading.sources.base import MOST_CALL_BYTES, Read, Regions
from scitfds.storage.line_readers import CheckedLines, KeptLines, LineReader
from scitfds.storage.schema import Feature
from scitfds.storage.stores import LocalStore, Ranges
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers, address_of
from scitfds.support.lines import Lines
from scitfds.support.ragged import Values
from scitfds.support.regions import gathered, whole


class Extents(NamedTuple):
    """Of one column of all tables, with an entry for each run of rows that lie end to end."""

    store: LocalStore
    dtype: np.dtype
    starts: np.ndarray
    files: np.ndarray
    offsets: np.ndarray
    row_bytes: np.ndarray

    @classmethod
    def of(cls, tables: Tables, feature: Feature) -> "Extents | None":
        """None unless every table has them, in one byte order."""
        paths, runs, dtypes = dict[str, int](), [], set[np.dtype]()
        for handle, first in zip(tables.handles, tables.firsts, strict=False):
            if not handle.table.num_rows:
                continue
            if (own := handle.extents(feature.path)) is None:
                return None
            file = np.full_like(own.starts, paths.setdefault(str(own.path), len(paths)))
            runs.append(np.array([first + own.starts, file, own.offsets, own.row_bytes], np.int64))
            dtypes.add(own.dtype)
        dtype, *others = dtypes
        if others or dtype.newbyteorder("=") != feature.dtype or feature.num_classes:
            return None
        return cls(LocalStore([*paths]), dtype, *np.concatenate(runs, 1))

    def ranges(self, rows: np.ndarray) -> Ranges:
        runs = self.starts.searchsorted(rows, "right") - 1
        sizes = self.row_bytes[runs]
        return Ranges(
            self.files[runs], self.offsets[runs] + (rows - self.starts[runs]) * sizes, sizes, sizes
        )


class Direct:
    """Of one feature. It is a `PartSource`."""

    call_bytes = MOST_CALL_BYTES

    def __init__(
        self,
        tables: Tables,
        numbering: Numbering,
        feature: Feature,
        extents: Extents,
        lengths: np.ndarray,
        room: int = 0,
    ) -> None:
        """It keeps what it has read, if all of the column would fit in `room` bytes."""
        self._tables, self._numbering, self._feature, self._extents = (
            tables,
            numbering,
            feature,
            extents,
        )
        self._shapes = np.broadcast_to(lengths, (len(numbering), lengths.shape[1]))
        self.example_bytes = max(1, int(lengths.prod(1).mean()) * feature.dtype.itemsize)
        self.varying_bytes = 0 if feature.nbytes else self.example_bytes
        store, self._buffers = extents.store, BatchBuffers()
        sizes = np.array([store.identity(file).size for file in range(len(store.paths))])
        lows, highs = sizes.copy(), np.zeros_like(sizes)
        counts = np.diff(extents.starts, append=tables.firsts[-1])
        np.minimum.at(lows, extents.files, extents.offsets)
        np.maximum.at(highs, extents.files, extents.offsets + counts * extents.row_bytes)
        total = int((highs - lows).sum())
        self.nbytes, lines = total if 0 < total <= room else 0, CheckedLines(store, sizes, None)
        self._reader: LineReader = KeptLines(lines, lows, highs) if self.nbytes else lines

    def __len__(self) -> int:
        return len(self._numbering)

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        feature, rows = self._feature, self._numbering.rows(examples)
        ranges, region = self._extents.ranges(rows), (regions or {}).get(feature.name)
        copy = functools.partial(self._copy, rows)
        values: Values
        if region or not feature.nbytes:
            arrays = ranges.offsets, self._shapes[examples], feature.shape, feature.dtype
            box = region or whole(len(rows))
            values = gathered(
                *arrays, box, self._buffers, lambda lines: copy(*_joined(ranges.files, lines))
            )
        else:  # rows that rise in one file are the lines of one box, so near ones share a read
            values = self._buffers.empty((len(rows), *(feature.fixed_shape or ())), feature.dtype)
            is_first = np.diff(ranges.files, prepend=-1) != 0
            is_first[1:] |= ranges.offsets[1:] <= ranges.offsets[:-1]
            firsts, size = np.flatnonzero(is_first), feature.nbytes
            counts, targets = np.diff(firsts, append=len(rows)), address_of(values) + firsts * size
            lines = Lines(ranges.offsets, firsts, counts, np.full_like(firsts, size), targets)
            copy(ranges.files[firsts], lines)
        if not self._extents.dtype.isnative:
            ragged.flat(values).byteswap(inplace=True)
        return {feature.name: values}

    def _copy(self, rows: np.ndarray, files: np.ndarray, lines: Lines) -> None:
        try:
            faults = self._reader.read(files, lines)
        finally:  # a change is also the better account of any failure
            self._tables.check(np.flatnonzero(np.bincount(self._tables.owners(rows))).tolist())
        if faults.any():
            path = self._extents.store.paths[files[faults.argmax()]]
            cause = f"its '{self._feature.name}' is cut short, or cannot be read"
            raise SourceError(path, cause, "Restore the file.")


def _joined(files: np.ndarray, lines: Lines) -> tuple[np.ndarray, Lines]:
    """Boxes of one line share a read with those that they follow in their file."""
    if lines.counts.max(initial=0) > 1 or len(files) < 2:
        return files, lines
    files, lines = files[filled := np.flatnonzero(lines.counts)], lines.some(filled)
    starts, is_first = lines.starts[lines.firsts], np.ones(len(files), bool)
    is_first[1:] = (files[1:] != files[:-1]) | (starts[1:] != (starts + lines.sizes)[:-1])
    firsts = np.flatnonzero(is_first)
    sizes = np.add.reduceat(lines.sizes, firsts)
    return files[firsts], Lines.single(starts[firsts], sizes, lines.targets[firsts])
