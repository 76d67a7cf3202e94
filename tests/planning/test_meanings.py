"""Sources in which one number means different things do not mix unless the user says so."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest

from scitfds.errors import SourceError
from tests.planning.helpers import commands_in, numbers, texts, write

X, CODES = numbers(60, 9, dtype="i2"), np.arange(60) % 2
GRID = np.linspace(0, 1, 9)


def on(owner, name, *values):
    return [({}, {owner: {} if value is None else {name: value}}) for value in values]


def beside(name, *values):
    return [({name: value}, {}) for value in values]


DIFFERENCES = {
    "scale_factor": on("x", "scale_factor", 0.5, 0.25),
    "add_offset": on("x", "add_offset", None, 273.15),
    "_FillValue": on("x", "_FillValue", -1, -999),
    "Units": on("x", "Units", "K", "degC"),
    "units": on("y", "units", "days since 1900-01-01", "days since 1970-01-01"),
    "calendar": on("y", "calendar", "noleap", None),
    "conversion": on("x", "conversion", 1e-6, 1e-3),
    "flag_meanings": on("y", "flag_meanings", "sea land", "land sea"),
    "class_names": on("/", "class_names", ["cat", "dog"], ["dog", "cat"]),
    "class names of 'y'": beside("classes", texts("B", "T"), texts("Mono", "T")),
    "wavelength": beside("wavelength", GRID, GRID + 0.01),
    "station_lon": beside("station_lon", numbers(9, seed=1), numbers(9, seed=2)),
    "edges": beside("edges", np.arange(10.0), np.arange(10.0) * 2),
    "var/_index": beside("var/_index", texts(*"abcdefghi"), texts(*"abcdefgih")),
    "units of 'z'": [({"z": GRID}, {"z": {"units": unit}}) for unit in ("nm", "um")],
}
NO_DIFFERENCES = {
    "defaults": on("x", "scale_factor", 1.0, None),
    "types": on("x", "_FillValue", np.int16(-1), np.array([-1.0])),
    "NaN": on("x", "_FillValue", np.nan, np.nan),
    "notes": on("x", "history", "Monday", "Tuesday"),
    "parameters": on("/", "scale", 1, 2),
    "statistics": beside("band_mean", numbers(9, seed=1), numbers(9, seed=2)),
    "grids": beside("wavelength", np.arange(9), np.arange(9.0)),
}


def two_files(folder, variants):
    for name, (arrays, attributes) in zip(("a.h5", "b.h5"), variants, strict=True):
        write(folder / name, {"x": X, "y": CODES, **arrays}, attributes)
    return folder


@pytest.mark.parametrize("cause", DIFFERENCES)
def test_a_difference_is_named_with_two_files(cause, tmp_path, convert):
    source = two_files(tmp_path / "in", DIFFERENCES[cause])
    with pytest.raises(SourceError, match=r"in a\.h5, but .* in b\.h5") as refusal:
        convert(source, raw=True)
    assert cause in refusal.value.args[1]
    assert "--allow_mixed" in refusal.value.args[1]
    commands = commands_in(str(refusal.value))
    assert len({"--allow_mixed" in words for words in commands}) == 1  # only as the last resort
    convert(source, allow_mixed=True, raw=True).assert_holds("x", [*X, *X])


@pytest.mark.parametrize("kind", NO_DIFFERENCES)
def test_what_means_the_same_mixes(kind, tmp_path, convert):
    assert convert(two_files(tmp_path / "in", NO_DIFFERENCES[kind])).counts == {"train": 120}


def test_each_answer_keeps_the_packing_where_it_says(tmp_path, answers, cli, convert):
    source = two_files(tmp_path / "in", DIFFERENCES["scale_factor"])
    unpacked, whole = answers(source, "--raw")
    mixed = convert(source, raw=True, allow_mixed=True)
    assert np.array_equal(unpacked["x"], [*X * 0.5, *X * 0.25])
    assert whole["x@scale_factor"] == [0.5, 0.25]
    assert "--skip y" in cli("inspect", two_files(tmp_path / "y", DIFFERENCES["units"])).out
    assert mixed.metadata["by_source"]["b.h5"]["attributes"]["x"] == {"scale_factor": 0.25}
    advice = "scale_factor from info.metadata['by_source'][SOURCE]['attributes']"
    assert advice in cli("inspect", source, "--allow_mixed", "--raw").out
    assert (
        "scale_factor from info.metadata['attributes']"
        in cli("inspect", source / "a.h5", "--raw").out
    )


def test_splits_groups_and_frames_must_agree_too(tmp_path, convert):
    units = {"train/x": {"units": "m"}, "test/x": {"units": "km"}}
    with pytest.raises(SourceError, match="units"):
        convert(write(tmp_path / "splits.h5", dict.fromkeys(units, X), units))
    units = {"run_0/x": {"units": "m"}, "run_1/x": {"units": "km"}}
    runs = write(tmp_path / "runs.h5", dict.fromkeys(units, X), units)
    with pytest.raises(SourceError, match=r"run_0, but 'km' in runs\.h5/run_1"):
        convert(runs, stack=True)
    assert convert(runs)["x@units"] == [b"m", b"km"]
    partly = write(tmp_path / "partly.h5", dict.fromkeys(units, X), {"run_1/x": {"add_offset": 5}})
    with pytest.raises(SourceError, match="add_offset"):
        convert(partly, raw=True)
    assert np.array_equal(convert(partly)["x"], [X, X + 5.0])
    for name, zone in (("utc", "UTC"), ("naive", None)):
        frame = pd.DataFrame({"t": pd.date_range("2020", periods=3, tz=zone), "v": 1.0})
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
        frame.to_hdf(tmp_path / f"{name}.hdf", key="rows")
    with pytest.raises(SourceError, match="UTC"):
        convert(tmp_path / "*.hdf")


def test_the_sources_of_a_virtual_dataset_must_agree(tmp_path, convert):
    source = two_files(tmp_path / "in", DIFFERENCES["scale_factor"])
    layout = h5py.VirtualLayout((120, 9), X.dtype)
    layout[:60], layout[60:] = (h5py.VirtualSource(n, "x", X.shape) for n in ("a.h5", "b.h5"))
    with h5py.File(source / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    with pytest.raises(SourceError, match=r"scale_factor .* 0.5 in .*a.h5/x, but 0.25 in .*b.h5/x"):
        convert(source)
    convert(source, allow_mixed=True, raw=True).assert_holds("x", [*X, *X])


def test_the_order_of_named_axes_must_agree(tmp_path, convert):
    for name, dims in (("a.nc", ("lat", "lon")), ("b.nc", ("lon", "lat"))):
        arrays = {"x": numbers(5, 3, 3), "time": np.arange(5), **dict.fromkeys(dims, np.arange(3))}
        with h5py.File(write(tmp_path / "in" / name, arrays), "a") as file:
            for axis, dim in enumerate(("time", *dims)):
                file[dim].make_scale(dim)
                file["x"].dims[axis].attach_scale(file[dim])
    with pytest.raises(SourceError, match="the axes of 'x'"):
        convert(tmp_path / "in")


def test_a_mixture_that_was_stored_unasked_is_still_verified(tmp_path, cli, monkeypatch):
    source, where = two_files(tmp_path / "in", DIFFERENCES["Units"]), ["--data_dir", tmp_path / "d"]
    with monkeypatch.context() as patch:
        patch.setattr("scitfds.planning.conversion.check_agreement", lambda *_: None)
        assert cli("convert", source, "--name", "old", *where).code == 0
    path = next(tmp_path.rglob("scitfds_manifest.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"files": {}, "xxh128": ""}))
    assert "Reusing" in cli("convert", source, "--name", "old", *where).err
    assert "every value matches" in cli("verify", "old", *where, "--manual_dir", source).out
