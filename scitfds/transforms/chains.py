"""What transforms ask of one feature, put into as few passes as give the same result."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.support.ragged import Ragged, Values, nested_in
from scitfds.support.types import Shape
from scitfds.transforms.base import Shared
from scitfds.transforms.converting import conversion, has_kernels
from scitfds.transforms.kernels.sweep import CHOOSE, CROP, FLIP
from scitfds.transforms.lengths import least_lengths
from scitfds.transforms.passes import Move, Pass, Stage, moved
from scitfds.transforms.randomness import Source

# Raises if a batch does not fit. It gets the batch as it was before any of these passes.
Check: TypeAlias = Callable[[Mapping[str, Values], Shared], None]


class Chain:
    """Planned once, for all batches whose feature is `like` this one.

    Attributes:
        shape, dtype: Of an example, after all that has been asked so far.
        nesting: How many first axes are lists of things that vary. Such an example is no box, so
            less is fused.
        is_random: Whether anything is drawn.
    """

    def __init__(self, name: str, like: Values) -> None:
        self.name, self.shape, self.dtype = name, like.shape[1:], like.dtype
        self.checks: list[Check] = []
        self.is_random = False
        self.nesting = len(nested_in(like)) - 1 if isinstance(like, Ragged) else 0
        self._passes: list[Pass] = []
        self._begin()

    def _begin(self) -> None:
        self._given: tuple[Shape, np.dtype] = self.shape, self.dtype
        self._moves: list[Move] = []
        self._stages: list[Stage] = []
        self._looking: list[Stage] = []

    def passes(self) -> list[Pass]:
        """Whatever is asked after this goes into another pass."""
        if self._moves or self._stages:
            self._passes.append(Pass(*self._given, self._moves, self._stages, self._looking))
        self._begin()
        return self._passes

    @property
    def has_moved(self) -> bool:
        return bool(self._moves or self._passes)

    def lengths(self, axis: int) -> Callable[[Mapping[str, Values]], np.ndarray]:
        """For a check: what each example's length along an axis is at this point."""
        name, length = self.name, self.shape[axis]
        if length is None:
            return lambda batch: least_lengths(batch[name], axis)
        return lambda batch: np.full(len(batch[name]), length)

    def require(self, lengths: Mapping[int, int], message: str) -> None:
        """That last axes which may vary have these lengths, in every example and part."""
        name = self.name

        def check(batch: Mapping[str, Values], _: Shared) -> None:
            boxes = nested_in(cast(Ragged, batch[name]))[-1]
            rank = len(boxes.shape) - 1
            if any((boxes.extents[:, rank + axis] != n).any() for axis, n in lengths.items()):
                raise UsageError(message)

        self.checks.append(check)

    def crop(self, axis: int, length: int, draws: Source, number: int) -> None:
        self._move(Move(CROP, axis - len(self.shape), length, draws, number))

    def flip(self, axis: int, draws: Source, number: int) -> None:
        self._move(Move(FLIP, axis - len(self.shape), 0, draws, number))

    def choose(self, count: int, draws: Source) -> None:
        self._move(Move(CHOOSE, -len(self.shape), count, draws))

    def _move(self, move: Move) -> None:
        """A pass moves first. That saves work, and is the same unless places matter to a stage."""
        is_chosen = any(one.kind == CHOOSE and one.axis == move.axis for one in self._moves)
        matters = any(self.nesting or move.axis in stage.axes for stage in self._stages)
        if is_chosen or matters or self._looking:
            self.passes()
        self._moves.append(move)
        self.shape, self.is_random = moved(self.shape, [move]), True

    def compute(self, stage: Stage) -> None:
        """The values are first converted to the type that it reads."""
        self.convert(stage.reads)
        self._add([stage])

    def look(self, stage: Stage) -> None:
        """Has a stage go over each whole example, for the sake of the next."""
        if self._looking or self.nesting:
            self.passes()
        self._make_native()
        self._looking = [*self._stages, *conversion(self.dtype, stage.reads), stage]

    def convert(self, dtype: np.dtype) -> None:
        if dtype != self.dtype:
            self._make_native()
            self._add(conversion(self.dtype, dtype))

    def _add(self, stages: Sequence[Stage]) -> None:
        for stage in stages:
            if self.nesting and (self._moves or stage.axes):
                self.passes()
            self._stages.append(stage)
            self.dtype, self.is_random = stage.writes, self.is_random or bool(stage.draws)

    def _make_native(self) -> None:
        """NumPy converts what no kernel reads, such as a long double, as the pass begins."""
        if not has_kernels(self.dtype):
            self.dtype = np.dtype(np.float64)
            self._given = self._given[0], self.dtype
