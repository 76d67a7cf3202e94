"""Takes records out of a buffer in another order, with the checksums that guard a spill."""

import functools
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
from isal import isal_zlib

from scitfds.storage.tfrecord.encoding import Buffer
from scitfds.support.machine import is_numba_loaded
from scitfds.support.ragged import offsets_of

B = TypeVar("B", bytes, memoryview)
# Below this, Python's work for each record costs more than another copy of it.
SHORT_BYTES = 1 << 10
_BATCH_BYTES = 512 << 10  # stays in the processor's cache


def check_of(pieces: Iterable[Buffer]) -> int:
    return functools.reduce(lambda crc, piece: isal_zlib.crc32(piece, crc), pieces, 0)


def cuts(sizes: np.ndarray, limit: int) -> Iterator[slice]:
    """Runs of records that take about `limit` bytes."""
    starts = offsets_of(sizes)[:-1]
    edges = [0, *(np.flatnonzero(np.diff(starts // limit)) + 1).tolist(), len(sizes)]
    return map(slice, edges, edges[1:])


def checks_of(records: Iterable[Buffer]) -> np.ndarray:
    return np.fromiter(map(isal_zlib.crc32, records), np.uint32)


def rearranged(data: Buffer, starts: np.ndarray, sizes: np.ndarray) -> tuple[Buffer, np.ndarray]:
    """The records that have these starts and sizes in `data`, end to end, and their checks."""
    starts, sizes = starts.astype(np.int64), sizes.astype(np.int64)
    if not _has_kernels():
        records = sliced(memoryview(data), starts, starts + sizes)
        return b"".join(records), checks_of(records)
    from scitfds.building.record_kernels import pick

    if (starts + sizes).max() > len(data):
        raise IndexError("a record lies outside its buffer")
    joined, checks = np.empty(sizes.sum(), np.uint8), np.empty(len(sizes), np.uint32)
    pick(np.frombuffer(data, np.uint8).ctypes.data, starts, sizes, joined.ctypes.data, checks)
    return joined.data, checks


def in_batches(joined: Buffer, sizes: np.ndarray) -> Iterator[list[bytes]]:
    """Each is cut from what `rearranged` gave when it is needed."""
    offsets = offsets_of(sizes)
    for rows in cuts(sizes, _BATCH_BYTES):
        edges = offsets[rows.start : rows.stop + 1]
        if isinstance(joined, bytes):
            yield sliced(joined, edges[:-1], edges[1:])
        else:
            from scitfds.loading.kernels.strings import as_objects

            yield as_objects(np.frombuffer(joined, np.uint8), edges).tolist()


def sliced(data: B, starts: np.ndarray, stops: np.ndarray) -> list[B]:
    return [data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def _has_kernels() -> bool:
    """Only a build of many rows loads Numba, to hash their keys."""
    if not is_numba_loaded():
        return False
    from scitfds.building.record_kernels import IS_USABLE

    return IS_USABLE
