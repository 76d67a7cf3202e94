"""No command removes or replaces a file that scitfds did not write."""

import json
import shutil

import numpy as np
import pytest

from tests import builders
from tests.planning.helpers import numbers, write
from tests.support import ROOT

MINE = {"notes.txt": b"mine", "plots/loss.png": b"png", ".hidden": b"", "my.labels.txt": b"a"}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.fixture
def home(tmp_path):
    return tmp_path / "data" / "events" / "1.0.0"


@pytest.fixture
def convert(tmp_path, cli):
    source = write(tmp_path / "a.h5", {"x": numbers(8, 2)})
    where = "--name", "events", "--data_dir", tmp_path / "data"
    return lambda *flags, source=source: cli("convert", source, *where, *flags)


def test_a_source_in_the_datasets_own_folder_stays(home, convert):
    source = write(home / "raw.h5", {"x": numbers(8, 2)})
    before = source.read_bytes()
    assert convert(source=source).code == 0
    assert "Reusing" in convert(source=source).err
    assert "Built" in convert("--overwrite", source=source).err
    assert source.read_bytes() == before


@pytest.mark.parametrize("state", ["whole", "first release", "no manifest", "cut manifest", "link"])
def test_overwriting_replaces_the_dataset_and_nothing_else(state, home, convert, tmp_path):
    assert convert("--num_shards", 3).code == 0
    if state == "first release":
        shutil.rmtree(home)
        shutil.copytree(ROOT / "tests/stored/1_kinds/events/1.0.0", home)
    elif state == "no manifest":
        (home / "scitfds_manifest.json").unlink()
    elif state == "cut manifest":
        (home / "scitfds_manifest.json").write_text("{")
    elif state == "link":
        home.symlink_to(home.rename(tmp_path / "elsewhere"))
    put(home, MINE)
    assert convert("--overwrite", "--num_shards", 2).code == 0
    found = contents(home)
    assert MINE.items() <= found.items() and home.is_symlink() == (state == "link")
    assert sum("tfrecord" in name for name in found) == 2 and len(found) == len(MINE) + 10
    assert not list(tmp_path.rglob("*.building"))


def test_a_name_that_is_taken_is_refused(home, convert):
    for taken in ("metadata.json", "events-train.tfrecord-00000-of-00001"):
        put(home, {taken: b"{}"})
        done = convert("--overwrite")
        assert done.code == 1 and f"{home / taken}: the dataset needs this name" in done.err
        assert contents(home) == {taken: b"{}"}
        (home / taken).unlink()


def test_a_dataset_that_tfds_wrote_is_not_replaced(home, convert, tmp_path):
    builders.stock(tmp_path / "data", {"n": np.int64}, {"train": [{"n": 1}]}, name="events")
    before = contents(home)
    assert "scitfds did not write" in convert("--overwrite").err
    assert contents(home) == before


def test_shards_are_not_replaced_by_their_own_conversion(home, convert):
    assert convert().code == 0
    before = contents(home)
    assert "it is a source" in convert("--overwrite", source=next(home.glob("*tfrecord*"))).err
    assert contents(home) == before


def test_a_swap_that_was_cut_short_is_finished(home, convert):
    assert convert().code == 0
    work = home.with_name(".1.0.0.building")
    shutil.copytree(home, work / "replaced")
    put(work, {"replaced/notes.txt": b"mine", "todo.partial": b"mine too"})
    assert "Reusing" in convert().err
    assert (home / "notes.txt").read_bytes() == b"mine"
    assert contents(work) == {"todo.partial": b"mine too"}


@pytest.mark.parametrize("name", ["dataset_info.json", "features.json", "metadata.json"])
def test_a_cut_description_is_cured_by_overwriting(name, home, convert, cli):
    assert convert().code == 0
    (home / name).write_bytes((home / name).read_bytes()[:10])
    assert "--overwrite" in convert().err
    assert convert("--overwrite").code == 0
    assert cli("verify", home).code == 0 and json.loads((home / name).read_text())


def test_a_sample_replaces_only_an_earlier_sample(tmp_path, cli):
    def sample(count):
        return cli("sample", "image_archive", "--out", tmp_path, "--count", count, "--size", 16)

    assert sample(8).code == 0
    assert cli("sample", "modelnet40", "--out", tmp_path, "--count", 4).code == 0
    mine = {**MINE, "train/tree/synthetic_000099.jpg": b"mine"}
    put(tmp_path, mine)
    assert sample(4).code == 0 and list(tmp_path.rglob("*.h5"))
    assert mine.items() <= contents(tmp_path).items() and len([*tmp_path.rglob("*.jpg")]) == 5
    put(tmp_path, {"train/house/synthetic_000001.jpg": b"edited"})
    before = contents(tmp_path)
    assert "synthetic_000001.jpg: the sample needs this name" in sample(8).err
    assert contents(tmp_path) == before
