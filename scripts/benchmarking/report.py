"""The results as Markdown tables."""

import os
import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from .jobs import BEST_PEER, PEERS, TARGETS

Results = Sequence[Mapping[str, float]]
Runs = Mapping[str, Mapping[str, Results]]
_MEASURES = {"rate": "speed", "bytes": "size on disk", "memory": "peak memory", "seconds": "time"}


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in (head, ["---"] * len(head), *rows))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _median(results: Results, measure: str) -> float:
    return statistics.median(result[measure] for result in results)


def processor() -> str:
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
    return f"{speed}, {result['memory'] / 2**30:.2f} GiB{first}"


def _best_peer(contestants: Mapping[str, Results]) -> str:
    rates = {peer: _median(contestants[peer], "rate") for peer in PEERS if peer in contestants}
    return max(rates, key=rates.__getitem__, default="")


def ratios(runs: Runs) -> str:
    rows = []
    for job, contestant, baseline, measure, least, most in TARGETS:
        contestants = runs.get(job, {})
        rival = _best_peer(contestants) if baseline == BEST_PEER else baseline
        ours, theirs = contestants.get(contestant, []), contestants.get(rival, [])
        each = [a[measure] / b[measure] for a, b in zip(ours, theirs, strict=False)]
        if each:
            ratio = statistics.median(each)
            target = f"at least {least:g}" if least else f"at most {most:g}" if most else ""
            missed = ratio < (least or 0) or ratio > (most or ratio)
            spread = f"{_figure(min(each))} to {_figure(max(each))}" if len(each) > 1 else ""
            named = rival if rival == baseline else f"{baseline} ({rival})"
            compared = f"{contestant} / {named}, {_MEASURES[measure]}"
            rows.append([job, compared, _figure(ratio), spread, target + " (MISSED)" * missed])
    return _table(["job", "ratio", "median", "range", "target"], rows)


def absolutes(runs: Runs) -> str:
    rows = []
    for job, contestants in runs.items():
        for name, results in contestants.items():
            rate, memory = _median(results, "rate"), _median(results, "memory")
            speed = f"after {1 / rate:.2f} s" if job.startswith("first") else _figure(rate)
            first = f"{_median(results, 'first'):.2f} s" if "first" in results[0] else ""
            rows.append([job, name, speed, f"{memory / 2**30:.2f}", first])
    return _table(["job", "contestant", "examples a second", "peak GiB", "first batch"], rows)
