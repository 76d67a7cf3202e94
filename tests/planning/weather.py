"""Small synthetic weather files, written by xarray."""

import numpy as np
import xarray as xr

GRID = {"lat": np.linspace(60, 29, 8), "lon": np.linspace(0, 47, 12)}
HEIGHT = np.random.default_rng(0).random((8, 12), "f4") * 3000


def write_month(folder, month, encoding=None, **more):
    days = np.arange(month, np.datetime64(month) + 1, dtype="M8[D]")
    t2m = np.broadcast_to(days.astype("f4")[:, None, None], (len(days), 8, 12))
    fields = {"t2m": (("time", "lat", "lon"), t2m, {"units": "K"}), **more}
    folder.mkdir(parents=True, exist_ok=True)
    dataset = xr.Dataset(fields, {"time": days.astype("M8[ns]"), **GRID})
    dataset.to_netcdf(path := folder / f"{month}.nc", encoding=encoding)
    return path


def write_constants(path, grid=GRID, encoding=None, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    fields = fields or {"orography": (tuple(grid), HEIGHT, {"units": "m"})}
    xr.Dataset(fields, grid).to_netcdf(path, encoding=encoding)
    return path
