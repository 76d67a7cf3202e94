"""Reads the sources in their own order, and puts each record where it belongs in its shard.

This is for large examples that share pages or chunks with others, as a cube shares each line of
its universe: fetching them in the order of the shards would read the sources several times.
TFDS's writer only appends, so it writes into a pipe, from which its frames are copied.
"""

import contextlib
import dataclasses
import errno
import fcntl
import io
import os
import select
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import numpy as np
import xxhash

from scitfds.building import shards
from scitfds.building.buildable import Buildable
from scitfds.building.ordering import SORT_ENTRIES, read_entries
from scitfds.building.spill import SpillJob, encoded_part, hash_keys
from scitfds.building.workspace import write_receipt
from scitfds.errors import SourceError
from scitfds.storage.tfrecord.framing import FRAME_BYTES, PIECE_BYTES, file_xxh128, records_in
from scitfds.support.files import atomic_path

_SLOT = np.dtype([("high", "<u8"), ("shard", "<u4"), ("size", "<u4"), ("offset", "<u8")])
_SLOTS = "slots"
_PIPE_BYTES, _SYNCED_BYTES = 1 << 20, 32 << 20


@dataclasses.dataclass(frozen=True)
class PlaceJob:
    job: SpillJob
    first: int  # of its examples, among all that the split's parts yield
    folder: Path
    on_cluster: bool

    @property
    def marker(self) -> Path:
        return self.folder / f"{self.job.index_path.stem}.placed"


def lay_out(
    root: Path, jobs: Sequence[SpillJob], targets: Sequence[shards.ShardJob], on_cluster: bool
) -> list[PlaceJob]:
    """Makes the shards, as holes. They outlive a change to a source that moves no record."""
    order = targets[0].order
    layout = xxhash.xxh3_64_hexdigest(f"{file_xxh128(order.path)} {len(targets)}".encode())
    folder = root / jobs[0].split / layout
    folder.mkdir(parents=True, exist_ok=True)
    for stale in {*folder.parent.iterdir()} - {folder}:
        shutil.rmtree(stale)
    firsts = np.cumsum([0, *(job.expected or 0 for job in jobs)])
    placed = [PlaceJob(j, int(n), folder, on_cluster) for j, n in zip(jobs, firsts, strict=False)]
    for stale in {*folder.glob("*.placed")} - {job.marker for job in placed}:
        stale.unlink()
    with atomic_path(folder / _SLOTS) as temporary:
        with open(temporary, "wb") as file:  # a full disk would end a process that fills a map
            for entries in read_entries(order.path, 0, order.num_examples, SORT_ENTRIES):
                file.write(np.zeros(len(entries), _SLOT).data)
        slots = np.memmap(temporary, _SLOT, "r+")
        for number, target in enumerate(targets):
            size = 0
            for entries in read_entries(order.path, target.start, target.stop, SORT_ENTRIES):
                framed = entries["size"].astype(np.int64) + FRAME_BYTES
                some = np.empty(len(entries), _SLOT)
                some["high"], some["size"], some["shard"] = entries["high"], entries["size"], number
                some["offset"] = size + framed.cumsum() - framed
                slots[firsts[entries["job"]] + entries["turn"]] = some
                size += int(framed.sum())
            if target.path.exists():  # the last build ended while it was moving them
                target.path.replace(folder / str(number))
            with open(folder / str(number), "ab") as shard:
                shard.truncate(size)
        slots.flush()
    return placed


def place(builder: Buildable, job: PlaceJob) -> int:
    """Puts the part's records into the shards, unless they are there. It is safe to run twice."""
    count = job.job.expected or 0
    slots = np.fromfile(job.folder / _SLOTS, _SLOT, count, offset=job.first * _SLOT.itemsize)
    if job.marker.exists() and all(_is_filled(job.folder, slot) for slot in slots):
        return count
    job.marker.unlink(missing_ok=True)
    source, sink = os.pipe()
    with contextlib.suppress(AttributeError, OSError):  # only Linux's can grow
        fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    with ThreadPoolExecutor(1, "scitfds-place") as pool:
        copying = pool.submit(_copy, source, slots, job)
        try:
            with open(sink, "wb"):
                records = _leaving_room(sink, _records(builder, job, slots))
                shards.hand_to_tfds(builder, Path(f"/dev/fd/{sink}"), records)
        except OSError:
            if isinstance(cause := copying.exception(), OSError):  # it broke the pipe
                raise cause from None
            raise
        if not copying.result():
            raise OSError(errno.EIO, "a record came out short")
    job.marker.touch()
    return count


def _leaving_room(sink: int, records: Iterator[list[bytes]]) -> Iterator[list[bytes]]:
    """TensorFlow writes its last page with the GIL held, so nobody could empty a full pipe."""
    room = select.poll()
    room.register(sink, select.POLLOUT)
    for batch in records:
        yield batch
        room.poll()


def _records(builder: Buildable, job: PlaceJob, slots: np.ndarray) -> Iterator[list[bytes]]:
    """Each is valid until the next: fresh memory for it would cost more than its copy."""
    part, record = job.job.parts[0], bytearray()
    for keys, records in encoded_part(builder, part):
        some, slots = np.split(slots, [len(keys)])
        high = some["high"] if job.job.ordered else hash_keys(job.job.split, keys)[:, 0]
        if not all(map(np.array_equal, (records.sizes, high), (some["size"], some["high"]))):
            cause = "its examples are not those that were listed"
            raise SourceError(part.path, cause, "If it is being written, wait and build again.")
        for pieces, size in zip(records, records.sizes.tolist(), strict=True):
            del record[size:]
            record += bytes(size - len(record))
            np.concatenate(
                [np.frombuffer(p, "u1") for p in pieces], out=np.frombuffer(record, "u1")
            )
            yield [cast(bytes, record)]


def _copy(source: int, slots: np.ndarray, job: PlaceJob) -> bool:
    """From the pipe to the shards. False if it ends early."""
    # Otherwise NFS may round a write up to whole pages, over a record from another machine.
    flags = os.O_WRONLY | (os.O_DSYNC if job.on_cluster else 0)
    buffer = memoryview(bytearray(_SYNCED_BYTES if job.on_cluster else PIECE_BYTES))
    with open(source, "rb") as frames:
        for _, number, size, offset in slots.tolist():
            with open(os.open(job.folder / str(number), flags), "wb") as shard:
                shard.seek(offset)
                for left in range(size + FRAME_BYTES, 0, -len(buffer)):
                    if frames.readinto(piece := buffer[:left]) < len(piece):
                        return False
                    shard.write(piece)
    return True


def _checked_lengths(stream: io.BufferedIOBase) -> Iterator[int]:
    return map(len, records_in(stream, lambda *_: shards.SpillDamaged()))  # type: ignore[arg-type]


def _is_filled(folder: Path, slot: np.void) -> bool:
    """By the record's own CRC, which neither a hole nor a torn write has."""
    with open(folder / str(slot["shard"]), "rb") as shard:
        shard.seek(int(slot["offset"]))
        try:
            return next(_checked_lengths(shard), None) == slot["size"]
        except shards.SpillDamaged:
            return False


def finish(job: shards.ShardJob, path: Path, on_cluster: bool) -> int:
    """Hashes a shard that is full, and writes its receipt."""
    if on_cluster:
        with open(path, "rb") as shard:
            if sum(1 for _ in _checked_lengths(shard)) != job.stop - job.start:
                raise shards.SpillDamaged
    write_receipt(job.receipt, shards.finish(job, path, job.lengths))
    return job.stop - job.start
