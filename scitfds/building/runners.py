"""Where the jobs of a build run: on threads here, or on a dask.distributed cluster."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, TypeVar

import psutil

from scitfds.errors import ScitfdsError, UsageError
from scitfds.support.console import notice
from scitfds.support.machine import usable_cores

if TYPE_CHECKING:
    import distributed

T = TypeVar("T")
Tasks = Sequence[Callable[[], int]]  # each returns how much it has done
Report = Callable[[int], object]

_MEMORY_PER_WORKER = 512 << 20
_CONNECT_SECONDS = 15
_MAX_QUEUED = 4096
_current = threading.local()


@dataclasses.dataclass(frozen=True)
class TaskRunner:
    """Runs tasks in any order, and reports each result. It raises the first error."""

    run: Callable[[Tasks, Report], None]
    threads: int = 0  # none on a cluster

    def __call__(self, tasks: Tasks, report: Report = lambda _: None) -> None:
        self.run(tasks, report)


def stop_if_cancelled() -> None:
    """Long tasks call this, so that Ctrl-C and errors elsewhere need not wait for them."""
    if any(event.is_set() for event in getattr(_current, "cancellations", ())):
        raise futures.CancelledError


@contextlib.contextmanager
def open_runner(workers: int | None, scheduler: str | None) -> Iterator[TaskRunner]:
    if not scheduler:
        affordable = psutil.virtual_memory().available // _MEMORY_PER_WORKER
        count = workers or max(1, min(usable_cores(), affordable))
        yield TaskRunner(functools.partial(_in_slots, count, threading.Semaphore(count)), count)
        return
    try:
        import distributed

        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ImportError as error:
        remedy = "Install the `cluster` extra, or run `pip install distributed`."
        raise UsageError(f"--scheduler needs dask.distributed. {remedy}") from error
    except (OSError, ValueError) as error:
        cause = f"No Dask scheduler answers at {scheduler} ({error})"
        raise UsageError(f"{cause}. Check the address it printed.") from error
    with client:
        if not client.nthreads():
            notice(f"The scheduler at {scheduler} has no workers yet. Waiting for some.")
        yield TaskRunner(functools.partial(_on_cluster, client))


def _in_slots(count: int, slots: threading.Semaphore, tasks: Tasks, report: Report) -> None:
    """Splits that are written side by side share the workers."""

    def run(task: Callable[[], int]) -> int:
        with slots:
            stop_if_cancelled()
            return task()

    on_threads(count, [functools.partial(run, task) for task in tasks], report)


def on_threads(count: int, tasks: Sequence[Callable[[], T]], report: Callable[[T], object]) -> None:
    waiting, cancelled = iter(tasks), threading.Event()
    cancellations = (*getattr(_current, "cancellations", ()), cancelled)

    def work() -> None:
        _current.cancellations = cancellations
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


def ahead(reads: Iterable[Callable[[], T]], lanes: int) -> Generator[T, None, None]:
    """Their results in order. With several lanes, the next ones are read meanwhile."""
    if lanes == 1:
        yield from (read() for read in reads)
        return
    pool = futures.ThreadPoolExecutor(lanes, "scitfds-read")
    running = collections.deque[futures.Future[T]]()
    try:
        for read in reads:
            running.append(pool.submit(read))
            if len(running) > lanes:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _on_cluster(client: distributed.Client, tasks: Tasks, report: Report) -> None:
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
