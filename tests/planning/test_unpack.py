"""Physical values and class names across files, against xarray, anndata and pandas."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr

from scitfds.errors import SourceError
from tests.planning.helpers import column, numbers, planned, write

PACKINGS = {
    "double": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 250.0, "_FillValue": -32767},
    "single": {"dtype": "i2", "scale_factor": np.float32(0.5), "missing_value": 9},
    "offset": {"dtype": "i1", "add_offset": 280.0, "_FillValue": -128},
    "fill": {"dtype": "f4", "_FillValue": 1e20},
}


def weather(path, start, packing, **clock):
    values = 250 + numbers(4, 3, 2, dtype="f8", seed=len(start)) / 3
    values[1, 2, 0] = np.nan
    times = pd.date_range(start, periods=4, freq="90min")
    field = xr.DataArray(values, {"time": times}, ("time", "lat", "lon"), attrs={"units": "K"})
    path.parent.mkdir(exist_ok=True)
    field.to_dataset(name="t2m").to_netcdf(path, encoding={"t2m": packing, "time": clock})
    return xr.load_dataset(path)


def as_dates(counts, units):
    unit = {"seconds": "s", "milliseconds": "ms"}[units.removesuffix(" since 1970-01-01")]
    return np.array(counts).astype(f"M8[{unit}]")


@pytest.mark.parametrize("kind", PACKINGS)
def test_values_are_those_of_xarray(kind, tmp_path):
    truth = weather(tmp_path / "a.nc", "2020", PACKINGS[kind]).t2m.values
    values = np.array(column(planned(tmp_path / "a.nc", unpack=True), "t2m"))
    assert values.dtype == truth.dtype and np.isnan(truth).sum() == 1
    np.testing.assert_array_equal(values, truth)


def test_each_file_has_its_own_packing_and_origin(tmp_path, offers):
    hours = {"units": "hours since 1900-01-01", "dtype": "f8"}
    minutes = {"units": "minutes since 2021-06-30 18:00:00", "dtype": "i4"}
    first = weather(tmp_path / "in" / "1.nc", "2020", PACKINGS["double"], **hours)
    second = weather(tmp_path / "in" / "2.nc", "2021-07", PACKINGS["single"], **minutes)
    truth, stored = xr.concat([first, second], "time"), offers(tmp_path / "in", "--unpack")
    np.testing.assert_array_equal(stored["t2m"], truth.t2m.values)
    assert (as_dates(stored["time"], stored.metadata["units"]["time"]) == truth.time.values).all()
    assert stored.metadata["units"]["t2m"] == "K"
    assert not {"scale_factor", "_FillValue"} & stored.metadata["attributes"]["t2m"].keys()


def test_unsigned_bytes_zones_and_fractions_of_a_second(tmp_path):
    arrays = {"x": np.array([-1, -2, 3], "i1"), "t": [0, 0.5, 1.25]}
    said = {
        "x": {"_Unsigned": "true", "_FillValue": np.int8(-1), "scale_factor": 2.0},
        "t": {"units": "seconds since 2000-01-01 00:00:00 -6:00"},
    }
    found = planned(write(tmp_path / "a.h5", arrays, said), unpack=True)
    np.testing.assert_array_equal(column(found, "x"), [np.nan, 508, 6])
    dates = as_dates(column(found, "t"), found.metadata["units"]["t"])
    assert [*map(str, dates)] == [f"2000-01-01T06:00:0{s}" for s in ("0.000", "0.500", "1.250")]


def test_what_cannot_be_unpacked_exactly_is_refused(tmp_path, convert):
    path = write(tmp_path / "a.h5", {"x": [2**53 + 1, -1]}, {"x": {"_FillValue": -1}})
    with pytest.raises(SourceError, match="without loss"):
        convert(path, unpack=True)
    path = write(tmp_path / "b.h5", {"x": [1, 2]}, {"x": {"scale_factor": "half"}})
    with pytest.raises(SourceError, match="scale_factor is no number"):
        planned(path, unpack=True)


def cells(anndata, path, types, matrix=np.asarray):
    obs = pd.DataFrame({"kind": pd.Categorical(np.resize(np.array(types, object), 20))})
    obs.index = obs.index.astype(str)
    counts = matrix(numbers(20, 33) * (numbers(20, 33, seed=1) > 70))
    path.parent.mkdir(exist_ok=True)
    anndata.AnnData(counts, obs).write_h5ad(path)
    return list(obs.kind)


def test_anndata_classes_are_numbered_by_name(anndata, tmp_path, convert):
    truth = cells(anndata, tmp_path / "in" / "1.h5ad", ["B", "NK", "T"])
    truth += cells(anndata, tmp_path / "in" / "2.h5ad", ["T", "Mono", np.nan])
    stored = convert(tmp_path / "in", label="kind")
    classes = [*stored.metadata["class_names"]["obs/kind/codes"], np.nan]
    assert [classes[code] for code in stored["obs/kind/codes"]] == truth


def test_a_matrix_by_columns_says_that_it_gives_genes(anndata, tmp_path, cli):
    cells(anndata, tmp_path / "a.h5ad", ["B"], scipy.sparse.csc_matrix)
    assert "33 examples: the columns of 'X' (in AnnData: genes" in cli("inspect", tmp_path).out
    assert "a gene, not a cell" in " ".join(planned(tmp_path, ragged=[["X", "indptr"]]).notices)


def test_enums_are_numbered_by_name(tmp_path):
    for n, members in enumerate([{"OFF": 0, "ON": 1}, {"ON": 0, "FAULT": 1}]):
        write(tmp_path / f"{n}.h5", {"state": np.array([0, 1, 1], h5py.enum_dtype(members, "i1"))})
    found = planned(tmp_path)
    named = [found.fields["state",].class_names[code] for code in column(found, "state")]
    assert named == ["OFF", "ON", "ON", "ON", "FAULT", "FAULT"]


def test_pandas_classes_are_numbered_by_name_and_keep_their_rank(tmp_path):
    def store(name, values):
        grades = pd.Categorical(values, values, ordered=True)
        pd.DataFrame({"grade": grades}).to_hdf(tmp_path / name, key="rows", format="table")

    store("1.h5", ["mid", "high"])
    store("2.h5", ["low", "mid"])
    found = planned(tmp_path)
    assert found.fields["grade",].class_names == ("low", "mid", "high")
    assert column(found, "grade") == [1, 2, 0, 1]
    store("3.h5", ["high", "low"])
    with pytest.raises(SourceError, match="no one ranking"):
        planned(tmp_path)
