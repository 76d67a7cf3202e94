"""--tile, against slices of the sources. All data is synthetic."""

import collections
import itertools
import json
import shlex

import h5py
import numcodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow_datasets as tfds
import xarray as xr
import zarr

import scitfds
from scitfds.errors import ScitfdsError
from scitfds.planning.choices import Choices
from scitfds.planning.decide import decide_in_place
from scitfds.planning.read.handles import open_table
from scitfds.planning.survey import Survey, find_sources
from scitfds.support.types import Region
from tests.planning.helpers import Stored, column, commands_in, numbers, planned, write
from tests.planning.test_ome_zarr import store, write_image, write_pyramid
from tests.support import assert_same_bits, run_python


def corners_of(shape, tile, overlap=0):
    """In C order. The last along an axis ends at the edge."""
    steps = np.subtract(tile, overlap)
    along = ([*range(0, n - t, s), n - t] for n, t, s in zip(shape, tile, steps, strict=True))
    return list(itertools.product(*along))


def piece(values, corner, tile):
    return values[(..., *(slice(c, c + t) for c, t in zip(corner, tile, strict=True)))]


def listed_corners(found, split="train"):
    return [tuple(corner.tolist()) for corner in column(found, "tile_corner", split)]


def write_scans(folder, shapes, first=0):
    scans = {}
    for n, shape in enumerate(shapes, first):
        image = numbers(2, *shape, seed=n)
        scans[f"{n}.h5"] = {"image": image, "mask": image[0] > 50, "grade": n % 2, "site": n // 2}
        write(folder / f"{n}.h5", scans[f"{n}.h5"])
    return scans


def write_weather(path, days=5, rows=10, first=0):
    t2m = numbers(days, rows, 12, seed=first)
    axes = {"time": np.arange(days) + first, "lat": np.linspace(60, 40, rows), "lon": np.arange(12)}
    source = xr.Dataset({"t2m": (tuple(axes), t2m, {"units": "K"})}, axes)
    source.lat.attrs["units"] = "degrees_north"
    source.to_netcdf(path)
    return source


def test_volumes_of_different_sizes_keep_their_tiles_in_one_split(tmp_path, cli):
    scans = write_scans(tmp_path / "in", [(8, 9, 10), (12, 8, 8), (9, 13, 8), (8, 8, 8)])
    where = ["--data_dir", tmp_path / "data"]
    flags = shlex.split(
        "--per file --tile 6 6 6 --overlap 2 --label mask --splits train=0.75 test=0.25"
    )
    assert cli("inspect", tmp_path / "in", *flags, "--save_plan", tmp_path / "p.json").code == 0
    done = cli("convert", "--plan", tmp_path / "p.json", "--name", "scans", *where)
    assert done.code == 0, done.err
    assert (
        "every value matches" in cli("verify", "scans", *where, "--manual_dir", tmp_path / "in").out
    )
    seen, homes = collections.defaultdict(list), collections.defaultdict(set)
    for split, examples in tfds.load("scans", data_dir=tmp_path / "data").items():
        for one in tfds.as_numpy(examples):
            name, corner = one["file"].decode(), tuple(one["tile_corner"])
            for key in ("image", "mask"):
                assert_same_bits(one[key], piece(scans[name][key], corner, (6, 6, 6)))
            assert one["grade"] == scans[name]["grade"]
            seen[name].append(corner)
            homes[split].add(name)
    for name, scan in scans.items():
        assert sorted(seen[name]) == corners_of(scan["mask"].shape, (6, 6, 6), 2)
    assert (len(homes["train"]), len(homes["test"])) == (3, 1)
    inputs, _ = scitfds.info("scans", tmp_path / "data").supervised_keys
    assert set(inputs) == {"image", "grade", "site"}


@pytest.mark.parametrize("seed", range(24))
def test_any_chunks_tiles_and_slabs_give_the_slices(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", int(rng.choice([1, 300, 3000])))
    monkeypatch.setattr("scitfds.formats.blocks.MAX_BLOCK_BYTES", int(rng.choice([3000, 10**5])))
    rank, per, in_order = 1 + seed % 3, ("row", "group")[seed // 3 % 2], bool(seed // 6 % 2)
    tile = rng.integers(2, 6, rank)
    overlap, shapes = rng.integers(0, tile), tile + rng.integers(0, 9, (4, rank))
    shapes = shapes if per == "group" else shapes[[0] * 4]
    volumes = [rng.random(shape, "f4") for shape in shapes]
    arrays = {"x": np.stack(volumes), "id": np.arange(4)} if per == "row" else {}
    for n, volume in enumerate(volumes if per == "group" else ()):
        arrays |= {f"v{n}/x": volume, f"v{n}/id": np.array(n)}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for key, values in arrays.items():
            chunks = (
                tuple(rng.integers(1, np.add(values.shape, 1)).tolist()) if values.ndim else None
            )
            file.create_dataset(key, data=values, chunks=chunks, compression=chunks and "gzip")
    options = {"per": per, "tile": tile, "overlap": overlap, "keep_order": in_order}
    found, seen = planned(tmp_path / "a.h5", **options, splits={"a": 0.5, "b": 0.5}), []
    for split in "ab":
        own = [*zip(column(found, "id", split), listed_corners(found, split), strict=True)]
        for (n, corner), values in zip(own, column(found, "x", split), strict=True):
            assert_same_bits(values, piece(volumes[n], corner, tile))
        assert len(own) == found.counts[split] and len({n for n, _ in own}) == 2
        assert own == sorted(own) or not in_order
        seen += own
    every = [(n, c) for n, shape in enumerate(shapes) for c in corners_of(shape, tile, overlap)]
    assert sorted(seen) == every
    rows = rng.integers(0, len(every), 5)
    region = Region((0,), np.ones((5, 1), int), (1,))
    with open_table(found.tables[0]) as opened:
        taken = opened.take(rows, regions={("x",): region})["x",]
    assert_same_bits(taken, [piece(volumes[every[n][0]], every[n][1], tile)[1:2] for n in rows])


def test_the_stored_order_does_not_depend_on_the_chunks(tmp_path, convert, monkeypatch):
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", 64)
    orders = []
    for chunks in ((4, 4), (16, 4)):
        with h5py.File(tmp_path / f"{chunks[0]}.h5", "w") as file:
            file.create_dataset("x", data=numbers(16, 16), chunks=chunks)
        orders.append(
            convert(tmp_path / f"{chunks[0]}.h5", tile=[4, 4], keep_order=False)["tile_corner"]
        )
    assert_same_bits(*orders)


@pytest.mark.parametrize(
    ("shape", "chunks", "tile", "most"),
    [
        ((64, 64, 64), (32, 32, 32), (8, 8, 8), 1),
        ((64, 64, 64), (25, 25, 25), (16, 16, 16), 1.5),
        ((32, 64, 64), (1, 64, 64), (8, 8, 8), 1),
        ((16, 64, 64), (8, 32, 32), (8, 8), 1),
    ],
)
def test_chunks_are_not_inflated_over_and_over(shape, chunks, tile, most, tmp_path, monkeypatch):
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", 2048)
    zarr.create_array(tmp_path / "a.zarr", data=numbers(*shape) + 1, chunks=chunks)
    found, decoded = planned(tmp_path / "a.zarr", tile=tile), []
    plain = numcodecs.Zstd.decode

    def counted(*given):
        decoded.append(1)
        return plain(*given)

    monkeypatch.setattr(numcodecs.Zstd, "decode", counted)
    assert len(column(found, "data")) == np.prod(shape) // np.prod(tile)
    assert 1 <= len(decoded) / np.prod(-(-np.array(shape) // chunks)) <= most


@pytest.mark.parametrize(
    ("arrays", "tile", "shape", "count"),
    [
        ({"x": (8, 8, 8)}, [4, 4, 4], (4, 4, 4), 8),
        ({"x": (8, 8, 8, 2)}, [4, 4, 4], (4, 4, 4, 2), 8),
        ({"x": (3, 8, 8, 8)}, [4, 4, 4], (4, 4, 4), 24),
        ({"x": (3, 8, 8), "mask": (8, 8)}, [4, 4], (3, 4, 4), 4),
        ({"x": (20, 8, 8, 3), "y": (20,)}, [4, 4], (4, 4, 3), 80),
        ({"x": (20, 8, 8)}, ["1=4"], (8, 4), 40),
        ({"x": (40,)}, 8, (8,), 5),
    ],
)
def test_what_is_cut_needs_no_flag(arrays, tile, shape, count, tmp_path):
    path = write(tmp_path / "a.h5", {key: numbers(*some) for key, some in arrays.items()})
    found = planned(path, tile=tile)
    assert (found.fields["x",].shape, found.counts) == (shape, {"train": count})


def test_a_scene_keeps_its_coordinates_and_what_is_missing(tmp_path, convert):
    image = numbers(3, 16, 20) / 4
    image[:, :8, :8] = np.nan
    counts = np.where(np.isnan(image[0]), -1, 7).astype("i2")
    variables = {"image": (("band", "y", "x"), image), "counts": (("y", "x"), counts)}
    scene = xr.Dataset(variables, {"y": np.arange(16.0) * -30, "x": np.arange(20.0) * 30})
    packed = {"dtype": "i2", "scale_factor": np.float32(0.25), "_FillValue": -999}
    scene.to_netcdf(tmp_path / "a.nc", encoding={"image": packed, "counts": {"_FillValue": -1}})
    stored = convert(tmp_path / "a.nc", tile="X=10 y=8")
    corners = corners_of((16, 20), (8, 10))
    stored.assert_holds("tile_corner", corners)
    tiles = [scene.isel(y=slice(y, y + 8), x=slice(x, x + 10)) for y, x in corners]
    for name in ("image", "counts", "y", "x"):
        np.testing.assert_array_equal(stored[name], [tile[name].values for tile in tiles])
    features = scitfds.info(stored.builder.data_dir).features
    assert features["counts"].attributes["_FillValue"] == -1
    assert features["tile_corner"].columns == ("y", "x")
    assert stored.metadata["attributes"]["x"]["tile_axes"] == [None, 0]


def test_rows_bring_their_own_coordinates_and_their_origin(tmp_path, convert):
    sources = {"a.nc": write_weather(tmp_path / "a.nc")}
    sources["b.nc"] = write_weather(tmp_path / "b.nc", days=3, rows=13, first=5)
    folder = convert(tmp_path / "*.nc", tile=[6, 6], keep_order=False).builder.data_dir
    seen = set()
    for one in scitfds.batches(folder, "train", batch_size=1, origin=True):
        name, row, (y, x) = one["origin_file"][0], one["origin_row"][0], one["tile_corner"][0]
        name = name.decode() if isinstance(name, bytes) else name
        wanted = sources[name].isel(time=row, lat=slice(y, y + 6), lon=slice(x, x + 6))
        for key in ("t2m", "time", "lat", "lon"):
            assert_same_bits(one[key][0], wanted[key].values)
        seen.add((name, row, y, x))
    assert len(seen) == 5 * 2 * 2 + 3 * 3 * 2
    info = scitfds.info(folder)
    assert not info.coordinates and info.features["lat"].units == "degrees_north"


def test_what_lies_along_a_cut_axis_is_not_said_of_a_tile(tmp_path):
    arrays = {"x": numbers(30, 3, 40), "wavelength": np.arange(40.0), "band": np.arange(3.0)}
    said = {"x": {"columns": [f"c{n}" for n in range(40)]}}
    path = write(tmp_path / "a.h5", arrays, said)
    assert set(planned(path).metadata["coordinates"]["x"]) == {"wavelength", "band"}
    found = planned(path, tile=10)
    assert {k: [*some] for k, some in found.metadata["coordinates"].items()} == {
        "x": ["band"],
        "/": ["wavelength"],
    }
    assert "columns" not in found.metadata
    assert any("'wavelength'" in notice and "not cut" in notice for notice in found.notices)


def test_no_window_runs_from_tile_to_tile(tmp_path, convert):
    folder = convert(
        write(tmp_path / "a.h5", {"x": numbers(9, 8, 8)}), tile=[4, 4]
    ).builder.data_dir
    with pytest.raises(ScitfdsError, match="window"):
        next(
            iter(
                scitfds.batches(
                    folder, "train", batch_size=1, windows=scitfds.Windows(2, within=False)
                )
            )
        )


def test_a_key_and_a_label_go_by_the_volume(tmp_path):
    write_scans(tmp_path, [(8, 8, 4 + n) for n in range(12)])
    options = {"splits": {"train": 0.5, "test": 0.5}, "split_by": "site", "label": "grade"}
    renamed = {"tile_corner": "at", "mask": None}
    found = planned(tmp_path, per="file", tile=[4, 4, 4], rename=renamed, **options)
    train, test = (set(column(found, "site", split)) for split in ("train", "test"))
    assert not train & test and train | test == set(range(6))
    assert sum(len(column(found, "at", split)) for split in found.parts) == 4 * (1 + 8 + 12 + 12)


def test_an_append_tiles_the_new_volumes_and_keeps_the_shares(tmp_path, cli):
    folder, data_dir = tmp_path / "in", tmp_path / "data"
    options = {"per": "file", "tile": [4, 4, 4], "splits": {"train": 0.5, "test": 0.5}}
    write_scans(folder, [(8, 8, 8)] * 3)
    scitfds.convert(folder, name="grown", data_dir=data_dir, **options)
    write_scans(folder, [(8, 8, 7)] * 3, first=3)
    grown = Stored(scitfds.convert(folder, name="grown", data_dir=data_dir, append=True, **options))
    assert grown.counts == {"train": 24, "test": 24}
    assert not set(grown["file", "train"]) & set(grown["file", "test"])
    checked = cli("verify", "grown", "--data_dir", data_dir, "--manual_dir", folder)
    assert "every value matches" in checked.out


def test_ome_zarr_labels_are_cut_with_their_image(tmp_path):
    root = store(tmp_path / "a.zarr")
    image, cells = write_image(root)
    write_pyramid(root["labels"].create_group("wells"), cells[:, :, :1], "0.4")
    found, tile = planned(tmp_path / "a.zarr", tile=[2, 8, 8]), (2, 8, 8)
    corners = corners_of(image.shape[2:], tile)
    assert_same_bits(column(found, "image"), [piece(image, c, tile) for c in corners])
    assert_same_bits(column(found, "labels/cells"), [piece(cells, c, tile) for c in corners])
    flat = [piece(cells[:, :, :1], c[1:], tile[1:]) for c in corners]
    assert_same_bits(column(found, "labels/wells"), flat)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--tile 4 4 10", "too small for a tile of (4, 4, 10)"),
        ("--tile 2 2 2 2 2", "No feature has the 5 axes"),
        ("--tile q=4", "No feature has the axes ('q',)"),
        ("--tile 1=4 7=4", "not different axes"),
        ("--tile 4 0 4", "whole numbers of 1 or more"),
        ("--tile 4 4", "could lie along its axes"),
        ("--tile 4 4 4 --overlap 4", "leaves no step"),
        ("--tile 4 4 4 --overlap 1 1", "--overlap has 2 numbers"),
        ("--tile 4 4 4 --overlap 0=1", "the tiles lie along '1', '2', '3'"),
        ("--overlap 1", "--overlap needs --tile"),
        ("--tile 4 4 4 --splits train=0.5 test=0.5", "stay in one split"),
    ],
)
def test_bad_arguments_get_one_error(flags, cause, tmp_path, cli):
    write_scans(tmp_path / "in", [(8, 8, 8)])
    where = ["--name", "bad", "--data_dir", tmp_path / "data"]
    done = cli("convert", tmp_path / "in", "--per", "file", *flags.split(), *where)
    assert done.code and cause in done.err and "Traceback" not in done.err
    assert not list((tmp_path / "data").rglob("*.tfrecord*"))


def test_features_that_disagree_on_the_axes(tmp_path):
    path = write(tmp_path / "a.h5", {"x": numbers(8, 8), "mask": numbers(8, 7)})
    with pytest.raises(ScitfdsError, match=r"cut alike.*--skip"):
        planned(path, tile=[4, 4])


def write_vast(path, shape, chunks=True):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", shape, "f4", chunks=chunks)
    return path


@pytest.mark.parametrize(
    "shape",
    [
        (1500, 1500, 1500),
        (30000, 30000),
        (3, 30000, 9000),
        (900, 900, 900, 4),
        (40, 5000, 5000),
        (6 * 10**8,),
    ],
)
def test_the_refusal_of_a_vast_example_offers_tiles(shape, tmp_path, cli):
    path = write_vast(tmp_path / "a.h5", shape)
    asked = cli("convert", path, "--per", "file", "--name", "vast", "--data_dir", tmp_path / "data")
    assert asked.code == 1 and "over the 2 GiB limit" in asked.err
    (words,) = (words for words in commands_in(asked.err) if "--tile" in words)
    shown = cli("inspect", path, *words[words.index("--per") :])
    assert shown.code == 0 and "One example is a tile of" in shown.out


def test_the_offered_command_builds(tmp_path, answers, monkeypatch):
    monkeypatch.setattr("scitfds.planning.example_size.MAX_RECORD_BYTES", 4 * 150**3)
    monkeypatch.setattr("scitfds.planning.example_size._TILE_VALUES", 64**3)
    volume = numbers(150, 150, 150)
    stored = answers(write(tmp_path / "a.h5", {"x": volume}), "--per", "file", cause="2 GiB")[0]
    stored.assert_holds(
        "x", [piece(volume, c, (64,) * 3) for c in corners_of(volume.shape, (64,) * 3)]
    )


@pytest.mark.parametrize(
    ("tile", "cause"), [(900, "smaller --tile"), (2, "past the limit of 100,")]
)
def test_tiles_past_the_limits(tile, cause, tmp_path):
    with pytest.raises(ScitfdsError, match=cause):
        planned(write_vast(tmp_path / "a.h5", (1500,) * 3), tile=[tile] * 3)


def test_planning_can_allow_examples_of_any_size(tmp_path):
    choices = Choices(per="file")
    survey = Survey(find_sources([str(write_vast(tmp_path / "a.h5", (1500,) * 3))]), choices)
    assert decide_in_place(survey, choices, str).fields["x",].shape == (1500,) * 3


def test_memory_follows_the_tile_and_not_the_volume(tmp_path):
    program = """
import resource, sys
from scitfds.planning.read.parts import read_part
from scitfds.planning.choices import Choices
from scitfds.planning.conversion import conversion_of
from scitfds.planning.survey import Survey, find_sources
choices, sizes = Choices(tile=[128] * 3), []
for path in sys.argv[1:]:
    found = conversion_of(Survey(find_sources([path]), choices), choices)
    count = sum(len(b.keys) for p in found.parts["train"] for b in read_part(found.tables, p))
    sizes.append([count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss])
print(sizes)
"""
    paths = [write_vast(tmp_path / f"{n}.h5", (n,) * 3, (64,) * 3) for n in (384, 896)]
    done = run_python("-c", program, *paths)
    (few, small), (many, large) = json.loads(done.out or done.err)
    assert (few, many) == (27, 343) and large < 1.3 * small


def as_npy(folder, values):
    np.save(folder / "x.npy", np.asfortranarray(values))
    return {}


def as_parquet(folder, values):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(values)
    pq.write_table(pa.table({"x": tensors}), folder / "a.parquet", row_group_size=4)
    return {}


def as_compound(folder, values):
    write(folder / "a.h5", {"v": np.rec.fromarrays([values, values > 9], names="x,big")})
    return {}


def as_last_axis(folder, values):
    write(folder / "a.h5", {"x": np.moveaxis(values, 0, -1).astype(">u4")})
    return {"axis": -1, "zlib": True}


def as_files_beside(folder, values):
    write(folder / "x.h5", {"x": values})
    write(folder / "y.h5", {"y": values > 9})
    return {"beside": True}


def as_steps(folder, values):
    write(folder / "a.h5", {"run1/x": values[:2], "run2/x": values[2:]})
    return {"steps": True}


def as_stacked_groups(folder, values):
    write(folder / "a.h5", {"run1/x": values[:2], "run2/x": values[2:]})
    return {"stack": True}


def with_an_empty_file(folder, values):
    write(folder / "a.h5", {"x": values[:0]})
    write(folder / "b.h5", {"x": values})
    return {}


@pytest.mark.parametrize(
    "save",
    [
        as_npy,
        as_parquet,
        as_compound,
        as_last_axis,
        as_files_beside,
        as_steps,
        as_stacked_groups,
        with_an_empty_file,
    ],
)
def test_other_formats_and_layouts(save, tmp_path, convert):
    (folder := tmp_path / "in").mkdir()
    values = numbers(6, 7, 9, dtype="u4")
    stored = convert(folder, tile=[4, 4], **save(folder, values))
    name = next(name for name in ("x", "data") if name in stored.names)
    corners = corners_of((7, 9), (4, 4))
    stored.assert_holds(name, [piece(row, c, (4, 4)) for row in values for c in corners])


def test_ranges_of_time_divide_the_volumes(tmp_path):
    write_weather(tmp_path / "a.nc")
    found = planned(tmp_path / "a.nc", tile=[5, 6], split_at=["time", "test=3"])
    assert column(found, "time", "train") == [0] * 4 + [1] * 4 + [2] * 4
    assert column(found, "time", "test") == [3] * 4 + [4] * 4


def scene(path, hole=np.nan, dtype="f4", **more):
    image = numbers(2, 128, 160, dtype=dtype)
    image[:, :64, :70] = image[0, 96:, 128:] = hole
    variables = {"image": (("band", "y", "x"), image), "mask": (("y", "x"), image[1] > 50), **more}
    encoding = {"image": {"_FillValue": hole}}
    xr.Dataset(variables, {"x": np.arange(160.0)}).to_netcdf(path, encoding=encoding)
    return image


@pytest.mark.parametrize("hole, dtype", [(np.nan, "f4"), (-999, "i2")])
def test_tiles_with_no_values_are_left_out_when_asked(hole, dtype, tmp_path, offers, cli):
    image = scene(path := tmp_path / "scene.nc", hole, dtype)
    first, *others = commands_in(cli("inspect", path).out)
    assert "--skip_missing" in first and any(one[-3:] == ["--tile", "32", "32"] for one in others)
    stored = offers(path, "--skip_missing")
    kept = [corner for corner in corners_of((128, 160), (32, 32)) if max(corner) >= 64]
    assert [*map(tuple, stored["tile_corner"])] == kept
    stored.assert_holds(
        "mask",
        [piece(image[1] > 50, corner, (32, 32)).astype(stored["mask"][0].dtype) for corner in kept],
    )
    found = planned(path, tile=[32, 32], skip_missing=True)
    assert "Left out 4 of 20 tiles, in which all of 'image' is missing." in found.notices


def test_a_tile_stays_while_any_feature_has_a_value(tmp_path, cli):
    scene(path := tmp_path / "scene.nc", height=(("y", "x"), numbers(128, 160)))
    assert planned(path, tile=[32, 32], skip_missing=True).counts == {"train": 20}
    assert "--skip_missing" not in cli("inspect", path).out
    with pytest.raises(ScitfdsError, match="can be NaN or a fill value"):
        planned(path, tile=[32, 32], skip_missing=True, arrays="mask")
