"""The second pass of a build: each shard gathers its records and hands them to TFDS's writer."""

from __future__ import annotations

import dataclasses
import errno
import io
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import google_crc32c
import numpy as np

from scitfds.building import disk, runners
from scitfds.building.ordering import Order, read_entries
from scitfds.building.workspace import atomic_path, read_receipt, write_receipt
from scitfds.formats.parts import Part
from scitfds.storage.manifest import Shard
from scitfds.storage.tfrecord.framing import FRAME_BYTES, file_xxh128
from scitfds.tf import tfds_private

if TYPE_CHECKING:
    from scitfds.building.builder import PartsBuilder

# A window takes one read from each sorted run of the spill, so large shuffled splits get more.
_WINDOW_BYTES, _MAX_WINDOW_BYTES = 16 << 20, 64 << 20
_WINDOW_RECORDS = 1 << 16


class SpillDamaged(Exception):
    """Work kept from an earlier run does not match its checksums, as after a power cut."""


@dataclasses.dataclass(frozen=True)
class ShardJob:
    order: Order
    start: int
    stop: int
    spill_names: Path  # a JSON list of the data file of each spill job
    path: Path
    receipt: Path


def describe_shard(path: Path, count: int, name: str | None = None) -> Shard:
    return Shard(name or path.name, count, path.stat().st_size, file_xxh128(path))


def is_intact(path: Path, shard: Shard) -> bool:
    return path.is_file() and describe_shard(path, shard.num_examples) == shard


def write_shard(builder: PartsBuilder, job: ShardJob) -> int:
    """Writes the shard and its receipt, unless that is done. Returns the number of examples.

    It is safe to run twice, even at the same time.
    """
    count = job.stop - job.start
    if _is_done(job):
        return count
    names = json.loads(job.spill_names.read_text())
    spills = {n: Path(names[n]) for w in _windows(job) for n in np.unique(w["job"]).tolist()}
    try:
        with atomic_path(job.path, folder=job.receipt.parent) as temporary:
            _write(builder, job, spills, temporary)
            shard = describe_shard(temporary, count, job.path.name)
            if disk.crowds_the_cache(job.order.num_bytes):
                disk.evict(temporary)
    except SpillDamaged:
        if _is_done(job):  # a twin of this job finished, and gave the space back
            return count
        raise
    write_receipt(job.receipt, shard)
    for window in _windows(job):
        for number, offset, size, _ in _stretches(window)[1]:
            if size >= disk.MIN_HOLE_BYTES:
                disk.punch_hole(spills[number], offset, size)
    return count


def _is_done(job: ShardJob) -> bool:
    shard = read_receipt(job.receipt, lambda fields: Shard(**fields))
    return shard is not None and is_intact(job.path, shard)


def _write(builder: PartsBuilder, job: ShardJob, spills: Mapping[int, Path], path: Path) -> None:
    import tensorflow as tf

    def records() -> Iterator[tuple[int, bytes]]:
        for window in _windows(job):
            runners.stop_if_cancelled()
            yield from enumerate(_gather(window, spills))

    try:
        tfds_private.write_records(builder, path, records())
    except (tf.errors.OpError, RuntimeError) as error:  # RuntimeError is ArrayRecord's
        raise OSError(errno.EIO, getattr(error, "message", str(error))) from error
    framed = sum(int(w["size"].sum(dtype=np.uint64)) + FRAME_BYTES * len(w) for w in _windows(job))
    if builder.info.file_format.value == "tfrecord" and path.stat().st_size != framed:
        raise OSError(errno.EIO, f"{job.path.name} came out short")


def _windows(job: ShardJob) -> Iterator[np.ndarray]:
    """The shard's index entries, in pieces whose records fit in memory together."""
    wanted = job.order.num_bytes // 128 if job.order.shuffled else 0
    limit = max(_WINDOW_BYTES, min(_MAX_WINDOW_BYTES, wanted))
    for entries in read_entries(job.order.path, job.start, job.stop, _WINDOW_RECORDS):
        starts = np.cumsum(entries["size"], dtype=np.int64) - entries["size"]
        yield from np.split(entries, np.flatnonzero(np.diff(starts // limit)) + 1)


def _stretches(window: np.ndarray) -> tuple[np.ndarray, list[tuple[int, int, int, int]]]:
    """The window's places in spill order, and the runs of records that lie end to end there.

    A run is its spill job, offset, size and number of records.
    """
    places = np.lexsort((window["offset"], window["job"]))
    jobs, starts = window["job"][places], window["offset"][places]
    ends = starts + window["size"][places]
    cuts = np.flatnonzero((jobs[1:] != jobs[:-1]) | (starts[1:] != ends[:-1])) + 1
    firsts, stops = np.append(0, cuts), np.append(cuts, len(places))
    columns = jobs[firsts], starts[firsts], ends[stops - 1] - starts[firsts], stops - firsts
    return places, list(zip(*(column.tolist() for column in columns), strict=True))


def _gather(window: np.ndarray, spills: Mapping[int, Path]) -> list[bytes]:
    places, stretches = _stretches(window)
    sizes = iter(window["size"][places].tolist())
    found: list[bytes] = []
    for number, some in itertools.groupby(stretches, lambda stretch: stretch[0]):
        try:
            with open(spills[number], "rb") as file:
                for _, offset, size, count in some:
                    file.seek(offset)
                    stretch = io.BytesIO(file.read(size))
                    found += map(stretch.read, itertools.islice(sizes, count))
        except FileNotFoundError as error:
            raise SpillDamaged from error
    if list(map(google_crc32c.value, found)) != window["crc"][places].tolist():
        raise SpillDamaged
    return list(map(found.__getitem__, np.argsort(places).tolist()))


def write_offsets(folder: Path, split: str, count: int, lengths: Iterable[np.ndarray]) -> str:
    """Saves `count + 1` offsets into the split's shards laid end to end. Returns the file name."""
    name = f"scitfds_offsets-{split}.npy"
    with open(folder / name, "wb") as file:
        header = {"descr": "<i8", "fortran_order": False, "shape": (count + 1,)}
        np.lib.format.write_array_header_1_0(file, header)
        ends = np.zeros(1, "<i8")
        file.write(ends.data)
        for some in lengths:
            ends = ends[-1] + np.cumsum(some.astype("<i8") + FRAME_BYTES)
            file.write(ends.data)
    return name


def file_starts(counted_parts: Iterable[tuple[Part, int]]) -> list[int]:
    """The rows at which another file begins, in a split kept in source order."""
    filled = [(str(part.path), count) for part, count in counted_parts if count]
    sizes = [sum(n for _, n in same) for _, same in itertools.groupby(filled, lambda p: p[0])]
    return list(itertools.accumulate(sizes[:-1]))
