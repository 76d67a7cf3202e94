"""Makes tiles the examples, where those of a proposal are too large. These are the volumes."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from scitfds.errors import UsageError
from scitfds.formats.contents import Array
from scitfds.planning import names
from scitfds.planning.propose import carry
from scitfds.planning.propose.metadata import Metadata, Section
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.propose.tile_axes import Cut, cut_of
from scitfds.planning.read.handles import open_table
from scitfds.planning.read.tile_grid import Tile, TileGrid
from scitfds.planning.read.tiles import TiledTable
from scitfds.storage.meaning.description import ROOT
from scitfds.support.boxes import Extents, grid_count
from scitfds.support.nests import KeyPath, flatten, joined

CORNER = "tile_corner"
MAX_TILES = 10**8
_MANY_READS = 3


def carry_coordinates(proposal: Proposal) -> None:
    """As features, those along the tiles' axes are cut too."""
    sources = proposal.tables
    if not (any("coordinates" in source.metadata for source in sources) and _are_alike(sources)):
        return
    along = set(filter(None, cut_of(extents_of(sources)[0], proposal.choices).names))
    each = [
        {
            names.anywhere(array.name): array
            for array in _coordinates(source).values()
            if along.intersection(array.dims) and array.nbytes <= carry.MAX_BYTES
        }
        for source in sources
    ]
    words = [word for word in each[0] if all(word in some for some in each)]
    for word in words:
        proposal.skipped.pop(joined(each[0][word].path), None)
    proposal.choices = dataclasses.replace(
        proposal.choices, carry=[*proposal.choices.carry, *words]
    )


def tiled(proposal: Proposal) -> list[SourceTable]:
    """The proposal keeps its own tables, since it is volumes that are divided into splits."""
    sources, choices = proposal.tables, proposal.choices
    if not (choices.tile and _are_alike(sources)):
        return sources
    extents, edges = extents_of(sources)
    cut = cut_of(extents, choices)
    lengths = np.split(cut.lengths, edges)
    _check_count(sources, lengths, cut)
    fields = flatten(sources[0].table.fields)
    placings = {name: cut.placings[joined(name)] for name in fields if joined(name) in cut.placings}
    corner = (names.unused(CORNER, sources[0].table.fields),)
    sizes = (_values(extents[joined(k)], cut, k) * f.dtype.itemsize for k, f in fields.items())
    tile, found = Tile(cut.shape, cut.stride, math.ceil(sum(sizes))), []
    for source, own in zip(sources, lengths, strict=True):
        chunks, count = _chunks(source, cut), source.table.num_rows
        grid = TileGrid(own, count, tile, chunks, choices.in_order)
        table, said = TiledTable(source.table, grid, placings, corner), _said(source, cut, corner)
        found.append(dataclasses.replace(source, table=table, metadata=said))
    _count_volumes(proposal, found)
    proposal.origins = [*proposal.origins, corner]
    proposal.example = f"a tile of {' x '.join(map(str, cut.shape))} from {proposal.example}"
    proposal.notices += _notices(found, cut, corner)
    return found


def grids_of(sources: Sequence[SourceTable]) -> list[TileGrid]:
    return [source.table.grid for source in sources if isinstance(source.table, TiledTable)]


def _count_volumes(proposal: Proposal, tiled: Sequence[SourceTable]) -> None:
    """An append weighs the stored splits against the new volumes, so both need one unit."""
    if earlier := proposal.earlier:
        volumes, tiles = (
            sum(one.table.num_rows for one in some if one.partition.file not in earlier.files)
            for some in (proposal.tables, tiled)
        )
        counts = {name: round(n * volumes / max(1, tiles)) for name, n in earlier.counts.items()}
        proposal.earlier = earlier._replace(counts=counts)


def _are_alike(sources: Sequence[SourceTable]) -> bool:
    """If not, or with no rows, the conversion has a better error than tiles could give."""
    each = (flatten(source.table.fields).items() for source in sources)
    outlines = {frozenset((name, len(field.shape)) for name, field in some) for some in each}
    return len(outlines) == 1 and any(source.table.num_rows for source in sources)


def extents_of(sources: Sequence[SourceTable]) -> tuple[dict[str, Extents], np.ndarray]:
    """With where each later source begins in them. One row stands for volumes of one size."""
    found: dict[KeyPath, list[np.ndarray]] = {name: [] for name in flatten(sources[0].table.fields)}
    counts = []
    for table in (source.table for source in sources):
        fields = flatten(table.fields)
        varying = [name for name, field in fields.items() if None in field.shape]
        counts.append(table.num_rows if varying else min(1, table.num_rows))
        with open_table(table) as opened:
            for name, field in fields.items():
                shapes = opened.shapes(name) if name in varying else np.array(field.shape, int)
                found[name].append(np.broadcast_to(shapes, (counts[-1], len(field.shape))))
    extents = {}
    for name, some in found.items():
        said = (source.metadata.get("axes", {}).get(joined(name)) for source in sources)
        axes = cast(list[str], next(filter(None, said), []))
        lengths = np.concatenate(some)
        extents[joined(name)] = Extents(lengths, axes if len(axes) == lengths.shape[1] else ())
    return extents, np.cumsum(counts[:-1], dtype=int)


def _values(feature: Extents, cut: Cut, name: KeyPath) -> float:
    """In the largest tile."""
    lengths = feature.lengths.astype(float)
    for axis, length in zip(cut.placings.get(joined(name), ()), cut.shape, strict=False):
        if axis is not None:
            lengths[:, axis] = length
    return float(lengths.prod(1).max())


def _check_count(sources: Sequence[SourceTable], lengths: Sequence[np.ndarray], cut: Cut) -> None:
    count = 0.0
    for source, own in zip(sources, lengths, strict=True):
        each = grid_count(own, np.array(cut.shape), np.array(cut.stride)).prod(1, float)
        count += np.broadcast_to(each, source.table.num_rows).sum()
    if count > MAX_TILES:
        raise UsageError(
            f"That would be {count:,.0f} tiles, past the limit of {MAX_TILES:,}. Choose a larger "
            "--tile or a smaller --overlap, or take patches on reading."
        )


def _chunks(source: SourceTable, cut: Cut) -> tuple[int, ...]:
    """Along the rows and the tiles' axes, of the largest array. They only decide the speed."""
    lead, axes = next(iter(cut.placings.items()))
    shape = next(
        f.shape for name, f in flatten(source.table.fields).items() if joined(name) == lead
    )
    array = max(source.partition.arrays, key=lambda array: array.size, default=None)
    chunks, rows = [*array.chunks] if array and array.chunks else [], 1
    if array and len(chunks) == len(shape) + 1:
        others = ((*array.shape[:n], *array.shape[n + 1 :]) for n in range(array.ndim))
        rows = chunks.pop(next((n for n, rest in enumerate(others) if rest == shape), 0))
    return rows, *(chunks[axis or 0] if len(chunks) == len(shape) else 1 for axis in axes)


def _coordinates(source: SourceTable) -> dict[str, Array]:
    each = cast(Mapping[str, Section], source.metadata.get("coordinates", {}))
    listed = {name for some in each.values() for name in some}
    arrays = (*source.partition.arrays, *source.partition.shared)
    return {joined(array.name): array for array in arrays if joined(array.name) in listed}


def _said(source: SourceTable, cut: Cut, corner: KeyPath) -> Metadata:
    """What lies along a cut axis describes no tile, so it is no longer said of the feature."""
    said = {key: {**source.metadata.get(key, {})} for key in ("coordinates", "columns")}
    attributes, arrays = {**source.metadata.get("attributes", {})}, _coordinates(source)
    shapes = {joined(name): field.shape for name, field in flatten(source.table.fields).items()}
    of_volumes = {**cast(Section, said["coordinates"].get(ROOT, {}))}
    for name, axes in cut.placings.items():
        attributes[name] = {**cast(Section, attributes.get(name, {})), "tile_axes": [*axes]}
        if len(shapes[name]) - 1 in axes:
            said["columns"].pop(name, None)
        whole = {n for axis, n in enumerate(shapes[name]) if axis not in axes}
        parted = {shapes[name][axis] for axis in axes if axis is not None}
        kept: Section = {}
        for key, summary in cast(Section, said["coordinates"].pop(name, {})).items():
            dims, size = (arrays[key].dims, arrays[key].size) if key in arrays else ((), 0)
            is_clear = any(dims) and all(cut.names)
            if not set(dims) & set(cut.names) if is_clear else size in whole - parted:
                kept[key] = summary
            elif not any(f"/{key}".endswith(f"/{feature}") for feature in cut.placings):
                of_volumes[key] = summary
        said["coordinates"].update({name: kept} if kept else {})
    said["coordinates"].update({ROOT: of_volumes} if of_volumes else {})
    said["columns"].update({joined(corner): [*cut.names]} if all(cut.names) else {})
    every = {**source.metadata, **said, "attributes": attributes}
    return {key: some for key, some in every.items() if some}


def _notices(sources: Sequence[SourceTable], cut: Cut, corner: KeyPath) -> Iterator[str]:
    lead, axes = next(iter(cut.placings.items()))
    along = names.listed(cut.names) if all(cut.names) else f"the axes {axes} of '{lead}'"
    yield f"Tiles are cut from {names.listed(cut.placings)}, along {along}."
    if np.any((cut.lengths - cut.shape) % cut.stride):
        yield "The last tile along an axis ends at the edge, so it overlaps the one before."
    arrays = sources[0].metadata.get("arrays", {}).items()
    if whole := [k for k, some in arrays if isinstance(some, list) and k not in cut.placings]:
        yield (
            f"Arrays in the metadata are not cut: {names.listed(whole)}. Where one lies along the "
            f"tiles' axes, a tile's part of it starts at its '{joined(corner)}'."
        )
    reads = max(grid.most_reads for grid in grids_of(sources))
    if reads >= _MANY_READS:
        yield (
            f"The source's chunks cross many tiles, so each is read about {reads:.0f} times. "
            "Tiles that are shaped more like the chunks convert sooner."
        )
