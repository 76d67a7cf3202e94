"""Where the jobs of a build run: on threads here, or on a dask.distributed cluster."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any, Protocol, TypeVar

import psutil

from scitfds.errors import ScitfdsError, UsageError
from scitfds.support.console import notice
from scitfds.support.machine import usable_cores

Job = TypeVar("Job")
Result = TypeVar("Result")

_MEMORY_PER_WORKER = 512 << 20
_CONNECT_SECONDS = 15
_current = threading.local()


class Runner(Protocol):
    def map(self, work: Callable[[Any, Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Calls `work(builder, job)` for each job. Results come as they finish."""


def stop_if_cancelled() -> None:
    """Long jobs call this, so that Ctrl-C and errors elsewhere need not wait for them."""
    cancelled = getattr(_current, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise futures.CancelledError


@contextlib.contextmanager
def open_runner(builder: Any, workers: int | None, scheduler: str | None) -> Iterator[Runner]:
    if scheduler:
        with _connect(scheduler) as client:
            yield _Cluster(builder, client, scheduler)
        return
    affordable = psutil.virtual_memory().available // _MEMORY_PER_WORKER
    runner = _Threads(builder, workers or max(1, min(usable_cores(), affordable)))
    try:
        yield runner
    finally:
        runner.stop()


class _Threads:
    def __init__(self, builder: Any, workers: int) -> None:
        self._builder, self._workers = builder, workers
        self._start()

    def _start(self) -> None:
        self._cancelled = threading.Event()
        self._pool = futures.ThreadPoolExecutor(
            self._workers, "scitfds-build", setattr, (_current, "cancelled", self._cancelled)
        )

    def stop(self) -> None:
        self._cancelled.set()
        self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[Any, Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        waiting = iter(jobs)
        running: set[futures.Future[Result]] = set()
        try:
            while True:
                room = itertools.islice(waiting, 2 * self._workers - len(running))
                running |= {self._pool.submit(work, self._builder, job) for job in room}
                if not running:
                    return
                done, running = futures.wait(running, return_when=futures.FIRST_COMPLETED)
                yield from (future.result() for future in done)
        except Exception:
            # The caller may clean up and try again, so nothing may still be writing.
            self.stop()
            self._start()
            raise


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise UsageError(
            "--scheduler needs dask.distributed. Install the `cluster` extra, or run "
            "`pip install distributed`."
        ) from None
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({error}). Check the address it printed."
        ) from None


class _Cluster:
    """Jobs name files on the shared file system, and results are counts and checksums."""

    _MAX_QUEUED = 4096

    def __init__(self, builder: Any, client: Any, address: str) -> None:
        self._builder, self._client, self._address = builder, client, address
        if not client.nthreads():
            notice(f"The scheduler at {address} has no workers yet. Waiting for some.")

    def map(self, work: Callable[[Any, Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        import distributed

        waiting = iter(jobs)
        running = distributed.as_completed(loop=self._client.loop)
        submitted = set()

        def submit(count: int) -> None:
            for job in itertools.islice(waiting, count):
                future = self._client.submit(work, self._builder, job, pure=False)
                submitted.add(future)
                running.add(future)

        try:
            submit(self._MAX_QUEUED)
            for future in running:
                yield future.result()
                submitted.discard(future)
                submit(1)
        except (distributed.KilledWorker, futures.CancelledError) as error:
            raise ScitfdsError(
                f"The cluster at {self._address} gave up on a job ({error}). See the workers' "
                "logs and memory limits, then run the same command to resume."
            ) from None
        finally:
            if submitted and self._client.status == "running":
                self._client.cancel(list(submitted))
