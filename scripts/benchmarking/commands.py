"""The commands, each in a new process as from a shell. They return the number of examples."""

import json
import subprocess
import sys
from pathlib import Path

import scitfds

from .batches import CONVERTED, name_of

_MODULES = {"scitfds": "scitfds", "tfds": "tensorflow_datasets.scripts.cli.main"}
_ALL_IN_TRAIN = json.dumps({"name": "benchmark", "split_fractions": [1, 0, 0]})


def _run(program: str, out: Path, *words: str | Path) -> int:
    command = [sys.executable, "-m", _MODULES[program], *words, "--data_dir", out]
    subprocess.run(command, check=True)
    return sum(scitfds.info(next(out.rglob("dataset_info.json")).parent).splits.values())


def build(source: Path, out: Path, program: str, workload: str) -> int:
    words = ["--imports", "scitfds"] if program == "tfds" else []
    words += ["--config", _ALL_IN_TRAIN] if workload == "cubes" else []
    name = name_of(workload).partition("/")[0]
    return _run(program, out, "build", name, "--manual_dir", source, *words)


def convert(source: Path, out: Path) -> int:
    return _run("scitfds", out, "convert", source, "--name", CONVERTED)


def verify(source: Path, out: Path) -> int:
    return _run("scitfds", out, "verify", CONVERTED, "--manual_dir", source)
