"""By default, a conversion stores what xarray and netCDF4 show."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

from scitfds.errors import SourceError, UsageError
from tests.planning.helpers import column, commands_in, numbers, planned, write
from tests.planning.test_unpack import PACKINGS, as_dates, weather

CODES = numbers(40, 3, dtype="i2")


@pytest.mark.parametrize("kind", PACKINGS)
@pytest.mark.parametrize("store", ["netCDF", "Zarr"])
def test_values_are_those_of_xarray_and_times_stay(kind, store, tmp_path):
    path, clock = tmp_path / "a.nc", {"units": "minutes since 2020-01-01", "dtype": "i4"}
    truth = weather(path, "2020", PACKINGS[kind], **clock)
    if store == "Zarr":
        truth.to_zarr(path := tmp_path / "a.zarr", consolidated=False)
        truth = xr.open_zarr(path, consolidated=False)
    found = planned(path)
    values = np.array(column(found, "t2m"))
    assert values.dtype == truth.t2m.dtype and np.isnan(values).sum() == 1
    np.testing.assert_array_equal(values, truth.t2m.values)
    assert column(found, "time") == [0, 90, 180, 270]
    assert found.metadata["attributes"]["t2m"] == {"units": "K"}
    stored = xr.open_dataset(
        path, decode_cf=False, **{"consolidated": False} if store == "Zarr" else {}
    )
    np.testing.assert_array_equal(column(planned(path, raw=True), "t2m"), stored.t2m.values)


def test_stock_tfds_reads_physical_values(tmp_path, convert, cli):
    said = {"x": {"scale_factor": 0.25, "add_offset": 7.0, "missing_value": [3, 5]}}
    path = write(tmp_path / "a.h5", {"x": CODES, "y": np.arange(40)}, said)
    stored = convert(path)
    truth = np.where(np.isin(CODES, [3, 5]), np.nan, CODES * 0.25 + 7)
    np.testing.assert_array_equal(stored["x"], truth)
    assert "every value" in cli("verify", stored.builder.data_dir, "--manual_dir", path).out
    assert (
        "option raw"
        in cli(
            "convert",
            path,
            "--name",
            "made_0",
            "--keep_order",
            "--raw",
            "--data_dir",
            tmp_path / "data",
        ).err
    )
    with pytest.raises(UsageError, match="exclude each other"):
        planned(path, raw=True, unpack=True)


@pytest.mark.parametrize(
    ("dtype", "said"),
    [
        ("f4", {}),
        ("f8", {"missing_value": 2.0}),
        ("i2", {"scale_factor": 0.5}),
        ("u2", {"add_offset": 3.0}),
        ("i4", {"scale_factor": 0.5}),
        ("i1", {"scale_factor": 0.5}),
        ("i2", {"scale_factor": 0.5, "_Unsigned": "true"}),
    ],
)
def test_values_that_netcdf_filled_in_are_missing_as_in_netcdf4(dtype, said, tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 4)
        file.createVariable("x", dtype, ("time",))[:3] = [1, 2, 3]
        file["x"].setncatts(said)
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        truth = file["x"][:].astype("f8").filled(np.nan)
    if dtype == "i1":  # netCDF's guide says that bytes have no default, and xarray agrees
        truth = xr.load_dataset(tmp_path / "a.nc").x.values
    np.testing.assert_array_equal(column(planned(tmp_path / "a.nc"), "x"), truth)


def test_integers_with_only_a_fill_value_keep_their_type(tmp_path):
    arrays = {"mask": np.array([1, -1, 0], "i2"), "band": np.array([-1, -2, 3], "i1")}
    said = {"mask": {"_FillValue": -1}, "band": {"_FillValue": np.int8(-1), "_Unsigned": "true"}}
    found = planned(write(tmp_path / "in" / "a.h5", arrays, said))
    assert [field.dtype.name for field in found.fields.values()] == ["uint8", "int16"]
    assert (column(found, "mask"), column(found, "band")) == ([1, -1, 0], [255, 254, 3])
    assert found.metadata["attributes"] == {"mask": {"_FillValue": -1}, "band": {"_FillValue": 255}}
    write(tmp_path / "in" / "b.h5", arrays, said | {"mask": {"_FillValue": 0}})
    with pytest.raises(SourceError, match="_FillValue") as refusal:
        planned(tmp_path / "in")
    assert "--unpack" in commands_in(str(refusal.value))[0]
    masks = column(planned(tmp_path / "in", unpack=True), "mask")
    np.testing.assert_array_equal(masks, [1, np.nan, 0, 1, -1, np.nan])


@pytest.mark.parametrize(
    "names", [("run_1/x", "run_2/x"), ("oslo/x", "rome/x"), ("x_train", "x_test")]
)
def test_groups_and_splits_each_have_their_own_packing(names, tmp_path):
    factors = [(np.float32(0.5), np.float32(1)), (np.float32(2**-20), np.float32(1024))]
    said = [{"scale_factor": scale, "add_offset": offset} for scale, offset in factors]
    path = write(
        tmp_path / "a.h5", dict.fromkeys(names, CODES), dict(zip(names, said, strict=True))
    )
    found = planned(path)
    values = [column(found, "x", split) for split in ("train", "test") if split in found.parts]
    truth = [CODES * float(scale) + float(offset) for scale, offset in factors]
    np.testing.assert_array_equal(np.ravel(values), np.ravel(truth))


def test_a_virtual_dataset_has_the_packing_of_its_sources(tmp_path):
    layout = h5py.VirtualLayout((80, 3), CODES.dtype)
    for n, name in enumerate(("a.h5", "b.h5")):
        write(tmp_path / name, {"x": CODES}, {"x": {"scale_factor": 0.5}})
        layout[40 * n : 40 * n + 40] = h5py.VirtualSource(name, "x", CODES.shape)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert np.array_equal(column(planned(tmp_path / "all.h5"), "x"), [*CODES / 2, *CODES / 2])


def test_a_packing_that_is_no_number_is_refused_with_the_way_on(tmp_path):
    said = {"x": {"scale_factor": [1.0, 2.0, 3.0]}, "y": {"missing_value": "n/a"}}
    path = write(tmp_path / "a.h5", {"x": CODES, "y": numbers(40)}, said)
    with pytest.raises(SourceError, match=r"not one finite number.*--raw"):
        planned(path)
    assert np.array_equal(column(planned(path, skip=["x"]), "y"), numbers(40))


def clock(path, units, **more):
    return write(path, {"x": CODES[:2], "t": [0, 1]}, {"t": {"units": units, **more}})


@pytest.mark.parametrize(
    ("origin", "first"),
    [
        ("2000-01-01 0600", "2000-01-01T06:00:00"),
        ("2000-01-01T063015Z", "2000-01-01T06:30:15"),
        ("2000-1-1 6", "2000-01-01T06:00:00"),
        ("2000-01-01 06:00 0130", "2000-01-01T04:30:00"),
        ("2000-01-01 -0600", "2000-01-01T06:00:00"),
    ],
)
def test_times_of_day(origin, first, tmp_path):
    found = planned(clock(tmp_path / "a.h5", f"hours since {origin}"), unpack=True)
    assert str(as_dates(column(found, "t"), found.metadata["units"]["t"])[0]) == first


def test_the_year_0(tmp_path):
    units = "days since 0000-01-01"
    found = planned(clock(tmp_path / "a.h5", units, calendar="proleptic_gregorian"), unpack=True)
    assert column(found, "t")[0] == np.datetime64("0000-01-01", "s").astype(int)
    found = planned(clock(tmp_path / "a.h5", units), unpack=True)
    assert (column(found, "t"), found.metadata["units"]["t"]) == ([0, 1], units)
    assert "no year 0" in " ".join(found.notices)


@pytest.mark.parametrize("unpack", [False, True])
def test_two_spellings_of_one_clock_stay_in_the_metadata(unpack, tmp_path):
    clock(tmp_path / "a.h5", "days since 1970-01-01", calendar="noleap")
    clock(tmp_path / "b.h5", "day since 1970-1-1 00:00:00", calendar="365_day")
    metadata = planned(tmp_path, unpack=unpack).metadata
    assert metadata["attributes"]["t"]["calendar"] == "noleap" and "by_source" not in metadata
    assert metadata["units"]["t"].endswith("since 1970-01-01")


@pytest.mark.parametrize("stored", ["<i2", ">i2"])
def test_rows_of_varying_length_and_array_types_are_unpacked(stored, tmp_path, convert):
    rows = [CODES[n, : n % 4] for n in range(40)]
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("varying", (40,), h5py.vlen_dtype("i2"))[...] = np.array(rows, object)
        file.create_dataset("fixed", (40,), np.dtype((stored, (3,))))[...] = CODES
        for array in file.values():
            array.attrs.update(scale_factor=0.5, add_offset=1.0, _FillValue=CODES[1, 0])
    truth = np.where(CODES[1, 0] == CODES, np.nan, CODES * 0.5 + 1)
    found = convert(path)
    found.assert_holds("fixed", truth)
    found.assert_holds("varying", [truth[n, : n % 4] for n in range(40)])


def test_the_packing_of_a_compound_is_not_passed_over(tmp_path):
    table = np.ones(40, [("id", "i4"), ("level", "i2")])
    path = write(tmp_path / "a.h5", {"t": table}, {"t": {"scale_factor": 0.5}})
    with pytest.raises(SourceError, match=r"'t' cannot be unpacked: it is .* compound .* --raw"):
        planned(path)
    assert column(planned(path, raw=True), "level") == [1] * 40


def test_labels_keep_their_type_beside_a_packed_namesake(tmp_path):
    said, labels = {"scale_factor": 0.5}, np.arange(40) + 2**60
    write(tmp_path / "in" / "x.h5", {"data": CODES[:, 0]}, {"data": said})
    write(tmp_path / "in" / "y.h5", {"data": labels})
    assert column(planned(tmp_path / "in", beside=True), "y") == labels.tolist()
    path = write(tmp_path / "a.h5", {"g1/v": CODES, "g2/v": labels, "x": CODES}, {"g1/v": said})
    assert column(planned(path), "g2/v") == labels.tolist()


def test_a_file_is_appended_whole_in_another_spelling_of_its_calendar(tmp_path, convert, cli):
    def add(name, calendar, units):
        said = {"t": {"calendar": calendar, "units": units}}
        write(tmp_path / "in" / name, {"x": CODES, "t": np.arange(40)}, said)

    add("1.h5", "noleap", "days since 2000-01-01")
    convert(tmp_path / "in", name="days", per="file")
    add("2.h5", "365_day", "days since 2000-1-1 00:00")
    grown = convert(tmp_path / "in", name="days", per="file", append=True)
    assert grown.counts == {"train": 2} and grown.names == {"x", "t", "file"}
    assert (
        "every value" in cli("verify", grown.builder.data_dir, "--manual_dir", tmp_path / "in").out
    )
