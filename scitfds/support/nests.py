"""Nested dicts, addressed by tuples of names, since a name may itself hold a slash."""

from collections.abc import Mapping
from typing import TypeAlias, TypeVar, cast

KeyPath = tuple[str, ...]
T = TypeVar("T")
# A nested dict with `T` at its leaves.
Tree: TypeAlias = Mapping[str, T | "Tree[T]"]


def flatten(tree: Tree[T], prefix: KeyPath = ()) -> dict[KeyPath, T]:
    flat: dict[KeyPath, T] = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, (*prefix, name)))
        else:
            flat[(*prefix, name)] = value
    return flat


def nest(flat: Mapping[KeyPath, T]) -> dict[str, T | Tree[T]]:
    tree: dict[str, T | Tree[T]] = {}
    for path, value in flat.items():
        branch = tree
        for name in path[:-1]:
            branch = cast("dict[str, T | Tree[T]]", branch.setdefault(name, {}))
        branch[path[-1]] = value
    return tree


def joined(path: KeyPath) -> str:
    """The name under which TFDS stores a feature in a record, and users refer to it."""
    return "/".join(path)
