"""Decoding, cropping, resizing and flipping a batch of images, in TensorFlow ops."""

import tensorflow as tf

from scitfds.storage.images import JPEG, PNG
from scitfds.tf.transforms.base import Batched, TensorContext, for_each, type_of
from scitfds.transforms import cropping
from scitfds.transforms.imagenet import Crop

_SIZE = tf.TensorSpec([2], tf.int32)
_PNG_HEAD_BYTES = 24


def sizes_of(images: Batched, context: TensorContext) -> tf.Tensor:
    """The (height, width) of each."""
    cropping.check_images(context.name, *type_of(images))
    if isinstance(images, tf.RaggedTensor):
        return for_each(lambda image: tf.shape(_dense(image))[:2], (images,), _SIZE)
    if images.dtype != tf.string:
        return tf.tile(tf.shape(images)[None, 1:3], [tf.shape(images)[0], 1])
    return _sizes_in_headers(images, context.name)


def _sizes_in_headers(images: tf.Tensor, name: str) -> tf.Tensor:
    def size(data: tf.Tensor, is_jpeg: tf.Tensor, if_png: tf.Tensor) -> tf.Tensor:
        return tf.cond(is_jpeg, lambda: tf.io.extract_jpeg_shape(data)[:2], lambda: if_png)

    heads = tf.strings.substr(images, 0, _PNG_HEAD_BYTES)
    is_jpeg = _starts_with(heads, JPEG)
    others = tf.boolean_mask(heads, ~(is_jpeg | _starts_with(heads, PNG)))
    failure = f"An image in '{name}' is neither JPEG nor PNG. It starts with:"
    with tf.control_dependencies([tf.Assert(tf.size(others) == 0, [failure, others], 1)]):
        words = tf.io.decode_raw(heads, tf.uint8, fixed_length=_PNG_HEAD_BYTES)
    # A PNG's head ends with its width and height, big-endian.
    png_sizes = tf.bitcast(tf.reshape(words[:, :-9:-1], [-1, 2, 4]), tf.int32)
    return for_each(size, (images, is_jpeg, png_sizes), _SIZE)


def resized(
    crop: Crop, images: Batched, boxes: tf.Tensor, flips: tf.Tensor, context: TensorContext
) -> tf.Tensor:
    shape, encoded = (crop.height, crop.width, 3), images.dtype == tf.string

    def one(image: Batched, box: tf.Tensor, flip: tf.Tensor) -> tf.Tensor:
        pixels = (_from_bytes if encoded else _from_pixels)(image, box)
        scaled = tf.raw_ops.ResizeBicubic(
            images=pixels[None], size=shape[:2], half_pixel_centers=crop.half_pixel_centers
        )[0]
        flipped = tf.cond(flip, lambda: tf.image.flip_left_right(scaled), lambda: scaled)
        return tf.ensure_shape(tf.cast(flipped, context.dtype), shape)

    return for_each(one, (images, boxes, flips), tf.TensorSpec(shape, context.dtype))


def _starts_with(data: tf.Tensor, magic: bytes) -> tf.Tensor:
    return tf.strings.substr(data, 0, len(magic)) == magic


def _from_bytes(data: tf.Tensor, box: tf.Tensor) -> tf.Tensor:
    return tf.cond(
        _starts_with(data, JPEG),
        lambda: tf.cast(_decode_jpeg(data, box), tf.float32),
        lambda: _from_pixels(_decode_png(data), box),
    )


def _from_pixels(image: Batched, box: tf.Tensor) -> tf.Tensor:
    image = _dense(image)[box[0] : box[0] + box[2], box[1] : box[1] + box[3]]
    image = image[..., None] if image.shape.rank == 2 else image
    channels = tf.where(tf.shape(image)[2] < 3, [0, 0, 0], [0, 1, 2])  # never alpha
    levels = tf.cast(tf.gather(image, channels, axis=2), tf.float32)
    return levels / cropping.LEVEL if image.dtype == tf.uint16 else levels


def _dense(image: Batched) -> tf.Tensor:
    return image.to_tensor() if isinstance(image, tf.RaggedTensor) else image


def _decode_jpeg(data: tf.Tensor, box: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.DecodeAndCropJpeg(
        contents=data,
        crop_window=box,
        channels=3,
        dct_method="INTEGER_ACCURATE",  # the default is the fast, less accurate inverse DCT
    )


def _decode_png(data: tf.Tensor) -> tf.Tensor:
    """To 16 bits, so that a file which has them loses none."""
    return tf.raw_ops.DecodePng(contents=data, channels=3, dtype=tf.uint16)
