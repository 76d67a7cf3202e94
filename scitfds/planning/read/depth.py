"""How deep TFDS can nest features."""

from collections.abc import Iterable
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.support.nests import KeyPath, joined

# Protobuf parses messages 100 deep, and TFDS describes each group of features with three.
MAX_GROUPS = 32


def check_depth(path: Path, features: Iterable[KeyPath]) -> None:
    deepest = max(features, key=len)
    if (groups := len(deepest) - 1) > MAX_GROUPS:
        cause = (
            f"the feature '{joined(deepest)}' is nested {groups} deep, past the limit of "
            f"{MAX_GROUPS} that TFDS can describe"
        )
        remedy = "Move it to a group nearer the others, or leave it out with --skip."
        raise SourceError(path, cause, remedy)
