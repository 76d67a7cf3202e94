"""What a request needs read, and how much of its work happens inside the read."""

import dataclasses
from collections.abc import Sequence

from scitfds.loading.finishing.chaining import Steps
from scitfds.loading.finishing.crops import Crop, crops_in_read
from scitfds.loading.finishing.request import Request
from scitfds.loading.sources.stacking import Stack
from scitfds.loading.splits.base import Split
from scitfds.storage.schema import Feature
from scitfds.transforms.base import Lookup


@dataclasses.dataclass(frozen=True)
class Reading:
    """
    Attributes:
        stacks: Those whose members are final once they are read.
        kept: The features that are needed on their own after that.
        is_final: No transform or stack is left to do.
    """

    features: Sequence[Feature]
    lookups: dict[str, Lookup]
    stacks: Sequence[Stack] = ()
    kept: Sequence[str] = ()
    is_final: bool = False
    crops: Sequence[Crop] = ()

    @classmethod
    def of(
        cls, request: Request, stored: Sequence[Feature], split: Split, crops: bool = True
    ) -> "Reading":
        """`crops`: whether any may happen in the read."""
        features = [_as_read(request, f) for f in stored if f.path in request.chosen.needed]
        cropped = crops_in_read(request, features, split) if crops else []
        is_whole = not (cropped or request.options.patches or any(f.is_static for f in features))
        is_whole &= split.examples.are_records
        reading = cls(
            features, request.chained.lookups(features if is_whole else ()), crops=cropped
        )
        names = {feature.name for feature in features}
        # A transform of one member may change its companions, too.
        steps = reading.steps(request)
        are_ready = not steps.before_stacks
        stacks = [s for s in request.chained.stacks if are_ready and names.issuperset(s.members)]
        later = {name for s in request.chained.stacks if s not in stacks for name in s.members}
        if later.intersection(stack.name for stack in stacks):  # it would hide its namesake
            stacks = []
        own = {*later, *request.chosen.unstacked}
        kept = [feature.name for feature in features if feature.name in own]
        is_final = not (later or steps.every)
        return dataclasses.replace(reading, stacks=stacks, kept=kept, is_final=is_final)

    def steps(self, request: Request) -> Steps:
        """Those that are left to do."""
        done = [crop.step for crop in self.crops]
        each = request.chained.steps(self.lookups)
        return Steps(*([step for step in some if step not in done] for some in each))


NOTHING_READ = Reading((), {})


def _as_read(request: Request, feature: Feature) -> Feature:
    is_image = feature.encoding == "image" and not feature.sequence
    if is_image and request.chained.stays_encoded(feature.path, feature.dtype):
        return feature.undecoded()
    return feature.widened() if request.chained.is_masked(feature.path) else feature
