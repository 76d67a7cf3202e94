"""The forms that a `Ragged` takes in a batch, for several steps at once."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.finishing.pad import Pad, check_flattens, too_long
from scitfds.loading.kernels import padding
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers, address_of
from scitfds.support.ragged import Ragged
from scitfds.support.types import Shape


@dataclasses.dataclass(frozen=True)
class Apart:
    """An array for each step, where those are no rows of one.

    Attributes:
        shape: Of the first, with None where another batch of as many rows may differ.
    """

    arrays: list[np.ndarray]
    shape: Shape


Formed: TypeAlias = np.ndarray | Apart


def flattened(name: str, values: Ragged, bounds: Sequence[int]) -> tuple[Apart, Apart]:
    """The values end to end, and their offsets."""
    check_flattens(name, values.shape[1:])
    items, offsets = ragged.flat(values), values.offsets
    steps, edges = list(itertools.pairwise(bounds)), offsets[bounds].tolist()
    return (
        Apart(
            [items[start:stop] for start, stop in itertools.pairwise(edges)],
            (None, *items.shape[1:]),
        ),
        Apart(
            [offsets[start : stop + 1] - offsets[start] for start, stop in steps], (bounds[1] + 1,)
        ),
    )


class Padder:
    """Gives the padded values, and their mask if one is wanted."""

    def __init__(self, name: str, pad: Pad, has_mask: bool) -> None:
        self._name, self._pad, self._has_mask = name, pad, has_mask
        self._buffers, self._fillers = BatchBuffers(spare=3), dict[np.dtype, np.ndarray]()

    def __call__(self, values: Ragged, bounds: Sequence[int]) -> Sequence[Formed]:
        widths = self._pad.widths(self._name, values.shape[1:])
        levels = ragged.levels_of(values)
        if None not in widths:
            return [some[0] for some in self._padded(levels, widths, [0, bounds[-1]])]
        if len(widths) == 1:
            found = self._padded(levels, widths, bounds)
        else:
            steps = [self._padded(levels, widths, pair) for pair in itertools.pairwise(bounds)]
            found = [[one for (one,) in some] for some in zip(*steps, strict=True)]
        return [Apart(x, (bounds[1], *widths, *x[0].shape[1 + len(widths) :])) for x in found]

    def _padded(
        self, levels: Sequence[Ragged], widths: Shape, bounds: Sequence[int]
    ) -> list[list[np.ndarray]]:
        """With several axes to pad, `bounds` are those of one step."""
        offsets, edges = (
            levels[0].offsets[bounds[0] : bounds[-1] + 1],
            np.subtract(bounds, bounds[0]),
        )
        firsts, ends, outer = offsets[:-1], offsets[1:], []
        rows = np.diff(edges).tolist()
        # Each axis but the last makes a grid of the entries below it, with empty ones in the gaps.
        for inner, given in zip(levels[1:], widths, strict=False):
            outer.append(width := int(self._widths(firsts, ends, edges, given)[0]))
            entries = firsts[:, None] + np.arange(width)
            is_real = entries < ends[:, None]
            firsts, ends = (inner.offsets[(entries + n) * is_real].ravel() for n in (0, 1))
            edges = edges * width
        last = self._widths(firsts, ends, edges, widths[-1])
        starts = ragged.offsets_of(np.diff(edges) * last)
        whole = self._filled(ragged.flat(levels[-1]), firsts, ends, edges, last, starts)
        each = list(zip(itertools.pairwise(starts.tolist()), rows, last.tolist(), strict=True))
        return [
            [
                x[start:stop].reshape(n, *outer, width, *x.shape[1:])
                for (start, stop), n, width in each
            ]
            for x in whole
        ]

    def _widths(
        self, firsts: np.ndarray, ends: np.ndarray, edges: np.ndarray, given: int | None
    ) -> np.ndarray:
        longest = padding.longest(firsts, ends, edges)
        if given is None:
            return longest
        if not self._pad.truncate and longest.max() > given:
            raise UsageError(too_long(self._name, f"{longest.max():,}", given))
        return np.full_like(longest, given)

    def _filled(
        self,
        items: np.ndarray,
        firsts: np.ndarray,
        ends: np.ndarray,
        edges: np.ndarray,
        widths: np.ndarray,
        starts: np.ndarray,
    ) -> list[np.ndarray]:
        if (value := self._fillers.get(items.dtype)) is None:
            value = self._fillers[items.dtype] = self._pad.filler(self._name, items.dtype)
        objects = None
        if items.dtype.hasobject:  # their references must be counted, so their numbers are padded
            objects = np.append(items, value)
            items, value = np.arange(items.size).reshape(items.shape), np.array(items.size)
        last, count = items.shape[1:], int(starts[-1])
        items, filler = np.ascontiguousarray(items), np.full((widths.max(), *last), value)
        out = self._buffers.empty((count, *last), items.dtype)
        mask = self._buffers.empty((count if self._has_mask else 0,), np.dtype(bool))
        item_bytes = math.prod(last) * items.itemsize
        places = edges, widths, starts, address_of(filler), address_of(out)
        padding.pad(items.ctypes.data, firsts, ends, item_bytes, *places, mask)
        out = out if objects is None else objects[out]
        return [out, mask] if self._has_mask else [out]
