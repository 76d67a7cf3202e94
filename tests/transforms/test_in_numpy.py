"""The transforms under `scitfds.batches`, against their definitions and their TensorFlow twins."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import scitfds
from scitfds import ScitfdsError, transforms
from scitfds.storage import images, turbojpeg
from scitfds.transforms import cropping, randomness
from tests import builders
from tests.support import assert_same_bits
from tests.transforms.test_imagenet import MIXED, TOLERANCE, encoded, noise

_rng = np.random.default_rng(0)
PICTURES = [
    *MIXED,
    encoded(noise(90, 120), quality=90),
    encoded(noise(40, 31), mode="CMYK"),
    encoded(_rng.integers(0, 65536, (40, 40), np.uint16), "PNG"),
    tf.io.encode_png(_rng.integers(0, 65536, (20, 30, 3), np.uint16)).numpy(),
]
ROWS = [
    {
        "id": n,
        "image": picture,
        "points": _rng.normal(size=(30, 5)).astype("f4"),
        "normals": _rng.normal(size=(30, 3)).astype("f4"),
        "part": np.arange(30),
        "hits": _rng.random((n + 1, 3)).astype("f4"),
        "counts": _rng.poisson(n, 40_000).astype("u2"),
    }
    for n, picture in enumerate(PICTURES)
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    tensor = tfds.features.Tensor
    features = {"id": np.int64, "image": tensor(shape=(), dtype=np.str_)}
    for name in ("points", "normals", "part", "hits", "counts"):
        like = ROWS[0][name]
        shape = (None, 3) if name == "hits" else like.shape
        features[name] = tensor(shape=shape, dtype=like.dtype.type, encoding="bytes")
    made = builders.make(tmp_path_factory.mktemp("all"), features, {"train": ROWS}, ordered=True)
    return builders.prepare(made)


def whole(built, through=scitfds.batches, **given):
    return next(iter(through(built, batch_size=len(ROWS), transforms=given, padded=True)))


@pytest.mark.parametrize("transform", [transforms.Log1p(), transforms.MeanNormalize()])
@pytest.mark.parametrize("first", [[], [lambda values: values]], ids=["fused", "alone"])
def test_scaling_is_that_of_load(built, transform, first):
    given = {"counts": [*first, transform], "hits": transform, "part": transform}
    ours, theirs = whole(built, **given), whole(built, scitfds.load, **given)
    for name in given:
        assert ours[name].dtype == theirs[name].dtype
        np.testing.assert_allclose(ours[name], theirs[name], 1e-6)


def test_the_central_crop_is_that_of_load(built):
    crop = transforms.ImageNetEval(24, 32)
    ours, theirs = whole(built, image=crop), whole(built, scitfds.load, image=crop)
    np.testing.assert_allclose(ours["image"], theirs["image"], atol=TOLERANCE)


def test_turbojpeg_cuts_what_pillow_decodes(monkeypatch):
    if turbojpeg.LIBRARY is None:
        pytest.skip("turbojpeg has no wheel for this platform")
    box = [5, 19, 20, 11]
    for data in MIXED[:3]:
        assert_same_bits(turbojpeg.decode_part(data, *box), images.decode_rgb(data)[5:25, 19:30])
    for unusual in (MIXED[3], PICTURES[-3], MIXED[0][:700]):
        assert turbojpeg.decode_part(unusual, *box) is None
    fast = cropping.cut(MIXED[0], box)
    monkeypatch.setattr(turbojpeg, "LIBRARY", None)
    assert_same_bits(cropping.cut(MIXED[0], box), fast)


def test_training_crops_are_distributed_as_tensorflows():
    sizes, keys = np.tile([120, 200], (3000, 1)), randomness.example_keys(0, 0, 0, np.arange(3000))
    boxes, flips = transforms.ImageNetTrain().choose(sizes, keys)

    def sample(seed):
        corner, kept, _ = tf.image.stateless_sample_distorted_bounding_box(
            (120, 200, 3), [[[0.0, 0, 1, 1]]], (seed, 1), 0.1, (3 / 4, 4 / 3), (0.08, 1), 10
        )
        return [*corner.numpy()[:2], *kept.numpy()[:2]]

    truth, tenths = [*map(sample, range(3000))], np.linspace(0.1, 0.9, 9)
    np.testing.assert_allclose(np.quantile(boxes, tenths, 0), np.quantile(truth, tenths, 0), atol=5)
    assert (boxes[:, :2] + boxes[:, 2:] <= sizes).all() and 0.46 < flips.mean() < 0.54


def test_clouds_keep_their_labels_and_lengths(built):
    chain = [transforms.RotatePoints("z"), transforms.SubsamplePoints(8)]
    batch = whole(built, points=chain, hits=transforms.JitterPoints(0.1, 0.2))
    for n, row in enumerate(ROWS):
        chosen, angles = batch["part"][n], []
        assert len(set(chosen)) == 8
        for name in ("points", "normals"):
            before, after = row[name][chosen], batch[name][n]
            assert_same_bits(after[:, 2:], before[:, 2:])
            angles += [*(after[:, 0] + 1j * after[:, 1]) / (before[:, 0] + 1j * before[:, 1])]
        np.testing.assert_allclose(angles, angles[0] / abs(angles[0]), atol=1e-4)
        assert 0 < abs(batch["hits"][n, : n + 1] - row["hits"]).max() < 0.2001
    assert whole(built, hits=transforms.SubsamplePoints(5))["hits"].shape == (len(ROWS), 5, 3)


def test_draws_follow_from_seed_epoch_and_example(built):
    given = {
        "image": transforms.ImageNetTrain(8, 8),
        "points": [transforms.SubsamplePoints(9), transforms.JitterPoints()],
    }

    def drawn(**options):
        batches = scitfds.batches(built, transforms=given, **options)
        rows = (zip(b["id"], b["image"], b["points"], strict=True) for b in batches)
        return {
            (n, image.tobytes(), points.tobytes()) for some in rows for n, image, points in some
        }

    truth = drawn(batch_size=5, epochs=2)
    assert len(truth) == 2 * len(ROWS)
    shared = (drawn(batch_size=2, epochs=2, shuffle=True, rank=r, world_size=3) for r in range(3))
    assert set().union(*shared) == truth
    assert not truth & drawn(batch_size=5, seed=1)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"image": transforms.Log1p()}, "'image' is string"),
        ({"counts": transforms.ImageNetEval()}, "image transform takes"),
        ({"part": transforms.RotatePoints("z")}, "point clouds"),
        ({"id": lambda ids: None}, "Return a batch"),
    ],
)
def test_mistakes(built, given, words):
    with pytest.raises(ScitfdsError, match=words):
        whole(built, **given)
