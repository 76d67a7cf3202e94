"""Statistics against NumPy in float64, and what is kept of them."""

import os
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st

import scitfds
from scitfds.errors import DatasetError, UsageError
from scitfds.loading.moments import Tally
from scitfds.loading.sources import sifting
from scitfds.storage.records import Selection
from scitfds.transforms import Log1p, RandomFlip
from tests import builders
from tests.planning.helpers import write

RANDOM, COUNT = np.random.default_rng(0), 300
ARRAYS = {
    "time": 1.6e9 + np.sort(RANDOM.normal(0, 0.01, COUNT)),
    "field": RANDOM.normal([5, -1e4, 0], [1, 30, 0], (COUNT, 4, 7, 3)).astype("f4"),
    "counts": RANDOM.poisson(3, (COUNT, 5, 2)).astype("i2"),
    "stamp": 2**60 + np.arange(COUNT) * 10_000_001,
    "half": RANDOM.random(COUNT).astype("f2"),
    "flag": RANDOM.random(COUNT) < 0.2,
    "y": RANDOM.integers(1, 4, COUNT),
}
ARRAYS["field"][::7, 1, :, 0] = np.nan
ARRAYS["field"][0, 0, 0, :2] = np.inf, -np.inf


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    words = [str(write(folder / "a.h5", ARRAYS)), "--name=f", "--label=y", "--keep_order"]
    from scitfds.cli.main import main

    assert main(["convert", *words, "--num_shards=5", f"--data_dir={folder}"]) == 0
    return folder / "f" / "1.0.0"


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")


def assert_figures(found, values, kept=()):
    wide = np.where(np.isfinite(values), values, np.nan).astype(float)
    over = tuple(n for n in range(values.ndim) if n - values.ndim not in kept)
    np.testing.assert_array_equal(found.missing, np.isnan(wide).sum(over))
    np.testing.assert_array_equal(found.count, np.isfinite(wide).sum(over))
    for name in ("mean", "std", "min", "max"):
        truth = getattr(np, f"nan{name}")(wide, over)
        np.testing.assert_allclose(getattr(found, name), truth, 1e-9, err_msg=name)
        assert np.shape(getattr(found, name)) == truth.shape


def test_every_feature_agrees_with_numpy(folder):
    found = scitfds.statistics(folder)
    assert found.keys() == ARRAYS.keys()
    for name, values in ARRAYS.items():
        assert_figures(found[name], values)
    assert found["stamp"].max == ARRAYS["stamp"][-1] and found["field"].class_counts is None
    assert found["y"].class_counts == {n: (ARRAYS["y"] == n).sum() for n in (1, 2, 3)}
    assert_figures(scitfds.statistics(folder, "train[50:130]")["time"], ARRAYS["time"][50:130])


@pytest.mark.parametrize(
    "axis, kept", [(-1, [-1]), (0, [-3]), ((2, 1), [-2, -1]), ((0, 2), [-3, -1])]
)
def test_axes_are_kept(axis, kept, folder):
    found = scitfds.statistics(folder, axis=axis)
    assert_figures(found["field"], ARRAYS["field"], kept)
    assert_figures(found["time"], ARRAYS["time"])


@settings(max_examples=40)
@given(
    seed=st.integers(0, 99),
    rows=st.sampled_from([1, 3, 64, 700, 5000]),
    channels=st.sampled_from([1, 3, 257]),
    centre=st.sampled_from([0, 1.6e9]),
    cuts=st.integers(1, 4),
)
def test_any_division_gives_the_same_figures(seed, rows, channels, centre, cuts):
    random = np.random.default_rng(seed)
    values = centre + random.normal(0, 0.01, (rows, channels))
    values[1:][random.random((rows - 1, channels)) < 0.3 * (seed % 2)] = np.nan
    values[0] += 1e6 * (seed % 3 == 0)
    whole = Tally("x", (-1,), (), 0)
    for some in np.array_split(values, min(cuts, rows)):
        (part := Tally("x", (-1,), (), 0)).add(some)
        whole.restore(part.saved())
    found, exact = whole.figures(), values - centre
    np.testing.assert_allclose(found.std, np.nanstd(exact, 0), 1e-10)
    mean = centre + np.nanmean(exact, 0)
    np.testing.assert_allclose(found.mean, mean, 1e-15 if centre else 1e-10, 1e-15)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "i8", "u8", "f2", "f4", "f8"])
def test_any_shape_agrees_with_numpy(dtype):
    random = np.random.default_rng(0)
    for turn in range(60):
        rows, channels = int(2 ** random.uniform(0, 11)), int(2 ** random.uniform(0, 10.5))
        values = random.integers(-100 * (dtype[0] in "if"), 100, (rows, channels)).astype(dtype)
        fills, axis = ((7,), (), ())[turn % 3], -1 - turn % 2
        if dtype[0] == "f" and turn % 5 < 2:
            values[random.random(values.shape) < 0.02] = (np.nan, -np.inf)[turn % 5]
        values[0] = 1
        tally = Tally("x", (axis,), fills, 0)
        for some in np.array_split(values, 3):
            tally.add(some if axis == -1 else some.T[None])
        found, known = tally.figures(), np.ma.masked_invalid(values.astype(float))
        known = np.ma.masked_where(np.isin(values, fills), known)
        np.testing.assert_array_equal([found.min, found.max], [known.min(0), known.max(0)])
        np.testing.assert_array_equal(found.count, known.count(0))
        np.testing.assert_array_equal(found.missing, rows - known.count(0))
        expected = known.mean(0), known.std(0)
        np.testing.assert_allclose([found.mean, found.std], expected, 1e-12, 1e-12)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i2"])
@pytest.mark.parametrize("late", [1, 31, 32, 127, -1])
def test_the_classes_of_a_mask_are_counted(dtype, late):
    values = np.random.default_rng(0).integers(0, 13, (3, 500))
    values[0, :300], values[2, 7] = 5, late
    (tally := Tally("x", (), (), 256)).add(values := values.astype(dtype))
    assert tally.classes == dict(zip(*np.unique(values, return_counts=True), strict=True))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4"])
def test_integers_at_their_limits(dtype):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, (600_001, 3), dtype)
    values[:, 1], values[:, 2] = limits.min + values[:, 0] % 2, limits.max - values[:, 0] % 2
    (tally := Tally("x", (-1,), (), 0)).add(values)
    found, columns = tally.figures(), values.T.astype(float, "C")
    np.testing.assert_allclose(found.std**2, columns.var(1), 1e-10)
    np.testing.assert_allclose(found.mean, columns.mean(1), 1e-12)
    assert (found.min == values.min(0)).all() and (found.max == values.max(0)).all()


@pytest.mark.parametrize("axis, kept", [(None, []), (-1, [-1]), (0, [-3])])
def test_large_arrays_are_summed_in_pieces(axis, kept, folder, monkeypatch):
    monkeypatch.setattr("scitfds.loading.sources.streaming.PIECE_BYTES", 8)
    with monkeypatch.context() as patch:
        if axis != 0:
            patch.delattr(Selection, "read")
        assert_figures(
            scitfds.statistics(folder, "train[:40]", features=["field"], axis=axis)["field"],
            ARRAYS["field"][:40],
            kept,
        )
    found = scitfds.statistics(folder, "train[:40]", axis=axis, transforms={"counts": Log1p()})
    assert_figures(found["time"], ARRAYS["time"][:40])
    logs = np.log1p(ARRAYS["counts"][:40], dtype="f8").astype("f4")
    assert_figures(found["counts"], logs, [max(n, -2) for n in kept])


@pytest.mark.parametrize("place", [3, 13, 40, 200, -2])
@pytest.mark.parametrize("piece_bytes", [64, 1 << 20])
def test_damage_anywhere_is_refused(place, piece_bytes, folder, monkeypatch):
    monkeypatch.setattr("scitfds.loading.sources.streaming.PIECE_BYTES", piece_bytes)
    shard = min(folder.glob("*tfrecord*"))
    content = bytearray(shard.read_bytes())
    content[place] ^= 0x40
    shard.write_bytes(content)
    with pytest.raises(DatasetError, match="record"):
        scitfds.statistics(folder, features=["field"])
    assert not (folder / "scitfds_statistics").exists()


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Two features that are sifted, and two that are left in the records."""
    folder, random = tmp_path_factory.mktemp("wide"), np.random.default_rng(0)
    arrays = {
        "a": random.normal(1e4, 1, (50, 1500, 3)).astype("f4"),
        "b": random.normal(0, 1, (50, 600, 7)).astype("f4"),
        "mask": random.integers(0, 9, (50, 17_000, 1), "u1"),
        "y": np.arange(50),
    }
    arrays["b"][3, 5] = np.nan
    source = write(folder / "a.h5", arrays)
    built = scitfds.convert(source, name="w", data_dir=folder, per="row")
    return built.data_dir, arrays


@pytest.mark.parametrize("features", [["a", "b", "mask", "y"], ["a", "b"], ["a"]])
@pytest.mark.parametrize("sifts", [True, False])
def test_arrays_are_summed_a_few_at_a_time(features, sifts, wide, tmp_path, monkeypatch):
    groups, read = [], sifting.Sifter.read
    monkeypatch.setattr(sifting.Sifter, "read", lambda *a: groups.append(read(*a)) or groups[-1])
    if not sifts:  # as for a record in an unusual form, whose array is not where it is looked for
        monkeypatch.setattr(sifting, "BYTES_LIST", 0)
    folder = shutil.copytree(wide[0], tmp_path / "copy")
    found = scitfds.statistics(folder, features=features, axis=-1)
    assert [group is not None for group in groups] == [sifts] * ("b" in features)
    for name in features:
        assert_figures(found[name], wide[1][name], [] if name == "y" else [-1])


@pytest.mark.parametrize("place", [0, 14, 500, 20_000, 40_000, -3])
def test_damage_to_sifted_records_is_refused(place, wide, tmp_path):
    folder = shutil.copytree(wide[0], tmp_path / "copy")
    shard = min(folder.glob("*tfrecord*"))
    data = bytearray(shard.read_bytes())
    data[place] ^= 1
    shard.write_bytes(data)
    with pytest.raises(DatasetError, match=shard.name):
        scitfds.statistics(folder)


def test_after_transforms(folder):
    def figures(transform):
        options = {"features": ["counts"], "axis": -1, "transforms": {"counts": transform}}
        return scitfds.statistics(folder, **options)["counts"]

    counts = ARRAYS["counts"]
    assert_figures(figures([]), counts, [-1])
    assert_figures(figures(Log1p()), np.log1p(counts, dtype="f8").astype("f4"), [-1])
    assert_figures(figures(RandomFlip(0)), counts, [-1])
    for factor in (2, 3):  # a function is never taken for one that was used before
        assert_figures(figures(lambda x, factor=factor: x * factor), counts * factor, [-1])


@pytest.mark.parametrize("writable", [True, False])
def test_a_second_call_reads_no_record(writable, folder, monkeypatch, cli):
    if not writable:  # even for root
        (folder / "scitfds_statistics").touch()
    first = scitfds.statistics(folder, axis=-1)
    assert cli("verify", folder).code == 0
    monkeypatch.delattr(Selection, "frames")
    again = scitfds.statistics(folder, features=["field", "y"], axis=-1)
    assert repr(again) == repr({name: first[name] for name in again})
    assert os.path.isdir(folder / "scitfds_statistics") == writable


def test_what_is_kept_is_neither_stale_nor_trusted(tmp_path):
    for top in (5, 9):
        path = write(tmp_path / "a.h5", {"x": [1.0, top]})
        builder = scitfds.convert(path, name="x", data_dir=tmp_path, overwrite=True)
        assert scitfds.statistics(builder)["x"].max == top
    (kept,) = tmp_path.rglob("scitfds_statistics/*")
    kept.write_text(kept.read_text().replace(*(np.float64(n).tobytes().hex() for n in (9, 7))))
    assert scitfds.statistics(builder)["x"].max == 9


def test_classes_text_ragged_values_and_missing_times(tmp_path):
    features = {
        "kind": tfds.features.ClassLabel(names=["a", "b", "c"]),
        "site": tfds.features.Text(),
        "hits": tfds.features.Tensor(shape=(None, 2), dtype=np.float32),
    }
    hits = [np.arange(2 * n, dtype="f4").reshape(n, 2) for n in range(5)]
    rows = [{"kind": n % 2 * 2, "site": "xy"[n > 0], "hits": hits[n]} for n in range(5)]
    builder = builders.stock(tmp_path, features, {"train": rows})
    found = scitfds.statistics("stock_made", data_dir=tmp_path, features=[*features], axis=-1)
    assert found["kind"].class_counts == {"a": 3, "b": 0, "c": 2}
    assert found["site"].class_counts == {"x": 1, "y": 4}
    assert_figures(found["hits"], np.concatenate(hits), [-1])
    with pytest.raises(UsageError, match="no axis 0 of one length"):
        scitfds.statistics("stock_made", data_dir=tmp_path, features=["hits"], axis=0)
    (tmp_path / "t.csv").write_text("t,v\n2020-01-01,\n,2\n2020-01-03,\n,1\n")
    builder = scitfds.convert(tmp_path / "t.csv", name="t", data_dir=tmp_path)
    times = scitfds.statistics(builder, "train")["t"]
    assert (times.count, times.missing) == (2, 2) and times.mean == (times.min + times.max) / 2


def test_the_command_prints_them(folder, cli):
    shown = cli("stats", folder, "--axis", "-1", "--features", "counts", "y")
    rows = {line.split()[0]: line.split()[1:] for line in shown.out.splitlines()}
    assert float(rows["counts[1]"][2]) == pytest.approx(ARRAYS["counts"][..., 1].mean())
    assert rows["counts[1]"][:2] == ["1,500", "0"] and "'y' has 3 classes: 1: " in shown.out
