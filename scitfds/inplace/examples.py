"""Some rows of tables, as the loader's `Examples`."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from scitfds.formats.tables import Reach
from scitfds.inplace.extents import Direct, Extents
from scitfds.inplace.numbering import Numbering
from scitfds.inplace.tables import Tables
from scitfds.inplace.taking import Taken
from scitfds.loading.budget import ONE_THREAD, Budget
from scitfds.loading.options import DEFAULT_MEMORY_BUDGET
from scitfds.loading.sources.base import (
    CALL_BYTES,
    MOST_CALL_BYTES,
    BatchSource,
    PartSource,
    Read,
    Regions,
)
from scitfds.loading.sources.memory import kept_in_memory
from scitfds.loading.sources.wrappers import Joined
from scitfds.loading.splits.examples import Chunks, Examples
from scitfds.loading.splits.shards import SCANNED_STATIC_BYTES
from scitfds.loading.supply import Access, for_access
from scitfds.planning.read.tables import largest_example, least_bytes
from scitfds.storage.schema import Feature
from scitfds.storage.stores import LocalStore, Ranges
from scitfds.support.distinct import distinct
from scitfds.transforms.base import Lookup

# A smaller example is read whole: as it lies, and if it must be decoded.
_LEAST_PARTED_BYTES, _LEAST_DECODED_IN_PARTS = 16 << 10, 1 << 20
_SAMPLED_PLACES, _SAMPLED_ROWS = 12, 1024


class TableExamples(Examples):
    are_records = False

    def __init__(
        self,
        tables: Tables,
        numbering: Numbering,
        features: Sequence[Feature],
        static: Callable[[Feature], Tables],
        convert_command: str,
    ) -> None:
        """`static` gives the one row of such a feature."""
        self._tables, self._numbering, self._static = tables, numbering, static
        self._convert_command = convert_command
        self.stored_bytes = max(1, sum(feature.nbytes for feature in features))
        self._extents = functools.cache(functools.partial(Extents.of, tables))
        self._measured = functools.cache(self._from_headers)
        self._estimated = functools.cache(self._estimate)
        self._in_use: dict[Feature, Extents] = {}

    def __len__(self) -> int:
        return len(self._numbering)

    def source(
        self,
        features: Sequence[Feature],
        lookups: Mapping[str, Lookup] | None = None,
        budget: Budget = ONE_THREAD,
    ) -> BatchSource:
        direct = {one: source for one in features if (source := self._direct(one))}
        sources: list[BatchSource] = [*direct.values()]
        if others := [feature for feature in features if feature not in direct]:
            sources.append(self._taken(others))
        return sources[0] if len(sources) == 1 else Joined(sources)

    def _direct(self, feature: Feature, room: int = 0) -> Direct | None:
        if feature.dtype.kind not in "iufc" or (extents := self._extents(feature)) is None:
            return None
        self._in_use[feature] = extents
        return Direct(self._tables, self._numbering, feature, extents, self.lengths(feature), room)

    def _taken(self, features: Sequence[Feature]) -> Taken:
        return Taken(self._tables, self._numbering.rows, len(self), features, self.bytes_of)

    def scanner(self, features: Sequence[Feature]) -> BatchSource:
        own, access = (
            [f for f in features if not f.is_static],
            Access(is_repeated=False, is_rising=True),
        )
        sources = [for_access(self, own, DEFAULT_MEMORY_BUDGET, access)] if own else []
        static = self.in_parts([one for one in features if one.is_static], SCANNED_STATIC_BYTES)
        return (
            Joined([*sources, *static], sum(map(self.bytes_of, features))) if static else sources[0]
        )

    def bytes_of(self, feature: Feature) -> int:
        return feature.nbytes or self._estimated(feature)

    def _estimate(self, feature: Feature) -> int:
        """From the headers, where they tell of large examples. Otherwise from a few rows."""
        told = (largest_example(h.table) > least_bytes(h.fields) for h in self._tables.handles)
        if not feature.dtype.hasobject and any(told):
            return max(1, int(self.lengths(feature).prod(1).mean()) * feature.dtype.itemsize)
        source = Taken(self._tables, self._numbering.rows, len(self), [feature], lambda _: 1)
        nbytes, count = source.read(np.arange(1))[feature.name].nbytes, 1
        # Each table takes a read of its own, and may be a file of one example.
        most = min(_SAMPLED_ROWS // _SAMPLED_PLACES, len(self) // len(self._tables.handles))
        # At uneven steps, which no pattern in the sources follows.
        places = (np.arange(1, _SAMPLED_PLACES) * 0.618034 % 1 * len(self)).astype(int)
        while len(places):
            # As many at once as may be, since a read may have to decode all rows before its own.
            room = max(1, min(_SAMPLED_ROWS, CALL_BYTES * count // nbytes))
            rows = max(1, min(most, room))
            now, places = np.split(places, [room // rows])
            some = distinct(np.minimum(now[:, None] + np.arange(rows), len(self) - 1))
            nbytes, count = nbytes + source.read(some)[feature.name].nbytes, count + len(some)
        return max(1, nbytes // count)

    def _varying_lengths(self, feature: Feature) -> np.ndarray:
        return self._measured(feature)

    def _from_headers(self, feature: Feature) -> np.ndarray:
        every = np.concatenate([handle.shapes(feature.path) for handle in self._tables.handles])
        return every[self._numbering.rows(np.arange(len(self)))]

    def reads_parts(self, feature: Feature) -> bool:
        if feature.is_static:
            return True
        if feature.dtype.hasobject or self.bytes_of(feature) < _LEAST_PARTED_BYTES:
            return False
        is_large = self.bytes_of(feature) >= _LEAST_DECODED_IN_PARTS
        return self._extents(feature) is not None or (is_large and not self.chunks(feature))

    def in_parts(self, features: Sequence[Feature], room: int) -> list[PartSource]:
        found: list[PartSource] = []
        for feature in sorted(features, key=lambda one: (not one.is_static, self.bytes_of(one))):
            held: PartSource | None
            if feature.is_static:
                source = Taken(self._static(feature), np.asarray, 1, [feature], self.bytes_of)
                held = kept_in_memory(source, room, in_runs=True)
            else:
                source = self._taken([feature])
                held = self._direct(feature, room) or kept_in_memory(source, room, in_runs=True)
            found.append(_InParts(held or source, len(self), held.nbytes if held else 0))
            room -= found[-1].nbytes
        return found

    def chunks(self, feature: Feature) -> Chunks | None:
        reach, starts = self._tables.chunking(feature.path)
        if reach is Reach.ROW:
            return None
        edges = np.append(self._numbering.crossings(starts), len(self))
        return Chunks(edges, self._convert_command, reach is Reach.NONE)

    def _largest(self, examples: np.ndarray) -> list[tuple[LocalStore, Ranges]]:
        rows, some = self._numbering.rows(examples), sorted(self._in_use, key=self.bytes_of)[-1:]
        return [(self._in_use[one].store, self._in_use[one].ranges(rows)) for one in some]

    def is_ready(self, examples: np.ndarray) -> bool:
        return all(store.is_ready(ranges) for store, ranges in self._largest(examples))

    def expect(self, examples: np.ndarray) -> None:
        for store, ranges in self._largest(examples):
            store.expect(ranges)

    def check_unchanged(self) -> None:
        self._tables.check(range(len(self._tables.handles)))


class _InParts:
    """A `PartSource`. If its source has one example, that stands for all."""

    example_bytes, varying_bytes, call_bytes = 1, 0, MOST_CALL_BYTES

    def __init__(self, source: BatchSource, size: int, nbytes: int) -> None:
        self._source, self._size, self.nbytes = source, size, nbytes

    def __len__(self) -> int:
        return self._size

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        return self._source.read(examples % len(self._source), regions)
