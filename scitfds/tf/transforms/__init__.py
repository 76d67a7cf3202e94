"""The transforms in TensorFlow ops, for the graph engine and for calls on tensors.

Each module registers with `apply` what its namesake in `scitfds.transforms` does in NumPy.
"""

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from scitfds.support.arguments import whole_number
from scitfds.tf.transforms import imagenet, points, scaling, spatial  # noqa: F401
from scitfds.tf.transforms.base import Batched, TensorContext, apply, seeds_from
from scitfds.transforms.base import Transform


def apply_alone(transform: Transform, given: npt.ArrayLike, seed: int) -> Batched:
    if not tf.is_tensor(seed):
        seed = whole_number("seed", seed, -(2**63))
    ragged = isinstance(given, tf.RaggedTensor)
    values: Batched = given if ragged else tf.convert_to_tensor(given)
    seeds = seeds_from(seed, 0, values.nrows() if ragged else tf.shape(values)[0])
    context = TensorContext("values", seeds, np.dtype(np.float32))
    return apply(transform, {"values": values}, context)["values"]
