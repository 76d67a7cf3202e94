"""Which features a user asked for, and where each goes in a batch."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.options import Options
from scitfds.loading.order.patches import CORNER
from scitfds.storage.described import Keys
from scitfds.storage.origins import ORIGINS
from scitfds.storage.schema import Feature
from scitfds.support import nests
from scitfds.support.nests import KeyPath

T = TypeVar("T")
# Dicts and tuples, with `T` at the leaves.
Nest: TypeAlias = "T | Mapping[str, Nest[T]] | tuple[Nest[T], ...]"


class Chosen:
    """
    Attributes:
        paths: All that a user may name: what is stored, stacks, origins and a patch's corner.
        members: Of each stack. `stacked` has those of all.
        wanted: The `inputs` and `labels`.
    """

    def __init__(
        self, paths: Sequence[KeyPath], supervised_keys: Sequence[Keys] | None, options: Options
    ) -> None:
        self.origins = [feature.path for feature in ORIGINS if options.origin]
        if taken := set(self.origins).intersection(path[:1] for path in paths):
            raise UsageError(f"The dataset has its own '{min(taken)[0]}'. Drop origin=True.")
        if options.patches and any(path[0] == CORNER for path in paths):
            remedy = "Convert it again under another name, with `rename` in Python or a plan."
            raise UsageError(f"The dataset has its own '{CORNER}'. {remedy}")
        self._added = [*self.origins, *([(CORNER,)] if options.patches else [])]
        self.members: dict[KeyPath, list[KeyPath]] = {
            (name,): _members_of(name, named, paths) for name, named in options.stacked.items()
        }
        self.stacked = {path for members in self.members.values() for path in members}
        self.options = options
        self.paths = list(dict.fromkeys([*paths, *self.members, *self._added]))
        if options.as_supervised and not supervised_keys:
            raise UsageError(
                "This dataset has no supervised keys. Pass features=[...] and labels=[...]."
            )
        keys = tuple(supervised_keys or ()) if options.as_supervised else ()
        self.supervised = tuple(map(self._with_stacks, keys))
        self.inputs, self.labels = self._chosen()
        self.wanted = {*self.inputs, *self.labels}
        # Of what is stored: all that is read, and the names of those that are given on their own.
        self.needed = self.wanted.difference(self.members) | self.stacked
        self._wanted_names = {*map(nests.joined, self.wanted)}
        self.unstacked = {*map(nests.joined, self.wanted.difference(self.members))}

    def _with_stacks(self, keys: Keys) -> Keys:
        """A stack takes the place of the keys that name just its members."""
        for (name,), members in self.members.items():
            if {*members} == {*matching(leaves_in(keys), self.paths)}:
                return name
        return keys

    def _chosen(self) -> tuple[list[KeyPath], list[KeyPath]]:
        options = self.options
        if self.supervised:
            sides = self.supervised[0], self.supervised[1:]
            inputs, labels = (matching(leaves_in(keys), self.paths) for keys in sides)
            if options.features is not None:
                given = [*matching(options.features, self.paths), *self.members]
                if absent := {*inputs, *labels}.difference(given):
                    raise UsageError(
                        f"as_supervised needs '{nests.joined(min(absent))}', which features leaves "
                        "out. Drop features, or use labels=[...] instead of as_supervised."
                    )
            if unused := self.members.keys() - {*inputs, *labels}:
                raise UsageError(
                    f"as_supervised leaves no place for the stack '{min(unused)[0]}'. Use "
                    "labels=[...] instead."
                )
            return inputs, labels
        labels = [] if options.labels is None else matching(options.labels, self.paths)
        if options.features is not None:
            stacks = (path for path in self.members if path not in labels)
            inputs = [*matching(options.features, self.paths), *stacks, *self._added]
            return list(dict.fromkeys(inputs)), labels
        every = (p for p in self.paths if p in self.members or p not in self.stacked)
        # The past of a series is a fair input for its future.
        return [p for p in every if options.windows or p not in labels], labels

    def after_stacks(self, batch: Mapping[str, T], stacks: Mapping[str, T]) -> dict[str, T]:
        """With these, and without members that are not wanted on their own."""
        return {name: x for name, x in batch.items() if name in self._wanted_names} | {**stacks}

    @property
    def parts(self) -> Sequence[slice]:
        """Of a window: its past and its future."""
        windows = self.options.windows
        return (
            [slice(0, windows.back), slice(windows.back, windows.back + windows.ahead)]
            if windows
            else []
        )

    def has_time(self, path: KeyPath) -> bool:
        """Whether it has an entry for each row of a window."""
        return bool(self.options.windows) and not (self.options.patches and path == (CORNER,))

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
        if self.supervised:
            trees = map(nests.nest, (inputs, labels, labels))
            return tuple(map(_looked_up, self.supervised, trees))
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


def features_named(names: Iterable[str] | str, features: Iterable[Feature]) -> list[Feature]:
    by_path = {feature.path: feature for feature in features}
    return [by_path[path] for path in matching(names, list(by_path))]


def _members_of(stack: str, named: Sequence[str], paths: Sequence[KeyPath]) -> list[KeyPath]:
    members = matching(named, paths)
    if any(path[0] == stack and (len(path) > 1 or path not in members) for path in paths):
        raise UsageError(f"The dataset has its own '{stack}'. Give the stack another name.")
    return members
