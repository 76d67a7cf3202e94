"""A TFDS feature tree as a flat list of leaves, each with how it is stored."""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np
import tensorflow_datasets as tfds

from scitfds.support import nests
from scitfds.support.types import Shape


@dataclasses.dataclass(frozen=True, eq=False)
class Leaf:
    path: nests.KeyPath
    feature: tfds.features.FeatureConnector

    @functools.cached_property
    def name(self) -> str:
        return nests.joined(self.path)

    @functools.cached_property
    def storage(self) -> str | None:
        """How a simple tensor is stored: "bytes", "zlib", "ints", "floats" or "strings".

        None for anything else (images, sequences, several free axes), which is left to TFDS.
        """
        kinds = tfds.features
        if type(self.feature) not in (kinds.Tensor, kinds.Scalar, kinds.Text, kinds.ClassLabel):
            return None
        if self.feature.get_tensor_info().optional or self.shape.count(None) > 1:
            return None
        content = self.feature.to_json_content()
        if getattr(content, "encoding", "") in ("bytes", "zlib"):
            return content.encoding
        by_kind = {"b": "ints", "i": "ints", "u": "ints", "f": "floats", "O": "strings"}
        return by_kind.get(self.dtype.kind)

    @functools.cached_property
    def dtype(self) -> np.dtype:
        dtype = np.dtype(self.feature.np_dtype)
        return np.dtype(object) if dtype.kind in "SU" else dtype

    @functools.cached_property
    def shape(self) -> tuple:
        return tuple(self.feature.shape)

    @functools.cached_property
    def count(self) -> int | None:
        """Values in one example, for a simple tensor of fixed shape."""
        return math.prod(self.shape) if self.storage and None not in self.shape else None

    @property
    def nbytes(self) -> int:
        """Bytes of one decoded example, or 0 where that is not fixed."""
        return self.count * self.dtype.itemsize if self.count else 0

    @property
    def least_stored_bytes(self) -> int:
        by_storage = {"ints": self.count, "floats": 4 * (self.count or 0), "bytes": self.nbytes}
        return by_storage.get(self.storage or "") or 0

    @functools.cached_property
    def output_paths(self) -> list[nests.KeyPath]:
        """The tensors that it decodes to: several for a sequence of dicts."""
        info = self.feature.get_tensor_info()
        return list(nests.flatten(info, self.path)) if isinstance(info, dict) else [self.path]

    @functools.cached_property
    def alone(self) -> tfds.features.FeatureConnector:
        """Top-level features that parse this leaf out of a record, and nothing else."""
        if not self.path:
            return self.feature
        return tfds.features.FeaturesDict(nests.nest({self.path: self.feature}))


def leaves_of(features: tfds.features.FeatureConnector, path: nests.KeyPath = ()) -> list[Leaf]:
    if type(features) is not tfds.features.FeaturesDict:
        return [Leaf(path, features)]
    children = sorted(features.items())
    return [leaf for name, child in children for leaf in leaves_of(child, (*path, name))]


def least_record_bytes(features: tfds.features.FeatureConnector) -> int:
    return sum(leaf.least_stored_bytes for leaf in leaves_of(features))


def tensors_of(
    feature: tfds.features.FeatureConnector, path: nests.KeyPath = (), outer: Shape = ()
) -> Iterator[tuple[nests.KeyPath, tfds.features.FeatureConnector, Shape]]:
    """The innermost features, each with the axes of the sequences around it."""
    if isinstance(feature, tfds.features.FeaturesDict):
        for name, child in sorted(feature.items()):
            yield from tensors_of(child, (*path, name), outer)
    elif isinstance(feature, tfds.features.Sequence):
        length = getattr(feature.to_json_content(), "length", -1)  # a video has none
        yield from tensors_of(feature.feature, path, (*outer, length if length >= 0 else None))
    elif feature is not None:
        yield path, feature, outer
