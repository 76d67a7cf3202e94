"""Data that a release stored must open whole in every later one. Never regenerate these files."""

import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.storage.records import RecordIndex
from tests.stored import sources
from tests.support import ROOT, assert_same_bits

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
