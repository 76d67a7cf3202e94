"""A `BatchSource` of records: reads them and decodes their features straight into the batch."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from scitfds.loading.budget import ONE_THREAD, Budget
from scitfds.loading.kernels import direct
from scitfds.loading.sources import boxes, plain_decoding
from scitfds.loading.sources.base import CALL_BYTES, Read, Regions
from scitfds.loading.sources.cutting import read_and_cut
from scitfds.loading.sources.placement import Placement, is_one_span
from scitfds.loading.sources.text import as_text
from scitfds.storage.records import Records, RecordSource
from scitfds.storage.schema import Feature
from scitfds.storage.stores import Ranges
from scitfds.storage.tfrecord import example_kernels as kernels
from scitfds.storage.tfrecord import examples
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers, Scratch, address_of, addresses_of
from scitfds.support.ragged import Ragged, Values
from scitfds.transforms.base import Lookup

# Records are decoded in groups that fit the shared cache. Smaller ones cost more trips to the GIL.
_GROUP_BYTES = 6 << 20
# Those that are read directly take no second place there.
_DIRECT_GROUP_BYTES = 16 << 20
_HUGE_PAGE_BYTES = 2 << 20
# A larger batch may be spread over threads.
_SPREAD_BYTES = 24 << 20
_KINDS = {"floats": kernels.FLOAT_LIST, "ints": kernels.INT64_LIST}


def packed_names(features: Sequence[Feature]) -> tuple[np.ndarray, np.ndarray]:
    """As the kernels take them: end to end, and where each ends."""
    names = [feature.name.encode() for feature in features]
    return np.frombuffer(bytearray().join(names), np.uint8), np.cumsum([0, *map(len, names)])


def keys_of(features: Sequence[Feature]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their `packed_names`, and the kind of list that each is in."""
    kinds = [_KINDS.get(str(feature.encoding), kernels.BYTES_LIST) for feature in features]
    return *packed_names(features), np.array(kinds, int)


class Decoder:
    def __init__(
        self,
        records: RecordSource,
        features: Sequence[Feature],
        lookups: Mapping[str, Lookup] | None = None,
        budget: Budget = ONE_THREAD,
    ) -> None:
        self._records, self._budget = records, budget
        self._parts = {feature: boxes.parts_of(feature) for feature in features}
        features = [part for parts in self._parts.values() for part in parts]
        self._placements = every = [Placement(f, (lookups or {}).get(f.name)) for f in features]
        self._found = [n for n, feature in enumerate(features) if is_one_span(feature)]
        self._parsed = [n for n in range(len(features)) if not is_one_span(features[n])]
        self._varying = [n for n in self._found if every[n].is_varying_span]
        found = [every[n] for n in self._found]
        self._keys = keys_of([one.feature for one in found])
        self._row_bytes = np.array([one.row_bytes for one in found], np.int64)
        self._int_bytes = np.array([one.int_bytes for one in found], np.int64)
        terms = [(n, *one.varying_terms) for n, one in enumerate(found) if one.is_varying_span]
        self._varying_terms = np.array(terms, np.int64)
        self._sinks = np.array([(0, *one.sink) for one in found], direct.SINK)
        # A record that was read directly has holes, so nothing else may need it whole.
        self.is_direct = bool(self._sinks["stored"].any()) and not self._parsed
        self.is_direct &= records.reads_directly
        self.call_bytes = _DIRECT_GROUP_BYTES if self.is_direct else CALL_BYTES
        decoded_bytes = sum(one.count * one.dtype.itemsize for one in every)
        self.example_bytes = max(1, records.record_bytes, decoded_bytes)
        others = records.record_bytes - sum(one.least_stored_bytes for one in every)
        self.varying_bytes = max(1, others) * max((one.most_growth for one in every), default=0)
        self._group = _GROUP_BYTES // self.example_bytes
        if self.is_direct:  # a hole takes no memory, but for the pages at its ends
            touched = records.record_bytes - int(self._sinks["stored"].sum()) + _HUGE_PAGE_BYTES
            self._group = _DIRECT_GROUP_BYTES // max(1, min(records.record_bytes, touched))
        self._buffers, self._scratch = BatchBuffers(spare=2 + len(features)), Scratch()

    def __len__(self) -> int:
        return len(self._records)

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        if regions:
            return read_and_cut(self, examples, regions, self._buffers)
        rows = len(examples)
        # Where the plain way decodes a feature of varying shape, that is objects until it is whole.
        batch = [
            self._buffers.empty((rows, *shape), one.dtype)
            if (shape := one.feature.fixed_shape) is not None
            else np.empty(rows, object)
            for one in self._placements
        ]
        size = rows * self.example_bytes
        threads = self._budget.threads_for(size) if size >= _SPREAD_BYTES else 1
        step = max(1, min(self._group, -(-rows // threads)))
        if rows > step:
            cuts = [slice(first, first + step) for first in range(0, rows, step)]
            pieces = self._spread(examples, batch, cuts, threads)
        else:
            pieces = [self._fill(examples, batch) if rows else self._joined(batch)]
        varying = dict(zip(self._varying, zip(*pieces, strict=True), strict=True))
        read = {
            one.feature.name: ragged.concatenated(varying[n])
            if n in varying
            else _whole(one.feature, batch[n])
            for n, one in enumerate(self._placements)
        }
        if len(read) > len(self._parts):
            read = {
                feature.name: self._of_parts(feature, read, examples) for feature in self._parts
            }
        return read

    def _of_parts(self, feature: Feature, read: Read, examples: np.ndarray) -> Values:
        def refusal(row: int, cause: str) -> Exception:
            return self._records.refusal(int(examples[row]), cause)

        first, *others = (read[part.name] for part in self._parts[feature])
        return boxes.joined(feature, first, others[0], refusal) if others else first

    def _spread(
        self, examples: np.ndarray, batch: list[np.ndarray], cuts: list[slice], threads: int
    ) -> list[Sequence[Values]]:
        def fill(cut: slice) -> Sequence[Values]:
            return self._fill(examples[cut], [values[cut] for values in batch])

        done = map(fill, cuts)
        with ThreadPoolExecutor(threads, "scitfds-read") as pool:
            if threads > 1:
                with contextlib.suppress(RuntimeError):  # a pool takes no work while Python exits
                    done = pool.map(fill, cuts)  # type: ignore[assignment]
            return list(done)

    def _fill(self, indices: np.ndarray, batch: list[np.ndarray]) -> Sequence[Values]:
        """Returns the features that are `_varying`."""
        rows = len(indices)
        found = [(self._placements[n], batch[n]) for n in self._found]
        targets = [
            out
            if one.packed_as is None or one.packed_as is one.dtype
            else np.empty(out.shape, one.packed_as)
            for one, out in found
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
            for number, (one, out) in enumerate(found):
                if targets[number] is not out:
                    with np.errstate(all="ignore"):  # an unusual record's row is not set yet
                        one.put(targets[number], out)
                elif one.affine and one.packed_as is not None:
                    left = (
                        np.flatnonzero(~poured[number]).tolist()
                        if poured[number].any()
                        else [slice(None)]
                    )
                    for some in left:
                        one.scale(None, out[some, ...])
                elif one.packed_as is None and not one.is_varying_span:
                    for row in np.flatnonzero(~(unusual | poured[number])).tolist():
                        start, length = spans[number, row]
                        unusual[row] = not one.unpack(buffer[start : start + length], out, row)
            varying = self._extract_varying(buffer, spans, unusual) if self._varying else []
            if self._parsed:
                self._fill_plainly(indices, range(rows), records, self._parsed, batch)
        if np.count_nonzero(unusual):
            again = np.flatnonzero(unusual)
            whole = self._records.read(indices[again])
            self._fill_plainly(indices, again.tolist(), whole, self._found, batch)
            return self._joined(batch)
        return varying

    def _extract_varying(
        self, buffer: np.ndarray, spans: np.ndarray, unusual: np.ndarray
    ) -> list[Ragged]:
        """They lie end to end, so one unusual record makes all of them `unusual`."""
        placements, terms = [self._placements[n] for n in self._varying], self._varying_terms
        offsets = np.empty((len(terms), len(unusual) + 1), np.int64)
        if not np.count_nonzero(unusual) and kernels.measure(buffer, spans, terms, offsets):
            counts = zip(placements, offsets[:, -1].tolist(), strict=True)
            items = [one.items(count, self._buffers) for one, count in counts]
            if kernels.extract_varying(buffer, spans, terms, offsets, addresses_of(items)):
                return list(map(Placement.as_ragged, placements, items, offsets))
        unusual[:] = True
        return []

    def _joined(self, batch: list[np.ndarray]) -> list[Values]:
        return [_whole(self._placements[n].feature, batch[n]) for n in self._varying]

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
                one, out = self._placements[number], batch[number]
                if one.feature.encoding == "record":
                    out[row] = record
                    continue
                try:
                    lists = lists or examples.parse(record)
                    value = plain_decoding.decode(one.feature, lists)
                except ValueError as error:
                    raise self._records.refusal(int(indices[row]), str(error)) from error
                one.set(
                    out, row, plain_decoding.default_of(one.feature) if value is None else value
                )


def _whole(feature: Feature, filled: np.ndarray) -> Values:
    is_fixed = feature.fixed_shape is not None
    values = filled if is_fixed else plain_decoding.joined(feature, filled.tolist())
    return as_text(values) if feature.encoding == "strings" else values
