"""What `rank="auto"` makes of the ways in which SLURM starts a process."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from .daemons import output_of, require

_EXAMPLES = 103  # the last step is short
# A shell command, and how many processes it makes of `task`. `script` supplies a terminal.
_LAUNCHES = {
    "srun -n3 task": 3,
    "sbatch -W -n3 --wrap task": 1,
    "sbatch -W -n3 --wrap 'srun -n2 task'": 2,
    # As when a job queues its successor, which inherits the variables of the step.
    "srun -n2 sh -c '[ $SLURM_PROCID = 1 ] || sbatch -W -n2 --wrap task'": 1,
    "echo 'task; exit' | script -qec 'salloc -n3' /dev/null": 1,
    "echo 'task; exit' | script -qec 'srun -n3 --pty bash' /dev/null": 1,
    "script -qec 'srun -n2 --pty task' /dev/null": 2,
}


def _compare(results: Path, size: int) -> None:
    tasks = [json.loads(path.read_text()) for path in results.iterdir()]
    require(len(tasks) == size, f"{len(tasks)} processes finished, not {size}.")
    for loader in tasks[0][0]:
        shares = [steps[loader] for steps, _ in tasks]
        seen = sorted(number for share in shares for batch in share for number in batch)
        require(seen == [*range(_EXAMPLES)], f"{loader} gave {len(seen)} of {_EXAMPLES}: {seen}")
        require(len({*map(len, shares)}) == 1, f"{loader} took {[*map(len, shares)]} steps.")
    refusals = [refused for _, refused in tasks]
    require(refusals == [size > 1] * size, f"batches without a rank refused: {refusals}.")


def check_ranks(work: Path) -> Iterator[str]:
    with h5py.File(source := work / "synthetic.h5", "w") as file:
        file["id"], file["x"] = np.arange(_EXAMPLES), np.ones((_EXAMPLES, 4))
    output_of(sys.executable, "-m", "scitfds", "convert", source, "--name", "numbers")
    for number, (launch, size) in enumerate(_LAUNCHES.items()):
        (results := work / f"results_{number}").mkdir()
        task = f"{sys.executable} -m scripts.slurm_checks.task {results}"
        (program := work / "task").write_text(f"#!/bin/sh\nexec {task}\n")
        program.chmod(0o755)
        output_of(
            "env", "SHELL=/bin/bash", "HISTFILE=", "sh", "-c", launch.replace("task", str(program))
        )
        _compare(results, size)
        yield f"{launch}: {size} reading, each example once, equal steps"
