"""One record to NumPy values through the protobuf library, without TensorFlow."""

import io
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from scitfds.support import nests
from scitfds.tf import tfds_private
from scitfds.tf.leaves import Leaf

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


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
        elif type(leaf.feature) is tfds.features.Image and leaf.dtype.kind == "u":
            values[leaf.path] = _image(leaf, stored[leaf.name].bytes_list.value[0])
        else:
            values |= nests.flatten(leaf.alone.deserialize_example_np(_only(leaf, stored)))
    return values


def _only(leaf: Leaf, stored: Any) -> bytes:
    """TFDS's NumPy parser trips over nested sequences that it was not asked for."""
    example = tfds_private.example_proto()()
    for name in stored:
        if not leaf.path or f"{name}/".startswith(f"{leaf.name}/"):
            example.features.feature[name].CopyFrom(stored[name])
    return example.SerializeToString()


def _image(leaf: Leaf, encoded: bytes) -> np.ndarray:
    """As TensorFlow decodes it. TFDS's NumPy decoder returns a palette's indices as pixels."""
    from PIL import Image

    mode = _MODES.get(leaf.shape[-1])
    with Image.open(io.BytesIO(encoded)) as image:
        deep = image.mode.startswith("I")
        if deep and mode in ("L", "RGB"):
            grey = np.asarray(image) >> (8 if leaf.dtype == np.uint8 else 0)
            return np.repeat(grey.astype(leaf.dtype)[..., None], leaf.shape[-1], axis=-1)
        if leaf.dtype == np.uint8 and not deep:
            if mode in ("L", "RGB"):
                image.info.pop("transparency", None)
            return np.atleast_3d(np.array(image.convert(mode) if mode else image))
    # Pillow would cut 16-bit colour to 8 bits, so this one case needs TensorFlow.
    return leaf.feature.decode_example(encoded).numpy()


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
