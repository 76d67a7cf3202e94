"""What a user asked for: which features, their transforms and types, and the batch's structure."""

import contextlib
import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar, cast

import numpy as np
import numpy.typing as npt

from scitfds.errors import UsageError
from scitfds.loading.options import OneTransform, Options
from scitfds.storage.dataset import Keys
from scitfds.storage.schema import Feature
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.support.types import dtype_of
from scitfds.transforms.base import Lookup, Transform, UserFunction

T = TypeVar("T")
# Dicts and tuples, with `T` at the leaves.
Nest: TypeAlias = "T | Mapping[str, Nest[T]] | tuple[Nest[T], ...]"
_FLOAT32 = np.dtype(np.float32)


class Request:
    def __init__(
        self, paths: Sequence[KeyPath], supervised_keys: Sequence[Keys] | None, options: Options
    ) -> None:
        self.options, self._paths = options, paths
        if options.as_supervised and not supervised_keys:
            raise UsageError(
                "This dataset has no supervised keys. Pass features=[...] and labels=[...]."
            )
        self._supervised = tuple(supervised_keys or ()) if options.as_supervised else ()
        self.inputs, self.labels = self._chosen()
        self.wanted = {*self.inputs, *self.labels}
        self.chains = self._chains()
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
            return matching(options.features, self._paths), labels
        # The past of a series is a fair input for its future.
        return [p for p in self._paths if options.windows or p not in labels], labels

    def _chains(self) -> dict[KeyPath, list[Transform]]:
        chains: dict[KeyPath, list[Transform]] = {}
        for name, given in (self.options.transforms or {}).items():
            listed = (
                given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
            )
            chain = [_as_transform(name, one) for one in listed]
            paths = [path for path in matching(name, self._paths) if path in self.wanted]
            if not paths:
                raise UsageError(f"'{name}' has a transform but is not loaded. Add it to features.")
            for path in paths:
                chains.setdefault(path, []).extend(chain)
        return {path: chain for path, chain in chains.items() if chain}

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

    def lookups(self, features: Iterable[Feature]) -> dict[str, Lookup]:
        """Tables for the features whose first transform can happen inside the read."""
        found = {
            feature.name: chain[0].lookup(feature, self.step_type(feature.path, 0))
            for feature in features
            if (chain := self.chains.get(feature.path)) and not self.options.windows
        }
        return {name: lookup for name, lookup in found.items() if lookup}

    def steps(self, fused: Collection[str]) -> list[tuple[KeyPath, int, Transform]]:
        """Each transform and its place in its list, but for those that the read has done."""
        return [
            (path, place, transform)
            for path, chain in self.chains.items()
            for place, transform in enumerate(chain)
            if place or nests.joined(path) not in fused
        ]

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
    for name in [names] if isinstance(names, str) else names:
        if not isinstance(name, str) or name not in by_name:
            known = [nests.joined(path) for path in paths]
            few = known if len(known) <= 12 else difflib.get_close_matches(str(name), known, 12, 0)
            raise UsageError(f"There is no feature {name!r}. Choose from: {', '.join(few)}.")
        chosen |= dict.fromkeys(by_name[name])
    if not chosen:
        raise UsageError("A list of features is empty. Name at least one.")
    return list(chosen)


def _as_transform(name: str, given: OneTransform) -> Transform:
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
