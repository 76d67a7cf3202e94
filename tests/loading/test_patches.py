import collections
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow_datasets as tfds
import xarray as xr

import scitfds
from scitfds import Patches, ScitfdsError, Windows
from scitfds.loading.finishing import reading
from scitfds.storage import line_readers
from scitfds.transforms import Log1p, MeanNormalize, RandomCrop, RandomFlip, Standardize
from tests import builders
from tests.planning import weather
from tests.support import assert_same_bits

SIDES = [(24, 30, 36), (20, 41, 33), (33, 20, 20), (24, 30, 36), (21, 22, 50)]
LOADERS = [scitfds.batches, scitfds.load]
TINY_BUDGET = 1 << 17


def volume(n, sides):
    rng = np.random.default_rng(n)
    mask = np.zeros(sides, "u1")
    if n != 2:
        mask[2:12, 3:14, 4:15], mask[-1, -2, -1] = 1, 7
    image = rng.integers(0, 3000, (*sides, 2), "i2")
    return {"id": n, "name": f"v{n}", "image": image, "mask": mask, "dose": rng.random(3, "f4")}


def built(folder, sides, encoding="bytes", make=None, shape=None):
    examples = [volume(n, one) for n, one in enumerate(sides)]
    shape = shape or tuple(n[0] if len(set(n)) == 1 else None for n in zip(*sides, strict=True))
    features = {
        "id": np.int64,
        "name": tfds.features.Text(),
        "image": tfds.features.Tensor(shape=(*shape, 2), dtype=np.int16, encoding=encoding),
        "mask": tfds.features.Tensor(shape=shape, dtype=np.uint8, encoding=encoding),
        "dose": tfds.features.Tensor(shape=(3,), dtype=np.float32),
    }
    if make:
        return make(folder, features, {"train": examples}), examples
    keys = {"supervised_keys": ("image", "mask")}
    builder = builders.make(folder, features, {"train": examples}, ordered=True, **keys)
    return builders.prepare(builder, num_shards=2), examples


KINDS = {
    "fixed": {"sides": [SIDES[0]] * 5},
    "varying": {"sides": SIDES},
    "one axis varies": {"sides": [(n, 30, 36) for n in (24, 20, 33, 24, 21)]},
    "compressed": {"sides": SIDES, "encoding": "zlib"},
    "compressed and fixed": {"sides": [SIDES[0]] * 5, "encoding": "zlib"},
    "built by TFDS": {"sides": SIDES, "make": builders.stock},
}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    return {name: built(tmp_path_factory.mktemp("volumes"), **kind) for name, kind in KINDS.items()}


@pytest.fixture
def volumes(kinds):
    return kinds["varying"]


def rows(batches):
    for batch in batches:
        arrays = {name: np.asarray(values) for name, values in batch.items()}
        yield from (
            dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)
        )


def places(batches):
    return [(int(row["id"]), *row["patch_corner"].tolist()) for row in rows(batches)]


def box(corner, shape):
    return tuple(slice(start, start + n) for start, n in zip(corner, shape, strict=True))


@pytest.mark.parametrize("budget", [1 << 30, TINY_BUDGET])
@pytest.mark.parametrize("kind", KINDS)
def test_a_patch_is_a_slice_of_every_feature_with_its_axes(kinds, kind, budget):
    (dataset, examples), shape = kinds[kind], (8, 16, 12)
    options = {"batch_size": 7, "shuffle": True, "epochs": 2, "memory_budget": budget}
    batches = scitfds.batches(dataset, patches=Patches(shape, per_example=6), **options)
    assert len(batches) == 10
    found = [*rows(batches)]
    for row in found:
        example, where = examples[row["id"]], box(row["patch_corner"], shape)
        assert_same_bits(row["image"], example["image"][where])
        assert_same_bits(row["mask"], example["mask"][where])
        assert_same_bits(row["dose"], example["dose"])
        assert row["name"] == example["name"].encode()
    ids = [row["id"] for row in found]
    assert sorted(ids[:30]) == sorted(ids[30:]) == sorted([*range(5)] * 6) != ids[:30]
    assert len({(row["id"], *row["patch_corner"]) for row in found}) > 55


@pytest.mark.parametrize("budget", [1 << 30, TINY_BUDGET])
def test_any_axes_and_shapes(kinds, budget):
    dataset, examples = kinds["fixed"]
    for rng in map(np.random.default_rng, range(25)):
        axes = rng.permutation(4)[: rng.integers(1, 5)].tolist()
        whole = examples[0]["image"].shape
        shape = [whole[n] if rng.random() < 0.3 else rng.integers(1, whole[n] + 1) for n in axes]
        options = {"batch_size": 4, "features": ["id", "image"], "memory_budget": budget}
        for row in rows(scitfds.batches(dataset, patches=Patches(shape, axes), **options)):
            where = dict(zip(axes, box(row["patch_corner"], shape), strict=True))
            expected = examples[row["id"]]["image"][tuple(where.get(n, np.s_[:]) for n in range(4))]
            assert_same_bits(row["image"], expected)


def test_corners_are_even_and_reach_both_ends(kinds):
    patches = Patches((21, 30, 35), per_example=400)
    batches = scitfds.batches(kinds["fixed"][0], batch_size=100, patches=patches)
    counts = collections.Counter(place[1:] for place in places(batches))
    assert counts.keys() == {(z, 0, x) for z in range(4) for x in range(2)}
    assert min(counts.values()) > 190


@pytest.mark.parametrize("stride", [16, (7, 16, 11)])
@pytest.mark.parametrize("kind", ["fixed", "varying", "compressed"])
def test_a_stride_covers_every_element_in_order(kinds, kind, stride):
    dataset, examples = kinds[kind]
    batches = scitfds.batches(dataset, batch_size=9, patches=Patches((16,) * 3, stride=stride))
    pieced = [np.full_like(example["image"], -1) for example in examples]
    for row in rows(batches):
        pieced[row["id"]][box(row["patch_corner"], (16,) * 3)] = row["image"]
    np.testing.assert_equal(pieced, [example["image"] for example in examples])
    assert places(batches) == sorted(set(places(batches)))


@pytest.mark.parametrize("more", [{}, {"transforms": {"dose": lambda x: x * 2}}])
def test_every_framework_gives_the_same(volumes, more):
    options = {
        "batch_size": 4,
        "shuffle": True,
        "patches": Patches((8,) * 3, per_example=3),
        **more,
    }
    ours = [*rows(scitfds.batches(volumes[0], **options))]
    np.testing.assert_equal([*rows(scitfds.load(volumes[0], **options))], ours)
    assert scitfds.load(volumes[0], **options).element_spec["mask"].shape == (None, 8, 8, 8)


@pytest.mark.parametrize("load", LOADERS)
def test_supervised_patches_and_labels(volumes, load):
    options = {"batch_size": 5, "patches": Patches((8,) * 3)}
    ((image, mask),) = load(volumes[0], as_supervised=True, **options)
    ((inputs, labels),) = load(volumes[0], features=["image"], labels=["mask"], **options)
    assert (inputs.keys(), labels.keys()) == ({"image", "patch_corner"}, {"mask"})
    assert_same_bits(np.asarray(image), np.asarray(inputs["image"]))
    assert_same_bits(np.asarray(mask), np.asarray(labels["mask"]))


@pytest.mark.parametrize(
    "patches",
    [Patches((8,) * 3, per_example=5, foreground="mask"), Patches((20,) * 3, stride=20)],
    ids=["random", "grid"],
)
def test_ranks_and_resuming(volumes, patches):
    def loader(**options):
        return scitfds.batches(volumes[0], shuffle=True, patches=patches, epochs=2, **options)

    whole = places(loader(batch_size=6))
    ranks = [loader(batch_size=2, rank=rank, world_size=3) for rank in range(3)]
    assert places(batch for step in zip(*ranks, strict=True) for batch in step) == whole
    first, second = loader(batch_size=6), loader(batch_size=6)
    begun = places(batch for _, batch in zip(range(3), first, strict=False))
    second.load_state_dict(state := first.state_dict())
    assert begun + places(pickle.loads(pickle.dumps(second))) == whole
    other = Patches((8, 8, 9), per_example=5)
    with pytest.raises(ScitfdsError, match="saved with patches"):
        scitfds.batches(volumes[0], batch_size=6, patches=other).load_state_dict(state)


def test_subset_weights_and_origin(volumes):
    def ids(patches, **options):
        batches = scitfds.batches(volumes[0], batch_size=50, patches=patches, **options)
        return collections.Counter(place[0] for place in places(batches)), len(set(places(batches)))

    random, grid = Patches((8,) * 3, per_example=200), Patches((20,) * 3, stride=20)
    assert ids(random, subset=[1, 4, 4])[0] == {1: 200, 4: 400}
    assert ids(grid, subset=[2, 1]) == ({2: 2, 1: 6}, 8)
    counts, distinct = ids(random, weights=[3, 0, 1, 0, 0])
    assert counts.total() == 1000 and 700 < counts[0] < 800 and distinct > 900
    assert ids(grid, weights=[0, 1, 0, 0, 0], epochs=9)[0].keys() == {1}
    batches = scitfds.batches(volumes[0], batch_size=4, patches=grid, origin=True)
    assert all(row["origin_row"] == row["id"] for row in rows(batches))
    # Only the chosen examples must be large enough.
    assert ids(Patches((24, 24, 24)), subset=[0, 3])[0] == {0: 1, 3: 1}


@pytest.mark.parametrize("kind", ["varying", "compressed"])
@pytest.mark.parametrize("share", [1 / 3, 0.8, 1])
def test_a_share_of_each_epoch_holds_foreground(kinds, kind, share):
    patches = Patches((2, 3, 2), per_example=60, foreground="mask", foreground_share=share)
    batches = scitfds.batches(kinds[kind][0], batch_size=50, patches=patches, shuffle=True)
    for _ in range(3):
        held = collections.Counter(row["mask"].max() for row in rows(batches))
        forced = min(240, round(300 * share))  # one of the five has none
        assert forced <= held[1] + held[7] <= forced + 0.25 * (300 - forced)
        assert held[7] > 0.35 * forced, "one voxel is a class as much as a thousand are"


@pytest.fixture(scope="module", params=["nan", "fill"])
def scene(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    image = np.random.default_rng(0).integers(1, 99, (3, 128, 128)).astype("f4")
    image[:, :64, :64], image[0, 64:96], image[:, 96:, 96:] = np.nan, np.nan, np.nan
    image[2, 127, 127] = 5
    fields = {"image": (("band", "y", "x"), image), "mask": (("y", "x"), np.ones((128, 128), "u1"))}
    encoding = {"image": {"dtype": "i2", "_FillValue": -9}} if request.param == "fill" else {}
    xr.Dataset(fields).to_netcdf(folder / "scene.nc", encoding=encoding)
    options = {"per": "file", "raw": request.param == "fill", "data_dir": folder / "data"}
    return scitfds.convert(folder / "scene.nc", name="scene", **options), image


@pytest.mark.parametrize("skip", [True, "image"])
@pytest.mark.parametrize("axes", [None, ("y", "x")])
def test_patches_that_are_all_missing_are_left_out(scene, axes, skip):
    dataset, image = scene
    patches = Patches((32, 32), axes, stride=32, skip_missing=skip)
    (batch,) = batches = scitfds.batches(dataset, batch_size=99, patches=patches)
    expected = [[y, x] for y in range(0, 128, 32) for x in range(0, 128, 32) if max(y, x) >= 64]
    assert batch["patch_corner"].tolist() == expected and len(batches) == 1
    assert (batch["image"].shape, batch["mask"].shape) == ((12, 3, 32, 32), (12, 32, 32))
    patches = Patches((16, 16), axes, per_example=3000, skip_missing=skip)
    seen = np.zeros((128, 128), bool)
    for row in rows(scitfds.batches(dataset, batch_size=500, patches=patches)):
        where = box(row["patch_corner"], (16, 16))
        assert not np.isnan(image[(..., *where)]).all()
        seen[where] = True
    assert seen[~np.isnan(image).all(0)].mean() > 0.99 and seen[127, 127]


@pytest.mark.parametrize("load", LOADERS)
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"shape": (21, 8, 8)}, r"\(20, 41, 33, 2\), which is too small"),
        ({"shape": (4,) * 5}, "No feature has the 5 axes"),
        ({"shape": (8, 8)}, "could lie along its axes"),
        ({"shape": (8, 8), "axes": ("y", "x")}, "No feature has the axes"),
        ({"shape": (8, 8), "axes": (0, -4)}, "not different axes"),
        ({"shape": 8, "axes": {"image": 0, "mask": 1}}, "cut alike from both"),
        ({"shape": (8,) * 3, "foreground": "dose"}, "not numbers along all"),
        ({"shape": (8,) * 3, "foreground": "masks"}, "no feature 'masks'"),
        ({"shape": (8,) * 3, "skip_missing": True}, "no NaN and no fill value"),
        ({"shape": (8,) * 3, "skip_missing": "mask"}, "'mask' can be all missing"),
        ({"shape": (8, 0)}, "whole number"),
        ({"shape": ()}, "whole number"),
        ({"shape": (8, 8), "axes": 0}, "an axis for each length"),
        ({"shape": (8, 8), "stride": 9}, "would not cover"),
        ({"shape": (8, 8), "stride": 8, "per_example": 2}, "Drop the stride"),
        ({"shape": (8,) * 3, "per_example": 2**60}, "Lower per_example"),
        ({"shape": 8, "foreground_share": 2}, "from 0 to 1"),
    ],
)
def test_bad_arguments_are_refused_before_the_first_batch(volumes, load, arguments, cause):
    with pytest.raises(ScitfdsError, match=cause):
        load(volumes[0], batch_size=2, patches=Patches(**arguments))


def test_features_that_disagree_on_the_axes_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["image"], file["mask"] = np.ones((3, 40, 50), "f4"), np.ones((3, 20, 25), "u1")
    dataset = scitfds.convert(tmp_path / "a.h5", name="a", per="row", data_dir=tmp_path / "data")
    with pytest.raises(ScitfdsError, match="cut alike from both"):
        scitfds.batches(dataset, batch_size=2, patches=Patches((8, 8)))
    (batch,) = scitfds.batches(dataset, batch_size=3, patches=Patches((8, 8), {"image": (0, 1)}))
    assert (batch["image"].shape, batch["mask"].shape) == ((3, 8, 8), (3, 20, 25))


@pytest.mark.parametrize("load", LOADERS)
def test_patches_of_pictures_of_different_sizes(tmp_path, load):
    pictures = [
        np.random.default_rng(n).integers(0, 256, (20 + n, 30 - n, 3), "u1") for n in range(4)
    ]
    examples = [{"id": n, "image": one} for n, one in enumerate(pictures)]
    features = {"id": np.int64, "image": tfds.features.Image()}
    dataset = builders.prepare(builders.make(tmp_path, features, {"train": examples}))
    found = [*rows(load(dataset, batch_size=5, patches=Patches((16, 16), stride=16)))]
    assert len(found) == 16
    for row in found:
        assert_same_bits(row["image"], pictures[row["id"]][box(row["patch_corner"], (16, 16))])


@pytest.fixture
def cubes(tmp_path):
    values = np.random.default_rng(0).integers(0, 3000, (3, 64, 64, 64), "i2")
    with h5py.File(tmp_path / "cubes.h5", "w") as file:
        file["x"], file["id"] = values, np.arange(3)
    options = {"per": "row", "keep_order": True, "data_dir": tmp_path / "data"}
    return scitfds.convert(tmp_path / "cubes.h5", name="cubes", **options), values


CUTS = [{"patches": Patches((8, 8, 8))}, {"transforms": {"x": [Log1p(), RandomCrop((8, 8, 8))]}}]


@pytest.mark.parametrize("budget", [1 << 30, TINY_BUDGET])
@pytest.mark.parametrize("cut", CUTS, ids=["patches", "crop"])
def test_only_the_blocks_of_a_patch_are_read_and_each_is_checked(cubes, monkeypatch, cut, budget):
    dataset, _ = cubes
    taken, take = [], line_readers.CheckedLines._take

    def noted(self, store, spans, *rest):
        taken.extend(zip(spans.offsets.tolist(), spans.sizes.tolist(), strict=True))
        return take(self, store, spans, *rest)

    def epoch():
        return list(scitfds.batches(dataset, batch_size=3, memory_budget=budget, **cut))

    monkeypatch.setattr(line_readers.CheckedLines, "_take", noted)
    whole, (shard,) = epoch(), Path(dataset.data_dir).glob("*.tfrecord-*")
    content = np.fromfile(shard, np.uint8)
    is_read = np.zeros(len(content), bool)
    for start, size in taken:
        is_read[start : start + size] = True
    assert 0.03 < is_read.mean() < 0.16
    np.where(is_read, content, ~content).tofile(shard)
    np.testing.assert_equal(epoch(), whole)
    for start, size in taken[:: len(taken) // 8]:
        (content ^ (np.arange(len(content)) == start + size - 1)).tofile(shard)
        with pytest.raises(ScitfdsError, match=shard.name):
            epoch()


SCALE = Standardize([1, 2], [3, 4])


@pytest.mark.parametrize("kind", ["fixed", "varying", "compressed and fixed"])
@pytest.mark.parametrize(
    ("transforms", "in_read"),
    [
        ({"image": RandomCrop((8, 9, 10))}, 1),
        ({"image": [Log1p(), SCALE, RandomCrop((9, 5), axes=(2, 0)), RandomFlip(1)]}, 1),
        ({("image", "mask"): [RandomCrop((8, 9, 10)), RandomCrop(4)]}, 2),
        ({"image": [RandomCrop((8, 9, 10)), MeanNormalize(), lambda x: x + 1]}, 1),
        ({"image": [MeanNormalize(), RandomCrop((8, 9, 10))]}, 0),
        ({"image": [SCALE, RandomCrop((8, 1), axes=(0, 3))]}, 0),
        ({"image": [RandomFlip(0), RandomCrop((8, 9, 10))]}, 0),
    ],
)
def test_a_crop_in_the_read_is_the_same_crop(kinds, monkeypatch, kind, transforms, in_read):
    options = {"batch_size": 3, "shuffle": True, "epochs": 2, "transforms": transforms}
    quick = scitfds.batches(kinds[kind][0], **options)
    assert len(quick.feed.cuts) == in_read
    monkeypatch.setattr(reading, "crops_in_read", lambda *_: [])
    np.testing.assert_equal(list(quick), list(scitfds.batches(kinds[kind][0], **options)))


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """Two datasets that differ in their orography."""
    folder, rng = tmp_path_factory.mktemp("days"), np.random.default_rng(0)
    sst = rng.random((31, 8, 12), "f4")
    weather.write_month(folder / "days", "2020-01", sst=(("time", "lat", "lon"), sst))
    datasets = []
    for n in (1, 2):
        field = (("lat", "lon"), n * weather.HEIGHT, {"units": "m"})
        static = weather.write_constants(folder / f"constants{n}.nc", orography=field)
        options = {"static": [str(static)], "data_dir": folder / "data", "keep_order": True}
        datasets.append(scitfds.convert(folder / "days", name=f"days{n}", per="row", **options))
    return *datasets, sst


@pytest.mark.parametrize("load", LOADERS)
@pytest.mark.parametrize("more", [{}, {"transforms": {"t2m": lambda x: x}}])
def test_a_forecast_of_patches_with_a_static_field(days, load, more):
    dataset, _, sst = days
    options = {"batch_size": 8, "shuffle": True, "stack": {"x": ["sst", "orography"]}, **more}
    windows, patches = Windows(2, 2, lead=3, dilation=2), Patches((4, 5), per_example=2)
    found = [*load(dataset, windows=windows, patches=patches, **options)]
    pasts, futures = ([*rows(batch[part] for batch in found)] for part in ("past", "future"))
    assert len(pasts) == 2 * (31 - 7)
    for past, future in zip(pasts, futures, strict=True):
        day = np.concatenate([past["t2m"], future["t2m"]])[:, 0, 0].astype(int) - 18262
        assert (day - day[0]).tolist() == [0, 2, 5, 7]
        where, x = box(past["patch_corner"], (4, 5)), np.concatenate([past["x"], future["x"]])
        assert_same_bits(x[..., 0], sst[(day, *where)])
        assert (x[..., 1] == weather.HEIGHT[where]).all()
        assert_same_bits(past["patch_corner"], future["patch_corner"])


def test_a_static_field_comes_with_each_example_of_its_dataset(days):
    *both, _ = days
    expected = np.repeat([weather.HEIGHT, 2 * weather.HEIGHT], 31, 0)
    for features in (None, ["orography"]):
        (batch,) = scitfds.batches(both, batch_size=62, features=features)
        assert_same_bits(batch["orography"], expected)
    assert_same_bits(scitfds.columns(both, features=["orography", "sst"])["orography"], expected)
    assert_same_bits(scitfds.data_source(both)[40]["orography"], expected[40])
    figures = scitfds.statistics(both)["orography"]
    np.testing.assert_allclose([figures.mean, figures.std], [expected.mean(), expected.std()], 1e-6)
    with pytest.raises(ScitfdsError, match="'orography' is static"):
        scitfds.load(both[0], batch_size=2, engine="graph")


def test_windows_inside_a_subset(days):
    def first_days(**options):
        batches = scitfds.batches(days[0], batch_size=99, subset=np.arange(31) != 10, **options)
        return {int(row["t2m"][0, 0, 0]) - 18262 for row in rows(b["past"] for b in batches)}

    assert {*range(27)} - first_days(windows=Windows(2, lead=3)) == {9}
    assert {*range(27)} - first_days(windows=Windows(2, lead=3, inside_subset=True)) == {6, 9, 10}


def test_a_damaged_static_field_is_refused(days, tmp_path):
    folder = shutil.copytree(days[0].data_dir, tmp_path / "copy")
    (path,) = folder.glob("*static*.npy")
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    with pytest.raises(ScitfdsError, match=path.name):
        list(scitfds.batches(folder, batch_size=2))


def test_weights_keep_the_share_of_foreground_and_the_length_of_an_epoch(volumes):
    patches, weights = Patches((2, 2, 2), per_example=400, foreground="mask"), [1, 0, 3, 0, 1]
    batches = scitfds.batches(volumes[0], batch_size=500, patches=patches, weights=weights)
    assert 0.31 < np.mean([row["mask"].any() for row in rows(batches)]) < 0.38
    options = {"batch_size": 1, "patches": Patches((20,) * 3, stride=20)}
    assert len(scitfds.batches(volumes[0], weights=weights, **options)) == len(
        scitfds.batches(volumes[0], **options)
    )


def test_a_transposed_field_is_not_stacked(tmp_path):
    maps = np.zeros((3, 8, 8), "f4")
    fields = {"u": (("time", "lat", "lon"), maps), "v": (("time", "lon", "lat"), maps)}
    xr.Dataset(fields).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(ScitfdsError, match="values of different places"):
        scitfds.batches(scitfds.open(tmp_path), batch_size=1, stack={"x": ["u", "v"]})
