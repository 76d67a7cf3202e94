"""LitData's streaming loader, on uncompressed chunks, which it maps into memory."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from . import arrays, files, peers
from .forms import Batch
from .workloads import WORKLOADS

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"  # read on import; the check goes online

import litdata
from litdata.streaming import Cache, downloader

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
    loader = _loader(built, workload, str(built))
    while True:
        yield from loader


def fetch(built: Path, workload: str, url: str) -> Iterator[Batch]:
    """It reads no web server, but its requests to a bucket are the same as to one."""
    endpoint, _, bucket = url.rpartition("/")
    keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
    os.environ.update(keys, AWS_ENDPOINT_URL=endpoint, AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(AWS_DEFAULT_REGION="us-east-1")
    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # it has no option for that
    cache = tempfile.mkdtemp(dir=built.parent / "caches")
    options = {"storage_options": {"endpoint_url": endpoint}, "cache_dir": cache}
    yield from _loader(built, workload, f"s3://{bucket}/", **options)


def _loader(built: Path, workload: str, location: str, **options: object) -> Iterable[Batch]:
    """Worker processes are slower on two cores, and worker threads help only with cubes."""
    workers = files.THREADS if workload == "cubes" else 0
    decode, is_small = peers.Decoder(built), workload in peers.SMALL

    def collate(items: list) -> Batch:
        if is_small:
            return decode({peers.PACKED: np.concatenate(items).reshape(len(items), -1)})
        return decode({name: [item[name].numpy() for item in items] for name in items[0]})

    dataset = litdata.StreamingDataset(
        location,
        item_loader=litdata.TokensLoader(decode.kind.itemsize) if is_small else None,
        shuffle=True,
        drop_last=True,
        batch_decode=0,  # decoding windows of large items is many times slower
        **options,
    )
    return litdata.StreamingDataLoader(
        dataset,
        batch_size=WORKLOADS[workload].batch_size,
        collate_fn=collate,
        num_workers=workers,
        backend="thread",
        persistent_workers=workers > 0,
    )
