"""From `Patches` and a split to what is cut, and to the patches that an epoch has."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.cuts import Cut, bytes_within, regions_at
from scitfds.loading.finishing.choosing import features_named
from scitfds.loading.kernels.marks import marked
from scitfds.loading.options import Options
from scitfds.loading.order.patches import CORNER, Patches
from scitfds.loading.order.patching import Grid, Marks, PatchSampler
from scitfds.loading.order.sampling import Choice, Sampler
from scitfds.loading.order.windows import WindowIndex
from scitfds.loading.prefetching import prefetched
from scitfds.loading.sources.base import CALL_BYTES
from scitfds.loading.sources.wrappers import Joined
from scitfds.loading.splits.base import Split
from scitfds.storage.meaning.stored import known_fills
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.boxes import Axes, Box, Extents, Wording, box_axes
from scitfds.support.machine import usable_cores
from scitfds.support.ragged import Ragged
from scitfds.transforms.randomness import example_keys

_WORDING = Wording(
    "patch",
    "Give Patches its axes, such as axes=(1, 2).",
    "Leave one out with features=[...], or name those to cut, as axes={'image': (0, 1)}.",
    "Take smaller patches, or leave such examples out with subset.",
)
_MOST_PATCHES = 1 << 48
# So many classes of one patch are noted, which bounds the memory for masks of instances.
_LEAST_CLASSES, _VALUES_A_CLASS = 4, 512
# A byte for each value, which is 0 where it is of no class.
_Classifier = Callable[[np.ndarray, Sequence[float]], np.ndarray]


class PatchPlan:
    """It refuses patches that do not fit, and reads the features that decide where they lie.

    Attributes:
        choice: The examples that have a patch.
    """

    def __init__(
        self,
        split: Split,
        loaded: Sequence[Feature],
        windows: WindowIndex | None,
        options: Options,
    ) -> None:
        self._split, self._seed, self._windows = split, options.seed, windows
        self._patches = patches = cast(Patches, options.patches)
        choice = Choice.of(options, len(split), windows)
        self._known, firsts = np.unique(choice.examples, return_index=True)
        self._rows = choice.rows[firsts]
        foreground = self._named([] if patches.foreground is None else [patches.foreground])
        needed = [] if isinstance(patches.skip_missing, bool) else self._named(patches.skip_missing)
        by_feature = self._named([*patches.axes] if isinstance(patches.axes, Mapping) else [])
        self._box = self._box_of([*by_feature, *loaded, *foreground, *needed])
        if patches.skip_missing is True:  # a static field says nothing of what one example lacks
            whole = [name for name, own in self._box.placings.items() if None not in own]
            needed = self._may_be_missing(
                [f for f in loaded if f.name in whole and not f.is_static]
            )
        else:
            needed = [one for feature in needed for one in self._may_be_missing([feature])]
        lengths = np.broadcast_to(self._box.lengths, (len(self._known), len(patches.lengths)))
        self._grid = Grid(lengths, patches.lengths, cast(tuple, patches.stride or patches.shape))
        if len(choice.rows) * patches.per_example > _MOST_PATCHES:
            raise UsageError("An epoch may have 2**48 patches. Lower per_example.")
        self._present = self._marks(needed, _is_present, "a value") if needed else None
        self._foreground = (
            self._marks(foreground, _class_of, "a value but 0") if foreground else None
        )
        if self._present:
            is_kept = np.isin(choice.examples, self._known[self._grid.slots(self._present.numbers)])
            choice = Choice(choice.examples[is_kept], choice.rows[is_kept])
        self.choice, self.placings, self.shape = choice, self._box.placings, patches.lengths

    def sampled(self, examples: Sampler) -> tuple[Sampler, Cut]:
        """`examples` is of the `choice`."""
        marks = self._present, self._foreground
        sampler = PatchSampler(
            examples, self.choice, self._known, self._grid, self._patches, self._seed, *marks
        )
        return sampler, Cut(self.placings, self.shape, sampler.corners, CORNER)

    def _named(self, names: Sequence[str]) -> list[Feature]:
        found = features_named(names, self._split.features) if names else []
        self._split.check_readable(found, every=False)
        return [feature.widened() for feature in found]

    def _box_of(self, features: Sequence[Feature]) -> Box:
        axes, names = self._patches.axes, self._split.axis_names
        if isinstance(axes, Mapping):
            axes = {one.name: some for name, some in axes.items() for one in self._named([name])}
            features = [feature for feature in features if feature.name in axes]
        extents = {
            feature.name: Extents(self._lengths(feature), names.get(feature.name, ()))
            for feature in features
            if feature.encoding != "record"
        }
        return box_axes(extents, self._patches.lengths, cast(Axes | None, axes), _WORDING)

    def _lengths(self, feature: Feature) -> np.ndarray:
        """Of the chosen examples. A window has those of its shortest rows."""
        lengths = self._split.examples.lengths(feature)
        if len(lengths) == 1:
            return lengths
        if self._windows is None:
            return lengths[self._known]
        starts = self._windows.starts(self._known)
        return functools.reduce(np.minimum, (lengths[starts + n] for n in self._windows.offsets))

    def _may_be_missing(self, features: Sequence[Feature]) -> list[Feature]:
        fills = self._split.fills
        found = [one.widened() for one in features if one.dtype.kind in "fcV" or one.name in fills]
        if not found:
            name = features[0].name if features else next(iter(self._box.placings))
            raise UsageError(
                f"No patch of '{name}' can be all missing: it has no NaN and no fill value. Name "
                "another feature as skip_missing, or drop that."
            )
        return found

    def _marks(self, features: Sequence[Feature], classify: _Classifier, wanted: str) -> Marks:
        """Reads the features once, patch by patch. A window goes by the last row of its past."""
        split, grid, shape = self._split, self._grid, self._patches.lengths
        for feature in features:
            if None in self._box.placings.get(feature.name, [None]) or feature.dtype.hasobject:
                raise UsageError(
                    f"'{feature.name}' is not numbers along all of the patch's axes, so it cannot "
                    "tell where patches should lie. Name a feature that is, such as a mask."
                )
        placings = {feature.name: self._box.placings[feature.name] for feature in features}
        fills = {name: known_fills(split.fills, name) for name in placings}
        parted = [feature for feature in features if split.examples.reads_parts(feature)]
        others = [feature for feature in features if feature not in parted]
        source = Joined(
            [
                *split.examples.in_parts(parted, 0),
                *([split.examples.scanner(others)] if others else []),
            ]
        )
        nbytes = sum(bytes_within(one, placings[one.name], shape) for one in features)
        total, step = int(grid.firsts[-1]), max(1, CALL_BYTES // nbytes)
        if others:  # so that few examples are read twice
            step = max(step, int(np.diff(grid.firsts).max()))

        most = max(_LEAST_CLASSES, math.prod(shape) // _VALUES_A_CLASS)

        def mark(first: int) -> Marks:
            numbers = np.arange(first, min(first + step, total))
            corners = grid.corners(numbers)
            read = source.read(
                self._rows[grid.slots(numbers)], regions_at(placings, shape, corners)
            )
            each = (
                _on_patch(ragged.mapped(lambda x: classify(x, fills[k]), read[k]), placing)  # noqa: B023
                for k, placing in placings.items()
            )
            classes = functools.reduce(np.maximum, each).reshape(len(numbers), -1)
            keys = example_keys(0, 0, numbers, numbers)
            own, kinds, places = marked(classes, np.flatnonzero(classes.any(1)), keys, most).T
            points = corners[own] + np.transpose(np.unravel_index(places, shape))
            return Marks(numbers[own], kinds, points, classes.min(1) > 0)

        jobs = (functools.partial(mark, first) for first in range(0, total, step))
        pieces = prefetched(jobs, usable_cores(), 2 * usable_cores())
        found = Marks(*map(np.concatenate, zip(*pieces, strict=True)))
        if not len(found.numbers):
            raise UsageError(
                f"No chosen example has {wanted} in '{features[0].name}', so no patch can hold "
                "one. Name another feature, or drop it from Patches."
            )
        return found


def _is_present(values: np.ndarray, fills: Sequence[float]) -> np.ndarray:
    found = values == values
    for fill in fills:
        found &= values != fill
    return found.view(np.uint8)


def _class_of(values: np.ndarray, fills: Sequence[float]) -> np.ndarray:
    """Whole numbers are classes, of which every 255th count as one. A quantity is one class."""
    if values.dtype.itemsize == 1 and not fills:
        return values.view(np.uint8)
    found = _is_present(values, (0, *fills))
    if values.dtype.kind != "c" and found.any():
        some = values[is_some := found.view(bool)]
        with np.errstate(invalid="ignore"):
            whole = some.astype(np.int64)
        found[is_some] = np.where(whole == some, (whole - 1) % 255 + 1, 1)
    return found


def _on_patch(classes: np.ndarray | Ragged, placing: Sequence[int | None]) -> np.ndarray:
    """With only the patch's axes, in its order: the highest class along any others."""
    if isinstance(classes, Ragged):
        each = ragged.as_lists(classes)
        return np.concatenate([_on_patch(np.array([one]), placing) for one in each])
    moved = np.moveaxis(classes, [1 + (n or 0) for n in placing], range(1, 1 + len(placing)))
    others = tuple(range(1 + len(placing), classes.ndim))
    return moved.max(others, initial=0) if others else moved
