"""`scitfds.info` and `scitfds list`."""

import json
import re
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
import xarray

import scitfds
from scitfds.storage.locating import aside_folder
from scitfds.support.nests import flatten, joined
from scripts.benchmarking.serving import LOOPBACK, nginx
from tests import builders
from tests.planning.helpers import write
from tests.support import ROOT, require, run_python

STORED = sorted(path.parent for path in (ROOT / "tests/stored").rglob("dataset_info.json"))


def weather(path, lat=(10.5, 20.5, 30.5), units="K"):
    flags = {"flag_values": [0, 1], "flag_meanings": "dry wet"}
    variables = {
        "t2m": (("time", "lat", "lon"), np.ones((9, 3, 8), "f4"), {"units": units}),
        "state": ("time", np.arange(9, dtype="i1") % 2, flags),
    }
    coordinates = {"lat": ("lat", [*lat], {"units": "degrees_north"}), "lon": np.arange(8) * 45}
    path.parent.mkdir(exist_ok=True)
    made = xarray.Dataset(variables, coordinates, {"synthetic": 1})
    made.to_netcdf(path, unlimited_dims="time")
    return made


def assert_as_tfds_says(ours, folder):
    theirs = tfds.builder_from_directory(folder).info
    assert (ours.name, ours.config or "") == (theirs.name, theirs.config_name or "")
    assert (ours.version, ours.folder) == (str(theirs.version), str(folder))
    assert ours.splits == {name: split.num_examples for name, split in theirs.splits.items()}
    assert ours.num_bytes == theirs.dataset_size
    assert ours.supervised_keys == (theirs.supervised_keys or ())
    tensors = {joined(k): v for k, v in flatten(theirs.features.get_tensor_info()).items()}
    expected = {
        name: (tuple(one.shape), np.dtype(object if one.np_dtype is np.str_ else one.np_dtype))
        for name, one in tensors.items()
    }
    assert {name: (f.shape, f.dtype) for name, f in ours.features.items()} == expected
    assert all(name in str(ours) for name in [*ours.features, *ours.splits])


@pytest.mark.parametrize("name", ["made", "stock_made"])
def test_by_name_folder_and_builder(data_dir, name):
    folder = data_dir / name / "1.0.0"
    for given in ((name, data_dir), (f"{name}:1.*.*", data_dir), (folder,)):
        assert_as_tfds_says(scitfds.info(*given), folder)
    assert_as_tfds_says(scitfds.info(tfds.builder_from_directory(folder)), folder)


@pytest.mark.parametrize("folder", STORED, ids=lambda path: "/".join(path.parts[-2:]))
def test_datasets_of_earlier_releases(folder):
    assert_as_tfds_says(scitfds.info(folder), folder)


def test_what_earlier_releases_said_of_their_numbers():
    t2m = scitfds.info("weather", ROOT / "tests/stored/1_appended").features["t2m"]
    assert (t2m.units, t2m.attributes["scale_factor"]) == ("K", 0.5)
    assert t2m.coordinates["lat"].values.tolist() == [10, 20, 30]
    kind = scitfds.info("series", ROOT / "tests/stored/1_kinds").features["kind"]
    assert (kind.classes, kind.num_classes) == (("proton", "pion", "muon"), 3)
    assert scitfds.info(ROOT / "tests/stored/1").features["cube"].columns[1] == "z=0.5"


def test_units_classes_axes_and_coordinates_are_those_of_the_source(tmp_path):
    source = weather(tmp_path / "w.nc")
    info = scitfds.info(scitfds.convert(tmp_path / "w.nc", name="w", data_dir=tmp_path / "data"))
    t2m = info.features["t2m"]
    assert (t2m.units, t2m.axes, t2m.mixed) == ("K", source.t2m.dims[1:], ())
    assert info.features["state"].classes == ("dry", "wet")
    for name in ("lat", "lon"):
        for found in (t2m.coordinates[name], info.coordinates[name]):
            np.testing.assert_array_equal(found.values, source[name].values, strict=True)
            assert found.units == source[name].attrs.get("units")
    lines = [" ".join(line.split()) for line in str(info).splitlines()]
    assert lines[1] == "splits: train 9"
    assert "state () int8 2 classes: dry, wet" in lines
    assert "t2m (lat: 3, lon: 8) float32 K coordinates: lat, lon" in lines
    assert lines[-2:] == ["lat 3 degrees_north 10.5, 20.5, 30.5", "lon 8 0, 45, 90, ..., 315"]


def test_it_claims_nothing_on_which_the_sources_differ(tmp_path):
    weather(tmp_path / "in/a.nc")
    weather(tmp_path / "in/b.nc", lat=(1, 2, 3), units="degC")
    built = scitfds.convert(tmp_path / "in", name="w", data_dir=tmp_path / "data", allow_mixed=True)
    info = scitfds.info(built)
    t2m = info.features["t2m"]
    assert (t2m.units, t2m.axes) == (None, ("lat", "lon")) and "units" not in t2m.attributes
    assert {"units", "coordinates"} <= {*t2m.mixed} and "sources differ in units" in str(info)
    assert t2m.coordinates["lat"].values is None and len(t2m.coordinates["lon"].values) == 8


def test_stock_features_and_a_builders_own_metadata(tmp_path):
    features = {
        "named": tfds.features.ClassLabel(names=["a", "b\x1b[2J"]),
        "counted": tfds.features.ClassLabel(num_classes=7),
        "rows": tfds.features.Sequence(tfds.features.Tensor(shape=(2,), dtype=np.int32)),
    }
    examples = [{"named": 0, "counted": 1, "rows": [[1, 2]]}]
    folder = builders.stock(tmp_path, features, {"train": examples}).data_path
    own = {"units": "SI", "axes": {"rows": ["one"]}, "columns": {"rows": 3}, "coordinates": [1]}
    (folder / "metadata.json").write_text(json.dumps(own))
    info = scitfds.info(folder)
    named, counted, rows = map(info.features.get, features)
    assert (named.classes, counted.classes, counted.num_classes) == (("a", "b\x1b[2J"), (), 7)
    assert (rows.shape, rows.axes, rows.columns, rows.units) == ((None, 2), (), (), None)
    assert info.metadata == own and "\x1b" not in str(info)


def test_over_http(data_dir, cli):
    require("nginx")
    with nginx(data_dir) as port:
        url = f"http://{LOOPBACK}:{port}"
        remote, listed = scitfds.info("made", url), cli("list", "--data_dir", url)
    assert str(remote) == str(scitfds.info("made", data_dir)).replace(str(data_dir), url)
    assert (listed.code, listed.out) == (0, "") and "lists no folders" in listed.err


@pytest.mark.parametrize(
    ("name", "message"), [("absent", "it has: made:1.0.0"), (["made"], "name must be")]
)
def test_mistakes(data_dir, name, message):
    with pytest.raises(scitfds.ScitfdsError, match=message):
        scitfds.info(name, data_dir)


def test_neither_imports_anything_heavy():
    script = """
import sys
import scitfds
from scitfds.cli.main import main
print(scitfds.info("series", sys.argv[1]))
assert main(["list", "--data_dir", sys.argv[1]]) == 0
assert not {"tensorflow", "tensorflow_datasets", "numba", "h5py"} & sys.modules.keys()
"""
    outcome = run_python("-c", script, ROOT / "tests/stored/1_kinds")
    assert outcome.code == 0, outcome.err
    assert re.search(r"^image_archive +default +1\.0\.0 +train", outcome.out, re.MULTILINE)


def test_list_shows_sound_unfinished_and_damaged_versions(data_dir, tmp_path, cli):
    def copy(name, version):
        return shutil.copytree(data_dir / name / "1.0.0", tmp_path / name / version)

    copy("made", "1.0.0")
    (copy("made", "1.2.0") / "features.json").write_text("{")
    next(copy("made", "1.3.0").glob("*.tfrecord-*")).write_bytes(b"cut")
    (copy("made", "1.4.0") / "dataset_info.json").unlink()
    (tmp_path / "made/.1.10.0.building").mkdir()
    aside = aside_folder(tmp_path / "made/2.0.0")  # as a kill during --overwrite may leave it
    shutil.copytree(data_dir / "made/1.0.0", aside)
    (tmp_path / "made/2.0.999999999").symlink_to(aside)
    copy("stock_made", "1.0.0")
    next(copy("stock_made", "1.1.0").glob("*.tfrecord-*")).unlink()
    (copy("stock_made", "1.2.0") / "dataset_info.json").write_text("[]")
    copy("stock_made", "incomplete.AB12CD_1.3.0")
    (tmp_path / "downloads/tool/1.0.0").mkdir(parents=True)
    write(tmp_path / "x.h5", {"x": np.ones((5, 2))})
    trial = "--name", "x", "--max_examples_per_split", 2
    cli("convert", tmp_path / "x.h5", "--data_dir", tmp_path, *trial)

    outcome = cli("list", "--data_dir", tmp_path)
    rows = [re.sub(r" [\d.]+ K?i?B", "", " ".join(r.split())) for r in outcome.out.splitlines()]
    whole = "train 103, test 20"
    assert outcome.code == 0 and rows == [
        "name version splits size",
        f"made 1.0.0 {whole}",
        *("made 1.2.0 damaged", "made 1.3.0 damaged", "made 1.4.0 unfinished"),
        *("made 1.10.0 unfinished", f"made 2.0.0 {whole}", f"stock_made 1.0.0 {whole}"),
        *("stock_made 1.1.0 damaged", "stock_made 1.2.0 damaged", "stock_made 1.3.0 unfinished"),
        "x 1.0.0 train 2 trial",
    ]


def test_list_of_an_empty_or_missing_folder(tmp_path, cli, monkeypatch):
    empty = cli("list", "--data_dir", tmp_path)
    assert (empty.code, empty.out) == (0, "") and "Found no dataset" in empty.err
    missing = cli("list", "--data_dir", tmp_path / "absent")
    assert missing.code == 1 and "absent: No such file" in missing.err
    monkeypatch.setattr("scitfds.storage.locating.default_data_dirs", lambda: [tmp_path / "new"])
    assert cli("list").code == 0
