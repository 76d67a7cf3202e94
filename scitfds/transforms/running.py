"""Runs a loader's transforms on a batch, in NumPy."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Listed
from scitfds.transforms import randomness
from scitfds.transforms.base import Context, Transform

# By their draws: what the features that were given a transform together must agree on.
Shared: TypeAlias = dict[int, dict[str, tuple[str, np.ndarray]]]


class Step(NamedTuple):
    name: str  # of the feature
    transform: Transform
    dtype: np.dtype
    draws: int  # steps with the same number draw the same random numbers
    is_shared: bool  # by features that were given it together


class Runner:
    """Several threads run it at once."""

    def __init__(self, steps: Sequence[Step], seed: int, leading_axes: int) -> None:
        self.steps, self._seed, self._leading_axes = steps, seed, leading_axes
        self._buffers = BatchBuffers(spare=3)

    def run(
        self,
        given: Mapping[str, Values],
        epochs: np.ndarray,
        tickets: np.ndarray,
        shared: Shared | None = None,
    ) -> dict[str, Values | Listed]:
        """It writes to nothing that it is given. A list is a user's own, and is no `Ragged`.

        Args:
            given: Text is arrays of `bytes` objects here.
            epochs, tickets: For each example, what its random numbers follow from.
            shared: From the steps before these, if there were any.
        """
        batch: dict[str, Values | Listed] = dict(given)
        shared = {} if shared is None else shared
        for name, transform, dtype, draws, is_shared in self.steps:
            keys = randomness.example_keys(self._seed, draws, epochs, tickets)
            own = shared.setdefault(draws, {}) if is_shared else {}
            shape = getattr(batch[name], "shape", ())[self._leading_axes :]
            varying = {axis for axis, length in enumerate(shape) if length is None}
            context = Context(name, keys, dtype, self._buffers, self._leading_axes, varying, own)
            listed = {
                k: ragged.as_lists(v) if isinstance(v, Ragged) else v for k, v in batch.items()
            }
            for changed, values in transform.apply(listed, context).items():
                found = ragged.from_own_lists(values) if isinstance(values, list) else None
                batch[changed] = values if found is None else found
        return batch
