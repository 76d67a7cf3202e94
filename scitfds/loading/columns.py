"""`scitfds.columns`."""

import functools
from collections.abc import Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.decoding import Decoder, is_one_span, packed_names
from scitfds.loading.kernels import thinning
from scitfds.loading.mixture import Folders, Mixture, Names
from scitfds.loading.options import DEFAULT_MEMORY_BUDGET
from scitfds.loading.prefetching import prefetched
from scitfds.loading.request import matching
from scitfds.storage.locating import StorageOptions
from scitfds.storage.origins import ORIGINS
from scitfds.storage.records import DirectReader, Records, RecordSource, Scratch, Selection, fresh
from scitfds.storage.schema import Feature
from scitfds.storage.slices import SplitSpec
from scitfds.storage.stores import LocalStore
from scitfds.support import ragged
from scitfds.support.arguments import whole_number
from scitfds.support.console import format_bytes
from scitfds.support.machine import usable_cores
from scitfds.support.types import PathLike, Values

_PIECE_BYTES = 4 << 20
# Below this, a record comes whole about as fast as in parts.
_LEAST_THINNED_BYTES = 4 << 10
_VARYING_BYTES = 1 << 10  # room for a value of unknown size; a record with more is read whole
_OBJECT_BYTES = 48  # what Python takes for each string or array, beside its values


def columns(
    name: Names,
    split: SplitSpec = "train",
    *,
    features: Sequence[str],
    data_dir: PathLike | None = None,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
    storage_options: StorageOptions = None,
    cache_dir: PathLike | None = None,
    cache_size: int | None = None,
) -> dict[str, np.ndarray]:
    """Whole features as arrays, in which position i is example i of `data_source`.

    Of local records that are much larger than these features, only their bytes are read. A record's
    CRC covers all of it, so it is then not checked: `scitfds verify` does that.

    Args:
        features: Their names, which may be `origin_file` and `origin_row` too. Text, and a
            feature whose shape varies, give an array of objects.
        memory_budget: The most bytes that the result may take.
    """
    budget = whole_number("memory_budget", memory_budget, 1)
    mixture = Mixture.open(
        Folders.of(name, data_dir, storage_options, cache_dir, cache_size), split
    )
    by_path = {feature.path: feature for feature in (*ORIGINS, *mixture.features)}
    wanted = [by_path[path] for path in matching(features, list(by_path))]
    stored = [feature for feature in wanted if feature in mixture.features]
    mixture.check_readable(stored, every=False)
    _check_size(wanted, len(mixture.records) * sum(f.nbytes or 8 for f in wanted), budget)
    found = read_columns(mixture.records, stored, budget) if stored else {}
    if len(stored) < len(wanted):
        origins = mixture.origins().read(np.arange(len(mixture.records)))
        found = {f.name: np.asarray(v) for f, v in zip(ORIGINS, origins, strict=True)} | found
    return {feature.name: found[feature.name] for feature in wanted}


def read_columns(
    selection: Selection, features: Sequence[Feature], budget: int
) -> dict[str, np.ndarray]:
    size, threads = len(selection), usable_cores()
    decoder = Decoder(thinned(selection, features), features)
    found = [
        np.empty(size, object)
        if f.fixed_shape is None
        else np.empty((size, *f.fixed_shape), f.dtype)
        for f in features
    ]

    def read(first: int) -> int:
        """Returns the bytes in values of varying size."""
        rows, varying = np.arange(first, min(first + step, size)), 0
        for feature, out, values in zip(features, found, decoder.read(rows), strict=True):
            if isinstance(values, list):
                values = np.fromiter(values, object, len(values))
            out[first : first + step] = values
            varying += 0 if feature.nbytes else sum(map(_bytes_in, values.flat))
        return varying

    # What varies is judged by the first few records, and then by all that have been read.
    step, held, fixed = (
        max(1, _PIECE_BYTES // decoder.example_bytes),
        0,
        sum(x.nbytes for x in found),
    )
    jobs = (functools.partial(read, first) for first in range(0, size, step))
    for count, varying in enumerate(prefetched(jobs, threads, 2 * threads), 1):
        held += varying
        _check_size(features, fixed + held * size // min(size, count * step), budget)
    return {feature.name: values for feature, values in zip(features, found, strict=True)}


def thinned(selection: Selection, features: Sequence[Feature]) -> RecordSource:
    """With only these features, and no check of CRCs, where that spares most of the reading."""
    thin = _Thinned(selection, features)
    is_sparse = selection.record_bytes >= max(_LEAST_THINNED_BYTES, 4 * thin.record_bytes)
    is_local = all(isinstance(store, LocalStore) for store in selection.stores)
    return thin if is_sparse and is_local else selection


def _bytes_in(value: Values | bytes) -> int:
    own = len(value) if isinstance(value, bytes) else sum(x.nbytes for x in ragged.arrays_in(value))
    return _OBJECT_BYTES + own


def _check_size(features: Sequence[Feature], nbytes: int, budget: int) -> None:
    if nbytes > budget:
        raise UsageError(
            f"All of {', '.join(repr(feature.name) for feature in features)} would take about "
            f"{format_bytes(nbytes)}, over the memory_budget of {format_bytes(budget)}. Raise it, "
            "take a slice of the split, or use scitfds.batches."
        )


class _Thinned:
    """A `RecordSource` whose records hold only some features."""

    reads_directly = False

    def __init__(self, selection: Selection, features: Sequence[Feature]) -> None:
        self._selection, self.refusal = selection, selection.refusal
        self._names = packed_names(features)
        self._entries = len(features) if all(map(is_one_span, features)) else 1 << 62
        self.record_bytes = thinning.HEAD_BYTES + sum(map(_room, features))

    def __len__(self) -> int:
        return len(self._selection)

    def read(
        self, indices: np.ndarray, scratch: Scratch = fresh, direct: DirectReader | None = None
    ) -> Records:
        count, room = len(indices), self.record_bytes
        buffer, lengths = scratch(count * room)[: count * room], np.full(count, -1)
        for store, ranges, rows in self._selection.frames(indices):
            frames = ranges.offsets, ranges.sizes, rows, buffer.reshape(count, room), lengths
            wanted = *frames, *self._names, self._entries
            if isinstance(store, LocalStore):
                store.with_descriptors(ranges.files, lambda fds: thinning.thin_frames(fds, *wanted))  # noqa: B023
        records = Records(buffer, np.arange(count) * room, lengths)
        if (lengths >= 0).all():
            return records
        each = zip(indices[:, None], lengths, records.as_bytes(), strict=True)
        return Records.of([some if n >= 0 else self._whole(index) for index, n, some in each])

    def _whole(self, index: np.ndarray) -> bytes:
        return self._selection.read(index).as_bytes()[0]


def _room(feature: Feature) -> int:
    """The most that its entry takes in a record, where that is known."""
    most = 10 * feature.nbytes // feature.dtype.itemsize if feature.encoding == "ints" else 0
    return 64 + len(feature.name.encode()) + (max(most, feature.nbytes) or _VARYING_BYTES)
