"""Reading all of a split for its statistics, where that takes seconds."""

from collections.abc import Sequence

from scitfds.catalog.sampling import Sample, SampleLimits
from scitfds.catalog.schema import ShownFeature, read_from
from scitfds.catalog.statistics import Exact
from scitfds.catalog.subject import Subject
from scitfds.loading.columns import columns
from scitfds.loading.statistics import statistics
from scitfds.support.figures import Statistics

_MOST_VALUES = 1 << 24  # that are held, for histograms and counts
_TEXT_VALUES = 32  # what one text counts as
_MOST_TEXT_BYTES = 256


def read_exact(
    subject: Subject, features: Sequence[ShownFeature], sample: Sample, budget: SampleLimits
) -> Exact:
    stored = read_from(subject.dataset, sample.split)
    plain = {f.name: f for f in stored if f.encoding and f.name in sample.columns}
    if not 0 < subject.cost_of_all([*plain.values()], sample) <= budget.exact_bytes:
        return Exact()
    # An optional feature would come with a default in place of what is absent.
    usable = [f for f in features if f.name in plain and not plain[f.name].optional]
    usable = [feature for feature in usable if feature.fills is not None]
    figures: dict[str, Statistics] = {}
    for axis in (None, -1):
        real = (f for f in usable if not f.is_text and f.dtype.kind != "c")
        if names := [f.name for f in real if bool(f.shown_columns) == bool(axis)]:
            figures |= statistics(subject.name, sample.split, features=names, axis=axis)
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
        columns(subject.name, sample.split, features=held, memory_budget=1 << 40) if held else {}
    )
    return Exact(figures, whole)
