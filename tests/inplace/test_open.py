import itertools
import multiprocessing
import os
import pickle
import resource
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

import scitfds
from scitfds import Patches, ScitfdsError, Windows
from scitfds.transforms import Log1p, RandomCrop, Standardize
from tests.inplace.alike import assert_opens_alike, examples_of
from tests.planning import weather
from tests.planning.helpers import numbers, texts, write
from tests.support import assert_same_bits, run_python

SPLITS = {"train": 0.8, "test": 0.2}
X, Y = numbers(300, 40, 60, dtype="i2"), np.arange(300) % 3
NOT_KEPT = 1 << 19


def write_hdf5(folder, **storage):
    for n, rows in enumerate(np.split(np.arange(300), [100, 130])):
        with h5py.File(folder / f"{n}.h5", "w") as file:
            file.create_dataset("x", data=X[rows], **storage)
            file["y"] = Y[rows]
    return folder


def write_zarr(folder):
    root = zarr.open_group(folder / "a.zarr", mode="w")
    root.create_array("x", data=X, chunks=(4, 20, 60))
    root.create_array("y", data=Y)
    return folder / "a.zarr"


def write_npy(folder):
    np.save(folder / "x.npy", X)
    np.save(folder / "y.npy", Y)
    return folder


def write_npz(folder, save=np.savez):
    save(folder / "a.npz", x=X, y=Y)
    return folder


KINDS = {
    "plain": write_hdf5,
    "big-endian": lambda folder: write_hdf5(folder, dtype=">i2"),
    "chunks": lambda folder: write_hdf5(folder, chunks=(7, 40, 60)),
    "gzip": lambda folder: write_hdf5(folder, chunks=(4, 20, 60), compression="gzip"),
    "gzip by row": lambda folder: write_hdf5(folder, chunks=(1, 20, 60), compression="gzip"),
    "fletcher": lambda folder: write_hdf5(folder, chunks=(4, 40, 60), fletcher32=True),
    "lzf": lambda folder: write_hdf5(folder, chunks=(4, 40, 60), compression="lzf"),
    "zarr": write_zarr,
    "npy": write_npy,
    "npz": write_npz,
}


def opened(source, kind="", **options):
    return scitfds.open(source, label="y", **({"beside": True} if kind == "npy" else {}), **options)


@pytest.mark.parametrize("budget", [1 << 30, NOT_KEPT])
@pytest.mark.parametrize("kind", KINDS)
def test_every_row_once_an_epoch(tmp_path, kind, budget):
    source = KINDS[kind](tmp_path)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    runs, options = opened(source, kind), {"batch_size": 32, "memory_budget": budget}
    x, y = map(
        np.concatenate, zip(*scitfds.batches(runs, as_supervised=True, **options), strict=True)
    )
    assert_same_bits(x, X)
    assert_same_bits(y, Y)
    numbers = {row.tobytes(): n for n, row in enumerate(X)}
    for more in ({}, {"patches": Patches((8, 9), per_example=2)}):
        found = []
        for batch in scitfds.batches(runs, shuffle=True, epochs=2, origin=True, **options, **more):
            firsts = [{b"1.h5": 100, b"2.h5": 130}.get(name, 0) for name in batch["origin_file"]]
            found += (rows := firsts + batch["origin_row"]).tolist()
            corners = batch["patch_corner"] if more else np.zeros((len(rows), 2), int)
            for row, (top, left), values in zip(rows, corners, batch["x"], strict=True):
                assert_same_bits(values, X[row, top:, left:][: len(values), : values.shape[1]])
            assert batch["x"].flags.writeable and batch["x"].flags.c_contiguous
        assert sorted(found) == sorted([*numbers.values()] * (4 if more else 2)) != found
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = write_hdf5(tmp_path_factory.mktemp("runs"), compression="gzip")
    options = {"label": "y", "splits": SPLITS, "keep_order": True}
    data_dir = tmp_path_factory.mktemp("data")
    return scitfds.open(folder, **options), scitfds.convert(
        folder, name="a", data_dir=data_dir, **options
    )


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "rank": 1, "world_size": 3, "epochs": 2, "start_step": 2},
        {"split": "test+train[5:20%]", "origin": True},
        {"subset": [7, 200, 7], "dtype": {"x": "float16"}},
        {"balance": "y", "transforms": {"x": [Log1p(), Standardize(1, 2)]}},
        {"shuffle": True, "transforms": {"x": RandomCrop((8, 8))}},
        {"patches": Patches((30, 30), stride=30), "stack": {"z": ["x"]}},
        {"patches": Patches((3, 3), foreground="x"), "shuffle": True},
        {"windows": Windows(2, 1, lead=2, within=False), "shuffle": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_every_option_gives_what_the_converted_dataset_does(both, options):
    ours, theirs = (examples_of(one, **options) for one in both)
    assert ours == theirs != []


def test_it_stands_wherever_a_name_does(both):
    runs, stored = both
    expected = [*scitfds.batches(stored, batch_size=64, shuffle=True)]
    for load in (scitfds.load, scitfds.torch.loader):
        found = [
            {k: np.asarray(v) for k, v in b.items()}
            for b in load(runs, batch_size=64, shuffle=True)
        ]
        np.testing.assert_equal(found, expected)
    doubled = scitfds.load(runs, batch_size=64, shuffle=True, transforms={"x": lambda x: 2 * x})
    assert_same_bits(next(iter(doubled))["x"].numpy(), 2 * expected[0]["x"])
    source = pickle.loads(pickle.dumps(scitfds.data_source(runs, "test")))
    np.testing.assert_equal(
        [source[-1], *source.__getitems__([3, 0])],
        [{"x": X[n], "y": Y[n]} for n in (299, 243, 240)],
    )
    features = ["y", "origin_file", "origin_row"]
    np.testing.assert_equal(*(scitfds.columns(one, features=features) for one in both))
    ours, theirs = (scitfds.statistics(one, axis=-1) for one in both)
    np.testing.assert_allclose(ours["x"].std, X[:240].std((0, 1)))
    assert ours["y"].class_counts == theirs["y"].class_counts
    assert scitfds.info(runs).splits == {"train": 240, "test": 60} and "int16" in repr(runs)
    assert examples_of([runs, stored, runs], "test") == examples_of(stored, "test") * 3
    with pytest.raises(ScitfdsError, match="only stored datasets"):
        scitfds.load(runs, batch_size=2, engine="graph")


def first_labels(runs):
    return next(iter(scitfds.batches(runs, batch_size=5)))["y"].tolist()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_it_goes_to_other_processes(both, method):
    expected = first_labels(both[0])
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(first_labels, [both[0]]) == expected == [0, 1, 2, 0, 1]


def test_it_imports_no_tensorflow_and_keeps_few_files_open(tmp_path):
    for n in range(150):
        with h5py.File(tmp_path / f"{n}.h5", "w") as file:
            file["x"] = np.full((4, 2000), n, "f4")
            file.create_dataset(
                "z", data=np.full((4, 2000), n), chunks=(1, 2000), compression="gzip"
            )
    code = f"""
import os, resource, sys, scitfds
resource.setrlimit(resource.RLIMIT_NOFILE, (200, {resource.getrlimit(resource.RLIMIT_NOFILE)[1]}))
before, most = len(os.listdir("/proc/self/fd")), 0
runs = scitfds.open({str(tmp_path)!r}, per="row")
for batch in scitfds.batches(runs, batch_size=16, shuffle=True, memory_budget=1 << 20):
    assert (batch["x"] == batch["z"]).all()
    most = max(most, len(os.listdir("/proc/self/fd")) - before)
assert 20 < most <= 50, most
scitfds.statistics(runs), scitfds.info(runs), scitfds.data_source(runs)[0]
assert "tensorflow" not in sys.modules and "tensorflow_datasets" not in sys.modules
"""
    done = run_python("-c", code)
    assert done.code == 0, done.err


@pytest.mark.parametrize("options", [{"splits": SPLITS}, {"splits": SPLITS, "split_by": "name"}])
def test_the_members_of_each_split_are_those_of_convert(tmp_path, options):
    for n in range(3):
        names = texts(*(f"näme {k % 17}" for k in range(50)))
        write(tmp_path / "in" / f"{n}.h5", {"x": numbers(50, 3, seed=n), "name": names})
    stored = scitfds.convert(tmp_path / "in", name="a", data_dir=tmp_path / "data", **options)
    assert_opens_alike(stored.data_dir, tmp_path / "in", **options)
    places = scitfds.columns(
        scitfds.open(tmp_path / "in", **options), features=["origin_file", "origin_row"]
    )
    assert (found := [*zip(*places.values(), strict=True)]) == sorted(found)


def test_windows_never_run_over_rows_of_another_split(tmp_path):
    write(tmp_path / "a.h5", {"x": np.arange(200.0), "key": np.arange(200) // 10})
    windows = Windows(3, 1, time=False, within=False)
    with pytest.raises(ScitfdsError, match="spread over its splits"):
        scitfds.batches(scitfds.open(tmp_path, splits=SPLITS), batch_size=2, windows=windows)
    runs = scitfds.open(tmp_path, splits=SPLITS, split_by="key")
    (batch,) = scitfds.batches(runs, batch_size=200, windows=windows)
    assert (batch["future"]["x"][:, 0] - batch["past"]["x"][:, 0] == 3).all()


def test_a_forecast_with_a_static_field(tmp_path):
    for month in ("2020-01", "2020-02", "2020-04"):
        weather.write_month(tmp_path / "days", month)
    static = weather.write_constants(tmp_path / "constants.nc")
    options = {"static": str(static), "split_at": "time test=2020-04"}
    stored = scitfds.convert(tmp_path / "days", name="w", data_dir=tmp_path / "data", **options)
    both = scitfds.open(tmp_path / "days", **options), stored
    more = {"windows": Windows(2, 1, lead=3), "patches": Patches((4, 4)), "shuffle": True}
    for budget in (1 << 30, 400):
        ours, theirs = (examples_of(one, memory_budget=budget, **more) for one in both)
        assert ours == theirs and len(ours) == 60 - 4
    assert scitfds.statistics(both[0])["orography"].max == weather.HEIGHT.max()


@pytest.mark.parametrize("storage", [{}, {"chunks": (64, 64, 64), "compression": "gzip"}])
def test_an_example_past_2_gib_is_read_in_patches(tmp_path, storage):
    corner = numbers(16, 16, 16, dtype="u1")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        volume = file.create_dataset(
            "x", (1408,) * 3, "u1", fill_time="never" if not storage else None, **storage
        )
        volume[-16:, -16:, -16:] = corner
    runs = scitfds.open(tmp_path / "a.h5", per="file")
    batches = scitfds.batches(
        runs, batch_size=1, patches=Patches((16,) * 3, stride=16), start_step=88**3 - 1
    )
    (batch,) = batches
    assert_same_bits(batch["x"][0], corner)


def write_csv(folder):
    pd.DataFrame({"x": X[:, 0, 0], "y": Y, "note": ["a" * 2000] * 300}).to_csv(
        folder / "a.csv", index=False
    )
    return folder


@pytest.mark.parametrize("writer", [write_csv, lambda f: write_npz(f, np.savez_compressed)])
def test_a_source_without_random_access_is_held_or_refused(tmp_path, writer, cli, monkeypatch):
    (tmp_path / "in").mkdir()
    runs = opened(writer(tmp_path / "in"))
    found = np.concatenate([b["y"] for b in scitfds.batches(runs, batch_size=7, shuffle=True)])
    assert np.bincount(found).tolist() == [100] * 3
    with pytest.raises(ScitfdsError, match="no random access") as refusal:
        scitfds.batches(runs, batch_size=7, memory_budget=NOT_KEPT)
    words = str(refusal.value).partition("scitfds ")[2].split()
    assert cli(*words, "--data_dir", tmp_path / "data").code == 0


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def overwrite(path):
    with open(path, "r+b") as file:
        file.seek(-100, os.SEEK_END)
        file.write(b"other")


@pytest.mark.parametrize("harm", [cut, overwrite, os.remove])
@pytest.mark.parametrize("budget", [1 << 30, NOT_KEPT])
@pytest.mark.parametrize("kind", ["plain", "gzip", "lzf", "npy"])
def test_a_source_that_changes_ends_in_one_error(tmp_path, kind, budget, harm):
    runs = opened(KINDS[kind](tmp_path), kind)
    batches = scitfds.batches(runs, batch_size=8, memory_budget=budget, epochs=300, shuffle=True)
    steps = iter(batches)
    next(steps)
    harm(victim := sorted(tmp_path.iterdir())[0])
    for use in (lambda: [*steps], lambda: scitfds.data_source(runs)):
        with pytest.raises(ScitfdsError, match=f"{victim.name}: it was"):
            use()


def test_a_zarr_chunk_that_is_gone_is_no_fill_value(tmp_path):
    runs = opened(write_zarr(tmp_path))
    shutil.rmtree(tmp_path / "a.zarr/x/c/30")
    with pytest.raises(ScitfdsError, match=r"a\.zarr"):
        [*scitfds.batches(runs, batch_size=8)]


@pytest.mark.parametrize("kind", ["gzip", "fletcher"])
def test_the_sources_own_checksums_are_checked(tmp_path, kind):
    with h5py.File(KINDS[kind](tmp_path) / "1.h5") as file:
        place = file["x"].id.get_chunk_info(3).byte_offset + 200
    with open(tmp_path / "1.h5", "r+b") as file:
        file.seek(place)
        file.write(b"\xff\xfe")
    with pytest.raises(ScitfdsError, match=r"1\.h5"):
        [*scitfds.batches(opened(tmp_path), batch_size=8)]


def test_a_state_refuses_other_sources(tmp_path):
    def loader(folder, **options):
        return scitfds.batches(opened(folder, **options), batch_size=8, shuffle=True)

    (folder := tmp_path / "in").mkdir()
    first = loader(write_hdf5(folder))
    begun = [*itertools.islice(first, 3)]
    second = loader(shutil.copytree(folder, tmp_path / "moved"))
    second.load_state_dict(state := first.state_dict())
    np.testing.assert_equal([*begun, *second], [*loader(folder)])
    with h5py.File(folder / "1.h5", "r+") as file:
        file["x"][0] = 0
    with pytest.raises(ScitfdsError, match="sources that have changed"):
        loader(folder).load_state_dict(state)


@pytest.mark.parametrize(
    "arguments",
    [
        {"source": 5},
        {"source": b"a"},
        {"source": ["a", None]},
        {"source": X},
        {"plan": 5},
        {"cache_dir": __file__},
    ],
)
def test_what_is_no_path_is_refused(arguments):
    with pytest.raises(ScitfdsError, match=f"{next(iter(arguments))} must be a"):
        scitfds.open(**arguments)


@pytest.mark.parametrize(("name", "spelling"), [("time", "%Y-%m-%dT%H:%MZ"), ("t", "hour %H")])
def test_windows_over_a_long_column_of_text_named_like_a_clock(tmp_path, name, spelling):
    times = pd.date_range("2020", periods=900, freq="h").strftime(spelling)
    pd.DataFrame({name: times, "x": np.arange(900.0)}).to_parquet(tmp_path / "a.parquet")
    assert len(scitfds.batches(scitfds.open(tmp_path), batch_size=1, windows=Windows(4, 1))) == 896


@pytest.mark.parametrize("steps", [7, 40])
@pytest.mark.parametrize("shuffle", [False, True])
def test_records_of_small_netcdf3_files_are_those_written(tmp_path, steps, shuffle):
    netcdf_file = pytest.importorskip("scipy.io").netcdf_file
    wide = np.random.default_rng(0).integers(0, 999, (3 * steps, 1100), np.int32)
    for n, first in enumerate(range(0, len(wide), steps)):
        with netcdf_file(tmp_path / f"{n}.nc", "w") as file:
            file.createDimension("t", None)
            file.createDimension("x", wide.shape[1])
            file.createVariable("wide", "i4", ("t", "x"))[:] = wide[first : first + steps]
            file.createVariable("row", "i2", ("t",))[:] = np.arange(first, first + steps)
    options = {"split": "train", "batch_size": 5, "shuffle": shuffle}
    batches = list(scitfds.batches(scitfds.open(tmp_path), **options))
    rows, got = (np.concatenate([batch[name] for batch in batches]) for name in ("row", "wide"))
    assert sorted(rows) == [*range(len(wide))]
    assert np.array_equal(got, wide[rows])
