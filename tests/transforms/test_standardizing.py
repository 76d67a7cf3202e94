"""Standardize in the read, in NumPy and in TensorFlow, against float64."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import scitfds
from scitfds.errors import UsageError
from scitfds.transforms import Log1p, Standardize
from tests.planning.helpers import write

RANDOM, COUNT = np.random.default_rng(0), 6
ARRAYS = {
    "small": RANDOM.normal([1e6, 3, 7], [1, 2, 0], (COUNT, 5, 3)).astype("f4"),
    "large": RANDOM.normal([1e3, 3, 7], [1, 2, 0], (COUNT, 40, 700, 3)).astype("f4"),
    "planes": RANDOM.normal(0, 1, (COUNT, 3, 30, 800)).astype("f4")
    + np.float32([[[1]], [[5]], [[9]]]),
    "counts": RANDOM.poisson([1, 50, 4], (COUNT, 200, 250, 3)).astype("i2"),
    "levels": RANDOM.poisson([1, 50, 40_000], (COUNT, 200, 60, 3)).astype("u2"),
    "pixels": RANDOM.integers(0, 256, (COUNT, 4, 3), "u1"),
    "time": 1.6e9 + RANDOM.random(COUNT) * 0.01,
    "seconds": (1_600_000_000 + RANDOM.integers(0, 9, COUNT)).astype("i4"),
    "half": RANDOM.random((COUNT, 3)).astype("f2"),
}
LOADERS = [scitfds.batches, scitfds.load, functools.partial(scitfds.load, engine="graph")]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scaled")
    return scitfds.convert(
        write(folder / "a.h5", ARRAYS), name="s", data_dir=folder, keep_order=True
    )


@pytest.mark.parametrize("axis", [None, -1, 0])
@pytest.mark.parametrize("log", [False, True])
def test_fused_and_plain_agree_with_float64(axis, log, built):
    before = {name: [Log1p()] * (log and name in ("counts", "pixels")) for name in ARRAYS}
    figures = scitfds.statistics(built, axis=axis, transforms=before)
    chains = {name: [*before[name], Standardize(figures[name])] for name in ARRAYS}
    unfused = {name: [np.copy, *chain] for name, chain in chains.items()}
    (plain,) = scitfds.batches(built, batch_size=COUNT, transforms=unfused)
    for name, values in ARRAYS.items():
        wide = (
            np.log1p(values, dtype="f8").astype("f4").astype("f8")
            if before[name]
            else values.astype("f8")
        )
        kept = () if axis is None or wide.ndim == 1 else (axis % (wide.ndim - 1) + 1,)
        over = tuple(n for n in range(wide.ndim) if n not in kept)
        mean, std = wide.mean(over, keepdims=True), wide.std(over, keepdims=True)
        expected = (wide - mean) / np.where(std, std, 1)
        np.testing.assert_allclose(plain[name], expected, 1e-6, 2e-4 if name == "time" else 1e-6)
        np.testing.assert_allclose(chains[name][-1].inverse(plain[name]), wide, 0, 1e-6 * std.max())
    for loader in LOADERS:
        (batch,) = loader(built, batch_size=COUNT, transforms=chains)
        for name in ARRAYS:
            assert batch[name].dtype == np.float32
            np.testing.assert_array_equal(batch[name], plain[name], name)


@pytest.mark.parametrize("loader", LOADERS[:2])
def test_windows_half_precision_and_given_numbers(loader, built):
    scale = {"small": Standardize([1e6, 3, 7], [1, 2, 0]), "pixels": Standardize(128, 64)}
    options = {"features": [*scale], "transforms": scale, "dtype": "float16"}
    (batch,) = loader(built, batch_size=9, windows=scitfds.Windows(2, 1), **options)
    expected = (ARRAYS["small"][2:, None] - [1e6, 3, 7]) / [1, 2, 1]
    np.testing.assert_array_equal(batch["future"]["small"], expected.astype("f2"))
    np.testing.assert_array_equal(batch["future"]["pixels"], ARRAYS["pixels"][2:, None] / 64 - 2)
    restored = scale["pixels"].inverse(tf.cast(batch["future"]["pixels"], tf.float32))
    np.testing.assert_array_equal(restored, ARRAYS["pixels"][2:, None])


@pytest.mark.parametrize("loader", LOADERS)
def test_statistics_of_another_shape_are_refused_on_opening(loader, built):
    channels = Standardize(scitfds.statistics(built, features=["small"], axis=-1)["small"])
    for transforms in ({"planes": channels}, {"time": channels}, {"planes": [Log1p(), channels]}):
        with pytest.raises(UsageError, match=r"shape \(3,\), which does not fit"):
            loader(built, batch_size=3, transforms=transforms)


@pytest.mark.parametrize("given", [(0,), (0, -1), (np.nan, 1), ([1, 2], [1, 2, 3]), ({"x": 1},)])
def test_bad_numbers_are_refused(given):
    with pytest.raises(UsageError, match="Standardize takes"):
        Standardize(*given)
