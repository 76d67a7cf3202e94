"""Data that a release stored must open whole in every later one. Never regenerate these files."""

import json
import shutil

import h5py
import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.storage.records import RecordIndex
from tests.planning.helpers import write
from tests.stored import sources
from tests.support import ROOT, assert_same_bits, stock_examples

KINDS = ROOT / "tests/stored/1_kinds"


@pytest.fixture
def version_1(tmp_path):
    """One synthetic universe of side 4 that counts up from 0, in cubes of side 2, compressed."""
    return shutil.copytree(ROOT / "tests/stored/1", tmp_path / "cosmo_universe/v1/1.0.0")


def test_version_1(version_1, tmp_path, cli, monkeypatch):
    monkeypatch.delattr(RecordIndex, "scanned")  # the stored offsets must serve
    full = np.arange(256, dtype="i2").reshape(4, 4, 4, 4)
    (ours,) = scitfds.load("cosmo_universe/v1", data_dir=tmp_path, batch_size=8, shuffle=True)
    (stock,) = tfds.load("cosmo_universe/v1", data_dir=tmp_path, batch_size=8, split="train")
    (core,) = scitfds.batches("cosmo_universe/v1", data_dir=tmp_path, batch_size=8, shuffle=True)
    assert list(ours["cube_index"]) == list(core["cube_index"]) == [2, 3, 7, 4, 0, 5, 6, 1]
    for batch in (ours, core, stock):
        for cube, index in zip(batch["cube"], batch["cube_index"], strict=True):
            corner = (slice(2 * at, 2 * at + 2) for at in np.unravel_index(index, (2, 2, 2)))
            assert_same_bits(cube, full[tuple(corner)])
    assert cli("verify", version_1).code == 0


def by_load(name):
    batches = scitfds.load(name, data_dir=KINDS, batch_size=1)
    return [{key: rows[0] for key, rows in batch.items()} for batch in scitfds.as_numpy(batches)]


def by_batches(name):
    batches = scitfds.batches(name, data_dir=KINDS, batch_size=1)
    return [{key: rows[0] for key, rows in batch.items()} for batch in batches]


def by_data_source(name):
    return list(scitfds.data_source(name, data_dir=KINDS))


def by_tfds(name):
    return list(tfds.as_numpy(tfds.load(name, split="train", data_dir=KINDS, download=False)))


@pytest.mark.parametrize("read", [by_load, by_batches, by_data_source, by_tfds])
def test_version_1_of_every_kind_of_feature(read):
    series = read("series")
    for name, values in sources.SERIES.items():
        assert [np.asarray(row[name]).tolist() for row in series] == values.tolist()
    events = sorted(read("events"), key=lambda event: event["group"])
    for event, expected in zip(events, sources.EVENTS, strict=True):
        assert_same_bits(event["hits"], expected["hits"])
        assert_same_bits(event["grid"], expected["grid"])
    pictures = {picture["filename"].decode(): picture for picture in read("image_archive")}
    assert pictures.keys() == sources.PICTURES.keys()
    for name, pixels in sources.PICTURES.items():
        assert_same_bits(pictures[name]["image"], pixels)
        assert pictures[name]["label"] == name.startswith("ring")


@pytest.mark.parametrize("name", ["series", "events", "image_archive"])
def test_version_1_passes_verify(name, cli):
    assert cli("verify", name, "--data_dir", KINDS).code == 0


def test_version_1_can_be_appended_to(tmp_path):
    folder = shutil.copytree(KINDS / "series", tmp_path / "data/series") / "1.0.0"
    enum = h5py.enum_dtype({name: n for n, name in enumerate(sources.KINDS)}, "i1")
    types = {"kind": enum, "name": h5py.string_dtype()}
    for number, rows in enumerate([slice(6), slice(6, 12), slice(2, 5)]):
        arrays = {k: v[rows].astype(types.get(k, v.dtype)) for k, v in sources.SERIES.items()}
        write(tmp_path / f"source/part_{number}.h5", arrays)
    # The sources that it was built from are not kept, so these stand in for them.
    manifest = json.loads((folder / "scitfds_manifest.json").read_text())
    for source in manifest["sources"]:
        stat = (tmp_path / "source" / source["path"]).stat()
        source.update(size=stat.st_size, mtime_ns=stat.st_mtime_ns)
    (folder / "scitfds_manifest.json").write_text(json.dumps(manifest))
    options = {"per": "row", "label": "kind", "keep_order": True, "data_dir": tmp_path / "data"}
    grown = scitfds.convert(tmp_path / "source", name="series", append=True, **options)
    assert str(grown.version) == "1.1.0"
    rows = stock_examples(grown.data_dir)
    for name, values in sources.SERIES.items():
        expected = [*values.tolist(), *values[2:5].tolist()]
        assert [np.asarray(row[name]).tolist() for row in rows] == expected


@pytest.fixture
def appended(tmp_path):
    """A copy of `1_appended`, and files that stand in for the sources, which are not kept."""
    data_dir = shutil.copytree(ROOT / "tests/stored/1_appended", tmp_path / "data")
    for name, first_day in (("1.nc", 0), ("2.nc", 4)):
        sources.write_weather(tmp_path / "weather" / name, first_day)
    for path in data_dir.rglob("scitfds_manifest.json"):
        manifest = json.loads(path.read_text())
        for source in manifest["sources"]:
            stat = (tmp_path / "weather" / source["path"]).stat()
            source.update(size=stat.st_size, mtime_ns=stat.st_mtime_ns)
        path.write_text(json.dumps(manifest))
    return data_dir


def days(name, *firsts):
    return np.concatenate([sources.weather(first)[name] for first in firsts])


def test_an_appended_dataset_opens_whole(appended, cli):
    (ours,) = scitfds.batches("weather", data_dir=appended, batch_size=8, origin=True)
    (stock,) = tfds.load("weather", data_dir=appended, batch_size=8, split="train")
    for name in sources.weather(0):
        assert_same_bits(ours[name], days(name, 0, 4))
        assert_same_bits(stock[name], days(name, 0, 4))
    assert list(ours["origin_file"]) == [b"1.nc"] * 4 + [b"2.nc"] * 4
    done = cli("verify", "weather", "--data_dir", appended, "--manual_dir", appended / "../weather")
    assert "every value matches" in done.out
    (unpacked,) = scitfds.batches("unpacked", data_dir=appended, batch_size=4)
    assert unpacked["t2m"][0, 0].tolist() == [250, 250.5, 251]


@pytest.mark.parametrize("name", ["t2m", "rain", "wind"])
def test_its_fill_values_are_missing_though_it_kept_other_statistics(name, appended):
    found = scitfds.statistics("weather", data_dir=appended)[name]
    known = np.delete(days(name, 0, 4).reshape(8, 9), 4, axis=1)
    assert (found.missing, found.mean, found.max) == (8, known.mean(), known.max())


def test_it_is_reused_and_appended_to_packed(appended, tmp_path, cli):
    words = "convert", tmp_path / "weather", "--name", "weather", "--keep_order"
    words += "--data_dir", appended
    assert "Reusing" in cli(*words).err and "Reusing" in cli(*words, "--raw").err
    sources.write_weather(tmp_path / "weather/3.nc", 8, axes=("lon", "lat"))
    assert "the axes of 't2m'" in cli(*words, "--append").err
    sources.write_weather(tmp_path / "weather/3.nc", 8)
    assert cli(*words, "--append").code == 0 and "Reusing" in cli(*words).err
    rows = stock_examples(appended / "weather/1.2.0")
    assert_same_bits([row["t2m"] for row in rows], days("t2m", 0, 4, 8))
    assert cli("verify", appended / "weather/1.2.0", "--manual_dir", tmp_path / "weather").code == 0
    assert cli(*words, "--overwrite").code == 0
    assert stock_examples(appended / "weather/1.2.0")[0]["t2m"][0, 1] == 250.5


@pytest.mark.parametrize("is_reversed", [False, True])
def test_it_mixes_with_a_new_dataset_on_the_same_grid(is_reversed, appended, tmp_path):
    latitudes = sources.LATITUDES[::-1] if is_reversed else sources.LATITUDES
    path = sources.write_weather(tmp_path / "new/a.nc", 8, latitudes=latitudes)
    scitfds.convert(path, name="new", data_dir=appended, raw=True)
    if is_reversed:
        with pytest.raises(scitfds.ScitfdsError, match="the values in 'lat'"):
            scitfds.statistics(["weather", "new"], data_dir=appended)
    else:
        assert scitfds.statistics(["weather", "new"], data_dir=appended)["wind"].missing == 12
