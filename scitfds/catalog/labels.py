"""What a label holds, where its dataset does not declare classes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from scitfds.catalog.sampling import Sample
from scitfds.catalog.schema import Holds, ShownFeature
from scitfds.loading.moments import are_known

FEW_CLASSES = 20
MOST_CLASSES = 1000
_CLASS_WORDS = "labels?|class(es)?|category|pid|seg(mentations?)?|masks?|annotations?"


def with_labels_judged(features: Sequence[ShownFeature], sample: Sample) -> list[ShownFeature]:
    return [
        dataclasses.replace(f, holds=_holds(f, features, sample))
        if f.may_be_label and f.dtype.kind in "biuf" and f.num_classes is None
        else f
        for f in features
    ]


def _holds(feature: ShownFeature, features: Sequence[ShownFeature], sample: Sample) -> Holds:
    if not (examples := sample.columns.get(feature.name)):
        return feature.holds
    values = np.concatenate(examples, axis=None)
    seen, counts = np.unique(values, return_counts=True)
    counts *= are_known(seen, feature.fills or ()) & np.isfinite(seen)
    seen, count = seen[counts > 0].astype(float), counts.sum()
    is_float = feature.dtype.kind == "f"
    if not count or (seen % 1).any() or (is_float and len(seen) > FEW_CLASSES):
        return "amounts"
    if len(feature.shape) == 1 and (width := feature.shape[0] or 0) > 1 and {*seen} <= {0, 1}:
        # Beside an array of its length, it may give a class to each point or step.
        is_alone = not any(width in f.shape for f in features if f is not feature)
        is_one_hot = (values.reshape(-1, width).sum(1) == 1).all()
        if count == len(values) and (is_alone or is_one_hot):
            return "flags"
    is_named = feature.is_named(_CLASS_WORDS)
    if feature.units not in ("", "1") and not is_named:
        return "amounts"
    # Classes are few and repeat, or are numbered from the start. A sample may lack the first ones.
    do_repeat = len(seen) <= min(MOST_CLASSES if is_named else FEW_CLASSES, count / 2)
    are_numbered = -1 <= seen[0] <= 1 + 4 * np.ptp(seen) / len(seen)
    are_numbered &= feature.is_single and (is_named or seen[-1] <= MOST_CLASSES)
    return "classes" if do_repeat or are_numbered else "amounts"
