"""The core that every framework reads through."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.finishing.request import matching
from scitfds.loading.lookahead import Lookahead
from scitfds.loading.options import Budget, Options
from scitfds.loading.order.sampling import sampler_for
from scitfds.loading.order.schedule import Schedule
from scitfds.loading.order.windows import WindowIndex
from scitfds.loading.sources.decoding import DIRECT_GROUP_BYTES, Decoder
from scitfds.loading.sources.scanning import read_columns
from scitfds.loading.sources.wrappers import BatchSource, InMemory, Traced, Windowed
from scitfds.loading.splits.mixture import Mixture
from scitfds.storage.origins import ORIGINS
from scitfds.storage.records import RecordSource
from scitfds.storage.schema import Feature
from scitfds.support.console import format_bytes, warn
from scitfds.support.ragged import Values
from scitfds.transforms.base import Lookup

# Each call from a thread waits for the GIL several times, so small batches share one.
_CALL_BYTES = 4 << 20
_MAX_STEPS_A_CALL = 32
# Larger examples come from the page cache almost as fast as from a copy of our own.
_MAX_KEPT_EXAMPLE_BYTES = 16 << 10
_SMALL_REQUEST_BYTES = 64 << 10
_REMOTE_THREADS = 8
_KEPT_SHARE = 0.75  # of the memory budget


class Feed:
    """A source of examples, and the schedule by which to draw them.

    Attributes:
        budget: What is left for batches.
        like: The values of no examples, for their types and shapes.
    """

    def __init__(
        self,
        records: RecordSource,
        features: Sequence[Feature],
        lookups: Mapping[str, Lookup],
        windows: WindowIndex | None,
        options: Options,
        mixture: Mixture | None = None,
    ) -> None:
        """`mixture` has the datasets that the records are of, unless they are loose files."""
        if mixture is None and (options.origin or options.balance):
            raise UsageError("origin and balance need a built dataset. See `scitfds convert`.")
        firsts, shares = (
            (mixture.firsts.tolist(), mixture.shares) if mixture else ([0, len(records)], None)
        )
        labels = _classes(mixture, options.balance) if mixture and options.balance else None
        sampler = sampler_for(options, firsts, windows, shares, labels)
        decoder = Decoder(records, features, lookups)
        span = 1 if windows is None else windows.length
        budget = _for_storage(mixture, options, span) if mixture else options.budget
        working, _ = budget.in_flight(decoder.example_bytes * span * options.batch_size)
        decoder.threads = -(-budget.threads // working)
        self.source: BatchSource = decoder
        self.is_direct = decoder.is_direct
        self.like = decoder.read(np.empty(0, np.int64))
        is_read_again = options.epochs != 1 or options.reshuffle_each_iteration or span > 1
        if is_read_again and features and all(feature.nbytes for feature in features):
            kept = (decoder.decoded_bytes + 1) * len(decoder)
            is_small = decoder.decoded_bytes <= _MAX_KEPT_EXAMPLE_BYTES
            if is_small and kept <= _KEPT_SHARE * budget.memory:
                self.source = InMemory(decoder, list(map(np.asarray, self.like)))
                budget = budget._replace(memory=budget.memory - kept)
        if mixture and options.origin:
            self.source = Traced(self.source, mixture.origins())
            self.like = [*self.like, *(np.empty(0, feature.dtype) for feature in ORIGINS)]
        if windows is not None:
            self.source = Windowed(self.source, windows)
        self.options, self.schedule = options, Schedule(sampler.size, options, sampler)
        self.budget, self._lookahead = budget, None
        if mixture:
            rows_of = functools.partial(_rows, self.schedule, windows)
            self._lookahead = Lookahead(mixture.records, rows_of, span * options.batch_size)

    def read(self, steps: range, examples: np.ndarray) -> list[Values]:
        """The examples that the schedule drew for some steps."""
        values = self.source.read(examples)
        if self._lookahead:
            self._lookahead.reach(steps.stop)
        return values

    def steps_a_call(self, batch_bytes: int) -> int:
        wanted = DIRECT_GROUP_BYTES if self.is_direct else _CALL_BYTES
        affordable = min(wanted, self.budget.memory // (8 * self.budget.threads))
        return max(1, min(_MAX_STEPS_A_CALL, affordable // max(1, batch_bytes)))


def _rows(schedule: Schedule, windows: WindowIndex | None, steps: range) -> np.ndarray:
    examples = schedule.draw(steps).examples
    return examples if windows is None else windows.rows(examples)


def _for_storage(mixture: Mixture, options: Options, span: int) -> Budget:
    records = mixture.records
    budget = options.budget._replace(memory=options.memory_budget - mixture.held_bytes)
    if not records.costs_requests:
        return budget
    is_drawn = mixture.shares or options.balance or options.weights is not None
    run = records.record_bytes * (span + (0 if is_drawn else options.block_size - 1))
    if (options.shuffle or is_drawn) and run < _SMALL_REQUEST_BYTES:
        size = format_bytes(records.record_bytes * len(records))
        block = 1 << (2 * _SMALL_REQUEST_BYTES // records.record_bytes).bit_length()
        warn(
            f"{mixture.name} ({size}) fits neither in a cache nor in the memory_budget, so each "
            f"{format_bytes(run)} will cost a request. Give it room in a cache_dir"
            + ("." if is_drawn else f", or use block_size={block}.")
        )
    # Threads that wait for a server take no core.
    return budget._replace(threads=options.threads or max(budget.threads, _REMOTE_THREADS))


def _classes(mixture: Mixture, name: str) -> np.ndarray:
    """A number for each example's class."""
    by_path = {feature.path: feature for feature in mixture.features}
    feature, *others = map(by_path.__getitem__, matching(name, list(by_path)))
    if others or feature.fixed_shape is None or set(feature.fixed_shape) - {1}:
        raise UsageError(f"balance needs one class an example, and '{name}' has more values.")
    mixture.check_readable([feature], every=False)
    values = read_columns(mixture.records, [feature], 1 << 62)[feature.name].ravel()
    if values.dtype.hasobject:
        numbers: dict[bytes, int] = {}
        return np.array([numbers.setdefault(value, len(numbers)) for value in values])
    distinct, classes = np.unique(values, return_inverse=True)
    if values.dtype.kind in "fc" and 2 * len(distinct) > max(len(values), 16):
        raise UsageError(f"'{name}' is a quantity, with no classes to balance. Pass weights.")
    return classes
