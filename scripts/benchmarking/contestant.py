"""Runs one contestant once, in this fresh process, and prints its result as JSON."""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

WARM_UP_SECONDS, READ_SECONDS = 2.0, 4.0


def _report_steady_rate(batches: Any, batch_size: int) -> None:
    iterator = iter(batches)
    next(iterator)
    for seconds in (WARM_UP_SECONDS, READ_SECONDS):
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            next(iterator)
            count += batch_size
    _finish({"rate": count / elapsed})


def _report_cold_rate(batches: Any, batch_size: int, folder: Path, count: int) -> None:
    """One epoch, from files that are not in the page cache."""
    os.sync()
    for path in folder.rglob("*tfrecord*"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start, iterator = time.perf_counter(), iter(batches)
    for _ in range(count // batch_size):
        next(iterator)
    _finish({"rate": count / (time.perf_counter() - start)})


def _finish(result: dict[str, float]) -> None:
    print("\n" + json.dumps(result), flush=True)
    os._exit(0)  # freeing an autotuned iterator can block for seconds


def main(job: dict[str, Any]) -> None:
    module, _, function = job["function"].partition(".")
    if module not in ("dali", "limit"):
        importlib.import_module("tensorflow")
        importlib.import_module("tensorflow_datasets")
    call = getattr(importlib.import_module(f"benchmarking.{module}"), function)
    paths = list(map(Path, job["paths"]))
    if "batch_size" not in job:
        start = time.perf_counter()
        count = call(*paths, **job["options"])
        seconds = time.perf_counter() - start
        _finish({"rate": count / seconds, "seconds": seconds, "count": count})
    batches = call(*paths, **job["options"])
    if job.get("cold_count"):
        _report_cold_rate(batches, job["batch_size"], paths[0], job["cold_count"])
    _report_steady_rate(batches, job["batch_size"])


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
