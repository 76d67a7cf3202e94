import os

import h5py
import numpy as np
import pytest
import tensorflow as tf

from tests.support import write_universes


@pytest.fixture(params=[False])
def built(request, tmp_path, cli):
    write_universes(tmp_path / "source" / "train", 3)
    config = f'{{"name": "c", "cube_size": 4, "zlib": {str(request.param).lower()}}}'
    where = ["--data_dir", tmp_path / "data"]
    source = ["--manual_dir", tmp_path / "source"]
    assert cli("build", "cosmo", *where, *source, "--config", config, "--num_shards", 8).code == 0
    shards = sorted((tmp_path / "data").rglob("*.tfrecord-*"))
    return shards, lambda *more: cli("verify", "cosmo_universe/c", *where, *more), source


@pytest.mark.parametrize("built", [False, True], indirect=True)
def test_values_are_compared_with_the_sources(built):
    _, verify, source = built
    assert "every value matches" in verify(*source).out
    path = next(source[1].rglob("*a1.hdf5"))
    stat = path.stat()
    with h5py.File(path, "r+") as file:
        file["full"][7, 0, 3, 2] += 1
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert verify().code == 0
    outcome = verify(*source)
    assert outcome.code == 1
    (line,) = outcome.out.splitlines()
    assert f"differs from its source {path}" in line
    path.unlink()
    assert "the sources hold 16 examples, the shards 24" in verify(*source).out


def test_every_bad_shard_is_named_with_its_fault(built):
    shards, verify, _ = built
    content = [path.read_bytes() for path in shards]
    shards[0].unlink()
    shards[1].write_bytes(content[1][:-5])
    shards[2].write_bytes(content[2][: 16 + int.from_bytes(content[2][:8], "little")])
    shards[3].write_bytes(content[4])
    shards[4].write_bytes(content[3])
    shards[5].write_bytes(content[5][:-9] + bytes([content[5][-9] ^ 1]) + content[5][-8:])
    records = [record.numpy() for record in tf.data.TFRecordDataset(str(shards[6]))]
    with tf.io.TFRecordWriter(str(shards[6])) as writer:
        for record in reversed(records):
            writer.write(record)
    outcome = verify()
    assert outcome.code == 1
    faults = ["missing", "cut", "cut", "swapped", "swapped", "altered (record 2", "altered"]
    for line, path, fault in zip(outcome.out.splitlines(), shards[:7], faults, strict=True):
        assert line.startswith(f"{path}: {fault}")


def test_altered_offsets_are_named(built):
    shards, verify, _ = built
    path = shards[0].with_name("scitfds_offsets-train.npy")
    np.save(path, np.load(path) + np.arange(25) % 2)
    assert f"{path}: altered" in verify().out


def test_a_converted_dataset_is_compared_with_its_source(tmp_path, cli):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["y"] = np.random.default_rng(0).random((40, 3)), np.arange(40)
    where = ["--data_dir", tmp_path / "data"]
    assert cli("convert", tmp_path / "a.h5", "--name", "mine", *where).code == 0
    assert cli("verify", "mine", *where, "--manual_dir", tmp_path / "a.h5").code == 0
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["x"][5, 1] = 2
    assert "differs" in cli("verify", "mine", *where, "--manual_dir", tmp_path).out
