"""Where each patch lies: a pure function of seed, epoch and its ticket.

Runs resume across releases, so this is part of the interface. Do not change it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scitfds.loading.order.patches import Patches
from scitfds.loading.order.sampling import Choice, Sampler
from scitfds.loading.order.schedule import Draw
from scitfds.support.boxes import grid_count
from scitfds.support.ragged import offsets_of
from scitfds.transforms.randomness import example_keys, fractions


class Grid:
    """Numbers the patches that cover some examples. Each example has a slot, counted from 0.

    Attributes:
        lengths: Of each example along the patch's axes.
        firsts: The number of each one's first patch, and then the total.
    """

    def __init__(self, lengths: np.ndarray, shape: Sequence[int], stride: Sequence[int]) -> None:
        self.lengths, self.shape, self._stride = lengths, np.array(shape), np.array(stride)
        self._counts = grid_count(lengths, self.shape, self._stride)
        self.firsts = offsets_of(self._counts.prod(1))

    def slots(self, numbers: np.ndarray) -> np.ndarray:
        return self.firsts.searchsorted(numbers, "right") - 1

    def corners(self, numbers: np.ndarray) -> np.ndarray:
        slots = self.slots(numbers)
        rest, steps = numbers - self.firsts[slots], self._counts[slots]
        for axis in reversed(range(len(self.shape))):
            rest, steps[:, axis] = np.divmod(rest, steps[:, axis])
        return np.minimum(steps * self._stride, self.lengths[slots] - self.shape)

    def nearest(self, slots: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """For any patches, those of the grid that hold their centres."""
        counts, numbers = self._counts[slots], np.zeros_like(slots)
        steps = np.minimum((corners + self.shape // 2) // self._stride, counts - 1)
        for axis in range(len(self.shape)):
            numbers = numbers * counts[:, axis] + steps[:, axis]
        return numbers + self.firsts[slots]


class Marks(NamedTuple):
    """One element of each class that each patch of a grid holds, by rising patch.

    Attributes:
        points: Where it is in the example.
        full: The patches in which every element is of some class.
    """

    numbers: np.ndarray
    classes: np.ndarray
    points: np.ndarray
    full: np.ndarray


class _Targets:
    """The marks of each example, by class."""

    def __init__(self, marks: Marks, grid: Grid) -> None:
        slots = grid.slots(marks.numbers)
        order = np.lexsort((marks.classes, slots))
        self._points, slots, classes = marks.points[order], slots[order], marks.classes[order]
        firsts = np.flatnonzero(np.diff(slots, prepend=-1) | np.diff(classes, prepend=-1))
        self._class_firsts = np.append(firsts, len(order))
        self._slot_firsts = slots[firsts].searchsorted(np.arange(len(grid.firsts)))
        self.has_any, self.full = np.diff(self._slot_firsts) > 0, marks.full

    def drawn(self, slots: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """A class of each example, and then a point of that."""
        first, second = fractions(keys, "mark", 2).T
        classes = _among(self._slot_firsts, slots, first)
        return self._points[_among(self._class_firsts, classes, second)]


def _among(firsts: np.ndarray, groups: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    return firsts[groups] + (drawn * (firsts[groups + 1] - firsts[groups])).astype(np.int64)


class PatchSampler(Sampler):
    """An epoch of patches. A ticket tells which of its example's patches one is.

    With weights, those draw an example, and any of its patches follows.
    """

    def __init__(
        self,
        examples: Sampler,
        choice: Choice,
        known: np.ndarray,
        grid: Grid,
        patches: Patches,
        seed: int,
        present: Marks | None,
        foreground: Marks | None,
    ) -> None:
        """
        Args:
            known: The example in each slot of the `grid`, rising.
            present: The values that are not missing, if patches must have some.
        """
        self._known, self._grid, self._patches, self._seed = known, grid, patches, seed
        self._is_grid = patches.stride is not None
        self._kept = present.numbers if present and self._is_grid else None
        self._present = _Targets(present, grid) if present and not self._is_grid else None
        self._foreground = _Targets(foreground, grid) if foreground else None
        self._firsts = grid.firsts if self._kept is None else self._kept.searchsorted(grid.firsts)
        slots = known.searchsorted(choice.examples)
        counts = np.diff(self._firsts)[slots]
        counts = counts if self._is_grid else np.full_like(counts, patches.per_example)
        self._places, self._most = offsets_of(counts), int(counts.max())
        super().__init__(int(self._places[-1]), examples.chosen, examples.aliases)
        self._examples = choice.examples
        if self._foreground:  # examples that have none leave their share to the others
            has_some = self._foreground.has_any
            self._ranks = has_some[slots].cumsum() - 1
            able = examples.share_of(lambda some: has_some[known.searchsorted(some)])
            self._share = patches.foreground_share / able if able else 0

    def at(self, places: np.ndarray, with_tickets: bool) -> tuple[np.ndarray, np.ndarray]:
        mentions = self._places.searchsorted(places, "right") - 1
        return self._examples[mentions], mentions * self._most + places - self._places[mentions]

    def places_before(self, examples: np.ndarray) -> np.ndarray:
        return self._places[super().places_before(examples)]

    def corners(self, draw: Draw) -> np.ndarray:
        slots = self._known.searchsorted(draw.examples)
        if self._is_grid and self.aliases is None:
            counts = self._firsts[slots + 1] - self._firsts[slots]
            return self._on_grid(self._firsts[slots] + draw.tickets % self._most % counts)
        keys = example_keys(self._seed, 0, draw.example_epochs, draw.tickets)
        drawn = fractions(keys, "patch", len(self._grid.shape))
        if self._is_grid:
            return self._on_grid(_among(self._firsts, slots, drawn[:, 0]))
        last = self._grid.lengths[slots] - self._grid.shape
        corners = (drawn * (last + 1)).astype(np.int64)

        def aim(targets: _Targets, own: np.ndarray) -> None:
            points = targets.drawn(slots[own], keys[own])
            low, high = np.maximum(points - self._grid.shape + 1, 0), np.minimum(points, last[own])
            within = fractions(keys[own], "around", len(self._grid.shape))
            corners[own] = low + (within * (high - low + 1)).astype(np.int64)

        if self._present:
            aim(self._present, ~self._present.full[self._grid.nearest(slots, corners)])
        if self._foreground:
            aim(self._foreground, self._foreground.has_any[slots] & self._are_forced(draw))
        return corners

    def _on_grid(self, numbers: np.ndarray) -> np.ndarray:
        return self._grid.corners(numbers if self._kept is None else self._kept[numbers])

    def _are_forced(self, draw: Draw) -> np.ndarray:
        """Evenly spread over the tickets, so that each epoch has the share, and not its mean."""
        turns, epochs = draw.tickets, draw.example_epochs
        if self.aliases is None:
            mentions, within = np.divmod(turns, self._most)
            turns = self._ranks.take(mentions, mode="clip") * self._most + within
        shifts = fractions(example_keys(self._seed, 0, epochs, epochs), "foreground")[:, 0]
        return np.floor((turns + 1) * self._share + shifts) > np.floor(turns * self._share + shifts)
