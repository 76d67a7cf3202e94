import json
import pickle

import h5py
import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.datasets.cosmo import splits, universes
from scitfds.planning.split_names import split_of_file
from tests.support import assert_same_bits, stock_examples, write_universe, write_universes


@pytest.fixture
def build(tmp_path, cli):
    def run(*flags, **options):
        config = json.dumps({"name": "c", "cube_size": 4, **options})
        where = ["--manual_dir", tmp_path / "source", "--data_dir", tmp_path / "data"]
        return cli("build", "cosmo_universe", *where, "--config", config, *flags)

    run.source, run.folder = tmp_path / "source", tmp_path / "data/cosmo_universe/c/1.0.0"
    return run


@pytest.mark.parametrize(
    ("storage", "dtype", "options"),
    [
        ({}, "<i2", {}),
        ({}, ">i2", {"zlib": True}),
        ({"chunks": (5, 16, 7, 4), "compression": "gzip"}, "i4", {}),
        ({"chunks": (1, 16, 16, 4)}, "u2", {}),
    ],
)
@pytest.mark.parametrize("budget", [1, 1 << 25])
def test_cubes_are_cut_in_mlperf_order(build, monkeypatch, storage, dtype, options, budget):
    monkeypatch.setattr(universes, "BLOCK_BYTES", budget)
    monkeypatch.setattr(universes, "MAX_BLOCK_BYTES", 2000 * budget)
    full = np.random.default_rng(0).integers(0, 900, (16, 16, 16, 4)).astype(dtype)
    arrays = write_universe(build.source / "a/b/u.hdf5", storage=storage, full=full)
    assert build(**options).code == 0
    examples = {int(e["cube_index"]): e for e in stock_examples(build.folder)}
    assert sorted(examples) == [*range(64)]
    for i, j, k in np.ndindex(4, 4, 4):
        example = examples[16 * i + 4 * j + k]
        cube = full[4 * i : 4 * i + 4, 4 * j : 4 * j + 4, 4 * k : 4 * k + 4]
        assert_same_bits(example["cube"], cube.astype("i2"))
    assert_same_bits(example["physical_params"], arrays["physPar"])
    assert_same_bits(example["unit_params"], arrays["unitPar"].astype("f4"))
    assert example["universe"] == b"a/b/u.hdf5"


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"chunks": (5, 16, 7, 4), "compression": "gzip"},
        {"chunks": (4, 4, 4, 1), "compression": "gzip", "shuffle": True},
        {"chunks": (1, 16, 16, 4)},
    ],
)
def test_opened_universes_give_the_same_cubes_and_splits(build, monkeypatch, storage):
    # As for universes of the real size, which are never read whole.
    monkeypatch.setattr("scitfds.inplace.examples._LEAST_DECODED_IN_PARTS", 1)
    for seed, folder in enumerate(["train/21688988", "train/22309462", "test/22309462"]):
        path = build.source / folder / "univ_ics_2019-03_a10000668.hdf5"
        write_universe(path, 16, seed, storage)
        with h5py.File(path, "a") as file:
            file.attrs.update(dataset_tag=b"4parE", seed9=seed, universe_tag=f"4parE_{seed}-143")
    assert build().code == 0
    opened = scitfds.open(build.source, per="file", arrays=["full", "unitPar"], label="unitPar")
    options = {"batch_size": 5, "patches": scitfds.Patches((4, 4, 4), stride=4)}

    def cubes_of(split, **more):
        for batch in scitfds.batches(opened, split, **options, **more):
            numbers = batch["patch_corner"] // 4 @ [16, 4, 1]
            keys = zip(batch["file"], numbers.tolist(), strict=True)
            yield from zip(keys, batch["full"].copy(), batch["unitPar"].astype("f4"), strict=True)

    for split in ("train", "test"):
        built = stock_examples(build.folder, split)
        stored = {(one["universe"], int(one["cube_index"])): one for one in built}
        assert [key for key, *_ in cubes_of(split)] == sorted(stored)
        for key, cube, target in cubes_of(split, shuffle=True, memory_budget=1 << 15):
            example = stored.pop(key)
            assert_same_bits(cube, example["cube"])
            assert_same_bits(target, example["unit_params"])
        assert not stored


def test_a_full_size_universe_is_read_in_small_blocks(tmp_path):
    with h5py.File(tmp_path / "u.h5", "w") as file:
        shape = (1024, 1024, 1024, 4)
        for name, chunks in enumerate([None, (1, 1024, 1024, 4), (64, 64, 64, 1)]):
            full = file.create_dataset(str(name), shape, "i2", chunks=chunks)
            assert np.prod(universes._block_shape(full, 128)) * 8 <= 256 << 20


def test_metadata_and_supervised_keys(build):
    write_universe(build.source / "u.hdf5")
    assert build().code == 0
    name, data_dir = "cosmo_universe/c", build.folder.parents[2]
    pairs, info = tfds.load(
        name, split="train", data_dir=data_dir, as_supervised=True, with_info=True
    )
    assert [spec.shape for spec in pairs.element_spec] == [(4, 4, 4, 4), (4,)]
    assert info.metadata["parameter_names"] == ["Omega_m", "sigma_8", "N_spec", "H_0"]
    assert info.metadata["redshifts"] == [0, 0.5, 1.5, 3]
    assert info.metadata["synthetic"] is False


def test_folders_name_the_splits_and_base_names_may_collide(build):
    for name in ("train/1/u.hdf5", "train/2/u.hdf5", "deep/validation/u.hdf5", "test/u.h5"):
        write_universe(build.source / name)
    assert build().code == 0
    info = tfds.builder_from_directory(build.folder).info
    assert {n: s.num_examples for n, s in info.splits.items()} == {
        "train": 16,
        "validation": 8,
        "test": 8,
    }


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_data", "test_data"),
        ("test_run/TrainSet", "test_run/TestSet"),
        ("train/test_batch", "test_data/1"),
    ],
)
def test_test_universes_are_never_trained_on(build, train, test):
    wanted = {"train": {f"{train}/u.h5"}, "test": {f"{test}/u{n}.h5" for n in range(3)}}
    for name in set.union(*wanted.values()):
        write_universe(build.source / name)
    assert build().code == 0
    assert wanted == {
        split: {e["universe"].decode() for e in stock_examples(build.folder, split)}
        for split in tfds.builder_from_directory(build.folder).info.splits
    }


@pytest.mark.parametrize("pattern", ["{}/u.h5", "{}_data/u.h5", "u_{}.h5", "run/{}0.h5"])
def test_names_mark_the_same_splits_as_in_convert(tmp_path, pattern):
    names = [pattern.format(marker) for marker in ("Training", "val", "test")]
    expected = {split_of_file(name): [place] for place, name in enumerate(names)}
    assert splits.assign(names, (0.8, 0.1, 0.1), tmp_path) == expected and len(expected) == 3


@pytest.mark.parametrize("folders", [("test_run/a", "test_run/b"), ("test_run_1", "test_run_2")])
def test_a_word_in_the_path_of_every_universe_names_no_split(tmp_path, folders):
    names = [f"u{n}.h5" for n in range(20)]
    nested = [f"{folders[n % 2]}/{name}" for n, name in enumerate(names)]
    fractions = (0.5, 0.25, 0.25)
    assert splits.assign(nested, fractions, tmp_path) == splits.assign(names, fractions, tmp_path)


@pytest.mark.parametrize("folder", ["test", "test_data"])
def test_a_universe_beside_the_split_folders_is_refused(build, folder):
    write_universe(build.source / folder / "u.h5")
    write_universe(build.source / "more/u.h5")
    assert "more/u.h5: other universes are in train, validation or test folders" in build().err


def test_no_universe_is_in_two_splits(build):
    names = write_universes(build.source, 12)
    assert build().code == 0
    found = [
        {e["universe"].decode() for e in stock_examples(build.folder, s)}
        for s in ("train", "validation", "test")
    ]
    assert all(found)
    assert sorted(name for some in found for name in some) == sorted(names)


def test_splits_have_the_right_shares_and_stay_put_as_universes_arrive(tmp_path):
    names = [f"f{n % 3}/univ_{n}.hdf5" for n in range(3000)]
    some, every = (splits.assign(names[:n], (0.8, 0.1, 0.1), tmp_path) for n in (100, 3000))
    assert all(set(some[split]) <= set(every[split]) for split in every)
    assert [len(members) / 3000 for members in every.values()] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.02
    )
    for name in names[:50]:
        assert splits.assign([name], (0.1, 0.45, 0.45), tmp_path)["train"] == [0]


def truncate(path):
    write_universe(path)
    path.write_bytes(path.read_bytes()[:3000])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (truncate, "truncated"),
        (lambda path: path.write_text("<html>"), "not an HDF5 file"),
        (lambda path: write_universe(path, unitPar=None), "no array 'unitPar'"),
        (lambda path: write_universe(path, full=np.zeros((4, 8, 8, 8), "i2")), "has shape"),
        (lambda path: write_universe(path, full=np.zeros((8, 8, 8, 4), "f4")), "has dtype float32"),
        (lambda path: write_universe(path, side=6), "cube size 4 does not divide"),
        (lambda path: write_universe(path, redshifts=[0, 1, 2, 3]), "differ from"),
    ],
)
def test_a_bad_header_is_one_message_before_any_work(build, spoil, message):
    write_universes(build.source, 2)
    spoil(build.source / "zz.hdf5")
    outcome = build()
    assert outcome.code == 1
    (line,) = outcome.err.splitlines()
    assert "zz.hdf5" in line
    assert message in line
    assert not build.folder.parents[1].exists()


def test_counts_beyond_int16_are_refused(build):
    write_universe(build.source / "u.hdf5", full=np.full((8, 8, 8, 4), 70000))
    assert "u.hdf5: feature 'cube': 70000 does not fit int16" in build().err
    assert not build.folder.exists()


def test_no_data_says_where_to_get_it(build):
    outcome = build()
    assert outcome.code == 1
    assert "portal.nersc.gov" in outcome.err
    assert "scitfds sample" in outcome.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cube_size": 0}, "positive integer"),
        ({"split_fractions": [0.5, 0.1]}, "adding up to 1"),
        ({"cubes": 3}, "no option 'cubes'. It has: cube_size, split_fractions, zlib"),
        ({"name": "../x"}, "needs a name"),
    ],
)
def test_bad_options(build, options, message):
    assert message in build(**options).err


def test_a_changed_option_is_named_and_overwrite_applies_it(build):
    write_universe(build.source / "u.hdf5")
    assert build().code == 0
    assert "option cube_size has changed from 4 to 2" in build(cube_size=2).err
    assert build("--overwrite", cube_size=2).code == 0
    assert stock_examples(build.folder)[0]["cube"].shape == (2, 2, 2, 4)


def test_a_builder_is_pickled_by_name(tmp_path):
    cls = tfds.builder_cls("cosmo_universe")
    builder = cls(data_dir=tmp_path, config=cls.builder_config_cls(name="c", cube_size=8))
    pickled = pickle.dumps(builder)
    assert b"cosmo_dataset_builder" not in pickled
    assert pickle.loads(pickled).builder_config.cube_size == 8


def test_the_sample_is_marked_synthetic_and_shaped_by_its_parameters(build, cli):
    assert cli("sample", "cosmo", "--out", build.source, "--count", 40, "--size", 16).code == 0
    assert build(cube_size=16, split_fractions=[1, 0, 0]).code == 0
    info = tfds.builder_from_directory(build.folder).info
    assert info.metadata["synthetic"] is True
    assert info.description.startswith("SYNTHETIC")
    examples = stock_examples(build.folder)
    assert all(example["cube"].mean() == 1 for example in examples)
    clumpiness = [example["cube"][..., 2].var() for example in examples]
    assert np.corrcoef(clumpiness, [e["unit_params"][1] for e in examples])[0, 1] > 0.5


def test_the_sample_never_mixes_with_real_files(build, cli):
    write_universe(build.source / "u.hdf5")
    assert "holds other files" in cli("sample", "cosmo", "--out", build.source).err
