"""The examples of several datasets that are not all stored."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.loading.budget import ONE_THREAD, Budget
from scitfds.loading.sources.base import BatchSource, PartSource, Read, Regions
from scitfds.loading.sources.cutting import assembled, by_owner, regions_of
from scitfds.loading.sources.wrappers import Joined
from scitfds.loading.splits.examples import Chunks, Examples
from scitfds.storage.schema import Feature
from scitfds.support.ragged import offsets_of
from scitfds.transforms.base import Lookup


class EndToEnd(Examples):
    are_records = False

    def __init__(self, members: Sequence[Examples]) -> None:
        self._members, self._firsts = members, offsets_of([*map(len, members)])
        self.stored_bytes = max(one.stored_bytes for one in members)
        self.held_bytes = sum(one.held_bytes for one in members)
        self.costs_requests = any(one.costs_requests for one in members)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def source(
        self,
        features: Sequence[Feature],
        lookups: Mapping[str, Lookup] | None = None,
        budget: Budget = ONE_THREAD,
    ) -> BatchSource:
        return _Routed([one.source(features, None, budget) for one in self._members], self._firsts)

    def scanner(self, features: Sequence[Feature]) -> BatchSource:
        return _Routed([one.scanner(features) for one in self._members], self._firsts)

    def _varying_lengths(self, feature: Feature) -> np.ndarray:
        return np.concatenate([one.lengths(feature) for one in self._members])

    def reads_parts(self, feature: Feature) -> bool:
        return all(one.reads_parts(feature) for one in self._members)

    def in_parts(self, features: Sequence[Feature], room: int) -> list[PartSource]:
        if not features:
            return []
        each = [one.in_parts(features, room // len(self._members)) for one in self._members]
        nbytes = sum(source.nbytes for some in each for source in some)
        return [_Routed([Joined(some, 1) for some in each], self._firsts, nbytes)]

    def chunks(self, feature: Feature) -> Chunks | None:
        """A member that has none is cut into runs like those of the others."""
        each = [one.chunks(feature) for one in self._members]
        if not (known := [some for some in each if some]):
            return None
        usual = max(1, min(int(np.diff(some.edges).max()) for some in known))
        starts = [
            first + (some.edges[:-1] if some else np.arange(0, len(one), usual))
            for one, some, first in zip(self._members, each, self._firsts, strict=False)
        ]
        worst = max(known, key=lambda some: some.are_streams)
        return worst._replace(edges=np.concatenate([*starts, self._firsts[-1:]]))

    def is_ready(self, examples: np.ndarray) -> bool:
        each = by_owner(examples, self._firsts)
        return all(self._members[n].is_ready(own) for n, _, own in each)

    def expect(self, examples: np.ndarray) -> None:
        for number, _, own in by_owner(examples, self._firsts):
            self._members[number].expect(own)

    def check_unchanged(self) -> None:
        for member in self._members:
            member.check_unchanged()


class _Routed:
    def __init__(self, sources: Sequence[BatchSource], firsts: np.ndarray, nbytes: int = 0) -> None:
        self._sources, self._firsts, self.nbytes = sources, firsts, nbytes
        self.example_bytes = max(source.example_bytes for source in sources)
        self.varying_bytes = max(source.varying_bytes for source in sources)
        self.call_bytes = min(source.call_bytes for source in sources)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        within = functools.partial(regions_of, regions)
        each = by_owner(examples, self._firsts)
        return assembled(
            [(slots, self._sources[n].read(own, within(slots))) for n, slots, own in each]
        )
