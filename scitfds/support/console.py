"""Notices and progress bars. They go to stderr, so that stdout holds only results."""

from __future__ import annotations

import contextlib
import logging
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from scitfds.errors import ScitfdsWarning

if TYPE_CHECKING:
    from tqdm import tqdm

# Control characters, and those that reorder the text around them.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class _Printer(logging.Handler):
    """Prints each record plainly, and hands it to the root's handlers that would not repeat it.

    Ordinary propagation would print it twice: TFDS's first log call gives the root logger a
    handler on stderr.
    """

    def emit(self, record: logging.LogRecord) -> None:
        # Where there may be a bar on the screen, tqdm has to draw it again.
        bars = sys.modules.get("tqdm")
        (bars.tqdm.write if bars else print)(self.format(record), file=sys.stderr)
        for handler in logging.root.handlers:
            if record.levelno >= handler.level and not _prints(handler):
                handler.handle(record)


def _prints(handler: logging.Handler) -> bool:
    console = sys.stderr, sys.__stderr__, sys.stdout, sys.__stdout__
    return type(handler).__name__ == "ABSLHandler" or getattr(handler, "stream", None) in console


logger = logging.getLogger("scitfds")
logger.addHandler(_Printer())
logger.propagate = False
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def is_quiet() -> bool:
    return not logger.isEnabledFor(logging.INFO)


@contextlib.contextmanager
def quiet_if(wanted: bool) -> Iterator[None]:
    """Leaves out notices and progress bars, but not warnings or errors."""
    if not wanted:
        yield
        return
    level = logger.level
    logger.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)


def notice(message: str) -> None:
    logger.info(message, stacklevel=2)


def warn(message: str) -> None:
    warnings.warn(message, ScitfdsWarning, stacklevel=2)


def progress(description: str, total: int, unit: str, done: int = 0, shown: bool = True) -> tqdm:
    from tqdm import tqdm

    # A log file does not want ten lines a second.
    interval = 0.2 if sys.stderr.isatty() else 10.0
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=f" {unit}",
        mininterval=interval,
        disable=is_quiet() or not (shown and total),
    )


def visible(text: object) -> str:
    """Names from users' files must not drive the terminal, or a page."""
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def printable(text: str) -> str:
    """Stricter than `visible`: for one line of a report."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table. A column with nothing below its heading is left out."""
    columns = [[*map(printable, cells)] for cells in zip(*rows, strict=True) if any(cells[1:])]
    widths = [max(map(len, cells)) for cells in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
