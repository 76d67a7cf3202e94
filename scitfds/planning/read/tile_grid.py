"""Numbers the tiles of a table's rows, which are called volumes here, and groups them in slabs."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scitfds.planning.read import slabs
from scitfds.planning.read.slabs import TiledAxis
from scitfds.support.boxes import grid_count


class Tile(NamedTuple):
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    nbytes: int  # with all its features


class Located(NamedTuple):
    """Of some tiles."""

    volumes: np.ndarray
    corners: np.ndarray
    slabs: np.ndarray  # equal for tiles that are read together


class TileGrid:
    """Tiles are counted volume by volume, in C order, whatever the source's chunks are."""

    def __init__(
        self, lengths: np.ndarray, count: int, tile: Tile, chunks: tuple[int, ...], in_order: bool
    ) -> None:
        """`lengths` has a row for each of `count` volumes, or one. `chunks` starts with theirs."""
        self.tile = tile
        # A run of volumes of one size is one grid, with an axis more.
        self._starts = np.flatnonzero(np.diff(lengths, axis=0, prepend=-1).any(1))
        self._lengths = np.column_stack(
            [np.diff(self._starts, append=count), lengths[self._starts]]
        )
        self._size, self._stride = np.array([1, *tile.shape]), np.array([1, *tile.stride])
        self._counts = grid_count(self._lengths, self._size, self._stride)
        self._firsts = np.cumsum([0, *self._counts.prod(1)])
        self._slabs, self.most_reads = self._counts.copy(), 1.0
        is_large = self._counts.prod(1) > slabs.tiles_in_a_block(tile.nbytes)
        for run in np.flatnonzero(is_large):
            steps = self._lengths[run].tolist(), self._size.tolist(), self._stride.tolist()
            axes = [*map(TiledAxis.of, *steps, chunks)]
            self._slabs[run] = shape = slabs.slab_shape(axes, tile.nbytes, in_order)
            self.most_reads = max(self.most_reads, slabs.reads(axes, shape))

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def locate(self, tiles: np.ndarray) -> Located:
        runs = np.searchsorted(self._firsts, tiles, "right") - 1
        counts, rest = self._counts[runs], tiles - self._firsts[runs]
        places = np.empty_like(counts)
        for axis in reversed(range(counts.shape[1])):
            rest, places[:, axis] = np.divmod(rest, counts[:, axis])
        corners = np.minimum(places * self._stride, self._lengths[runs] - self._size)
        steps = np.cumprod(counts[:, ::-1], 1)[:, ::-1] // counts
        # A slab goes by the number of its first tile.
        firsts = tiles - (places % self._slabs[runs] * steps).sum(1)
        return Located(self._starts[runs] + corners[:, 0], corners[:, 1:], firsts)

    def batches(self) -> Iterator[np.ndarray]:
        """Tiles to read at once, in rising order: a slab, or small ones that follow each other."""
        held, count = list[np.ndarray](), 0
        room = slabs.tiles_in_a_block(self.tile.nbytes)
        for slab in itertools.chain(*map(self._slabs_of, range(len(self._starts)))):
            if held and (count + len(slab) > room or slab[0] != held[-1][-1] + 1):
                yield np.concatenate(held)
                held, count = [], 0
            held.append(slab)
            count += len(slab)
        if count:
            yield np.concatenate(held)

    def _slabs_of(self, run: int) -> Iterator[np.ndarray]:
        counts, shape = self._counts[run].tolist(), self._slabs[run].tolist()
        along = (np.split(np.arange(c), range(n, c, n)) for c, n in zip(counts, shape, strict=True))
        for places in itertools.product(*along) if math.prod(counts) else ():
            yield self._firsts[run] + np.ravel_multi_index(np.ix_(*places), counts).ravel()
