"""Charts of values along an example, or from one example to the next."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from scitfds.catalog import times
from scitfds.catalog.drawing import COLOURS, TRACES, Captioned, Gallery, drawable, label_of
from scitfds.catalog.formatting import counted, shorten
from scitfds.catalog.sampling import Sample
from scitfds.catalog.schema import ShownFeature
from scitfds.catalog.series import MIN_STEPS, Lines, Stated, lines_of
from scitfds.catalog.statistics import measured, real
from scitfds.support.types import Json

_MAX_STEPS = 20_000
_SIGNALS = 4
_CHANNELS = 6
_SERIES = 8
# Of ticks that differ in years, months, days, hours, minutes and seconds.
_TICKS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
_FIRST_TICKS = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]


def is_smooth(values: np.ndarray) -> bool:
    """Whether each row is close to the one before, in every column that varies."""
    rows = real(values[:_MAX_STEPS]).reshape(min(len(values), _MAX_STEPS), -1 if values.size else 1)
    rows = rows[np.isfinite(rows).all(1)]
    if len(rows) < MIN_STEPS or not (varies := np.ptp(rows, axis=0) > 0).any():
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
        if len(array) >= MIN_STEPS:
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
    caption = f"{caption}. {feature.in_units}".strip()
    return Gallery(f"{feature.name}: traces", caption, TRACES, panels[:_SIGNALS])


def series_plot(features: Sequence[ShownFeature], sample: Sample, stated: Stated) -> Gallery | None:
    """Traces across examples, if they have a time, or follow one another smoothly."""
    lines = lines_of(features, sample, stated)
    if lines is None or sum(len(rows) for _, rows in lines.rows) < 2:
        return None
    timer, columns = lines.timer, lines.columns
    series = [f for f in features if f.name in columns and f not in (timer, *lines.key)]
    series = [f for f in series if not (f.is_text or f.is_label or f.time_scale)]
    in_turn = np.concatenate([rows for _, rows in lines.rows])
    distinct = {f.name: _distinct(measured(f, columns[f.name][in_turn])) for f in series}
    series = [f for f in series if distinct[f.name] > 1]
    series.sort(key=lambda f: distinct[f.name] < MIN_STEPS)  # flags and codes last
    if timer is None:
        smooth = [f for f in series if f.dtype.kind == "f" and is_smooth(columns[f.name][in_turn])]
        series = series if 2 * len(smooth) >= len(series) else []
    if not series:
        return None
    step = stated.clock.get("step") if lines.is_run else None
    panels = [
        (feature.with_units(), functools.partial(_series, lines, feature, step, place))
        for place, feature in enumerate(series[:_SERIES])
    ]
    caption = _which_lines(lines, sample)
    if len(series) > _SERIES:
        caption += f" Showing {_SERIES} of {len(series):,} features."
    return Gallery("Traces", caption, TRACES, panels)


def _which_lines(lines: Lines, sample: Sample) -> str:
    count = len(next(iter(lines.columns.values())))
    text = "All " if count == sample.total else "The first " if lines.is_run else "A sample: "
    text += f"{counted(count, 'example')} of {sample.split}, "
    text += f"by {lines.timer.name}." if lines.timer else "in the dataset's order."
    if lines.key:
        text += f" Each {' and '.join(f.name for f in lines.key)} has its own colour."
    if len(lines.rows) < lines.count:
        text += f" Showing {len(lines.rows)} of the {lines.count:,} series among them."
    if lines.is_mixed:
        text += " Times repeat or go back, so no line joins the points."
    return text


def _gaps(counts: np.ndarray, step: Json) -> np.ndarray:
    """The places at which a trace breaks."""
    steps = np.diff(counts)
    if isinstance(step, int | float):
        return np.flatnonzero(steps > 1.5 * step) + 1
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    return np.flatnonzero(steps > 20 * usual) + 1


def _distinct(values: np.ndarray) -> int:
    return len(np.unique(values[np.isfinite(values)]))


def _signal(lines: np.ndarray, feature: ShownFeature, axes: Axes) -> None:
    values, factor = drawable(lines)
    drawn = axes.plot(values)
    axes.set(xlabel="index", ylabel=label_of(feature.name, feature.units, factor), xmargin=0)
    axes.locator_params("x", integer=True)
    if len(drawn) > 1 or feature.columns:
        _legend(axes, drawn, feature.columns or [f"channel {n}" for n in range(len(drawn))])


def _legend(axes: Axes, drawn: Sequence[Line2D], names: Sequence[str], title: str = "") -> None:
    short = [shorten(name, 14) for name in names[: len(drawn)]]
    if len({*short}) < len(short):  # as for paths, which differ at their ends
        short = [shorten(name[::-1], 14)[::-1] for name in names[: len(drawn)]]
    title = shorten(title, 14)
    axes.legend(drawn, short, title=title, loc="center left", bbox_to_anchor=(1, 0.5))


def _series(lines: Lines, feature: ShownFeature, step: Json, place: int, axes: Axes) -> None:
    values, factor = drawable(measured(feature, lines.columns[feature.name]))
    shown, timer = np.concatenate([rows for _, rows in lines.rows]), lines.timer
    counts = lines.columns[timer.name] if timer else np.arange(len(values))
    along = _time_axis(axes, timer, counts[shown])
    drawn, first = [], 0
    for own, (_, rows) in enumerate(lines.rows):
        x, first = along[first : first + len(rows)], first + len(rows)
        gaps = _gaps(counts[rows], step)
        y = np.insert(values[rows], gaps, np.nan)
        is_known = np.pad(np.isfinite(y), 1)
        is_alone = ~is_known[:-2] & ~is_known[2:]
        (line,) = axes.plot(np.insert(x, gaps, x[gaps]), y, "." if lines.is_mixed else ".-", ms=3)
        line.set_color(COLOURS[own if lines.key else place % 5])
        line.set_markevery(None if lines.is_mixed else is_alone.tolist())
        drawn.append(line)
    axes.set(ylabel=label_of(feature.name, feature.units, factor), xmargin=0)
    if lines.key:
        _legend(axes, drawn, [name for name, _ in lines.rows], ", ".join(f.name for f in lines.key))


def _time_axis(axes: Axes, timer: ShownFeature | None, counts: np.ndarray) -> np.ndarray:
    """Labels the axis, and gives these times' places on it."""
    if timer is None or (scale := timer.time_scale) is None:
        axes.set_xlabel(label_of(timer.name, timer.units) if timer else "example")
        return counts
    name = shorten(timer.name, 20) + " (UTC)" * times.is_utc(timer)
    low, high, found = counts.min().item(), counts.max().item(), scale.dates(counts)
    if found.dtype.kind == "M" and times.seconds_in(scale, high - low) >= 10:
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        # Its own note is of the last tick's day or year, which the first may not share.
        spelled = dates.ConciseDateFormatter(locator, None, _TICKS, None, _FIRST_TICKS, False)
        axes.set_xlabel(f"{name}, from {found.min().astype('M8[D]')}")
        axes.xaxis.set(major_locator=locator, major_formatter=spelled)
        return found.astype("M8[us]")
    # matplotlib knows no other calendar, and rounds short spans.
    labels = [text.replace(" ", "\n") for text in times.dates(scale, (low, high))]
    axes.set_xticks([0, high - low], labels)
    axes.set_xlabel(name)
    return counts - low
