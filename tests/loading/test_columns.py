"""Whole features, against `data_source`, and how much of a record they take."""

import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.errors import DatasetError, UsageError
from scitfds.storage.indexing import RecordIndex
from scitfds.storage.records import Selection
from scitfds.support import nests
from tests import builders
from tests.support import assert_same_bits

Tensor = tfds.features.Tensor
LARGE = {
    "a_label": tfds.features.ClassLabel(names=["x", "y"]),
    "cube": Tensor(shape=(64, 64, 8), dtype=np.int16, encoding="bytes"),
    "grid": Tensor(shape=(None, None), dtype=np.float32, encoding="bytes"),
    "meta": {"note": tfds.features.Text(), "z": Tensor(shape=(300,), dtype=np.float32)},
    "signed": Tensor(shape=(2,), dtype=np.int8),
}


def large(n):
    meta = {"note": "é" * (900 if n == 5 else n), "z": np.arange(300, dtype="f4") + n}
    cube, grid = np.full((64, 64, 8), n, "i2"), np.ones((n % 3 + 1, 2), "f4") * n
    return {"a_label": n % 2, "cube": cube, "grid": grid, "meta": meta, "signed": [-n, n]}


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    folder, splits = tmp_path_factory.mktemp("cubes"), {"train": [*map(large, range(12))]}
    builders.prepare(builders.make(folder, LARGE, splits), num_shards=2)
    builders.stock(folder, LARGE, splits, num_shards=2)
    return folder


def assert_as_in_data_source(name, split, features, data_dir):
    found = scitfds.columns(name, split, features=features, data_dir=data_dir)
    source = scitfds.data_source(name, split, features=features, data_dir=data_dir)
    for index in range(len(source)):
        example = {nests.joined(k): v for k, v in nests.flatten(source[index]).items()}
        assert example.keys() == found.keys()
        for key, value in example.items():
            assert len(found[key]) == len(source)
            if isinstance(value, bytes):
                assert found[key][index] == value
            else:
                assert_same_bits(found[key][index], value)


@pytest.mark.parametrize("name", ["made", "stock_made", ["made", "stock_made"]])
def test_position_i_is_example_i(name, data_dir, cubes):
    assert_as_in_data_source(name, "test+train[10:50]", ["x", "more", "id"], data_dir)
    for features in (["a_label"], ["signed", "meta"], ["grid"], ["cube", "a_label"]):
        assert_as_in_data_source(name, "train[7:]+train[:3]", features, cubes)


def test_large_records_are_not_read_whole(cubes, monkeypatch):
    monkeypatch.delattr(RecordIndex, "read")
    found = scitfds.columns("made", features=["a_label", "signed", "grid"], data_dir=cubes)
    assert sorted(found["signed"][:, 1]) == list(range(12))


def test_which_damage_is_noticed(cubes, tmp_path):
    folder = shutil.copytree(cubes / "made" / "1.0.0", tmp_path / "copy")
    shard = min(folder.glob("*tfrecord*"))
    content = bytearray(shard.read_bytes())
    content[30_000] ^= 1
    shard.write_bytes(content)
    assert scitfds.columns(folder, features=["a_label"])["a_label"].sum() == 6
    with pytest.raises(DatasetError, match="record 0"):
        scitfds.columns(folder, features=["cube"])
    content[2] ^= 1
    shard.write_bytes(content)
    with pytest.raises(DatasetError, match="record 0"):
        scitfds.columns(folder, features=["a_label"])


def test_past_the_budget_it_refuses(cubes, monkeypatch):
    with pytest.raises(UsageError, match="memory_budget"):
        scitfds.columns("made", features=["meta/note"], data_dir=cubes, memory_budget=1000)
    monkeypatch.delattr(Selection, "frames")
    with pytest.raises(UsageError, match=r"'cube' would take about 768(\.0)? KiB"):
        scitfds.columns("made", features=["cube"], data_dir=cubes, memory_budget=700_000)
