"""The quick check of a JPEG passes only what TensorFlow decodes."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from scitfds.datasets.image_archive import images
from scitfds.storage import turbojpeg

KINDS = {
    "colour": ("RGB", {}),
    "grey": ("L", {}),
    "full chroma": ("RGB", {"subsampling": 0, "optimize": True}),
    "restarts": ("RGB", {"restart_marker_blocks": 2}),
    "progressive": ("RGB", {"progressive": True}),
}


def jpeg(kind):
    mode, options = KINDS[kind]
    pixels = np.random.default_rng(0).integers(0, 256, (40, 56, 3), "u1")
    Image.fromarray(pixels).convert(mode).save(out := io.BytesIO(), "JPEG", **options)
    return out.getvalue()


def damaged(data, rng):
    data, place = bytearray(data), int(rng.integers(3, rng.choice([640, len(data)])))
    match rng.integers(5):
        case 0:
            data[place] ^= 1 << rng.integers(8)
        case 1:
            data[place : place + 2] = 0xFF, rng.integers(256)
        case 2:
            del data[place : place + rng.integers(1, 200)]
        case 3:
            data[place:] = b"\xff\xd9"[: rng.integers(3)]
        case 4:
            data[place:place] = rng.bytes(rng.integers(1, 9))
    return bytes(data)


def is_accepted(data):
    try:
        return not images.examine(data, True) & images.NEEDS_CONVERSION
    except images.UnusableImage:
        return False


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_files_get_the_verdict_of_the_plain_check(kind, monkeypatch):
    rng, whole = np.random.default_rng(1), jpeg(kind)
    files = [damaged(whole, rng) for _ in range(300)]
    verdicts = [*map(is_accepted, files)]
    monkeypatch.setattr(images, "_is_one_sound_scan", lambda *_: False)
    assert verdicts == [*map(is_accepted, files)]
    assert {*verdicts} == {False, True}


@pytest.mark.skipif(turbojpeg.LIBRARY is None, reason="needs libjpeg-turbo")
@pytest.mark.parametrize("kind", [*KINDS][:-1])
def test_an_ordinary_file_is_not_decoded(kind, monkeypatch):
    monkeypatch.delattr(tf.io, "decode_jpeg")
    assert is_accepted(jpeg(kind))
