"""LitData's streaming loader, on uncompressed chunks, which it maps into memory."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from . import arrays, files, peers
from .arrays import Batch

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"  # read on import; the check goes online

import litdata
from litdata.streaming import Cache

_SMALL_ROWS_A_CHUNK = 4096


def build(source: Path, out: Path, workload: str) -> int:
    """Small rows as tokens, its quickest items. Large ones as tensors, which it does not copy."""
    columns = arrays.joined(peers.blocks(source, out, workload))
    first = next(iter(columns.values()))
    if workload in peers.SMALL:
        tokens = _SMALL_ROWS_A_CHUNK * first.shape[1]
        cache = Cache(str(out), chunk_size=tokens, item_loader=litdata.TokensLoader())
        for number, row in enumerate(first):
            cache[number] = row
    else:
        cache = Cache(str(out), chunk_bytes="256MB")
        for number in range(len(first)):
            cache[number] = {name: torch.from_numpy(rows[number]) for name, rows in columns.items()}
    cache.done()
    cache.merge()
    return len(first)


def read(built: Path, workload: str) -> Iterator[Batch]:
    """Worker processes are slower on two cores, and worker threads help only with cubes."""
    workers = files.THREADS if workload == "cubes" else 0
    decode, is_small = peers.Decoder(built), workload in peers.SMALL

    def collate(items: list) -> Batch:
        if is_small:
            return decode({peers.PACKED: np.concatenate(items).reshape(len(items), -1)})
        return decode({name: [item[name].numpy() for item in items] for name in items[0]})

    dataset = litdata.StreamingDataset(
        str(built),
        item_loader=litdata.TokensLoader(decode.kind.itemsize) if is_small else None,
        shuffle=True,
        drop_last=True,
        batch_decode=0,  # decoding windows of large items is many times slower
    )
    loader = litdata.StreamingDataLoader(
        dataset,
        batch_size=files.BATCH_SIZES[workload],
        collate_fn=collate,
        num_workers=workers,
        backend="thread",
        persistent_workers=workers > 0,
    )
    while True:
        yield from loader
