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
