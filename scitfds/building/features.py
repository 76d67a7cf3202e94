"""Stock TFDS features, arranged so that stock TFDS reads back exactly what went in."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.proto.feature_generated_pb2 import Feature as FeatureProto

from scitfds.errors import UsageError
from scitfds.formats.parts import Field
from scitfds.inplace.encodings import feature_of
from scitfds.storage.schema import Feature
from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.tf import tfds_private
from scitfds.tf.leaves import tensors_of

_LOSSY_AS_LIST = ("float64", "complex64", "complex128")
_MAX_NAMES_FILE_STEM = 200


def features_for(fields: nests.Tree[Field], *, zlib: bool = False) -> tfds.features.FeaturesDict:
    """A `FeaturesDict` for a nested dict of `Field`s. `zlib` compresses the arrays."""
    flat = {path: _feature_for(field, zlib) for path, field in nests.flatten(fields).items()}
    return tfds.features.FeaturesDict(nests.nest(flat))


def _feature_for(field: Field, zlib: bool) -> tfds.features.FeatureConnector:
    stored, kinds, doc = feature_of((), field, zlib), tfds.features, field.doc
    dtype, shape = stored.dtype.type, stored.shape
    if stored.encoding == "image":
        return kinds.Image(shape=shape, dtype=dtype, doc=doc)
    if stored.encoding == "strings":
        return kinds.Tensor(shape=shape, dtype=np.str_, doc=doc) if shape else kinds.Text(doc=doc)
    if stored.encoding != "ints" or shape:
        return kinds.Tensor(shape=shape, dtype=dtype, encoding=_tfds_encoding(stored), doc=doc)
    if field.class_names is None:
        return kinds.Scalar(dtype, doc=doc)
    return kinds.ClassLabel(names=field.class_names, doc=doc)


def _tfds_encoding(stored: Feature) -> str:
    return "none" if stored.encoding == "ints" else str(stored.encoding)


def exact_features(features: tfds.features.FeatureConnector) -> tfds.features.FeaturesDict:
    """A copy of `features` with each encoding that loses values, or fails to load, replaced."""
    if type(features) is not tfds.features.FeaturesDict:
        raise UsageError("A builder's features must be a tfds.features.FeaturesDict.")
    proto = features.to_proto()
    for path, node in proto_nodes(proto):
        if not node.python_class_name.startswith("tensorflow_datasets."):
            raise UsageError(
                f"Feature '{nests.joined(path)}' is a {node.python_class_name}, which every reader "
                "would have to install. Use a class from tfds.features."
            )
        if node.HasField("tensor"):
            _mend_tensor(node)
    return _with_names(proto, class_names(features))


def _mend_tensor(node: FeatureProto) -> None:
    tensor = node.tensor
    as_list = tensor.encoding in ("", "none")
    if as_list and tensor.dtype in _LOSSY_AS_LIST:
        # TFDS's lists are float32, and `Scalar` ignores an encoding.
        tensor.encoding = "bytes"
        node.python_class_name = f"{tfds.features.Tensor.__module__}.Tensor"
    elif not as_list and tensor.dtype == "uint32":
        shape = tuple(None if length < 0 else length for length in tensor.shape.dimensions)
        stored = feature_of((), Field(np.dtype(np.uint32), shape), tensor.encoding == "zlib")
        tensor.dtype, tensor.encoding = stored.dtype.name, _tfds_encoding(stored)


def storable_features(
    features: tfds.features.FeaturesDict,
) -> tuple[tfds.features.FeaturesDict, dict[str, list[str]]]:
    """Splits off the class names that TFDS's names files would mix up or alter.

    Returns the features without them, and the names by feature, for the metadata.
    """
    names = class_names(features)
    stems = {path: tfds_private.names_file_stem(path) for path in names}
    uses = collections.Counter(stem.casefold() for stem in stems.values())
    safe = {
        path: labels
        for path, labels in names.items()
        if uses[stems[path].casefold()] == 1
        and len(stems[path].encode()) <= _MAX_NAMES_FILE_STEM
        and all(label.splitlines() == [label.strip()] != [""] for label in labels)
    }
    displaced = {nests.joined(path): labels for path, labels in names.items() if path not in safe}
    return _with_names(features.to_proto(), safe), displaced


def class_names(features: tfds.features.FeaturesDict) -> dict[KeyPath, list[str]]:
    return {
        path: list(label.names)
        for path, label, _ in tensors_of(features)
        if isinstance(label, tfds.features.ClassLabel) and tfds_private.has_class_names(label)
    }


def _with_names(
    proto: FeatureProto, names: Mapping[KeyPath, list[str]]
) -> tfds.features.FeaturesDict:
    features = tfds.features.FeatureConnector.from_proto(proto)
    for path, label, _ in tensors_of(features):
        if path in names:
            label.names = names[path]
    return features


def proto_nodes(node: FeatureProto, path: KeyPath = ()) -> Iterator[tuple[KeyPath, FeatureProto]]:
    yield path, node
    if node.HasField("sequence"):
        yield from proto_nodes(node.sequence.feature, path)
    elif node.HasField("features_dict"):
        for name, child in node.features_dict.features.items():
            yield from proto_nodes(child, (*path, name))
