"""netCDF-4, NeXus, MATLAB 7.3, PyTables, pandas, CSV and TFRecords."""

import h5py
import numpy as np
import pandas as pd
import pytest
import tables

from scitfds.errors import SourceError
from tests.planning.helpers import numbers, write
from tests.support import stock_examples


def netcdf(path, variables, dimensions):
    """`dimensions` have coordinates if given an array, and only a length if given a number."""
    with h5py.File(path, "w") as file:
        for name, values in dimensions.items():
            bare = isinstance(values, int)
            file[name] = np.zeros(values, ">f4") if bare else values
            file[name].make_scale(
                "This is a netCDF dimension but not a netCDF variable." if bare else name
            )
        for name, (dims, values) in variables.items():
            file[name] = values
            for axis, dim in enumerate(dims):
                file[name].dims[axis].attach_scale(file[dim])
    return path


def test_netcdf_rows_follow_the_time_dimension_not_equal_lengths(tmp_path, convert):
    variables = {
        "t2m": (("lat", "time", "lon"), numbers(4, 4, 3)),
        "area": (("lat", "lon"), numbers(4, 3)),
    }
    dimensions = {"time": np.arange(4.0), "lat": np.arange(4.0) + 50, "lon": 3}
    stored = convert(netcdf(tmp_path / "a.nc", variables, dimensions))
    assert stored.names == {"t2m", "time"} and set(stored.metadata["arrays"]) == {"area", "lat"}
    stored.assert_holds("t2m", numbers(4, 4, 3).swapaxes(0, 1))
    assert convert(tmp_path / "a.nc", axis="lon").counts == {"train": 3}


def test_a_netcdf_scene_is_not_its_scan_lines(tmp_path, answers, capsys):
    height = -numbers(3, 5, dtype="i2")
    path = netcdf(tmp_path / "a.nc", {"HT": ("yx", height)}, {"y": numbers(3), "x": numbers(5)})
    with h5py.File(path, "a") as file:
        file["HT"].attrs.update({"_Unsigned": "true", "scale_factor": np.array([0.5], "f4")})
    scene, _ = answers(path, "--raw", cause="one scene")
    scene.assert_holds("HT", [height])
    assert scene.metadata["attributes"]["HT"] == {"_Unsigned": "true", "scale_factor": 0.5}


def test_the_nexus_signal_decides(tmp_path, convert):
    arrays = {
        "entry/instrument/detector/data": numbers(4, 4, 2),
        "entry/instrument/detector/flatfield": numbers(30, 30),
        "entry/sample/angle": numbers(4, seed=1),
        "entry/plot/counts": h5py.SoftLink("/entry/instrument/detector/data"),
        "entry/monitor1/counts": numbers(500),
        "entry/monitor2/counts": numbers(300),
        "entry/plot/x": numbers(4),
        "entry/plot/q": numbers(4, seed=2),
    }
    marks = {"entry/plot": {"NX_class": "NXdata", "signal": "counts", "axes": ["x", "q", "."]}}
    stored = convert(write(tmp_path / "a.nxs", arrays, marks))
    assert stored.names == {"plot/counts", "plot/x", "sample/angle"}
    stored.assert_holds("plot/counts", numbers(4, 4, 2))


def matlab(path, variables):
    """Stores arrays as MATLAB does: transposed, with a class, after a 512-byte header."""
    classes = {"f8": "double", "u1": "uint8", "c16": "double", "b1": "logical"}

    def save(group, name, value):
        if isinstance(value, list):
            cells = [save(refs, f"{name}{n}", cell).ref for n, cell in enumerate(value)]
            stored, kind = np.array([cells], h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            stored, kind = np.frombuffer(value.encode("utf-16-le"), "u2")[None], "char"
        else:
            stored, kind = value, classes[value.dtype.str[1:]]
            stored = stored.astype("u1") if kind == "logical" else stored
            if value.dtype.kind == "c":
                stored = stored.view([("real", "f8"), ("imag", "f8")])
        group[name] = stored.T
        group[name].attrs["MATLAB_class"] = np.bytes_(kind)
        return group[name]

    with h5py.File(path, "w", userblock_size=512) as file:
        refs = file.create_group("#refs#")
        for name, value in variables.items():
            save(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return path


def test_matlab_matrices_cells_and_text(tmp_path, convert):
    x, cells = numbers(3, 5, dtype="f8"), [numbers(n, 2, dtype="f8") for n in (1, 4, 2)]
    variables = {
        "X": x,
        "z": x[:, :1] * (1 + 2j),
        "ok": x[:, :1] > 50,
        "names": ["é", "bc", "d"],
        "tracks": cells,
        "title": "naïve",
    }
    stored = convert(matlab(tmp_path / "a.mat", variables))
    for name in ("X", "z", "ok", "tracks"):
        stored.assert_holds(name, variables[name])
    assert [name.item().decode() for name in stored["names"]] == variables["names"]
    assert stored.metadata["arrays"] == {"title": "naïve"}


def test_matlab_image_stacks_hold_examples_last(tmp_path, convert):
    images = numbers(6, 5, 4, dtype="u1")
    stored = convert(matlab(tmp_path / "a.mat", {"X": images, "y": numbers(4, 1, dtype="f8")}))
    stored.assert_holds("X", np.moveaxis(images, 2, 0))


def test_pytables_indexes_are_hidden(tmp_path, convert):
    rows = np.array([(3, 1.5), (1, 2.5)], [("id", "i4"), ("e", "f8")])
    with tables.open_file(tmp_path / "a.h5", "w") as file:
        file.create_table("/", "events", rows).cols.id.create_index()
    stored = convert(tmp_path / "a.h5")
    assert stored.examples() == [{"id": 3, "e": 1.5}, {"id": 1, "e": 2.5}]
    assert stored.metadata == {"synthetic": False}


def frame(seed, start="2020-01-01"):
    index = pd.date_range(start, periods=4, freq="s", name="time")
    return pd.DataFrame(numbers(4, 2, seed=seed), index, ["B:V", "B_V"])


def test_several_pandas_keys(tmp_path, answers):
    frames = {"m/one": frame(1), "m/two": frame(2)}
    for key, one in frames.items():
        one.to_hdf(tmp_path / "a.h5", key=key, format="table" if key == "m/one" else "fixed")
    _, second, joined, stacked = answers(tmp_path / "a.h5", cause="2 pandas frames")
    second.assert_holds("B:V", frames["m/two"]["B:V"].to_numpy())
    assert joined.names == {"time", "one/B:V", "one/B_V", "two/B:V", "two/B_V"}
    joined.assert_holds("two/B_V", frames["m/two"]["B_V"].to_numpy())
    joined.assert_holds("time", frames["m/one"].index.asi8)
    assert "since 1970" in joined.metadata["units"]["time"]
    stacked.assert_holds("B_V", pd.concat(frames)["B_V"].to_numpy())
    assert stacked["key"] == [b"m/one"] * 4 + [b"m/two"] * 4


def test_pandas_keys_as_splits_and_no_join_across_indexes(tmp_path, convert):
    frame(1).to_hdf(tmp_path / "a.h5", key="train")
    frame(2, "2021-01-01")[:3].to_hdf(tmp_path / "a.h5", key="test")
    assert convert(tmp_path / "a.h5", label="B:V").counts == {"train": 4, "test": 3}
    with pytest.raises(SourceError, match="different indexes"):
        convert(tmp_path / "a.h5", join=True)


def test_csv_takes_the_same_options(tmp_path, convert):
    lines = [f"{n};{n},5;w{n}" for n in range(10)]
    (tmp_path / "a.csv").write_text("\n".join(["n;x/y;word", *lines]))
    options = {"window": 3, "splits": {"train": 0.5, "test": 0.5}, "csv": {"delimiter": ";"}}
    stored = convert(tmp_path / "a.csv", skip="n", label="x/y", **options)
    assert stored.info.supervised_keys == ("word", "x/y")
    assert [w.tolist() for w in stored["x/y", "test"]] == [[6.5, 7.5, 8.5], [9.5]]
    assert stored["word", "train"][1].tolist() == [b"w3", b"w4", b"w5"]


def test_foreign_records_are_known_by_signature(tmp_path, cli):
    import tensorflow as tf

    (tmp_path / "in").mkdir()
    for name, rows in (("train-00000-of-00001", range(3)), ("val-00000-of-00001", [7])):
        with tf.io.TFRecordWriter(str(tmp_path / "in" / name)) as writer:
            for row in rows:
                example = tf.train.Example()
                example.features.feature["x"].bytes_list.value.append(bytes([row, 9]))
                writer.write(example.SerializeToString())
    flags = ("--name", "foreign", "--spec", "x=uint8[2]", "--data_dir", tmp_path)
    assert cli("convert", tmp_path / "in", *flags).code == 0
    assert cli("verify", "foreign", "--data_dir", tmp_path).code == 0
    (example,) = stock_examples(tmp_path / "foreign" / "1.0.0", "validation")
    assert example["x"].tolist() == [7, 9]
