"""Finds the ties that a file may hold, and the ones that --ragged names."""

import itertools
import operator
import re
from collections.abc import Iterator, Sequence

import h5py

from scitfds.errors import SourceError
from scitfds.planning import names
from scitfds.planning.arrays import Array
from scitfds.planning.choices import Answer
from scitfds.planning.ties import Summary, Tie, Vector, forms_that_fit, summarize, vectors_in
from scitfds.support import nests

_BEST_FIRST = ("pairs", "bounds", "counts", "ends", "starts", "ids")
_HINTS = {
    "counts": re.compile(r"count|len|size|^n_|^num|^n[A-Z]"),
    "ends": re.compile(r"end|stop|cum|_index$"),
    "starts": re.compile(r"start|first|begin|offset|ptr|index|indices", re.IGNORECASE),
}
_ID_NAME = re.compile(r"(^|_)(id|idx|index|number|event|row)$|[a-z]I[dD]$")
# These add up to the number of rows without saying which rows are meant.
_TALLY_NAME = re.compile(r"shape|dims|class|split|hist|bin", re.IGNORECASE)


def item_axis(array: Array) -> int:
    """MATLAB has no 1-D arrays: it stores a list as one row or one column."""
    return 1 if array.matlab and array.ndim == 2 and array.shape[0] == 1 else 0


def item_count(array: Array) -> int:
    return array.shape[item_axis(array)]


class TieSearch:
    def __init__(self, file: h5py.File, arrays: Sequence[Array]) -> None:
        self._file = file
        self._arrays = [array for array in arrays if array.ndim]
        self._vectors = {array: vectors_in(array) for array in self._arrays}
        self._totals = set(map(item_count, self._arrays))
        self._summaries: dict[Vector, Summary] = {}

    def answers(self, targets: Sequence[Array]) -> list[Answer]:
        """One answer for each number of rows that some of `targets` can be tied to."""
        totals = sorted({item_count(array) for array in targets})
        ties = [tie for array in self._arrays for tie in self._likely_ties(array, totals)]
        answers = []
        for rows in dict.fromkeys(tie.rows for tie in ties):
            same_rows = [tie for tie in ties if tie.rows == rows]
            # Once the rows are known, even short arrays are worth tying by their ids.
            same_rows += self._id_ties(rows, {tie.total for tie in same_rows})
            flags = self._flags(same_rows, rows)
            through = names.listed(dict.fromkeys(index.lstrip("/") for _, index, _ in flags))
            answers.append(Answer(f"ragged rows, through {through}", {"ragged": flags}))
        return answers

    def named(self, target: str, index: str, form: str | None = None) -> dict[Array, Tie]:
        """The tie of each array that `--ragged target index [form]` means."""
        holders = [array for array in self._arrays if self._named_vectors(array, index)]
        matched = [a for a in self._arrays if a.is_named(target)]
        for pattern, found in ((index, holders), (target, matched)):
            if not found:
                cause = f"--ragged names '{pattern}', which is no fitting array here"
                raise SourceError(self._file.filename, cause, "See `scitfds inspect`.")
        holder = min(holders, key=lambda array: len(array.name))
        vectors = self._named_vectors(holder, index)
        totals = sorted({item_count(a) for a in matched if a is not holder or form == "ids"})
        if form == "ids":
            ties = [*self._ties_by_id(vectors[0], None)]
        else:
            ties = self._ties(vectors, totals)
            ties = [t for t in ties if t.form == form] if form else self._plausible(ties)
        tie = self._only(ties, target, index, form)
        own = holder if form != "ids" else None
        return {a: tie for a in matched if item_count(a) == tie.total and a is not own}

    def _only(self, ties: Sequence[Tie], target: str, index: str, form: str | None) -> Tie:
        if not ties:
            cause = f"'{index}' as {form or 'offsets or counts'} does not give every item of "
            cause += f"'{target}' to exactly one row, in order"
            raise SourceError(self._file.filename, cause, "Check both names, and the form.")
        if len(forms := dict.fromkeys(tie.form for tie in ties)) > 1:
            cause = f"'{index}' could hold {' or '.join(forms)}"
            raise SourceError(
                self._file.filename, cause, f"Add one: --ragged ARRAYS INDEX {ties[0].form}"
            )
        return ties[0]

    def _named_vectors(self, array: Array, pattern: str) -> list[Vector]:
        vectors = self._vectors[array]
        return (
            vectors
            if array.is_named(pattern)
            else [v for v in vectors if names.matches(pattern, v.name)]
        )

    def _summary(self, vector: Vector) -> Summary:
        if vector not in self._summaries:
            self._summaries[vector] = summarize(self._file, vector, max(self._totals))
        return self._summaries[vector]

    def _ties(self, vectors: Sequence[Vector], totals: Sequence[int]) -> list[Tie]:
        """Every reading of one vector, or of a pair, that fits one of the rising `totals`."""
        each = [
            [
                Tie(form, vector, total, self._summary(vector).sums if form == "counts" else ())
                for total in totals
                for form in forms_that_fit(self._summary(vector), total)
            ]
            for vector in vectors
        ]
        if len(each) != 2:
            return each[0] if len(each) == 1 else []
        return [
            Tie("pairs", starts.index, starts.total)
            for starts in each[0]
            for other in each[1]
            if (starts.form, starts.total) == ("starts", other.total)
            and other.form in ("counts", "ends")
            and starts.agrees_with(other, self._file)
        ]

    def _plausible(self, ties: list[Tie]) -> list[Tie]:
        """Narrows the readings of one vector by the other arrays' lengths, and by its name."""
        if not ties:
            return []
        # Starts fit any total past the last one, so they count only if nothing fits exactly.
        total = next((tie.total for tie in ties if tie.form != "starts"), ties[0].total)
        ties = [tie for tie in ties if tie.total == total]
        index = ties[0].index
        lengths = {item_count(array) for array in self._arrays if not self._holds_bounds(array)}
        has_fellows = len(index) in lengths and len(index) - 1 not in lengths
        if ties[0].form == "bounds" and (index.name[-1] == "indptr" or not has_fellows):
            return ties[:1]
        ties = [tie for tie in ties if tie.form != "bounds"]
        return [tie for tie in ties if _hinted(tie)][:1] or ties

    def _holds_bounds(self, array: Array) -> bool:
        vectors = self._vectors[array]
        if len(vectors) != 1 or len(array.elements) != 1:
            return False
        summary = self._summary(vectors[0])
        return summary.last in self._totals and "bounds" in forms_that_fit(summary, summary.last)

    def _likely_ties(self, array: Array, totals: Sequence[int]) -> Iterator[Tie]:
        vectors = self._vectors[array]
        others = [total for total in totals if total != item_count(array)]
        name = array.name[-1]
        if array.is_scale or (_TALLY_NAME.search(name) and not _HINTS["starts"].search(name)):
            return
        pairs = self._ties(vectors, others) if others and len(vectors) == 2 else []
        yield from pairs[:1]
        for vector in vectors if not pairs and len({v.column for v in vectors}) == 1 else ():
            for tie in self._plausible(self._ties([vector], others)) if others else ():
                if tie.rows > 1 and (tie.form != "starts" or _hinted(tie)):
                    yield tie
            if item_count(array) in totals and _ID_NAME.search(vector.name[-1]):
                yield from self._ties_by_id(vector, None)

    def _id_ties(self, rows: int, done: set[int]) -> list[Tie]:
        return [
            tie
            for array, vectors in self._vectors.items()
            for vector in vectors
            if item_count(array) not in (rows, *done) and _ID_NAME.search(vector.name[-1])
            for tie in self._ties_by_id(vector, rows)
        ]

    def _ties_by_id(self, ids: Vector, rows: int | None) -> Iterator[Tie]:
        """Items carry their row's id, under the name that the rows give it too."""
        every = (vector for vectors in self._vectors.values() for vector in vectors)
        namesakes = [v for v in every if v.name[-1] == ids.name[-1] and len(v) != len(ids)]
        for keys in sorted(namesakes, key=len):
            tie = Tie("ids", ids, len(ids), keys=keys)
            sorted_ids = rows in (None, len(keys)) and self._summary(ids).rising
            if sorted_ids and tie.leaves_nothing_out(self._file):
                yield tie
                return

    def _flags(self, ties: Sequence[Tie], rows: int) -> list[list[str]]:
        """The values of --ragged that give each array the tie whose name is closest to its own."""
        tied: dict[Tie, list[Array]] = {}
        for array in self._arrays:
            fitting = [
                tie
                for tie in ties
                if tie.total == item_count(array) != rows
                and (tie.keys or tie.index.array.key != array.key)
            ]
            if fitting:
                tied.setdefault(min(fitting, key=lambda t: _distance(t, array)), []).append(array)
        flags = []
        for tie, arrays in tied.items():
            shares_total = sum(other.total == tie.total for other in tied) > 1
            one_by_one = shares_total or len(arrays) == 1
            targets = [a.name for a in arrays]
            index = tie.index.array.name if tie.form == "pairs" else tie.index.name
            for target in targets if one_by_one else [names.common_group(targets)]:
                flags.append([names.absolute(target), names.absolute(index), tie.form])
        return flags


def _hinted(tie: Tie) -> bool:
    return tie.form in _HINTS and bool(_HINTS[tie.form].search(tie.index.name[-1]))


def _distance(tie: Tie, array: Array) -> tuple[bool, int, int]:
    same = map(operator.eq, nests.joined(tie.index.name), nests.joined(array.name))
    return tie.form == "ids", -sum(itertools.takewhile(bool, same)), _BEST_FIRST.index(tie.form)
