"""The core that every framework reads through."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.loading.decoding import DIRECT_GROUP_BYTES, Decoder
from scitfds.loading.options import Options
from scitfds.loading.order import Schedule
from scitfds.loading.sources import BatchSource, InMemory, Windowed
from scitfds.loading.windows import WindowIndex
from scitfds.storage.records import RecordSource
from scitfds.storage.schema import Feature
from scitfds.transforms.base import Lookup

# Each call from a thread waits for the GIL several times, so small batches share one.
_CALL_BYTES = 4 << 20
_MAX_STEPS_A_CALL = 32
# Larger examples come from the page cache almost as fast as from a copy of our own.
_MAX_KEPT_EXAMPLE_BYTES = 16 << 10
_KEPT_SHARE = 0.75  # of the memory budget


class Feed:
    """A source of examples, and the schedule by which to draw them.

    Attributes:
        options: With the memory budget that is left for batches.
        like: The values of no examples, for their types and shapes.
    """

    def __init__(
        self,
        records: RecordSource,
        features: Sequence[Feature],
        lookups: Mapping[str, Lookup],
        windows: WindowIndex | None,
        options: Options,
    ) -> None:
        decoder = Decoder(records, features, lookups)
        span = 1 if windows is None else windows.length
        working, _ = options.in_flight(decoder.example_bytes * span * options.batch_size)
        decoder.threads = -(-options.num_threads // working)
        self.source: BatchSource = decoder
        self.is_direct, self.is_kept = decoder.is_direct, False
        self.like = decoder.read(np.empty(0, np.int64))
        is_read_again = options.epochs != 1 or options.reshuffle_each_iteration or span > 1
        if is_read_again and all(feature.nbytes for feature in features):
            kept = (decoder.decoded_bytes + 1) * len(decoder)
            is_small = decoder.decoded_bytes <= _MAX_KEPT_EXAMPLE_BYTES
            if is_small and kept <= _KEPT_SHARE * options.memory_budget:
                self.source, self.is_kept = (
                    InMemory(decoder, list(map(np.asarray, self.like))),
                    True,
                )
                options = dataclasses.replace(options, memory_budget=options.memory_budget - kept)
        if windows is not None:
            self.source = Windowed(self.source, windows)
        self.options, self.schedule = options, Schedule(len(self.source), options)

    def steps_a_call(self, batch_bytes: int) -> int:
        options = self.options
        wanted = DIRECT_GROUP_BYTES if self.is_direct else _CALL_BYTES
        affordable = min(wanted, options.memory_budget // (8 * options.num_threads))
        return max(1, min(_MAX_STEPS_A_CALL, affordable // max(1, batch_bytes)))
