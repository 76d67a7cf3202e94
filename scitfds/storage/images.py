"""Stored JPEG and PNG files to pixels, with Pillow, by TensorFlow's conventions.

A `ValueError` completes the sentence "an image ...". EXIF orientation is never applied.
"""

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile

JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG"
# TensorFlow has no images of two channels.
CHANNELS = {"grey": 1, "RGB": 3, "CMYK": 3, "grey and alpha": 4, "RGB and alpha": 4}
_JPEG_END = b"\xff\xd9"
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_FRAME_MARKERS = {0xC0, 0xC1, 0xC2}
_TABLE_AND_NOTE_MARKERS = {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}
_PNG_DEPTH = 24  # where the header has the bits of a sample, and then the kind of colour
# Pillow keeps one byte of a 16-bit colour sample. For each kind: how it finds either byte.
_PNG_BYTES = {2: ("RGB;16B", "RGB;16L"), 6: ("RGBA;16B", "RGBA;16L")}


@contextlib.contextmanager
def _opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "BMP", "GIF"]) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot be decoded ({error})") from error


def usual_jpeg_size(data: bytes) -> tuple[int, ...]:
    """(height, width), or zeros unless well-formed segments lead straight to the frame header."""
    place = 2
    while data.startswith(JPEG) and place + 9 <= len(data):
        lead, marker, length, _, *size = struct.unpack_from(">BBHBHH", data, place)
        if lead == 0xFF and marker in _FRAME_MARKERS:
            return tuple(size)
        if lead != 0xFF or marker not in _TABLE_AND_NOTE_MARKERS:
            break
        place += 2 + length
    return 0, 0


def size_of(data: bytes) -> tuple[int, ...]:
    """(height, width)."""
    if all(size := usual_jpeg_size(data)):
        return size
    if not data.startswith((JPEG, PNG)):
        raise ValueError(f"is neither JPEG nor PNG: it starts with {data[:12]!r}")
    with _opened(data) as image:
        return image.height, image.width


class Header(NamedTuple):
    height: int
    width: int
    colours: str  # a key of `CHANNELS`
    bits: int  # of a decoded sample


def header_of(data: bytes) -> Header:
    """Of a file of one frame, which is whole as far as its end or its checksums tell."""
    size = size_of(data)
    with _opened(data) as image:
        # Pillow has no mode for grey and alpha of 16 bits.
        is_grey = data[_PNG_DEPTH + 1] in (0, 4) if image.format == "PNG" else image.mode == "L"
        has_alpha = image.mode.endswith("A") or "transparency" in image.info
        colours = "grey" if is_grey else "CMYK" if image.mode == "CMYK" else "RGB"
        if image.format != "PNG":
            if not data.endswith(_JPEG_END):
                image.draft(None, (1, 1))
                image.load()
        elif getattr(image, "is_animated", False):
            raise ValueError("has several frames")
        elif _is_deep(data) and "transparency" in image.info:
            raise ValueError("has 16 bits and a transparent colour, which would be lost")
        else:
            image.verify()
    return Header(size[0], size[1], colours + " and alpha" * has_alpha, 16 if _is_deep(data) else 8)


def decode_rgb(data: bytes) -> np.ndarray:
    """In 16 bits if the file has them."""
    with _opened(data) as image:
        if image.mode != "CMYK":
            return decode_image(data, 3, np.dtype(np.uint16 if _is_deep(data) else np.uint8))
        # Pillow takes every such file for one of Adobe's, which store the ink inverted.
        inks = np.asarray(image).astype(np.uint16)
        light = 255 - inks if "adobe" in image.info else inks
        return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def decode_image(data: bytes, channels: int | None, dtype: np.dtype) -> np.ndarray:
    """As a TFDS `Image` of this type. With no `channels`, it has the file's own."""
    if dtype == np.float32:  # TFDS stores the four bytes of a float as RGBA
        return decode_image(data, 4, np.dtype(np.uint8)).view(dtype)
    if _is_deep(data):
        pixels = _with_channels(_deep_png(data), channels)
        return pixels if dtype == np.uint16 else (pixels >> 8).astype(dtype)
    with _opened(data) as image:
        has_alpha = "transparency" in image.info
        own = 3 if image.mode in ("P", "CMYK") else len(image.getbands())
        mode = _MODES[channels or min(4, own + has_alpha)]
        if not mode.endswith("A"):
            image.info.pop("transparency", None)
        pixels = np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))
    widening = 257 if data.startswith(PNG) else 256
    return pixels if dtype == np.uint8 else pixels.astype(dtype) * dtype.type(widening)


def _is_deep(data: bytes) -> bool:
    return data.startswith(PNG) and data[_PNG_DEPTH : _PNG_DEPTH + 1] == b"\x10"


def _deep_png(data: bytes) -> np.ndarray:
    def unpacked(raw_mode: str | None) -> np.ndarray:
        with _opened(data) as image:
            if raw_mode:
                image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
            return np.atleast_3d(np.asarray(image)).astype(np.uint16)

    kind = data[_PNG_DEPTH + 1 : _PNG_DEPTH + 2]
    if kind == b"\x04":  # grey and alpha take the four bytes that RGBA would
        both = unpacked("RGBA")
        return both[..., ::2] << 8 | both[..., 1::2]
    high, low = _PNG_BYTES.get(int.from_bytes(kind, "big"), (None, None))
    return unpacked(high) << 8 | unpacked(low) if high else unpacked(None)


def _with_channels(pixels: np.ndarray, channels: int | None) -> np.ndarray:
    own = pixels.shape[2]
    if channels is None or channels == own:
        return pixels
    colour = pixels[..., : 3 if own > 2 else 1]
    if own > 2 and channels < 3:
        colour = np.rint(colour @ [[0.299], [0.587], [0.114]]).astype(np.uint16)
    elif own < 3 and channels > 2:
        colour = colour.repeat(3, axis=2)
    alpha = np.full_like(pixels[..., :1], 65535) if own % 2 else pixels[..., -1:]
    return np.concatenate([colour, alpha][: 2 - channels % 2], axis=2)
