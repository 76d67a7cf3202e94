"""What an encoded image is, and what must be done so that TensorFlow decodes it rightly."""

import contextlib
import enum
import io
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, cast

import numpy as np
from PIL import Image, ImageFile, ImageOps, PpmImagePlugin, TiffImagePlugin

from scitfds.storage import turbojpeg
from scitfds.support.console import format_bytes

# TensorFlow decodes at most 2**29 values.
MAX_PIXELS = 1 << 27
MAX_FILE_BYTES = 512 << 20
SYNTHETIC_COMMENT = "scitfds: synthetic"
HEAD_BYTES = 8

_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[bgp]m)\Z")
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
_JPEG_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")  # but for those that a scan may hold
_PNG_DEPTH_AT = 24
_ORIENTATION, _BITS_PER_SAMPLE = 274, 258


class UnusableImage(ValueError):
    """Says why. The caller adds the name."""


class Trait(enum.IntFlag):
    PLAIN = 0
    CMYK = enum.auto()
    ROTATED = enum.auto()
    OTHER_FORMAT = enum.auto()
    SIXTEEN_BIT = enum.auto()
    ALPHA = enum.auto()
    SEVERAL_FRAMES = enum.auto()
    SYNTHETIC = enum.auto()


NEEDS_CONVERSION = Trait.CMYK | Trait.ROTATED | Trait.OTHER_FORMAT


def has_image_suffix(name: str) -> bool:
    return bool(_SUFFIX.search(name.lower()))


def starts_like_image(head: bytes) -> bool:
    return head.startswith((_JPEG, _PNG))


def is_jpeg(data: bytes) -> bool:
    return data.startswith(_JPEG)


def oversized(size: int) -> UnusableImage | None:
    if size <= MAX_FILE_BYTES:
        return None
    limit = format_bytes(MAX_FILE_BYTES)
    return UnusableImage(f"the image takes {format_bytes(size)}, over the limit of {limit}")


@contextlib.contextmanager
def _opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    too_large = f"over the limit of {MAX_PIXELS:,} pixels"
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnusableImage(f"the image is {image.width} x {image.height}, {too_large}")
            yield image
    except UnusableImage:
        raise
    except Image.DecompressionBombError as error:
        raise UnusableImage(f"the image is too large, {too_large}") from error
    except Image.UnidentifiedImageError as error:
        cause = "not an image, or one with a corrupt header" if data else "the file is empty"
        raise UnusableImage(cause) from error
    except Exception as error:  # Pillow's parsers raise all kinds on damaged files
        raise UnusableImage(f"the image is corrupt ({error})") from error


def examine(data: bytes, apply_exif: bool) -> Trait:
    """The traits of an image. One that needs conversion has been decoded in full."""
    with _opened(data) as image:
        is_sound = is_jpeg(data) and _is_one_sound_scan(data, cast(BinaryIO, image.fp).tell())
        traits = _traits(image, data, apply_exif)
        if traits & NEEDS_CONVERSION:
            _check_convertible(image, traits)
            image.load()
        elif is_jpeg(data) and not data.endswith(_JPEG_END):
            image.draft(None, (1, 1))
            image.load()
    if data.startswith(_PNG):
        with _opened(data) as image:
            image.verify()  # the CRCs, which decoding does not look at
    if not (traits & NEEDS_CONVERSION or is_sound):
        _check_tensorflow_decodes(data)
    return traits


def _is_one_sound_scan(jpeg: bytes, scan_start: int) -> bool:
    """True only where TensorFlow would decode it, in a tenth of the time that takes.

    libjpeg fails on bad tables, which the first pixel needs, and on a stray marker or a lost end.
    Other damage to a scan gives wrong pixels, and no error in any decoder.
    """
    marker = _MARKER.search(jpeg, scan_start)
    is_whole = marker is not None and marker[0] == _JPEG_END
    return is_whole and turbojpeg.decode_part(jpeg, 0, 0, 1, 1) is not None


def _check_tensorflow_decodes(data: bytes) -> None:
    """Pillow forgives damage that TensorFlow does not, and it is TensorFlow that will read."""
    import tensorflow as tf

    try:
        with tf.init_scope(), tf.device("CPU"):
            if is_jpeg(data):
                tf.io.decode_jpeg(data, channels=3, ratio=8)
            else:
                tf.io.decode_png(data, channels=3)
    except tf.errors.OpError as error:
        raise UnusableImage("the image is corrupt: TensorFlow cannot decode it") from error


def _traits(image: Image.Image, data: bytes, apply_exif: bool) -> Trait:
    comment = image.info.get("comment")
    found = {
        Trait.CMYK: image.mode == "CMYK",
        Trait.OTHER_FORMAT: not starts_like_image(data),
        Trait.SIXTEEN_BIT: _bits(image, data) > 8,
        Trait.ALPHA: image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info,
        # The further frames of a JPEG are a camera's previews.
        Trait.SEVERAL_FRAMES: not is_jpeg(data) and getattr(image, "is_animated", False),
        Trait.SYNTHETIC: comment in (SYNTHETIC_COMMENT, SYNTHETIC_COMMENT.encode()),
        Trait.ROTATED: apply_exif and _is_rotated(image, data),
    }
    return Trait(sum(trait for trait, has in found.items() if has))


def _bits(image: Image.Image, data: bytes) -> int:
    """Of one stored value. Pillow's mode hides it: colour always comes out in 8 bits."""
    if image.format == "PNG":
        return data[_PNG_DEPTH_AT]
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return int(np.max(image.tag_v2.get(_BITS_PER_SAMPLE, 1)))
    if isinstance(image, PpmImagePlugin.PpmImageFile):
        arguments = image.tile[0][3]
        largest = arguments[1] if isinstance(arguments, tuple) else 0
        return 32 if image.mode == "F" else 16 if image.mode == "I" or largest > 255 else 8
    return 8


def _is_rotated(image: Image.Image, data: bytes) -> bool:
    # To look for EXIF in a PNG, Pillow decodes it.
    if image.format == "PNG" and not any(mark in data for mark in (b"eXIf", b"exif", b"XML:com")):
        return False
    try:
        return image.getexif().get(_ORIENTATION) in range(2, 9)
    except (SyntaxError, ValueError, TypeError, struct.error):  # bad EXIF, good pixels
        return False


def _check_convertible(image: Image.Image, traits: Trait) -> None:
    grey = image.mode.startswith("I;16") or (image.mode == "I" and image.format != "TIFF")
    if Trait.SIXTEEN_BIT in traits and not grey:
        raise UnusableImage(
            "the image must be re-encoded (it is rotated, or neither JPEG nor PNG), which keeps "
            "more than 8 bits only for 16-bit grey"
        )


def to_png(data: bytes, traits: Trait) -> bytes:
    """The pixels as Pillow reads them, without further loss."""
    with _opened(data) as stored:
        image = _upright(stored) if Trait.ROTATED in traits else stored
        if Trait.SIXTEEN_BIT in traits:
            image = Image.fromarray(np.asarray(image).astype(np.uint16))
        elif Trait.ALPHA in traits:
            image = image.convert("RGBA")
        elif image.mode not in ("1", "L", "P", "RGB"):
            image = image.convert("RGB")
        out = io.BytesIO()
        image.save(out, "PNG", compress_level=3, icc_profile=None)
        return out.getvalue()


def _upright(image: Image.Image) -> Image.Image:
    # Pillow rotates a TIFF as it loads it. On a bare copy, it need not rewrite the other EXIF tags.
    image.load()
    orientation = image.getexif().get(_ORIENTATION, 1)
    bare = image.copy()
    bare.info = {key: value for key, value in image.info.items() if key == "transparency"}
    bare.getexif()[_ORIENTATION] = orientation
    return ImageOps.exif_transpose(bare)
