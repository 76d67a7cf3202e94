"""A CosmoFlow file: checking it, and reading it a few cubes at a time."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from scitfds import Part, hdf5
from scitfds.building import disk
from scitfds.errors import SourceError
from scitfds.formats.blocks import BLOCK_BYTES, MAX_BLOCK_BYTES
from scitfds.formats.hdf5.blocks import read_alike
from scitfds.formats.hdf5.files import is_synthetic
from scitfds.formats.parts import Sources
from scitfds.support.console import progress

NUM_REDSHIFTS = 4
_MANY_FILES = 200


@dataclasses.dataclass(frozen=True)
class Header:
    slabs: list[Part]  # the universe, cut along its first axis
    parameter_names: tuple[str, ...]
    redshifts: tuple[float, ...]
    synthetic: bool


def read_headers(sources: Sources, cube_size: int) -> list[Header]:
    paths, headers = sources.files, list[Header]()
    with progress("Checking", len(paths), "files", shown=len(paths) > _MANY_FILES) as bar:
        for path in paths:
            header = _read_header(path, sources.relative(path), cube_size)
            first = headers[0] if headers else header
            # Files of one release may differ in float width.
            alike = np.allclose(header.redshifts, first.redshifts, rtol=1e-6, atol=0)
            if header.parameter_names != first.parameter_names or not alike:
                raise SourceError(
                    path,
                    f"its parameters {header.parameter_names} and redshifts {header.redshifts} "
                    f"differ from {first.parameter_names} and {first.redshifts} in {paths[0]}",
                    "Build each release on its own.",
                )
            headers.append(header)
            bar.update()
    return headers


def _read_header(path: Path, name: str, cube_size: int) -> Header:
    with hdf5.open_file(path) as file:
        full = hdf5.require(file, "full", (None, None, None, NUM_REDSHIFTS), "iu")
        side = full.shape[0]
        hdf5.require(file, "full", (side, side, side, NUM_REDSHIFTS))
        if side % cube_size or not side:
            shape = full.shape
            cause = f"'full' has shape {shape}, and the cube size {cube_size} does not divide it"
            config = f'{{"name": "small", "cube_size": {math.gcd(side, cube_size)}}}'
            raise SourceError(path, cause, f"Choose one that does: --config '{config}'.")
        for key in ("unitPar", "physPar"):
            hdf5.require(file, key, (4,), "f")
        names = hdf5.read(hdf5.require(file, "namePar", (4,), "SO"))
        redshifts = hdf5.read(hdf5.require(file, "redshifts", (NUM_REDSHIFTS,), "fiu"))
        rows = itertools.pairwise([*range(0, side, _block_shape(full, cube_size)[0]), side])
        return Header(
            slabs=[Part(path, a, b, name, (b - a) * side**2 // cube_size**3) for a, b in rows],
            parameter_names=tuple(bytes(raw).decode(errors="replace") for raw in names),
            redshifts=tuple(map(float, redshifts)),
            synthetic=is_synthetic(file),
        )


def _block_shape(full: h5py.Dataset, cube_size: int) -> list[int]:
    """Whole cubes to read at once: enough to cover a chunk, and long along the fast axes."""
    side, voxel_bytes = full.shape[0], NUM_REDSHIFTS * full.dtype.itemsize
    # A contiguous file is read in full lines, so a block should use all of each.
    wanted = list(full.chunks[:3]) if full.chunks else [1, 1, side]
    shape = [cube_size] * 3
    for budget, lengths in ((MAX_BLOCK_BYTES, wanted), (BLOCK_BYTES, [1, side, side])):
        for axis in (2, 1, 0):
            affordable = budget // (math.prod(shape) // shape[axis] * voxel_bytes) // cube_size
            count = min(math.ceil(min(lengths[axis], side) / cube_size), affordable)
            shape[axis] = max(shape[axis], count * cube_size)
    return shape


def blocks(
    full: h5py.Dataset, slab: Part, cube_size: int
) -> Iterator[tuple[list[slice], np.ndarray]]:
    """What to read at once, and the numbers of its cubes in MLPerf's order."""
    side, per_axis = full.shape[0], full.shape[0] // cube_size
    _, height, width = _block_shape(full, cube_size)
    for y, z in itertools.product(range(0, side, height), range(0, side, width)):
        ranges = [slice(slab.start, slab.stop), slice(y, y + height), slice(z, z + width)]
        i, j, k = np.ix_(*(np.arange(side)[some][::cube_size] // cube_size for some in ranges))
        yield ranges, (i * per_axis + j) * per_axis + k


def _prefetch(full: h5py.Dataset, slab: Part, ranges: list[slice]) -> None:
    """A block is a run of lines from each plane, which the system's read-ahead cannot foresee."""
    if (offset := full.id.get_offset()) is not None:
        side, line = full.shape[0], full.nbytes // full.shape[0] ** 2
        planes, lines = (range(side)[some] for some in ranges[:2])
        runs = ((offset + (x * side + lines[0]) * line, len(lines) * line) for x in planes)
        disk.prefetch(Path(slab.path), runs)


def cubes(full: h5py.Dataset, slab: Part, cube_size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each cube of a slab, with its number."""
    every = [*blocks(full, slab, cube_size)]
    _prefetch(full, slab, every[0][0])
    shape, grid = (*[cube_size] * 3, NUM_REDSHIFTS), (*[len(full) // cube_size] * 3, 1)
    for place, (_, numbers) in enumerate(every, 1):
        if place < len(every):
            _prefetch(full, slab, every[place][0])
        corners = np.stack(np.unravel_index(numbers.ravel(), grid), 1) * cube_size
        yield from zip(numbers.ravel().tolist(), read_alike(full, corners, shape), strict=True)
