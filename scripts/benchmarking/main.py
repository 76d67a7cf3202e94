"""Runs each workload beside its baselines, and prints the ratios."""

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from . import files, inputs, jobs, report, serving

_SAMPLE_SECONDS = 0.05
_LATENCY_SECONDS = 0.02
_EVERY_BUILD = {**jobs.BUILDS, **jobs.PREPARATIONS, **jobs.SCALING}
_REAL_INPUTS = ("cubes", "points", "digits", "photos")


class Bench:
    def __init__(self, work: Path, real: dict[str, Path]) -> None:
        self._work, self._real = work, real

    def source(self, name: str) -> Path:
        return self._real.get(name) or inputs.ensure(self._work / "inputs", name)

    def _output(self, job: str, contestant: str) -> Path:
        return self._work / "built" / re.sub(r"\W+", "_", f"{job} {contestant}")

    def build(self, job: str, contestant: str) -> dict[str, float]:
        entry, out = _EVERY_BUILD[job][contestant], self._output(job, contestant)
        source = self.source(str(entry.source))
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        _warm(source / str(entry.options.get("file", "")))
        result = _run(entry, [source, out])
        result["bytes"] = sum(path.stat().st_size for path in out.rglob("*tfrecord*"))
        out.with_suffix(".json").write_text(json.dumps(result))
        if job in jobs.SCALING:
            shutil.rmtree(out)
        return result

    def read(self, job: str, contestant: str) -> dict[str, float]:
        entry = jobs.READS[job][contestant]
        (workload,) = files.BATCH_SIZES.keys() & job.split()
        extra = {"batch_size": files.BATCH_SIZES[workload], "first_batch": job.startswith("first")}
        if isinstance(entry.source, str):
            folder = self.source(entry.source)
        else:
            folder = self._output(*entry.source)
            if not folder.with_suffix(".json").exists():
                self.build(*entry.source)
            if job.endswith("cold") or job.startswith("fetch"):
                extra["epoch"] = json.loads(folder.with_suffix(".json").read_text())["count"]
        _warm(folder)
        if "url" in entry.options:
            return _run_with_a_server(
                entry, folder, 1e9 / 8 if "Gbit" in job else math.inf, **extra
            )
        if extra["first_batch"]:
            _run(entry, [folder], **extra)  # fills the caches of compiled code
        return _run(entry, [folder], **extra, cold=job.endswith("cold"))


def _run_with_a_server(
    entry: jobs.Entry, folder: Path, rate: float, **extra: object
) -> dict[str, float]:
    (caches := folder.parent / "caches").mkdir(exist_ok=True)
    try:
        with (
            serving.nginx(folder.parent) as near,
            serving.delayed(near, _LATENCY_SECONDS, rate) as port,
        ):
            url = f"http://{serving.LOOPBACK}:{port}/{folder.name}"
            entry = dataclasses.replace(entry, options={**entry.options, "url": url})
            return _run(entry, [folder], **extra)
    finally:
        shutil.rmtree(caches)


def _warm(source: Path) -> None:
    """Reads the files into the page cache, and lets earlier writes finish."""
    os.sync()
    buffer = bytearray(1 << 20)
    for path in filter(Path.is_file, [source, *source.rglob("*")]):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def _run(entry: jobs.Entry, paths: list[Path], **extra: object) -> dict[str, float]:
    job = {"function": entry.function, "options": entry.options, "paths": list(map(str, paths))}
    job_text = json.dumps({**job, **extra, "launched": time.time()})
    command = [sys.executable, "-m", "benchmarking.contestant", job_text]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=environment)
        peak, family, samples = 0, [process], 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                if (samples := samples + 1) % 20 == 0:  # listing children is the costly part
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(_SAMPLE_SECONDS)
        log.seek(0)
        output = log.read()
    if process.returncode:
        sys.exit(f"{entry.function} failed:\n{output[-4000:]}")
    last = next(line for line in reversed(output.splitlines()) if line.startswith('{"rate"'))
    result = json.loads(last)
    return {**result, "memory": peak + result["held"]}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="such as 'read (cubes|points)$'"
    )
    parser.add_argument("--contestants", default="", metavar="REGEX", help="such as 'batches|DALI'")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--work_dir", "--work-dir", type=Path, help="keep inputs here between runs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save every run")
    for name in _REAL_INPUTS:
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=f"real {name} to use")
    return parser.parse_args()


def _left_out() -> set[str]:
    """The optional contestants that are not installed."""
    missing = set()
    for name, (module, package) in jobs.OPTIONAL.items():
        if not all(map(importlib.util.find_spec, (module.partition(".")[0], module))):
            print(f"{name} is left out. To include it: pip install {package}")
            missing.add(name)
    return missing


def main() -> None:
    args = _arguments()
    real = {name: vars(args)[name].absolute() for name in _REAL_INPUTS if vars(args)[name]}
    left_out = _left_out()
    runs: dict[str, dict[str, list[dict[str, float]]]] = {}
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench((args.work_dir or Path(temporary)).absolute(), real)
        for job, entries in {**jobs.BUILDS, **jobs.READS, **jobs.SCALING}.items():
            names = [n for n in entries if re.search(args.contestants, n) and n not in left_out]
            if any("url" in entry.options for entry in entries.values()) and not shutil.which(
                "nginx"
            ):
                print(f"{job} is left out. To include it, install nginx.")
                continue
            rounds = 1 if job.endswith("plan") else args.rounds
            for name in names * rounds if re.search(args.only, job) else []:
                result = (bench.read if job in jobs.READS else bench.build)(job, name)
                runs.setdefault(job, {}).setdefault(name, []).append(result)
                print(f"{job}, {name}: {report.progress(job, result)}", flush=True)
                if args.json:
                    args.json.write_text(json.dumps(runs, indent=1))
    print(f"\n{report.processor()}\n\n{report.ratios(runs)}\n\n{report.absolutes(runs)}")


if __name__ == "__main__":
    main()
