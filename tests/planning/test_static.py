"""--static: fields that all rows share, stored once."""

import json
import shlex
import shutil
from pathlib import Path

import google_crc32c
import numpy as np
import pytest
import xarray as xr

import scitfds
from scitfds import ScitfdsError
from scitfds.storage.dataset import StoredDataset, folder_of
from scitfds.storage.meaning.stored import stored_fills, stored_meanings
from scitfds.storage.shelves import CacheFolder
from scitfds.storage.static import open_static
from scitfds.storage.stores import Ranges
from scripts.benchmarking.serving import LOOPBACK, nginx
from tests.catalog.pages import Page
from tests.planning.helpers import commands_in, numbers, planned, write
from tests.planning.weather import GRID, HEIGHT, write_anemoi, write_constants, write_month
from tests.support import assert_same_bits, require, run_python

ON_GRID = ("lat", "lon")


@pytest.fixture
def weather(tmp_path):
    for month in ("2020-01", "2020-02"):
        write_month(tmp_path / "weather" / "days", month)
    write_constants(tmp_path / "weather" / "constants.nc")
    return tmp_path / "weather"


def static_of(conversion):
    return {one.name: next(one.read(0, 1))[one.name][0] for one in conversion.static}


def saved(builder, name="orography"):
    return np.load(Path(builder.data_dir) / f"static-{name}.npy")


def test_inspect_offers_a_file_of_its_own(weather, offers):
    stored = offers(weather, "--static")
    assert stored.counts == {"train": 60} and stored.names == {"t2m", "time"}
    assert_same_bits(saved(stored.builder), HEIGHT)
    assert stored.metadata["units"]["orography"] == "m"
    assert stored.metadata["axes"]["orography"] == ["lat", "lon"]


@pytest.mark.parametrize(
    ("source", "word"),
    [
        ("", "orography"),
        ("", "constants.nc"),
        ("days", "constants.nc"),
        ("days/*.nc", "{}/constants.nc"),
        ("days", "{}/constants.nc:orography"),
    ],
)
def test_ways_to_name_it(weather, source, word):
    found = planned(weather / source, static=word.format(weather), unpack=True)
    assert found.counts == {"train": 60}
    assert_same_bits(static_of(found)["orography"], HEIGHT)


def test_a_name_chooses_within_a_file(weather):
    fields = {"z": (ON_GRID, HEIGHT), "land": (ON_GRID, HEIGHT > 9)}
    path = write_constants(weather / "constants.nc", **fields)
    assert {*static_of(planned(weather, static=[path], unpack=True))} == {"z", "land"}
    for options in ({"static": [path, "z"]}, {"static": "z"}, {"static": [path], "skip": "land"}):
        found = planned(weather, unpack=True, **options)
        assert [*static_of(found)] == ["z"]
        assert ("land" in found.skipped) == ("skip" not in options)


def test_a_numpy_file_takes_the_features_axes(weather):
    np.save(weather / "height.npy", np.asfortranarray(HEIGHT).astype(">f4"))
    found = planned(weather / "days", static=[weather / "height.npy"], unpack=True)
    assert_same_bits(static_of(found)["height"], HEIGHT)
    assert found.metadata["axes"]["height"] == ["lat", "lon"]
    assert {*found.metadata["coordinates"]["height"]} == {"lat", "lon"}


def test_it_is_unpacked_and_loses_a_lone_time(weather):
    packing = {"dtype": "i2", "scale_factor": 0.5, "add_offset": 1000.0, "_FillValue": -9999}
    height = np.where(HEIGHT > 2500, np.nan, HEIGHT)[None]
    grid = {"time": np.array(["1979-01-01"], "M8[ns]"), **GRID}
    path = write_constants(weather / "constants.nc", grid, {"z": packing}, z=(tuple(grid), height))
    found = planned(weather, static="z", unpack=True)
    np.testing.assert_array_equal(static_of(found)["z"], xr.load_dataset(path).z[0])
    assert found.metadata["axes"]["z"] == ["lat", "lon"] and "time" not in found.metadata["arrays"]


def test_raw_keeps_its_fill_value(weather, convert):
    height = np.where(HEIGHT > 2500, np.nan, HEIGHT)
    write_constants(weather / "c.nc", encoding={"z": {"_FillValue": -1}}, z=(ON_GRID, height))
    built = convert(weather / "days/2020-01.nc", static=[weather / "c.nc"], raw=True).builder
    stored = StoredDataset(built.data_dir)
    assert stored_fills([stored])["z"] == (-1,) and saved(built, "z").min() == -1
    assert stored_meanings(stored, "")[""]["z"].axes == ["lat", "lon"]


@pytest.mark.parametrize("budget", [0, 1 << 20])
def test_copies_must_agree(tmp_path, convert, monkeypatch, budget):
    monkeypatch.setattr("scitfds.planning.propose.static._MOST_COMPARED_BYTES", budget)
    for month in range(1, 5):
        write_month(tmp_path / "in", f"2020-0{month}", z=(ON_GRID, HEIGHT + (month == 1)))
    with pytest.raises(ScitfdsError, match=r"in '2020-01.nc' it differs from that in 2020-02.nc"):
        convert(tmp_path / "in", static="z", unpack=True)
    assert not [*(tmp_path / "data").rglob("*.npy")]


def test_a_field_that_is_written_at_every_time(tmp_path):
    heights = np.repeat(HEIGHT[None], 31, 0)
    path = write_month(tmp_path, "2020-01", z=(("time", *ON_GRID), heights))
    assert_same_bits(static_of(planned(path, static="z"))["z"], HEIGHT)
    with pytest.raises(ScitfdsError, match=r"'t2m' is not static: in 'row 1 of 2020-01.nc'"):
        planned(path, static="t2m")
    path = write(tmp_path / "plain.h5", {"u": numbers(31, 8, 12), "z": heights})
    assert_same_bits(static_of(planned(path, static="z"))["z"], HEIGHT)


def test_one_in_each_group(tmp_path):
    arrays = {f"run_{n}/u": numbers(5, 8, 12, seed=n) for n in range(3)}
    path = write(tmp_path / "a.h5", arrays | {f"run_{n}/mask": HEIGHT > 99 for n in range(3)})
    found = planned(path, static="mask")
    assert found.counts == {"train": 3} and ("mask",) not in found.fields
    assert_same_bits(static_of(found)["mask"], HEIGHT > 99)


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({**GRID, "lat": GRID["lat"][::-1]}, "the values in 'lat'"),
        ({"latitude": GRID["lat"][::-1], "longitude": GRID["lon"]}, "the values in 'lat'"),
        ({**GRID, "lat": GRID["lat"][:4]}, "4 values along 'lat', but the features of"),
    ],
)
def test_another_grid_is_refused(weather, grid, cause):
    height = HEIGHT[: len(next(iter(grid.values())))]
    write_constants(weather / "constants.nc", grid, z=(tuple(grid), height))
    with pytest.raises(ScitfdsError, match=cause):
        planned(weather, static="z", unpack=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"static": "hight"}, "names 'hight', which is no file, and no array.*'mask'"),
        ({"static": "words"}, "takes arrays of numbers"),
        ({"static": ["u", "mask", "words"]}, "leaves nothing"),
        ({"static": "mask", "tile": 4}, "exclude each other"),
    ],
)
def test_refusals(tmp_path, options, cause):
    arrays = {"u": numbers(5, 8, 12), "mask": HEIGHT, "words": np.array([b"a", b"b"])}
    with pytest.raises(ScitfdsError, match=cause):
        planned(write(tmp_path / "a.h5", arrays), **options)


@pytest.mark.parametrize("seed", range(8))
def test_pieces_of_any_size_give_the_array(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    values = numbers(*rng.integers(1, 9, rng.integers(0, 5)), dtype=rng.choice(["f2", ">i8", "c8"]))
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", most := int(rng.integers(8, 200)))
    path = write(tmp_path / "a.h5", {"u": numbers(50), "y": numbers(50), "field": values})
    (table,) = planned(path, static="field").static
    assert max(piece.nbytes for piece in table.pieces()) <= most
    np.testing.assert_array_equal(np.concatenate([*table.pieces()]), values.ravel())


@pytest.mark.parametrize("cached", [False, True])
def test_any_run_of_blocks_can_be_checked(tmp_path, convert, cached):
    fields = {"A b": numbers(700, 600), "a_b": numbers(3, dtype="u1")}
    path = write(tmp_path / "a.h5", {"u": numbers(5, 4), "y": numbers(5), **fields})
    stored = StoredDataset(convert(path, static=[*fields]).builder.data_dir)
    cache = CacheFolder.of(tmp_path / "cache", None) if cached else None
    for feature in stored.static:
        found = open_static(stored, feature, cache)
        content = bytes(found.store.read(0, 0, found.size))
        assert content[found.start :] == fields.pop(feature.name).tobytes()
        starts = np.arange(0, found.size, 4096 * 7)
        sizes = np.minimum(4096 * 3, found.size - starts)
        around = found.blocks.crcs_around(Ranges(starts * 0, starts, sizes, starts))
        for start, size, before, after in zip(starts, sizes, *around, strict=True):
            assert google_crc32c.extend(int(before), content[start : start + size]) == after
    assert not fields


def test_its_life_with_the_dataset(weather, tmp_path, cli):
    where = ["--name", "w", "--data_dir", tmp_path / "data"]
    outside = shutil.move(weather / "constants.nc", tmp_path / "constants.nc")
    words = ["convert", weather, "--unpack", "--static", outside, *where]
    verify = ["verify", *where[1:], "--manual_dir", weather]
    assert cli(*words).code == 0 and "up to date" in cli(*words).err
    write_month(weather / "days", "2020-03")
    assert cli(*words, "--append").code == 0
    folder = tmp_path / "data/w/1.1.0"
    assert_same_bits(np.load(folder / "static-orography.npy"), HEIGHT)
    assert "every value matches" in cli(*verify).out
    assert str(tmp_path) not in (folder / "scitfds_manifest.json").read_text()

    write_constants(outside, orography=(ON_GRID, HEIGHT + 1, {"units": "m"}))
    assert "constants.nc has changed" in cli(*words).err
    assert "static field 'orography' is not that of the sources" in cli(*verify).out
    np.save(folder / "static-orography.npy", HEIGHT + 1)
    assert "static-orography.npy: altered" in cli(*verify[:-2]).out

    np.save(folder / "static-mine.npy", HEIGHT)
    assert cli("convert", weather, "--unpack", *where, "--overwrite").code == 0
    assert [path.name for path in folder.glob("*static*")] == ["static-mine.npy"]


def test_an_append_must_bring_the_same_field(tmp_path, convert):
    def append(month, height):
        write_month(tmp_path / "in", month, z=(ON_GRID, height))
        return convert(tmp_path / "in", name="w", static="z", unpack=True, append=True)

    append("2020-01", HEIGHT)
    assert append("2020-02", HEIGHT).counts == {"train": 60}
    with pytest.raises(ScitfdsError, match=r"2020-03.nc: .*static field 'z'"):
        append("2020-03", HEIGHT + 1)


@pytest.mark.parametrize("fault", ["cut", "gone", "sums", "shape"])
def test_a_damaged_field_is_refused_on_opening(weather, convert, fault):
    folder = Path(convert(weather, static="orography", unpack=True).builder.data_dir)
    file, listed = folder / "static-orography.npy", folder / "scitfds_manifest.json"
    if fault == "cut":
        file.write_bytes(file.read_bytes()[:-1])
    elif fault == "shape":
        manifest = json.loads(listed.read_text())
        manifest["static"][0]["shape"].reverse()
        listed.write_text(json.dumps(manifest))
    else:
        (file if fault == "gone" else folder / "scitfds_static_checksums.bin").unlink()
    stored = StoredDataset(folder)
    with pytest.raises(ScitfdsError, match="static"):
        open_static(stored, *stored.static, None)


def test_a_plan_keeps_its_file(weather, tmp_path, cli):
    words = [weather / "days", "--unpack", "--static", weather / "constants.nc", "--name", "w"]
    assert str(weather / "constants.nc") in commands_in(cli("inspect", *words).out)[0]
    assert cli("inspect", *words, "--save_plan", tmp_path / "plan.json").code == 0
    built = scitfds.convert(plan=tmp_path / "plan.json", data_dir=tmp_path / "data")
    assert_same_bits(saved(built), HEIGHT)


@pytest.mark.parametrize("most_values", [100, 1 << 18])
def test_inspect_offers_what_is_in_no_example(tmp_path, offers, monkeypatch, most_values):
    monkeypatch.setattr("scitfds.planning.propose.metadata._MAX_VALUES", most_values)
    fields = {"u": (("time", *ON_GRID), numbers(30, 20, 24)), "z": (ON_GRID, numbers(20, 24))}
    path = write_constants(tmp_path / "a.nc", {}, **fields)
    assert any("add: --static z" in notice for notice in planned(path).notices)
    stored = offers(path, "--static")
    assert stored.names == {"u"} and "skipped" not in stored.metadata
    assert_same_bits(saved(stored.builder, "z"), fields["z"][1])


def test_a_grid_too_large_for_metadata_is_offered(tmp_path, offers, monkeypatch):
    monkeypatch.setattr("scitfds.planning.propose.metadata._MAX_VALUES", 10)
    store = write_anemoi(tmp_path / "era.zarr")
    stored = offers(tmp_path / "era.zarr", "--static")
    for name in ("latitudes", "longitudes"):
        assert_same_bits(saved(stored.builder, name), store[name][:])


@pytest.mark.parametrize("knows_the_folder", [True, False])
def test_the_catalog_lists_it_and_rebuilds_it(
    weather, tmp_path, cli, monkeypatch, knows_the_folder
):
    where = ["--data_dir", tmp_path / "data"]
    words = ["--static", "constants.nc", "--split_at", "time", "test=2 Feb 2020"]
    assert cli("convert", weather, "--name", "w", *words, *where).code == 0
    if not knows_the_folder:
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another_machine"))
    assert cli("catalog", *where, "--out", tmp_path / "site", "--format", "markdown").code == 0
    page = Page.of(tmp_path / "site/w.md")
    assert "| orography | float32 | (8, 12) | m | Static" in (
        tmp_path / "site/w.md"
    ).read_text().replace("\\", "")
    (line,) = (code for kind, code in page.snippets() if kind == "sh")
    again = shlex.split(line.replace("SOURCES", str(weather)))[1:]
    assert cli(*again, "--data_dir", tmp_path / "again").code == 0
    assert scitfds.info("w", tmp_path / "again").splits == {"train": 32, "test": 28}
    assert_same_bits(np.load(tmp_path / "again/w/1.0.0/static-orography.npy"), HEIGHT)


def test_tfds_alone_opens_the_dataset(weather, convert):
    built = convert(weather, static="orography", unpack=True).builder
    script = """
import sys
import tensorflow_datasets as tfds
rows = tfds.load("made_0", split="train", data_dir=sys.argv[1])
print(len(list(rows)), sorted(rows.element_spec), "scitfds" in sys.modules)
"""
    assert run_python("-c", script, built.data_dir_root).out.strip() == "60 ['t2m', 'time'] False"


def test_on_a_server(weather, tmp_path, convert, cli):
    require("nginx")
    folder = Path(convert(weather, static="orography", unpack=True).builder.data_dir)
    with nginx(tmp_path) as port:
        url = f"http://{LOOPBACK}:{port}/data"
        assert scitfds.info("made_0", url).features["orography"].static
        stored = StoredDataset(folder_of("made_0", url, None))
        found = open_static(stored, *stored.static, None)
        assert bytes(found.store.read(0, found.start, found.size)) == HEIGHT.tobytes()
        assert cli("verify", "made_0", "--data_dir", url).code == 0
        np.save(folder / "static-orography.npy", HEIGHT + 1)
        assert "static-orography.npy: altered" in cli("verify", "made_0", "--data_dir", url).out
