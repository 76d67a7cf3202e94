"""`scitfds build --append` on the packaged datasets."""

import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds
from PIL import Image

import scitfds
from tests.building.test_appending import scramble
from tests.datasets.helpers import zip_folder
from tests.support import run_python, stock_examples, write_universe

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def run(cli, source, tmp_path):
    def run(*words, code=0, data="data"):
        done = cli(*words, "--manual_dir", source, "--data_dir", tmp_path / data)
        assert done.code == code, done
        return done.err

    return run


def test_universes_go_where_a_whole_build_puts_them(run, source, tmp_path):
    def universes(folder):
        splits = tfds.builder_from_directory(folder).info.splits
        return {row["universe"]: s for s in splits for row in stock_examples(folder, s)}

    build = "build", "cosmo_universe", "--config", '{"name": "small", "cube_size": 4}'
    for number in range(40):
        write_universe(source / f"u{number}.hdf5", 4, number)
        if number == 29:
            run(*build)
    run(*build, data="whole")
    run(*build, "--append")
    run("verify", "cosmo_universe/small")
    grown = universes(tmp_path / "data/cosmo_universe/small/1.1.0")
    whole = universes(tmp_path / "whole/cosmo_universe/small/1.0.0")
    assert universes(tmp_path / "data/cosmo_universe/small/1.0.0").items() <= grown.items()
    assert grown == whole and {whole[b"u%d.hdf5" % n] for n in range(30, 40)} != {"train"}
    scramble(*source.iterdir())
    write_universe(source / "u40.hdf5", 4)
    run(*build, "--append")
    write_universe(source / "u41.hdf5", 4, redshifts=np.arange(4.0))
    assert "u41.hdf5: it cannot be appended" in run(*build, "--append", code=1)


def test_booster_days_continue_the_clock(run, source, tmp_path):
    def write_day(name, start, stop):
        rows = np.arange(start, stop)
        times = pd.to_datetime(1_583_816_400_000 + 66 * rows, unit="ms")
        pd.DataFrame({"time": times, "B:VIMIN": rows * 1.0}).to_csv(source / name, index=False)

    write_day("b.csv", 100, 150)
    run("build", "booster_timeseries")
    write_day("a.csv", 148, 180)
    assert "dropped 2 row" in run("build", "booster_timeseries", "--append")
    run("verify", "booster_timeseries")
    scramble(*source.iterdir())
    write_day("c.csv", 190, 200)
    run("build", "booster_timeseries", "--append")
    where = {"split": "test", "data_dir": tmp_path / "data"}
    windows = scitfds.Windows(2, 1)
    (batch,) = scitfds.batches("booster_timeseries", batch_size=99, windows=windows, **where)
    assert batch["past"]["B:VIMIN"][:, 0].tolist() == [*range(140, 178), *range(190, 198)]
    assert len(tfds.load("booster_timeseries", **where)) == 50
    assert len(tfds.load("booster_timeseries:1.0.0", **where)) == 10
    script = f"""
import sys, tensorflow_datasets as tfds
builder = tfds.builder("booster_timeseries", data_dir={str(tmp_path / "data")!r})
print(builder.info.splits["test"].num_examples, "scitfds" in sys.modules)
"""
    assert run_python("-c", script).out.split() == ["50", "False"]
    write_day("d.csv", 0, 20)
    refusal = run("build", "booster_timeseries", "--append", code=1)
    assert "d.csv" in refusal and "belongs before" in refusal and "--overwrite" in refusal


def test_pictures_keep_their_classes(run, source, tmp_path):
    def draw(path, shade):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((2, 2, 3), shade, "u1")).save(path)

    for shade, name in enumerate(["train/cat/a", "train/dog/b", "test/cat/c"]):
        draw(source / f"{name}.png", shade)
    run("build", "image_archive")
    draw(source / "train/dog/d.png", 3)
    run("build", "image_archive", "--append")
    draw(tmp_path / "more/dog/e.png", 4)
    zip_folder(tmp_path / "more/dog", source / "test/dog.zip")
    run("build", "image_archive", "--append")
    run("verify", "image_archive")
    folder = tmp_path / "data/image_archive/default/1.2.0"
    rows = [(split, row) for split in ("train", "test") for row in stock_examples(folder, split)]
    found = {row["image"].max(): (split, row["label"]) for split, row in rows}
    assert [found[n] for n in range(5)] == [
        *[("train", 0), ("train", 1), ("test", 0)],
        *[("train", 1), ("test", 1)],
    ]
    draw(source / "train/ant/f.png", 5)
    assert "f.png: it cannot be appended" in run("build", "image_archive", "--append", code=1)
