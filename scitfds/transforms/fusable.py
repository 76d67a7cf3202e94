"""A transform that is planned. Importing it compiles nothing."""

import abc
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from scitfds.transforms.base import Place, Transform

if TYPE_CHECKING:
    from scitfds.transforms.chains import Chain


# For each feature that a transform may change.
Chains: TypeAlias = Mapping[str, "Chain"]


class Fusable(Transform, abc.ABC):
    """It only says what is to be done, so that its neighbours can be done in the same pass."""

    # It may change other features than its own.
    sees_others = False

    @abc.abstractmethod
    def plan(self, chains: Chains, place: Place) -> None:
        """Adds to the chains of the features that it changes, or refuses their shapes or types."""
