"""The lists of members, of row numbers or of flags by which a source names its own splits."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, absolute
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, is_split_name
from scitfds.planning.keys import KeyColumn, is_one_value
from scitfds.planning.propose.categories import classes_of
from scitfds.planning.propose.proposal import Partition, Proposal, SourceTable
from scitfds.planning.read.lookup import as_key, keys_in
from scitfds.planning.spellings import spelled
from scitfds.planning.split_names import split_in, split_named
from scitfds.support.nests import flatten, joined


def without_lists(proposal: Proposal, file: Partition) -> Partition:
    """Moves the arrays that --split_from names into the proposal, unless they are a column."""
    pattern = proposal.choices.split_from
    picked = [a for a in file.arrays if pattern and a.ndim and names.picks(pattern, a)]
    paths = {array.path for array in picked}
    is_column = len({path[-1] for path in paths}) == 1 or any(classes_of(p, paths) for p in paths)
    if not picked or (is_column and not all(map(_marker, picked))):
        return file
    markers = collections.Counter(map(_marker, picked))
    lists = proposal.lists[file.file] = {}
    for array in sorted(picked, key=lambda array: not split_named(array.path[-1])):
        marker, leaf = _marker(array), re.sub(r"\W", "_", array.path[-1], flags=re.ASCII)
        name = split_named(leaf) or (marker if marker and markers[marker] == 1 else leaf)
        lists[names.unused(name if is_split_name(name) else f"{name}_", lists)] = array
    return dataclasses.replace(file, arrays=[a for a in file.arrays if a.path not in paths])


def _marker(array: Array) -> str | None:
    return next(filter(None, map(split_in, reversed(array.path))), None)


class Members:
    """What the lists of one file count or name: its sequences, its records, or else its rows."""

    def __init__(self, sources: Sequence[SourceTable]) -> None:
        self._sources, self._contents = sources, sources[0].partition.contents
        self._starts = [self._starts_in(source) for source in sources]
        self._count = sum(map(len, self._starts))

    @staticmethod
    def _starts_in(source: SourceTable) -> np.ndarray:
        if source.places[0].record:
            return np.array([place.start for place in source.places])
        return np.arange(source.table.num_rows) if source.sequences is None else source.sequences

    def assigned(self, lists: Mapping[str, Array]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each source, its members' first rows and places in `lists`, or -1 if in none."""
        with self._contents.open() as reader:
            read = {array: np.ravel(reader.read(array)[0]) for array in lists.values()}
        numbers, arrays = self._by_name(read), list(read)
        places = np.full(self._count, -1)
        for place, (array, values) in enumerate(read.items()):
            members = numbers[array] if numbers else self._numbered(array, values)
            if (twice := members[places[members] >= 0]).size:
                raise self._overlap(arrays[places[twice[0]]], array, twice, lists)
            places[members] = place
        edges = np.cumsum([len(starts) for starts in self._starts[:-1]], dtype=int)
        return list(zip(self._starts, np.split(places, edges), strict=True))

    def _by_name(self, read: Mapping[Array, np.ndarray]) -> dict[Array, np.ndarray]:
        """Empty if the lists hold numbers that are not the names of records."""
        is_text = any(array.is_text and array.size for array in read)
        if not (is_text or self._sources[0].places[0].record):
            return {}
        listed = {
            array: keys_in(values)[0] if values.size else [] for array, values in read.items()
        }
        every = {name for some in listed.values() for name in some}
        candidates = self._names(every)
        known = max(candidates, key=lambda some: len(every.intersection(some)), default=[])
        if not (missing := every.difference(known)):
            return {
                a: np.flatnonzero([*map(set(some).__contains__, known)])
                for a, some in listed.items()
            }
        if is_text:
            array = next(array for array, some in listed.items() if missing.intersection(some))
            cause = f"{len(missing):,} of the names in its lists are no examples, such as "
            cause += f"'{min(missing.intersection(listed[array]))}' in '{joined(array.path)}'"
            raise SourceError(self._contents.path, cause, "Check --split_from, --per and --skip.")
        return {}

    def _names(self, wanted: set[str]) -> list[list[str]]:
        """Ways to name the members: by their paths, or else by each feature of text."""
        if records := [
            as_key(place.record) for s in self._sources for place in s.places if place.record
        ]:
            return [list(spelled(records, wanted).values())]
        found = []
        for name, field in flatten(self._sources[0].table.fields).items():
            if field.dtype.hasobject and is_one_value(field):
                found.append(list[str]())
                for source, starts in zip(self._sources, self._starts, strict=True):
                    blocks = KeyColumn(source, name, "--split_from").read()
                    rows = [keys[place] for keys, places in blocks for place in places.tolist()]
                    found[-1] += (rows[min(start, len(rows) - 1)] for start in starts.tolist())
        return found

    def _numbered(self, array: Array, values: np.ndarray) -> np.ndarray:
        is_mask = values.dtype == bool or (values.size > 2 and np.isin(values, (0, 1)).all())
        if is_mask and values.size == self._count:
            return np.flatnonzero(values)
        first = int(array.column_major)  # MATLAB counts from 1
        fits = np.isin(values, np.arange(first, self._count + first))
        if values.size and (values.dtype == bool or not fits.all()):
            what = (
                f"holds {values[~fits][0]}"
                if values.dtype != bool
                else f"has {values.size:,} flags"
            )
            cause = f"'{joined(array.path)}' {what}, but there are {self._count:,} examples to "
            cause += f"divide, counted from {first}"
            raise SourceError(
                self._contents.path, cause, "Check --split_from, and what one example is."
            )
        return values.astype(int) - first

    def _overlap(
        self, one: Array, other: Array, twice: np.ndarray, lists: Mapping[str, Array]
    ) -> Ambiguity:
        both = names.listed([one.path, other.path])
        cause = f"{both} share {twice.size:,} of their examples, such as number {twice[0]}"
        odd = [array for name, array in lists.items() if not split_named(name)]
        unwanted = [odd] if 0 < len(odd) < len(lists) else []
        ways = [
            Alternative(
                f"without {names.listed(a.path for a in some)}",
                {"skip": [absolute(array.path) for array in some]},
            )
            for some in unwanted or ([other], [one])
        ]
        return Ambiguity(self._contents.path, cause, ways)
