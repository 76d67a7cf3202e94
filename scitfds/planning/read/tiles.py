"""The table whose rows are tiles of another's."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scitfds.formats.direct.boxes import groups_of
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import Table
from scitfds.planning.read.columns import BlockColumns, Regions, cut, taken
from scitfds.planning.read.extended import Repeated
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.slabs import tiles_in_a_block
from scitfds.planning.read.tables import BaseTable, locate_in, origin_of, shapes_of, take_from
from scitfds.planning.read.tile_grid import Located, TileGrid
from scitfds.support.boxes import Placing
from scitfds.support.nests import KeyPath, Tree, flatten, nest
from scitfds.support.types import Region

# Tiles that fill less than this of the box around them are read one by one.
_LEAST_FILLED = 0.5


class TiledTable(BaseTable):
    """The columns in `placings` are cut, and the others come whole with each tile."""

    def __init__(
        self, volumes: Table, grid: TileGrid, placings: Mapping[KeyPath, Placing], corner: KeyPath
    ) -> None:
        self.grid, self._volumes, self._placings, self._corner = grid, volumes, placings, corner
        self.example_bytes, fields = grid.tile.nbytes, flatten(volumes.fields)
        for name in placings:
            lengths = self._lengths(name)
            shape = tuple(lengths.get(axis, n) for axis, n in enumerate(fields[name].shape))
            fields[name] = dataclasses.replace(fields[name], shape=shape)
        fields[corner] = Field(np.dtype(np.int64), (len(grid.tile.shape),))
        step = tiles_in_a_block(grid.tile.nbytes)
        ranges = [(n, min(n + step, len(grid))) for n in range(0, len(grid), step)]
        super().__init__(volumes.path, fields.items(), ranges, volumes.stamps)

    def _lengths(self, name: KeyPath) -> dict[int, int]:
        """Of a tile, by the column's own axes."""
        pairs = zip(self._placings.get(name, ()), self.grid.tile.shape, strict=False)
        return {axis: length for axis, length in pairs if axis is not None}

    @property
    def own_columns(self) -> list[KeyPath]:
        """Those that are cut along all axes of a tile, and that no other volume shares."""
        whole = (name for name, axes in self._placings.items() if None not in axes)
        return [n for n in whole if not isinstance(origin_of(self._volumes, n)[0], Repeated)]

    def narrowed(self, name: KeyPath) -> TiledTable:
        narrow = copy.copy(self)
        narrow.fields = nest({name: flatten(self.fields)[name]})
        return narrow

    def read(self, start: int, stop: int) -> Iterator[Tree[ColumnValues]]:
        with contextlib.closing(Readers()) as readers:
            for rows in self._ranges_within(start, stop):
                yield nest(self.take(readers, np.arange(*rows), [*flatten(self.fields)], {}))

    def shapes(self, readers: Readers, name: KeyPath) -> np.ndarray:
        volumes = self.grid.locate(np.arange(self.num_rows)).volumes
        shapes, lengths = shapes_of(self._volumes, readers, name)[volumes], self._lengths(name)
        shapes[:, [*lengths]] = [*lengths.values()]
        return shapes

    def locate(self, readers: Readers, name: KeyPath) -> None:
        if name != self._corner:
            locate_in(self._volumes, readers, name)

    def take(
        self, readers: Readers, rows: np.ndarray, names: Sequence[KeyPath], regions: Regions
    ) -> BlockColumns:
        tiles, parted = self.grid.locate(rows), [name for name in names if name in self._placings]
        volumes, places = np.unique(tiles.volumes, return_inverse=True)
        whole = [name for name in names if name not in (*parted, self._corner)]
        read = take_from(self._volumes, readers, volumes, whole, {})
        found = {self._corner: tiles.corners, **{k: taken(read[k], places) for k in whole}}
        pieces: dict[KeyPath, dict[int, np.ndarray]] = {name: {} for name in parted}
        for slab in groups_of(tiles.slabs) if parted else ():
            some = Located(*(column[slab] for column in tiles))
            for name, column in self._of_a_slab(readers, some, parted).items():
                pieces[name].update(zip(slab.tolist(), map(np.asarray, column), strict=True))
        found |= {name: [some[n] for n in range(len(rows))] for name, some in pieces.items()}
        return {name: cut(found[name], regions.get(name)) for name in names}

    def _of_a_slab(
        self, readers: Readers, tiles: Located, names: Sequence[KeyPath]
    ) -> BlockColumns:
        """Views of one read, so that what the tiles share is neither read nor held twice."""
        volumes, places = np.unique(tiles.volumes, return_inverse=True)
        low, size = tiles.corners.min(0), self.grid.tile.shape
        span = tuple((tiles.corners.max(0) + size - low).tolist())
        each = self._regions(names, tiles.corners, size)
        if len(places) * math.prod(size) < _LEAST_FILLED * len(volumes) * math.prod(span):
            return take_from(self._volumes, readers, tiles.volumes, names, each)
        around = self._regions(names, np.tile(low, (len(volumes), 1)), span)
        read = take_from(self._volumes, readers, volumes, names, around)
        within = self._regions(names, tiles.corners - low, size)
        return {k: cut([read[k][n] for n in places.tolist()], within[k]) for k in names}

    def _regions(
        self, names: Sequence[KeyPath], corners: np.ndarray, shape: Sequence[int]
    ) -> Regions:
        @functools.cache  # the members of a compound are read together if they share a region
        def region(placing: Placing) -> Region:
            own = {axis: n for n, axis in enumerate(placing) if axis is not None}
            shared = [*own.values()]
            return Region(tuple(own), corners[:, shared], tuple(shape[n] for n in shared))

        return {name: region(self._placings[name]) for name in names}
