"""A dataset's folder names none of its author's folders, and works the same for it."""

import os
import re
import shutil
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest

import scitfds
from scitfds import ScitfdsError, ScitfdsWarning
from scitfds.storage.privacy import Disguise
from tests import builders
from tests.building.test_ownership import contents
from tests.planning.helpers import write

USER = "marie_sklodowska"


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / USER).mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_STATE_HOME")
    return home


@pytest.fixture(params=["remembered", "lost", "damaged"])
def forget(request, home):
    def forget():
        for file in home.glob(".local/state/scitfds/*") if request.param != "remembered" else ():
            file.unlink() if request.param == "lost" else file.write_text('{"sources": 1}')

    forget.is_real = request.param != "remembered"
    return forget


def assert_anonymous(folder, tmp_path):
    found = contents(folder)
    words = USER.encode(), tmp_path.name.encode(), tmp_path.parent.name.encode()
    assert (
        found
        and [name for name, content in found.items() if any(w in content for w in words)] == []
    )


def day(path, number, linked):
    write(linked, {"x": np.full((4, 2), float(number))})
    write(path, {"id": np.arange(4)}, {"/": {"day": number}})
    with h5py.File(path, "a") as file:
        file["x"] = h5py.ExternalLink(str(linked), "x")


@pytest.mark.parametrize("place", ["near", "far"])
def test_a_conversion_with_a_table_and_links(home, tmp_path, cli, forget, place):
    source, data = (home if place == "near" else tmp_path) / "runs", tmp_path / "data"
    (table := home / "my tables" / "t.csv").parent.mkdir()
    table.write_text("id,weight\n0,5\n1,6\n2,7\n3,8\n")
    options = {"name": "runs", "data_dir": data, "table": table, "on": "id"}
    for number, folder in enumerate(["may", "may", "june", "may"]):
        day(source / folder / f"{number}.h5", number, home / f"raw/{number}/x.h5")
        for append in True, False:
            built = scitfds.convert(f"{source}/*/*.h5", append=append, **options)
            forget()
    assert str(built.version) == "1.3.0" and scitfds.statistics(built)["x"].mean == 1.5
    origins = scitfds.columns(built, features=["origin_file"])["origin_file"][::4]
    assert origins.tolist() == [b"may/0.h5", b"may/1.h5", b"june/2.h5", b"may/3.h5"]
    assert_anonymous(data, tmp_path)
    verify = "verify", "runs", "--data_dir", data, "--manual_dir", source
    if forget.is_real and place == "far":
        link = Path(cli(*verify).err.split("error: ")[1].partition(": this source lay apart")[0])
        link.parent.mkdir()
        link.symlink_to(table)
    assert "every value matches" in (done := cli(*verify)).out, done
    shutil.rmtree(next(source.glob("elsewhere*"), tmp_path / "none"), ignore_errors=True)
    os.utime(home / "raw/0/x.h5", (1, 1))
    with pytest.raises(ScitfdsError, match=r"raw/0/x\.h5 has changed"):
        scitfds.convert(f"{source}/*/*.h5", **options)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", ScitfdsWarning)
        scitfds.data_source("runs", data_dir=data)
    assert any("has changed" in str(one.message) for one in said) != forget.is_real


def test_sources_whose_common_folder_is_above_the_home(home, tmp_path, forget):
    files = [write(home / "a.h5", {"x": np.ones((3, 2))}, {"/": {"n": 0}})]
    for number in range(1, 4):
        for append in True, False:
            built = scitfds.convert(files, name="runs", data_dir=tmp_path / "data", append=append)
            forget()
        path = (home if number % 2 == 0 else tmp_path / "scratch") / f"{number}/a.h5"
        files.insert(0, write(path, {"x": np.ones((3, 2))}, {"/": {"n": number}}))
    assert len(set(scitfds.columns(built, features=["origin_file"])["origin_file"])) == 3
    assert_anonymous(tmp_path / "data", tmp_path)


OWN = """
import dataclasses
import tensorflow_datasets as tfds
from tests import builders

@dataclasses.dataclass
class Config(tfds.core.BuilderConfig):
    gains: str = ""
    key: str = "/entry/x"

class Telling(builders.Series):
    BUILDER_CONFIGS = [Config(name="default")]

    def _plan(self, sources):
        said = {"read": [*map(str, sources.files)], str(sources.root): f"see '{__file__}'"}
        plan = super()._plan(sources)
        text = f"From {sources.root}/0.h5"
        return dataclasses.replace(plan, metadata=said, notes=said, description=text)
"""


def test_a_users_builder_and_its_catalog(home, tmp_path, cli, forget):
    (home / "telling").mkdir()
    (home / "telling/telling.py").write_text(OWN)
    source, data = builders.write_series(home / "in", 2), tmp_path / "data"
    words = "build", home / "telling", "--data_dir", data, "--config"
    config = f'{{"name": "mine", "gains": "{home}/gains.json"}}'
    assert cli(*words, config, "--manual_dir", source).code == 0
    forget()
    assert "Reusing" in cli(*words, config).err
    assert "gains has changed" in cli(*words, config.replace("gains.", "old/gains.")).err
    shutil.copy(source / "0.h5", source / "2.h5")
    assert "Appending" in cli(*words, config, "--manual_dir", source, "--append").err
    forget()
    site = "catalog", "--data_dir", data, "--out"
    assert cli(*site, data / "site", "--url", "https://example.org/data").code == 0
    assert_anonymous(data, tmp_path)
    assert b'"key": "/entry/x"' in contents(data)["telling/mine/1.1.0/scitfds_manifest.json"]
    assert cli(*site, tmp_path / "site").code == 0
    pages = b"".join(contents(tmp_path / "site").values()).decode(errors="replace")
    assert f"--manual_dir {'SOURCES' if forget.is_real else source}" in pages


def test_a_home_that_cannot_be_written(home, tmp_path):
    (home / ".local").touch()
    built = builders.prepare(builders.Series(data_dir=tmp_path), builders.write_series(home / "in"))
    assert len(scitfds.data_source(built)) == 60


@pytest.mark.parametrize(
    ("root", "name", "told"),
    [
        ("/home/me/a", "b/c.h5", "b/c.h5"),
        ("/data", "me/c.h5", "me/c.h5"),
        ("/home/me/a", "/home/me/b/c.h5", "../b/c.h5"),
        ("/home/me/a", "/scratch/b/c.h5", None),
        ("/scratch/a", "../../home/me/c.h5", None),
        ("/home/you/a", "/home/me/c.h5", None),
        ("/lustre/fs/a", "/lustre/fs/me/c.h5", None),
        ("/home", "me/c.h5", None),
        ("/", "scratch/c.h5", None),
    ],
)
def test_no_name_spells_the_way_from_the_top(monkeypatch, root, name, told):
    monkeypatch.setenv("HOME", "/home/me")
    found = Disguise(root).name(name)
    assert found == told or (told is None and re.fullmatch(r"elsewhere-\w{8}/c\.h5", found))
    assert Disguise(root).name(found) == found
