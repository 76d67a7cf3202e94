"""Previews of sources that are read where they lie."""

import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest

import scitfds
from scitfds.catalog import drawing
from scitfds.catalog.overview import overview_of
from scitfds.catalog.records import Records
from scitfds.catalog.sampling import SampleLimits
from scitfds.catalog.schema import features_of
from scitfds.catalog.series import Stated, lines_of
from scitfds.catalog.sources import Sources
from scitfds.inplace.taking import Taken
from scitfds.tf.stored import open_stored
from tests.catalog.misleading import contest
from tests.catalog.pages import Page
from tests.support import write_universes


def images(folder):
    random = np.random.default_rng(0)
    with h5py.File(folder / "a.h5", "w") as file:
        file.attrs["synthetic"] = True
        values = random.normal(size=(60, 16, 16))
        file.create_dataset("x", data=values, chunks=(7, 16, 16), compression="gzip")
        file["x"].attrs["units"] = "K"
        file["y"], file["height"] = np.arange(60) % 3, random.normal(size=(16, 16))
    return {"label": "y", "static": ["height"], "splits": {"train": 0.8, "test": 0.2}}


def table(folder):
    frame = pd.DataFrame({"kind": pd.Categorical(["cat", "dog", "dog"] * 20)})
    frame["note"], frame["mass"] = [f"é{n % 4 % 3 > 1}" for n in range(60)], np.arange(60) / 4
    frame["hits"] = [np.arange(n % 5, dtype="f4") for n in range(60)]
    frame.to_parquet(folder / "a.parquet", row_group_size=25)
    return {"label": "kind", "keep_order": True}


def series(folder):
    frame = pd.DataFrame({"time": pd.date_range("2020", periods=50, freq="h")})
    frame.assign(level=np.sin(np.arange(50) / 9)).to_csv(folder / "a.csv", index=False)
    return {"keep_order": True}


def universes(folder):
    write_universes(folder, 3)
    return {"per": "file", "arrays": ["full", "unitPar"], "rename": {"file": None}}


@pytest.fixture
def undrawn(monkeypatch):
    """Pictures are chosen but not drawn, which is slow where memory is traced."""
    monkeypatch.setattr(drawing, "drawn", lambda gallery: gallery)
    monkeypatch.setattr(drawing, "draw_thumbnail", lambda gallery: None)


def sections(preview):
    page = Page(preview._repr_html_())
    return page, {one.attributes["id"]: " ".join(one.text.split()) for one in page.all("section")}


@pytest.mark.parametrize("layout", [images, table, series, universes])
def test_it_is_that_of_the_converted_dataset(tmp_path, layout):
    (source := tmp_path / "source").mkdir()
    options, before = layout(source), sorted(source.rglob("*"))
    ours = scitfds.preview(scitfds.open(source, **options))
    assert sorted(source.rglob("*")) == before
    theirs = scitfds.preview(scitfds.convert(source, name="a", data_dir=tmp_path, **options))
    (page, shown), (stored_page, stored) = sections(ours), sections(theirs)
    assert shown["statistics"] == stored["statistics"]
    assert "Exact: from all" in shown["statistics"]
    static = "stored once for all examples. tfds.load passes it over", "the same for all examples"
    assert shown["features"] == stored["features"].replace(*static)
    assert page.texts("h3") == stored_page.texts("h3")
    assert len(page.all("img")) == len(stored_page.all("img")) > 0
    assert ("Synthetic data." in page.text) == ("(synthetic)" in repr(ours)) == (layout is images)
    assert not [word for word in ("tfds", "Shards", "Built", "stored") if word in page.text]
    (title, *features), (stored_title, *same) = repr(ours).splitlines(), repr(theirs).splitlines()
    assert features == same
    assert title.split(":")[1].split(";")[0] == stored_title.split(":")[1].split(";")[0]


@pytest.mark.parametrize("storage", [{}, {"chunks": (64, 64, 64, 4), "compression": "gzip"}])
def test_only_the_middle_of_a_huge_example_is_read(tmp_path, storage, undrawn):
    with h5py.File(tmp_path / "u.h5", "w") as file:  # 4 GiB, of which little is on the disk
        full = file.create_dataset("full", (1024, 1024, 512, 4), "i2", fill_time="ifset", **storage)
        full[512, 512, 256], full[0, 0, 0], file["target"] = 7, 9, np.arange(4.0)
    opened = scitfds.open(tmp_path / "u.h5", per="file")
    tracemalloc.start()
    try:
        shown = overview_of(Sources(opened), "train", SampleLimits(example_bytes=1 << 20))
        assert tracemalloc.get_traced_memory()[1] < 200 << 20
    finally:
        tracemalloc.stop()
    rows = [row for row in shown.statistics.numbers if row.feature.name == "full"]
    assert {(row.high, row.is_exact) for row in rows} == {(7, False)}
    assert shown.cautions[0].endswith("middle of these large arrays: full.")
    assert shown.pictures.galleries[0].title == "full: projections"


def test_few_chunks_are_inflated_and_each_once(tmp_path, monkeypatch, undrawn):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        values = np.arange(5000.0).repeat(8).reshape(-1, 8)
        file.create_dataset("x", data=values, chunks=(50, 8), compression="gzip")
        file["y"] = np.arange(5000)
    chunks, read = [], Taken.read

    def noted(self, rows, regions=None):
        found = read(self, rows, regions)
        chunks.extend(np.unique(rows // 50).tolist() if "x" in found else ())
        return found

    monkeypatch.setattr(Taken, "read", noted)
    budget = SampleLimits(examples=100, read_bytes=10 * 50 * 72, exact_bytes=0)
    subject = Sources(scitfds.open(tmp_path / "a.h5"))
    sample = subject.sample("train", budget)
    assert len(chunks) == len({*chunks}) == 10
    assert [x[0] for x in sample.columns["x"]] == sample.columns["y"]
    assert len({int(y) // 50 for y in sample.columns["y"][:12]}) > 3
    said = overview_of(subject, "train", budget).sampling
    assert said.startswith("Not exact: from a sample taken from some chunks at random, 100 of")


@pytest.mark.parametrize("options", [{}, {"keep_order": True}])
def test_files_of_the_same_times_are_series_of_their_own(tmp_path, options):
    for level in (1, 2, 3):
        frame = pd.DataFrame({"time": pd.date_range("2020", periods=700, freq="h")})
        frame.assign(power=level + 0.5).to_parquet(tmp_path / f"m{level}.parquet")
    opened = scitfds.open(tmp_path, **options)
    stored = open_stored(scitfds.convert(tmp_path, name="a", data_dir=tmp_path / "d", **options))
    for subject in (Sources(opened), Records(stored, SampleLimits())):
        features = [*features_of(subject.dataset, subject.declared())]
        sample = subject.sample("train[100:]", SampleLimits())
        lines = lines_of(features, sample, Stated.by(subject.dataset))
        levels = {name: {*lines.columns["power"][rows]} for name, rows in lines.rows}
        assert levels == {f"m{level}.parquet": {level + 0.5} for level in (1, 2, 3)}


def test_a_split_that_lacks_the_label_has_a_preview(tmp_path, undrawn):
    (source := tmp_path / "source").mkdir()
    options = contest(source, np.random.default_rng(0))
    stored = scitfds.convert(source, name="a", data_dir=tmp_path / "data", **options)
    for dataset in (scitfds.open(source, **options), stored):
        for split, counted in {"test": [], "validation": ["Class balance: grade"]}.items():
            page, shown = sections(scitfds.preview(dataset, split))
            assert "grade string scalar Not in test." in shown["features"]
            assert [title for title in page.texts("h3") if "grade" in title] == counted


def test_a_y_beside_an_x_is_no_label(tmp_path):
    pd.DataFrame({"x": [1, 2, 3], "y": [4, 4, 5], "class": [0, 1, 0]}).to_parquet(tmp_path / "a.pq")
    subject = Sources(scitfds.open(tmp_path / "a.pq"))
    features = features_of(subject.dataset, subject.declared())
    assert [feature.name for feature in features if feature.is_label] == ["class"]


def test_it_imports_no_tensorflow(tmp_path):
    table(tmp_path)
    code = (
        "import scitfds, sys; scitfds.preview(scitfds.open(sys.argv[1]))._repr_html_();"
        "assert not {'tensorflow', 'tensorflow_datasets'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
