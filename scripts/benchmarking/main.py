"""Runs each workload beside its baselines, and prints the ratios as Markdown."""

import argparse
import importlib.util
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import checking, jobs, report
from .bench import Bench
from .launching import ContestantError, Result

_REAL_INPUTS = ("cubes", "points", "digits", "photos")
_JOBS = {**jobs.BUILDS, **jobs.READS, **jobs.SCALING}
Runs = dict[str, dict[str, list[Result]]]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="REGEX", help="jobs, such as 'read (cubes|points)$'")
    add("--contestants", default="", metavar="REGEX", help="such as '^(batches|plain)$'")
    add("--list", action="store_true", help="only name those jobs and contestants")
    add("--check", action="store_true", help="time nothing; compare the contestants' batches")
    add("--rounds", type=int, default=3, help="default: 3")
    add("--seconds", type=float, default=4, help="for which a read is timed; default: 4")
    add("--before", type=Path, metavar="CHECKOUT", help="run that scitfds too, in turn with this")
    add("--work_dir", "--work-dir", type=Path, help="keep inputs here between runs")
    add("--json", type=Path, metavar="FILE", help="keep the runs here, with its other contestants'")
    for name in _REAL_INPUTS:
        add(f"--{name}", type=Path, metavar="DIR", help=f"real {name} to use")
    args = parser.parse_args()
    if args.before and not (args.before / "scitfds" / "__init__.py").exists():
        parser.error(f"{args.before} is no checkout of scitfds")
    return args


def _chosen(args: argparse.Namespace) -> dict[str, list[str]]:
    """Each job's contestants, without those that are not installed."""
    chosen = {
        job: [name for name in entries if re.search(args.contestants, name)]
        for job, entries in _JOBS.items()
        if re.search(args.only, job)
    }
    missing = set()
    for name, (module, package) in jobs.OPTIONAL.items():
        is_wanted = any(name in names for names in chosen.values())
        if is_wanted and not all(map(importlib.util.find_spec, (module.partition(".")[0], module))):
            print(f"{name} is left out. To include it: pip install {package}")
            missing.add(name)
    for job in list(chosen):
        if any("url" in entry.options for entry in _JOBS[job].values()) and not shutil.which(
            "nginx"
        ):
            print(f"{job} is left out. To include it, install nginx.")
            del chosen[job]
    return {job: [name for name in names if name not in missing] for job, names in chosen.items()}


def _check(bench: Bench, job: str, names: Sequence[str]) -> Iterator[str]:
    """Yields the contestants whose batches are wrong."""
    for name in (name for name in checking.checked(job) if name in names):
        try:
            faults = list(dict.fromkeys(checking.faults(bench, job, name)))
        except ContestantError as error:
            faults = [str(error)]
        print(f"{job}, {name}: {'; '.join(faults) or 'the same'}", flush=True)
        if faults:
            yield f"{job}, {name}"


def _time(
    bench: Bench, job: str, names: Sequence[str], args: argparse.Namespace, runs: Runs
) -> Iterator[str]:
    """Yields the contestants that fail. Rounds go forth and back, so that drift favours none."""
    turns = []
    for name in names:
        is_paired = args.before and _JOBS[job][name].is_ours
        turns += [name, name + jobs.BEFORE] if is_paired else [name]
    results: dict[str, list[Result]] = {name: [] for name in turns}
    bench.begin_job()
    for number in range(min(1, args.rounds) if job.endswith("plan") else args.rounds):
        for name in turns[:: -1 if number % 2 else 1]:
            try:
                results[name].append((bench.read if job in jobs.READS else bench.build)(job, name))
            except ContestantError as error:
                print(f"{job}, {name}: {error}", flush=True)
                turns.remove(name)
                yield f"{job}, {name}"
                continue
            print(f"{job}, {name}: {report.progress(job, results[name][-1])}", flush=True)
            runs.setdefault(job, {})[name] = results[name]
            if args.json:
                args.json.write_text(json.dumps(runs, indent=1))


def main() -> None:
    args = _arguments()
    chosen, failed = _chosen(args), list[str]()
    if args.list:
        print("\n".join(f"{job}: {', '.join(names)}" for job, names in chosen.items() if names))
        return
    real = {name: vars(args)[name].absolute() for name in _REAL_INPUTS if vars(args)[name]}
    runs: Runs = json.loads(args.json.read_text()) if args.json and args.json.exists() else {}
    with tempfile.TemporaryDirectory() as temporary:
        work = (args.work_dir or Path(temporary)).absolute()
        bench = Bench(work, real, args.seconds, args.before and args.before.absolute())
        for job, names in chosen.items():
            failed += (
                _check(bench, job, names) if args.check else _time(bench, job, names, args, runs)
            )
    if not args.check:
        print("\n" + report.everything(runs))
    if failed:
        sys.exit("\nFailed: " + "; ".join(failed))


if __name__ == "__main__":
    main()
