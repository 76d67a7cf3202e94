"""Finds the ragged indexes that a file may hold, and the ones that --ragged names."""

import dataclasses
import functools
import itertools
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, ArrayReader, Contents, absolute, total_bytes
from scitfds.planning import names
from scitfds.planning.choices import Alternative
from scitfds.planning.read.indexes import IntVector, RaggedIndex
from scitfds.support.nests import joined

_BEST_FIRST = ("pairs", "bounds", "counts", "ends", "starts", "ids")
_HINTS = {
    "counts": re.compile(r"count|len|size|^n_|^num|^n[A-Z]"),
    "ends": re.compile(r"end|stop|cum|_index$"),
    "starts": re.compile(r"start|first|begin|offset|ptr|index|indices", re.IGNORECASE),
}
_ID_NAME = re.compile(r"(^|_)(id|idx|index|number|event|row)$|[a-z]I[dD]$")
_OWN_ID = re.compile(r"_?(id|idx|index|number|row)", re.IGNORECASE)
# These add up to the number of rows without saying which rows are meant.
_TALLY_NAME = re.compile(r"shape|dims|class|split|hist|bin", re.IGNORECASE)


def alternatives(
    contents: Contents, arrays: Sequence[Array], targets: Sequence[Array]
) -> list[Alternative]:
    """One for each number of rows that an index cuts some of `targets` into."""
    with contents.open() as reader:
        return list(_Search(reader, arrays).alternatives(contents, targets))


def by_columns(contents: Contents, indexes: Iterable[RaggedIndex]) -> str:
    """The name of a sparse matrix that one of `indexes` cuts into columns, if any."""
    for array in (index.vector.array for index in indexes):
        if array.divides and array.divides.by_columns:
            return joined(array.path[:-1]) or contents.path.name
    return ""


def rows_of(index: RaggedIndex) -> tuple[int, str]:
    """How many rows it gives, and their span."""
    array = index.vector.array
    return index.rows, array.divides.rows if array.divides else array.span()


def named_indexes(
    contents: Contents, arrays: Sequence[Array], ragged: Sequence[Sequence[str]]
) -> dict[Array, RaggedIndex]:
    """The index of each array that the values of --ragged mean. The first mention counts."""
    if not ragged:
        return {}
    with contents.open() as reader:
        search = _Search(reader, arrays)
        found = [search.named(contents.path, *words) for words in ragged]
    return {array: index for some in reversed(found) for array, index in some.items()}


class _Summary:
    """One pass over a vector, which stops once it neither rises nor can add up to `most`."""

    def __init__(self, reader: ArrayReader, vector: IntVector, most: int) -> None:
        first, last, rising, countable, sums = None, 0, True, True, [0]
        for block in vector.blocks(reader):
            if first is None:
                first = last = int(block[0])
            rising = rising and block[0] >= last and bool(np.all(block[1:] >= block[:-1]))
            last = int(block[-1])
            sums.append(sums[-1] + int(block.sum()))
            countable = countable and block.min() >= 0 and block.max() <= most and sums[-1] <= most
            if not rising and not countable:
                break
        self.first, self.last, self.rising = first or 0, last, bool(rising)
        self.sums = tuple(sums) if countable else ()

    def forms(self, total: int) -> list[str]:
        """The ways to read the vector that give each of `total` items to exactly one row."""
        rises_from_zero = self.rising and self.first == 0
        fits = {
            "bounds": rises_from_zero and self.last == total,
            "counts": self.sums[-1:] == (total,),
            "ends": self.rising and self.first >= 0 and self.last == total,
            "starts": rises_from_zero and self.last <= total,
        }
        return [form for form, fit in fits.items() if fit]


class _Search:
    def __init__(self, reader: ArrayReader, arrays: Sequence[Array]) -> None:
        self._reader = reader
        self._vectors = {array: _vectors_in(array) for array in arrays if array.ndim}
        self._marked = [array for array in self._vectors if array.whole is not None]
        # The others, whose lengths and names are all that there is to go by.
        self._arrays = [array for array in self._vectors if array.whole is None]
        self._lengths = {array.length for array in self._arrays}
        most = max(array.length for array in self._vectors)
        self._summary = functools.cache(lambda one: _Summary(reader, one, most))

    def alternatives(self, contents: Contents, targets: Sequence[Array]) -> Iterator[Alternative]:
        totals = sorted({array.length for array in targets if not array.span()})
        plain = [array for array in self._arrays if not array.span()]
        likely = [index for array in plain for index in self._likely(array, totals)]
        declared = {index: cut for a in self._marked for index, cut in self._declared(a).items()}
        keys = {array.key for array in targets}
        wanted = [index for index, cut in declared.items() if any(a.key in keys for a in cut)]
        wanted.sort(key=lambda index: -total_bytes(declared[index]))
        for rows, span in dict.fromkeys(map(rows_of, [*wanted, *likely])):
            indexes = [index for index in likely if rows_of(index) == (rows, span)]
            # Once the rows are known, even short arrays are worth cutting by their ids.
            done = {rows, *(index.total for index in indexes)}
            for array in (array for array in plain if array.length not in done and not span):
                for ids in filter(_is_called_id, self._vectors[array]):
                    indexes += filter(self._refers_to_rows, self._by_id(ids, rows))
            own = {index: cut for index, cut in declared.items() if rows_of(index) == (rows, span)}
            flags = [*itertools.starmap(_flag, own.items()), *self._flags(indexes, rows, plain)]
            through = names.listed(dict.fromkeys(index.lstrip("/") for _, index, _ in flags))
            runs = names.listed(dict.fromkeys(target.lstrip("/") or "/" for target, _, _ in flags))
            meaning = f"ragged rows of {runs}, through {through}"
            if matrix := by_columns(contents, own):
                meaning = f"the columns of '{matrix}' (in AnnData: genes, not cells)"
            yield Alternative(meaning, {"ragged": flags})

    def _declared(self, holder: Array) -> dict[RaggedIndex, list[Array]]:
        """The index that the format says `holder` is, with the arrays that it cuts. One at most."""
        if (division := holder.divides) is None:
            return {}
        cut = [array for array in self._marked if array.span() == division.items]
        totals = list({array.length for array in cut})
        found = self._fitting(self._vectors[holder], totals) if len(totals) == 1 else []
        return {index: cut for index in found if index.form == division.form}

    def named(
        self, path: Path, target: str, name: str, form: str | None = None
    ) -> dict[Array, RaggedIndex]:
        """What `--ragged target name [form]` means."""
        holders = {
            array: [v for v in vectors if names.picks(name, array) or names.matches(name, v.name)]
            for array, vectors in self._vectors.items()
        }
        holder = min(filter(holders.get, holders), key=lambda array: len(array.name), default=None)
        matched = [array for array in self._vectors if names.picks(target, array)]
        if holder is None or not matched:
            cause = f"--ragged names '{target if holder else name}', which is no fitting array here"
            raise SourceError(path, cause, "See `scitfds inspect`.")
        if len(matched) > 1:  # a group, which may hold more that is as long by chance
            items = holder.divides.items if holder.divides else holder.span()
            matched = [array for array in matched if array.span() == items]
        form = form or (holder.divides.form if holder.divides else None)
        if form == "ids":
            found = self._by_id(holders[holder][0])
        else:
            matched = [array for array in matched if array is not holder]
            found = self._fitting(holders[holder], sorted({array.length for array in matched}))
            found = [one for one in found if one.form == form] if form else self._plausible(found)
        if not found:
            cause = f"'{name}' as {form or 'offsets or counts'} does not give every item of "
            cause += f"'{target}' to exactly one row, in order"
            raise SourceError(path, cause, "Check both names, and the form.")
        if len(forms := dict.fromkeys(index.form for index in found)) > 1:
            cause = f"'{name}' could hold {' or '.join(forms)}"
            raise SourceError(path, cause, f"Add one: --ragged ARRAYS INDEX {found[0].form}")
        return {array: found[0] for array in matched if array.length == found[0].total}

    def _fitting(self, vectors: Sequence[IntVector], totals: Sequence[int]) -> list[RaggedIndex]:
        """Every reading of one vector, or of a pair, that fits one of the rising `totals`."""
        each = [
            [
                RaggedIndex(form, one, total, self._summary(one).sums if form == "counts" else ())
                for total in totals
                for form in self._summary(one).forms(total)
            ]
            for one in vectors
        ]
        if len(each) != 2:
            return each[0] if len(each) == 1 else []
        return [
            RaggedIndex("pairs", starts.vector, starts.total)
            for starts, other in itertools.product(*each)
            if (starts.form, starts.total) == ("starts", other.total)
            and other.form in ("counts", "ends")
            and starts.agrees_with(other, self._reader)
        ]

    def _plausible(self, found: list[RaggedIndex]) -> list[RaggedIndex]:
        """Narrows the readings of one vector by the other arrays' lengths, and by its name."""
        if not found:
            return []
        # Starts fit any total past the last one, so they count only if nothing fits exactly.
        total = next((index.total for index in found if index.form != "starts"), found[0].total)
        found = [index for index in found if index.total == total]
        vector = found[0].vector
        lengths = {array.length for array in self._arrays if not self._holds_bounds(array)}
        one_a_row = len(vector) in lengths and len(vector) - 1 not in lengths
        if found[0].form == "bounds" and (vector.name[-1] == "indptr" or not one_a_row):
            return found[:1]
        found = [index for index in found if index.form != "bounds"]
        return [index for index in found if _is_hinted(index)][:1] or found

    def _holds_bounds(self, array: Array) -> bool:
        if len(self._vectors[array]) != 1 or len(array.elements) != 1:
            return False
        summary = self._summary(self._vectors[array][0])
        return summary.last in self._lengths and "bounds" in summary.forms(summary.last)

    def _likely(self, array: Array, totals: Sequence[int]) -> Iterator[RaggedIndex]:
        vectors, name = self._vectors[array], array.name[-1]
        others = [total for total in totals if total != array.length]
        if array.is_coordinate or (_TALLY_NAME.search(name) and not _HINTS["starts"].search(name)):
            return
        pairs = self._fitting(vectors, others) if len(vectors) == 2 else []
        yield from pairs[:1]
        for vector in vectors if not pairs and len({v.column for v in vectors}) == 1 else ():
            for index in self._plausible(self._fitting([vector], others)):
                if index.rows > 1 and (index.form != "starts" or _is_hinted(index)):
                    yield index
            if array.length in totals and _is_called_id(vector):
                yield from filter(self._refers_to_rows, self._by_id(vector))

    def _by_id(self, ids: IntVector, rows: int | None = None) -> list[RaggedIndex]:
        """Items carry their row's id, under the name that the rows give it too. One at most."""
        every = itertools.chain(*(self._vectors[array] for array in self._arrays))
        namesakes = [v for v in every if v.name[-1] == ids.name[-1] and len(v) != len(ids)]
        for row_ids in sorted(namesakes, key=len):
            index = RaggedIndex("ids", ids, len(ids), row_ids=row_ids)
            is_sorted = rows in (None, len(row_ids)) and self._summary(ids).rising
            if is_sorted and index.leaves_nothing_out(self._reader):
                return [index]
        return []

    def _refers_to_rows(self, index: RaggedIndex) -> bool:
        """Two tables that each number their own rows have matching ids, and nothing in common."""
        ids = self._summary(index.vector)
        only_counts = ids.last - ids.first + 1 == index.total
        is_own = only_counts or _OWN_ID.fullmatch(index.vector.name[-1])
        return not is_own or index.longest_row(self._reader) > 1

    def _flags(
        self, indexes: Sequence[RaggedIndex], rows: int, arrays: Sequence[Array]
    ) -> list[list[str]]:
        """The values of --ragged that give each array the index whose name is most like its own."""
        cut: dict[RaggedIndex, list[Array]] = {}
        for array in arrays:
            others = (one for one in indexes if one.row_ids or one.vector.array.key != array.key)
            if fitting := [index for index in others if index.total == array.length != rows]:
                closest = min(fitting, key=lambda index: _distance(index, array))
                cut.setdefault(closest, []).append(array)
        flags = []
        for index, some in cut.items():
            targets = [array.name for array in some]
            if len(some) > 1 and sum(other.total == index.total for other in cut) == 1:
                targets = [names.common_group(targets)]
            name = index.vector.array.name if index.form == "pairs" else index.vector.name
            flags += [[absolute(target), absolute(name), index.form] for target in targets]
        return flags


def _flag(index: RaggedIndex, cut: Sequence[Array]) -> list[str]:
    target = names.common_group(array.name for array in cut) if cut[1:] else cut[0].name
    return [absolute(target), absolute(index.vector.name), index.form]


def _vectors_in(array: Array) -> list[IntVector]:
    integers = [element for element in array.elements if element.is_integer and not element.shape]
    axis = 1 if array.ndim == 2 and array.shape[0] == 1 else 0
    width = 1 if array.ndim == 1 else array.shape[1 - axis] if array.ndim == 2 else 0
    return [
        IntVector(dataclasses.replace(array, elements=(element,)), axis, column)
        for element in integers
        for column in range(width if width <= 2 and array.size else 0)
    ]


def _is_called_id(vector: IntVector) -> bool:
    return bool(_ID_NAME.search(vector.name[-1]))


def _is_hinted(index: RaggedIndex) -> bool:
    return index.form in _HINTS and bool(_HINTS[index.form].search(index.vector.name[-1]))


def _distance(index: RaggedIndex, array: Array) -> tuple[bool, int, int]:
    same = map(operator.eq, joined(index.vector.name), joined(array.name))
    return index.form == "ids", -sum(itertools.takewhile(bool, same)), _BEST_FIRST.index(index.form)
