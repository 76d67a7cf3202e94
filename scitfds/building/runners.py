"""Where the jobs of a build run: on threads here, or on a dask.distributed cluster."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import TYPE_CHECKING

import psutil

from scitfds.errors import ScitfdsError, UsageError
from scitfds.support.console import notice
from scitfds.support.machine import usable_cores

if TYPE_CHECKING:
    import distributed

Task = Callable[[], int]  # returns how much it has done
# Runs the tasks in any order, and reports each result. It raises the first error.
Runner = Callable[[Sequence[Task], Callable[[int], object]], None]

_MEMORY_PER_WORKER = 512 << 20
_CONNECT_SECONDS = 15
_MAX_QUEUED = 4096
_current = threading.local()


def stop_if_cancelled() -> None:
    """Long tasks call this, so that Ctrl-C and errors elsewhere need not wait for them."""
    cancelled = getattr(_current, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise futures.CancelledError


@contextlib.contextmanager
def open_runner(workers: int | None, scheduler: str | None) -> Iterator[Runner]:
    if scheduler:
        with _connect(scheduler) as client:
            if not client.nthreads():
                notice(f"The scheduler at {scheduler} has no workers yet. Waiting for some.")
            yield lambda tasks, report: _on_cluster(client, tasks, report)
    else:
        affordable = psutil.virtual_memory().available // _MEMORY_PER_WORKER
        count = workers or max(1, min(usable_cores(), affordable))
        yield lambda tasks, report: _on_threads(count, tasks, report)


def _on_threads(count: int, tasks: Sequence[Task], report: Callable[[int], object]) -> None:
    waiting, cancelled = iter(tasks), threading.Event()

    def work() -> None:
        _current.cancelled = cancelled
        for task in waiting:
            stop_if_cancelled()
            report(task())

    # The caller may clean up after an error and try again, so nothing may still be writing.
    with futures.ThreadPoolExecutor(count, "scitfds-build") as pool:
        try:
            for worker in futures.as_completed([pool.submit(work) for _ in range(count)]):
                worker.result()
        finally:
            cancelled.set()


def _connect(address: str) -> distributed.Client:
    try:
        import distributed
    except ImportError as error:
        raise UsageError(
            "--scheduler needs dask.distributed. Install the `cluster` extra, or run "
            "`pip install distributed`."
        ) from error
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({error}). Check the address it printed."
        ) from error


def _on_cluster(
    client: distributed.Client, tasks: Sequence[Task], report: Callable[[int], object]
) -> None:
    """Tasks name files on the shared file system, and leave their results there."""
    import distributed

    waiting = (client.submit(task, pure=False) for task in tasks)
    submitted = set(itertools.islice(waiting, _MAX_QUEUED))
    running = distributed.as_completed(submitted, loop=client.loop)
    try:
        for future in running:
            report(future.result())
            submitted.discard(future)
            for another in itertools.islice(waiting, 1):
                submitted.add(another)
                running.add(another)
    except (distributed.KilledWorker, futures.CancelledError) as error:
        raise ScitfdsError(
            f"The cluster at {client.scheduler.address} gave up on a job ({error}). See the "
            "workers' logs and memory limits, then run the same command to resume."
        ) from error
    finally:
        if submitted and client.status == "running":
            client.cancel(list(submitted))
