"""What a first model would learn from a dataset, and what its values need before that."""

import dataclasses
import math
from typing import Literal, cast

import numpy as np

from scitfds.catalog.overview import Overview
from scitfds.catalog.schema import ShownFeature, read_from
from scitfds.catalog.statistics import Balance, Texts
from scitfds.loading.finishing.choosing import Nest, leaves_in

# "names" are classes that have yet to be numbered from 0.
Kind = Literal["classes", "names", "flags", "numbers"]
_PHOTOS = [(None, None, channels) for channels in (1, 3, 4)]


@dataclasses.dataclass(frozen=True)
class Task:
    inputs: list[ShownFeature]  # of one shape
    target: ShownFeature | None
    kind: Kind
    left_out: list[str]
    known: str  # a test of `y` for the values that are not missing, if any could be
    has_holes: bool  # in this split, some may be

    @property
    def resizes(self) -> bool:
        """Photographs of many sizes, with no mask that would have to fit them."""
        first, *_ = self.inputs
        is_photo = first.dtype == np.uint8 and first.shape in _PHOTOS
        is_mapped = self.target is not None and None in self.target.shape
        return (
            is_photo or (first.is_image and None in first.shape and len(first.shape) == 3)
        ) and not is_mapped


def task_of(entry: Overview, split: str) -> Task | None:
    """None if no feature is an array of real numbers."""
    dataset = entry.subject.dataset
    plain = {
        f.name
        for f in read_from(dataset, split)
        if f.encoding and not f.optional and (not f.sequence or None not in f.whole_shape[1:])
    }
    usable = [f for f in entry.features if f.name in plain and f.fills is not None]
    usable = [
        f
        for f in usable
        if f.dtype.kind != "c" and not (f.is_text and f.shape) and 0 not in f.shape
    ]
    named = [f for f in usable if f.is_target] or [f for f in usable if f.is_label]
    named = named or [f for f in usable if f.may_be_label]
    target = min(named, key=lambda f: (not f.may_be_label, len(f.shape)), default=None)
    given = [*leaves_in(cast("Nest[str]", dataset.supervised_keys[:1]))]
    others = [f for f in usable if f is not target and not f.is_text]
    others = [f for f in others if not given or {f.name, f.name.split("/")[0]} & {*given}] or others
    inputs = [
        f for f in others if not (f.is_id or f.time_scale or f.may_be_label or f.is_label)
    ] or others
    if not inputs:
        return None
    alike: dict[object, list[ShownFeature]] = {}
    for feature in inputs:
        # Arrays of varying size go together if each example has them in one size.
        sizes = (*entry.shapes.get(feature.name, ()),) if None in feature.shape else feature.shape
        is_alone = feature.is_image or (None in feature.shape and (feature.shape[1:] or not sizes))
        alike.setdefault(feature.name if is_alone else sizes, []).append(feature)
    inputs = max(alike.values(), key=lambda some: len(some) * _size(entry, some[0]))
    taken = {f.name for f in (*inputs, target) if f}
    left_out = [f.name for f in entry.features if f.name not in taken]
    if target is None:
        return Task(inputs, None, "numbers", left_out, "", False)
    known = _known(target)
    has_holes = bool(known) and _has_holes(entry, target)
    kind = "names" if has_holes and not target.is_single else _kind(entry, target)
    return Task(inputs, target, kind, left_out, known, has_holes)


def _size(entry: Overview, feature: ShownFeature) -> int:
    return math.prod(entry.longest(feature) or [n or 1 for n in feature.shape])


def _kind(entry: Overview, target: ShownFeature) -> Kind:
    if target.is_text:
        return "names"
    if target.holds == "flags":
        return "flags"
    if target.num_classes or target.dtype == bool:
        return "classes"
    if not target.is_label:
        return "numbers"
    seen = next((b.numbers for b in entry.statistics.balances if b.feature is target), ())
    return "classes" if [*seen] == [*range(len(seen))] and target.dtype.kind != "f" else "names"


def _known(target: ShownFeature) -> str:
    if not (target.is_single or target.is_label) or target.holds == "flags":
        return ""
    if target.is_text:
        return "y != b''"
    if target.num_classes:
        return f"np.isin(y, range({target.num_classes}))" if target.fills else "y >= 0"
    tests = ["np.isfinite(y)"] if target.dtype.kind == "f" else []
    if fills := [
        target.dtype.type(fill).item() for fill in target.fills or () if np.isfinite(fill)
    ]:
        tests.append(f"~np.isin(y, {fills})")
    return " & ".join(tests)


def _has_holes(entry: Overview, target: ShownFeature) -> bool:
    """A sample may have passed them all by."""
    row = next((row for row in entry.statistics.rows if row.feature is target), None)
    if isinstance(row, Balance) and target.num_classes:
        return row.missing > 0 or row.numbers[0] < 0
    if row is None or not row.is_exact:
        return not target.num_classes
    return (row.empty if isinstance(row, Texts) else row.missing) > 0 or (
        isinstance(row, Balance) and any(name == target.spell("") for name, _ in row.counts)
    )
