"""Decoding, cropping, resizing and flipping a batch of images, with Python or without."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.loading.buffers import BatchBuffers
from scitfds.python_op import python_op
from scitfds.transforms import bicubic
from scitfds.transforms.base import Context

_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG"
_PNG_SIZE_AT = 16
# 65535 / 255. A PNG is decoded to 16 bits, so that one which has them loses none.
_LEVEL = 257
_BOX, _FLIP = tf.TensorSpec([4], tf.int32), tf.TensorSpec([], tf.bool)


@dataclasses.dataclass(frozen=True)
class Cropper:
    choose: Callable[[Any, Any], tuple[Any, Any]]
    size: tuple[int, int]
    half_pixel_centers: bool
    context: Context

    def __call__(self, images: Any) -> Any:
        if images.dtype != tf.string:
            self._check_pixels(images)
            return self._in_graph(images, self._from_pixels)
        if images.shape.rank != 1:
            raise UsageError(
                f"'{self.context.name}' has shape {images.shape}. An image transform takes a "
                "batch with one encoded image an example."
            )
        if self.context.allow_python:
            return self._compiled(images)
        return self._in_graph(images, self._from_bytes)

    def _check_pixels(self, images: Any) -> None:
        rank, is_real = images.shape.rank, images.dtype.is_integer or images.dtype.is_floating
        if not is_real or rank not in (3, 4) or (rank == 4 and (images.shape[3] or 1) > 4):
            raise UsageError(
                f"'{self.context.name}' is {images.dtype.name} of shape {images.shape}. An image "
                "transform takes JPEG or PNG bytes, or a batch of pixels with up to 4 channels "
                "last. For channels first, put a tf.transpose before it."
            )

    def _in_graph(self, images: Any, cut: Callable[[Any, Any], tuple[Any, Any]]) -> Any:
        def one(example: tuple[Any, Any]) -> Any:
            pixels, flip = cut(*example)
            resized = tf.raw_ops.ResizeBicubic(
                images=pixels[None], size=self.size, half_pixel_centers=self.half_pixel_centers
            )[0]
            flipped = tf.cond(flip, lambda: tf.image.flip_left_right(resized), lambda: resized)
            return tf.ensure_shape(tf.cast(flipped, self.context.dtype), spec.shape)

        spec = tf.TensorSpec([*self.size, 3], self.context.dtype)
        return tf.map_fn(one, (images, self.context.seeds), fn_output_signature=spec)

    def _from_pixels(self, image: Any, seed: Any) -> tuple[Any, Any]:
        image = image.to_tensor() if isinstance(image, tf.RaggedTensor) else image
        image = image[..., None] if image.shape.rank == 2 else image
        box, flip = self.choose(tf.shape(image)[:2], seed)
        channels = tf.where(tf.shape(image)[2] < 3, [0, 0, 0], [0, 1, 2])  # never alpha
        return _levels(tf.gather(_inside(image, box), channels, axis=2)), flip

    def _from_bytes(self, data: Any, seed: Any) -> tuple[Any, Any]:
        box, flip = self.choose(self._size_of(data), seed)
        return tf.cond(
            _starts_with(data, _JPEG),
            lambda: _levels(_decode_jpeg(data, box)),
            lambda: _levels(_inside(_decode_png(data), box)),
        ), flip

    def _size_of(self, data: Any) -> Any:
        def of_png() -> Any:
            failure = f"An image in '{self.context.name}' is neither JPEG nor PNG. It starts with:"
            check = tf.Assert(_starts_with(data, _PNG), [failure, tf.strings.substr(data, 0, 16)])
            with tf.control_dependencies([check]):
                raw = tf.strings.substr(data, _PNG_SIZE_AT, 8)
                return tf.io.decode_raw(raw, tf.int32, little_endian=False)[::-1]

        size = tf.cond(
            _starts_with(data, _JPEG), lambda: tf.io.extract_jpeg_shape(data)[:2], of_png
        )
        return tf.ensure_shape(size, [2])

    def _compiled(self, images: Any) -> Any:
        """Resizes each crop, while it is still in the cache, into its place in the batch."""
        buffers, dtype = BatchBuffers(spare=3), np.dtype(self.context.dtype.as_numpy_dtype)
        most_rows = 0

        def fill(encoded: np.ndarray, boxes: np.ndarray, flips: np.ndarray) -> np.ndarray:
            nonlocal most_rows
            most_rows = max(most_rows, len(encoded))
            out = buffers.empty((len(encoded), *self.size, 3), dtype, len(encoded) == most_rows)
            wide = None if dtype == np.float32 else np.empty(out.shape[1:], np.float32)
            for data, box, flip, place in zip(encoded, boxes, flips.tolist(), out, strict=True):
                pixels = self._decoded(data, box)
                target = place if wide is None else wide
                bicubic.resize(pixels, target, self.half_pixel_centers, flip)
                if wide is not None:
                    place[...] = wide
            return out

        boxes, flips = tf.map_fn(
            lambda example: self.choose(self._size_of(example[0]), example[1]),
            (images, self.context.seeds),
            fn_output_signature=(_BOX, _FLIP),
            parallel_iterations=1,  # the work is too small to hand to another thread
        )
        out = python_op(fill, [images, boxes, flips], self.context.dtype)
        out.set_shape([images.shape[0], *self.size, 3])
        return out

    def _decoded(self, data: bytes, box: np.ndarray) -> np.ndarray:
        try:
            if data.startswith(_JPEG):
                return np.asarray(memoryview(_decode_jpeg(data, box)))
            return _inside(_decode_png(data).numpy(), box) / np.float32(_LEVEL)
        except tf.errors.InvalidArgumentError as error:
            cause = " ".join(error.message.split())
            raise ValueError(f"An image in '{self.context.name}' is corrupt: {cause}") from None


def _starts_with(data: Any, magic: bytes) -> Any:
    return tf.strings.substr(data, 0, len(magic)) == magic


def _decode_jpeg(data: Any, box: Any) -> Any:
    # Left to itself, TensorFlow takes the fast, less accurate inverse DCT.
    return tf.raw_ops.DecodeAndCropJpeg(
        contents=data, crop_window=box, channels=3, dct_method="INTEGER_ACCURATE"
    )


def _decode_png(data: Any) -> Any:
    return tf.raw_ops.DecodePng(contents=data, channels=3, dtype=tf.uint16)


def _inside(image: Any, box: Any) -> Any:
    return image[box[0] : box[0] + box[2], box[1] : box[1] + box[3]]


def _levels(pixels: Any) -> Any:
    levels = tf.cast(pixels, tf.float32)
    return levels / _LEVEL if pixels.dtype == tf.uint16 else levels
