"""Features of the same rows from other files, and from a table by key."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from scitfds.errors import DatasetError, SourceError, UsageError
from scitfds.planning.propose.pairing import kinds_of, partners
from tests.planning.helpers import column, numbers, planned, texts, write


def test_files_of_images_and_of_labels_for_each_split(tmp_path, offers):
    for split, rows in (("train", 5), ("val", 2)):
        write(tmp_path / "in" / f"{split}_images.h5", {"images": numbers(rows, 4, 4, seed=rows)})
        write(tmp_path / "in" / f"{split}_mass.h5", {"mass": np.arange(rows) + rows})
    stored = offers(tmp_path / "in", "--beside")
    assert stored.counts == {"train": 5, "validation": 2}
    stored.assert_holds(("images", "validation"), numbers(2, 4, 4, seed=2))
    assert stored["mass", "train"] == [5, 6, 7, 8, 9] and stored["mass", "validation"] == [2, 3]


@pytest.mark.parametrize(
    "sets",
    [
        [{"x": "x_2.h5", "y": "y_02.h5"}, {"x": "x_10.h5", "y": "y_10.h5"}],
        [{"u10": "u10_2010.nc", "v10": "v10_2010.nc"}, {"u10": "u10_10.nc", "v10": "v10_10.nc"}],
        [{"in": "in/0.h5", "out": "out/0.h5"}, {"in": "in/1.h5", "out": "out/1.h5"}],
        [{"X": "Xtrain.h5", "y": "ytrain.h5"}, {"X": "Xval.h5", "y": "y_valid.h5"}],
        [{"a": "run1/a.h5", "b": "run1/b.h5"}, {"a": "run2/a.h5", "b": "run2/b.h5"}],
        [{"band1": "band1.h5", "band2": "band2.h5"}],
    ],
)
def test_files_are_paired_by_their_paths(sets, tmp_path):
    kinds = kinds_of({file: "alike" for files in sets for file in files.values()})
    assert partners(kinds, tmp_path) == sets


def variable(path, name, start="2020", lat=(0, 1, 2), **encoding):
    coordinates = {"time": pd.date_range(start, periods=4), "lat": list(lat)}
    values = xr.DataArray(numbers(4, len(lat), seed=len(name)), coordinates, ("time", "lat"))
    values.to_dataset(name=name).assign_attrs(title=name).to_netcdf(path, encoding={name: encoding})


def test_one_variable_a_file(tmp_path):
    for year in ("2020", "2021"):
        variable(
            tmp_path / f"t2m_{year}.nc", "t2m", year, dtype="i2", scale_factor=0.5, _FillValue=-1
        )
        variable(tmp_path / f"sp_{year}.nc", "sp", year)
    truth = xr.combine_by_coords(map(xr.load_dataset, tmp_path.glob("*.nc")), combine_attrs="drop")
    found = planned(tmp_path, beside=True, unpack=True)
    for name in ("t2m", "sp"):
        np.testing.assert_array_equal(column(found, name), truth[name].values)
    assert (np.array(column(found, "time")).astype("M8[s]") == truth.time.values).all()
    assert '"t2m"' in json.dumps([a.get("title") for a in found.metadata["attributes"].values()])


@pytest.mark.parametrize(
    "change, cause",
    [({"lat": (0, 1, 3)}, "'lat' differs in values"), ({"start": "1999"}, "'time'")],
)
def test_shared_coordinates_must_agree(change, cause, tmp_path):
    variable(tmp_path / "u.nc", "u")
    variable(tmp_path / "v.nc", "v", **change)
    with pytest.raises(SourceError, match=cause):
        planned(tmp_path, beside=True)


def test_lengths_and_partners_are_checked(tmp_path):
    write(tmp_path / "x_1.h5", {"x": numbers(12, 6)})
    write(tmp_path / "y_1.h5", {"y": numbers(6)})
    with pytest.raises(SourceError, match=r"'x' has 12 rows, but 'y' beside it .*\(6,\)"):
        planned(tmp_path, beside=True)
    write(tmp_path / "x_2.h5", {"x": numbers(6, 6)})
    with pytest.raises(SourceError, match=r"no file like .* goes with it"):
        planned(tmp_path, beside=True)


def test_arrays_of_one_name_are_called_after_their_files(tmp_path):
    for n, name in enumerate(["noisy", "clean"]):
        write(tmp_path / f"{name}.h5", {"frames": numbers(4, 3, seed=n), "event_id": [4, 5, 6, 7]})
    found = planned(tmp_path, beside=True)
    assert set(found.inferred) == {"noisy", "clean", "event_id"}
    np.testing.assert_array_equal(column(found, "clean"), numbers(4, 3, seed=1))
    write(tmp_path / "clean.h5", {"frames": numbers(4, 3), "event_id": [4, 5, 8, 6]})
    with pytest.raises(SourceError, match="3 of the 4 ids in its 'event_id'"):
        planned(tmp_path, beside=True)


@pytest.mark.parametrize("array", ["data", "values"])
def test_a_file_of_targets_is_not_more_rows_though_its_array_has_the_same_name(array, tmp_path):
    for name in ("source", "target"):
        write(tmp_path / f"{name}.h5", {array: numbers(4, 3)})
    with pytest.raises(SourceError, match=r"(?s)may belong to the same example.*--beside"):
        planned(tmp_path)
    assert planned(tmp_path, per="row").counts == {"train": 8}


def test_groups_are_put_side_by_side(tmp_path):
    for name in ("image", "mask"):
        arrays = {f"case_{n}/{name}": numbers(n + 2, 3, seed=len(name)) for n in range(3)}
        write(tmp_path / f"{name}s.h5", arrays)
    found = planned(tmp_path, beside=True)
    assert column(found, "group") == ["case_0", "case_1", "case_2"]
    np.testing.assert_array_equal(column(found, "mask")[2], numbers(4, 3, seed=4))


@pytest.mark.parametrize("suffix", ["csv", "h5"])
def test_tables_are_put_side_by_side(suffix, tmp_path):
    def save(name, **columns):
        frame, path = pd.DataFrame(columns), tmp_path / f"{name}.{suffix}"
        frame.to_csv(path, index=False) if suffix == "csv" else frame.to_hdf(path, key="df")

    save("inputs", id=[1, 2], a=[0.5, 1.5])
    save("truth", id=[1, 2], b=[7, 8])
    found = planned(tmp_path, beside=True)
    assert column(found, "b" if suffix == "csv" else "truth/b") == [7, 8]
    save("truth", id=[1, 2, 3], b=[7, 8, 9])
    with pytest.raises(SourceError, match="2 of the 3 ids"):
        planned(tmp_path, beside=True)


@pytest.fixture
def traces(tmp_path):
    names = [f"ST{n}_2019010{n}" for n in range(5)]
    write(
        tmp_path / "in" / "w.h5", {f"data/{k}": numbers(9, 3, seed=n) for n, k in enumerate(names)}
    )
    labels = pd.DataFrame({"trace": names, "depth": [1.5, np.nan, 3, 4, 5], "kind": [*"abcde"]})
    labels[::-1].to_csv(tmp_path / "in" / "labels.csv", index=False)
    return tmp_path / "in"


def test_a_table_is_joined_by_the_names_of_arrays(traces, offers):
    stored = offers(traces, "--table")
    stored.assert_holds("data", [numbers(9, 3, seed=n) for n in range(5)])
    np.testing.assert_array_equal(stored["depth"], [1.5, np.nan, 3, 4, 5])
    assert stored["kind"] == [b"a", b"b", b"c", b"d", b"e"]


def test_the_table_is_a_source_that_moves_with_the_others(traces, convert, cli, tmp_path):
    options = {"name": "t", "per": "array", "table": traces / "labels.csv", "on": "trace"}
    assert convert(traces, label="kind", **options).info.supervised_keys[1] == "kind"
    moved = shutil.copytree(traces, tmp_path / "moved")
    verify = ["verify", "t", "--data_dir", tmp_path / "data", "--manual_dir", moved]
    assert cli(*verify).code == 0
    for folder in (moved, traces):
        (folder / "labels.csv").write_text(
            (folder / "labels.csv").read_text().replace("1.5", "2.5")
        )
    assert "differs from its source" in cli(*verify).out
    with pytest.raises(DatasetError, match=r"labels\.csv has changed"):
        convert(traces, label="kind", **options)


def test_a_table_is_joined_by_a_feature_as_pandas_does(tmp_path, small_blocks):
    rows = pd.DataFrame({"run": numbers(40, dtype="i2") % 6, "v": numbers(40)})
    runs = pd.DataFrame({"Number": np.arange(8.0)[::-1], "v": np.arange(8) * 3, "note": "x"})
    path = write(tmp_path / "a.h5", dict(rows.items()))
    runs.to_csv(tmp_path / "runs.csv", index=False, sep=";")
    found = planned(path, table=tmp_path / "runs.csv", on="run=number", skip="note")
    truth = rows.merge(runs, "left", left_on="run", right_on="Number", suffixes=("", "_"))
    assert column(found, "v_") == list(truth.v_) and column(found, "v") == list(truth.v)
    assert "2 rows of runs.csv belong to no example." in found.notices
    assert "note" not in found.inferred


def test_a_table_may_have_a_row_for_each_file(tmp_path):
    for name in ("b", "\xe4"):
        write(tmp_path / f"{name}.h5", {"x": numbers(2, 3)})
    (tmp_path / "sims.csv").write_text("Sim,omega\nb ,0.3\na\u0308,0.2\n", encoding="utf-8")
    found = planned(tmp_path / "*", table=tmp_path / "sims.csv", on="sim", per="row")
    assert column(found, "omega") == [0.3, 0.3, 0.2, 0.2]


@pytest.mark.parametrize(
    "lines, on, cause",
    [
        ("a,1\nd,1", "id", "lacks 2 of the 3 keys in 'id', such as 'b'"),
        ("a,1\nb,1\nc,1\nb,2", "id", "1 of the keys in 'id' are repeated: 'b' is in 2 rows"),
        ("a,1\nb,1\nc,1", "name", "no column 'name'"),
        ("a,1\nb,1\nc,1", "x=id", "needs one value an example"),
        ("a,1\nb,2\nc,3", "v", "No feature is called 'v'"),
    ],
)
def test_keys_that_do_not_fit_are_refused(lines, on, cause, tmp_path):
    path = write(tmp_path / "a.h5", {"id": texts("a", "b", "c"), "x": numbers(3, 2)})
    (tmp_path / "t.csv").write_text(f"id,v\n{lines}\n")
    with pytest.raises((SourceError, UsageError), match=cause):
        planned(path, table=tmp_path / "t.csv", on=on)
