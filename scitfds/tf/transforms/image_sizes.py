"""The (height, width) of each JPEG or PNG in a batch, from its header."""

import struct
from typing import Any

import numpy as np
import tensorflow as tf

from scitfds.tf.python_op import python_op
from scitfds.tf.transforms.per_example import for_each

JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG"
SIZE = tf.TensorSpec([2], tf.int32)
_PNG_HEAD_BYTES = 24
_FRAME_MARKERS = {0xC0, 0xC1, 0xC2}
_TABLE_AND_NOTE_MARKERS = {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}


def starts_with(data: Any, magic: bytes) -> Any:
    return tf.strings.substr(data, 0, len(magic)) == magic


def in_graph(images: Any, name: str) -> Any:
    def size(data: Any, is_jpeg: Any, if_png: Any) -> Any:
        return tf.cond(is_jpeg, lambda: tf.io.extract_jpeg_shape(data)[:2], lambda: if_png)

    heads = tf.strings.substr(images, 0, _PNG_HEAD_BYTES)
    is_jpeg = starts_with(heads, JPEG)
    others = tf.boolean_mask(heads, ~(is_jpeg | starts_with(heads, PNG)))
    failure = f"An image in '{name}' is neither JPEG nor PNG. It starts with:"
    with tf.control_dependencies([tf.Assert(tf.size(others) == 0, [failure, others], 1)]):
        words = tf.io.decode_raw(heads, tf.uint8, fixed_length=_PNG_HEAD_BYTES)
    # A PNG's head ends with its width and height, big-endian.
    png_sizes = tf.bitcast(tf.reshape(words[:, :-9:-1], [-1, 2, 4]), tf.int32)
    return for_each(size, (images, is_jpeg, png_sizes), SIZE)


def in_python(images: Any, name: str) -> Any:
    """The same without the loop, which copies each image several times, if all are usual."""

    def read(encoded: np.ndarray) -> np.ndarray:
        return np.array(list(map(_usual_jpeg_size, encoded)), np.int32).reshape(-1, 2)

    sizes = python_op(read, [images], tf.int32)
    sizes = tf.cond(tf.reduce_all(sizes > 0), lambda: sizes, lambda: in_graph(images, name))
    return tf.ensure_shape(sizes, [images.shape[0], 2])


def _usual_jpeg_size(data: bytes) -> tuple[int, ...]:
    """Zeros unless well-formed segments lead straight to the frame header."""
    place = 2
    while data.startswith(JPEG) and place + 9 <= len(data):
        lead, marker, length, _, *size = struct.unpack_from(">BBHBHH", data, place)
        if lead == 0xFF and marker in _FRAME_MARKERS:
            return tuple(size)
        if lead != 0xFF or marker not in _TABLE_AND_NOTE_MARKERS:
            break
        place += 2 + length
    return 0, 0
