import io

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import scitfds
from scitfds.errors import UsageError
from scitfds.storage.images import size_of
from scitfds.tf.transforms import TensorContext, cropping
from scitfds.transforms import ImageNetEval, ImageNetTrain
from scitfds.transforms.kernels import bicubic
from tests.formats.tfrecord.writing import write
from tests.support import run_python
from tests.transforms.batches import keys_of, run

TOLERANCE = 0.01  # on the scale 0 to 255, as docs/transforms.md states


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def encoded(pixels, form="JPEG", mode=None, **options):
    out, image = io.BytesIO(), Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(out, form, **options)
    return out.getvalue()


def applied(transform, images, *, python, seed=0):
    """In NumPy if `python`, or else in TensorFlow ops."""
    if python:
        return run([transform], np.array(images, object), seed=seed)
    return tf.function(lambda batch: transform(batch, seed))(tf.constant(images)).numpy()


def recipe_eval(pixels, size, resize=lambda x, size: tf.image.resize(x, size, "bicubic")):
    height, width = pixels.shape[:2]
    side = int(np.float32(size / (size + round(size / 7))) * np.float32(min(height, width)))
    top, left = (height - side + 1) // 2, (width - side + 1) // 2
    return resize(pixels[None, top : top + side, left : left + side], (size, size))[0].numpy()


def pillow_rgb(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


MIXED = [
    encoded(noise(75, 100), quality=95, subsampling=0),
    encoded(noise(301, 40), mode="L"),
    encoded(noise(50, 61), progressive=True, subsampling=0),
    *(encoded(noise(33, 47), "PNG", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
]


@pytest.mark.parametrize("python", [True, False])
def test_eval_is_the_recipe_on_pillows_pixels(python):
    for got, data in zip(applied(ImageNetEval(224, 224), MIXED, python=python), MIXED, strict=True):
        np.testing.assert_allclose(got, recipe_eval(pillow_rgb(data), 224), atol=TOLERANCE)


@pytest.mark.parametrize("python", [True, False])
def test_eval_is_plain_tensorflow_under_either_convention(python):
    data = encoded(noise(375, 500), quality=95)
    crop = tf.io.decode_and_crop_jpeg(data, [24, 86, 328, 328], 3, dct_method="INTEGER_ACCURATE")
    (new,) = applied(ImageNetEval(224, 224), [data], python=python)
    np.testing.assert_allclose(new, tf.image.resize(crop, (224, 224), "bicubic"), atol=TOLERANCE)
    (old,) = applied(ImageNetEval(224, 224, half_pixel_centers=False), [data], python=python)
    expected = tf.compat.v1.image.resize_bicubic([crop], (224, 224))[0]
    np.testing.assert_allclose(old, expected, atol=TOLERANCE)


sides = st.integers(1, 70)


@given(sides, sides, sides, sides, st.booleans(), st.booleans())
def test_compiled_resize_is_tensorflows(rows, columns, height, width, centred, flip):
    pixels, room = noise(rows, columns), np.full((2, height, width, 3), 7, np.float32)
    bicubic.resize(pixels, room[0], centred, flip)
    (expected,) = tf.raw_ops.ResizeBicubic(
        images=pixels[None], size=(height, width), half_pixel_centers=centred
    ).numpy()
    np.testing.assert_allclose(room[0], expected[:, ::-1] if flip else expected, atol=TOLERANCE)
    assert (room[1] == 7).all()


def test_sixteen_bits_are_kept():
    levels = np.random.default_rng(0).integers(0, 65536, (40, 40), np.uint16)
    expected = recipe_eval(np.repeat(levels[..., None], 3, 2) / np.float32(257), 32)
    (from_png,) = applied(ImageNetEval(32, 32), [encoded(levels, "PNG")], python=True)
    np.testing.assert_allclose(from_png, expected, atol=TOLERANCE)
    np.testing.assert_allclose(ImageNetEval(32, 32)(levels[None])[0], expected, atol=TOLERANCE)


def test_other_shapes_are_not_stretched():
    (wide,) = ImageNetEval(28, 56)(noise(32, 200)[None]).numpy()
    np.testing.assert_allclose(wide, noise(32, 200)[2:30, 72:128], atol=TOLERANCE)


@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16])
def test_training_crops_agree_in_numpy_and_tensorflow(dtype):
    images = [
        *MIXED,
        encoded(noise(1, 1)),
        encoded(noise(2, 300)),
        encoded(noise(9, 9), mode="CMYK"),
    ]
    crop, kind = ImageNetTrain(20, 31), np.dtype(dtype.as_numpy_dtype)
    fast = run([crop], np.array(images, object), kind)
    boxes, flips = crop.choose(np.array([*map(size_of, images)]), keys_of(len(images)))
    drawn = tf.constant(images), tf.constant(boxes, tf.int32), tf.constant(flips)
    plain = cropping.resized(crop, *drawn, TensorContext("image", None, kind)).numpy()
    assert (fast.dtype, fast.shape) == (dtype.as_numpy_dtype, (len(images), 20, 31, 3))
    last_bit = 2**-7 if dtype == tf.bfloat16 else 0
    np.testing.assert_allclose(fast.astype("f"), plain.astype("f"), last_bit, TOLERANCE)


def test_training_crops_follow_the_recipes_distribution():
    y, x = np.mgrid[:200, :200]
    ramps = np.stack([y, x, x], axis=-1).astype(np.uint8)
    crops = applied(ImageNetTrain(50, 50), [encoded(ramps, "PNG")] * 300, python=False)
    heights = (crops[:, 45, 0, 0] - crops[:, 5, 0, 0]) * 50 / 40
    widths = (crops[:, 0, 45, 1] - crops[:, 0, 5, 1]) * 50 / 40
    assert 0.4 < np.mean(widths < 0) < 0.6
    areas, aspects = heights * abs(widths) / 200**2, abs(widths) / heights
    assert 0.095 < areas.min() < 0.15 and 0.85 < areas.max() < 1.02
    assert 0.72 < aspects.min() < 0.8 and 1.27 < aspects.max() < 1.38
    assert abs(np.corrcoef(widths < 0, areas)[0, 1]) < 0.15


def test_pixels_get_the_same_crops_as_their_bytes():
    arrays, transform = [noise(30, 44, 1), noise(52, 31, 2)], ImageNetTrain(16, 16)
    ragged = tf.ragged.stack([tf.RaggedTensor.from_tensor(array) for array in arrays])
    expected = applied(transform, [encoded(array, "PNG") for array in arrays], python=False, seed=3)
    np.testing.assert_allclose(transform(ragged, seed=3), expected, atol=TOLERANCE)
    with_alpha = np.concatenate([arrays[0], arrays[0][..., :1]], axis=-1)
    np.testing.assert_allclose(transform(with_alpha[None], seed=3)[0], expected[0], atol=TOLERANCE)


def test_crops_follow_from_seed_and_step_in_both_engines(tmp_path):
    path = write(tmp_path / "a", [{"image/encoded": MIXED[0]}] * 5)

    def crops(**options):
        transforms = {"image": ImageNetTrain(8, 8)}
        options |= {"layout": "imagenet", "epochs": 2, "transforms": transforms}
        return [b["image"].numpy() for b in scitfds.load_records(path, batch_size=2, **options)]

    whole = np.concatenate(crops())
    assert len({crop.tobytes() for crop in whole}) == 10
    np.testing.assert_array_equal(np.concatenate(crops(start_step=4)), whole[7:])
    assert not np.allclose(np.concatenate(crops(seed=1)), whole)
    for engine in ("indexed", "graph"):
        second = crops(rank=1, world_size=2, engine=engine)
        assert [batch.shape for batch in second] == [(2, 8, 8, 3), (0, 8, 8, 3)] * 2
        alone = np.concatenate(crops(engine=engine))
        np.testing.assert_allclose(np.concatenate(second), alone[[2, 3, 7, 8]], atol=TOLERANCE)


@pytest.mark.parametrize("engine", ["indexed", "graph"])
def test_an_image_feature_of_a_stock_dataset(tmp_path, engine):
    features = tfds.features.FeaturesDict({"image": tfds.features.Image()})
    examples = list(enumerate({"image": data} for data in MIXED[:4]))
    builder = tfds.dataset_builders.store_as_tfds_dataset(
        "pictures",
        "1.0.0",
        features,
        {"train": examples},
        data_dir=tmp_path,
        disable_shuffling=True,
    )
    transforms = {"image": ImageNetEval(32, 32)}
    (batch,) = scitfds.load(builder, batch_size=4, transforms=transforms, engine=engine)
    expected = [recipe_eval(pillow_rgb(data), 32) for data in MIXED[:4]]
    np.testing.assert_allclose(batch["image"], expected, atol=TOLERANCE)


def test_a_held_batch_never_changes(tmp_path):
    path = write(tmp_path / "a", [{"image/encoded": MIXED[0]}] * 24)
    transforms = {"image": ImageNetTrain(224, 224)}
    batches = iter(
        scitfds.load_records(path, batch_size=2, layout="imagenet", transforms=transforms)
    )
    held = next(batches)["image"]
    before = held.numpy()
    assert sum(1 for _ in batches) == 11
    np.testing.assert_array_equal(held, before)


@pytest.mark.parametrize(
    ("python", "error"), [(True, UsageError), (False, tf.errors.InvalidArgumentError)]
)
def test_other_bytes_are_refused(python, error):
    with pytest.raises(error, match="neither JPEG nor PNG"):
        applied(ImageNetEval(8, 8), [MIXED[0], b"<html>"], python=python)
    with pytest.raises(error, match=r"(?i)jpeg|truncated"):
        applied(ImageNetEval(8, 8), [MIXED[0][:2000]], python=python)


def test_mistakes():
    with pytest.raises(UsageError, match="height"):
        ImageNetTrain(0, 224)
    with pytest.raises(UsageError, match="channels first"):
        ImageNetEval(8, 8)(np.zeros((2, 1, 28, 28), np.uint8))


def test_real_photos(corpus):
    paths = [p for p in sorted((corpus / "photos").iterdir()) if "16" not in p.name]
    images = [path.read_bytes() for path in paths]
    for got, data in zip(applied(ImageNetEval(64, 64), images, python=True), images, strict=True):
        assert np.abs(got - recipe_eval(pillow_rgb(data), 64)).mean() < 1


def test_importing_transforms_is_light():
    code = "import sys, scitfds.transforms; print({'numba', 'tensorflow'} & set(sys.modules))"
    assert run_python("-c", code).out.strip() == "set()"


def test_sizes_from_headers_are_pillows_and_tensorflows():
    plain = encoded(noise(20, 30))
    thumbnail = b"\xff\xe1" + (len(plain) + 2).to_bytes(2, "big") + plain
    with_thumbnail = MIXED[0][:2] + thumbnail + MIXED[0][2:]
    padded = plain[:2] + b"\xff" + plain[2:]
    for images in ([*MIXED[:3], with_thumbnail], [padded], MIXED, []):
        expected = [list(Image.open(io.BytesIO(data)).size[::-1]) for data in images]
        assert [list(size_of(data)) for data in images] == expected
        sizes = cropping.sizes_of(tf.constant(images, tf.string), TensorContext("x", 0, "f"))
        assert sizes.numpy().tolist() == expected
