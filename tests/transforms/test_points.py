import numpy as np
import pytest
import tensorflow as tf

import scitfds
from scitfds.errors import UsageError
from scitfds.tf.transforms import TensorContext, apply, seeds_from
from scitfds.transforms import JitterPoints, RotatePoints, SubsamplePoints
from tests.formats.tfrecord.writing import write
from tests.planning import helpers

CLOUDS = np.random.default_rng(0).normal(size=(6, 50, 9)).astype(np.float32)


def applied(transform, rows=6, seed=0, **batch):
    batch = {k: v if isinstance(v, tf.RaggedTensor) else tf.constant(v) for k, v in batch.items()}
    return apply(
        transform, batch, TensorContext("points", seeds_from(seed, 0, rows), np.dtype("f4"))
    )


def test_subsampling_keeps_everything_aligned():
    part = np.tile(np.arange(50), (6, 1))
    out = applied(
        SubsamplePoints(20), points=CLOUDS, part=part, normals=-CLOUDS, label=np.arange(6)
    )
    assert out.keys() == {"points", "part", "normals"}
    chosen = out["part"].numpy()
    np.testing.assert_array_equal(out["points"], np.take_along_axis(CLOUDS, chosen[..., None], 1))
    np.testing.assert_array_equal(out["normals"], -out["points"])
    assert all(len(set(row)) == 20 for row in chosen)
    assert len({row.tobytes() for row in chosen}) == 6
    only = applied(SubsamplePoints(20, aligned=["part"]), points=CLOUDS, part=part, other=part)
    assert only.keys() == {"points", "part"}


def test_a_small_cloud_repeats_each_point_before_any_twice():
    points = tf.RaggedTensor.from_row_lengths(CLOUDS[0], [3, 47])
    part = tf.RaggedTensor.from_row_lengths(np.arange(50), [3, 47])
    out = applied(SubsamplePoints(7), rows=2, points=points, part=part)
    small, large = out["part"].numpy()
    assert sorted(np.bincount(small)) == [2, 2, 3]
    assert len(set(large)) == 7 and large.min() >= 3
    np.testing.assert_array_equal(out["points"], CLOUDS[0][out["part"]])
    unrelated = tf.RaggedTensor.from_row_lengths(np.arange(50), [4, 46])
    with pytest.raises(tf.errors.InvalidArgumentError, match="'tags' lacks an entry"):
        applied(SubsamplePoints(7), rows=2, points=points, tags=unrelated)


@pytest.mark.parametrize("axis", "xyz")
def test_rotation_turns_coordinates_and_normals_by_one_angle(axis):
    out = applied(RotatePoints(axis), points=CLOUDS, normals=CLOUDS[..., 3:6])
    points, normals = out["points"].numpy(), out["normals"].numpy()
    upright = "xyz".index(axis)
    kept, (a, b) = [upright, *range(3, 9)], np.delete(range(3), upright)
    np.testing.assert_array_equal(points[..., kept], CLOUDS[..., kept])

    def plane(values):
        return values[..., a] + 1j * values[..., b]

    turns = (plane(points) / plane(CLOUDS))[:, :1]
    np.testing.assert_allclose(abs(turns), 1, atol=1e-5)
    np.testing.assert_allclose(plane(points), turns * plane(CLOUDS), atol=1e-4)
    np.testing.assert_allclose(plane(normals), turns * plane(CLOUDS[..., 3:6]), atol=1e-4)
    assert len(set(turns.round(3).flat)) == 6


def test_angles_cover_the_circle():
    turned = RotatePoints("z")(np.tile([1.0, 0, 0], (4000, 1, 1))).numpy()
    assert turned.dtype == np.float64
    counts, _ = np.histogram(np.arctan2(turned[:, 0, 1], turned[:, 0, 0]), 8, (-np.pi, np.pi))
    assert counts.min() > 420


def test_coordinates_and_normals_in_any_columns():
    out = RotatePoints("z", columns=(8, 1, 4), normals=(5, 6, 7))(CLOUDS).numpy()
    for columns in ([8, 1, 4], [5, 6, 7]):
        np.testing.assert_allclose(out[..., columns], RotatePoints("z")(CLOUDS[..., columns]), 1e-5)
    np.testing.assert_array_equal(out[..., [0, 2, 3]], CLOUDS[..., [0, 2, 3]])


def test_jitter_is_bounded_noise_on_the_coordinates():
    moved = JitterPoints(0.1, 0.25)(CLOUDS).numpy() - CLOUDS
    assert not moved[..., 3:].any()
    assert 0.09 < moved[..., :3].std() < 0.11
    assert abs(moved).max() == pytest.approx(0.25, abs=1e-5)
    assert not np.allclose(moved[0], moved[1], atol=1e-3)


@pytest.mark.parametrize("transform", [RotatePoints("y"), JitterPoints(columns=(2, 0, 4))])
def test_ragged_clouds_move_as_dense_ones(transform):
    ragged = tf.RaggedTensor.from_row_lengths(CLOUDS.reshape(-1, 9), [50] * 6)
    np.testing.assert_allclose(transform(ragged).to_tensor(), transform(CLOUDS), atol=1e-5)


@pytest.mark.parametrize("sizes", [[50] * 5, [50, 40, 30, 20, 10]])
def test_a_chain_in_both_engines_with_an_empty_batch(tmp_path, sizes):
    examples = [
        {"points": c[:n], "part": np.arange(n)} for c, n in zip(CLOUDS, sizes, strict=False)
    ]
    path = write(tmp_path / "a", examples)
    chain = [RotatePoints("z"), JitterPoints(), SubsamplePoints(8)]
    spec = {"points": ("float32", (50 if len(set(sizes)) == 1 else None, 9))}
    options = {"spec": spec, "transforms": {"points": chain}, "rank": 1, "world_size": 2}
    for engine in ("indexed", "graph"):
        first, empty = scitfds.load_records(path, batch_size=2, engine=engine, **options)
        assert (empty["points"].shape, empty["part"].shape) == ((0, 8, 9), (0, 8))
        np.testing.assert_array_equal(first["points"][0, :, 3:], CLOUDS[2][first["part"][0], 3:])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: RotatePoints("up"), "axis must be"),
        (lambda: RotatePoints("z", columns=(0, 1)), "three different"),
        (lambda: RotatePoints("z", normals=(2, 3, 4)), "overlap"),
        (lambda: RotatePoints("z", normals="n")(CLOUDS), "needs 'n'"),
        (lambda: JitterPoints(-1), "sigma"),
        (lambda: JitterPoints()(CLOUDS[..., :2]), "has 2 columns"),
        (lambda: SubsamplePoints(0), "count"),
        (lambda: SubsamplePoints(2)(CLOUDS[0]), "shape"),
        (lambda: SubsamplePoints(2, aligned="part")(CLOUDS), "aligned names 'part'"),
    ],
)
def test_mistakes(mistake, words):
    with pytest.raises(UsageError, match=words):
        mistake()


@pytest.mark.parametrize("read", [scitfds.batches, scitfds.load])
def test_a_stored_fill_value_in_the_normals_is_not_turned(tmp_path, read):
    normals = np.ones((4, 5, 3), "f4")
    normals[:, 2] = -9999
    arrays = {"points": np.ones_like(normals), "normals": normals}
    said = {"normals": {"_FillValue": np.float32(-9999)}}
    source = helpers.write(tmp_path / "a.h5", arrays, said)
    built = scitfds.convert(source, name="clouds", data_dir=tmp_path, raw=True)
    (batch,) = read(built, batch_size=4, transforms={"points": RotatePoints("z")})
    expected = np.where(normals < 0, np.nan, batch["points"])
    np.testing.assert_allclose(batch["normals"], expected, rtol=1e-6)
