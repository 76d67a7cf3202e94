"""`scitfds.open`: batches straight from an input's files, in a process without TensorFlow."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import scitfds

from . import batches, files


def read(source: Path, workload: str, **choices: object) -> Iterable[object]:
    options = batches.arguments(source, workload)
    del options["data_dir"]
    options["name"] = scitfds.open(files.array_files(source), **choices)  # type: ignore[arg-type]
    if choices.get("per") == "file":  # a universe, where the converted dataset has its cubes
        del options["features"]
        options["patches"] = scitfds.Patches((files.CUBE,) * 3, axes=(0, 1, 2), stride=files.CUBE)
    return scitfds.batches(**options)


def inspect(source: Path, workload: str) -> Iterator[None]:
    """The command's end stands for a first batch."""
    from scitfds.cli.main import main

    if status := main(["inspect", *map(str, files.array_files(source))]):
        raise SystemExit(status)
    yield None
