"""Charts of how often each value occurs."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from scitfds.catalog.drawing import CHARTS, COLOURS, Gallery, drawable, label_of
from scitfds.catalog.formatting import number, shorten
from scitfds.catalog.statistics import Balance, Distribution

_HISTOGRAMS = 12
_BARS = 8
_MOST_LINEAR_SHARE = 0.95  # of a chart's counts, in its tallest bar
_LEAST_HEIGHT = 0.015  # of a bin that holds values, by the tallest
_LOG = " All counts are on a log scale, as the rare ones would not show."
_MOST_APART = 16  # bars with gaps between them


def histogram_plot(numbers: Sequence[Distribution]) -> Gallery | None:
    rows = [row for row in numbers if any(row.bins) and not row.feature.time_scale]
    rows = [row for row in rows if len(row.bins) > 1] or rows
    rows.sort(key=lambda row: np.count_nonzero(row.bins) < _BARS)  # flags and codes last
    is_log = _needs_log([row.bins for row in rows[:_HISTOGRAMS]])
    panels = [
        (
            row.feature.with_units(row.name) + _share(row),
            functools.partial(_histogram, row, n, is_log),
        )
        for n, row in enumerate(rows[:_HISTOGRAMS])
    ]
    caption = "The same values as in the statistics, unless a caption says otherwise."
    if is_log:
        caption += _LOG
    elif any(_heights(row.bins) != [*row.bins] for row in rows[:_HISTOGRAMS]):
        caption += " The lowest bars are raised, so that they show."
    if len(rows) > _HISTOGRAMS:
        caption += f" Showing {_HISTOGRAMS} of {len(rows):,} columns."
    return Gallery("Histograms", caption, CHARTS, panels) if panels else None


def balance_plot(balances: Sequence[Balance]) -> Gallery | None:
    shown = balances[:_HISTOGRAMS]
    is_log = _needs_log([[count for _, count in one.counts] for one in shown])
    panels = [(one.feature.name, functools.partial(_bars, one, is_log)) for one in shown]
    caption = f"Up to {_BARS} of the most frequent values." + _LOG * is_log
    return Gallery("Counts", caption, CHARTS, panels) if panels else None


def _needs_log(charts: Sequence[Sequence[int]]) -> bool:
    """One answer for all of them, so that their shapes can be compared."""
    is_spike = [_MOST_LINEAR_SHARE * sum(one) < max(one) < sum(one) for one in charts]
    return 4 * sum(is_spike) >= len(charts) > 0


def _share(row: Distribution) -> str:
    binned = sum(row.bins)
    return f", a sample of {binned:,} of its {row.count:,} values" if binned < row.count else ""


def _heights(counts: Sequence[int]) -> list[float]:
    least = _LEAST_HEIGHT * max(counts)
    return [count and max(count, least) for count in counts]


def _histogram(row: Distribution, place: int, is_log: bool, axes: Axes) -> None:
    name, (counts, start, stop) = row.name, row.histogram
    low, high = row.low or 0, row.high or 0
    if 0 < high - low < abs(low) * 1e-9:  # floats could not tell the edges apart
        name, low, high = f"{name} \N{MINUS SIGN} {number(low, 17)}", 0, high - low
    (low, high), factor = drawable(np.array([low, high], float))
    pad = (abs(low) or 1) / 100 if low == high else 0
    edges = low - pad + np.linspace(start, stop, len(counts) + 1) * (high - low + 2 * pad)
    heights = counts if is_log else _heights(counts)
    if start < 0 and len(counts) <= _MOST_APART:  # nothing lies between these values
        middles, width = (edges[1:] + edges[:-1]) / 2, 0.8 * (edges[1] - edges[0])
        axes.bar(middles, heights, width, color=COLOURS[place % 5])
    else:
        axes.stairs(heights, edges, fill=True, color=COLOURS[place % 5])
    axes.set(xlabel=label_of(name, row.feature.units, factor), xmargin=4 if pad else 0.02)
    is_whole = start < 0 and (high - low) / len(counts) >= 0.5
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=is_whole))
    _count_axis(axes, "y", max(counts), is_log)


def _bars(balance: Balance, is_log: bool, axes: Axes) -> None:
    names, counts = zip(*balance.counts[:_BARS], strict=True)
    axes.barh(range(len(names)), counts, tick_label=[shorten(name, 16) for name in names])
    axes.invert_yaxis()
    _count_axis(axes, "x", max(counts), is_log)


def _count_axis(axes: Axes, which: str, most: int, is_log: bool) -> None:
    axis = getattr(axes, f"{which}axis")
    if is_log:
        settings = {"scale": "log", "lim": (0.5, 2 * most), "label": "count (log scale)"}
        axes.set(**{which + key: value for key, value in settings.items()})
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set(label_text="count", major_locator=ticker.MaxNLocator(4, integer=True))
    axis.set_major_formatter("{x:,.0f}")
