"""The machine's limit: reading a batch's bytes and writing its output, with no decoding."""

import itertools
import json
import os
import queue
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from . import files

_PIECE_BYTES = 256 << 10
_OUTPUT_BYTES = {"cubes": 128**3 * 4 * 4, "photos": 224 * 224 * 3 * 4}
_BATCHES_BYTES = 8 << 20


def read(built: Path, workload: str) -> Iterator[None]:
    manifest = next(built.rglob("scitfds_manifest.json"))
    shards = json.loads(manifest.read_text())["splits"]["train"]["shards"]
    record = sum(shard["size"] for shard in shards) // sum(s["num_examples"] for s in shards)
    size = files.BATCH_SIZES[workload]
    reads, writes = size * record, size * _OUTPUT_BYTES.get(workload, record)
    # Small batches are reported in groups, so that the reporting is not what is measured.
    group = max(1, _BATCHES_BYTES // writes)
    done: queue.Queue[None] = queue.Queue(files.THREADS)

    def work() -> None:
        piece = np.empty(_PIECE_BYTES, np.uint8)
        outputs = [np.empty(group * writes, np.uint8) for _ in range(2)]
        pieces = itertools.cycle(
            (fd, offset)
            for shard in np.random.default_rng().permutation(shards)
            for fd in [os.open(manifest.with_name(shard["name"]), os.O_RDONLY)]
            for offset in range(0, shard["size"], _PIECE_BYTES)
        )
        owed = 0
        for output in itertools.cycle(outputs):
            owed += group * reads
            while owed > 0:
                fd, offset = next(pieces)
                owed -= os.preadv(fd, [piece.data], offset)
            output.fill(1)
            done.put(None)

    for _ in range(files.THREADS):
        threading.Thread(target=work, daemon=True).start()
    while True:
        yield from [done.get()] * group


def copy(source: Path, out: Path) -> int:
    """The disk's part in a build: the same bytes written once. Counts MiB."""
    copies = [shutil.copyfile(path, out / path.name) for path in files.hdf5_files(source)]
    return sum(path.stat().st_size for path in copies) >> 20
