"""A loader inside the worker processes of a PyTorch `DataLoader`, each of which has a copy."""

import mmap
import multiprocessing.context
import multiprocessing.reduction
import os
import sys
import tempfile
import weakref
from typing import NamedTuple, Protocol

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.options import Options

_NO_FILE, _BYTES = -1, 16


class _SentFile(Protocol):
    def detach(self) -> int: ...


class Worker(NamedTuple):
    number: int
    among: int


def this_worker() -> Worker | None:
    """None unless this process iterates over a dataset for a `DataLoader`."""
    data = sys.modules.get("torch.utils.data")
    info = data.get_worker_info() if data and hasattr(data, "get_worker_info") else None
    if data and info and isinstance(info.dataset, data.IterableDataset):
        return Worker(info.id, info.num_workers)
    return None


def check_own_share(options: Options, is_copy: bool) -> None:
    """Refuses a loader whose examples the other workers would give too."""
    worker = this_worker()
    if worker is None or worker.among == 1:
        return
    rank = options.share.rank
    each, rest = divmod(options.share.world_size, worker.among)
    if is_copy:
        is_own = not rest and rank % worker.among == worker.number
    else:
        is_own = not rest and worker.number in (rank % worker.among, rank // each)
        is_own = is_own or options.world_size == 1  # such as with a dataset for each worker
    if not is_own or options.rank == "auto":
        raise UsageError(
            f"Each of this DataLoader's {worker.among} workers would give the same examples. Use "
            "scitfds.torch.loader in its place, or num_workers=0, since the loader has threads of "
            "its own; or give the DataLoader scitfds.data_source; or make a loader in each worker, "
            "with rank=info.id and world_size=info.num_workers from "
            "torch.utils.data.get_worker_info()."
        )


class Progress:
    """How far a worker's copy of a loader has come, in memory that it shares with the original.

    A `DataLoader` takes a new copy for each epoch, which would otherwise repeat the first.
    """

    def __init__(self, sent: _SentFile | None = None) -> None:
        self._map(_NO_FILE if sent is None else sent.detach())

    def _map(self, descriptor: int) -> None:
        self._descriptor, self._memory = descriptor, mmap.mmap(descriptor, _BYTES)
        if descriptor != _NO_FILE:
            weakref.finalize(self, os.close, descriptor)

    def read(self) -> tuple[int, int] | None:
        """The worker's next step, and the first of the next loop. None if no worker has begun."""
        step, next_start = np.frombuffer(self._memory, np.int64).tolist()
        return (step, next_start) if step else None

    def write(self, step: int, next_start: int) -> None:
        np.frombuffer(self._memory, np.int64)[:] = step, next_start

    def __reduce__(self) -> tuple[type["Progress"], tuple[object, ...]]:
        if multiprocessing.context.get_spawning_popen() is None:
            return Progress, ()
        if self._descriptor == _NO_FILE:  # which only a fork can share
            with tempfile.TemporaryFile(buffering=0) as file:
                file.write(self._memory[:])
                self._map(os.dup(file.fileno()))
        return Progress, (multiprocessing.reduction.DupFd(self._descriptor),)
