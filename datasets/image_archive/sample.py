"""Synthetic pictures in class folders: simple things under a sky, drawn with Pillow."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from scitfds.errors import UsageError
from scitfds.support.console import progress

from .images import SYNTHETIC_COMMENT

_CANVAS = (400, 300)
_MAX_SIZE = 8192
_BROWN, _WHITE = (110, 75, 45), (245, 245, 240)

Colour = tuple[int, ...]
# Turns x, y, x, y, ... (y up from the ground, the thing about 1 tall) into pixels.
Placer = Callable[..., list[float]]


def _balloon(pen: ImageDraw.ImageDraw, at: Placer, colour: Colour) -> None:
    pen.line(at(-0.25, 0.75, -0.07, 0.36, 0.07, 0.36, 0.25, 0.75), _BROWN, 2)
    pen.ellipse(at(-0.32, 1.25, 0.32, 0.55), colour)
    pen.ellipse(at(-0.12, 1.25, 0.12, 0.55), _WHITE)
    pen.rectangle(at(-0.08, 0.38, 0.08, 0.26), _BROWN)


def _house(pen: ImageDraw.ImageDraw, at: Placer, colour: Colour) -> None:
    pen.rectangle(at(-0.45, 0.55, 0.45, 0), colour)
    pen.polygon(at(-0.55, 0.55, 0, 0.95, 0.55, 0.55), (150, 55, 45))
    pen.rectangle(at(-0.3, 0.38, -0.1, 0), _BROWN)
    pen.rectangle(at(0.08, 0.42, 0.32, 0.2), _WHITE)


def _sailboat(pen: ImageDraw.ImageDraw, at: Placer, colour: Colour) -> None:
    pen.polygon(at(-0.5, 0.16, 0.5, 0.16, 0.33, 0, -0.33, 0), _BROWN)
    pen.polygon(at(0.02, 1, 0.45, 0.22, 0.02, 0.22), _WHITE)
    pen.polygon(at(-0.03, 0.88, -0.4, 0.22, -0.03, 0.22), colour)


def _tree(pen: ImageDraw.ImageDraw, at: Placer, colour: Colour) -> None:
    pen.rectangle(at(-0.06, 0.25, 0.06, 0), _BROWN)
    for tier in range(3):
        half, base = 0.42 - 0.1 * tier, 0.2 + 0.25 * tier
        green = (20, 75 + 15 * tier, colour[2] // 3)
        pen.polygon(at(-half, base, 0, base + 0.42, half, base), green)


_CLASSES = {"balloon": _balloon, "house": _house, "sailboat": _sailboat, "tree": _tree}


def write_sample(out: Path, *, count: int = 64, size: int = 256, seed: int = 0) -> None:
    """Writes `count` JPEGs whose shorter side is `size`. A quarter are for validation."""
    if size > _MAX_SIZE:
        raise UsageError(f"--size can be at most {_MAX_SIZE} for images, not {size}.")
    with progress("Drawing", count, "images") as bar:
        for number in range(count):
            name = list(_CLASSES)[number % len(_CLASSES)]
            folder = out / ("train" if number < count - count // 4 else "validation") / name
            folder.mkdir(parents=True, exist_ok=True)
            picture = _draw(name, np.random.default_rng([seed, number]))
            picture = picture.resize((size * 4 // 3, size), Image.Resampling.BICUBIC)
            path = folder / f"synthetic_{number:06d}.jpg"
            picture.save(path, quality=90, comment=SYNTHETIC_COMMENT)
            bar.update()


def _draw(name: str, rng: np.random.Generator) -> Image.Image:
    width, height = _CANVAS
    sky = np.linspace(rng.uniform((60, 110, 190), (130, 170, 240)), (240, 225, 205), height)
    picture = Image.fromarray(sky.astype(np.uint8)[:, None]).resize(_CANVAS)
    pen = ImageDraw.Draw(picture)
    sun_x, sun_y, horizon = rng.uniform((20, 15, 190), (340, 70, 230))
    pen.ellipse((sun_x, sun_y, sun_x + 40, sun_y + 40), (255, 235, 150))
    ground = (45, 105, 165) if name == "sailboat" else (110, 165, 85)
    pen.rectangle((0, horizon, width, height), ground)
    centre, foot, scale = rng.uniform((120, 245, 130), (280, 280, 190))

    def at(*values: float) -> list[float]:
        return (np.reshape(values, (-1, 2)) * (scale, -scale) + (centre, foot)).ravel().tolist()

    _CLASSES[name](pen, at, tuple(rng.integers(70, 240, 3).tolist()))
    return picture
