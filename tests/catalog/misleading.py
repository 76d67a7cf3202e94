"""Synthetic datasets that are easy to picture wrongly, or to load in a form that does not train."""

import h5py
import numpy as np
import pandas as pd

import scitfds
from tests.planning.helpers import texts, write

LEVELS = {"east": 100, "north": 1000, "west": 3000}
LONG_NAME = "sea_surface_temperature_anomaly_from_climatology"


def meters(folder, rng):
    arrays, units = {}, {}
    for name, level in LEVELS.items():
        arrays |= {f"{name}/time": np.arange(900) * 3600 * 10**9}
        arrays |= {f"{name}/power": np.full(900, level, "f4")}
        units[f"{name}/time"] = {"units": "nanoseconds since 2021-03-01"}
        units[f"{name}/power"] = {"units": "kW"}
    write(folder / "a.h5", arrays, units)
    return {"stack": True, "keep_order": True}


def birds(folder, rng):
    """A text label, a column with holes, and texts of which `train` has only some."""
    rows = np.arange(4000)
    columns = {"species": rng.choice(["Adélie", "Gentoo", "Chinstrap"], 4000)}
    columns["age"] = rows % 40.0
    columns["mass"] = np.where(rows % 9, rng.normal(4000, 500, 4000), np.nan)
    columns |= {f"bill_{n}": rng.normal(size=4000) for n in (1, 2, 64)}
    columns |= {"target_depth": rows % 7, "on_target": rows % 3 * 1.0}
    columns["nest"] = [f"nest {n % 500}" for n in rows]
    columns["island"] = [f"isle {n % (10 if n < 3000 else 12)}" for n in rows]
    columns["day"] = rows
    pd.DataFrame(columns).to_parquet(folder / "a.parquet")
    return {"label": "species", "split_at": {"day": {"test": 3000}}}


def photos(folder, rng):
    with h5py.File(folder / "a.h5", "w") as file:
        for n in range(6):
            file[f"photo_{n}/image"] = rng.integers(0, 255, (20 + n, 40 - n, 3), "u1")
            file[f"photo_{n}/kind"] = texts("cat", "dog")[n % 2]
    return {"label": "kind"}


def jets(folder, rng):
    with h5py.File(folder / "a.h5", "w") as file:
        for n in range(20):
            file[f"jet_{n}/particles"] = rng.random((n % 7 + 1, 4))
            file[f"jet_{n}/pt"], file[f"jet_{n}/y"] = rng.random() * 500, 2 * (n % 2) - 1
    return {}


def fields(folder, rng):
    """No label, long names and units, and maps whose colours could match the page's."""
    ramp = np.add.outer(np.arange(24.0), np.arange(32))
    arrays = {LONG_NAME: ramp + rng.random((2, 24, 32)), "count": np.stack([ramp] * 2).astype("u2")}
    arrays["density"] = rng.random((2, 8, 8, 8)) * 1e-20
    arrays["sound_pressure_level_at_the_hull"] = np.sin(np.arange(128) / 5).reshape(2, 64)
    units = {"units": "kilogram metre-2 second-1 per steradian"}
    write(folder / "a.h5", arrays, dict.fromkeys(arrays, units))
    return {}


def scans(folder, rng):
    points = rng.random((2, 3000, 3)) * [9, 9, 0.3]
    write(folder / "a.h5", {"points": points}, {"points": {"units": "micrometres"}})
    return {}


def weather(folder, rng):
    """Stations take turns, and time is counted in hours of a model's calendar."""
    hours, station = np.arange(200).repeat(2) * 6.0, np.tile([7, 9], 200)
    arrays = {"time": hours, "station": station, "t2m": 270 + 3 * station + np.sin(hours / 30)}
    said = {"time": {"units": "hours since 2001-02-20", "calendar": "360_day"}}
    write(folder / "a.h5", arrays, said)
    return {"keep_order": True}


def ticks(folder, rng):
    frame = pd.DataFrame({"time": pd.date_range("2020-05-01 12:00", periods=45, freq="s")})
    frame.assign(level=np.sin(np.arange(45) / 9)).to_csv(folder / "a.csv", index=False)
    return {"keep_order": True}


def wide_sensors(folder, rng):
    """Times and ids are no inputs, and some rows have no target."""
    columns = {f"sensor_{n}": rng.normal(1e9, 1e7, 40) for n in range(14)}
    columns |= {"run_id": np.arange(40), "when": pd.date_range("2020", periods=40)}
    columns |= {"open": np.arange(40) % 2 == 0, "flow": np.where(np.arange(40) % 4, 2.5, np.nan)}
    columns["flow"][1] = 4
    pd.DataFrame(columns).to_parquet(folder / "a.parquet")
    return {"label": "flow"}


def masks(folder, rng):
    """Classes with a gap between them, and pixels that have none."""
    with h5py.File(folder / "a.h5", "w") as file:
        for n in range(4):
            file[f"tile_{n}/bands/image"] = rng.random((9 + n, 12, 2)) if n else np.ones((9, 9, 2))
            file[f"tile_{n}/mask"] = rng.choice(np.uint8([0, 1, 9, 255]), (9 + n, 12 if n else 9))
            file[f"tile_{n}/mask"].attrs["_FillValue"] = np.uint8(255)
    return {"label": "mask"}


def digits(folder, rng):
    """Classes from 1, in a column with a hole, beside an input that has a fill value."""
    arrays = {"x": rng.integers(-1, 9, (12, 5), "i2"), "y": np.arange(12.0)[:, None] % 3 + 1}
    arrays["y"][0] = np.nan
    write(folder / "a.h5", arrays, {"x": {"_FillValue": np.int16(-1)}})
    return {"label": "y"}


def contest(folder, rng):
    """One input, a label that some rows and the largest split lack, and no `train`."""
    grades = texts("low", "high", "")[np.arange(12) % 3]
    write(folder / "validation.h5", {"x": rng.normal(size=12), "grade": grades})
    write(folder / "test.h5", {"x": rng.normal(size=30)})
    return {"label": "grade"}


def events(folder, rng):
    """Columns of one varying length, and a flag for each class."""
    with h5py.File(folder / "a.h5", "w") as file:
        for n in range(12):
            file[f"event_{n}/eta"], file[f"event_{n}/pt"] = rng.random((2, n % 5 + 1))
            file[f"event_{n}/tags"] = rng.integers(0, 2, 6)
    return {"label": "tags"}


def notes(folder, rng):
    write(folder / "a.h5", {"note": texts(*"abcdefgh")})
    return {"arrays": ["note"]}


PICTURED = meters, birds, fields, scans, weather, ticks, wide_sensors


def convert_all(layouts, work, data_dir):
    for layout in layouts:
        (folder := work / layout.__name__).mkdir()
        options = layout(folder, np.random.default_rng(0))
        scitfds.convert(folder, name=layout.__name__, data_dir=data_dir, **options)
