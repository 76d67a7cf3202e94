"""Users' names for features."""

import difflib
from collections.abc import Iterable, Sequence

from scitfds.errors import UsageError
from scitfds.support import nests
from scitfds.support.nests import KeyPath


def matching(names: Iterable[str] | str, paths: Sequence[KeyPath]) -> list[KeyPath]:
    """The features that some names stand for. The name of a group means all of it."""
    chosen: dict[KeyPath, None] = {}
    for name in [names] if isinstance(names, str) else names:
        found = [p for p in paths if any(nests.joined(p[: n + 1]) == name for n in range(len(p)))]
        if not found:
            known = [nests.joined(path) for path in paths]
            shown = (
                known if len(known) <= 12 else difflib.get_close_matches(str(name), known, 12, 0)
            )
            raise UsageError(f"There is no feature {name!r}. Choose from: {', '.join(shown)}.")
        chosen |= dict.fromkeys(found)
    if not chosen:
        raise UsageError("A list of features is empty. Name at least one.")
    return list(chosen)
