"""One run of one contestant, with whatever must be built for it first."""

import dataclasses
import json
import math
import os
import pickle
import re
import shutil
from pathlib import Path

from . import inputs, jobs, serving
from .forms import Batch
from .launching import Launcher, Result
from .workloads import PATCHES_AN_EPOCH, WORKLOADS

_LATENCY_SECONDS = 0.02
_EVERY_BUILD = {**jobs.BUILDS, **jobs.PREPARATIONS, **jobs.SCALING}


class Bench:
    """A contestant whose name ends in `jobs.BEFORE` runs on the checkout `before`."""

    def __init__(
        self, work: Path, real: dict[str, Path], seconds: float, before: Path | None
    ) -> None:
        self._work, self._real, self._seconds = work, real, seconds
        self._now, self._before = Launcher(), Launcher(before) if before else Launcher()
        self._warmed: set[Path] = set()

    def _launcher(self, contestant: str) -> Launcher:
        return self._before if contestant.endswith(jobs.BEFORE) else self._now

    def _output(self, job: str, contestant: str) -> Path:
        return self._work / "built" / re.sub(r"\W+", "_", f"{job} {contestant}")

    def folder(self, source: jobs.Source) -> Path:
        if isinstance(source, str):
            return self._real.get(source) or inputs.ensure(self._work / "inputs", source)
        if not self._output(*source).with_suffix(".json").exists():
            print(f"Building for later: {', '.join(source)}", flush=True)
            self.build(*source, fork=True)
        return self._output(*source)

    def build(self, job: str, contestant: str, fork: bool = False) -> Result:
        entry = _EVERY_BUILD[job][contestant.removesuffix(jobs.BEFORE)]
        sources, out = list(map(self.folder, entry.sources)), self._output(job, contestant)
        out.with_suffix(".json").unlink(missing_ok=True)
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        if not entry.options.get("cold"):
            _warm(sources[0] / str(entry.options.get("file", "")))
        self._warmed.clear()
        result = self._launcher(contestant).run(entry, [*sources, out], fork)
        result["bytes"] = sum(path.stat().st_size for path in out.rglob("*tfrecord*"))
        if job in jobs.SCALING or "cold" in job or contestant.endswith(jobs.BEFORE):
            shutil.rmtree(out)
        else:
            out.with_suffix(".json").write_text(json.dumps(result))
        return result

    def first_batch(self, job: str, contestant: str) -> Batch:
        """Without shuffling."""
        entry = jobs.READS[job][contestant]
        entry = dataclasses.replace(entry, options={**entry.options, "shuffle": False})
        return self.batches(entry, [0])[0]

    def batches(self, entry: jobs.Entry, steps: list[int]) -> list[Batch]:
        folders, saved = list(map(self.folder, entry.sources)), self._work / "batches.pickle"
        self._now.run(entry, folders, fork=True, batch_size=0, save_to=str(saved), steps=steps)
        batches = pickle.loads(saved.read_bytes())
        saved.unlink()
        return batches

    def read(self, job: str, contestant: str) -> Result:
        name, launcher = contestant.removesuffix(jobs.BEFORE), self._launcher(contestant)
        entry, is_first, is_cold = jobs.READS[job][name], job.startswith("first"), "cold" in job
        folders = list(map(self.folder, entry.sources))
        workload = WORKLOADS[jobs.workload_of(job)]
        extra = {
            "batch_size": workload.batch_size,
            "seconds": self._seconds,
            "first_batch": is_first,
            "cold": is_cold,
            "sample_lock": name in jobs.LOADERS,
        }
        if workload.box:
            extra["fill"] = 2 * PATCHES_AN_EPOCH if entry.is_ours else 0
        elif workload.is_streamed:
            extra["fill"] = math.inf if entry.is_ours else 0
        elif not isinstance(entry.sources[0], str):
            count = json.loads(folders[0].with_suffix(".json").read_text())["count"]
            extra["epoch"] = count if is_cold or job.startswith("fetch") else 0
            extra["fill"] = 3 * count if name in jobs.KEEPERS else 0
        if folders[0] not in self._warmed:
            _warm(folders[0])
        # Within one job, nothing pushes it out of the page cache.
        self._warmed = set() if is_cold else self._warmed | {folders[0]}
        if "url" in entry.options:
            rate = 1e9 / 8 if "Gbit" in job else math.inf
            return _run_with_a_server(launcher, entry, folders[0], rate, **extra)
        if is_first:
            launcher.run(entry, folders, fork=False, **extra)  # fills the caches of compiled code
        return launcher.run(entry, folders, fork=not is_first, **extra)

    def begin_job(self) -> None:
        self._warmed.clear()


def _run_with_a_server(
    launcher: Launcher, entry: jobs.Entry, folder: Path, rate: float, **extra: object
) -> Result:
    (caches := folder.parent / "caches").mkdir(exist_ok=True)
    try:
        with (
            serving.nginx(folder.parent) as near,
            serving.delayed(near, _LATENCY_SECONDS, rate) as port,
        ):
            url = f"http://{serving.LOOPBACK}:{port}/{folder.name}"
            entry = dataclasses.replace(entry, options={**entry.options, "url": url})
            return launcher.run(entry, [folder], fork=False, **extra)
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
