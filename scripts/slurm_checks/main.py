"""Starts SLURM in the current folder, and runs the checks that are named, or all."""

import sys
from pathlib import Path

from .builds import check_builds
from .daemons import CheckFailed, output_of, slurm
from .ranks import check_ranks

_CHECKS = {"builds": check_builds, "ranks": check_ranks}


def main() -> None:
    names, work = sys.argv[1:] or [*_CHECKS], Path.cwd()
    if not {*names} <= {*_CHECKS}:
        sys.exit(f"The checks are {' and '.join(_CHECKS)}.")
    try:
        with slurm(work / "slurm"):
            print(output_of("sinfo", "--version"), flush=True)
            for name in names:
                for passed in _CHECKS[name](work):
                    print("ok ", passed, flush=True)
    except CheckFailed as failure:
        for log in sorted([*work.glob("slurm/*.log"), *work.glob("slurm-*.out")]):
            print(f"\n{log.name}:", *log.read_text().splitlines()[-15:], sep="\n", file=sys.stderr)
        sys.exit(f"\nFAILED: {failure}")


if __name__ == "__main__":
    main()
