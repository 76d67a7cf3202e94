"""`Plan`."""

import dataclasses
from collections.abc import Mapping, Sequence

import tensorflow_datasets as tfds

from scitfds.formats.parts import Part
from scitfds.planning.read.static import StaticTable
from scitfds.support.types import Json


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """What a builder learns from its sources' headers, before the long work.

    Attributes:
        splits: The parts of each split, in source order.
        features, supervised_keys, description, ordered: For what `_info` cannot know without
            the sources. `ordered` keeps source order, like `disable_shuffling`.
        metadata: Added to `info.metadata`. It must be JSON.
        synthetic: Marks the dataset as made up.
        notes: Kept in the manifest, such as files that were passed over. It must be JSON.
        shared: Picklable data that every part needs. It reaches `_generate_examples` as
            `self._shared`, on cluster workers too.
        static: The fields that `scitfds.convert` stores once, for all examples.
    """

    splits: Mapping[str, Sequence[Part]]
    features: tfds.features.FeaturesDict | None = None
    supervised_keys: tuple[object, ...] | None = None
    description: str | None = None
    ordered: bool = False
    metadata: Mapping[str, Json] = dataclasses.field(default_factory=dict)
    synthetic: bool = False
    notes: dict[str, Json] = dataclasses.field(default_factory=dict)
    shared: object = None
    static: Sequence[StaticTable] = ()
