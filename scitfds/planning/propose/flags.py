"""Runs of rows that flags mark: one on the first row of each, or on the last."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import ArrayReader
from scitfds.planning.read.indexes import FlagIndex, IntVector
from scitfds.support.episode_names import END_FLAG, START_FLAG, words_of
from scitfds.support.nests import joined

FLAG_FORMS = ("first", "last")


def form_by_name(name: str) -> str | None:
    words = words_of(name)
    return "first" if START_FLAG.fullmatch(words) else "last" if END_FLAG.fullmatch(words) else None


def form_by_places(flagged: np.ndarray, total: int) -> str | None:
    """Of the rows with a flag, one is the very first or else the very last."""
    first, last = 0 in flagged[:1], total - 1 in flagged[-1:]
    return None if first == last else "first" if first else "last"


def flagged_in(block: np.ndarray) -> np.ndarray | None:
    """The places of its ones. None if it holds anything but ones and zeros."""
    places = np.flatnonzero(block)
    return places if (block.ravel()[places] == 1).all() else None


def flagged_rows(reader: ArrayReader, vector: IntVector) -> np.ndarray | None:
    found, start = [np.empty(0, np.int64)], 0
    for block in vector.stored_blocks(reader):
        if (places := flagged_in(block)) is None:
            return None
        found.append(places + start)
        start += len(block)
    return np.concatenate(found)


def flag_index(reader: ArrayReader, path: Path, vector: IntVector, form: str | None) -> FlagIndex:
    """The rows before the first flag, or after the last, are a run too."""
    name, total = joined(vector.name), len(vector)
    if (flagged := flagged_rows(reader, vector)) is None:
        cause = f"'{name}' holds other values than 0 and 1, so no flags"
        raise SourceError(path, cause, "Check its name, and the form.")
    if not (form := form or form_by_name(name) or form_by_places(flagged, total)):
        cause = f"'{name}' could flag the first row of each run or the last"
        raise SourceError(path, cause, "Add one: --ragged ARRAYS INDEX first, or last.")
    edges = np.union1d(flagged + (form == "last"), [0, total])
    return FlagIndex(form, vector, total, edges=edges)


def together(indexes: Sequence[FlagIndex]) -> FlagIndex:
    """A run ends wherever one of them says so, as at a terminal state and at a timeout."""
    first, edges = indexes[0], np.unique(np.concatenate([index.edges for index in indexes]))
    return FlagIndex(first.form, first.vector, first.total, edges=edges)
