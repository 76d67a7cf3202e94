"""The ways in which a file's vectors of integers can cut its other arrays into runs."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence

import numpy as np

from scitfds.formats.contents import Array, ArrayReader, Element
from scitfds.planning.read.indexes import IntVector, RaggedIndex

HINTS = {
    "counts": re.compile(r"count|len|size|^n_|^num|^n[A-Z]"),
    "ends": re.compile(r"end|stop|cum|_index$"),
    "starts": re.compile(r"start|first|begin|offset|ptr|index|indices", re.IGNORECASE),
}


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


class Vectors:
    """Those of one file. Each is read once."""

    def __init__(self, reader: ArrayReader, arrays: Sequence[Array]) -> None:
        self.reader = reader
        self.vectors = {array: _integers_in(array) for array in arrays if array.ndim}
        self.marked = [array for array in self.vectors if array.whole is not None]
        # The others, whose lengths and names are all that there is to go by.
        self.arrays = [array for array in self.vectors if array.whole is None]
        self._lengths = {n for a in self.arrays for n in (a.length, long_side(a)) if n is not None}
        most = max(max(array.shape) for array in self.vectors)
        self.summary = functools.cache(lambda one: _Summary(reader, one, most))

    def fitting(self, vectors: Sequence[IntVector], totals: Sequence[int]) -> list[RaggedIndex]:
        """Every reading of one vector, or of a pair, that fits one of the rising `totals`."""
        each = [
            [
                RaggedIndex(form, one, total, self.summary(one).sums if form == "counts" else ())
                for total in totals
                for form in self.summary(one).forms(total)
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
            and starts.agrees_with(other, self.reader)
        ]

    def plausible(self, found: list[RaggedIndex]) -> list[RaggedIndex]:
        """Narrows the readings of one vector by the other arrays' lengths, and by its name."""
        if not found:
            return []
        # Starts fit any total past the last one, so they count only if nothing fits exactly.
        total = next((index.total for index in found if index.form != "starts"), found[0].total)
        found = [index for index in found if index.total == total]
        vector = found[0].vector
        lengths = {array.length for array in self.arrays if not self._holds_bounds(array)}
        one_a_row = len(vector) in lengths and len(vector) - 1 not in lengths
        if found[0].form == "bounds" and (vector.name[-1] == "indptr" or not one_a_row):
            return found[:1]
        found = [index for index in found if index.form != "bounds"]
        return [index for index in found if is_hinted(index)][:1] or found

    def _holds_bounds(self, array: Array) -> bool:
        if len(self.vectors[array]) != 1 or len(array.elements) != 1:
            return False
        summary = self.summary(self.vectors[array][0])
        return summary.last in self._lengths and "bounds" in summary.forms(summary.last)

    def by_id(self, ids: IntVector, rows: int | None = None) -> list[RaggedIndex]:
        """Items carry their row's id, under the name that the rows give it too. One at most."""
        every = itertools.chain(*(self.vectors[array] for array in self.arrays))
        namesakes = [v for v in every if v.name[-1] == ids.name[-1] and len(v) != len(ids)]
        for row_ids in sorted(namesakes, key=len):
            index = RaggedIndex("ids", ids, len(ids), row_ids=row_ids)
            is_sorted = rows in (None, len(row_ids)) and self.summary(ids).rising
            if is_sorted and index.leaves_nothing_out(self.reader):
                return [index]
        return []


def items_axis(array: Array, total: int) -> int | None:
    """The axis that has `total` items: the first, or else the only one."""
    if array.length == total:
        return array.item_axis
    return array.shape.index(total) if array.shape.count(total) == 1 else None


def long_side(array: Array) -> int | None:
    """The length of a later axis, if that is the longest, as in edges of the shape (2, E)."""
    longest = max(array.shape)
    is_later = longest > array.length and array.shape.count(longest) == 1
    return longest if is_later and not array.span() else None


def vectors_of(array: Array, element: Element, most: int) -> list[IntVector]:
    """None if it has more than `most` columns."""
    axis = 1 if array.ndim == 2 and array.shape[0] == 1 else 0
    width = 1 if array.ndim == 1 else array.shape[1 - axis] if array.ndim == 2 else 0
    if element.shape or width > most:
        return []
    own = dataclasses.replace(array, elements=(element,))
    return [IntVector(own, axis, column) for column in range(width)]


def _integers_in(array: Array) -> list[IntVector]:
    integers = (element for element in array.elements if element.is_integer and array.size)
    return [vector for element in integers for vector in vectors_of(array, element, most=2)]


def is_hinted(index: RaggedIndex) -> bool:
    return index.form in HINTS and bool(HINTS[index.form].search(index.vector.name[-1]))
