"""What a user asked for: which features, their transforms and types, and the batch's structure."""

import contextlib
import dataclasses
import difflib
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
import numpy.typing as npt

from scitfds.errors import UsageError
from scitfds.loading.finishing.pad import Pad
from scitfds.loading.options import OneTransform, Options
from scitfds.loading.sources.stacking import Stack
from scitfds.storage.dataset import Keys
from scitfds.storage.origins import ORIGINS
from scitfds.storage.schema import Feature
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.support.types import dtype_of
from scitfds.transforms.base import Lookup, Transform, UserFunction
from scitfds.transforms.chains import Fusable
from scitfds.transforms.missing import Masked, masking
from scitfds.transforms.running import Step

T = TypeVar("T")
# Dicts and tuples, with `T` at the leaves.
Nest: TypeAlias = "T | Mapping[str, Nest[T]] | tuple[Nest[T], ...]"
# The numbers that stand for a missing value in the feature of this name.
FillsOf: TypeAlias = Callable[[str], tuple[float, ...]]
_FLOAT32 = np.dtype(np.float32)
_MOST_PLACES = 1 << 10


def no_fills(_: str) -> tuple[float, ...]:
    return ()


class Steps(NamedTuple):
    before_stacks: list[Step]
    after_stacks: list[Step]

    @property
    def every(self) -> list[Step]:
        return [*self.before_stacks, *self.after_stacks]


class Request:
    def __init__(
        self,
        paths: Sequence[KeyPath],
        supervised_keys: Sequence[Keys] | None,
        options: Options,
        fills: FillsOf = no_fills,
    ) -> None:
        self.origins = [feature.path for feature in ORIGINS if options.origin]
        if taken := set(self.origins).intersection(path[:1] for path in paths):
            raise UsageError(f"The dataset has its own '{min(taken)[0]}'. Drop origin=True.")
        self._members: dict[KeyPath, list[KeyPath]] = {
            (name,): _members_of(name, named, paths) for name, named in options.stacked.items()
        }
        self._stacked = {path for members in self._members.values() for path in members}
        self.options, self._paths = (
            options,
            list(dict.fromkeys([*paths, *self._members, *self.origins])),
        )
        if options.as_supervised and not supervised_keys:
            raise UsageError(
                "This dataset has no supervised keys. Pass features=[...] and labels=[...]."
            )
        keys = tuple(supervised_keys or ()) if options.as_supervised else ()
        self._supervised = tuple(map(self._with_stacks, keys))
        self.inputs, self.labels = self._chosen()
        self.wanted = {*self.inputs, *self.labels}
        # Of what is stored: all that is read, and the names of those that are given on their own.
        self.needed = self.wanted.difference(self._members) | self._stacked
        self._wanted_names = {*map(nests.joined, self.wanted)}
        self.unstacked = {*map(nests.joined, self.wanted.difference(self._members))}
        # By feature and place in its list: which random numbers a transform draws, if several
        # features were given it together, or if it is noise.
        self._draws: dict[tuple[KeyPath, int], int] = {}
        chains = self._chains()
        self.chains = {
            path: chain
            if path in self._members
            else self._masking(nests.joined(path), chain, fills)
            for path, chain in chains.items()
        }
        self.stacks = [self._stack(path, fills) for path in self._members]
        self._noises = self._own_noises()
        self._dtypes = self._dtypes_by_path()
        self._pads = self._pads_by_path()

    def _with_stacks(self, keys: Keys) -> Keys:
        """A stack takes the place of the keys that name just its members."""
        for (name,), members in self._members.items():
            if {*members} == {*matching(leaves_in(keys), self._paths)}:
                return name
        return keys

    def _chosen(self) -> tuple[list[KeyPath], list[KeyPath]]:
        options = self.options
        if self._supervised:
            sides = self._supervised[0], self._supervised[1:]
            inputs, labels = (matching(leaves_in(keys), self._paths) for keys in sides)
            if options.features is not None:
                given = [*matching(options.features, self._paths), *self._members]
                if absent := {*inputs, *labels}.difference(given):
                    raise UsageError(
                        f"as_supervised needs '{nests.joined(min(absent))}', which features leaves "
                        "out. Drop features, or use labels=[...] instead of as_supervised."
                    )
            if unused := self._members.keys() - {*inputs, *labels}:
                raise UsageError(
                    f"as_supervised leaves no place for the stack '{min(unused)[0]}'. Use "
                    "labels=[...] instead."
                )
            return inputs, labels
        labels = [] if options.labels is None else matching(options.labels, self._paths)
        if options.features is not None:
            stacks = (path for path in self._members if path not in labels)
            inputs = [*matching(options.features, self._paths), *stacks, *self.origins]
            return list(dict.fromkeys(inputs)), labels
        every = (p for p in self._paths if p in self._members or p not in self._stacked)
        # The past of a series is a fair input for its future.
        return [p for p in every if options.windows or p not in labels], labels

    def _chains(self) -> dict[KeyPath, list[Transform]]:
        chains: dict[KeyPath, list[Transform]] = {}
        for entry, (name, given) in enumerate((self.options.transforms or {}).items(), 1):
            listed = (
                given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
            )
            chain = [_as_transform(name, one) for one in listed]
            named = matching(name if isinstance(name, tuple) else [name], self._paths)
            if not (paths := [path for path in named if path in self.wanted | self.needed]):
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
            for other in transform.companions(name, [*map(nests.joined, self.needed)]):
                if some := fills(other):
                    found[place] = Masked(found[place], some, other)
        return found

    def _stack(self, path: KeyPath, fills: FillsOf) -> Stack:
        """It marks its members' fill values as missing, if a transform would change them."""
        members = self._members[path]
        is_changed = any(transform.changes_values for transform in self.chains.get(path, ()))
        plain = [nests.joined(one) for one in members if is_changed and not self._has_masked(one)]
        found = {name: some for name in plain if (some := fills(name))}
        return Stack(path[0], [*map(nests.joined, members)], found)

    def _pads_by_path(self) -> dict[KeyPath, Pad]:
        given = self.options.padded
        if not isinstance(given, Mapping):
            return dict.fromkeys(self.wanted, Pad() if given is True else given) if given else {}
        found: dict[KeyPath, Pad] = {}
        for name, pad in given.items():
            if not (paths := self.wanted.intersection(matching(name, self._paths))):
                raise UsageError(f"'{name}' has a Pad but is not loaded. Add it to features.")
            found |= dict.fromkeys(paths, pad)
        return found

    def after_stacks(self, batch: Mapping[str, T], stacks: Mapping[str, T]) -> dict[str, T]:
        """With these, and without members that are not wanted on their own."""
        return {name: x for name, x in batch.items() if name in self._wanted_names} | {**stacks}

    def pad_of(self, path: KeyPath) -> Pad | None:
        return self._pads.get(path)

    def beside(self, path: KeyPath) -> KeyPath | None:
        """Where the mask or the offsets of a feature of varying shape go, if it gets either."""
        if path in self._pads:
            kind = "" if self.options.padded is True else "mask"
        else:
            kind = "offsets" if self.options.flat else ""
        if not kind:
            return None
        found, name = (*path[:-1], f"{path[-1]}_{kind}"), nests.joined(path)
        if self._supervised:
            raise UsageError(
                f"as_supervised leaves no place for '{name}_{kind}'. Use labels=[...] instead."
            )
        if any(other[: len(found)] == found for other in self.wanted):
            raise UsageError(
                f"The dataset has its own '{name}_{kind}'. Leave it out with features=[...]."
            )
        return found

    def check_pads(self, fixed: Collection[KeyPath]) -> None:
        """Refuses a `Pad` that was given by name for nothing that varies."""
        for name in self.options.padded if isinstance(self.options.padded, Mapping) else ():
            if self.wanted.intersection(matching(name, self._paths)).issubset(fixed):
                raise UsageError(f"'{name}' has one shape in every example. Drop its Pad.")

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

    def _dtypes_by_path(self) -> dict[KeyPath, np.dtype]:
        given = self.options.dtype
        if isinstance(given, Mapping):
            return {
                p: _float_type(d) for name, d in given.items() for p in matching(name, self._paths)
            }
        return {} if given is None else dict.fromkeys(self.inputs, _float_type(given))

    def stays_encoded(self, path: KeyPath, dtype: np.dtype) -> bool:
        """Whether the first transform of an image would rather decode it itself."""
        chain = self.stored_chain(path)
        return bool(chain and chain[0].takes_encoded and dtype == np.uint8)

    def stored_chain(self, path: KeyPath) -> Sequence[Transform]:
        """A stack that has the name of a member takes the transforms of that name."""
        return () if path in self._members else self.chains.get(path, ())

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
                path in self._stacked and path not in self._members,
            )
            for n in range(done.get(name, 0), len(chain)):
                drawn = draws.get((path, n), n), (path, n) in self._draws
                step = Step(name, chain[n], self.step_type(path, n), *drawn)
                (found.before_stacks if is_member else found.after_stacks).append(step)
        return found

    @property
    def leading_axes(self) -> int:
        return 2 if self.options.windows else 1

    def step_type(self, path: KeyPath, place: int) -> np.dtype:
        """Only the last transform of a chain rounds to half precision."""
        last = place == len(self.chains[path]) - 1
        return self._dtypes.get(path, _FLOAT32) if last else _FLOAT32

    def final_type(self, path: KeyPath, is_label: bool, is_float: bool) -> np.dtype | None:
        """None to leave a feature as it is."""
        is_named = isinstance(self.options.dtype, Mapping)
        return self._dtypes.get(path) if is_named or (is_float and not is_label) else None

    @property
    def parts(self) -> Sequence[slice]:
        """Of a window: its past and its future."""
        windows = self.options.windows
        return (
            [slice(0, windows.back), slice(windows.back, windows.back + windows.ahead)]
            if windows
            else []
        )

    def structured(self, formed: Callable[[KeyPath, bool, int], Mapping[KeyPath, T]]) -> "Nest[T]":
        """`formed` gives a feature with what goes `beside` it.

        It is told whether that is a label, and which of the `parts` is wanted.
        """

        def side(paths: Sequence[KeyPath], is_label: bool, part: int) -> dict[KeyPath, T]:
            return {k: v for path in paths for k, v in formed(path, is_label, part).items()}

        inputs = side(self.inputs, False, 0)
        if self.options.windows and not self.labels:
            return {"past": nests.nest(inputs), "future": nests.nest(side(self.inputs, False, 1))}
        labels = side(self.labels, True, 1 if self.options.windows else 0)
        if self._supervised:
            trees = map(nests.nest, (inputs, labels, labels))
            return tuple(map(_looked_up, self._supervised, trees))
        return (nests.nest(inputs), nests.nest(labels)) if labels else nests.nest(inputs)


def leaves_in(nest: "Nest[T]") -> Iterator[T]:
    if isinstance(nest, Mapping | tuple):
        for child in nest.values() if isinstance(nest, Mapping) else nest:
            yield from leaves_in(child)
    else:
        yield nest


def _looked_up(keys: Keys, tree: Mapping[str, "Nest[T]"]) -> "Nest[T]":
    if isinstance(keys, str):
        return tree[keys]
    if isinstance(keys, tuple):
        return tuple(_looked_up(key, tree) for key in keys)
    return {name: _looked_up(key, tree) for name, key in keys.items()}


def matching(names: Iterable[str] | str, paths: Sequence[KeyPath]) -> list[KeyPath]:
    """The features that some names stand for. The name of a group means all of it."""
    by_name: dict[str, list[KeyPath]] = {}
    for path in paths:
        for depth in range(len(path)):
            by_name.setdefault(nests.joined(path[: depth + 1]), []).append(path)
    chosen: dict[KeyPath, None] = {}
    for name in names if np.iterable(names) and not isinstance(names, str) else [names]:
        if not isinstance(name, str) or name not in by_name:
            known = [nests.joined(path) for path in paths]
            few = known if len(known) <= 12 else difflib.get_close_matches(str(name), known, 12, 0)
            raise UsageError(f"There is no feature {name!r}. Choose from: {', '.join(few)}.")
        chosen |= dict.fromkeys(by_name[name])
    if not chosen:
        raise UsageError("A list of features is empty. Name at least one.")
    return list(chosen)


def _members_of(stack: str, named: Sequence[str], paths: Sequence[KeyPath]) -> list[KeyPath]:
    members = matching(named, paths)
    if any(path[0] == stack and (len(path) > 1 or path not in members) for path in paths):
        raise UsageError(f"The dataset has its own '{stack}'. Give the stack another name.")
    return members


def _as_transform(name: str | tuple[str, ...], given: OneTransform) -> Transform:
    if isinstance(given, Transform):
        return given
    if isinstance(given, type) and issubclass(given, Transform):
        raise UsageError(f"The transform of '{name}' is a class. Write {given.__name__}().")
    if not callable(given):
        raise UsageError(f"The transform of '{name}' must be a function. Got {given!r}.")
    return UserFunction(cast(Callable[..., npt.ArrayLike], given))


def _float_type(given: object) -> np.dtype:
    # TensorFlow's types know their NumPy type, and its "float" is float32.
    named = cast(npt.DTypeLike, getattr(given, "as_numpy_dtype", given))
    with contextlib.suppress(TypeError):
        dtype = _FLOAT32 if isinstance(named, str) and named == "float" else dtype_of(named)
        if dtype.name in ("float32", "float16", "bfloat16"):
            return dtype
    raise UsageError(f"dtype must be float32, float16 or bfloat16. Got {given!r}.")
