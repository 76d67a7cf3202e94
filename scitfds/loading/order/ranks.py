"""Which of several processes this one is: as the user says, or as its launcher does."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from scitfds.errors import UsageError
from scitfds.support.arguments import whole_number

Rank: TypeAlias = int | Literal["auto"] | None

# One launcher may start another, so the innermost comes first. Each names a rank and a size.
_VARIABLES = {
    "torchrun": ("RANK", "WORLD_SIZE"),
    "Horovod": ("HOROVOD_RANK", "HOROVOD_SIZE"),
    "Open MPI": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    "MPI": ("PMI_RANK", "PMI_SIZE"),
}
_SLURM_OWN_STEPS = 0xFFFFFFF0  # from here on: a batch script, the shell of salloc
_BATCH_STEP = re.compile(rb"slurmstepd: \[\w+\.batch")  # the title of a batch script's parent


class Launch(NamedTuple):
    launcher: str
    rank: int
    size: int


class Share(NamedTuple):
    """Which part of each step is this process's."""

    rank: int
    world_size: int

    @classmethod
    def of(cls, rank: Rank, world_size: int | None) -> "Share":
        """From what the user gave."""
        size = None if world_size is None else whole_number("world_size", world_size, 1)
        if isinstance(rank, str) and rank == "auto":
            launch = this_launch()
            if size not in (None, launch.size):
                raise UsageError(
                    f"rank='auto' finds that this is process {launch.rank} of {launch.size}, but "
                    f"world_size is {size}. Drop world_size, or give rank as a number."
                )
            rank, size = launch.rank, launch.size
        elif rank is not None:
            rank = whole_number("rank, unless it is 'auto',", rank, 0)
        if size != 1 and None in (rank, size) and (launch := this_launch()).size > 1:
            raise UsageError(
                f"This is one of {launch.size} processes ({launch.launcher}), and without both a "
                'rank and a world_size they would all get the same examples. Pass rank="auto" to '
                "give each its share, or world_size=1 to give each all of them."
            )
        rank, size = rank or 0, size or 1
        if rank >= size:
            raise UsageError(f"rank must be below world_size={size}. Got {rank}.")
        return cls(rank, size)

    def confirm(self, rank: Rank, world_size: int | None) -> None:
        """A loader may have been made, from these, before its process became one of several."""
        if (launch := this_launch()).size > 1 and Share.of(rank, world_size) != self:
            raise UsageError(
                f"These batches were made for rank {self.rank} of {self.world_size}, and this is "
                f"now process {launch.rank} of {launch.size} ({launch.launcher}). Make them in "
                "this process, once it has joined the others."
            )


def this_launch() -> Launch:
    return next(_launches(), Launch("none", 0, 1))


def _launches() -> Iterator[Launch]:
    # Only a framework that the user has imported can have been set up.
    torch = sys.modules.get("torch.distributed")
    if torch and hasattr(torch, "is_initialized") and torch.is_initialized():
        yield Launch("torch.distributed", torch.get_rank(), torch.get_world_size())
    # `jax.process_count()` would start the backends, after which JAX can no longer be set up.
    jax = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if jax and jax.client is not None:
        yield Launch("JAX", jax.process_id, jax.num_processes)
    yield from _from_tf_config()
    for launcher, names in _VARIABLES.items():
        yield from _from_variables(launcher, *names)
    yield from _from_srun()


def _from_srun() -> Iterator[Launch]:
    if (task := _number("SLURM_TASK_PID")) and _is_alone_in_its_job(Path(f"/proc/{task}")):
        return
    yield from _from_variables("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
    # A batch script has these two as well. It is task 0, and runs in no step of srun's.
    step = _number("SLURM_STEP_ID")
    if _number("SLURM_PROCID") or (step is not None and step < _SLURM_OWN_STEPS):
        yield from _from_variables("srun", "SLURM_PROCID", "SLURM_NTASKS")


def _is_alone_in_its_job(task: Path) -> bool:
    """Two kinds of task have all the variables of a step of several, and no peers.

    One is a batch script that was submitted from a step, and inherited them. The other is the
    shell of `srun -n4 --pty bash`, whose three peers had no input and have ended.
    """
    try:
        parent = (task / "stat").read_bytes().rpartition(b")")[2].split()[1].decode()
        program, *arguments = (task / "cmdline").read_bytes().rstrip(b"\0").split(b"\0")
        runs_no_script = all(argument.startswith(b"-") for argument in arguments)
        if "SLURM_PTY_PORT" in os.environ and program.endswith(b"sh") and runs_no_script:
            return True
        return bool(_BATCH_STEP.match(Path("/proc", parent, "cmdline").read_bytes()))
    except OSError:  # hidden, as in some containers
        return False


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() else None


def _from_variables(launcher: str, rank_name: str, size_name: str) -> Iterator[Launch]:
    rank, size = _number(rank_name), _number(size_name)
    if rank is not None and size:
        yield Launch(f"{launcher}: {size_name}={size}", rank, size)


def _from_tf_config() -> Iterator[Launch]:
    """The chief and the workers train in step. An evaluator reads alone, as does a coordinator."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, task = config["cluster"], config["task"]
        chiefs, workers = len(cluster.get("chief", ())), len(cluster.get("worker", ()))
        if "ps" in cluster or task["type"] not in ("chief", "worker"):
            yield Launch("TF_CONFIG", 0, 1)
        else:
            first = chiefs if task["type"] == "worker" else 0
            yield Launch("TF_CONFIG", first + int(task.get("index", 0)), chiefs + workers)
