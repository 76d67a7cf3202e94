"""What a user asked for: which features, their transforms and types, and the batch's structure."""

import contextlib
import dataclasses
import difflib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar, cast

import numpy as np
import numpy.typing as npt

from scitfds.errors import UsageError
from scitfds.loading.options import OneTransform, Options
from scitfds.storage.dataset import Keys
from scitfds.storage.origins import ORIGINS
from scitfds.storage.schema import Feature
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.support.types import dtype_of
from scitfds.transforms.base import Lookup, Transform, UserFunction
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


class Request:
    def __init__(
        self,
        paths: Sequence[KeyPath],
        supervised_keys: Sequence[Keys] | None,
        options: Options,
        fills: FillsOf = no_fills,
    ) -> None:
        self.origins = [feature.path for feature in ORIGINS if options.origin]
        for path in set(self.origins).intersection(path[:1] for path in paths):
            raise UsageError(f"The dataset has its own '{path[0]}'. Drop origin=True.")
        self.options, self._paths = options, [*paths, *self.origins]
        if options.as_supervised and not supervised_keys:
            raise UsageError(
                "This dataset has no supervised keys. Pass features=[...] and labels=[...]."
            )
        self._supervised = tuple(supervised_keys or ()) if options.as_supervised else ()
        self.inputs, self.labels = self._chosen()
        self.wanted = {*self.inputs, *self.labels}
        # By feature and place in its list: which random numbers a transform draws, if several
        # features were given it together, or if it is noise.
        self._draws: dict[tuple[KeyPath, int], int] = {}
        self.chains = {
            path: self._masking(nests.joined(path), chain, fills)
            for path, chain in self._chains().items()
        }
        self._noises = self._own_noises()
        self._dtypes = self._dtypes_by_path()

    def _chosen(self) -> tuple[list[KeyPath], list[KeyPath]]:
        options = self.options
        if self._supervised:
            sides = self._supervised[0], self._supervised[1:]
            inputs, labels = (matching(leaves_in(keys), self._paths) for keys in sides)
            if options.features is not None:
                for path in {*inputs, *labels}.difference(matching(options.features, self._paths)):
                    raise UsageError(
                        f"as_supervised needs '{nests.joined(path)}', which features leaves out. "
                        "Drop features, or use labels=[...] instead of as_supervised."
                    )
            return inputs, labels
        labels = [] if options.labels is None else matching(options.labels, self._paths)
        if options.features is not None:
            inputs = [*matching(options.features, self._paths), *self.origins]
            return list(dict.fromkeys(inputs)), labels
        # The past of a series is a fair input for its future.
        return [p for p in self._paths if options.windows or p not in labels], labels

    def _chains(self) -> dict[KeyPath, list[Transform]]:
        chains: dict[KeyPath, list[Transform]] = {}
        for entry, (name, given) in enumerate((self.options.transforms or {}).items(), 1):
            listed = (
                given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
            )
            chain = [_as_transform(name, one) for one in listed]
            named = matching(name if isinstance(name, tuple) else [name], self._paths)
            if not (paths := [path for path in named if path in self.wanted]):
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
            for other in transform.companions(name, [*map(nests.joined, self.wanted)]):
                if some := fills(other):
                    found[place] = Masked(found[place], some, other)
        return found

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
        chain = self.chains.get(path)
        return bool(chain and chain[0].takes_encoded and dtype == np.uint8)

    def is_masked(self, path: KeyPath) -> bool:
        return any(isinstance(transform, Masked) for transform in self.chains.get(path, ()))

    def lookups(self, features: Iterable[Feature]) -> dict[str, Lookup]:
        """For the features whose first transforms can happen inside the read."""
        found = {}
        for feature in (feature for feature in features if feature.path in self.chains):
            first, *others = self.chains[feature.path]
            lookup = first.lookup(feature, self.step_type(feature.path, 0))
            if lookup and not (lookup.needs_mean and self.options.windows):
                both = others and others[0].after(lookup, feature, self.step_type(feature.path, 1))
                found[feature.name] = dataclasses.replace(both, steps=2) if both else lookup
        return found

    def steps(self, fused: Mapping[str, Lookup]) -> list[Step]:
        """Each transform, but for those that the read has done.

        Those at one place in their lists draw alike, so an image and its mask get the same crop.
        Only noise is each feature's own.
        """
        done = {name: lookup.steps for name, lookup in fused.items()}
        draws = self._draws | self._noises
        return [
            Step(
                nests.joined(path),
                one,
                self.step_type(path, n),
                draws.get((path, n), n),
                (path, n) in self._draws,
            )
            for path, chain in self.chains.items()
            for n, one in enumerate(chain)
            if n >= done.get(nests.joined(path), 0)
        ]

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

    def structured(
        self, values_of: Callable[[KeyPath, bool], T], in_window: Callable[[T, slice], T]
    ) -> "Nest[T]":
        """`values_of` is told whether it is a label. `in_window` cuts along the second axis."""
        inputs = {path: values_of(path, False) for path in self.inputs}
        labels = {path: values_of(path, True) for path in self.labels}
        if windows := self.options.windows:
            past, future = slice(windows.back), slice(windows.back, None)
            ahead = {path: in_window(value, future) for path, value in (labels or inputs).items()}
            inputs = {path: in_window(value, past) for path, value in inputs.items()}
            if not labels:
                return {"past": nests.nest(inputs), "future": nests.nest(ahead)}
            labels = ahead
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
