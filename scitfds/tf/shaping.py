"""From decoded features to the batches that the user gets, in TensorFlow ops."""

from collections.abc import Mapping, Sequence
from typing import cast

import tensorflow as tf
import tensorflow_datasets as tfds

from scitfds.loading.finishing.request import FillsOf, Nest, Request, no_fills
from scitfds.loading.options import Options
from scitfds.storage.dataset import Keys
from scitfds.storage.schema import Encoding, Feature
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.tf.leaves import Leaf, leaves_of
from scitfds.tf.transforms.base import Batched, Context, apply, seeds_from
from scitfds.transforms.base import Lookup


def feature_of(leaf: Leaf) -> Feature:
    """As the NumPy core describes it. Its encoding is None unless it is a simple tensor."""
    if leaf.storage is None:
        return Feature(leaf.path, None)
    return Feature(leaf.path, cast(Encoding, leaf.storage), leaf.dtype, leaf.shape)


class Shaper:
    """Knows which leaves a load needs, and finishes each decoded batch."""

    def __init__(
        self,
        features: tfds.features.FeatureConnector,
        supervised_keys: Sequence[Keys] | None,
        options: Options,
        fills: FillsOf = no_fills,
    ) -> None:
        every = leaves_of(features)
        paths = [path for leaf in every for path in leaf.output_paths]
        self._request = request = Request(paths, supervised_keys, options, fills)
        self.leaves = [
            Leaf(leaf.path, tfds.features.Text())
            if isinstance(leaf.feature, tfds.features.Image)
            and request.stays_encoded(leaf.path, leaf.dtype)
            else leaf
            for leaf in every
            if request.wanted.intersection(leaf.output_paths)
        ]

    def lookups(self) -> dict[str, Lookup]:
        return self._request.lookups(map(feature_of, self.leaves))

    def finish(
        self,
        values: Mapping[KeyPath, Batched],
        first_turn: tf.Tensor,
        rows: tf.Tensor,
        fused: Mapping[str, Lookup] | None = None,
    ) -> "Nest[Batched]":
        """`first_turn` counts the examples that all workers drew before this batch's first."""
        request = self._request
        batch = {nests.joined(path): value for path, value in values.items()}
        shared: dict[int, dict[str, tuple[str, object]]] = {}
        for name, transform, dtype, draws, is_shared in request.steps(fused or {}):
            seeds = seeds_from((request.options.seed + (draws << 40)) % 2**63, first_turn, rows)
            rest = (
                request.leading_axes,
                shared.setdefault(draws, {}) if is_shared else {},
            )
            batch |= apply(transform, batch, Context(name, seeds, dtype, *rest))

        def typed(path: KeyPath, is_label: bool) -> Batched:
            value = batch[nests.joined(path)]
            is_float = getattr(value, "dtype", tf.bool).is_floating
            if (dtype := request.final_type(path, is_label, is_float)) is not None:
                value = tf.cast(value, dtype)
            is_ragged = isinstance(value, tf.RaggedTensor)
            return value.to_tensor() if is_ragged and request.options.padded else value

        return request.structured(typed, lambda value, part: value[:, part])
