"""Examples in TFRecord files."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.loading.budget import ONE_THREAD, Budget
from scitfds.loading.sources.base import BatchSource, PartSource, Read
from scitfds.loading.sources.boxes import parts_of
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.parted import Parted, is_parted
from scitfds.loading.sources.scanning import scan, scanned_lengths
from scitfds.loading.sources.static import Static
from scitfds.loading.sources.text import with_strings
from scitfds.loading.sources.thinning import thinned, value_spans
from scitfds.loading.sources.wrappers import Joined
from scitfds.loading.splits.examples import Examples
from scitfds.storage import images
from scitfds.storage.dataset import StoredDataset
from scitfds.storage.records import RecordSource, Selection
from scitfds.storage.schema import Feature
from scitfds.storage.shelves import CacheFolder
from scitfds.storage.static import open_static
from scitfds.support.ragged import offsets_of
from scitfds.transforms.base import Lookup

SCANNED_STATIC_BYTES = 64 << 20


class Recorded(Examples):
    """In records that can only be checked whole."""

    def __init__(self, records: RecordSource) -> None:
        self.records, self.stored_bytes = records, records.record_bytes

    def __len__(self) -> int:
        return len(self.records)

    def source(
        self,
        features: Sequence[Feature],
        lookups: Mapping[str, Lookup] | None = None,
        budget: Budget = ONE_THREAD,
    ) -> Decoder:
        return Decoder(self.records, features, lookups, budget)


class Shards(Recorded):
    """Of stored datasets, end to end. One read takes records from all of them."""

    records: Selection

    def __init__(
        self, selections: Sequence[tuple[StoredDataset, Selection]], cache: CacheFolder | None
    ) -> None:
        super().__init__(Selection([one for _, some in selections for one in some.stretches]))
        self.selections, self._cache, self._lengths = selections, cache, dict[Feature, np.ndarray]()
        self.held_bytes = sum(some.held_bytes for _, some in selections)
        self.costs_requests = self.records.costs_requests

    def scanner(self, features: Sequence[Feature]) -> BatchSource:
        own = [feature for feature in features if not feature.is_static]
        decoder = Decoder(thinned(self.records, own), own) if own else None
        if decoder and len(own) == len(features):
            return decoder
        static = self.in_parts([one for one in features if one.is_static], SCANNED_STATIC_BYTES)
        nbytes = sum(feature.nbytes for feature in features)
        return Joined([decoder, *static] if decoder else static, nbytes)

    def _varying_lengths(self, feature: Feature) -> np.ndarray:
        if feature not in self._lengths:
            self._lengths[feature] = self._measured(feature)
        return self._lengths[feature]

    def _measured(self, feature: Feature) -> np.ndarray:
        """With as little reading as can be."""
        shape, (first, *others) = feature.whole_shape, parts_of(feature)
        found = np.tile(np.array([length or 0 for length in shape], np.int64), (len(self), 1))
        if others:
            shapes = scan(self.scanner([first]), lambda _, read: read[first.name])
            return np.concatenate([some for _, some in shapes])
        if is_parted(self.records, feature):
            sizes = value_spans(self.records, [feature], np.arange(len(self)))[0, :, 1]
            step = math.prod(length or 1 for length in shape) * feature.dtype.itemsize
            found[:, shape.index(None)] = sizes // step
            return found
        if feature.encoding == "image" and not feature.sequence and feature.shape[-1]:
            try:
                found[:, :2] = self._image_sizes(feature)
                return found
            except ValueError:  # the decoder knows more formats, or says what is wrong
                pass
        return scanned_lengths(self.source([feature]), feature)

    def _image_sizes(self, feature: Feature) -> list[tuple[int, ...]]:
        def measure(_: slice, read: Read) -> list[tuple[int, ...]]:
            return [*map(images.size_of, np.asarray(with_strings(read[feature.name])))]

        return [
            one for _, some in scan(self.source([feature.undecoded()]), measure) for one in some
        ]

    def reads_parts(self, feature: Feature) -> bool:
        return feature.is_static or is_parted(self.records, feature)

    def in_parts(self, features: Sequence[Feature], room: int) -> list[PartSource]:
        found, firsts = list[PartSource](), offsets_of([len(some) for _, some in self.selections])
        for feature in (feature for feature in features if feature.is_static):
            arrays = [open_static(stored, feature, self._cache) for stored, _ in self.selections]
            found.append(Static(feature, arrays, firsts, room))
            room -= found[-1].nbytes
        if own := [feature for feature in features if not feature.is_static]:
            found.append(Parted(self.records, own, [*map(self.lengths, own)], room))
        return found

    def is_ready(self, examples: np.ndarray) -> bool:
        return all(some.owner.store.is_ready(some.frames) for some in self.records.frames(examples))

    def expect(self, examples: np.ndarray) -> None:
        for some in self.records.frames(examples):
            some.owner.store.expect(some.frames)
