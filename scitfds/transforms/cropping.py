"""Decodes, crops, resizes and flips a batch of images, each while it is still in the cache."""

import math
from typing import Protocol

import numpy as np

from scitfds.errors import UsageError
from scitfds.storage import images as decoder
from scitfds.storage import turbojpeg
from scitfds.support import ragged
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Listed, Shape
from scitfds.transforms.base import Context, check_rows
from scitfds.transforms.converting import FLOAT32, convert
from scitfds.transforms.kernels import bicubic
from scitfds.transforms.lengths import least_lengths

LEVEL = 257  # 65535 / 255
# Results are rounded to half precision a few at a time, while they are in the cache.
_WIDE_VALUES = 1 << 18


class Cropper(Protocol):
    @property
    def height(self) -> int: ...

    @property
    def width(self) -> int: ...

    @property
    def half_pixel_centers(self) -> bool: ...

    def choose(self, sizes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


def check_images(name: str, dtype: np.dtype, shape: Shape) -> None:
    if dtype.hasobject:
        if len(shape) != 1:
            raise UsageError(
                f"'{name}' has shape {shape}. An image transform takes a batch with one encoded "
                "image an example."
            )
    elif dtype.kind in "bc" or len(shape) not in (3, 4) or ((*shape, 1)[3] or 1) > 4:
        raise UsageError(
            f"'{name}' is {dtype.name} of shape {shape}. An image transform takes JPEG or PNG "
            "bytes, or a batch of pixels with up to 4 channels last. For channels first, put a "
            "function that transposes before it."
        )


def resized(crop: Cropper, images: Values | Listed, context: Context) -> np.ndarray:
    if isinstance(images, Ragged) and isinstance(images.values, Ragged):
        images = ragged.as_lists(images)
    check_rows(context.name, len(images), len(context.keys))
    shape, is_wide = (crop.height, crop.width, 3), context.dtype == FLOAT32
    out = context.buffers.empty((len(images), *shape), context.dtype)
    step = max(1, len(out) if is_wide else _WIDE_VALUES // math.prod(shape))
    wide = out if is_wide else np.empty((step, *shape), FLOAT32)
    try:
        sizes = _sizes_of(context.name, images)
        if not sizes.all():
            raise ValueError("has no pixels")
        boxes, flips = crop.choose(sizes[:, :2], context.keys)
        for first in range(0, len(out), step):
            rows, places = slice(first, first + step), wide[: len(out) - first]
            _fill(crop, images[rows], sizes[rows], boxes[rows], flips[rows], places)
            if not is_wide:
                convert(places, out[rows])
    except ValueError as error:
        raise _corrupt(context.name, error) from error
    return out


def _sizes_of(name: str, images: Values | Listed) -> np.ndarray:
    """The height, width and channels of each."""
    if isinstance(images, list):  # a user's, of any types
        ones = (np.array([x], object if isinstance(x, bytes) else None) for x in images)
        return np.concatenate([np.empty((0, 3), np.int64), *(_sizes_of(name, x) for x in ones)])
    check_images(name, images.dtype, images.shape)
    sizes = np.ones((len(images), 3), np.int64)
    if images.dtype.hasobject:
        sizes[:, :2] = np.reshape([*map(decoder.size_of, np.asarray(images))], (-1, 2))
        return sizes
    for axis in range(len(images.shape) - 1):
        sizes[:, axis] = least_lengths(images, axis)
    check_images(name, images.dtype, (*images.shape[:3], int(sizes[:, 2].max(initial=1))))
    return sizes


def _fill(
    crop: Cropper,
    images: Values | Listed,
    sizes: np.ndarray,
    boxes: np.ndarray,
    flips: np.ndarray,
    out: np.ndarray,
) -> None:
    if isinstance(images, Ragged) or not (isinstance(images, list) or images.dtype.hasobject):
        pixels = ragged.flat(images)
        level = np.float32(LEVEL if pixels.dtype == np.uint16 else 1)
        is_read = pixels.dtype in (np.uint8, np.uint16)
        pixels = np.require(pixels, pixels.dtype if is_read else FLOAT32, ["C", "W"]).reshape(-1)
        room = np.empty(3 * boxes[:, 2:].prod(1).max(), FLOAT32 if level > 1 else pixels.dtype)
        drawn = sizes, np.ascontiguousarray(boxes), np.ascontiguousarray(flips)
        bicubic.resize_boxes(pixels, *drawn, level, room, out, crop.half_pixel_centers)
        return
    for image, box, flip, place in zip(images, boxes.tolist(), flips.tolist(), out, strict=True):
        bicubic.resize(np.ascontiguousarray(cut(image, box)), place, crop.half_pixel_centers, flip)


def cut(image: bytes | Listed, box: list[int]) -> np.ndarray:
    """The pixels inside (top, left, height, width), as RGB."""
    top, left, height, width = box
    if isinstance(image, bytes):
        if (pixels := turbojpeg.decode_part(image, *box)) is not None:
            return pixels
        image = decoder.decode_rgb(image)
    image = np.atleast_3d(image)[top : top + height, left : left + width]
    image = image[..., [0, 0, 0] if image.shape[2] < 3 else [0, 1, 2]]  # never alpha
    if image.dtype == np.uint16:
        return image / np.float32(LEVEL)
    return image if image.dtype == np.uint8 else image.astype(np.float32)


def _corrupt(name: str, error: ValueError) -> UsageError:
    return UsageError(
        f"An image in '{name}' {error}. Mend its source, and build the dataset again."
    )
