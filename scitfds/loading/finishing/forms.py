"""The forms that a `Ragged` takes in a batch, for several steps at once."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias, cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.finishing.pad import Pad, check_flattens, too_long
from scitfds.loading.kernels import padding
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers, address_of
from scitfds.support.ragged import Ragged
from scitfds.support.types import Shape

_BOOL = np.dtype(bool)


@dataclasses.dataclass(frozen=True)
class Apart:
    """An array for each step, where those are no rows of one.

    Attributes:
        shape: Of the first, with None where another batch of as many rows may differ.
    """

    arrays: list[np.ndarray]
    shape: Shape


Formed: TypeAlias = np.ndarray | Apart


class OvergrownError(Exception):
    """The steps of a call would take more than its `Room`, so fewer must share one."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes


class Room:
    """For the padding of one call, which one long example can make many times as large."""

    def __init__(self, nbytes: float = math.inf) -> None:
        self._most, self._taken = nbytes, 0

    def take(self, nbytes: int) -> None:
        self._taken += nbytes
        if self._taken > self._most:
            raise OvergrownError(self._taken)


def flattened(name: str, values: Ragged, bounds: Sequence[int], _: Room) -> tuple[Apart, Apart]:
    """The values end to end along their axis that varies, and their offsets there."""
    # The parts of a nested example need not be of one length.
    axis = 0 if values.is_nested or None not in values.leading else values.leading.index(None)
    check_flattens(name, values.shape[1:], axis)
    items, offsets = ragged.flat(values), values.offsets
    steps, edges = list(itertools.pairwise(bounds)), offsets[bounds].tolist()
    arrays = [items[start:stop] for start, stop in itertools.pairwise(edges)]
    if axis:
        offsets = ragged.offsets_of(lengths := values.extents[:, axis])
        before = cast(tuple[int, ...], values.leading[:axis])
        arrays = [_joined(x, lengths[a:b], before) for x, (a, b) in zip(arrays, steps, strict=True)]
    return (
        Apart(arrays, (*values.leading[:axis], None, *items.shape[1:])),
        Apart(
            [offsets[start : stop + 1] - offsets[start] for start, stop in steps], (bounds[1] + 1,)
        ),
    )


def _joined(items: np.ndarray, lengths: np.ndarray, before: tuple[int, ...]) -> np.ndarray:
    """Each example's `items` are lines of its length, one for each place in the axes `before`."""
    firsts, lines = ragged.offsets_of(lengths), math.prod(before)
    starts = firsts[:-1] * (lines - 1) + np.arange(lines)[:, None] * lengths
    places = np.repeat(starts, lengths, axis=1) + np.arange(firsts[-1])
    return items.take(places.reshape(*before, firsts[-1]), axis=0)


class Padder:
    """Gives the padded values, and their mask if one is wanted."""

    def __init__(self, name: str, pad: Pad, has_mask: bool) -> None:
        self._name, self._pad, self._has_mask = name, pad, has_mask
        self._buffers, self._fillers = BatchBuffers(), dict[np.dtype, np.ndarray]()
        self._widths = functools.cache(functools.partial(pad.widths, name))

    def __call__(self, values: Ragged, bounds: Sequence[int], room: Room) -> Sequence[Formed]:
        widths, levels = self._widths(values.shape[1:]), ragged.levels_of(values)
        if None not in widths:
            return [some[0] for some in self._padded(levels, widths, [0, bounds[-1]], room)]
        if len(widths) == 1:
            found = self._padded(levels, widths, bounds, room)
        else:
            steps = [
                self._padded(levels, widths, pair, room) for pair in itertools.pairwise(bounds)
            ]
            found = [[one for (one,) in some] for some in zip(*steps, strict=True)]
        return [Apart(x, (bounds[1], *widths, *x[0].shape[1 + len(widths) :])) for x in found]

    def _padded(
        self, levels: Sequence[Ragged], widths: Shape, bounds: Sequence[int], room: Room
    ) -> list[list[np.ndarray]]:
        """With several axes to pad, `bounds` are those of one step. Otherwise they begin at 0."""
        *above, last = levels
        objects = None
        if last.dtype.hasobject:  # their references must be counted, so their numbers are padded
            objects = np.append(self._filler(last.dtype, 1), ragged.flat(last))
            last = last.with_values(np.arange(1, len(objects)).reshape(ragged.flat(last).shape))
        sources, lengths, edges = last.addresses, last.lengths, np.array(bounds)
        outer: list[int] = []
        if above:
            entries, outer = self._grid(above, widths, np.arange(bounds[0], bounds[1]))
            sources, lengths = (np.append(x, 0)[entries] for x in (sources, lengths))
            edges = np.array([0, len(entries)])
        sizes, starts = self._measure(lengths, edges, widths[-1])
        item, count = cast(tuple[int, ...], last.shape[2:]), int(starts[-1])
        room.take(count * (last.item_bytes + self._has_mask))
        whole = [self._buffers.empty((count, *item), last.dtype)]
        mask = self._buffers.empty((count if self._has_mask else 0,), _BOOL)
        needed = max(each := sizes.tolist()) * math.prod(item)
        filler = self._filler(last.dtype, needed) if objects is None else np.zeros(needed, int)
        places = edges, sizes, address_of(filler), address_of(whole[0])
        padding.pad(sources, lengths, last.item_bytes, *places, mask)
        whole = whole if objects is None else [objects[whole[0]]]
        cuts = [
            *zip(itertools.pairwise(starts.tolist()), itertools.pairwise(bounds), each, strict=True)
        ]
        return [
            [
                x[a:b].reshape(stop - start, *outer, n, *x.shape[1:])
                for (a, b), (start, stop), n in cuts
            ]
            for x in ([*whole, mask] if self._has_mask else whole)
        ]

    def _grid(
        self, levels: Sequence[Ragged], widths: Shape, entries: np.ndarray
    ) -> tuple[np.ndarray, list[int]]:
        """The numbers of the entries below `levels`, with -1 in the gaps; and their axes."""
        axes = []
        for level, given in zip(levels, widths, strict=False):
            lengths = np.append(level.lengths, 0)[entries]
            (width,), _ = self._measure(lengths, np.array([0, len(entries)]), given)
            places = np.arange(width)
            below = level.offsets[entries, None] + places
            entries = np.where(places < lengths[:, None], below, -1).ravel()
            axes.append(int(width))
        return entries, axes

    def _measure(
        self, lengths: np.ndarray, edges: np.ndarray, given: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        longest, widths, starts = padding.measure(lengths, edges, -1 if given is None else given)
        if given is not None and longest > given and not self._pad.truncate:
            raise UsageError(too_long(self._name, f"{longest:,}", given))
        return widths, starts

    def _filler(self, dtype: np.dtype, count: int) -> np.ndarray:
        """At least so many of the padding."""
        filler = self._fillers.get(dtype)
        if filler is None or len(filler) < count:
            filler = self._fillers[dtype] = np.full(count or 1, self._pad.filler(self._name, dtype))
        return filler
