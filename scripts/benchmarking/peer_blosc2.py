"""Blosc2 as nnU-Net v2 uses it: Zstandard at level 8, a memory map, and one thread a process.

nnU-Net opens a case again for each patch. Here the file stays open.
"""

from collections.abc import Iterable
from pathlib import Path

import blosc2
import numpy as np

from . import patches
from .forms import Batch

_NAME = "field.b2nd"
# What nnU-Net's `comp_blosc2_params` gives for these patches, with time as an axis of space.
_BLOCKS = {"volumes": (1, 16, 16, 16), "grids": (1, 4, 32, 32)}
_CHUNKS = {"volumes": (1, 80, 64, 64), "grids": (4, 4, 96, 96)}


def build(source: Path, out: Path, workload: str) -> int:
    field = patches.source(source)
    blosc2.asarray(
        field,
        urlpath=str(out / _NAME),
        chunks=_CHUNKS[workload],
        blocks=_BLOCKS[workload],
        cparams={"codec": blosc2.Codec.ZSTD, "clevel": 8},
    )
    return len(field)


def _open(built: Path) -> patches.Copy:
    blosc2.set_nthreads(1)
    field = blosc2.open(str(built / _NAME), "r", mmap_mode="r", dparams={"nthreads": 1})

    def cut(box: patches.Box, out: np.ndarray) -> None:
        field.get_slice_numpy(out, ([at.start for at in box], [at.stop for at in box]))

    return patches.Copy(field.shape, cut)


def read(built: Path, workload: str, processes: bool) -> Iterable[Batch]:
    return patches.read(lambda: _open(built), workload, processes)
