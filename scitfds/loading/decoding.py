"""Reads a batch of records and decodes its simple features straight into NumPy arrays."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import deflate
import numpy as np

from scitfds.loading import lookup_kernels
from scitfds.loading.records import Records, RecordSource
from scitfds.storage.tfrecord import example_kernels as kernels
from scitfds.support.buffers import BatchBuffers, Scratch
from scitfds.tf import tfds_private
from scitfds.tf.leaves import Leaf
from scitfds.tf.transforms.base import LARGE_EXAMPLE_BYTES, Lookup

# Records are decoded in groups that fit the shared cache. Smaller ones cost more trips to the GIL.
_GROUP_BYTES = 6 << 20
# A larger batch is spread over threads, since few of them fit in memory at once.
_SPREAD_BYTES = 24 << 20
_KINDS = {"floats": kernels.FLOAT_LIST, "ints": kernels.INT64_LIST}


def is_simple(leaf: Leaf) -> bool:
    return bool(leaf.count) and (leaf.storage != "strings" or not leaf.shape)


@dataclasses.dataclass
class _Misfit(Exception):
    row: int
    cause: str


class BatchReader:
    """Gives one array for each leaf and then, if asked, the serialized records themselves."""

    def __init__(
        self,
        source: RecordSource,
        leaves: Sequence[Leaf],
        *,
        lookups: Mapping[str, Lookup] | None = None,
        with_records: bool = False,
        threads: int = 1,
    ) -> None:
        self._source, self._leaves, self._lookups = source, leaves, lookups or {}
        self._with_records = with_records
        names = [leaf.name.encode() for leaf in leaves]
        self._names = np.frombuffer(bytearray().join(names), np.uint8)
        self._name_ends = np.cumsum([0, *map(len, names)])
        kinds = [_KINDS.get(str(leaf.storage), kernels.BYTES_LIST) for leaf in leaves]
        self._kinds = np.array(kinds, np.int64)
        self.dtypes = [
            self._lookups[leaf.name].dtype if leaf.name in self._lookups else leaf.dtype
            for leaf in leaves
        ] + [np.dtype(object)] * with_records
        self.shapes = [leaf.shape for leaf in leaves] + [()] * with_records
        self.row_bytes = max(1, source.record_bytes, sum(leaf.nbytes for leaf in leaves))
        self._buffers, self._scratch = BatchBuffers(spare=2 + len(leaves)), Scratch()
        self._pool = ThreadPoolExecutor(threads, "scitfds-read") if threads > 1 else None

    def __call__(self, indices: np.ndarray, recycle: bool = False) -> list[np.ndarray]:
        """Pass `recycle` for batches of the usual size, whose buffers are worth keeping."""
        rows = len(indices)
        outputs = [
            np.empty(rows, object)
            if dtype.hasobject
            else self._buffers.empty((rows, *shape), dtype, recycle)
            for shape, dtype in zip(self.shapes, self.dtypes, strict=True)
        ]
        step = max(1, _GROUP_BYTES // self.row_bytes)

        def fill(first: int) -> None:
            cut = slice(first, first + step)
            self._fill(indices[cut], [output[cut] for output in outputs])

        firsts = range(0, rows, step)
        done: Iterator[None] = map(fill, firsts)
        if self._pool is not None and rows * self.row_bytes >= _SPREAD_BYTES:
            with contextlib.suppress(RuntimeError):  # a pool takes no work once Python is exiting
                done = self._pool.map(fill, firsts)
        list(done)
        return outputs

    def _fill(self, indices: np.ndarray, outputs: list[np.ndarray]) -> None:
        with self._scratch.borrow() as scratch:
            records = self._source.read(indices, scratch)
            if self._with_records:
                outputs[-1][:] = records.as_bytes()
            try:
                records, spans = self._locate(records)
                for leaf, some, output in zip(self._leaves, spans, outputs, strict=False):
                    self._decode(leaf, records.buffer, some, output)
            except _Misfit as misfit:
                raise self._source.misfit(int(indices[misfit.row]), misfit.cause) from None

    def _locate(self, records: Records, usual_form: bool = False) -> tuple[Records, np.ndarray]:
        spans = np.empty((len(self._leaves), len(records.starts), 2), np.int64)
        if not self._leaves:
            return records, spans
        wanted = self._names, self._name_ends, self._kinds
        bad = kernels.locate(records.buffer, records.starts, records.lengths, *wanted, spans)
        if bad < 0:
            return records, spans
        if usual_form:
            lacking = ", ".join(
                leaf.name
                for leaf, span in zip(self._leaves, spans, strict=True)
                if span[bad, 0] < 0
            )
            raise _Misfit(bad, f"lacks a feature, or has it in another type or size ({lacking})")
        return self._locate(_rewritten(records), usual_form=True)

    def _decode(self, leaf: Leaf, buffer: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
        rows = out.reshape(len(out), -1)
        lookup = self._lookups.get(leaf.name)
        bad = -1
        if leaf.storage == "strings":
            out[:] = Records(buffer, spans[:, 0], spans[:, 1]).as_bytes()
        elif leaf.storage == "ints":
            wide = np.empty(rows.shape, np.int64)
            bad = kernels.decode_varints(buffer, spans, wide)
            np.copyto(rows, wide, casting="unsafe")
        elif leaf.storage == "floats" and leaf.dtype != np.float32:
            stored = np.empty(rows.shape, np.float32)
            bad = kernels.copy_rows(buffer, spans, stored.view(np.uint8))
            np.copyto(rows, stored, casting="unsafe")
        elif leaf.storage == "zlib" or (lookup and leaf.nbytes >= LARGE_EXAMPLE_BYTES):
            _decode_one_by_one(leaf, buffer, spans, rows, lookup)
        elif lookup:
            stored = np.empty(rows.shape, leaf.dtype)
            bad = kernels.copy_rows(buffer, spans, stored.view(np.uint8))
            _look_up(lookup, stored.reshape(-1), rows.reshape(-1))
        else:
            bad = kernels.copy_rows(buffer, spans, rows.view(np.uint8))
        if bad >= 0:
            raise _wrong_size(bad, leaf)


def _wrong_size(row: int, leaf: Leaf) -> _Misfit:
    return _Misfit(row, f"has a '{leaf.name}' that is not {leaf.dtype} of shape {leaf.shape}")


def _decode_one_by_one(
    leaf: Leaf, buffer: np.ndarray, spans: np.ndarray, rows: np.ndarray, lookup: Lookup | None
) -> None:
    for row, (start, length) in enumerate(spans.tolist()):
        raw = buffer[start : start + length]
        if leaf.storage == "zlib":
            try:
                raw = np.frombuffer(deflate.zlib_decompress(raw, leaf.nbytes), np.uint8)
            except deflate.DeflateError:
                raise _wrong_size(row, leaf) from None
        if len(raw) != leaf.nbytes:
            raise _wrong_size(row, leaf)
        if lookup:
            _look_up(lookup, raw.view(leaf.dtype), rows[row])
        else:
            rows[row].view(np.uint8)[:] = raw


def _look_up(lookup: Lookup, values: np.ndarray, out: np.ndarray) -> None:
    table = lookup.table(lambda: lookup_kernels.total(values) / len(values))
    # As plain bits, since Numba has no half-precision types.
    codes, table, out = (array.view(f"u{array.itemsize}") for array in (values, table, out))
    lookup_kernels.look_up(codes, table, out)


def _rewritten(records: Records) -> Records:
    """The same examples in the usual wire form. Other writers may order or pack otherwise."""
    from google.protobuf.message import DecodeError

    rewritten = []
    for row, record in enumerate(records.as_bytes()):
        try:
            example = tfds_private.example_proto().FromString(record)
        except DecodeError:
            raise _Misfit(row, "is not a tf.train.Example") from None
        example.DiscardUnknownFields()
        rewritten.append(example.SerializeToString())
    return Records.of(rewritten)
