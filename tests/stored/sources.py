"""The synthetic values behind the datasets in `1_kinds`, which format version 1 stored."""

import netCDF4
import numpy as np

ROWS = 12
_numbers = np.arange(ROWS)

# Converted with --keep_order from two files of six rows each.
SERIES = {
    "count": (_numbers[:, None] * 1000 - np.arange(5)).astype("i2"),
    "flag": _numbers % 3 == 0,
    "big": _numbers.astype("u8") + np.uint64(2**63),
    "wide": _numbers.astype("u4")[:, None] * np.uint32(2**28) + np.arange(2, dtype="u4"),
    "time": 1.6e9 + _numbers / 100,
    "name": np.array([f"évent {n}".encode() for n in _numbers], object),
    "kind": (_numbers % 3).astype("i1"),
}
KINDS = ["proton", "pion", "muon"]

# Converted with --zlib from one group each.
EVENTS = [
    {"hits": np.arange(3 * n, dtype="f4").reshape(n, 3) / 8, "grid": np.eye(n, n + 1, dtype="u2")}
    for n in (2, 1, 4, 3)
]

# PNG files in two class folders.
PICTURES = {
    f"{label}/{n}.png": (np.arange(3 * 4 * (n + 2)) * (n + 1)).astype("u1").reshape(4, n + 2, 3)
    for n, label in enumerate(["disc", "disc", "ring", "ring"])
}


# `1_appended` is from the release that added appends, origins and statistics. It stored packed
# numbers as they were, and no names of axes. Each file has four days of a grid of 3 x 3.
LATITUDES = np.array([10.0, 20.0, 30.0])
PACKING = {"scale_factor": 0.5, "add_offset": 250.0}


def weather(first_day):
    days = np.arange(first_day, first_day + 4, dtype="i4")
    ramp = days[:, None, None] * 9 + np.arange(9).reshape(3, 3)
    is_missing = ramp % 9 == 4
    return {
        "time": days,
        "t2m": np.where(is_missing, -999, ramp).astype("i2"),
        "rain": np.where(is_missing, 1e20, ramp / 4).astype("f4"),
        "wind": np.where(is_missing, netCDF4.default_fillvals["f4"], ramp / 2).astype("f4"),
    }


def write_weather(path, first_day, axes=("lat", "lon"), latitudes=LATITUDES):
    values = weather(first_day)
    path.parent.mkdir(parents=True, exist_ok=True)
    (path.parent / "SYNTHETIC.txt").write_text("Made up for tests.")
    with netCDF4.Dataset(path, "w") as file:
        for name, size in {"time": None, "lat": 3, "lon": 3}.items():
            file.createDimension(name, size)
        file.createVariable("lat", "f8", ("lat",))[:] = latitudes
        file.createVariable("time", "i4", ("time",)).units = "days since 2020-01-01"
        for name, fill in (("t2m", -999), ("rain", 1e20), ("wind", None)):
            file.createVariable(name, values[name].dtype, ("time", *axes), fill_value=fill)
        file["t2m"].setncatts({"units": "K", **PACKING})
        file.set_auto_maskandscale(False)
        for name, some in values.items():
            file[name][:] = some
    return path
