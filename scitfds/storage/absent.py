"""Features that some splits lack, such as the labels of a competition's test set.

All splits have one schema, so such a feature is stored with an axis of varying length, and is empty
where it is absent. Elsewhere its values lie in a record just as those of its true shape would.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, cast

from scitfds.storage.schema import Feature
from scitfds.support.types import Json, Shape

ABSENT = "absent"


class Absence(NamedTuple):
    """An entry of the metadata's `absent`."""

    shape: Shape
    absent_from: list[str]
    present_in: list[str]

    def as_json(self) -> Json:
        return {key: list(value) for key, value in self._asdict().items()}

    def contradicts(self, other: "Absence") -> bool:
        is_swapped = {*self.absent_from} & {*other.present_in}
        is_swapped |= {*other.absent_from} & {*self.present_in}
        return self.shape != other.shape or bool(is_swapped)

    def as_it_is(self, stored: Feature, num_classes: int) -> Feature:
        """Where it is present."""
        count = 0 if self.shape else num_classes
        return dataclasses.replace(stored, shape=self.shape, num_classes=count)


def absences_in(metadata: Mapping[str, Json]) -> dict[str, Absence]:
    """By feature."""
    said = cast(dict[str, dict[str, list]], metadata.get(ABSENT, {}))
    return {
        name: Absence(tuple(one["shape"]), one["absent_from"], one["present_in"])
        for name, one in said.items()
    }


def stored_shape(shape: Shape) -> Shape:
    return shape if None in shape else (None, *shape[1:])
