"""Numbers and users' text, spelled for a page."""

import math
import re
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from scitfds.catalog import times
from scitfds.catalog.statistics import Distribution
from scitfds.support.console import visible

_LINE = 58  # of code
_BARS = "▁▂▃▄▅▆▇█"
# An underscore between letters or digits starts no emphasis, and names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]|~${}#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]")


def shorten(text: object, limit: int) -> str:
    line = " ".join(visible(text).split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def listed(names: Sequence[str]) -> str:
    *first, last = [*names[:5], f"{len(names) - 5:,} more"] if len(names) > 6 else names
    return f"{', '.join(first)} and {last}" if first else last


def call(head: str, arguments: Sequence[str], brackets: str = "()") -> str:
    """Python, in lines that a page has room for."""
    line = f"{head}{brackets[0]}{', '.join(arguments)}{brackets[1]}"
    if len(line) <= _LINE and "\n" not in line:
        return line
    lines: list[str] = []
    for argument in arguments:
        if lines and len(joined := f"{lines[-1]} {argument},") <= _LINE and "\n" not in joined:
            lines[-1] = joined
        else:
            lines.append(f"    {argument},")
    return "\n".join([head + brackets[0], *lines, brackets[1]])


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "n/a"
    return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"


def cells(row: Distribution) -> list[str]:
    """Minimum, maximum, mean and deviation, with enough digits to tell the first three apart."""
    if row.mean is None or row.low is None or row.high is None or row.deviation is None:
        return [number(None)] * 4
    values = (row.low, row.high, row.mean)
    # Squares of values beyond 1e±150 leave float64's range.
    is_known = math.isfinite(row.deviation) and (row.deviation > 0 or row.low == row.high)
    if is_known and (spelled := times.cells(row.feature, values, row.deviation)):
        return spelled
    spread = (row.high - row.low) / (max(abs(row.low), abs(row.high)) or 1)
    digits = 7 if not spread else int(np.clip(3 - np.log10(min(spread, 1)), 4, 17))
    finite = (value if math.isfinite(value) else None for value in values)
    return [*(number(x, digits) for x in finite), number(row.deviation if is_known else None)]


def table_width(rows: Sequence[Distribution], spelled: Sequence[Sequence[str]]) -> float:
    """The rem that their table needs. In less, each row is a block of its own."""
    words = (
        [max(cell.split(), key=len) for cell in own] + [number(row.missing)]
        for row, own in zip(rows, spelled, strict=True)
    )
    digits = sum(max(7, *map(len, column)) for column in zip(*words, strict=True))
    return 31 + 0.6 * digits


def sparkline(bins: Sequence[int]) -> str:
    # Means, as the parts may differ in their number of bins.
    bars = [part.mean() for part in np.array_split(np.array(bins), min(8, len(bins)))]
    return "".join(_BARS[round(7 * count / max(bars))] if count else "·" for count in bars)


def sparkline_path(bins: Sequence[int]) -> str:
    """An SVG outline, one unit a bin and 20 high. No bin that holds values is flat."""
    heights = (max(2, round(20 * count / max(bins))) if count else 0 for count in bins)
    return "M0 20" + "".join(f"V{20 - height}h1" for height in heights) + "V20z"


def breakable(name: object) -> Markup:
    """A name that wraps between its words."""
    return Markup("<wbr>").join(
        re.split(r"(?<=\w[_/])(?=[^_/])|(?<=[.:,])(?=[^\W\d])|(?=[\[@])", visible(name))
    )


def markdown_text(text: object) -> str:
    """One line that Markdown shows as it is, in a table too."""
    line = _MARKDOWN.sub(r"\\\g<0>", re.sub(r"\s+", " ", visible(text)))
    line = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_block(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{visible(text)}\n{fence}"
