"""Lists of transforms, fused into passes, against their plain twins."""

import ml_dtypes
import numpy as np
import pytest
from scipy import stats

from scitfds import ScitfdsError
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.transforms import (
    ImageNetTrain,
    JitterPoints,
    Log1p,
    MeanNormalize,
    RandomCrop,
    RandomFlip,
    RotatePoints,
    Standardize,
    SubsamplePoints,
    passes,
)
from scitfds.transforms.base import Context, UserFunction
from scitfds.transforms.converting import as_type, convert
from scitfds.transforms.missing import Masked
from scitfds.transforms.running import Runner, Step
from tests.support import assert_same_bits
from tests.transforms import plain as twin
from tests.transforms.batches import TYPES, any_batch, batch, keys_of, numbers, plain, run

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def any_move(rng, shape, skipped=0):
    """And the shape after it. An axis that varies has 3 or more."""
    rank = len(shape) - skipped
    axes = rng.permutation(rank)[: rng.integers(1, 4)].tolist()
    given = [axis - rank * int(rng.integers(2)) for axis in axes]
    if rng.random() < 0.5:
        return RandomFlip(given), shape
    lengths = {skipped + k: int(rng.integers(1, (shape[skipped + k] or 3) + 1)) for k in axes}
    after = tuple(lengths.get(axis, length) for axis, length in enumerate(shape))
    return RandomCrop([*lengths.values()], axes=given), after


def any_scaling(rng, shape):
    lengths = [n if n and rng.random() < 0.5 else 1 for n in shape][rng.integers(len(shape) + 1) :]
    missing = [None, 7][rng.integers(2)]
    scale = Standardize(-rng.random(lengths), rng.uniform(1, 2, lengths), missing)
    chosen = [scale, scale, Log1p(), MeanNormalize()][rng.integers(4)]
    return Masked(chosen, (0.0, 5.0)) if rng.random() < 0.2 else chosen


def nesting(values):
    inner = getattr(values, "values", None)
    return 1 + nesting(inner) if isinstance(inner, ragged.Ragged) else 0


def assert_close(found, expected, tolerance=2e-6, absolute=0):
    found = ragged.as_lists(found)
    if isinstance(expected, list):
        assert len(found) == len(expected)
        for ours, theirs in zip(found, expected, strict=True):
            assert_close(ours, theirs, tolerance, absolute)
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(found.astype("f8"), expected.astype("f8"), tolerance, absolute)


@pytest.mark.parametrize("dtype", TYPES)
def test_crops_and_flips_in_any_order(dtype):
    for rng in map(np.random.default_rng, range(60)):
        values, chain = any_batch(rng, dtype, least=3, most=4), []
        shape = values.shape[1:]
        skipped = int(len(shape) > 1 and rng.random() < 0.2)
        for _ in range(rng.integers(1, 4)):
            move, shape = any_move(rng, shape, skipped)
            chain.append(move)
        found = run(chain, values, leading_axes=1 + skipped)
        assert (found.shape, found.dtype) == ((len(values), *shape), values.dtype)
        assert isinstance(found, np.ndarray) == (None not in shape)
        assert plain(found) == plain(twin.run(chain, values, skipped=skipped))


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f2", "f4", "f8", "?", ">f4"])
def test_moves_and_scalings_in_any_order(dtype, monkeypatch):
    for rng in map(np.random.default_rng, range(120)):
        monkeypatch.setattr(passes, "TILE_VALUES", int(rng.choice([1, 7, 50, 2048])))
        values, chain = any_batch(rng, dtype, least=3, most=4), []
        shape, before = values.shape[1:], plain(values)
        for _ in range(rng.integers(4)):
            if rng.random() < 0.5:
                move, shape = any_move(rng, shape)
                chain.append(move)
            else:
                chain.append(any_scaling(rng, shape[nesting(values) :]))
        if rng.random() < 0.7 or not chain:
            chain.append(any_scaling(rng, shape[nesting(values) :]))
        assert_close(run(chain, values), twin.run(chain, values))
        assert plain(values) == before


@pytest.mark.parametrize("shape", [(None,), (None, 2), (2, None, None), (0, 3), (3, 0)])
def test_examples_without_values(shape):
    values = batch(np.random.default_rng(0), 12, shape, "f4", least=0, most=2)
    terms = np.arange(1, 3).reshape([n or 1 for n in shape]) if 2 in shape else 2
    chain = [RandomFlip(range(len(shape))), MeanNormalize(), Standardize(-terms, terms)]
    assert_close(run(chain, values), twin.run(chain, values))


def test_windows_of_what_varies():
    rows = batch(np.random.default_rng(0), 12, (2, None), "i2", least=3)
    windows, scale = ragged.grouped(rows, len(rows) // 4, 4), Standardize([[-1], [-2]], 3)
    for chain in ([scale, RandomFlip(1), MeanNormalize()], [RandomCrop(2, axes=1), scale]):
        assert_close(run(chain, windows, leading_axes=2), twin.run(chain, windows, skipped=1))


def test_features_that_vary_stay_aligned_or_are_refused():
    def both(transform, names, **given):
        steps = [Step(name, transform, np.dtype("f4"), 0, True) for name in names]
        return Runner(steps, 0, 1).run(given, np.zeros(5, int), np.arange(5))

    cloud = batch(np.random.default_rng(0), 5, (None, 3), "f8", least=3, most=9)
    text = cloud.with_values(np.array([b"%r" % x for x in cloud.values[:, 0]], object))
    for transform, names, words in (
        (SubsamplePoints(4), "a", "'b' lacks an entry"),
        (RandomCrop(3), "ab", "no crop fits both"),
    ):
        found = both(transform, names, a=cloud, b=text)
        assert found["b"].tolist() == [[b"%r" % x for x in row] for row in found["a"][..., 0]]
        with pytest.raises(ScitfdsError, match=words):
            both(transform, names, a=cloud, b=text[np.arange(5)[::-1]])


@pytest.mark.parametrize(
    ("shape", "terms"),
    [((40, 70, 3), (3,)), ((3, 40, 70), (3, 1, 1)), ((2, 2500, 1), ()), ((3, 17, 300), (3, 17, 1))],
)
@pytest.mark.parametrize(("given", "dtype"), [("u1", "f4"), ("f4", "f2"), ("f8", BFLOAT16)])
def test_examples_of_many_tiles(shape, terms, given, dtype):
    rng = np.random.default_rng(0)
    values, flip = numbers(rng, (6, *shape), given), RandomFlip((0, 1, 2)[: 2 + (shape[0] == 3)])
    scale = Standardize(-rng.random(terms), rng.uniform(1, 2, terms))
    crop = RandomCrop(shape[np.argmax(shape)] - 9, axes=int(np.argmax(shape)))
    for chain in (
        [crop, flip, scale],
        [scale, crop, flip, Log1p()],
        [flip, Log1p(), MeanNormalize()],
    ):
        tolerance = 2e-6 if dtype == "f4" else ml_dtypes.finfo(dtype).eps
        assert_close(run(chain, values, dtype), twin.run(chain, values, dtype), float(tolerance))


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_clouds_in_any_order(dtype, monkeypatch):
    for rng in map(np.random.default_rng, range(80)):
        monkeypatch.setattr(passes, "TILE_VALUES", int(rng.choice([1, 10, 100, 2048])))
        width = int(rng.choice([3, 3, 6, 20]))
        values = batch(rng, rng.integers(4), ([None, 45][rng.integers(2)], width), dtype, most=60)
        columns = rng.permutation(width)[:3].tolist() if rng.random() < 0.4 else (0, 1, 2)
        known = [
            SubsamplePoints(int(rng.integers(1, 70))),
            RotatePoints("xyz"[rng.integers(3)], columns=columns),
            JitterPoints(2, 3, columns=columns),
            RandomFlip((0, 1)),
            Standardize(rng.random(width), 2),
        ]
        chain = [known[n] for n in rng.integers(len(known), size=rng.integers(1, 5))]
        assert_close(run(chain, values), twin.run(chain, values), absolute=1e-4)


@pytest.mark.parametrize(
    "chain",
    [
        [RandomCrop((4, 2)), RandomFlip(0), Log1p(), Standardize([1, 2], 3)],
        [Standardize([1, 2, 3], 3), RandomCrop(4), RandomFlip(0), MeanNormalize()],
        [RotatePoints("z"), SubsamplePoints(4), JitterPoints()],
    ],
)
def test_neighbours_take_one_pass(chain, monkeypatch):
    calls, sweep = [], passes.sweep
    monkeypatch.setattr(passes, "sweep", lambda *given: calls.append(sweep(*given)))
    run(chain, np.ones((2, 8, 3), "f4"))
    assert len(calls) == 1


def test_noise_is_normal_and_independent():
    noise = run([JitterPoints(1, np.inf)], np.zeros((100, 3001, 3), "f4")).astype("f8")
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    assert abs(noise.std() - 1) < 0.003 and 4.3 < abs(noise).max() < 6
    for axis in range(3):
        for values in (noise, noise**2):
            assert abs(np.corrcoef(values.ravel(), np.roll(values, 1, axis).ravel())[0, 1]) < 0.004


def test_every_choice_of_points_is_as_likely():
    clouds = np.broadcast_to(np.arange(5)[:, None], (30_000, 5, 1))
    choices, counts = np.unique(run([SubsamplePoints(3)], clouds), axis=0, return_counts=True)
    assert len(choices) == 5 * 4 * 3 and stats.chisquare(counts).pvalue > 0.01
    assert all(len(np.unique(choice)) == 3 for choice in choices)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_log1p_is_right_to_its_last_place(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    anywhere = rng.integers(0, 256, 1 << 21, "u1").view(dtype)
    edges = [0, -1, -2, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal, info.epsneg - 1]
    with np.errstate(all="ignore"):
        values = np.concatenate([anywhere, rng.uniform(-1, 4, 1 << 18), edges], dtype=dtype)
        expected = np.log1p(values.astype("f8")).astype("f4")
    found, known = run([Log1p()], values), np.isfinite(expected)
    np.testing.assert_array_equal(found[~known], expected[~known])
    np.testing.assert_array_max_ulp(found[known], expected[known], 1)


@pytest.mark.parametrize("half", [np.dtype("f2"), BFLOAT16])
def test_half_precision_is_rounded_as_numpy_does(half):
    every = np.arange(1 << 16, dtype="u2").view(half)
    with np.errstate(all="ignore"):
        bits = every.astype("f4").view("u4")[:, None]
        near = np.uint32([0, 1, 0xFFF, 0x1000, 0x1001, 0x7FFF, 0x8000, 0x8001, 0x400000])
        for values, dtype in ((every, "f4"), ((bits + near).view("f4").ravel(), half)):
            expected, known = values.astype(dtype), ~np.isnan(values)
            convert(values, found := np.empty_like(expected))
            assert_same_bits(found[known], expected[known])
            assert np.isnan(found[~known]).all()


def test_a_cast_to_float16_still_warns_of_an_overflow():
    values = np.linspace(-65000, 65000, 20_000, dtype="f4").reshape(100, -1).T
    assert_same_bits(as_type(values, np.dtype("f2")), values.astype("f2"))
    with pytest.warns(RuntimeWarning, match="overflow"):
        as_type(2 * values, np.dtype("f2"))


@pytest.mark.parametrize("shape", [(9, 7, 3), (None, None), (None, 5, 4), (None, None, None)])
@pytest.mark.parametrize(("given", "dtype"), [("u1", "f4"), ("u2", "f2"), ("f8", "f4")])
def test_a_batch_of_pixels_is_resized_as_one_image_at_a_time(shape, given, dtype):
    values, crop = batch(np.random.default_rng(0), 9, shape, given, most=4), ImageNetTrain(150, 160)
    one_by_one = [np.asarray(image) for image in ragged.as_lists(values)]
    found = run([crop], values, dtype)
    expected = crop.apply(one_by_one, Context("x", keys_of(9), np.dtype("f4"), BatchBuffers(1)))
    assert_same_bits(found, expected.astype(dtype))


def test_a_users_lists_are_taken_by_what_they_hold():
    scale, values = Standardize([[1], [2]], 2), np.ones((3, 2, 4), "f4")
    listed = UserFunction(lambda rows: [row[:, : n + 1] for n, row in enumerate(rows)])
    assert plain(run([listed, scale], values)) == [[[0] * n, [-0.5] * n] for n in (1, 2, 3)]


@pytest.mark.parametrize(
    ("function", "transform", "words"),
    [
        (lambda x: x[:2], RandomFlip(0), "gave 2 rows of 'x' for 3"),
        (lambda x: x[:2], ImageNetTrain(), "gave 2 rows of 'x' for 3"),
        (lambda x: x[:, :0], ImageNetTrain(), "has no pixels"),
        (lambda x: x.tolist(), Log1p(), "cannot take"),
        (lambda x: [x[0], x[1], x[2, :1]], Standardize([[1], [2]], 2), "does not fit"),
        (lambda x: [x[0], x[1], x[2, :1]], RandomCrop(2), "smaller than the crop"),
        (lambda x: [x[0], x[1], x[2, :0]], SubsamplePoints(2), "no points"),
        (lambda x: x[:, :0], SubsamplePoints(2), "no points"),
    ],
)
def test_what_a_function_gives_must_fit(function, transform, words):
    with pytest.raises(ScitfdsError, match=words):
        run([UserFunction(function), transform], np.ones((3, 2, 4), "f4"))
