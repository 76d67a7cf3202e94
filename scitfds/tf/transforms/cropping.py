"""Decoding, cropping, resizing and flipping a batch of images, with Python or without."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.support.buffers import BatchBuffers
from scitfds.tf.python_op import python_op
from scitfds.tf.transforms import image_sizes
from scitfds.tf.transforms.base import Context
from scitfds.tf.transforms.image_sizes import JPEG, SIZE, starts_with
from scitfds.tf.transforms.per_example import for_each
from scitfds.transforms import bicubic

# 65535 / 255. A PNG is decoded to 16 bits, so that one which has them loses none.
_LEVEL = 257


@dataclasses.dataclass(frozen=True)
class Cropper:
    choose: Callable[[Any, Any], tuple[Any, Any]]
    size: tuple[int, int]
    half_pixel_centers: bool
    context: Context

    def __call__(self, images: Any) -> Any:
        encoded = images.dtype == tf.string
        sizes = self._encoded_sizes(images) if encoded else self._pixel_sizes(images)
        boxes, flips = self.choose(sizes, self.context.seeds)
        if encoded and self.context.allow_python:
            return self._compiled(images, boxes, flips)
        return self._in_graph(_from_bytes if encoded else _from_pixels, images, boxes, flips)

    def _encoded_sizes(self, images: Any) -> Any:
        if images.shape.rank != 1:
            raise UsageError(
                f"'{self.context.name}' has shape {images.shape}. An image transform takes a "
                "batch with one encoded image an example."
            )
        read = image_sizes.in_python if self.context.allow_python else image_sizes.in_graph
        return read(images, self.context.name)

    def _pixel_sizes(self, images: Any) -> Any:
        rank, is_real = images.shape.rank, images.dtype.is_integer or images.dtype.is_floating
        if not is_real or rank not in (3, 4) or (rank == 4 and (images.shape[3] or 1) > 4):
            raise UsageError(
                f"'{self.context.name}' is {images.dtype.name} of shape {images.shape}. An image "
                "transform takes JPEG or PNG bytes, or a batch of pixels with up to 4 channels "
                "last. For channels first, put a tf.transpose before it."
            )
        if not isinstance(images, tf.RaggedTensor):
            return tf.tile(tf.shape(images)[None, 1:3], [tf.shape(images)[0], 1])
        return for_each(lambda image: tf.shape(_dense(image))[:2], (images,), SIZE)

    def _in_graph(self, cut: Callable[[Any, Any], Any], *columns: Any) -> Any:
        def one(image: Any, box: Any, flip: Any) -> Any:
            pixels = cut(image, box)[None]
            resized = tf.raw_ops.ResizeBicubic(
                images=pixels, size=self.size, half_pixel_centers=self.half_pixel_centers
            )[0]
            flipped = tf.cond(flip, lambda: tf.image.flip_left_right(resized), lambda: resized)
            return tf.ensure_shape(tf.cast(flipped, self.context.dtype), spec.shape)

        spec = tf.TensorSpec([*self.size, 3], self.context.dtype)
        return for_each(one, columns, spec)

    def _compiled(self, images: Any, boxes: Any, flips: Any) -> Any:
        """Resizes each crop, while it is still in the cache, into its place in the batch."""
        buffers, dtype = BatchBuffers(spare=3), np.dtype(self.context.dtype.as_numpy_dtype)
        most_rows = 0

        def fill(encoded: np.ndarray, boxes: np.ndarray, flips: np.ndarray) -> np.ndarray:
            nonlocal most_rows
            most_rows = max(most_rows, len(encoded))
            out = buffers.empty((len(encoded), *self.size, 3), dtype, len(encoded) == most_rows)
            wide = None if dtype == np.float32 else np.empty(out.shape[1:], np.float32)
            # An op given anything but tensors takes TensorFlow's slow way in.
            windows = tf.unstack(tf.constant(boxes)) if len(boxes) else []
            for data, box, flip, place in zip(encoded, windows, flips.tolist(), out, strict=True):
                pixels = self._decoded(data, box)
                target = place if wide is None else wide
                bicubic.resize(pixels, target, self.half_pixel_centers, flip)
                if wide is not None:
                    place[...] = wide
            return out

        def on_cpu(*arrays: np.ndarray) -> np.ndarray:
            with tf.device("CPU"):  # eager ops would go to a GPU, if there is one
                return fill(*arrays)

        out = python_op(on_cpu, [images, boxes, flips], self.context.dtype)
        out.set_shape([images.shape[0], *self.size, 3])
        return out

    def _decoded(self, data: bytes, box: Any) -> np.ndarray:
        try:
            if data.startswith(JPEG):
                return np.asarray(memoryview(_decode_jpeg(tf.constant(data), box)))
            return _inside(_decode_png(data).numpy(), box.numpy()) / np.float32(_LEVEL)
        except tf.errors.InvalidArgumentError as error:
            cause = " ".join(error.message.split())
            raise ValueError(f"An image in '{self.context.name}' is corrupt: {cause}") from None


def _from_bytes(data: Any, box: Any) -> Any:
    return tf.cond(
        starts_with(data, JPEG),
        lambda: _levels(_decode_jpeg(data, box)),
        lambda: _levels(_inside(_decode_png(data), box)),
    )


def _from_pixels(image: Any, box: Any) -> Any:
    image = _dense(image)
    image = image[..., None] if image.shape.rank == 2 else image
    channels = tf.where(tf.shape(image)[2] < 3, [0, 0, 0], [0, 1, 2])  # never alpha
    return _levels(tf.gather(_inside(image, box), channels, axis=2))


def _dense(image: Any) -> Any:
    return image.to_tensor() if isinstance(image, tf.RaggedTensor) else image


def _decode_jpeg(data: Any, box: Any) -> Any:
    return tf.raw_ops.DecodeAndCropJpeg(
        contents=data,
        crop_window=box,
        channels=3,
        dct_method="INTEGER_ACCURATE",  # the default is the fast, less accurate inverse DCT
        acceptable_fraction=1.0,  # the default is an int, which sends eager calls the slow way
    )


def _decode_png(data: Any) -> Any:
    return tf.raw_ops.DecodePng(contents=data, channels=3, dtype=tf.uint16)


def _inside(image: Any, box: Any) -> Any:
    return image[box[0] : box[0] + box[2], box[1] : box[1] + box[3]]


def _levels(pixels: Any) -> Any:
    levels = tf.cast(pixels, tf.float32)
    return levels / _LEVEL if pixels.dtype == tf.uint16 else levels
