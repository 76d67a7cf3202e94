"""`scitfds.open`."""

import os
from collections.abc import Iterable
from pathlib import Path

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
    if not isinstance(cache_dir, str | os.PathLike | None):
        raise UsageError(f"cache_dir must be a folder. Got {cache_dir!r}.")
    sources = [source] if isinstance(source, str | os.PathLike) else list(source or ())
    found = planned(
        sources, options, plan, None if cache_dir is None else Path(cache_dir).expanduser()
    )
    for line in found.notices:
        console.notice(console.printable(line))
    return Opened(found)
