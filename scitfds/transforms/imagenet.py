"""The crops of the ResNet recipe for ImageNet."""

import abc
import dataclasses
from typing import Any

import numpy as np

from scitfds.loading.options import whole_number
from scitfds.tf.transforms.base import Context, Transform
from scitfds.tf.transforms.per_example import for_each, fractions, stream

_CROP_FRACTION = 0.875


@dataclasses.dataclass(frozen=True)
class _Crop(Transform):
    height: int = 224
    width: int = 224
    half_pixel_centers: bool = dataclasses.field(default=True, kw_only=True)

    takes_encoded = True

    def __post_init__(self) -> None:
        for name in ("height", "width"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1))

    @abc.abstractmethod
    def _choose(self, sizes: Any, seeds: Any) -> tuple[Any, Any]:
        """For each image's (height, width): the (top, left, height, width) to keep, and a flip."""

    def apply(self, batch: dict[str, Any], context: Context) -> dict[str, Any]:
        from scitfds.tf.transforms.cropping import Cropper

        cropper = Cropper(self._choose, (self.height, self.width), self.half_pixel_centers, context)
        return {context.name: cropper(batch[context.name])}

    def _centres(self, sizes: Any) -> Any:
        import tensorflow as tf

        wanted = np.array([self.height, self.width])
        shares = wanted / (wanted + np.round(wanted * (1 / _CROP_FRACTION - 1)))
        # In float32, as in the recipe, whose square is the case of an aspect of 1.
        sides = tf.cast(sizes, tf.float32)
        largest = tf.minimum(sides, sides[:, ::-1] * (wanted / wanted[::-1]).astype(np.float32))
        kept = tf.maximum(tf.cast(largest * shares.astype(np.float32), tf.int32), 1)
        return tf.concat([(sizes - kept + 1) // 2, kept], axis=1)


class ImageNetEval(_Crop):
    """The central 87.5% of an image, resized bicubically: RGB on the scale 0 to 255.

    Takes JPEG or PNG bytes, or pixels with the channels last.

    Attributes:
        half_pixel_centers: Resize as `tf.image.resize`. False is TensorFlow 1's `resize_bicubic`.
    """

    def _choose(self, sizes: Any, seeds: Any) -> tuple[Any, Any]:
        import tensorflow as tf

        return self._centres(sizes), tf.zeros(tf.shape(sizes)[:1], tf.bool)


class ImageNetTrain(_Crop):
    """A random crop of random area and aspect, flipped half the time. Else as `ImageNetEval`."""

    def _choose(self, sizes: Any, seeds: Any) -> tuple[Any, Any]:
        import tensorflow as tf

        def sample(shape: Any, seed: Any) -> Any:
            corner, kept, _ = tf.image.stateless_sample_distorted_bounding_box(
                shape,
                [[[0.0, 0.0, 1.0, 1.0]]],
                seed,
                min_object_covered=0.1,
                aspect_ratio_range=(3 / 4, 4 / 3),
                area_range=(0.08, 1.0),
                max_attempts=10,
            )
            return tf.concat([corner, kept], axis=0)

        shapes = tf.pad(sizes, [[0, 0], [0, 1]], constant_values=3)
        sampled = for_each(sample, (shapes, stream(seeds, "crop")), tf.TensorSpec([6], tf.int32))
        boxes = tf.gather(sampled, [0, 1, 3, 4], axis=1)
        gave_up = tf.reduce_all(boxes[:, 2:] == sizes, axis=1, keepdims=True)
        return tf.where(gave_up, self._centres(sizes), boxes), fractions(seeds, "flip") < 0.5
