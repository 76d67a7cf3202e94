"""Runs one contestant once, and prints its result as JSON.

Given a job, it does that in this fresh process. Given `--fork MODULE...`, it imports those, and
does each job that comes on a line of its input in a new child, which spares the imports' time.
"""

import contextlib
import importlib
import itertools
import json
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

ON_TENSORFLOW = ("ours", "script", "stock")
TENSORFLOW = ("tensorflow", "tensorflow_datasets")
_LONGEST_FILL_SECONDS = 3.0
# Of the sources, and of what is written. A real cache would not drop what was just read ahead.
_EVICTING_SECONDS = 4.0, 0.5


def _rate(batches: Iterator[object], batch_size: int, seconds: float, most: float = 1e99) -> float:
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds and count < most:
        # A whole pass at once says how many examples it had.
        count += done if isinstance(done := next(batches), int) else batch_size
    return count / elapsed


def _steady_rate(batches: Iterator[object], job: dict) -> dict[str, float]:
    batch_size, seconds = job["batch_size"], job["seconds"]
    next(batches)
    _rate(batches, batch_size, _LONGEST_FILL_SECONDS, job.get("fill", 0))
    _rate(batches, batch_size, seconds / 2)
    if not job.get("sample_lock"):
        return {"rate": _rate(batches, batch_size, seconds)}
    from .lock import LockSampler

    with (sampler := LockSampler()).sampling():
        _rate(batches, batch_size, seconds / 10)  # takes what was made ready meanwhile
        return {"rate": _rate(batches, batch_size, seconds), "lock": sampler.share}


def _evict(folder: Path, pattern: str = "*tfrecord*") -> None:
    os.sync()
    for path in folder.rglob(pattern):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _one_epoch(batches: Iterable[object], batch_size: int, count: int) -> None:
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


def _own_memory() -> int:
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


def _leaves(batch: object, name: str = "") -> dict[str, np.ndarray]:
    if isinstance(batch, dict):
        pairs = (_leaves(v, f"{name}/{k}".lstrip("/")).items() for k, v in batch.items())
        return dict(itertools.chain.from_iterable(pairs))
    return {name: np.array(batch.numpy() if hasattr(batch, "numpy") else batch)}


def _finish(result: dict[str, float]) -> None:
    if "tensorflow" in sys.modules and not any(
        f"benchmarking.{module}" in sys.modules for module in ON_TENSORFLOW
    ):
        sys.exit("This contestant imported TensorFlow, which it must do without.")
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # PyTorch reports a killed worker as an error
    for worker in multiprocessing.active_children():
        worker.kill()  # or it would compete with the next contestant
    print("\n" + json.dumps({**result, "held": _files_in_memory()}), flush=True)
    os._exit(0)  # freeing an autotuned iterator can block for seconds


def _disk_bytes() -> dict[str, int]:
    """Of this process, and of the children that have ended."""
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return {"read": int(counts["read_bytes"]), "written": int(counts["write_bytes"])}


def _keep_evicting(folder: Path, seconds: float) -> None:
    """Stands in for a small memory: no page stays in the cache for long."""
    while True:
        time.sleep(seconds)
        for path in (Path(top, n) for top, _, names in os.walk(folder) for n in names):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _time_a_build(call: Callable[..., int], paths: list[Path], options: dict) -> None:
    if is_cold := options.pop("cold", False):
        _evict(paths[0], "*.hdf5")
        for each in zip(paths, _EVICTING_SECONDS, strict=True):
            threading.Thread(target=_keep_evicting, args=each, daemon=True).start()
    before, start = _disk_bytes(), time.perf_counter()
    count = call(*paths, **options)
    if is_cold:
        os.sync()
    seconds = time.perf_counter() - start
    moved = {kind: size - before[kind] for kind, size in _disk_bytes().items()}
    _finish({"rate": count / seconds, "seconds": seconds, "count": count, **moved})


def run(job: dict) -> None:
    module, _, function = job["function"].partition(".")
    for name in TENSORFLOW if module in ON_TENSORFLOW else ():
        importlib.import_module(name)
    call = getattr(importlib.import_module(f"benchmarking.{module}"), function)
    paths, at_start = list(map(Path, job["paths"])), _own_memory()
    if "batch_size" not in job:
        if "before" in job["options"]:
            getattr(sys.modules[call.__module__], job["options"].pop("before"))(*paths)
        _time_a_build(call, paths, job["options"])
    batches = call(*paths, **job["options"])
    if job.get("cold"):
        _evict(paths[0])
    if job.get("epoch"):
        _one_epoch(batches, job["batch_size"], job["epoch"])
    iterator = iter(batches)  # held, so that stopping it is not timed
    if job.get("save_to"):
        steps = enumerate(itertools.islice(iterator, max(job["steps"]) + 1))
        saved = [_leaves(batch) for step, batch in steps if step in job["steps"]]
        Path(job["save_to"]).write_bytes(pickle.dumps(saved))
        _finish({"rate": 0})
    if job.get("first_batch"):
        next(iterator)
        seconds = time.time() - job["launched"]
        _finish({"rate": 1 / seconds, "seconds": seconds})
    _finish({**_steady_rate(iterator, job), "at_start": at_start})


def serve(modules: Iterable[str]) -> None:
    for name in modules:
        importlib.import_module(name)
    for job in map(json.loads, sys.stdin):
        if child := os.fork():
            print(child, flush=True)
            os.waitpid(child, 0)
            continue
        log = os.open(job["log"], os.O_WRONLY)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log, stream.fileno())
        try:
            run(job)
        except BaseException:
            traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    if sys.argv[1] == "--fork":
        serve(sys.argv[2:])
    else:
        run(json.loads(sys.argv[1]))
