import json
import os
import threading

import h5py
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import scitfds
from scitfds.building.digests import Digester
from scitfds.formats import describers
from tests import builders
from tests.planning.helpers import numbers, write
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


EDITS = {
    "features.json": ("float32", "int32"),
    "metadata.json": ('"K"', '"C"'),
    "kind.labels.txt": ("cat\ndog", "dog\ncat"),
    "dataset_info.json": ('"disableShuffling": true', '"disableShuffling": false'),
    "scitfds_manifest.json": ('"synthetic": false', '"synthetic": true'),
}


@pytest.fixture
def labelled(tmp_path, cli):
    kinds = np.array([0, 1, 1], h5py.enum_dtype({"cat": 0, "dog": 1}, "i1"))
    source = write(tmp_path / "a.h5", {"x": numbers(3, 2), "kind": kinds}, {"x": {"units": "K"}})
    command = "convert", source, "--name", "mine", "--keep_order", "--data_dir", tmp_path / "data"
    assert cli(*command).code == 0
    return tmp_path / "data" / "mine" / "1.0.0", command


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def edit_manifest(folder, change):
    path = folder / "scitfds_manifest.json"
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("name", EDITS)
def test_every_file_is_covered(name, labelled, cli):
    folder, command = labelled
    edit(folder / name, *EDITS[name])
    assert cli("verify", folder).out == f"{folder / name}: altered\n"
    assert f"its {name} is altered" in cli(*command).err


def test_rewriting_the_info_is_no_alteration(labelled, cli, tmp_path):
    builder = scitfds.convert(
        tmp_path / "a.h5", name="mine", keep_order=True, data_dir=tmp_path / "data"
    )
    builders.prepare(builder, download_mode=tfds.GenerateMode.UPDATE_DATASET_INFO)
    assert cli("verify", labelled[0]).code == 0


def test_missing_and_added_class_names_are_found(labelled, cli):
    folder, _ = labelled
    (folder / "kind.labels.txt").rename(folder / "x.labels.txt")
    missing, added = cli("verify", folder).out.splitlines()
    assert missing.endswith("kind.labels.txt: missing") and "x.labels.txt: added" in added


@pytest.mark.parametrize("name", list(EDITS)[:3])
def test_without_checksums_it_says_what_it_could_not_check(name, labelled, cli, tmp_path):
    folder, _ = labelled
    edit_manifest(folder, lambda content: [content.pop("files"), content.pop("xxh128")])
    assert "do match the sources" in cli("verify", folder, "--manual_dir", tmp_path).out
    edit(folder / name, *EDITS[name])
    assert "Not checked: dataset_info.json, features.json" in cli("verify", folder).out
    compared = cli("verify", folder, "--manual_dir", tmp_path)
    assert compared.code == 1 and "not those of the sources" in compared.out


def test_a_manifest_of_a_later_release(labelled, cli):
    folder, _ = labelled

    def add_keys(content):
        train = content["splits"]["train"]
        for part in (content, content["sources"][0], train, train["shards"][0]):
            part["later"] = 1

    edit_manifest(folder, add_keys)
    assert cli("verify", folder).code == 0
    edit_manifest(folder, lambda content: content.update(format_version=7, splits=None))
    assert "format version is 7, which a later release" in cli("verify", folder).err


def test_other_processes_compare_some_of_the_parts(tmp_path, cli, monkeypatch):
    for number in range(8):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file["x"] = np.arange(10.0) + 10 * number
    scitfds.convert(tmp_path / "*.h5", name="some", data_dir=tmp_path / "data")
    stat = (path := tmp_path / "6.h5").stat()
    with h5py.File(path, "r+") as file:
        file["x"][0] = -1
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    shared, at_home = describers._shared, []

    def after_a_helper(describe, own, report, *rest):
        helped = threading.Event()

        def late(item):
            at_home.append(helped.wait(120))
            return own(item)

        def noted(answer):
            helped.set()
            report(answer)

        is_headers = not isinstance(describe, Digester)
        return shared(describe, own if is_headers else late, noted, *rest)

    monkeypatch.setattr(describers, "_shared", after_a_helper)
    monkeypatch.setattr(describers, "usable_cores", lambda: 2)
    monkeypatch.setattr(describers, "_SECONDS_FOR_HELPER", 1e-9)
    monkeypatch.setattr(describers, "_SECONDS_A_TURN", 0)
    outcome = cli("verify", "some", "--data_dir", tmp_path / "data", "--manual_dir", tmp_path)
    (line,) = outcome.out.splitlines()
    assert f"differs from its source {path}" in line
    assert at_home and all(at_home)
