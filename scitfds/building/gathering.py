"""Feeds TFDS's writer a shard straight from the sources, where any example is cheap to reach."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import xxhash

from scitfds.building import runners, shards
from scitfds.building.buildable import Buildable
from scitfds.building.ordering import Order, read_entries
from scitfds.building.spill import encoded_part
from scitfds.building.workspace import write_receipt
from scitfds.formats.parts import Part
from scitfds.storage.checksums import Checksums
from scitfds.storage.tfrecord.framing import FRAME_BYTES
from scitfds.support.files import atomic_path
from scitfds.tf.leaves import leaves_of

WINDOW_BYTES = 16 << 20
_WINDOW_RECORDS = 1 << 16
_ORDERED_BYTES, _ORDERED_RECORDS = 64 << 20, 1 << 20
_SAMPLED_PLACES, _SAMPLED_RECORDS, _SAMPLED_BYTES = 4, 256, 1 << 20
_ENTRY_BYTES, _UNKNOWN_BYTES = 12, 16 << 10  # around a feature's values; of a record not yet seen
LENGTH = np.dtype("<u4")

Records = list[bytes]


@dataclasses.dataclass(frozen=True)
class GatherJob:
    shard: shards.ShardJob
    parts: Mapping[int, Part]  # those that it reads, by the number of their job


def lengths_path(job: shards.ShardJob) -> Path:
    return job.receipt.with_suffix(".lengths")


def guessed_bytes(builder: Buildable, parts: Mapping[int, Part], order: Order) -> int:
    """The size of a split whose listing has none, from a few runs of its records."""
    count, leaves = order.num_examples, leaves_of(builder.info.features)
    least = sum(leaf.least_stored_bytes + len(leaf.name) + _ENTRY_BYTES for leaf in leaves)
    # In source order, a few rows may cost as much as their whole part.
    places = min(_SAMPLED_PLACES, count if order.shuffled else (len(parts) + 2) // 4)
    if not places:
        return least * count
    sizes: list[int] = []
    for first in range(count // (2 * places), count, -(-count // places)):
        typical = sum(sizes) // len(sizes) if sizes else max(least, _UNKNOWN_BYTES)
        stop = min(count, first + max(1, min(_SAMPLED_RECORDS, _SAMPLED_BYTES // typical)))
        entries = next(read_entries(order.path, first, stop, _SAMPLED_RECORDS))
        sizes += map(len, _records(builder, parts, entries))
    return sum(sizes) * count // len(sizes)


def write_shard(builder: Buildable, job: GatherJob) -> int:
    """As `shards.write_shard`. It also leaves the lengths of the records."""
    shard = job.shard
    if not _is_done(shard):
        with (
            atomic_path(shard.path, folder=shard.receipt.parent) as temporary,
            atomic_path(lengths_path(shard)) as noted,
        ):
            _write(builder, job, temporary, noted)
            described = shards.finish(shard, temporary, functools.partial(read_lengths, noted))
        write_receipt(shard.receipt, described)
    return shard.stop - shard.start


def read_lengths(path: Path) -> Iterator[np.ndarray]:
    with open(path, "rb") as file:
        while piece := file.read(_WINDOW_RECORDS * LENGTH.itemsize):
            yield np.frombuffer(piece, LENGTH, len(piece) // LENGTH.itemsize)


def _is_done(job: shards.ShardJob) -> bool:
    if not (job.sums and lengths_path(job).exists() and (shard := shards.finished(job))):
        return False
    digest = xxhash.xxh3_64()
    for lengths in read_lengths(lengths_path(job)):
        digest.update((lengths.astype("<i8") + FRAME_BYTES).data)
    return digest.intdigest() == Checksums(job.sums, [shard]).entries[0].sizes_digest


def _write(builder: Buildable, job: GatherJob, path: Path, noted: Path) -> None:
    reads = (functools.partial(_records, builder, job.parts, some) for some in _windows(job.shard))
    batches = runners.ahead(reads, job.shard.lanes)
    with open(noted, "wb") as lengths, contextlib.closing(batches):

        def noting(batch: Records) -> Records:
            lengths.write(np.fromiter(map(len, batch), LENGTH, len(batch)).data)
            return batch

        shards.hand_to_tfds(builder, path, map(noting, batches))


def _windows(job: shards.ShardJob) -> Iterator[np.ndarray]:
    """The entries that are read together. In source order, a part's, so that chunks are whole."""
    order = job.order
    most_bytes = WINDOW_BYTES if order.shuffled else _ORDERED_BYTES
    most = _WINDOW_RECORDS if order.shuffled else _ORDERED_RECORDS
    step = max(1, min(most, most_bytes * order.num_examples // max(1, order.num_bytes)))
    start = job.start
    while start < job.stop:
        entries = next(read_entries(order.path, start, job.stop, step))
        if order.shuffled:
            pieces = [entries]
        else:
            pieces = np.split(entries, np.flatnonzero(np.diff(entries["job"])) + 1)
            if len(pieces) > 1 and start + len(entries) < job.stop:
                pieces.pop()  # the rest of its part comes with the next entries
        start += sum(map(len, pieces))
        yield from pieces


def _records(builder: Buildable, parts: Mapping[int, Part], entries: np.ndarray) -> Records:
    found: Records = []
    turns: list[np.ndarray] = []
    numbers, places = entries["job"].astype(np.int64), entries["offset"].astype(np.int64)
    for which, part in builder._parts_for(parts, numbers, places):
        for _, records in encoded_part(builder, part):
            found += map(bytes, records.joined())
        turns.append(which)
    given = np.concatenate(turns)
    if (np.diff(given) > 0).all():
        return found
    return list(map(found.__getitem__, np.argsort(given).tolist()))


def parts_of(job: shards.ShardJob, parts: Mapping[int, Part]) -> Mapping[int, Part]:
    if job.order.shuffled:
        return parts
    ends: Sequence[int] = [
        int(next(read_entries(job.order.path, n, n + 1, 1))["job"][0])
        for n in (job.start, job.stop - 1)
    ]
    return {number: parts[number] for number in range(ends[0], ends[1] + 1)}
