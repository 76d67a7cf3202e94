"""Small synthetic weather files, written by xarray."""

import numpy as np
import xarray as xr
import zarr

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


def write_anemoi(path, start="2020-01-01", variables=("2t", "10u", "msl"), cells=16):
    """40 dates, of which 10 and 11 are missing."""
    root = zarr.open_group(path, mode="w", zarr_format=2)
    data = np.random.default_rng(0).random((40, len(variables), 1, cells), "f4")
    data[10:12] = np.nan
    dates = np.datetime64(start, "s") + np.arange(40) * np.timedelta64(6, "h")
    root.create_array("data", data=data, chunks=(1, *data.shape[1:]), fill_value=np.nan)
    root["dates"], root["mean"] = dates, np.nanmean(data, (0, 2, 3))
    root["latitudes"] = np.linspace(80, -80, 4).repeat(cells // 4)
    root["longitudes"] = np.tile(np.linspace(0, 350, cells // 4), 4)
    root.attrs.update(variables=[*variables], missing_dates=[*map(str, dates[10:12])])
    return root
