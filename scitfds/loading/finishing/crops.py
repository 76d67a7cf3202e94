"""The `RandomCrop`s that can happen inside the read, with the same result."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from scitfds.loading.cuts import Cut, bytes_within
from scitfds.loading.finishing.request import Request
from scitfds.loading.order.schedule import Draw
from scitfds.loading.splits.base import Split
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.transforms.base import Place
from scitfds.transforms.fusable import Fusable
from scitfds.transforms.randomness import example_keys, fractions
from scitfds.transforms.running import Step
from scitfds.transforms.spatial import RandomCrop

# Otherwise the pass that follows a whole read crops sooner.
_LEAST_SPARED_BYTES, _LEAST_SPARED_SHARE = 16 << 10, 0.5


class Crop(NamedTuple):
    step: Step
    cut: Cut
    lengths: np.ndarray  # along its axes, as `Split.lengths`


def crops_in_read(request: Request, features: Sequence[Feature], split: Split) -> list[Crop]:
    """One that does not fit is left to the transforms, which say why."""
    steps = request.chained.steps({}).every
    crops = [step for step in steps if isinstance(step.transform, RandomCrop)]
    sees_others = any(isinstance(s.transform, Fusable) and s.transform.sees_others for s in steps)
    if request.options.patches or sees_others:
        return []
    stacks = {stack.name: stack.members for stack in request.chained.stacks}
    changed, found = {step.name for step in steps}, list[Crop]()
    for step in crops:
        members = stacks.get(step.name, [step.name])
        uses = sum(name in some for name in members for some in stacks.values())
        is_only_use = uses == len(members) and request.chosen.unstacked.isdisjoint(members)
        own = [feature for feature in features if feature.name in members]
        if step.name in stacks and not (is_only_use and changed & {*members} <= {step.name}):
            continue
        if len(own) == len(members) and (crop := _crop(request, step, steps, own, split)):
            found.append(crop)
    return [crop for crop in found if not crop.step.is_shared or _is_with_all(crop, found, crops)]


def _is_with_all(crop: Crop, found: Sequence[Crop], steps: Sequence[Step]) -> bool:
    """Features that were given it together must be of one size."""
    group = [one for one in found if one.step.draws == crop.step.draws]
    are_all = len(group) == sum(step.draws == crop.step.draws for step in steps)
    return are_all and all((one.lengths == crop.lengths).all() for one in group)


def _crop(
    request: Request, step: Step, steps: Sequence[Step], features: Sequence[Feature], split: Split
) -> Crop | None:
    first, transform = features[0], cast(RandomCrop, step.transform)
    is_stack = (step.name,) in request.chosen.members
    shape = (*first.whole_shape, *[len(features)] * is_stack)
    is_box = (
        len(features) == 1 and split.examples.reads_parts(first) and not request.options.windows
    )
    if first.dtype.hasobject or not (
        is_box or all(f.fixed_shape == first.whole_shape for f in features)
    ):
        return None
    own = [one for one in steps if one.name == step.name]
    if not _comes_first(own[: own.index(step) + 1], shape, first.dtype):
        return None
    axes, wanted = zip(*transform.lengths(step.name, shape).items(), strict=True)
    if max(axes) >= len(first.whole_shape):
        return None
    every = split.examples.lengths(first)
    lengths, whole = every[:, axes], every.prod(1).mean() * first.dtype.itemsize
    spared = whole - bytes_within(first, axes, wanted)
    if (lengths < wanted).any() or spared < max(_LEAST_SPARED_BYTES, _LEAST_SPARED_SHARE * whole):
        return None
    corners = functools.partial(_corners, request.options.seed, step.draws, lengths - wanted)
    return Crop(step, Cut({one.name: axes for one in features}, wanted, corners), lengths)


def _comes_first(steps: Sequence[Step], shape: Sequence[int | None], dtype: np.dtype) -> bool:
    """Whether a pass would crop before it did the other steps."""
    from scitfds.transforms.chains import Chain  # a load without transforms starts sooner

    if not all(isinstance(step.transform, Fusable) for step in steps):
        return False
    known = [length or 0 for length in shape]
    like = (
        ragged.from_lists([], (*shape,), dtype) if None in shape else np.empty((0, *known), dtype)
    )
    chain = Chain(steps[0].name, like)
    for step in steps:
        if chain.has_moved:
            return False
        place = Place(step.name, step.dtype, 0, 1, None)
        cast(Fusable, step.transform).plan({step.name: chain}, place)
    return len(chain.passes()) == 1


def _corners(seed: int, draws: int, last: np.ndarray, draw: Draw) -> np.ndarray:
    """Those that the pass would draw."""
    keys = example_keys(seed, draws, draw.example_epochs, draw.tickets)
    own = last if len(last) == 1 else last[draw.examples]
    return (fractions(keys, "crop", last.shape[1]) * (own + 1)).astype(np.int64)
