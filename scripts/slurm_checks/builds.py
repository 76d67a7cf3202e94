"""Builds through dask-jobqueue that lose a worker's job, compared with builds on threads."""

import contextlib
import functools
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from pathlib import Path

import h5py
import numpy as np
import psutil
from dask_jobqueue import SLURMCluster

from .daemons import output_of, require, wait_until

_FILES = _ROWS = _SHARDS = 16


def _write_source(folder: Path, side: int, **storage: object) -> Path:
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(_FILES):
        with h5py.File(folder / f"synthetic_{number}.h5", "w") as file:
            cubes = random.integers(0, 4, (_ROWS, side, side, side), np.uint16)
            file.create_dataset("cube", data=cubes, **storage)
            file["id"] = number * _ROWS + np.arange(_ROWS)
    return folder


def _convert(source: Path, data_dir: Path, *flags: str) -> None:
    options = ["--name=cubes", f"--num_shards={_SHARDS}", f"--data_dir={data_dir}", *flags]
    said = output_of(sys.executable, "-m", "scitfds", "convert", source, *options)
    is_direct = "straight from" in said
    require(is_direct == (source.name == "uncompressed"), f"Not the way to be checked: {said}")


def _files(folder: Path) -> dict[str, int]:
    """Sizes by relative name, of a folder that may be changing."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                sizes[str(path.relative_to(folder))] = path.stat().st_size
    return sizes


def _size(folder: Path) -> int:
    return sum(_files(folder).values())


def _shards(folder: Path) -> list[str]:
    return [name for name in _files(folder) if name.endswith(f"-of-{_SHARDS:05}")]


@contextlib.contextmanager
def _cluster(jobs: int) -> Iterator[SLURMCluster]:
    with SLURMCluster(
        cores=2,
        processes=1,  # Dask does not replace a lost job that had several
        memory="3GB",
        walltime="00:10:00",
        interface="lo",
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard"],
    ) as cluster:
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)
        wait_until(lambda: len(cluster.scheduler.workers) == jobs, "the workers have joined")
        yield cluster
    wait_until(lambda: not output_of("squeue", "--noheader"), "the workers' jobs have ended")


def _cancel_a_writer(
    data_dir: Path, is_halfway: Callable[[], bool], signal: list[str], ended: threading.Event
) -> str | None:
    """Cancels the job of a worker that is writing a file, and names the job."""
    jobs = {
        process: job
        for process in psutil.process_iter(["environ"])
        if (job := (process.info["environ"] or {}).get("SLURM_JOB_ID"))
    }
    while not ended.wait(0.005):
        for process, job in jobs.items() if is_halfway() else ():
            process.suspend()  # or so small a task would be over before scancel has started
            if any(
                Path(file.path).is_relative_to(data_dir) and file.mode != "r"
                for file in process.open_files()
            ):
                output_of("scancel", *signal, job)
                return job
            process.resume()
    return None


def _build_and_cancel(
    source: Path, data_dir: Path, is_halfway: Callable[[], bool], signal: list[str], jobs: int
) -> None:
    ended = threading.Event()
    with _cluster(jobs) as cluster, futures.ThreadPoolExecutor(1) as pool:
        cancelling = pool.submit(_cancel_a_writer, data_dir, is_halfway, signal, ended)
        try:
            _convert(source, data_dir, "--scheduler", cluster.scheduler_address)
        finally:
            ended.set()
        require(cancelling.result(), "The build ended before a worker was seen writing.")
        running = ["squeue", "--noheader", "--format=%i"]
        wait_until(
            lambda: cancelling.result() not in output_of(*running).split(), "the job is gone"
        )


def _content(path: Path) -> object:
    if path.name == "scitfds_manifest.json":  # it holds the time, and a digest that covers it
        return json.loads(path.read_text()) | {"built_at": None, "xxh128": None}
    return path.read_bytes()


def _compare(built: Path, local: Path) -> None:
    names = _files(local).keys()
    require(len(_shards(local)) == _SHARDS, f"{local} lacks shards.")
    require(not (odd := names ^ _files(built).keys()), f"Only one build has {sorted(odd)}.")
    differing = [name for name in names if _content(built / name) != _content(local / name)]
    require(not differing, f"The builds differ in {differing}.")


def check_builds(work: Path) -> Iterator[str]:
    # 272 MB, since a smaller split is not written straight from its sources.
    plain = _write_source(work / "uncompressed", 81)
    gzip = _write_source(work / "gzip", 48, compression="gzip", chunks=(_ROWS, 24, 24, 24))
    for source in plain, gzip:
        _convert(source, source.with_suffix(".local"))
    # Compressed sources are first encoded to a spill, so half the bytes come before any shard.
    moments: dict[str, Callable[[Path], bool]] = {
        "bytes": lambda folder: _size(folder) >= _size(folder.with_suffix(".local")) / 2,
        "shards": lambda folder: len(_shards(folder)) >= _SHARDS / 2,
    }
    kill = ["--full", "--signal=KILL"]  # a plain scancel sends SIGTERM first
    cases = [
        (plain, "shards", [], 2),
        (plain, "bytes", kill, 1),
        (gzip, "bytes", [], 2),
        (gzip, "shards", kill, 2),
    ]
    for source, moment, signal, jobs in cases:
        built = source.with_suffix(f".{moment}")
        _build_and_cancel(source, built, functools.partial(moments[moment], built), signal, jobs)
        _compare(built, source.with_suffix(".local"))
        how = " ".join(["scancel", *signal])
        yield f"{source.name} source, {how} of 1 job of {jobs} at half the {moment}: same files"
