"""`scitfds bench`."""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

from scitfds.cli import common
from scitfds.errors import DatasetError, ScitfdsError, UsageError
from scitfds.formats.tfrecord.format import OPTIONS
from scitfds.formats.tfrecord.options import RecordOptions
from scitfds.support.arguments import positive_int
from scitfds.support.console import notice

_RUN_FILE = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def number(flag: str, meaning: str, default: int | None = None) -> None:
        parser.add_argument(flag, type=positive_int, metavar="N", default=default, help=meaning)

    parser.add_argument("name", metavar="NAME", help="a dataset, or a pattern of TFRecord files")
    common.add_data_dir(parser)
    parser.add_argument("--split", default="train", help="default: train")
    number("--batch_size", "default: 4", 4)
    number("--n_samples", "examples in an epoch (default: the whole split)")
    number("--n_epochs", "default: 1", 1)
    number("--threads", "threads of the scitfds loader (default: all usable cores)")
    for kind in ("inter", "intra"):
        parser.add_argument(
            f"--{kind}_threads",
            type=int,
            metavar="N",
            default=0,
            help=f"TensorFlow's {kind}-op threads (default: 0, its own choice)",
        )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    OPTIONS.add_flags(parser)


def run(args: argparse.Namespace) -> None:
    if min(args.inter_threads, args.intra_threads) < 0:
        raise UsageError("--inter_threads and --intra_threads must not be negative.")
    job = {**vars(args), **_target(args)}
    first = "scitfds.load" if "folder" in job else "scitfds.load_records"
    results = {first: _measure(job, "scitfds")}
    if "folder" in job:
        try:
            results["tfds.load"] = _measure(job, "tfds")
        except ScitfdsError as error:  # stock TFDS can run out of memory on large examples
            notice(f"Plain tfds.load failed: {error}")
    results["null"] = _measure(job, "null")
    from scitfds.loading.fast_paths import on_this_machine

    fast_paths = on_this_machine()
    if args.json:
        settings = {name: job[name] for name in ("name", "split", "batch_size", "n_epochs")}
        print(json.dumps({**settings, "results": results, "fast_paths": fast_paths}, indent=1))
        return
    print(f"{'':22}{'samples/s':>12}{'MB/s':>10}{'first batch':>13}{'peak memory':>14}")
    for name, row in results.items():
        print(
            f"{name:22}{row['samples_per_second']:12,.0f}{row['mb_per_second']:10,.0f}"
            f"{row['time_to_first_batch_seconds']:11.2f} s{row['peak_memory_mb']:11,.0f} MB"
        )
    taken = (f"{name}: {'yes' if ran else 'no'}" for name, ran in fast_paths.items())
    print(f"\nFast paths on this machine. {'; '.join(taken)}.")
    rate = results[first]["samples_per_second"]
    print(f"Input is your bottleneck if training could take more than {rate:,.0f} samples/s.")


def _target(args: argparse.Namespace) -> dict[str, object]:
    from scitfds.tf.stored import open_stored

    pattern = os.path.join(args.data_dir or "", args.name)
    try:
        stored = open_stored(args.name, args.data_dir)
    except DatasetError:
        if any(mark in args.name for mark in "*?[{") or Path(pattern).exists():
            return {"pattern": pattern, "records": dataclasses.asdict(OPTIONS.from_flags(args))}
        raise
    if OPTIONS.from_flags(args) != RecordOptions():
        raise UsageError(f"'{args.name}' is a built dataset. Drop the flags for TFRecord files.")
    size = sum(piece.take for piece in stored.pieces(args.split))
    if (args.n_samples or 0) > size:
        raise UsageError(f"--n_samples is {args.n_samples}, and '{args.split}' has only {size}.")
    if args.n_samples and args.split in stored.info.splits.keys():  # noqa: SIM118
        return {"folder": stored.folder, "slice": f"{args.split}[:{args.n_samples}]"}
    return {"folder": stored.folder}


def _measure(job: dict[str, object], contestant: str) -> dict[str, float]:
    """Each runs in a process of its own, so that its peak memory is its own."""
    notice(f"Timing {contestant}...")
    script = Path(__file__).with_name("bench_process.py")
    command = [sys.executable, "-c", _RUN_FILE, str(script), contestant, json.dumps(job)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        last_words = done.stderr.strip().splitlines()[-1:] if done.returncode > 0 else []
        raise ScitfdsError("".join(last_words) or f"it was killed by signal {-done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])
