"""Reading all of a split for its statistics, where that takes seconds."""

from collections.abc import Sequence

from scitfds.catalog.sampling import Sample, SampleLimits, is_tfrecord
from scitfds.catalog.schema import ShownFeature
from scitfds.catalog.statistics import Exact
from scitfds.loading.columns import columns
from scitfds.loading.sources.placement import is_one_span
from scitfds.loading.statistics import statistics
from scitfds.support.figures import Statistics
from scitfds.tf.stored import Stored

_MOST_VALUES = 1 << 24  # that are held, for histograms and counts
_TEXT_VALUES = 32  # what one text counts as
_MOST_TEXT_BYTES = 256
_SLOWER = 32  # is a feature that Python decodes, or that is compressed


def read_exact(
    stored: Stored, features: Sequence[ShownFeature], sample: Sample, budget: SampleLimits
) -> Exact:
    plain = {f.name: f for f in stored.features if f.encoding and f.name in sample.columns}
    is_quick = all(is_one_span(f) and f.encoding not in ("image", "zlib") for f in plain.values())
    size = stored.record_bytes * sample.total * (1 if is_quick else _SLOWER)
    if not is_tfrecord(stored) or not 0 < size <= budget.exact_bytes:
        return Exact()
    # An optional feature would come with a default in place of what is absent.
    usable = [f for f in features if f.name in plain and not plain[f.name].optional]
    usable = [feature for feature in usable if feature.fills is not None]
    figures: dict[str, Statistics] = {}
    for axis in (None, -1):
        real = (f for f in usable if not f.is_text and f.dtype.kind != "c")
        if names := [f.name for f in real if bool(f.shown_columns) == bool(axis)]:
            figures |= statistics(stored.folder, sample.split, features=names, axis=axis)
    held, room = [], _MOST_VALUES
    for feature in sorted(usable, key=lambda feature: sample.columns[feature.name][0].size):
        first, *others = sample.columns[feature.name]
        cost = sample.total * first.size * (_TEXT_VALUES if feature.is_text else 1)
        is_long = feature.is_text and any(len(t) > _MOST_TEXT_BYTES for x in others for t in x.flat)
        is_new = len(others) + 1 < sample.total and plain[feature.name].fixed_shape is not None
        if is_new and not is_long and cost <= room:
            held.append(feature.name)
            room -= cost
    whole = (
        columns(stored.folder, sample.split, features=held, memory_budget=1 << 40) if held else {}
    )
    return Exact(figures, whole)
