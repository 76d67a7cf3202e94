"""One record to NumPy values through the protobuf library, without TensorFlow."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from scitfds import nests, tfds_private
from scitfds.leaves import Leaf


def decode_record(leaves: Sequence[Leaf], record: bytes) -> dict[nests.KeyPath, Any]:
    stored = tfds_private.example_proto().FromString(record).features.feature
    values: dict[nests.KeyPath, Any] = {}
    for leaf in leaves:
        if leaf.storage is not None:
            values[leaf.path] = _tensor(leaf, stored[leaf.name], leaf.storage, leaf.shape)
        elif type(leaf.feature) is tfds.features.Tensor and leaf.shape.count(None) > 1:
            shape = tuple(stored[f"{leaf.name}/shape"].int64_list.value)
            encoding = leaf.feature.to_json_content().encoding
            values[leaf.path] = _tensor(leaf, stored[f"{leaf.name}/value"], encoding, shape)
        else:
            values |= nests.flatten(leaf.alone.deserialize_example_np(record))
    return values


def _tensor(leaf: Leaf, stored: Any, storage: str, shape: tuple[int | None, ...]) -> Any:
    if storage in ("bytes", "zlib"):
        (raw,) = stored.bytes_list.value
        flat = np.frombuffer(zlib.decompress(raw) if storage == "zlib" else raw, leaf.dtype).copy()
    elif storage == "ints":
        flat = np.array(stored.int64_list.value, np.int64).astype(leaf.dtype)
    elif storage == "floats":
        flat = np.array(stored.float_list.value, np.float32).astype(leaf.dtype)
    else:
        flat = np.array(list(stored.bytes_list.value), object)
    return flat.reshape([-1 if length is None else length for length in shape])[()]
