"""`scitfds.open`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import cast

from scitfds.errors import UsageError
from scitfds.inplace.opened import Opened
from scitfds.inplace.plans import planned
from scitfds.support import console
from scitfds.support.types import PathLike


def open(
    source: PathLike | Iterable[PathLike] | None = None,
    *,
    plan: PathLike | None = None,
    cache_dir: PathLike | None = None,
    **options: object,
) -> Opened:
    """Files of arrays or tables as a dataset, read where they lie. It needs no TensorFlow.

    The result stands wherever a dataset's name does. It has the features, values and splits that
    `convert` would store, with the examples in the order of the sources. Where a source can be read
    in several ways, the error lists a call for each.

    Args:
        source: A file, a folder or a glob, or several.
        plan: A saved plan. It supplies the source and options that are not given here.
        cache_dir: A folder in which to keep the plan, the index of chunks and statistics, for
            other ranks and later runs. Without it, nothing is written.
        **options: Those of `convert`, such as `label="y"`, `per="file"` or
            `splits={"train": 0.8, "test": 0.2}`.
    """
    is_several = isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping)
    sources = (
        [*cast(Iterable[PathLike], source)] if is_several else [] if source is None else [source]
    )
    for name, given in (
        ("plan", plan),
        ("cache_dir", cache_dir),
        *(("source", s) for s in sources),
    ):
        if not isinstance(given, str | os.PathLike) and (given is not None or name == "source"):
            raise UsageError(f"{name} must be a path. Got a {type(given).__name__}.")
    cache = None if cache_dir is None else Path(cache_dir).expanduser()
    if cache and cache.is_file():
        raise UsageError(f"cache_dir must be a folder, and {cache} is a file.")
    found = planned(cast(list[PathLike], sources), options, plan, cache)
    for line in found.notices:
        console.notice(console.printable(line))
    return Opened(found)
