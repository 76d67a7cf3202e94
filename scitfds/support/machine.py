"""What this process may use."""

import math
import os
import sys
from pathlib import Path

_CGROUP_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """Cores left to this process by its affinity mask (SLURM) and CPU quota (containers)."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = _CGROUP_CPU_LIMIT.read_text().split()
        return min(cores or 1, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return cores or 1


def is_numba_loaded() -> bool:
    """Its import takes a quarter of a second, which a small job does not repay."""
    return "numba" in sys.modules
