"""From decoded features to the batches that the user gets, in TensorFlow ops."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from scitfds.loading.finishing.chaining import FillsOf
from scitfds.loading.finishing.choosing import Nest
from scitfds.loading.finishing.reading import NOTHING_READ, Reading
from scitfds.loading.finishing.request import Request, no_fills
from scitfds.loading.options import Options
from scitfds.loading.splits.base import Split
from scitfds.storage.described import Keys
from scitfds.storage.schema import Encoding, Feature
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.tf import forms
from scitfds.tf.core_steps import CoreSteps
from scitfds.tf.crossing import with_fixed_lengths
from scitfds.tf.leaves import Leaf, leaves_of
from scitfds.tf.transforms.base import Batched, TensorContext, apply, seeds_from
from scitfds.transforms.base import UserFunction
from scitfds.transforms.running import Step


def feature_of(leaf: Leaf) -> Feature:
    """As the NumPy core describes it. Its encoding is None unless it is a simple tensor."""
    if leaf.storage is None:
        return Feature(leaf.path, None)
    return Feature(leaf.path, cast(Encoding, leaf.storage), leaf.dtype, leaf.shape)


class Shaper:
    """Knows which leaves a load needs, and finishes each decoded batch."""

    def __init__(
        self,
        features: tfds.features.FeatureConnector | None,
        supervised_keys: Sequence[Keys] | None,
        options: Options,
        fills: FillsOf = no_fills,
        others: Sequence[KeyPath] = (),
    ) -> None:
        """`others` are the features that lie in no record, of which TFDS knows nothing."""
        every = [] if features is None else leaves_of(features)
        paths = sorted([*(path for leaf in every for path in leaf.output_paths), *others])
        self.request = request = Request(paths, supervised_keys, options, fills)
        self.leaves = [
            Leaf(leaf.path, tfds.features.Text())
            if isinstance(leaf.feature, tfds.features.Image)
            and request.chained.stays_encoded(leaf.path, leaf.dtype)
            else leaf
            for leaf in every
            if request.chosen.needed.intersection(leaf.output_paths)
        ]

    def divided(self, split: Split) -> tuple[Reading, list[Leaf]]:
        """What the NumPy core reads, and the leaves that are left to TFDS's own decoders."""
        readable = {feature.path for feature in split.features if self._is_for_core(feature)}
        left = [
            leaf
            for leaf in self.leaves
            if not readable.issuperset(self.request.chosen.needed.intersection(leaf.output_paths))
        ]
        parsed = {path for leaf in left for path in leaf.output_paths}
        own = [feature for feature in split.features if feature.path not in parsed]
        return Reading.of(self.request, own, split), left

    def _is_for_core(self, feature: Feature) -> bool:
        """An image has the pixels that `tfds.load` gives, unless it is transformed or cut here."""
        chain = self.request.chained.stored_chain(feature.path)
        has_built_in = not all(isinstance(transform, UserFunction) for transform in chain)
        is_ours = has_built_in or self.request.options.patches is not None
        return feature.encoding is not None and (feature.encoding != "image" or is_ours)

    def needs_tensors(self, reading: Reading) -> bool:
        return reading.steps(self.request).has_function

    def finish(
        self,
        values: Mapping[str, Batched],
        first_turn: tf.Tensor,
        rows: tf.Tensor,
        reading: Reading = NOTHING_READ,
        core: CoreSteps | None = None,
    ) -> "Nest[Batched]":
        """
        Args:
            first_turn: How many examples all workers drew before this batch's first.
            reading: What has been done already.
            core: For the built-in transforms. Without it they run in TensorFlow ops.
        """
        request, batch = self.request, dict(values)
        steps = reading.steps(request)
        shared: dict[int, dict[str, tuple[str, object]]] = {}
        last_built_in = next(filter(_is_built_in, reversed(steps.every)), None)

        def run(some: Sequence[Step]) -> None:
            for are_built_in, group in itertools.groupby(some, _is_built_in):
                if core and are_built_in:
                    together = list(group)
                    batch.update(core.run(together, batch, together[-1] is last_built_in))
                    continue
                for name, transform, dtype, draws, is_shared in group:
                    seed = (request.options.seed + (draws << 40)) % 2**63
                    own = shared.setdefault(draws, {}) if is_shared else {}
                    seeds = seeds_from(seed, first_turn, rows)
                    context = TensorContext(name, seeds, dtype, request.leading_axes, own)
                    batch.update(apply(transform, batch, context))

        run(steps.before_stacks)
        if stacks := [stack for stack in request.chained.stacks if stack not in reading.stacks]:
            batch = request.chosen.after_stacks(
                batch, {s.name: forms.stacked(s, batch) for s in stacks}
            )
        changed = {step.name for step in steps.after_stacks}
        fixed = {k for k, x in batch.items() if isinstance(x, tf.Tensor) and k not in changed}
        request.check_pads({path for path in request.chosen.wanted if nests.joined(path) in fixed})
        run(steps.after_stacks)
        return request.chosen.structured(functools.partial(self._entries, batch))

    def _entries(
        self, batch: Mapping[str, Batched], path: KeyPath, is_label: bool, part: int
    ) -> dict[KeyPath, Batched]:
        request, name = self.request, nests.joined(path)
        value, rows = batch[name], static_rows(request.options)
        if request.chosen.has_time(path):
            span = request.chosen.parts[part]
            inner = tuple(value.shape[2:]) if value.shape.rank else ()
            value = with_fixed_lengths(value[:, span], (span.stop - span.start, *inner))
        had = np.dtype(getattr(value, "dtype", tf.bool).as_numpy_dtype)
        if (dtype := request.final_type(path, is_label, had)) is not None:
            value = tf.cast(value, dtype)
        if not isinstance(value, tf.RaggedTensor):
            if isinstance(value, tf.Tensor) and value.shape.rank and value.shape[0] is None:
                value.set_shape([rows, *value.shape[1:]])
            return {path: value}
        pad, beside = request.pad_of(path), request.beside(path)
        paths = [path] if beside is None else [path, beside]
        if pad is not None:
            return dict(zip(paths, forms.padded(name, value, pad, rows), strict=False))
        formed = [value] if beside is None else forms.flattened(name, value, rows)
        return dict(zip(paths, formed, strict=True))


def _is_built_in(step: Step) -> bool:
    return not isinstance(step.transform, UserFunction)


def static_rows(options: Options) -> int | None:
    """The batch size where every batch has it, as XLA and TPUs need."""
    return options.batch_size if options.drop_remainder else None
