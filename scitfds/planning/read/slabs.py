"""Which tiles to read together, so that memory stays small and few chunks are inflated twice."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.formats import blocks
from scitfds.support.boxes import grid_starts

# A slab grows only while the average chunk is read more often than this.
_FEW_READS = 1.5
_MOST_TILES = 1 << 17


@dataclasses.dataclass(frozen=True, eq=False)
class TiledAxis:
    starts: np.ndarray  # of its tiles, in rising order
    size: int  # of a tile
    stride: int
    chunk: int

    @classmethod
    def of(cls, length: int, size: int, stride: int, chunk: int) -> "TiledAxis":
        return cls(grid_starts(length, size, stride), size, stride, chunk)

    def __len__(self) -> int:
        return len(self.starts)

    def span(self, tiles: int) -> int:
        """The most that so many tiles in a row cover."""
        return self.size + min((tiles - 1) * self.stride, int(self.starts[-1] - self.starts[0]))

    def reads(self, tiles: int) -> float:
        """How often the average chunk is read, if `tiles` are read at a time."""
        return self._chunks_read(tiles) / self._chunks_read(len(self))

    def _chunks_read(self, tiles: int) -> int:
        firsts = np.arange(0, len(self), tiles)
        ends = self.starts[np.minimum(firsts + tiles, len(self)) - 1] + self.size
        return int(np.sum(-(-ends // self.chunk) - self.starts[firsts] // self.chunk))

    def likely_counts(self) -> set[int]:
        """Of tiles at a time: those that end on a chunk, double them, or divide the axis."""
        aligned = self.chunk // math.gcd(self.chunk, self.stride)
        powers = [1 << n for n in range(len(self).bit_length())]
        shares = (-(-len(self) // n) for n in (1, 2, 3, 4))
        return {min(n, len(self)) for n in (*powers, *(aligned * n for n in powers), *shares)}


def slab_shape(axes: Sequence[TiledAxis], tile_bytes: int, in_order: bool) -> list[int]:
    """The number of tiles in a slab, along each axis. `in_order`: they must follow each other."""
    room, shape = tiles_in_a_block(tile_bytes), [1] * len(axes)
    while math.prod(map(len, axes)) > room and reads(axes, shape) > _FEW_READS:
        grown = (_grown_in_order if in_order else _grown)(axes, shape)
        if not (fitting := [pair for pair in grown if _fits(axes, pair[1], tile_bytes)]):
            break
        _, shape = max(fitting)
    # Along the last axes, the values lie together.
    for place in reversed(range(len(axes))):
        shape[place] = min(len(axes[place]), shape[place] * max(1, room // math.prod(shape)))
        if in_order and shape[place] < len(axes[place]):
            break
    return shape


def tiles_in_a_block(tile_bytes: int) -> int:
    return max(1, min(blocks.BLOCK_BYTES // max(1, tile_bytes), blocks.MAX_BLOCK_ROWS))


def reads(axes: Sequence[TiledAxis], shape: Sequence[int]) -> float:
    """How often the average chunk is read, with slabs of `shape`."""
    return math.prod(map(TiledAxis.reads, axes, shape))


def _fits(axes: Sequence[TiledAxis], shape: Sequence[int], tile_bytes: int) -> bool:
    nbytes = tile_bytes * math.prod(a.span(n) / a.size for a, n in zip(axes, shape, strict=True))
    return nbytes <= blocks.MAX_BLOCK_BYTES and math.prod(shape) <= _MOST_TILES


def _grown(axes: Sequence[TiledAxis], shape: Sequence[int]) -> Iterator[tuple[float, list[int]]]:
    """The slabs that are longer on one axis, with the reads that are saved for the growth."""
    for place, (axis, now) in enumerate(zip(axes, shape, strict=True)):
        for count in axis.likely_counts():
            growth, saving = axis.span(count) / axis.span(now), axis.reads(now) / axis.reads(count)
            if growth > 1 < saving:
                yield math.log(saving, growth), [*shape[:place], count, *shape[place + 1 :]]


def _grown_in_order(
    axes: Sequence[TiledAxis], shape: Sequence[int]
) -> Iterator[tuple[float, list[int]]]:
    """The larger slabs of consecutive tiles that save reads, ranked by how small they are."""
    now = reads(axes, shape)
    for place, axis in enumerate(axes):
        for count in axis.likely_counts():
            other = [*[1] * place, count, *map(len, axes[place + 1 :])]
            if math.prod(other) > math.prod(shape) and reads(axes, other) < now:
                yield -math.prod(other), other
