"""The transforms of each feature: which happen inside the read, and what each draws."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from scitfds.errors import UsageError
from scitfds.loading.finishing.choosing import Chosen, matching
from scitfds.loading.options import OneTransform
from scitfds.loading.sources.stacking import Stack
from scitfds.storage.schema import Feature
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.transforms.base import Lookup, Transform, UserFunction
from scitfds.transforms.fusable import Fusable
from scitfds.transforms.missing import Masked, masking
from scitfds.transforms.running import Step

# The numbers that stand for a missing value in the feature of this name.
FillsOf: TypeAlias = Callable[[str], tuple[float, ...]]
FLOAT32 = np.dtype(np.float32)
_MOST_PLACES = 1 << 10


class Steps(NamedTuple):
    before_stacks: list[Step]
    after_stacks: list[Step]

    @property
    def every(self) -> list[Step]:
        return [*self.before_stacks, *self.after_stacks]

    @property
    def has_function(self) -> bool:
        return any(isinstance(step.transform, UserFunction) for step in self.every)


class Chained:
    def __init__(self, chosen: Chosen, dtypes: Mapping[KeyPath, np.dtype], fills: FillsOf) -> None:
        self._chosen, self.options, self._dtypes = chosen, chosen.options, dtypes
        # By feature and place in its list: which random numbers a transform draws, if several
        # features were given it together, or if it is noise.
        self._draws: dict[tuple[KeyPath, int], int] = {}
        chains = self._chains()
        self.chains = {
            path: chain
            if path in self._chosen.members
            else self._masking(nests.joined(path), chain, fills)
            for path, chain in chains.items()
        }
        self.stacks = [self._stack(path, fills) for path in self._chosen.members]
        self._noises = self._own_noises()

    def _chains(self) -> dict[KeyPath, list[Transform]]:
        chains: dict[KeyPath, list[Transform]] = {}
        loaded = self._chosen.wanted | self._chosen.needed
        for entry, (name, given) in enumerate((self.options.transforms or {}).items(), 1):
            listed = (
                given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
            )
            chain = [_as_transform(name, one) for one in listed]
            named = matching(name if isinstance(name, tuple) else [name], self._chosen.paths)
            if not (paths := [path for path in named if path in loaded]):
                raise UsageError(f"'{name}' has a transform but is not loaded. Add it to features.")
            for path in paths:
                before = len(chains.setdefault(path, []))
                chains[path] += chain
                for place in range(len(chain) if isinstance(name, tuple) else 0):
                    self._draws[path, before + place] = entry * _MOST_PLACES + place
        return {path: chain for path, chain in chains.items() if chain}

    def _masking(self, name: str, chain: Sequence[Transform], fills: FillsOf) -> list[Transform]:
        found = masking(chain, functools.partial(fills, name))
        for place, transform in enumerate(chain):
            for other in transform.companions(name, [*map(nests.joined, self._chosen.needed)]):
                if some := fills(other):
                    found[place] = Masked(found[place], some, other)
        return found

    def _stack(self, path: KeyPath, fills: FillsOf) -> Stack:
        """It marks its members' fill values as missing, if a transform would change them."""
        members = self._chosen.members[path]
        is_changed = any(transform.changes_values for transform in self.chains.get(path, ()))
        plain = [nests.joined(one) for one in members if is_changed and not self._has_masked(one)]
        found = {name: some for name in plain if (some := fills(name))}
        return Stack(path[0], [*map(nests.joined, members)], found)

    def _own_noises(self) -> dict[tuple[KeyPath, int], int]:
        """The first at each place keeps that place's numbers, as it does when it is alone."""
        entries = itertools.count(len(self.options.transforms or ()) + 1)
        taken, found = set[int](), {}
        for path, chain in sorted(self.chains.items()):
            for place, transform in enumerate(chain):
                if transform.is_noise and (path, place) not in self._draws:
                    if place in taken:
                        found[path, place] = next(entries) * _MOST_PLACES + place
                    taken.add(place)
        return found

    def stays_encoded(self, path: KeyPath, dtype: np.dtype) -> bool:
        """Whether the first transform of an image would rather decode it itself."""
        chain = self.stored_chain(path)
        return (
            bool(chain and chain[0].takes_encoded and dtype == np.uint8)
            and not self.options.patches
        )

    def stored_chain(self, path: KeyPath) -> Sequence[Transform]:
        """A stack that has the name of a member takes the transforms of that name."""
        return () if path in self._chosen.members else self.chains.get(path, ())

    def is_masked(self, path: KeyPath) -> bool:
        return self._has_masked(path) or any(nests.joined(path) in s.fills for s in self.stacks)

    def _has_masked(self, path: KeyPath) -> bool:
        return any(isinstance(transform, Masked) for transform in self.stored_chain(path))

    def lookups(self, features: Iterable[Feature]) -> dict[str, Lookup]:
        """For the features whose first transforms can happen inside the read."""
        found = {}
        for feature in (feature for feature in features if self.stored_chain(feature.path)):
            first, *others = self.chains[feature.path]
            lookup = first.lookup(feature, self.step_type(feature.path, 0))
            if lookup and not (lookup.needs_mean and self.options.windows):
                both = others and others[0].after(lookup, feature, self.step_type(feature.path, 1))
                lookup = dataclasses.replace(both, steps=2) if both else lookup
                following = self.chains[feature.path][lookup.steps :]
                # A pass that follows anyway does these as well, and reads fewer bytes.
                if not (following and isinstance(following[0], Fusable)):
                    found[feature.name] = lookup
        return found

    def steps(self, fused: Mapping[str, Lookup]) -> Steps:
        """Each transform, but for those that the read has done.

        Those at one place in their lists draw alike, so an image and its mask get the same crop.
        Only noise is each feature's own.
        """
        done = {name: lookup.steps for name, lookup in fused.items()}
        draws = self._draws | self._noises
        found = Steps([], [])
        for path, chain in self.chains.items():
            name, is_member = (
                nests.joined(path),
                path in self._chosen.stacked and path not in self._chosen.members,
            )
            for n in range(done.get(name, 0), len(chain)):
                drawn = draws.get((path, n), n), (path, n) in self._draws
                step = Step(name, chain[n], self.step_type(path, n), *drawn)
                (found.before_stacks if is_member else found.after_stacks).append(step)
        return found

    def step_type(self, path: KeyPath, place: int) -> np.dtype:
        """Only the last transform of a chain rounds to half precision."""
        last = place == len(self.chains[path]) - 1
        return self._dtypes.get(path, FLOAT32) if last else FLOAT32


def _as_transform(name: str | tuple[str, ...], given: OneTransform) -> Transform:
    if isinstance(given, Transform):
        return given
    if isinstance(given, type) and issubclass(given, Transform):
        raise UsageError(f"The transform of '{name}' is a class. Write {given.__name__}().")
    if not callable(given):
        raise UsageError(f"The transform of '{name}' must be a function. Got {given!r}.")
    return UserFunction(cast(Callable[..., npt.ArrayLike], given))
