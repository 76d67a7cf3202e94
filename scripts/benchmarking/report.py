"""The results as Markdown tables."""

import os
import platform
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from scitfds.loading.options import DEFAULT_MEMORY_BUDGET

from .jobs import ALIKE, BEFORE, BEST_PEER, GRAINS, LOADERS, PEERS, workload_of
from .targets import TARGETS
from .workloads import WORKLOADS

Results = Sequence[Mapping[str, float]]
Runs = Mapping[str, Mapping[str, Results]]
_LEAST_OF_BEFORE = 0.95
_MEASURES = {
    "rate": "speed",
    "bytes": "size on disk",
    "memory": "peak memory",
    "growth": "growth of memory",
    "seconds": "time",
    "read": "bytes read from the disk",
    "written": "bytes written",
}


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (head, ["---"] * len(head), *rows) if rows else ()
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _median(results: Results, measure: str) -> float:
    return statistics.median(result[measure] for result in results)


def _processor() -> str:
    text = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(.+?)\t*: (.*)$", text, re.MULTILINE))
    name = facts.get("model name", platform.machine())
    if "cpu family" in facts:  # a virtual machine may name no more than the brand
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    vectors = [flag for flag in ("avx2", "avx512f") if flag in facts.get("flags", "").split()]
    return f"Processor: {', '.join([name, f'{len(os.sched_getaffinity(0))} cores', *vectors])}"


def progress(job: str, result: Mapping[str, float]) -> str:
    speed = f"{result['seconds']:.3f} s" if job.startswith("first") else f"{result['rate']:,.1f}/s"
    first = f", first batch after {result['first']:.2f} s" if "first" in result else ""
    lock = f", lock held {result['lock']:.0%}" if "lock" in result else ""
    moved = "".join(
        f", {result[k] / 2**30:.2f} GiB {k}" for k in ("read", "written") if k in result
    )
    return f"{speed}, {result['memory'] / 2**30:.2f} GiB{first}{lock}{moved}"


def _best(contestants: Mapping[str, Results], among: Iterable[str]) -> str:
    rates = {name: _median(contestants[name], "rate") for name in among if name in contestants}
    return max(rates, key=rates.__getitem__, default="")


def _each_ratio(ours: Results, theirs: Results, measure: str = "rate") -> list[float]:
    """Round by round; or against the median, for contestants that were not run together."""
    if len(ours) == len(theirs):
        return [a[measure] / b[measure] for a, b in zip(ours, theirs, strict=True)]
    return [a[measure] / _median(theirs, measure) for a in ours if theirs]


def _spread(each: Sequence[float]) -> str:
    if len(each) < 2:
        return "".join(map(_figure, each))
    return f"{_figure(statistics.median(each))} ({_figure(min(each))} to {_figure(max(each))})"


def _verdict(each: Sequence[float], least: float | None, most: float | None) -> str:
    ratio = statistics.median(each)
    target = f"at least {least:g}" if least else f"at most {most:g}" if most else ""
    return f"{target} (MISSED)" if ratio < (least or 0) or ratio > (most or ratio) else target


def _targets(runs: Runs) -> str:
    rows = []
    for job, contestant, baseline, measure, least, most in TARGETS:
        contestants = runs.get(job, {})
        rival = _best(contestants, PEERS) if baseline == BEST_PEER else baseline
        if each := _each_ratio(
            contestants.get(contestant, []), contestants.get(rival, []), measure
        ):
            named = rival if rival == baseline else f"{baseline} ({rival})"
            compared = f"{contestant} / {named}, {_MEASURES[measure]}"
            rows.append([job, compared, _spread(each), _verdict(each, least, most)])
    return _table(["job", "ratio", "median (range)", "target"], rows)


def _against_plain(runs: Runs, verb: str) -> str:
    """Grain's figure is that of its best setting."""
    jobs = {
        job: {**some, "Grain": some.get(_best(some, GRAINS), [])}
        for job, some in runs.items()
        if job.startswith(verb) and "plain" in some
    }
    every = dict.fromkeys(name for some in jobs.values() for name in some if some[name])
    names = [name for name in every if name != "plain" and not name.endswith(BEFORE)]
    if verb == "read":
        names = [name for name in ALIKE if name in names and not name.startswith("Grain ")]
    rows = [
        [
            job.removeprefix(verb).strip(),
            _figure(_median(some["plain"], "rate")),
            *(_spread(_each_ratio(some.get(name, []), some["plain"])) for name in names),
        ]
        for job, some in jobs.items()
    ]
    return _table([verb, "plain, examples a second", *(f"{name} / plain" for name in names)], rows)


def _lock_and_memory(runs: Runs) -> str:
    rows = []
    for job, some in runs.items():
        if job.removeprefix("read ").removeprefix("cut ") in WORKLOADS and some.keys() & LOADERS:
            budget = WORKLOADS[workload_of(job)].memory_budget or DEFAULT_MEMORY_BUDGET
            locks = [f"{_median(some[k], 'lock'):.0%}" if k in some else "" for k in LOADERS]
            peaks = [max(run["growth"] for run in some[k]) if k in some else 0 for k in LOADERS]
            growths = [f"{peak / 2**20:,.0f}" if peak else "" for peak in peaks]
            rows.append([workload_of(job), *locks, *growths, f"{budget >> 20:,}"])
    heads = [f"{what}: {name}" for what in ("lock", "MiB") for name in LOADERS]
    return _table(["read", *heads, "budget, MiB"], rows)


def _streams_memory(runs: Runs) -> str:
    rows = []
    for job, some in runs.items():
        for name in (name for name in some if job.startswith("stream") and "open" in name):
            budget = WORKLOADS[job].memory_budget or DEFAULT_MEMORY_BUDGET
            growth = max(run["growth"] for run in some[name])
            rows.append([job, name, f"{growth / 2**20:,.0f}", f"{budget >> 20:,}"])
    return _table(["job", "contestant", "growth, MiB", "budget, MiB"], rows)


def _against_before(runs: Runs) -> str:
    rows = [
        [job, name, _spread(each), _verdict(each, _LEAST_OF_BEFORE, None)]
        for job, some in runs.items()
        for name, results in some.items()
        if (each := _each_ratio(results, some.get(name + BEFORE, [])))
    ]
    return _table(["job", "contestant", "speed against the other checkout", "target"], rows)


def _absolutes(runs: Runs) -> str:
    rows = []
    for job, contestants in runs.items():
        for name, results in contestants.items():
            rate, memory = _median(results, "rate"), _median(results, "memory")
            speed = f"after {1 / rate:.2f} s" if job.startswith("first") else _figure(rate)
            first = f"{_median(results, 'first'):.2f} s" if "first" in results[0] else ""
            rows.append([job, name, speed, f"{memory / 2**30:.2f}", first])
    return _table(["job", "contestant", "examples a second", "peak GiB", "first batch"], rows)


def everything(runs: Runs) -> str:
    against_plain = (_against_plain(runs, verb) for verb in ("read", "pick", "cut", "stream"))
    tables = _lock_and_memory, _streams_memory, _targets, _against_before
    others = (table(runs) for table in tables)
    return "\n\n".join(filter(None, [_processor(), _absolutes(runs), *against_plain, *others]))
