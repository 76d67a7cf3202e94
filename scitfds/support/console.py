"""Notices and progress bars. They go to stderr, so that stdout holds only results."""

import sys
import warnings

from tqdm import tqdm

from scitfds.errors import ScitfdsWarning


def notice(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def warn(message: str) -> None:
    warnings.warn(message, ScitfdsWarning, stacklevel=2)


def progress(description: str, total: int, unit: str, done: int = 0, shown: bool = True) -> tqdm:
    # A log file does not want ten lines a second.
    interval = 0.2 if sys.stderr.isatty() else 10.0
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=f" {unit}",
        mininterval=interval,
        disable=not (shown and total),
    )


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
