"""xbatcher on uncompressed Zarr, without Dask.

It has no random patches, and lists those on a grid. So they are drawn from a fine one.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xarray as xr
import xbatcher

from . import patches
from .forms import Batch
from .workloads import WORKLOADS

_NAME = "field.zarr"
_AXES = ("row", "z", "y", "x")
_CHUNKS = {"volumes": (1, 64, 64, 64), "grids": (4, 4, 128, 128)}
_STRIDE = 16


def build(source: Path, out: Path, workload: str) -> int:
    field = xr.DataArray(patches.source(source), dims=_AXES, name="field")
    encoding = {"chunks": _CHUNKS[workload], "compressors": None}
    field.to_zarr(out / _NAME, encoding={"field": encoding}, consolidated=False)
    return len(field)


def _open(built: Path, workload: str) -> patches.Copy:
    job = WORKLOADS[workload]
    field = xr.open_zarr(built / _NAME, chunks=None, consolidated=False, decode_cf=False)["field"]
    strides = tuple(_STRIDE if axis in job.cut_axes else 1 for axis in range(field.ndim))
    overlaps = np.subtract(job.box, strides).tolist()
    generator = xbatcher.BatchGenerator(
        field, dict(zip(_AXES, job.box, strict=True)), dict(zip(_AXES, overlaps, strict=True))
    )
    places = np.subtract(field.shape, job.box) // strides + 1

    def cut(box: patches.Box, out: np.ndarray) -> None:
        place = [at.start // stride for at, stride in zip(box, strides, strict=True)]
        out[...] = generator[int(np.ravel_multi_index(place, places))].values

    return patches.Copy(field.shape, cut, strides)


def read(built: Path, workload: str, processes: bool) -> Iterable[Batch]:
    return patches.read(lambda: _open(built, workload), workload, processes)
