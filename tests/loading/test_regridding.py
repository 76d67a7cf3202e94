"""`Info.to_xarray`, and what else `scitfds.info` tells of forecasts' data."""

import dataclasses
import itertools

import numpy as np
import pytest
import xarray as xr

import scitfds
from scitfds import ScitfdsError
from tests.planning.helpers import numbers, write
from tests.planning.weather import GRID, write_anemoi, write_constants

ON_GRID = ("time", "lat", "lon")


def converted(source, **options):
    built = scitfds.convert(
        source, name="w", data_dir=source.parent / "data", keep_order=True, **options
    )
    (batch,) = scitfds.batches(built, split="train", batch_size=99, shuffle=False)
    return scitfds.info(built), batch


@pytest.fixture(scope="module", params=["standard", "360_day"])
def weather(request, tmp_path_factory):
    folder, calendar = tmp_path_factory.mktemp("weather"), request.param
    times = xr.date_range("2020-02-27", periods=6, freq="36h", calendar=calendar)
    t2m = np.random.default_rng(0).random((6, 8, 12))
    grid = {
        "lat": ("lat", GRID["lat"].astype("f4"), {"units": "degrees_north"}),
        "lon": GRID["lon"],
    }
    fields = {"t2m": (ON_GRID, t2m, {"units": "K"}), "wet": (ON_GRID, (t2m * 3).astype("u1"))}
    source = xr.Dataset(fields, {"time": times, **grid})
    source.to_netcdf(folder / "a.nc")
    write_constants(folder / "c.nc", grid, z=(ON_GRID[1:], t2m[0], {"units": "m"}))
    return source, *converted(folder / "a.nc", static=[folder / "c.nc"])


def test_overlapping_patches_give_the_source_back(weather, tmp_path):
    source, info, batch = weather
    places = np.random.default_rng(0).permutation(
        [*itertools.product(range(6), (0, 2, 3), (0, 4, 6, 7))]
    )
    patches = {
        name: np.stack([batch[name][t, y : y + 5, x : x + 5] for t, y, x in places])
        for name in source.data_vars
    }
    times = batch["time"][places[:, 0]]
    found = info.to_xarray(patches, places[:, 1:], time=times)
    xr.testing.assert_identical(found, source)
    assert found.wet.dtype == np.uint8
    found.to_netcdf(tmp_path / "out.nc")
    turned = info.to_xarray(patches, places[:, :0:-1], ("lon", -2), time=times)
    xr.testing.assert_identical(turned, source)
    xr.testing.assert_equal(
        info.to_xarray({"t2m": batch["t2m"]}, time=batch["time"]).t2m, source.t2m
    )


def test_overlaps_are_averaged_and_the_rest_is_missing(weather):
    _, info, _ = weather
    patches, corners = (
        {"t2m": np.array([1, 3], "f4")[:, None, None] * np.ones((8, 2), "f4")},
        [[0, 1], [0, 2]],
    )
    one = info.to_xarray(patches, corners, run=["a", "a"]).t2m.sel(run="a")
    np.testing.assert_array_equal(
        one[3, :5], np.array([np.nan, 1, 2, 3, np.nan], "f4"), strict=True
    )
    assert info.to_xarray(patches, corners).t2m.count(["lat", "lon"]).values.tolist() == [16, 16]


@pytest.mark.parametrize(
    ("patches", "options", "cause"),
    [
        ({"t3m": np.ones((1, 4, 4))}, {}, "no feature 't3m'"),
        ({"t2m": np.ones((1, 2, 4, 4))}, {}, "Pick one step"),
        ({"t2m": np.ones((2, 4, 4))}, {}, "a corner each"),
        ({"t2m": np.ones((1, 4, 4))}, {"corners": [[5, 0]]}, "do not fit"),
        ({"t2m": np.ones((1, 4, 4))}, {"corners": [[-1, 0]]}, "do not fit"),
        ({"t2m": np.ones((1, 4, 4))}, {"corners": None}, "do not fit"),
        ({"t2m": np.ones((1, 4, 4))}, {"axes": ("lat", "x")}, "must be 2 axes"),
        ({"t2m": np.ones((1, 4, 4))}, {"time": [1, 2]}, "one value for each"),
    ],
)
def test_refusals(weather, patches, options, cause):
    with pytest.raises(ScitfdsError, match=cause):
        weather[1].to_xarray(patches, **{"corners": [[0, 0]], **options})


def test_static_fields_are_among_the_features(weather):
    source, info, _ = weather
    z = info.features["z"]
    assert (z.static, z.shape, z.axes, z.units) == (True, (8, 12), ("lat", "lon"), "m")
    np.testing.assert_array_equal(z.coordinates["lat"].values, source.lat)
    assert not info.features["t2m"].static and "static" in str(info)
    with pytest.raises(ScitfdsError, match="'m' are no dates"):
        z.dates([1])


def test_a_curved_grid_keeps_its_coordinates(tmp_path):
    grid = {name: (("y", "x"), numbers(6, 6, seed=len(name))) for name in ("lat", "long")}
    source = xr.Dataset({"u": (("time", "y", "x"), numbers(30, 6, 6))}, {**grid, "time": range(30)})
    source.to_netcdf(tmp_path / "a.nc")
    info, batch = converted(tmp_path / "a.nc")
    xr.testing.assert_equal(info.to_xarray({"u": batch["u"]}, time=batch["time"]), source)


def test_no_axis_is_guessed_for_a_coordinate(tmp_path):
    arrays = {"u": numbers(40, 9, 9, 10), "x": np.arange(9), "z": np.arange(10), "y": numbers(40)}
    info, batch = converted(write(tmp_path / "a.h5", arrays))
    assert [*info.to_xarray({"u": batch["u"]}).u.coords] == ["example", "z"]


def test_coordinates_outlast_the_room_for_metadata(tmp_path, monkeypatch):
    monkeypatch.setattr("scitfds.planning.propose.metadata._MAX_VALUES_IN_ALL", 30)
    for n in range(3):
        write_constants(tmp_path / f"in/{n}.nc", u=(ON_GRID, numbers(5, 8, 12)))
    info, _ = converted(tmp_path / "in")
    np.testing.assert_array_equal(info.features["u"].coordinates["lon"].values, GRID["lon"])


def test_missing_times_are_not_dates(tmp_path):
    said = {"time": {"units": "hours since 2020-01-01", "_FillValue": -1}}
    info, batch = converted(
        write(tmp_path / "a.h5", {"time": np.array([36, -1], "i2"), "y": [1, 2]}, said)
    )
    assert [*map(str, info.features["time"].dates(batch["time"]))] == ["2020-01-02T12:00:00", "NaT"]


def test_anemoi(tmp_path):
    stores = [write_anemoi(tmp_path / f"in/{y}.zarr", f"{y}-01-01") for y in (2020, 2021)]
    info, batch = converted(tmp_path / "in")
    dates = info.features["dates"].dates(batch["dates"])
    np.testing.assert_array_equal(dates, np.concatenate([one["dates"][:] for one in stores]))
    assert [*np.flatnonzero(np.isin(dates, info.missing_dates))] == [10, 11, 50, 51]
    data = info.to_xarray({"data": batch["data"]}, dates=batch["dates"]).data
    np.testing.assert_array_equal(data.sel(variables="10u")[:40], stores[0]["data"][:, 1])
    for name in ("latitudes", "longitudes"):
        np.testing.assert_array_equal(data[name], stores[0][name][:])
    assert info.metadata["arrays"]["mean"] == stores[0]["mean"][:].tolist()

    write_anemoi(tmp_path / "in/2022.zarr", "2022-01-01", ("10u", "2t", "msl"))
    with pytest.raises(ScitfdsError, match="attribute variables"):
        converted(tmp_path / "in", overwrite=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_models_output_is_taken_as_it_is(weather, dtype):
    import torch

    output = torch.full((1, 8, 12), 1.5, requires_grad=True).to(getattr(torch, dtype))
    found = weather[1].to_xarray({"t2m": output}, torch.zeros(1, 1, dtype=int), "lat").t2m
    np.testing.assert_array_equal(found, np.full((1, 8, 12), 1.5, "f4"), strict=True)
    with pytest.raises(ScitfdsError, match="a dict"):
        weather[1].to_xarray(output)


@pytest.mark.parametrize("is_tiled", [False, True])
def test_a_scene_comes_back_with_its_coordinates(tmp_path, is_tiled):
    fields = {"image": (("band", "y", "x"), numbers(3, 20, 30)), "m": (("y", "x"), numbers(20, 30))}
    source = xr.Dataset(fields, {"y": np.arange(20.0) * 2, "x": np.arange(30.0) - 7})
    source.to_netcdf(tmp_path / "a.nc")
    how = {"tile": [8, 8]} if is_tiled else {"per": "file"}
    built = scitfds.convert(tmp_path / "a.nc", name="s", data_dir=tmp_path / "data", **how)
    patches = None if is_tiled else scitfds.Patches((8, 8), stride=8)
    (batch,) = scitfds.batches(built, batch_size=99, patches=patches, origin=True)
    corners, axes = (batch["tile_corner"], (1, 2)) if is_tiled else (batch["patch_corner"], None)
    pieces = {name: batch[name] for name in ("x", "y", "m", "image")}
    found = scitfds.info(built).to_xarray(pieces, corners, axes, file=batch["origin_file"])
    xr.testing.assert_equal(found.sel(file="a.nc", drop=True), source)


def test_one_name_may_have_two_lengths(weather):
    _, info, _ = weather
    image = dataclasses.replace(info.features["t2m"], axes=("c", "lon"))
    features = {"image": image, "mask": dataclasses.replace(image, shape=(1, 12), coordinates={})}
    pieces = {"image": np.ones((1, 8, 12)), "mask": np.ones((1, 1, 12))}
    found = dataclasses.replace(info, features=features).to_xarray(pieces)
    assert found["mask"].dims == ("example", "c_1", "lon")
