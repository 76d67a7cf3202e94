"""The crops of the ResNet recipe for ImageNet."""

import abc
import dataclasses

import numpy as np

from scitfds.support.arguments import switch, whole_number
from scitfds.support.ragged import Values
from scitfds.support.types import Listed
from scitfds.transforms.base import Context, Eager
from scitfds.transforms.randomness import fractions

_CROP_FRACTION = 0.875
ASPECTS, AREAS, LEAST_COVERED, ATTEMPTS = (3 / 4, 4 / 3), (0.08, 1.0), 0.1, 10


@dataclasses.dataclass(frozen=True)
class Crop(Eager):
    height: int = 224
    width: int = 224
    half_pixel_centers: bool = dataclasses.field(default=True, kw_only=True)

    takes_encoded = True

    def __post_init__(self) -> None:
        for name in ("height", "width"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1))
        centred = switch("half_pixel_centers", self.half_pixel_centers)
        object.__setattr__(self, "half_pixel_centers", centred)

    @abc.abstractmethod
    def choose(self, sizes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each image's (height, width): the (top, left, height, width) to keep, and a flip."""

    def apply(self, values: Values | Listed, context: Context) -> np.ndarray:
        from scitfds.transforms import cropping  # Pillow is slow to import

        return cropping.resized(self, values, context)

    def proportions(self) -> tuple[np.ndarray, np.ndarray]:
        """The aspect of the central crop, both ways, and the share of each side that it keeps.

        In float32, as in the recipe, whose square is the case of an aspect of 1.
        """
        wanted = np.array([self.height, self.width])
        shares = wanted / (wanted + np.round(wanted * (1 / _CROP_FRACTION - 1)))
        return (wanted / wanted[::-1]).astype(np.float32), shares.astype(np.float32)

    def _centres(self, sizes: np.ndarray) -> np.ndarray:
        (aspects, shares), sides = self.proportions(), sizes.astype(np.float32)
        kept = np.maximum((np.minimum(sides, sides[:, ::-1] * aspects) * shares).astype(int), 1)
        return np.concatenate([(sizes - kept + 1) // 2, kept], axis=1)


class ImageNetEval(Crop):
    """The central 87.5% of an image, resized bicubically: RGB on the scale 0 to 255.

    Takes JPEG or PNG bytes, or pixels with the channels last.

    Attributes:
        half_pixel_centers: Resize as `tf.image.resize`. False is TensorFlow 1's `resize_bicubic`.
    """

    def choose(self, sizes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._centres(sizes), np.zeros(len(sizes), bool)


class ImageNetTrain(Crop):
    """A random crop of random area and aspect, flipped half the time. Else as `ImageNetEval`."""

    def choose(self, sizes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draws as TensorFlow's `sample_distorted_bounding_box` does, all attempts at once."""
        rows, columns = sizes[:, :1], sizes[:, 1:]
        area = rows * columns
        aspect = np.interp(fractions(keys, "aspect", ATTEMPTS), (0, 1), ASPECTS)
        lowest, highest = (np.rint(np.sqrt(share * area / aspect)) for share in AREAS)
        highest = np.minimum(np.minimum(highest, rows), np.floor((columns + 0.4999) / aspect))
        lowest = np.minimum(lowest, highest)
        height = lowest + np.floor(fractions(keys, "height", ATTEMPTS) * (highest - lowest + 1))
        width = np.rint(height * aspect)
        fits = height * width >= LEAST_COVERED * area
        first = np.arange(len(sizes)), fits.argmax(axis=1)
        kept = np.stack([height[first], width[first]], axis=1).astype(int)
        corners = (fractions(keys, "corner", 2) * (sizes - kept)).astype(int)
        gave_up = ~fits.any(axis=1) | (kept == sizes).all(axis=1)
        boxes = np.where(gave_up[:, None], self._centres(sizes), np.hstack([corners, kept]))
        return boxes, fractions(keys, "flip")[:, 0] < 0.5
