"""One pass over a feature's batch: moves that gather its values, then stages that change them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Shape
from scitfds.transforms.kernels import calls
from scitfds.transforms.kernels.moves import copy_lines
from scitfds.transforms.kernels.sweep import CHOOSE, CROP, FLIP, sweep
from scitfds.transforms.lengths import least_lengths
from scitfds.transforms.randomness import Source

# Two tiles stay in the first-level cache.
TILE_VALUES = 2048
# Longer pieces are copied by a call each.
_MOST_PIECE_BYTES = 64
_INT64 = np.dtype(np.int64)
_EVERY_AXIS = 1 << 20


class Move(NamedTuple):
    """A `CROP`, a `FLIP`, or a choice of rows (`CHOOSE`), which is only for the first axis."""

    kind: int
    axis: int  # counted from the last, which is -1
    length: int  # afterwards, but for a flip
    draws: Source
    number: int = 0  # of the fraction that it draws


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """Arithmetic on a tile of an example.

    Attributes:
        kernel: Takes pointers to the values, the results, the `table`, the `settings`, and the
            description of the tile that `kernels/calls.py` lays out.
        axes: Counted from the last: those along which a value's place matters to its result.
        together: How many neighbouring values it needs in one tile.
    """

    kernel: Callable[..., None]
    reads: np.dtype
    writes: np.dtype
    table: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0))
    settings: Sequence[int] = ()
    draws: Source | None = None
    axes: frozenset[int] = frozenset()
    together: int = 1

    def row(self) -> list[int]:
        kinds = self.reads, self.writes, self.table.dtype, _INT64, _INT64
        function = calls.address(self.kernel, *map(calls.pointer_to, kinds))
        return [*(self.draws or (0, 0)), function, self.table.ctypes.data, *self.settings]


class Pass:
    """For examples of one `shape` and `dtype`. Several threads run it at once.

    `looking` stages go over each example first, and leave what they find for the `stages`.
    """

    def __init__(
        self,
        shape: Shape,
        dtype: np.dtype,
        moves: Sequence[Move] = (),
        stages: Sequence[Stage] = (),
        looking: Sequence[Stage] = (),
    ) -> None:
        self._dtype, self._moves, self._stages = dtype, moves, [*looking, *stages]
        # Objects are moved as their numbers, since their references must be counted.
        self._reads = _INT64 if dtype.hasobject else dtype
        self._writes = stages[-1].writes if stages else self._reads
        self._before, self._after = shape, moved(shape, moves)
        self._is_by_example = bool(moves or looking) or any(stage.draws for stage in stages)
        # How many last axes the stages must know. Those that go by example count from its start.
        placed = (stage for stage in self._stages if not stage.draws)
        self._depth = -min((axis for stage in placed for axis in stage.axes), default=0)
        item = self._reads.itemsize
        line_axes, piece = _lines(self._after, item, moves)
        unit = math.lcm(max(1, piece // item), *(stage.together for stage in self._stages))
        kinds = types.int64, calls.pointer_to(_INT64), *[types.int64] * 3, types.literal(piece)
        mover = calls.address(copy_lines, *kinds) if moves else 0
        out_item, tile = self._writes.itemsize, max(1, TILE_VALUES // unit) * unit
        self._layout = np.array([item, out_item, tile, line_axes, mover, len(looking)], np.int64)
        self._move_rows = _table([[*m.draws, m.kind, m.axis, m.length, m.number] for m in moves])
        self._stage_rows = _table([stage.row() for stage in self._stages])
        self._varying = max((k for k, n in enumerate(self._after, 1) if n is None), default=0)
        self._fixed = _known(self._after[self._varying :])

    @functools.cached_property
    def _parts(self) -> tuple["Pass", "Pass"]:
        """The moves along the first axis, and the others."""
        rank = len(self._before)
        first = [move._replace(axis=-1) for move in self._moves if move.axis == -rank]
        others = [move for move in self._moves if move.axis != -rank]
        return Pass(self._before[:1], _INT64, first), Pass(self._before[1:], self._dtype, others)

    def run(self, values: Values, draws: np.ndarray, buffers: BatchBuffers) -> Values:
        """`draws` has the epochs and the tickets. The moves must fit every example."""
        if self._dtype.hasobject:
            objects = ragged.flat(values)
            places = ragged.mapped(lambda _: np.arange(objects.size).reshape(objects.shape), values)
            return ragged.mapped(objects.ravel().take, self._moved(places, draws, buffers))
        if self._moves:
            return self._moved(values, draws, buffers)
        out = buffers.empty(ragged.flat(values).shape, self._writes)
        self.fill(values, out, draws)
        return ragged.mapped(lambda _: out, values)

    def fill(self, values: Values, out: np.ndarray, draws: np.ndarray) -> None:
        """For a pass without moves. `out` is contiguous, and shaped as the flat values."""
        extents = self._extents(values)
        self._sweep(ragged.flat(values), out, extents, extents, draws)

    def _extents(self, values: Values) -> np.ndarray:
        """Of as few boxes as the stages can work with, along the first axis of the flat array."""
        if not isinstance(values, Ragged):
            boxes = (len(values), 1) if self._is_by_example else (1, len(values))
            return np.full((boxes[0], 1), boxes[1], np.int64)
        if not self._is_by_example and self._depth < len(values.values.shape):
            return self._extents(values.values)
        if isinstance(values.values, Ragged):
            return np.diff(ragged.flat_offsets(values))[:, None]
        return _own(values.extents)

    def _moved(
        self,
        values: Values,
        draws: np.ndarray,
        buffers: BatchBuffers,
        least: np.ndarray | None = None,
    ) -> Values:
        """`least` has the lengths within which crops must stay, if not the examples' own."""
        if not isinstance(values, Ragged):
            array, extents = values, np.empty((len(values), 0), np.int64)
        elif isinstance(values.values, Ragged):
            return self._nested(values, draws, buffers, least)
        else:
            array, extents = values.values, _own(values.extents)
        least = extents if least is None else _own(least)
        if not self._varying:
            out = buffers.empty((len(extents), *self._fixed), self._writes)
            self._sweep(array, out, extents, least, draws)
            return out
        leading = self._after[: self._varying]
        shapes = np.where([n is None for n in leading], extents[:, : len(leading)], _known(leading))
        offsets = ragged.offsets_of(shapes.prod(1))
        out = buffers.empty((int(offsets[-1]), *self._fixed), self._writes)
        self._sweep(array, out, extents, least, draws)
        return Ragged(out, offsets, leading, shapes if len(leading) > 1 else None)

    def _nested(
        self, values: Ragged, draws: np.ndarray, buffers: BatchBuffers, least: np.ndarray | None
    ) -> Values:
        """Moves the parts of each example, and then each part's values by its example's draws."""
        outer, inner = self._parts
        if least is None:
            least = np.stack([least_lengths(values, k) for k in range(len(self._before))], axis=1)
        parts, lengths = values.values, values.lengths
        if outer._moves:
            numbers = outer._moved(values.with_values(np.arange(len(parts))), draws, buffers, least)
            parts = parts[ragged.flat(numbers).ravel()]
            lengths = lengths if self._after[0] is None else np.full(len(values), self._after[0])
        if inner._moves:
            owners = np.repeat(np.arange(len(values)), lengths)
            parts = inner._moved(parts, _own(draws[:, owners]), buffers, least[owners, 1:])
        if isinstance(parts, Ragged) or self._after[0] is None:
            stacks = values.stacks and isinstance(parts, Ragged)
            return Ragged(parts, ragged.offsets_of(lengths), self._after[:1], stacks=stacks)
        return parts.reshape(len(values), self._after[0], *parts.shape[1:])

    def _sweep(
        self,
        array: np.ndarray,
        out: np.ndarray,
        extents: np.ndarray,
        least: np.ndarray,
        draws: np.ndarray,
    ) -> None:
        array = np.ascontiguousarray(array, self._reads)
        trailing = np.array(array.shape[1:], np.int64)
        program = self._move_rows, self._stage_rows, self._layout
        sweep(array.ctypes.data, out.ctypes.data, extents, least, trailing, draws, *program)


def moved(shape: Shape, moves: Sequence[Move]) -> Shape:
    lengths = {len(shape) + move.axis: move.length for move in moves if move.kind != FLIP}
    return tuple(lengths.get(axis, length) for axis, length in enumerate(shape))


def _own(numbers: np.ndarray) -> np.ndarray:
    """Writable and contiguous, or `sweep` would be compiled once more."""
    return np.array(numbers, np.int64, order="C")


def _known(shape: Shape) -> list[int]:
    return [length or 0 for length in shape]


def _lines(shape: Shape, item: int, moves: Sequence[Move]) -> tuple[int, int]:
    """How many last axes stay in one place, and the bytes of a piece that stays in its order."""
    if not moves:
        return _EVERY_AXIS, 1
    last = max(move.axis for move in moves)
    kinds = {move.kind for move in moves if move.axis == last}
    if kinds == {CROP}:
        return -last, 1
    piece = item * math.prod(_known(shape[len(shape) + last + 1 :]))
    if not 0 < piece <= _MOST_PIECE_BYTES:
        return -last - 1, 1
    return (-last - 1 if CHOOSE in kinds else -last), piece


def _table(rows: Sequence[Sequence[int]]) -> np.ndarray:
    width = max(map(len, rows), default=0)
    padded = [[*row, *[0] * (width - len(row))] for row in rows]
    return np.array(padded, np.int64).reshape(len(rows), width)
