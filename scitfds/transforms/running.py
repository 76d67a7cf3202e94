"""Runs a loader's transforms on a batch. Neighbouring built-in ones are planned together."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Listed
from scitfds.transforms import randomness
from scitfds.transforms.base import Context, Eager, Place, Shared, Transform, check_rows
from scitfds.transforms.fusable import Fusable

if TYPE_CHECKING:
    from scitfds.transforms.chains import Check
    from scitfds.transforms.passes import Pass

# A user's function may give another shape each time.
_MOST_PLANS = 64


class Step(NamedTuple):
    name: str  # of the feature
    transform: Transform
    dtype: np.dtype
    draws: int  # steps with the same number draw the same random numbers
    is_shared: bool  # by features that were given it together


class Runner:
    """Several threads run it at once."""

    def __init__(self, steps: Sequence[Step], seed: int, leading_axes: int) -> None:
        self.steps, self._seed = steps, seed
        self._buffers = BatchBuffers()
        self._parts: list[Step | _Fused] = []
        for fuses, some in itertools.groupby(steps, lambda s: isinstance(s.transform, Fusable)):
            listed = [*some]
            self._parts += [_Fused(listed, seed, leading_axes)] if fuses else listed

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
        for part in self._parts:
            if isinstance(part, _Fused):
                draws = np.array([epochs, tickets], np.int64)
                batch |= part.run(batch, draws, shared, self._buffers)
            else:
                keys = randomness.example_keys(self._seed, part.draws, epochs, tickets)
                context = Context(part.name, keys, part.dtype, self._buffers)
                values = cast(Eager, part.transform).apply(batch[part.name], context)
                found = (
                    ragged.from_own_lists(values, batch[part.name])
                    if isinstance(values, list)
                    else None
                )
                batch[part.name] = values if found is None else found
        return batch


class _Plan(NamedTuple):
    checks: "list[Check]"
    passes: "dict[str, list[Pass]]"
    random: list[str]  # the features for which something is drawn


class _Fused:
    """Built-in steps. Their plan follows from shapes and types, so a batch costs little Python."""

    def __init__(self, steps: Sequence[Step], seed: int, leading_axes: int) -> None:
        self._steps, self._seed, self._leading_axes = steps, seed, leading_axes
        self._names = [*dict.fromkeys(step.name for step in steps)]
        self._sees_others = any(cast(Fusable, step.transform).sees_others for step in steps)
        self._plans: dict[tuple[object, ...], _Plan] = {}

    def run(
        self,
        batch: Mapping[str, Values | Listed],
        draws: np.ndarray,
        shared: Shared,
        buffers: BatchBuffers,
    ) -> dict[str, Values]:
        names = batch if self._sees_others else self._names
        seen = {name: values for name in names if not isinstance(values := batch[name], list)}
        key = (*seen, *map(_kind, seen.values()))
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._plan(seen)
        for name in plan.random:
            check_rows(name, len(seen[name]), draws.shape[1])
        for check in plan.checks:
            check(seen, shared)
        for name, passes in plan.passes.items():
            for one in passes:
                seen[name] = one.run(seen[name], draws, buffers)
        return seen

    def _plan(self, batch: Mapping[str, Values]) -> _Plan:
        from scitfds.transforms.chains import Chain  # a load without transforms starts sooner

        chains = {name: Chain(name, values) for name, values in batch.items()}
        for name, transform, dtype, draws, is_shared in self._steps:
            if name not in chains:
                raise UsageError(
                    f"A function gave a list for '{name}' that a built-in transform cannot take. "
                    "Return an array, or a list of arrays of one type and rank."
                )
            start = randomness.start_of(self._seed, draws)
            place = Place(name, dtype, start, self._leading_axes, draws if is_shared else None)
            cast(Fusable, transform).plan(chains, place)
        return _Plan(
            [check for chain in chains.values() for check in chain.checks],
            {name: passes for name, chain in chains.items() if (passes := chain.passes())},
            [name for name, chain in chains.items() if chain.is_random],
        )


def _kind(values: Values) -> tuple[object, ...]:
    if isinstance(values, Ragged):
        return values.leading, _kind(values.values)
    return values.dtype, values.shape[1:]
