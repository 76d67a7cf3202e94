"""Data that a release stored must open whole in every later one. Never regenerate these files."""

import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.loading.records import RecordIndex
from tests.support import ROOT, assert_same_bits


@pytest.fixture
def version_1(tmp_path):
    """One synthetic universe of side 4 that counts up from 0, in cubes of side 2, compressed."""
    return shutil.copytree(ROOT / "tests/stored/1", tmp_path / "cosmo_universe/v1/1.0.0")


def test_version_1(version_1, tmp_path, cli, monkeypatch):
    monkeypatch.delattr(RecordIndex, "scanned")  # the stored offsets must serve
    full = np.arange(256, dtype="i2").reshape(4, 4, 4, 4)
    (ours,) = scitfds.load("cosmo_universe/v1", data_dir=tmp_path, batch_size=8, shuffle=True)
    (stock,) = tfds.load("cosmo_universe/v1", data_dir=tmp_path, batch_size=8, split="train")
    assert ours["cube_index"].numpy().tolist() == [2, 3, 7, 4, 0, 5, 6, 1]
    for batch in (ours, stock):
        for cube, index in zip(batch["cube"], batch["cube_index"], strict=True):
            corner = (slice(2 * at, 2 * at + 2) for at in np.unravel_index(index, (2, 2, 2)))
            assert_same_bits(cube, full[tuple(corner)])
    assert cli("verify", version_1).code == 0
