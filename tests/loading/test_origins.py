"""Each example leads back to its row in the sources."""

import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

import scitfds
from scitfds.errors import DatasetError, UsageError
from tests.planning.helpers import numbers, write
from tests.support import write_universes


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for n, name in enumerate(["a.h5", "night/é.h5"]):
        write(folder / name, {"x": numbers(300 + n, 4, seed=n), "y": np.arange(300 + n)})
    return folder


def assert_traced(batch, sources):
    for name in set(batch["origin_file"]):
        own = batch["origin_file"] == name
        with h5py.File(sources / name.decode()) as file:
            np.testing.assert_array_equal(batch["x"][own], file["x"][:][batch["origin_row"][own]])


@pytest.mark.parametrize(
    "flags",
    [
        ["--num_shards=3"],
        ["--plain"],
        ["--keep_order"],
        ["--max_examples_per_split=320"],
        ["--max_examples_per_split=320", "--plain"],
    ],
)
def test_origins_lead_to_the_values(flags, sources, tmp_path, cli, monkeypatch, recwarn):
    monkeypatch.setattr("scitfds.formats.blocks.MAX_BLOCK_ROWS", 70)
    monkeypatch.setattr("scitfds.building.spill._RUN_RECORDS", 10)
    words = ["--name=o", "--data_dir", tmp_path, "--splits", "train=0.7", "test=0.3", *flags]
    assert cli("convert", sources, *words).code == 0
    options = {"data_dir": tmp_path, "batch_size": 999, "origin": True, "shuffle": True}
    (batch,) = scitfds.batches("o", "test+train[5:]", features=["x"], **options)
    assert batch.keys() == {"x", "origin_file", "origin_row"}
    assert set(batch["origin_file"]) == {b"a.h5", "night/é.h5".encode()}
    assert_traced(batch, sources)


@pytest.fixture(scope="module")
def built(sources, tmp_path_factory):
    return scitfds.convert(
        sources, name="o", data_dir=tmp_path_factory.mktemp("o"), keep_order=True
    )


def test_load_columns_windows_and_mixtures_have_them(built, sources):
    ((inputs, labels),) = scitfds.load(
        built, batch_size=999, origin=True, labels=["y"], subset=[400, 7]
    )
    assert labels.keys() == {"y"} and inputs["origin_row"].numpy().tolist() == [100, 7]
    assert_traced({name: value.numpy() for name, value in inputs.items()}, sources)
    assert_traced(scitfds.columns(built, features=["origin_row", "x", "origin_file"]), sources)
    (batch,) = scitfds.batches(built, batch_size=999, origin=True, windows=scitfds.Windows(2, 1))
    np.testing.assert_array_equal(batch["future"]["origin_row"], batch["future"]["y"])
    other = scitfds.convert(sources / "a.h5", name="p", data_dir=built.data_dir_root)
    files = scitfds.columns([built, other], features=["origin_file"])["origin_file"]
    assert set(files) == {b"o/1.0.0:a.h5", b"p/1.0.0:a.h5", "night/é.h5".encode()}
    assert set(built.info.features) == {"x", "y"}


def test_without_them_the_error_says_to_rebuild(built, batches, tmp_path):
    with pytest.raises(DatasetError, match="Rebuild"):
        batches(name="stock_made", origin=True)
    with pytest.raises(UsageError, match="labels="):
        batches(origin=True, as_supervised=True)
    folder = shutil.copytree(built.data_dir, tmp_path / "copy")
    path = folder / "scitfds_origins-train.npy"
    assert path.stat().st_size < 128 + 4 * 601
    path.write_bytes(path.read_bytes()[:-1] + b"\x07")
    assert len(scitfds.batches(folder, batch_size=1)) == 601
    with pytest.raises(DatasetError, match="altered"):
        scitfds.batches(folder, batch_size=1, origin=True)


def test_cubes_and_pictures(tmp_path, cli):
    write_universes(tmp_path / "u", 2)
    config = '{"name": "t", "cube_size": 4, "split_fractions": [1, 0, 0]}'
    where = ["--data_dir", tmp_path, "--manual_dir"]
    assert cli("build", "cosmo_universe", *where, tmp_path / "u", "--config", config).code == 0
    features = ["origin_row", "cube_index", "origin_file", "universe"]
    found = scitfds.columns("cosmo_universe/t", features=features, data_dir=tmp_path)
    assert (found["origin_row"] == found["cube_index"]).all()
    assert all(map(bytes.startswith, found["origin_file"], found["universe"]))
    for n in range(4):
        (folder := tmp_path / "p" / f"class{n % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), n).save(folder / f"{n}.png")
    assert cli("build", "image_archive", *where, tmp_path / "p").code == 0
    found = scitfds.columns(
        "image_archive", "all", features=["origin_file", "image"], data_dir=tmp_path
    )
    for name, image in zip(found["origin_file"], found["image"], strict=True):
        assert Image.open(tmp_path / "p" / name.decode()).getpixel((0, 0)) == image.flat[0]
