"""Nested dicts, addressed by tuples of names, since a name may itself hold a slash."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

KeyPath = tuple[str, ...]
T = TypeVar("T")
# A nested dict with `T` at its leaves.
Tree: TypeAlias = Mapping[str, T | "Tree[T]"]


def flatten(tree: Mapping[str, Any], prefix: KeyPath = ()) -> dict[KeyPath, Any]:
    flat: dict[KeyPath, Any] = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, (*prefix, name)))
        else:
            flat[(*prefix, name)] = value
    return flat


def nest(flat: Mapping[KeyPath, T]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, value in flat.items():
        branch = tree
        for name in path[:-1]:
            branch = branch.setdefault(name, {})
        branch[path[-1]] = value
    return tree


def pick(tree: Any, path: KeyPath) -> Any:
    for name in path:
        tree = tree[name]
    return tree


def joined(path: KeyPath) -> str:
    """The name under which TFDS stores a feature in a record, and users refer to it."""
    return "/".join(path)
