"""Each workload's batch, as a careful user makes it in NumPy, with no checks.

The plain contestant, Grain and `data_source` differ only in how they fetch the examples.
"""

import abc
import io
import zlib
from collections.abc import Callable, Collection, Sequence

import numpy as np

Batch = dict[str, np.ndarray]
Form = Callable[["Picked", np.random.Generator], Batch]
CROP, KEPT_POINTS, MOST_PARTICLES, PHOTO = 80, 1024, 100, 224
MEAN, STD = np.array([124, 116, 104], "f4"), np.array([58, 57, 59], "f4")


class Picked(abc.ABC):
    """The examples of one batch."""

    names: Collection[str]
    ragged: Collection[str]

    @abc.abstractmethod
    def each(self, name: str) -> Sequence[np.ndarray]:
        """Without a copy."""

    def stacked(self, name: str) -> np.ndarray:
        return np.array(self.each(name))

    def flat(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The values end to end, and each example's length."""
        each = self.each(name)
        return np.concatenate(each), np.array([len(one) for one in each])

    def padded(self, name: str, to: int | None) -> tuple[np.ndarray, np.ndarray]:
        """With the lengths."""
        each = self.each(name)
        lengths = [len(one) for one in each]
        out = np.zeros((len(each), to or max(lengths), *each[0].shape[1:]), each[0].dtype)
        for row, one in enumerate(each):
            out[row, : len(one)] = one
        return out, np.array(lengths)

    def fixed(self, but: str = "") -> Batch:
        return {k: self.stacked(k) for k in self.names if k != but and k not in self.ragged}


def stored(picked: Picked, rng: np.random.Generator) -> Batch:
    return picked.fixed()


def padded(picked: Picked, rng: np.random.Generator) -> Batch:
    return picked.fixed() | {name: picked.padded(name, None)[0] for name in picked.ragged}


def masked(picked: Picked, rng: np.random.Generator, to: int | None = None) -> Batch:
    batch = picked.fixed()
    for name in picked.ragged:
        batch[name], lengths = picked.padded(name, to)
        batch[f"{name}_mask"] = np.arange(batch[name].shape[1]) < lengths[:, None]
    return batch


def static(picked: Picked, rng: np.random.Generator) -> Batch:
    return masked(picked, rng, MOST_PARTICLES)


def flat(picked: Picked, rng: np.random.Generator) -> Batch:
    batch = picked.fixed()
    for name in picked.ragged:
        batch[name], lengths = picked.flat(name)
        batch[f"{name}_offsets"] = np.concatenate([[0], lengths.cumsum()])
    return batch


def matrix(picked: Picked, rng: np.random.Generator) -> Batch:
    """From a table that is kept as one matrix already, if the contestant can."""
    batch = picked.fixed()
    return batch if "x" in batch else {"x": np.stack([batch[k] for k in sorted(batch)], -1)}


def logs(picked: Picked, rng: np.random.Generator) -> Batch:
    cubes = picked.each("cube")
    out = np.empty((len(cubes), *cubes[0].shape), np.float32)
    for cube, target in zip(cubes, out, strict=True):
        np.log1p(cube, out=target)
    return picked.fixed(but="cube") | {"cube": out}


# Whole rows, since NumPy is slow over a last axis of three.
_MEAN_ROW, _SCALE_ROW = np.tile(MEAN, (CROP, 1)), np.tile(1 / STD, (CROP, 1))


def crops(picked: Picked, rng: np.random.Generator) -> Batch:
    images = picked.each("image")
    corners = rng.integers(0, len(images[0]) - CROP + 1, (len(images), 2)).tolist()
    steps = np.where(rng.random(len(images)) < 0.5, -1, 1).tolist()
    out = np.empty((len(images), CROP, CROP, 3), np.float32)
    for target, image, (y, x), step in zip(out, images, corners, steps, strict=True):
        target[...] = image[y : y + CROP, x : x + CROP][:, ::step]
    out -= _MEAN_ROW
    out *= _SCALE_ROW
    return picked.fixed(but="image") | {"image": out}


def clouds(picked: Picked, rng: np.random.Generator) -> Batch:
    each = picked.each("points")
    points = np.stack([x.take(rng.choice(len(x), KEPT_POINTS, replace=False), 0) for x in each])
    angles, turns = rng.uniform(0, 2 * np.pi, len(each)), np.zeros((len(each), 3, 3), np.float32)
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles)
    turns[:, 0, 1], turns[:, 1, 0], turns[:, 2, 2] = np.sin(angles), -np.sin(angles), 1
    points = points @ turns
    noise = rng.standard_normal(points.shape, np.float32)
    noise *= 0.01
    points += noise.clip(-0.05, 0.05, out=noise)
    return picked.fixed(but="points") | {"points": points}


def photos(picked: Picked, rng: np.random.Generator) -> Batch:
    """By Pillow, whose bicubic resize antialiases and rounds to bytes."""
    from PIL import Image

    each = picked.each("image")
    out = np.empty((len(each), PHOTO, PHOTO, 3), np.float32)
    for target, one in zip(out, each, strict=True):
        image = Image.open(io.BytesIO(one.data)) if one.ndim == 1 else Image.fromarray(one)
        area, aspect = rng.uniform(0.1, 1) * image.width * image.height, rng.uniform(3 / 4, 4 / 3)
        size = np.minimum(np.sqrt([area * aspect, area / aspect]), image.size)
        corner = rng.random(2) * (image.size - size)
        crop = image.resize((PHOTO, PHOTO), Image.Resampling.BICUBIC, (*corner, *(corner + size)))
        if rng.random() < 0.5:
            crop = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        target[...] = np.asarray(crop)
    return picked.fixed(but="image") | {"image": out}


def pngs(picked: Picked, rng: np.random.Generator) -> Batch:
    from PIL import Image

    images = [Image.open(io.BytesIO(x.data)) if x.ndim == 1 else x for x in picked.each("image")]
    return picked.fixed(but="image") | {"image": np.stack([np.asarray(x) for x in images])}


def inflated(picked: Picked, rng: np.random.Generator) -> Batch:
    each = picked.each("counts")
    rows = [np.frombuffer(zlib.decompress(x.data), "i2") if x.itemsize == 1 else x for x in each]
    return picked.fixed(but="counts") | {"counts": np.stack(rows)}
