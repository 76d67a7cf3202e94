"""Runs one contestant once, in this fresh process, and prints its result as JSON."""

import importlib
import itertools
import json
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterable
from pathlib import Path

WARM_UP_SECONDS, READ_SECONDS = 2.0, 4.0
_ON_TENSORFLOW = ("ours", "script", "stock")


def _report_steady_rate(batches: Iterable[object], batch_size: int) -> None:
    iterator = iter(batches)
    next(iterator)
    for seconds in (WARM_UP_SECONDS, READ_SECONDS):
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            # A whole pass at once says how many examples it had.
            count += done if isinstance(done := next(iterator), int) else batch_size
    _finish({"rate": count / elapsed})


def _evict(folder: Path) -> None:
    os.sync()
    for path in folder.rglob("*tfrecord*"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _report_one_epoch(batches: Iterable[object], batch_size: int, count: int) -> None:
    start, iterator = time.perf_counter(), iter(batches)
    next(iterator)
    first = time.perf_counter() - start
    for _ in itertools.islice(iterator, count // batch_size - 1):
        pass
    _finish({"rate": count / (time.perf_counter() - start), "first": first})


def _files_in_memory() -> int:
    """Bytes that do not count as the process's own, though only it holds them."""
    links = (link for link in Path("/proc/self/fd").iterdir() if "/memfd:" in str(link.resolve()))
    return sum({stat.st_ino: stat.st_blocks * 512 for stat in map(os.stat, links)}.values())


def _report_first_batch(batches: Iterable[object], launched: float) -> None:
    iterator = iter(batches)  # held, so that stopping it is not timed
    next(iterator)
    seconds = time.time() - launched
    _finish({"rate": 1 / seconds, "seconds": seconds})


def _finish(result: dict[str, float]) -> None:
    if "tensorflow" in sys.modules and not any(
        f"benchmarking.{module}" in sys.modules for module in _ON_TENSORFLOW
    ):
        sys.exit("This contestant imported TensorFlow, which it must do without.")
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # PyTorch reports a killed worker as an error
    for worker in multiprocessing.active_children():
        worker.kill()  # or it would compete with the next contestant
    print("\n" + json.dumps({**result, "held": _files_in_memory()}), flush=True)
    os._exit(0)  # freeing an autotuned iterator can block for seconds


def main(job: dict) -> None:
    module, _, function = job["function"].partition(".")
    if module in _ON_TENSORFLOW:
        importlib.import_module("tensorflow")
        importlib.import_module("tensorflow_datasets")
    call = getattr(importlib.import_module(f"benchmarking.{module}"), function)
    paths = list(map(Path, job["paths"]))
    if "batch_size" not in job:
        if "before" in job["options"]:
            getattr(sys.modules[call.__module__], job["options"].pop("before"))(*paths)
        start = time.perf_counter()
        count = call(*paths, **job["options"])
        seconds = time.perf_counter() - start
        _finish({"rate": count / seconds, "seconds": seconds, "count": count})
    batches = call(*paths, **job["options"])
    if job.get("first_batch"):
        _report_first_batch(batches, job["launched"])
    if job.get("cold"):
        _evict(paths[0])
    if job.get("epoch"):
        _report_one_epoch(batches, job["batch_size"], job["epoch"])
    _report_steady_rate(batches, job["batch_size"])


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
