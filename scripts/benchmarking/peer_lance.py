"""Lance's random access, on uncompressed columns of fixed width, from two threads."""

import collections
import ctypes
import errno
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from lance.file import LanceFileReader

from . import arrays, files, peers
from .forms import Batch

_NAME = "examples.lance"
_IO_URING_SETUP = 425


def _binary(rows: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(rows.shape[1]), len(rows), [None, pa.py_buffer(rows)])


def _rows(binary: pa.Array) -> np.ndarray:
    return np.frombuffer(binary.buffers()[1], np.uint8).reshape(len(binary), -1)


def build(source: Path, out: Path, workload: str) -> int:
    blocks = peers.blocks(source, out, workload)
    table = pa.concat_tables(pa.table({k: _binary(v) for k, v in b.items()}) for b in blocks)
    plain = {"lance-encoding:compression": "none"}
    schema = pa.schema([field.with_nullable(False).with_metadata(plain) for field in table.schema])
    lance.write_dataset(table.cast(schema), out / _NAME, max_rows_per_file=len(table))
    return len(table)


def _has_io_uring() -> bool:
    """Containers often forbid it. Where they do not, a call without parameters is a bad address."""
    ctypes.CDLL(None, use_errno=True).syscall(_IO_URING_SETUP, 1, None)
    return ctypes.get_errno() == errno.EFAULT


def read(built: Path, workload: str) -> Iterator[Batch]:
    """By the file's own reader, which is quicker than the dataset's `take`."""
    os.environ["LANCE_URING_CURRENT_THREAD"] = "1"
    (path,) = (built / _NAME / "data").iterdir()
    uri = f"file+uring://{path}" if _has_io_uring() else str(path)
    decode, own = peers.Decoder(built), threading.local()

    def open_reader() -> None:
        own.reader = LanceFileReader(uri)  # threads cannot share one

    def fetch(rows: np.ndarray) -> Batch:
        table = own.reader.take_rows(np.sort(rows).tolist()).to_table().combine_chunks()
        return decode({name: _rows(table[name].chunk(0)) for name in table.column_names})

    pool = ThreadPoolExecutor(files.THREADS, initializer=open_reader)
    under_way: collections.deque[Future[Batch]] = collections.deque()
    for rows in arrays.shuffled(LanceFileReader(uri).num_rows(), workload):
        under_way.append(pool.submit(fetch, rows))
        if len(under_way) > files.THREADS:
            yield under_way.popleft().result()
