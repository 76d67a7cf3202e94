"""--arrays and --skip."""

import dataclasses
from collections.abc import Iterable

from scitfds.errors import UsageError
from scitfds.planning import names
from scitfds.planning.arrays import Array
from scitfds.planning.choices import Choices
from scitfds.support import nests


class Selection:
    """Remembers which patterns matched, since one that never does is a typing mistake."""

    def __init__(self, choices: Choices) -> None:
        self._wanted, self._skipped = choices.arrays, choices.skip
        self._needed = [*filter(None, [choices.label]), *(tie[1] for tie in choices.ragged)]
        self._unused = {*self._wanted, *self._skipped}

    def _any(self, patterns: Iterable[str], path: nests.KeyPath) -> bool:
        spellings = {path, names.without_marker(path)[1]}
        found = {p for p in patterns if any(names.matches(p, one) for one in spellings)}
        self._unused -= found
        return bool(found)

    def skips(self, path: nests.KeyPath) -> bool:
        return bool(self._skipped) and self._any(self._skipped, path)

    def keeps(self, path: nests.KeyPath) -> bool:
        wanted = not self._wanted or self._any([*self._wanted, *self._needed], path)
        return not self.skips(path) and wanted

    def narrowed(self, array: Array) -> Array | None:
        """`array` with only the chosen fields."""
        kept = tuple(e for e in array.elements if self.keeps((*array.path, *e.path)))
        if len(kept) == len(array.elements):
            return array
        return dataclasses.replace(array, elements=kept) if kept else None

    def check_all_matched(self) -> None:
        for flag, patterns in (("--arrays", self._wanted), ("--skip", self._skipped)):
            if unused := [pattern for pattern in patterns if pattern in self._unused]:
                raise UsageError(
                    f"{flag} names {names.listed(unused)}, which the source does not have. "
                    "`scitfds inspect` shows its names."
                )
