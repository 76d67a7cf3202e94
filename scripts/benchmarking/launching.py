"""Starts each contestant's process, and watches its memory."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from .contestant import ON_TENSORFLOW, TENSORFLOW
from .jobs import Entry

Result = dict[str, float]
_SAMPLE_SECONDS = 0.05
_COMMAND = (sys.executable, "-P", "-m", "benchmarking.contestant")
_PLAIN = ("numpy",)
_SCRIPTS = Path(__file__).parent.parent


class ContestantError(Exception):
    pass


class Launcher:
    """Runs contestants on the scitfds of one checkout."""

    def __init__(self, checkout: Path = _SCRIPTS.parent) -> None:
        self._environment = os.environ | {
            "PYTHONPATH": f"{_SCRIPTS}{os.pathsep}{checkout}",
            "CUDA_VISIBLE_DEVICES": "",
            "TF_CPP_MIN_LOG_LEVEL": "3",
        }
        self._environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has bytecode
        self._parents: dict[tuple[str, ...], subprocess.Popen[str]] = {}

    def run(self, entry: Entry, paths: Sequence[Path], fork: bool, **extra: object) -> Result:
        """With `fork`, the process has imported its libraries already."""
        with tempfile.NamedTemporaryFile("w+") as log:
            job = {"function": entry.function, "options": entry.options, "log": log.name, **extra}
            line = json.dumps({**job, "paths": list(map(str, paths)), "launched": time.time()})
            if fork:
                peaks = _peaks(self._forked(entry, line))
            else:
                command = [*_COMMAND, line]
                with subprocess.Popen(
                    command, stdout=log, stderr=log, env=self._environment
                ) as new:
                    peaks = _peaks(new.pid)
            output = Path(log.name).read_text()
        results = [line for line in output.splitlines() if line.startswith('{"rate"')]
        if not results:
            raise ContestantError(f"{entry.function} failed:\n{output[-2000:]}")
        result = json.loads(results[-1])
        memory, own = (peak + result["held"] for peak in peaks)
        return {**result, "memory": memory, "growth": own - result.get("at_start", 0)}

    def _forked(self, entry: Entry, line: str) -> int:
        modules = _libraries(entry)
        if modules not in self._parents:  # it ends when its input does
            one_thread = {"OPENBLAS_NUM_THREADS": "1"} if modules == _PLAIN else {}
            self._parents[modules] = subprocess.Popen(
                [*_COMMAND, "--fork", *modules],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=self._environment | one_thread,
                text=True,
            )
        parent = self._parents[modules]
        assert parent.stdin
        assert parent.stdout
        print(line, file=parent.stdin, flush=True)
        if not (child := parent.stdout.readline()):
            raise ContestantError(f"One of {', '.join(modules)} cannot be imported.")
        return int(child)


def _libraries(entry: Entry) -> tuple[str, ...]:
    module = entry.function.partition(".")[0]
    if module in ON_TENSORFLOW:
        return (*TENSORFLOW, "numba") if module == "ours" else TENSORFLOW
    if entry.function == "batches.read_tensors" or module in ("peer_h5py", "peer_sources"):
        return "torch", "numba"
    if module in ("plain", "patches", "sources"):
        return _PLAIN
    return ("grain",) if module == "peer_grain" else ("numba",)


def _peaks(pid: int) -> tuple[int, int]:
    """Until it ends: all its and its children's resident memory, and that which is no file's."""
    whole = own = samples = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [process := psutil.Process(pid)]
        while process.status() != psutil.STATUS_ZOMBIE:
            with contextlib.suppress(psutil.Error):
                if (samples := samples + 1) % 20 == 0:  # listing children is the costly part
                    family = [process, *process.children(recursive=True)]
                each = [member.memory_info() for member in family]
                whole = max(whole, sum(one.rss for one in each))
                own = max(own, sum(one.rss - one.shared for one in each))
            time.sleep(_SAMPLE_SECONDS)
    return whole, own
