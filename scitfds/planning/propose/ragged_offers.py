"""Finds the ragged indexes that a file may hold, and the values of --ragged that name them."""

import itertools
import operator
import re
from collections.abc import Iterator, Sequence

from scitfds.formats.contents import Array, Contents, absolute, total_bytes
from scitfds.planning import names
from scitfds.planning.choices import Alternative
from scitfds.planning.propose.flags import flagged_rows, form_by_name
from scitfds.planning.propose.offsets import HINTS, Vectors, is_hinted, long_side
from scitfds.planning.propose.ragged import by_columns, rows_of
from scitfds.planning.read.indexes import IntVector, RaggedIndex
from scitfds.support.episode_names import words_of
from scitfds.support.nests import joined

_BEST_FIRST = ("pairs", "bounds", "counts", "ends", "starts", "ids")
_ID_NAME = re.compile(r"(^|_)(id|idx|index|number|event|row)$|[a-z]I[dD]$")
_OWN_ID = re.compile(r"_?(id|idx|index|number|row)", re.IGNORECASE)
# These add up to the number of rows without saying which rows are meant.
_TALLY_NAME = re.compile(r"shape|dims|class|split|hist|bin", re.IGNORECASE)
_STARTS = re.compile(r"start|first|begin|offset", re.IGNORECASE)
_OF_EPISODES = re.compile(r"(^|_)(episode|ep|traj|trajectory|trajectorie|rollout|demo)s?(_|$)")


def alternatives(
    contents: Contents, arrays: Sequence[Array], targets: Sequence[Array]
) -> list[Alternative]:
    """For each number of rows that an index cuts some of `targets` into."""
    with contents.open() as reader:
        return list(_Search(reader, arrays).alternatives(contents, targets))


class _Search(Vectors):
    def alternatives(self, contents: Contents, targets: Sequence[Array]) -> Iterator[Alternative]:
        plain = [array for array in self.arrays if not array.span()]
        likely = self._likely(plain, targets)
        declared = {index: cut for a in self.marked for index, cut in self._declared(a).items()}
        keys = {array.key for array in targets}
        wanted = [index for index, cut in declared.items() if any(a.key in keys for a in cut)]
        wanted.sort(key=lambda index: -total_bytes(declared[index]))
        # Starts fit almost any array, so they say the least.
        likely.sort(key=lambda index: index.form == "starts")
        clear = [*filter(_is_clear, self._likely(plain, plain))] if likely else []
        for rows, span in dict.fromkeys(map(rows_of, [*wanted, *likely])):
            indexes = [index for index in likely if rows_of(index) == (rows, span)]
            # Once the rows are known, even short arrays are worth cutting.
            used = {index.vector for index in indexes}
            indexes += (i for i in clear if rows_of(i) == (rows, span) and i.vector not in used)
            done = {rows, *(index.total for index in indexes)}
            for array in (array for array in plain if array.length not in done and not span):
                for ids in filter(_is_called_id, self.vectors[array]):
                    indexes += filter(self._refers_to_rows, self.by_id(ids, rows))
            own = {index: cut for index, cut in declared.items() if rows_of(index) == (rows, span)}
            flags = [*itertools.starmap(_flag, own.items()), *_flags(indexes, rows, plain)]
            through = names.listed(dict.fromkeys(index.lstrip("/") for _, index, _ in flags))
            runs = names.listed(dict.fromkeys(target.lstrip("/") or "/" for target, _, _ in flags))
            meaning = f"ragged rows of {runs}, through {through}"
            if matrix := by_columns(contents, own):
                meaning = f"the columns of '{matrix}' (in AnnData: genes, not cells)"
            if any(_OF_EPISODES.search(words_of(index)) for _, index, _ in flags):
                steps = f"each step of the episodes in {through}"
                yield Alternative(steps, {"ragged": flags, "steps": True})
            yield Alternative(meaning, {"ragged": flags})

    def _declared(self, holder: Array) -> dict[RaggedIndex, list[Array]]:
        """The index that the format says `holder` is, with the arrays that it cuts. One at most."""
        if (division := holder.divides) is None:
            return {}
        cut = [array for array in self.marked if array.span() == division.items]
        totals = list({array.length for array in cut})
        found = self.fitting(self.vectors[holder], totals) if len(totals) == 1 else []
        return {index: cut for index in found if index.form == division.form}

    def _likely(self, holders: Sequence[Array], targets: Sequence[Array]) -> list[RaggedIndex]:
        totals = {array.length for array in targets if not array.span()}
        wide = [array for array in targets if long_side(array)]
        return [index for array in holders for index in self._held_by(array, totals, wide)]

    def _held_by(
        self, array: Array, totals: set[int], wide: Sequence[Array]
    ) -> Iterator[RaggedIndex]:
        vectors, name = self.vectors[array], array.name[-1]
        if not vectors or array.is_coordinate:
            return
        if _TALLY_NAME.search(name) and not HINTS["starts"].search(name):
            return
        others = sorted(totals - {array.length})
        # A column beside the rows of a matrix adds up to its width by chance.
        sides = {
            max(a.shape) for a in wide if a.length != array.length or HINTS["starts"].search(name)
        }
        pairs = self.fitting(vectors, others) if len(vectors) == 2 else []
        yield from pairs[:1]
        for vector in vectors if not pairs and len({v.column for v in vectors}) == 1 else ():
            later = self.fitting([vector], sorted(sides - totals))
            later = [index for index in later if _is_clear(index) or _starts_runs(index, wide)]
            for index in self.plausible([*self.fitting([vector], others), *later]):
                is_told = index.form != "starts" or is_hinted(index)
                if index.rows > 1 and is_told and not self._flags_episodes(vector):
                    yield index
            if array.length in totals and _is_called_id(vector):
                yield from filter(self._refers_to_rows, self.by_id(vector))

    def _flags_episodes(self, vector: IntVector) -> bool:
        """Such flags add up to the length of any array with a value for each episode."""
        is_named = form_by_name(joined(vector.name))
        return bool(is_named) and flagged_rows(vector.stored_blocks(self.reader)) is not None

    def _refers_to_rows(self, index: RaggedIndex) -> bool:
        """Two tables that each number their own rows have matching ids, and nothing in common."""
        ids = self.summary(index.vector)
        only_counts = ids.last - ids.first + 1 == index.total
        is_own = only_counts or _OWN_ID.fullmatch(index.vector.name[-1])
        return not is_own or index.longest_row(self.reader) > 1


def _is_clear(index: RaggedIndex) -> bool:
    """It fits exactly, is named or shaped as an index is, and does more than number the items."""
    is_told = index.form == "bounds" or (index.form != "starts" and is_hinted(index))
    return is_told and index.rows != index.total


def _starts_runs(index: RaggedIndex, wide: Sequence[Array]) -> bool:
    """Starts fit any long axis, so they must be called so, and outnumber the first axis."""
    is_called = index.form == "starts" and _STARTS.search(index.vector.name[-1])
    fitting = (array for array in wide if long_side(array) == index.total)
    return bool(is_called) and any(array.length < index.rows < index.total for array in fitting)


def _flags(indexes: Sequence[RaggedIndex], rows: int, arrays: Sequence[Array]) -> list[list[str]]:
    """The values of --ragged that give each array the index whose name is most like its own."""
    cut: dict[RaggedIndex, list[Array]] = {}
    for array in arrays:
        others = [one for one in indexes if one.row_ids or one.vector.array.key != array.key]
        fitting = [index for index in others if index.total == array.length != rows]
        if fitting := fitting or [index for index in others if index.total == long_side(array)]:
            closest = min(fitting, key=lambda index: _distance(index, array))
            cut.setdefault(closest, []).append(array)
    flags = []
    for index, some in cut.items():
        targets = [array.name for array in some]
        is_alone = sum(other.total == index.total for other in cut) == 1
        if len(some) > 1 and is_alone and all(array.length != rows for array in some):
            targets = [names.common_group(targets)]
        name = index.vector.array.name if index.form == "pairs" else index.vector.name
        flags += [[absolute(target), absolute(name), index.form] for target in targets]
    return flags


def _flag(index: RaggedIndex, cut: Sequence[Array]) -> list[str]:
    target = names.common_group(array.name for array in cut) if cut[1:] else cut[0].name
    return [absolute(target), absolute(index.vector.name), index.form]


def _is_called_id(vector: IntVector) -> bool:
    return bool(_ID_NAME.search(vector.name[-1]))


def _distance(index: RaggedIndex, array: Array) -> tuple[bool, int, int]:
    same = map(operator.eq, joined(index.vector.name), joined(array.name))
    return index.form == "ids", -sum(itertools.takewhile(bool, same)), _BEST_FIRST.index(index.form)
