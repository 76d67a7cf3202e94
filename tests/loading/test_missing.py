"""A fill value that is still stored is no number, to `statistics` and to every transform."""

import netCDF4
import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.errors import UsageError
from scitfds.transforms import JitterPoints, Log1p, MeanNormalize, RandomFlip, Standardize
from tests.planning.helpers import numbers, write

ROWS = 12
# By feature: its type, the shape of an example, and its fill values.
KINDS = {
    "byte": ("u1", (4, 3), [255]),
    "short": ("i2", (40_000, 3), [-999]),
    "word": ("i4", (4, 3), [-1, -9]),
    "long": ("i8", (4, 3), [-(2**62)]),
    "single": ("f4", (4, 3), [9.96921e36]),
    "wide": ("f4", (3000, 3), [1e20]),
    "double": ("f8", (4, 3), [-9999.0]),
}


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """The dataset, and its values with NaN where they are missing."""
    folder, arrays, truth = tmp_path_factory.mktemp("missing"), {}, {}
    for seed, (name, (dtype, shape, fills)) in enumerate(KINDS.items()):
        truth[name] = numbers(ROWS, *shape, dtype="f8", seed=seed)
        arrays[name] = truth[name].astype(dtype)
        for place, fill in enumerate(fills):
            arrays[name][::3, place], truth[name][::3, place] = fill, np.nan
    said = {k: {"missing_value": np.array(fills, dtype)} for k, (dtype, _, fills) in KINDS.items()}
    path = write(folder / "a.h5", arrays, said)
    return scitfds.convert(path, name="raw", data_dir=folder, raw=True, keep_order=True), truth


def loaded(dataset, transforms, engine, rows=ROWS):
    options = {"batch_size": rows, "transforms": transforms, "features": list(transforms)}
    if engine == "batches":
        return next(iter(scitfds.batches(dataset, **options)))
    return next(iter(scitfds.as_numpy(scitfds.load(dataset, engine=engine, **options))))


@pytest.mark.parametrize("axis", [None, -1])
def test_statistics_count_them_as_missing(raw, axis):
    dataset, truth = raw
    for name, found in scitfds.statistics(dataset, axis=axis).items():
        values = truth[name].reshape(-1, 3) if axis else truth[name].ravel()
        assert np.array_equal(found.missing, np.isnan(values).sum(0))
        for figure in ("mean", "std", "min", "max"):
            expected = getattr(np, f"nan{figure}")(values, axis=0)
            np.testing.assert_allclose(getattr(found, figure), expected, rtol=1e-12)


def test_statistics_of_an_array_that_is_summed_as_it_is_read(tmp_path):
    values = np.ones((2, 3 << 19), "f4")
    values[1, 7] = -5
    path = write(tmp_path / "a.h5", {"x": values}, {"x": {"_FillValue": -5}})
    dataset = scitfds.convert(path, name="large", data_dir=tmp_path, raw=True, per="row")
    found = scitfds.statistics(dataset)["x"]
    assert (found.missing, found.min, found.mean) == (1, 1, 1)


@pytest.mark.parametrize("engine", ["batches", "indexed", "graph"])
@pytest.mark.parametrize(("axis", "missing"), [(None, None), (None, -7), (-1, None), (-1, 0)])
def test_standardize_does_not_scale_them(raw, engine, axis, missing):
    dataset, truth = raw
    found = scitfds.statistics(dataset, axis=axis)
    scales = {name: Standardize(found[name], missing=missing) for name in KINDS}
    for name, values in loaded(dataset, scales, engine).items():
        expected = (truth[name] - found[name].mean) / found[name].std
        expected = expected if missing is None else np.nan_to_num(expected, nan=missing)
        np.testing.assert_allclose(values, expected, atol=1e-5)


@pytest.mark.parametrize("engine", ["batches", "graph"])
def test_nor_does_any_other_transform(raw, engine):
    dataset, truth = raw
    chain = [Log1p(), Standardize(1, 2, missing=9)]
    for name, values in loaded(dataset, dict.fromkeys(KINDS, chain), engine).items():
        expected = np.nan_to_num((np.log1p(truth[name]) - 1) / 2, nan=9)
        np.testing.assert_allclose(values, expected, atol=1e-5)
    for name, values in loaded(dataset, dict.fromkeys(KINDS, MeanNormalize()), engine).items():
        means = np.nanmean(truth[name], (1, 2), keepdims=True)
        np.testing.assert_allclose(values, truth[name] / means, rtol=1e-5)
    chains = {"byte": [RandomFlip((0,)), Standardize(0, 1)], "double": JitterPoints()}
    assert [np.isnan(x).sum() for x in loaded(dataset, chains, engine).values()] == [12, 12]


def test_statistics_after_transforms(raw):
    dataset, truth = raw
    chains = {"byte": Log1p(), "single": Log1p(), "word": RandomFlip((0,))}
    found = scitfds.statistics(dataset, features=list(chains), transforms=chains)
    assert [one.missing for one in found.values()] == [12, 12, 24]
    assert found["byte"].mean == pytest.approx(np.nanmean(np.log1p(truth["byte"])))


def test_standardize_on_tensors_knows_them_from_the_statistics(raw):
    dataset, truth = raw
    scale = Standardize(scitfds.statistics(dataset)["byte"], missing=99)
    (batch,) = dataset.as_dataset("train", batch_size=ROWS)
    assert np.array_equal(scale(batch["byte"]) == 99, np.isnan(truth["byte"]))


def test_labels_times_and_what_netcdf_filled_in(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 4)
        file.createVariable("label", "i1", ("time",), fill_value=-1)[:] = [0, 1, 1, -1]
        file.createVariable("count", "i2", ("time",))[:3] = [1, 2, 3]
        file.createVariable("seen", "i8", ("time",)).units = "ns since 1970-01-01"
        file["seen"][:] = [0, 2, 4, -(2**63)]
    dataset = scitfds.convert(tmp_path / "a.nc", name="a", data_dir=tmp_path, keep_order=True)
    found = scitfds.statistics(dataset)
    assert found["label"].class_counts == {0: 1, 1: 2} and found["count"].mean == 2
    batch = loaded(dataset, {k: Standardize(v) for k, v in found.items()}, "batches")
    assert all(np.isnan(values).tolist() == [0, 0, 0, 1] for values in batch.values())


def test_a_fill_value_that_differs_by_example_is_refused(tmp_path, cli):
    for fill in (0, 1):
        write(tmp_path / f"in/{fill}.h5", {"x": [0, 1, 2], "y": 1.5}, {"x": {"_FillValue": fill}})
    dataset = scitfds.convert(tmp_path / "in", name="a", data_dir=tmp_path / "d", per="file")
    with pytest.raises(UsageError, match="--unpack"):
        scitfds.statistics(dataset)
    with pytest.raises(UsageError, match="differs between its examples"):
        loaded(dataset, {"x": Log1p()}, "batches")
    assert scitfds.statistics(dataset, features=["y"])["y"].mean == 1.5


def test_an_absent_optional_feature(tmp_path):
    types = {"f": np.float32, "u": np.uint8, "i": np.int64, "b": np.bool_}
    kinds = {k: tfds.features.Tensor(shape=(2,), dtype=t, optional=True) for k, t in types.items()}
    rows = [dict.fromkeys(types), {k: np.array([0, 1], t) for k, t in types.items()}]
    dataset = tfds.dataset_builders.store_as_tfds_dataset(
        name="optional",
        version="1.0.0",
        features=tfds.features.FeaturesDict(kinds),
        split_datasets={"train": list(enumerate(rows))},
        data_dir=tmp_path,
        disable_shuffling=True,
    )
    found = scitfds.statistics(dataset)
    assert {(one.missing, one.mean, one.min) for one in found.values()} == {(2, 0.5, 0)}
    scales = {name: Standardize(found[name], missing=5) for name in types}
    both = loaded(dataset, scales, "batches"), loaded(dataset, scales, "auto")
    every = *both, loaded(dataset, {k: scales[k] for k in "fi"}, "graph")
    assert all(x.tolist() == [[5, 5], [-1, 1]] for batch in every for x in batch.values())
    with pytest.raises(UsageError, match="optional"):
        loaded(dataset, scales, "graph")


def test_a_stack_is_scaled_without_its_members_fill_values(raw, loader):
    (dataset, truth), members = raw, ["byte", "word", "single"]
    options = {"stack": {"x": members}, "features": ["x"], "transforms": {"x": Standardize(1, 2)}}
    found = next(iter(loader(dataset, batch_size=ROWS, **options)))["x"]
    np.testing.assert_allclose(found, (np.stack([truth[k] for k in members], -1) - 1) / 2)
