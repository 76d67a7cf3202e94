"""A `BatchSource` of records: reads them and decodes their features straight into the batch."""

import contextlib
import dataclasses
import functools
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import deflate
import numpy as np

from scitfds.loading.kernels import direct, lookup
from scitfds.loading.sources import plain_decoding
from scitfds.storage.records import Records, RecordSource
from scitfds.storage.schema import Feature
from scitfds.storage.stores import Ranges
from scitfds.storage.tfrecord import example_kernels as kernels
from scitfds.storage.tfrecord import examples
from scitfds.support.buffers import BatchBuffers, Scratch, address_of
from scitfds.support.ragged import Values
from scitfds.support.types import Listed
from scitfds.transforms.base import LARGE_EXAMPLE_BYTES, Affine, Lookup
from scitfds.transforms.kernels import affine

# Records are decoded in groups that fit the shared cache. Smaller ones cost more trips to the GIL.
_GROUP_BYTES = 6 << 20
# Those that are read directly take no second place there.
DIRECT_GROUP_BYTES = 16 << 20
_HUGE_PAGE_BYTES = 2 << 20
# A larger batch is spread over threads, where too few of them fit in memory to keep all busy.
_SPREAD_BYTES = 24 << 20
# From here on, an array is worth a read of its own.
DIRECT_BYTES = 24 << 10
_KINDS = {"floats": kernels.FLOAT_LIST, "ints": kernels.INT64_LIST}


def is_one_span(feature: Feature) -> bool:
    """Whether the kernels can find it in a record: packed numbers of one count, or one string."""
    if feature.optional or feature.sequence or feature.encoding in (None, "record"):
        return False
    if feature.encoding in _KINDS:
        return feature.nbytes > 0
    if feature.encoding == "strings":
        return not feature.shape
    return feature.encoding == "image" or feature.shape.count(None) < 2


@dataclasses.dataclass(frozen=True)
class _Column:
    """How one feature gets from a record into the batch."""

    feature: Feature
    table: Lookup | None

    @functools.cached_property
    def dtype(self) -> np.dtype:
        return self.table.dtype if self.table else self.feature.dtype

    @functools.cached_property
    def packed_as(self) -> np.dtype | None:
        """The type that the kernels write, if they can write it."""
        feature = self.feature
        if not (is_one_span(feature) and feature.nbytes) or feature.encoding in ("zlib", "image"):
            return None
        is_changed = self.table and (self.table.for_mean or feature.dtype != self.dtype)
        if is_changed and feature.encoding == "bytes" and feature.nbytes >= LARGE_EXAMPLE_BYTES:
            return None  # it is looked up where it lies
        if feature.encoding == "floats":
            return feature.dtype if feature.dtype == np.float32 else np.dtype(np.float32)
        is_flag = feature.encoding == "ints" and feature.dtype.kind == "b"
        return np.dtype(np.int64) if is_flag else feature.dtype

    @property
    def count(self) -> int:
        """Numbers in one example, or 0 where that is not fixed."""
        return self.feature.nbytes // self.feature.dtype.itemsize

    @functools.cached_property
    def row_bytes(self) -> int:
        return 0 if self.packed_as is None else self.count * self.packed_as.itemsize

    @functools.cached_property
    def entries(self) -> np.ndarray | None:
        """The table, if it is the same for every example."""
        table = self.table
        if table is None or table.for_mean is None or table.needs_mean:
            return None
        return lookup.as_entries(table.for_mean(0))

    @functools.cached_property
    def affine(self) -> Affine | None:
        return self.table.affine if self.table else None

    @functools.cached_property
    def sink(self) -> tuple[int, ...]:
        """A `direct.SINK` but for its address."""
        feature, terms, nowhere = self.feature, (0, 0, 0), (0, 0, 1, 1, 0, 0, 0)
        if self.affine:
            if self.affine.terms.dtype != np.float32:
                return nowhere
            terms = self.affine.terms.ctypes.data, self.affine.terms.shape[1], self.affine.run
        is_whole = self.packed_as is self.dtype or not self.affine
        if feature.encoding in ("bytes", "floats") and self.row_bytes >= DIRECT_BYTES and is_whole:
            return self.row_bytes, 0, 1, 1, *terms
        if feature.encoding == "bytes" and self.packed_as is None and self.entries is not None:
            table = self.entries.ctypes.data
            return feature.nbytes, table, feature.dtype.itemsize, self.dtype.itemsize, *terms
        return nowhere

    def put(self, values: np.ndarray, out: np.ndarray) -> None:
        """Writes stored values as the batch holds them. A varying table takes one example."""
        if self.table is None:
            np.copyto(out, values, casting="unsafe")
        elif self.table.for_mean is None:
            self.scale(np.ascontiguousarray(values).reshape(-1), out)
        else:
            entries = self.entries
            if entries is None:
                mean = lookup.total(values.reshape(-1)) / values.size
                entries = lookup.as_entries(self.table.for_mean(mean))
            lookup.look_up(values, entries, out)
            self.scale(None, out)

    def scale(self, values: np.ndarray | None, out: np.ndarray) -> None:
        """None for values that are in `out` already."""
        if self.affine:
            affine.scale(values, out.reshape(-1), 0, *self.affine)


def packed_names(features: Sequence[Feature]) -> tuple[np.ndarray, np.ndarray]:
    """As the kernels take them: end to end, and where each ends."""
    names = [feature.name.encode() for feature in features]
    return np.frombuffer(bytearray().join(names), np.uint8), np.cumsum([0, *map(len, names)])


class Decoder:
    def __init__(
        self,
        records: RecordSource,
        features: Sequence[Feature],
        lookups: Mapping[str, Lookup] | None = None,
    ) -> None:
        self._records = records
        self.threads = 1  # that one large batch may take
        self._columns = [_Column(f, (lookups or {}).get(f.name)) for f in features]
        self._found = [n for n, feature in enumerate(features) if is_one_span(feature)]
        self._parsed = [n for n in range(len(features)) if not is_one_span(features[n])]
        found = [self._columns[n] for n in self._found]
        self._keys = (
            *packed_names([column.feature for column in found]),
            np.array([_KINDS.get(str(c.feature.encoding), kernels.BYTES_LIST) for c in found], int),
        )
        self._row_bytes = np.array([column.row_bytes for column in found], np.int64)
        self._int_bytes = np.array([_int_bytes(column) for column in found], np.int64)
        self._sinks = np.array([(0, *column.sink) for column in found], direct.SINK)
        # A record that was read directly has holes, so nothing else may need it whole.
        self.is_direct = bool(self._sinks["stored"].any()) and not self._parsed
        self.is_direct &= records.reads_directly
        self.decoded_bytes = sum(column.count * column.dtype.itemsize for column in self._columns)
        self.example_bytes = max(1, records.record_bytes, self.decoded_bytes)
        self._group = _GROUP_BYTES // self.example_bytes
        if self.is_direct:  # a hole takes no memory, but for the pages at its ends
            touched = records.record_bytes - int(self._sinks["stored"].sum()) + _HUGE_PAGE_BYTES
            self._group = DIRECT_GROUP_BYTES // max(1, min(records.record_bytes, touched))
        self._buffers, self._scratch = BatchBuffers(spare=2 + len(features)), Scratch()

    def __len__(self) -> int:
        return len(self._records)

    def read(self, examples: np.ndarray) -> list[Values]:
        rows = len(examples)
        # A feature of varying shape is an array of objects until it is whole.
        batch = [
            self._buffers.empty((rows, *shape), column.dtype)
            if (shape := column.feature.fixed_shape) is not None
            else np.empty(rows, object)
            for column in self._columns
        ]
        threads = self.threads if rows * self.example_bytes >= _SPREAD_BYTES else 1
        step = max(1, min(self._group, -(-rows // threads)))
        if rows > step:
            cuts = [slice(first, first + step) for first in range(0, rows, step)]
            self._spread(examples, batch, cuts, threads)
        elif rows:
            self._fill(examples, batch)
        return [
            plain_decoding.joined(column.feature, values.tolist())
            if column.feature.fixed_shape is None
            else values
            for column, values in zip(self._columns, batch, strict=True)
        ]

    def _spread(
        self, examples: np.ndarray, batch: list[np.ndarray], cuts: list[slice], threads: int
    ) -> None:
        def fill(cut: slice) -> None:
            self._fill(examples[cut], [values[cut] for values in batch])

        done = map(fill, cuts)
        with ThreadPoolExecutor(threads, "scitfds-read") as pool:
            if threads > 1:
                with contextlib.suppress(RuntimeError):  # a pool takes no work while Python exits
                    done = pool.map(fill, cuts)  # type: ignore[assignment]
            list(done)

    def _fill(self, indices: np.ndarray, batch: list[np.ndarray]) -> None:
        rows = len(indices)
        found = [(self._columns[n], batch[n]) for n in self._found]
        targets = [
            out
            if c.packed_as is None or c.packed_as is c.dtype
            else np.empty(out.shape, c.packed_as)
            for c, out in found
        ]
        addresses = np.array([0 if t.dtype.hasobject else address_of(t) for t in targets], np.int64)
        spans = np.empty((len(found), rows, 2), np.int64)
        poured, unusual = np.zeros((len(found), rows), bool), np.zeros(rows, bool)
        with self._scratch.borrow() as scratch:
            reader = functools.partial(self._pour, addresses, poured) if self.is_direct else None
            records = self._records.read(indices, scratch, reader)
            buffer = records.buffer
            if found:
                kernels.locate(buffer, records.starts, records.lengths, *self._keys, spans, unusual)
                sizes = self._row_bytes, self._int_bytes
                kernels.extract(buffer, spans, addresses, *sizes, poured, unusual)
            for number, (column, out) in enumerate(found):
                if targets[number] is not out:
                    with np.errstate(all="ignore"):  # an unusual record's row is not set yet
                        column.put(targets[number], out)
                elif column.affine and column.packed_as is not None:
                    left = (
                        np.flatnonzero(~poured[number]).tolist()
                        if poured[number].any()
                        else [slice(None)]
                    )
                    for some in left:
                        column.scale(None, out[some, ...])
                elif column.feature.encoding == "strings":
                    starts, lengths = np.where(unusual, 0, spans[number].T)
                    out[:] = Records(buffer, starts, lengths).as_bytes()
                elif column.packed_as is None:
                    for row in np.flatnonzero(~(unusual | poured[number])).tolist():
                        start, length = spans[number, row]
                        unusual[row] = not _unpack(column, buffer[start : start + length], out, row)
            if self._parsed:
                self._fill_plainly(indices, range(rows), records, self._parsed, batch)
        if unusual.any():
            again = np.flatnonzero(unusual)
            whole = self._records.read(indices[again])
            self._fill_plainly(indices, again.tolist(), whole, self._found, batch)

    def _pour(
        self,
        addresses: np.ndarray,
        poured: np.ndarray,
        fds: np.ndarray,
        ranges: Ranges,
        buffer: np.ndarray,
        faults: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        sinks = self._sinks.copy()
        sinks["address"] = addresses
        with self._scratch.borrow() as scratch:
            piece = scratch(direct.PIECE_BYTES)
            frames = fds, *ranges[1:], buffer, faults, rows
            direct.read_frames(*frames, *self._keys, sinks, poured, piece)
        if faults.any():  # they may be read again in another way
            poured[:, rows[faults != 0]] = False

    def _fill_plainly(
        self,
        indices: np.ndarray,
        rows: Sequence[int],
        records: Records,
        numbers: Sequence[int],
        batch: list[np.ndarray],
    ) -> None:
        """Slow, but it takes any feature in any wire form, and says what is wrong."""
        for row, record in zip(rows, records.as_bytes(), strict=True):
            lists = None
            for number in numbers:
                column, out = self._columns[number], batch[number]
                if column.feature.encoding == "record":
                    out[row] = record
                    continue
                try:
                    lists = lists or examples.parse(record)
                    value = plain_decoding.decode(column.feature, lists)
                except ValueError as error:
                    raise self._records.refusal(int(indices[row]), str(error)) from error
                _set(
                    column,
                    out,
                    row,
                    plain_decoding.default_of(column.feature) if value is None else value,
                )


def _int_bytes(column: _Column) -> int:
    packed_as = column.packed_as
    return packed_as.itemsize if packed_as is not None and column.feature.encoding == "ints" else 0


def _set(column: _Column, out: np.ndarray, row: int, value: Listed) -> None:
    if column.feature.fixed_shape is None:
        out[row] = value
    else:
        column.put(np.asarray(value), out[row, ...])


def _unpack(column: _Column, raw: np.ndarray, out: np.ndarray, row: int) -> bool:
    """Decodes one byte string into its row. False if it does not fit."""
    feature = column.feature
    try:
        if feature.nbytes and feature.encoding != "image":
            if feature.encoding == "zlib":
                raw = np.frombuffer(deflate.zlib_decompress(raw, feature.nbytes), np.uint8)
            column.put(raw.view(feature.dtype).reshape(out.shape[1:]), out[row, ...])
        else:
            _set(column, out, row, plain_decoding.unpack(feature, raw.tobytes(), feature.shape))
    except (ValueError, zlib.error, deflate.DeflateError):
        return False
    return True
