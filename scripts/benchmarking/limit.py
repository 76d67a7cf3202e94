"""The machine's limit: reading a batch's bytes, their CRC, and writing its output. No decoding."""

import ctypes
import itertools
import json
import math
import multiprocessing
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from isal import isal_zlib

from . import files
from .workloads import WORKLOADS

# Small enough that the CRC finds the bytes still in the core's own cache.
_PIECE_BYTES = 256 << 10
_OUTPUT_BYTES = {"cubes": 128**3 * 4 * 4, "photos": 224 * 224 * 3 * 4}
_REPORTED_BYTES = 32 << 20


def _checked_batches(paths: list[Path], reads: int, writes: int | None) -> Iterator[None]:
    """Takes `reads` bytes for each batch. They are the batch, unless it has `writes` bytes."""
    crc = ctypes.CDLL(isal_zlib.__file__).crc32_iscsi  # the loader's own
    crc.argtypes = ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32
    step = min(_PIECE_BYTES, max(path.stat().st_size for path in paths))
    batch, scratch = np.empty(writes or reads, np.uint8), np.empty(step, np.uint8)
    sizes = {at: min(step, reads - at) for at in range(0, reads, step)}
    pieces = [scratch[:size] if writes else batch[at : at + size] for at, size in sizes.items()]
    landings = [(piece.data, piece.ctypes.data) for piece in pieces]
    shards = itertools.cycle([path.open("rb", buffering=0) for path in paths])
    shard = next(shards)
    while True:
        for piece, address in landings:
            while shard.readinto(piece) < len(piece):
                shard.seek(0)
                shard = next(shards)
            crc(address, len(piece), 0)
        if writes:
            batch.fill(1)
        yield


def read(built: Path, workload: str) -> Iterator[None]:
    manifest = next(built.rglob("scitfds_manifest.json"))
    shards = json.loads(manifest.read_text())["splits"]["train"]["shards"]
    paths = [manifest.with_name(shard["name"]) for shard in shards]
    record = sum(shard["size"] for shard in shards) // sum(s["num_examples"] for s in shards)
    size = WORKLOADS[workload].batch_size
    writes = size * _OUTPUT_BYTES[workload] if workload in _OUTPUT_BYTES else None
    # Small batches are reported in groups, so that the reporting is not what is measured.
    group = max(1, _REPORTED_BYTES // (writes or size * record))
    return _on_each_core(paths, lambda own: _checked_batches(own, size * record, writes), group)


def _inflated_batches(paths: list[Path], size: int) -> Iterator[None]:
    """Inflates each chunk in turn, and puts its values nowhere."""
    import deflate
    import h5py

    plans = []
    for path in paths:
        chunks: list[tuple[int, int, int]] = []
        with h5py.File(path) as file:
            for column in file.values():
                column.id.chunk_iter((found := list[h5py.h5d.StoreInfo]()).append)
                inflated = math.prod(column.chunks) * column.dtype.itemsize
                chunks += [(one.byte_offset, one.size, inflated) for one in found]
            rows_a_byte = len(column) / sum(inflated for *_, inflated in chunks)
        plans.append((os.open(path, os.O_RDONLY), sorted(chunks), rows_a_byte))
    rows = 0.0
    for descriptor, chunks, rows_a_byte in itertools.cycle(plans):
        for offset, length, inflated in chunks:
            deflate.zlib_decompress(os.pread(descriptor, length, offset), inflated)
            done, rows = divmod(rows + inflated * rows_a_byte, size)
            yield from itertools.repeat(None, int(done))


def inflate(source: Path, workload: str) -> Iterator[None]:
    size = WORKLOADS[workload].batch_size
    return _on_each_core(files.hdf5_files(source), lambda own: _inflated_batches(own, size))


def _on_each_core(
    paths: list[Path], batches_of: Callable[[list[Path]], Iterator[None]], group: int = 1
) -> Iterator[None]:
    """Each starts at another file."""
    context = multiprocessing.get_context("fork")  # processes, which never wait for the GIL
    done = context.Semaphore(0)

    def work(first: int) -> None:
        batches = batches_of(paths[first:] + paths[:first])
        for _ in itertools.islice(batches, group - 1, None, group):
            done.release()

    for number in range(files.THREADS):
        first = number * len(paths) // files.THREADS
        context.Process(target=work, args=(first,), daemon=True).start()
    while done.acquire(timeout=60):
        yield from itertools.repeat(None, group)


def copy(source: Path, out: Path) -> int:
    """The disk's part in a build: the same bytes written once. Counts MiB."""
    copies = [shutil.copyfile(path, out / path.name) for path in files.hdf5_files(source)]
    return sum(path.stat().st_size for path in copies) >> 20


def sequential(built: Path, workload: str) -> Iterator[None]:
    """One epoch: each shard from its start to its end."""
    buffer = bytearray(1 << 20)
    for path in sorted(built.rglob("*tfrecord*")):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    yield None
