import tensorflow as tf

from scitfds.tf.transforms import cropping
from scitfds.tf.transforms.base import Columns, TensorContext, apply, for_each, fractions, stream
from scitfds.transforms import imagenet


@apply.register
def _crop(crop: imagenet.Crop, batch: Columns, context: TensorContext) -> Columns:
    images = batch[context.name]
    sizes = cropping.sizes_of(images, context)
    (aspects, shares), sides = crop.proportions(), tf.cast(sizes, tf.float32)
    kept = tf.maximum(tf.cast(tf.minimum(sides, sides[:, ::-1] * aspects) * shares, tf.int32), 1)
    boxes = tf.concat([(sizes - kept + 1) // 2, kept], axis=1)
    flips = tf.zeros(tf.shape(sizes)[:1], tf.bool)
    if isinstance(crop, imagenet.ImageNetTrain):
        shapes = tf.pad(sizes, [[0, 0], [0, 1]], constant_values=3)
        each = shapes, stream(context.seeds, "crop")
        sampled = for_each(_sample, each, tf.TensorSpec([6], tf.int32))
        drawn = tf.gather(sampled, [0, 1, 3, 4], axis=1)
        gave_up = tf.reduce_all(drawn[:, 2:] == sizes, axis=1, keepdims=True)
        boxes, flips = tf.where(gave_up, boxes, drawn), fractions(context.seeds, "flip") < 0.5
    return {context.name: cropping.resized(crop, images, boxes, flips, context)}


def _sample(shape: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    corner, kept, _ = tf.image.stateless_sample_distorted_bounding_box(
        shape,
        [[[0.0, 0.0, 1.0, 1.0]]],
        seed,
        min_object_covered=imagenet.LEAST_COVERED,
        aspect_ratio_range=imagenet.ASPECTS,
        area_range=imagenet.AREAS,
        max_attempts=imagenet.ATTEMPTS,
    )
    return tf.concat([corner, kept], axis=0)
