"""Decodes, crops, resizes and flips a batch of images, each while it is still in the cache."""

from collections.abc import Iterable

import numpy as np

from scitfds.errors import UsageError
from scitfds.storage import images as decoder
from scitfds.storage import turbojpeg
from scitfds.support.types import Listed, Shape
from scitfds.transforms import bicubic, lists
from scitfds.transforms.imagenet import Crop

LEVEL = 257  # 65535 / 255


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


def sizes_of(name: str, images: Listed) -> np.ndarray:
    """The (height, width) of each."""
    dtype = next(lists.arrays_in(images)).dtype
    check_images(name, dtype, lists.shape_of(images))
    if not dtype.hasobject:
        return np.array([np.shape(image)[:2] for image in images])
    try:
        return np.array(list(map(decoder.size_of, np.asarray(images))))
    except ValueError as error:
        raise _corrupt(name, error) from error


def cut(image: bytes | np.ndarray, box: list[int]) -> np.ndarray:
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


def resized(
    crop: Crop,
    name: str,
    images: Iterable[bytes | Listed],
    boxes: np.ndarray,
    flips: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Fills `out`, and returns it."""
    wide = None if out.dtype == np.float32 else np.empty(out.shape[1:], np.float32)
    for image, box, flip, place in zip(images, boxes.tolist(), flips.tolist(), out, strict=True):
        try:
            pixels = np.ascontiguousarray(
                cut(image if isinstance(image, bytes) else np.asarray(image), box)
            )
        except ValueError as error:
            raise _corrupt(name, error) from error
        bicubic.resize(pixels, place if wide is None else wide, crop.half_pixel_centers, flip)
        if wide is not None:
            place[...] = wide
    return out


def _corrupt(name: str, error: ValueError) -> UsageError:
    return UsageError(
        f"An image in '{name}' {error}. Mend its source, and build the dataset again."
    )
