"""Reading a bounded number of examples from a split of any size."""

import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

import numpy as np
import tensorflow_datasets as tfds

from scitfds.errors import DatasetError
from scitfds.loading.random_access import Value, decode_record
from scitfds.storage import selecting
from scitfds.storage.described import Piece
from scitfds.storage.manifest import REBUILD
from scitfds.storage.schema import Feature
from scitfds.storage.tfrecord.framing import read_records
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.support.types import Listed
from scitfds.tf.stored import Stored, decode_with_its_class

_SMALL_VALUE_BYTES = 4096
_RUN_EXAMPLES = 600
_RUN_BYTES = 16 << 20
_HEAD_SHARDS = 16

SampledValues = dict[str, list[np.ndarray]]


@dataclasses.dataclass(frozen=True)
class SampleLimits:
    examples: int = 10_000
    values: int = 400_000  # examples times features: each is decoded on its own
    read_bytes: int = 256 << 20
    decoded_bytes: int = 128 << 20  # past this, only small features such as labels are decoded
    scan_bytes: int = 256 << 20  # the largest split whose record offsets are worth finding
    exact_bytes: int = 2 << 30  # the largest split that is read whole, for its statistics
    seconds: float = 5.0


@dataclasses.dataclass(frozen=True)
class Sample:
    split: str
    total: int
    count: int
    at_random: bool  # or else from the start of some shards
    columns: SampledValues  # by feature; large features may have fewer than `count` values
    run: SampledValues  # the first examples in order, for a dataset kept in source order
    undecodable: list[str]


def take_sample(stored: Stored, split: str, budget: SampleLimits) -> Sample:
    pieces = stored.pieces(split)
    total = sum(piece.take for piece in pieces)
    wanted = min(total, budget.examples, max(1, budget.values // max(1, len(stored.features))))
    read = _random_access(stored, split, total, budget)
    scattered: Iterator[bytes]
    in_order: Iterator[bytes]
    if read is None:
        scattered = _heads(pieces)
        in_order = itertools.chain.from_iterable(map(_piece_records, pieces))
    else:
        # Any prefix of this order is a fair sample, so the budget may cut it anywhere.
        order = np.random.default_rng(0).choice(total, wanted, replace=False)
        scattered, in_order = map(read, order.tolist()), map(read, range(total))
    first = next(scattered)
    usable = [feature for feature in stored.features if _decodes(stored, feature, first)]
    columns, count = _decode(
        stored, itertools.islice(itertools.chain([first], scattered), wanted), usable, budget
    )
    run: SampledValues = {}
    if stored.in_source_order:
        scalars = [
            f for f in usable if f.fixed_shape in ((), (1,)) and f.encoding and not f.sequence
        ]
        short = dataclasses.replace(budget, read_bytes=_RUN_BYTES, seconds=budget.seconds / 2)
        run, _ = _decode(stored, itertools.islice(in_order, _RUN_EXAMPLES), scalars, short)
    undecodable = [feature.name for feature in stored.features if feature not in usable]
    return Sample(split, total, count, read is not None, columns, run, undecodable)


def check_shards(stored: Stored, budget: SampleLimits) -> None:
    """Refuses a missing or cut shard of any split, as far as that needs no long scan."""
    paths = [path for split in stored.splits.values() for path in split.paths]
    is_small = 0 < stored.info.dataset_size <= budget.scan_bytes
    if stored.manifest or (is_small and is_tfrecord(stored)):
        stored.check_shards(paths)
    elif not stored.is_remote and (missing := [p for p in paths if not os.path.exists(p)]):
        raise DatasetError(missing[0], "the shard is missing", REBUILD)


def is_tfrecord(stored: Stored) -> bool:
    return stored.file_format == "tfrecord"


def _random_access(
    stored: Stored, split: str, total: int, budget: SampleLimits
) -> Callable[[int], bytes] | None:
    """A function from an index to a record, unless that would take a scan of large shards."""
    if not is_tfrecord(stored):
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        builder = tfds.builder_from_directory(stored.folder)
        return builder.as_data_source(split=split, deserialize_method=raw).__getitem__
    if not 0 < stored.record_bytes * total <= budget.scan_bytes and not _has_offsets(stored):
        return None
    selection = selecting.select(stored, split)
    return lambda index: selection.read(np.array([index])).as_bytes()[0]


def _has_offsets(stored: Stored) -> bool:
    return stored.manifest is not None and all(
        split.offsets and os.path.exists(os.path.join(stored.folder, split.offsets))
        for split in stored.manifest.splits.values()
    )


def _piece_records(piece: Piece) -> Iterator[bytes]:
    return itertools.islice(read_records(piece.path), piece.skip, piece.skip + piece.take)


def _heads(pieces: Sequence[Piece]) -> Iterator[bytes]:
    """Records from the start of evenly spaced shards, in turn."""
    readers = [_piece_records(piece) for piece in pieces[:: -(-len(pieces) // _HEAD_SHARDS)]]
    while readers:
        for reader in list(readers):
            if (record := next(reader, None)) is None:
                readers.remove(reader)
            else:
                yield record


def _decoded(stored: Stored, features: list[Feature], record: bytes) -> dict[KeyPath, Value]:
    return decode_record(features, record, functools.partial(decode_with_its_class, stored.folder))


def _decodes(stored: Stored, feature: Feature, record: bytes) -> bool:
    if feature.encoding not in (None, "image"):
        return True
    try:
        _decoded(stored, [feature], record)
    except Exception:  # a feature's own class may need other programs
        return False
    return True


def _as_array(value: Value) -> np.ndarray:
    """Rows of differing lengths are joined end to end."""
    try:
        return np.asarray(value, object if isinstance(value, bytes | str) else None)
    except ValueError:
        return np.concatenate(
            [_as_array(row).reshape(-1) for row in cast(list[Listed], value) if len(row)]
        )


def _decode(
    stored: Stored, source: Iterable[bytes], features: list[Feature], budget: SampleLimits
) -> tuple[SampledValues, int]:
    columns: SampledValues = {}
    count = read_bytes = decoded_bytes = 0
    started = time.monotonic()
    for record in source:
        values = {p: v for p, v in _decoded(stored, features, record).items() if v is not None}
        large = set()
        for path, value in values.items():
            array = _as_array(value)
            columns.setdefault(nests.joined(path), []).append(array)
            decoded_bytes += array.nbytes
            if array.nbytes > _SMALL_VALUE_BYTES:
                large.add(path)
        count, read_bytes = count + 1, read_bytes + len(record)
        elapsed = time.monotonic() - started
        if large and (decoded_bytes >= budget.decoded_bytes or elapsed > budget.seconds * 0.6):
            features = [feature for feature in features if feature.path not in large]
        if read_bytes >= budget.read_bytes or elapsed > budget.seconds or not features:
            break
    return columns, count
