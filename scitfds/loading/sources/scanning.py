"""One pass over every example of a source."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.prefetching import prefetched
from scitfds.loading.sources.base import CALL_BYTES, BatchSource, Read
from scitfds.loading.sources.text import with_strings
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.console import format_bytes
from scitfds.support.machine import usable_cores
from scitfds.support.ragged import Ragged
from scitfds.support.types import Listed
from scitfds.transforms.lengths import least_lengths

T = TypeVar("T")
NO_LIMIT = 1 << 62
_LEAST_SPREAD = 1 << 9  # fewer examples are not worth a second thread
_OBJECT_BYTES = 48  # what Python takes for each string or array, beside its values


def scan(source: BatchSource, function: Callable[[slice, Read], T]) -> Iterator[tuple[int, T]]:
    """For each piece in turn: where it ends, and what `function` made of it on a thread."""
    size, threads = len(source), usable_cores()
    step = min(CALL_BYTES // source.example_bytes, max(_LEAST_SPREAD, -(-size // threads))) or 1

    def read(first: int) -> tuple[int, T]:
        stop = min(first + step, size)
        return stop, function(slice(first, stop), source.read(np.arange(first, stop)))

    jobs = (functools.partial(read, first) for first in range(0, size, step))
    return prefetched(jobs, threads, 2 * threads)


def read_columns(
    source: BatchSource, features: Sequence[Feature], budget: int = NO_LIMIT
) -> dict[str, np.ndarray]:
    size = len(source)
    found = {
        f.name: np.empty(size, object)
        if f.fixed_shape is None
        else np.empty((size, *f.fixed_shape), f.dtype)
        for f in features
    }

    def keep(rows: slice, read: Read) -> int:
        """Returns the bytes in values of varying size."""
        varying = 0
        for feature in features:
            values = with_strings(read[feature.name])
            if isinstance(values, Ragged):
                values = np.fromiter(ragged.as_lists(values), object, len(values))
            found[feature.name][rows] = values
            varying += 0 if feature.nbytes else sum(map(_bytes_in, values.flat))
        return varying

    # What varies is judged by the first few examples, and then by all that have been read.
    held, fixed = 0, sum(x.nbytes for x in found.values())
    for done, varying in scan(source, keep):
        held += varying
        check_size(features, fixed + held * size // done, budget)
    return found


def scanned_lengths(source: BatchSource, feature: Feature) -> np.ndarray:
    """Of each example, along each of its axes."""

    def measure(_: slice, read: Read) -> np.ndarray:
        values, axes = with_strings(read[feature.name]), range(len(feature.whole_shape))
        return np.column_stack([least_lengths(values, axis) for axis in axes])

    return np.concatenate([some for _, some in scan(source, measure)])


def _bytes_in(value: Listed | bytes) -> int:
    own = len(value) if isinstance(value, bytes) else sum(x.nbytes for x in ragged.arrays_in(value))
    return _OBJECT_BYTES + own


def check_size(features: Sequence[Feature], nbytes: int, budget: int) -> None:
    if nbytes > budget:
        raise UsageError(
            f"All of {', '.join(repr(feature.name) for feature in features)} would take about "
            f"{format_bytes(nbytes)}, over the memory_budget of {format_bytes(budget)}. Raise it, "
            "take a slice of the split, or use scitfds.batches."
        )
