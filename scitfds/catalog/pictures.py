"""Choosing the pictures that suit a dataset, from its shapes, dtypes and metadata."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from scitfds.catalog import clouds, drawing, histograms, masks, rasters, times, traces
from scitfds.catalog.drawing import CLOUDS, TRACES, Gallery, Picture
from scitfds.catalog.formatting import shorten
from scitfds.catalog.sampling import Sample, SampledValues
from scitfds.catalog.schema import ShownFeature
from scitfds.catalog.series import Stated
from scitfds.catalog.statistics import Summary, measured
from scitfds.loading.moments import are_known

_ARRAY_PLOTS = 4
_CANDIDATES = 48
_SHOWN = 12
_FEW_SCALARS = 5


@dataclasses.dataclass(frozen=True)
class Pictures:
    galleries: list[Gallery] = dataclasses.field(default_factory=list)
    thumbnail: Picture | None = None
    failures: list[str] = dataclasses.field(default_factory=list)

    @property
    def remarks(self) -> list[str]:
        return [gallery.remark for gallery in self.galleries if gallery.remark]


def draw_pictures(
    features: Sequence[ShownFeature], sample: Sample, statistics: Summary, stated: Stated
) -> Pictures:
    arrays = _array_plots(features, sample)
    series = traces.series_plot(features, sample, stated)
    scalars = [row for row in statistics.numbers if not row.feature.shape]
    # Beside pictures of arrays, the table's small histograms do for a few other features.
    is_table = not arrays or len(scalars) > _FEW_SCALARS
    counts = histograms.histogram_plot(scalars if arrays else statistics.numbers)
    plots = [plot for plot in (*arrays, series, counts if is_table else None) if plot]
    galleries, thumbnail, failures = [], None, []
    for plot in plots or filter(None, [histograms.balance_plot(statistics.balances)]):
        try:
            galleries.append(drawing.drawn(plot))
            thumbnail = thumbnail or drawing.draw_thumbnail(plot)
        except (ArithmeticError, ValueError) as error:  # such as dates beyond the year 9999
            failures.append(f"'{plot.title}' could not be drawn: {shorten(error, 200)}")
    return Pictures(galleries, thumbnail, failures)


def _array_plots(features: Sequence[ShownFeature], sample: Sample) -> list[Gallery]:
    arrays = [f for f in features if f.shape and not f.is_text and sample.columns.get(f.name)]
    arrays.sort(key=lambda f: (f.is_label, -max(v.size for v in sample.columns[f.name][:8])))
    naming = _naming_feature(features, sample.columns)
    columns = _varied_first(naming, sample.columns)
    captions = _captions(naming, columns)
    plots: list[Gallery] = []
    for feature in arrays[: 3 * _ARRAY_PLOTS]:
        shown = (_without_fills(feature, values) for values in columns[feature.name][:_SHOWN])
        examples = list(zip(shown, captions, strict=False))
        plot = (
            masks.mask_plot(feature, examples)
            or rasters.volume_plot(feature, examples)
            or clouds.cloud_plot(feature, features, columns, captions, naming)
            or rasters.image_plot(feature, examples)
            or traces.signal_plot(feature, examples)
        )
        plots += filter(None, [plot])
    # Beside a cloud, long arrays hold a value for each point, in no order worth tracing.
    if any(plot.arrangement is CLOUDS for plot in plots):
        plots = [plot for plot in plots if plot.arrangement is not TRACES]
    return plots[:_ARRAY_PLOTS]


def _without_fills(feature: ShownFeature, values: np.ndarray) -> np.ndarray:
    return values if are_known(values, feature.fills or ()).all() else measured(feature, values)


def _naming_feature(
    features: Sequence[ShownFeature], columns: SampledValues
) -> ShownFeature | None:
    single = [f for f in features if f.is_single and f.name in columns]
    single.sort(key=lambda f: (not f.is_label, not f.is_text))
    return next((f for f in single if f.is_label or f.is_text or f.time_scale), None)


def _varied_first(naming: ShownFeature | None, columns: SampledValues) -> SampledValues:
    """The first examples of the sample, with one of each class before any class repeats."""
    columns = {name: values[:_CANDIDATES] for name, values in columns.items()}
    if naming is None:
        return columns
    count = min(map(len, columns.values()))
    names = [value.item() for value in columns[naming.name][:count]]
    order = sorted(range(count), key=lambda row: names[:row].count(names[row]))
    return {name: [values[row] for row in order] for name, values in columns.items()}


def _captions(naming: ShownFeature | None, columns: SampledValues) -> list[str]:
    if naming is None:
        return [""] * _CANDIDATES
    if scale := naming.time_scale:
        return [times.date_or_number(scale, value.item()) for value in columns[naming.name]]
    prefix = "" if naming.is_text or naming.class_names else f"{naming.name} "
    spelled = (naming.spell(value.item()) for value in columns[naming.name])
    # Of a path, the file's name says the most.
    return [shorten(prefix + (t.split("/")[-1] if naming.is_text else t), 40) for t in spelled]
