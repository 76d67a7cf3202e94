"""Writing a shard through TFDS's writer, and gathering its records from the spill."""

import contextlib
import dataclasses
import errno
import functools
import itertools
import json
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from scitfds.building import disk, runners
from scitfds.building.buildable import Buildable
from scitfds.building.ordering import Order, read_entries
from scitfds.building.spilled_records import SHORT_BYTES, checks_of, cuts, in_batches, rearranged
from scitfds.building.workspace import read_receipt, write_receipt
from scitfds.formats.parts import Part
from scitfds.storage.checksums import Checksums, is_sound, join_checksums, write_sums
from scitfds.storage.manifest import Shard
from scitfds.storage.summing import sum_shard
from scitfds.storage.tfrecord.framing import FRAME_BYTES, file_xxh128
from scitfds.support.files import atomic_path
from scitfds.support.ragged import offsets_of
from scitfds.tf import tfds_private

# A window takes one read from each sorted run of the spill, so large shuffled splits get more.
_WINDOW_BYTES, _MAX_WINDOW_BYTES = 16 << 20, 64 << 20
_WINDOW_RECORDS = 1 << 16
_MIN_SLOW_HOLE_BYTES = 4 << 20
_BYTES_FOR_A_TURN = 4 << 10  # of a record, below which writers take turns
_short_records = threading.Lock()

Stretch = tuple[int, int, int]  # a spill job, and an offset and a size in its data


class SpillDamaged(Exception):
    """Work kept from an earlier run does not match its checksums, as after a power cut."""


@dataclasses.dataclass(frozen=True)
class ShardJob:
    order: Order
    start: int
    stop: int
    path: Path
    receipt: Path
    sums: Path | None  # where its checksums wait for those of the other shards; only for TFRecord
    lanes: int  # threads that read ahead of the writer, where shards are too few for the cores

    def lengths(self) -> Iterator[np.ndarray]:
        """Of its records, as the order has them."""
        entries = read_entries(self.order.path, self.start, self.stop, _WINDOW_RECORDS)
        return (some["size"] for some in entries)


def describe_shard(path: Path, count: int, name: str | None = None) -> Shard:
    return Shard(name or path.name, count, path.stat().st_size, file_xxh128(path))


def describe_and_sum(
    path: Path, count: int, name: str, lengths: Iterable[np.ndarray], sums: Path
) -> Shard:
    """For TFRecord. The pass that hashes it also gives its checksums, which go to `sums`."""
    entry, content = sum_shard(path, count, lengths)
    write_sums(sums, [entry], [content])
    return Shard(name, count, path.stat().st_size, entry.xxh128.hex())


def gather_checksums(
    folder: Path, split: str, shards: Sequence[Shard], sums: Callable[[str], Path]
) -> str:
    """`sums` gives the file that `describe_and_sum` wrote for a shard's name."""
    each = [([shard], Checksums(sums(shard.name), [shard])) for shard in shards]
    return join_checksums(folder, split, each)


def is_intact(path: Path, shard: Shard) -> bool:
    return path.is_file() and describe_shard(path, shard.num_examples) == shard


def write_shard(builder: Buildable, job: ShardJob, spill_names: Path) -> int:
    """Writes the shard and its receipt, unless that is done. Returns the number of examples.

    `spill_names` is a JSON list of the data file of each spill job.
    It is safe to run twice, even at the same time.
    """
    count = job.stop - job.start
    if finished(job):
        return count
    names = json.loads(spill_names.read_text())
    spills = {n: Path(names[n]) for w in _windows(job) for n in np.unique(w["job"]).tolist()}
    try:
        with atomic_path(job.path, folder=job.receipt.parent) as temporary:
            _write(builder, job, spills, temporary)
            shard = finish(job, temporary, job.lengths)
    except SpillDamaged:
        if finished(job):  # a twin of this job finished, and gave the space back
            return count
        raise
    write_receipt(job.receipt, shard)
    if count < job.order.num_examples:  # the spill of an only shard is about to go whole
        _free_spill(job, spills)
    return count


def _free_spill(job: ShardJob, spills: Mapping[int, Path]) -> None:
    # A hole on the disk waits for the file system's journal. Only large records are promised one.
    are_small = job.order.num_bytes < job.order.num_examples * disk.MIN_HOLE_BYTES
    is_slow = are_small and disk.crowds_the_cache(job.order.num_bytes)
    for window in _windows(job):
        for number, offset, size in _stretches(window.take(_as_spilled(window))):
            if size >= (_MIN_SLOW_HOLE_BYTES if is_slow else disk.MIN_HOLE_BYTES):
                disk.punch_hole(spills[number], offset, size)


def finished(job: ShardJob) -> Shard | None:
    """The shard, if an earlier run wrote it and it is still whole."""
    shard = read_receipt(job.receipt, lambda fields: Shard(**fields))
    if shard is None or not is_intact(job.path, shard):
        return None
    return shard if job.sums is None or is_sound(job.sums, [shard]) else None


def finish(job: ShardJob, path: Path, lengths: Callable[[], Iterable[np.ndarray]]) -> Shard:
    """Describes the job's shard, which is still at `path`."""
    count = job.stop - job.start
    if job.sums is None:
        shard = describe_shard(path, count, job.path.name)
    elif (
        path.stat().st_size != sum(int(n.sum(dtype="u8")) for n in lengths()) + FRAME_BYTES * count
    ):
        raise OSError(errno.EIO, f"{job.path.name} came out short")
    else:
        shard = describe_and_sum(path, count, job.path.name, lengths(), job.sums)
    if disk.crowds_the_cache(job.order.num_bytes):
        disk.evict(path)
    return shard


def hand_to_tfds(builder: Buildable, path: Path, batches: Iterable[Sequence[bytes]]) -> None:
    import tensorflow as tf

    try:
        with contextlib.closing(_in_turns(batches)) as given:
            records = itertools.chain.from_iterable(given)
            tfds_private.write_records(builder, path, enumerate(records))
    except (tf.errors.OpError, RuntimeError) as error:  # RuntimeError is ArrayRecord's
        raise OSError(errno.EIO, getattr(error, "message", str(error))) from error


def _in_turns(batches: Iterable[Sequence[bytes]]) -> Generator[Sequence[bytes], None, None]:
    """TFDS's writer lets go of the GIL for each record. On short ones, two are slower than one."""
    for batch in batches:
        is_short = sum(map(len, sample := batch[:64])) < len(sample) * _BYTES_FOR_A_TURN
        with _short_records if is_short else contextlib.nullcontext():
            runners.stop_if_cancelled()
            yield batch


def _write(builder: Buildable, job: ShardJob, spills: Mapping[int, Path], path: Path) -> None:
    is_large = disk.crowds_the_cache(job.order.num_bytes)
    reads = (functools.partial(_gather, window, spills, is_large) for window in _windows(job))
    with contextlib.closing(runners.ahead(reads, job.lanes)) as windows:
        hand_to_tfds(builder, path, itertools.chain.from_iterable(windows))


def _windows(job: ShardJob) -> Iterator[np.ndarray]:
    """The shard's index entries, in pieces whose records fit in memory together."""
    wanted = job.order.num_bytes // 128 if job.order.shuffled else 0
    limit = max(_WINDOW_BYTES, min(_MAX_WINDOW_BYTES, wanted))
    for entries in read_entries(job.order.path, job.start, job.stop, _WINDOW_RECORDS):
        yield from (entries[rows] for rows in cuts(entries["size"], limit))


def _as_spilled(window: np.ndarray) -> np.ndarray:
    """The order in which the window's records lie in the spill."""
    return np.lexsort((window["offset"], window["job"]))


def _stretches(entries: np.ndarray) -> list[Stretch]:
    """The runs of records that lie end to end. `entries` are in the spill's order."""
    jobs, starts = entries["job"], entries["offset"]
    ends = starts + entries["size"]
    breaks = (jobs[1:] != jobs[:-1]) | (starts[1:] != ends[:-1])
    firsts, lasts = np.append(True, breaks), np.append(breaks, True)
    columns = jobs[firsts], starts[firsts], ends[lasts] - starts[firsts]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _gather(
    window: np.ndarray, spills: Mapping[int, Path], from_disk: bool
) -> Iterable[list[bytes]]:
    """Reads and checks the window's records, and gives them in batches."""
    spilled = window.take(places := _as_spilled(window))
    ranks = np.empty_like(places)
    ranks[places] = np.arange(len(places))
    if window["size"].mean() >= SHORT_BYTES:
        each = _read(spilled[["job", "offset", "size"]].tolist(), spills, from_disk)
        records = [each[rank] for rank in ranks.tolist()]
        _check(checks_of(records), window)
        return [records]
    data = b"".join(_read(_stretches(spilled), spills, from_disk))
    joined, checks = rearranged(data, offsets_of(spilled["size"])[ranks], window["size"])
    _check(checks, window)
    return in_batches(joined, window["size"])


def _check(checks: np.ndarray, window: np.ndarray) -> None:
    if not np.array_equal(checks, window["check"]):
        raise SpillDamaged


def _read(stretches: list[Stretch], spills: Mapping[int, Path], from_disk: bool) -> list[bytes]:
    by_job = itertools.groupby(stretches, lambda stretch: stretch[0])
    files = [(spills[number], [stretch[1:] for stretch in some]) for number, some in by_job]
    for path, ranges in files if from_disk else ():
        disk.prefetch(path, ranges)
    pieces = []
    for path, ranges in files:
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            for offset, size in ranges:
                file.seek(offset)
                pieces.append(file.read(size))
    if [*map(len, pieces)] != [size for _, _, size in stretches]:
        raise SpillDamaged
    return pieces


def file_starts(counted_parts: Iterable[tuple[Part, int]]) -> list[int]:
    """The rows at which another file begins, in a split kept in source order."""
    filled = [(str(part.path), count) for part, count in counted_parts if count]
    sizes = [sum(n for _, n in same) for _, same in itertools.groupby(filled, lambda p: p[0])]
    return list(itertools.accumulate(sizes[:-1]))
