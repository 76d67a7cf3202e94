"""Traces and histograms."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from scitfds.catalog.drawing import CHARTS, COLOURS, TRACES, Captioned, Gallery, drawable
from scitfds.catalog.formatting import counted, shorten
from scitfds.catalog.sampling import Sample
from scitfds.catalog.schema import ShownFeature
from scitfds.catalog.statistics import Balance, Distribution, bin_width, real
from scitfds.support.types import NOT_A_TIME, Json

_MIN_STEPS = 16
_MAX_STEPS = 20_000
_SIGNALS = 4
_CHANNELS = 6
_SERIES = 8
_HISTOGRAMS = 12
_BARS = 8
_MOST_LINEAR_RATIO = 40


def is_smooth(values: np.ndarray) -> bool:
    """Whether each row is close to the one before, in every column that varies."""
    rows = real(values[:_MAX_STEPS]).reshape(min(len(values), _MAX_STEPS), -1 if values.size else 1)
    rows = rows[np.isfinite(rows).all(1)]
    if len(rows) < _MIN_STEPS or not (varies := np.ptp(rows, axis=0) > 0).any():
        return False
    rows = rows[:, varies] / np.abs(rows[:, varies]).max(0)
    return bool((np.diff(rows, axis=0).std(0) < 0.8 * rows.std(0)).all())


def signal_plot(feature: ShownFeature, examples: Captioned) -> Gallery | None:
    """A trace of each example, if they have one long axis."""
    if feature.is_label:
        return None
    panels = []
    for example, caption in examples:
        array = example.squeeze()
        if array.ndim not in (1, 2) or not array.size or (feature.columns and array.ndim == 1):
            continue
        if array.ndim == 2 and array.shape[0] < array.shape[1] and not feature.columns:
            array = array.T
        if len(array) >= _MIN_STEPS:
            lines = real(array.reshape(len(array), -1)[:_MAX_STEPS, :_CHANNELS])
            panels.append((caption, functools.partial(_signal, lines, feature)))
    if not panels:
        return None
    caption = "Magnitudes" if feature.dtype.kind == "c" else "Values"
    caption += " along the longest axis"
    if len(feature.shape) > 1:
        caption += f", in up to {_CHANNELS} channels"
    if max(examples[0][0].shape) > _MAX_STEPS:
        caption += f", for the first {_MAX_STEPS:,} steps"
    return Gallery(f"{feature.name}: traces", caption + ".", TRACES, panels[:_SIGNALS])


def series_plot(
    features: Sequence[ShownFeature], sample: Sample, clock: Mapping[str, Json]
) -> Gallery | None:
    """Traces across examples, if they have a time, or follow one another smoothly."""
    source = sample.run or sample.columns
    scalars = [f for f in features if not f.shape and not f.is_text and f.name in source]
    rows = {f.name: np.array(source[f.name]) for f in scalars}
    timers = [f for f in scalars if f.name == clock.get("feature")]
    timer = next(iter(timers or [f for f in scalars if f.time_unit]), None)
    series = [f for f in scalars if f is not timer and not f.is_label and not f.time_unit]
    series = [f for f in series if _distinct(rows[f.name]) > 1]
    series.sort(key=lambda f: _distinct(rows[f.name]) < _MIN_STEPS)  # flags and codes last
    if timer is None:
        smooth = [f for f in series if f.dtype.kind == "f" and is_smooth(rows[f.name])]
        series = series if sample.run and 2 * len(smooth) >= len(series) else []
    if not series:
        return None
    count = len(rows[series[0].name])
    times = np.arange(count) if timer is None else rows[timer.name]
    order = np.argsort(times, kind="stable")
    order = order[times[order] != NOT_A_TIME]
    if len(order) < 2:
        return None
    times = times[order]
    gaps = _gaps(times, clock.get("step") if sample.run else None)
    panels = []
    for place, feature in enumerate(series[:_SERIES]):
        values = np.insert(real(rows[feature.name])[order], gaps, np.nan)
        draw = functools.partial(
            _series, np.insert(times, gaps, times[gaps]), values, timer, feature, place
        )
        panels.append((feature.with_units(), draw))
    caption = "The first " if sample.run else ("A sample: " if count < sample.total else "")
    caption += f"{counted(count, 'example')} of {sample.split}, "
    caption += f"by {timer.name}." if timer else "in the dataset's order."
    if len(series) > _SERIES:
        caption += f" Showing {_SERIES} of {len(series):,} series."
    return Gallery("Traces", caption, TRACES, panels)


def histogram_plot(numbers: Sequence[Distribution]) -> Gallery | None:
    rows = [row for row in numbers if any(row.bins) and not row.feature.time_unit]
    rows = [row for row in rows if len(row.bins) > 1] or rows
    rows.sort(key=lambda row: np.count_nonzero(row.bins) < _BARS)  # flags and codes last
    panels = [
        (row.feature.with_units(row.name) + _share(row), functools.partial(_histogram, row, place))
        for place, row in enumerate(rows[:_HISTOGRAMS])
    ]
    caption = "The same values as in the statistics, unless a caption says otherwise."
    if len(rows) > _HISTOGRAMS:
        caption += f" Showing {_HISTOGRAMS} of {len(rows):,} columns."
    return Gallery("Histograms", caption, CHARTS, panels) if panels else None


def balance_plot(balances: Sequence[Balance]) -> Gallery | None:
    panels = [(b.feature.name, functools.partial(_bars, b)) for b in balances[:_HISTOGRAMS]]
    return Gallery("Counts", "The most frequent values.", CHARTS, panels) if panels else None


def _share(row: Distribution) -> str:
    binned = sum(row.bins)
    return f", a sample of {binned:,} of its {row.count:,} values" if binned < row.count else ""


def _gaps(times: np.ndarray, step: Json) -> np.ndarray:
    """The places at which a trace breaks."""
    steps = np.diff(times)
    if isinstance(step, int | float):
        return np.flatnonzero(steps > 1.5 * step) + 1
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    return np.flatnonzero(steps > 20 * usual) + 1


def _distinct(values: np.ndarray) -> int:
    return len(np.unique(values[np.isfinite(real(values))]))


def _label(feature: ShownFeature, name: str = "") -> str:
    name = shorten(name or feature.name, 26)
    return f"{name} ({shorten(feature.units, 24)})" if feature.units else name


def _signal(lines: np.ndarray, feature: ShownFeature, axes: Axes) -> None:
    values, factor = drawable(lines)
    drawn = axes.plot(values)
    axes.set(xlabel="index", ylabel=_label(feature).replace(" (", "\n(") + factor, xmargin=0)
    if len(drawn) > 1 or feature.columns:
        names = feature.columns or [f"channel {n}" for n in range(len(drawn))]
        names = [shorten(name, 14) for name in names[: len(drawn)]]
        axes.legend(drawn, names, loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)


def _series(
    times: np.ndarray,
    values: np.ndarray,
    timer: ShownFeature | None,
    feature: ShownFeature,
    place: int,
    axes: Axes,
) -> None:
    axes.set_xlabel(_label(timer) if timer else "example")
    if timer is not None and timer.time_unit:
        times = times.astype(f"M8[{timer.time_unit}]")
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        axes.set_xlabel(shorten(timer.name, 26) + (" (UTC)" if timer.units.endswith("UTC") else ""))
    values, factor = drawable(values)
    axes.plot(times, values, color=COLOURS[place % 5])
    axes.set(ylabel=_label(feature).replace(" (", "\n(") + factor, xmargin=0)


def _histogram(row: Distribution, place: int, axes: Axes) -> None:
    (low, high), factor = drawable(np.array([row.low, row.high], float))
    pad = (abs(low) or 1) / 100 if low == high else 0
    edges = np.linspace(low - pad, high + pad, len(row.bins) + 1)
    if width := bin_width(row.low or 0, row.high or 0) if isinstance(row.low, int) else None:
        edges = low - 0.5 + width * np.arange(len(row.bins) + 1)
    axes.stairs(row.bins, edges, fill=True, color=COLOURS[place % 5])
    axes.set(xlabel=_label(row.feature, row.name) + factor, xmargin=4 if low == high else 0.02)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=bool(width)))
    _count_axis(axes, "y", row.bins)


def _bars(balance: Balance, axes: Axes) -> None:
    names, counts = zip(*balance.counts[:_BARS], strict=True)
    axes.barh(range(len(names)), counts, tick_label=[shorten(name, 16) for name in names])
    axes.invert_yaxis()
    _count_axis(axes, "x", counts)


def _count_axis(axes: Axes, which: str, counts: Sequence[int]) -> None:
    """Logarithmic where the rarest would not show."""
    axis, most = getattr(axes, f"{which}axis"), max(counts)
    if most > _MOST_LINEAR_RATIO * min(filter(None, counts)):
        settings = {"scale": "log", "lim": (0.5, 2 * most), "label": "count (log scale)"}
        axes.set(**{which + key: value for key, value in settings.items()})
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set(label_text="count", major_locator=ticker.MaxNLocator(4, integer=True))
    axis.set_major_formatter("{x:,.0f}")
