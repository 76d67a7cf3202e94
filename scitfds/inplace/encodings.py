"""The feature that a field becomes, whether it is converted or read in place."""

import numpy as np

from scitfds.formats.parts import Field
from scitfds.storage.schema import Feature
from scitfds.support.nests import KeyPath


def feature_of(path: KeyPath, field: Field, zlib: bool) -> Feature:
    """How it is stored, so that stock TFDS reads back exactly what went in."""
    dtype, shape = np.dtype(field.dtype).newbyteorder("="), field.shape
    if field.is_image:
        return Feature(path, "image", dtype, shape)
    if field.class_names is not None and not shape:
        return Feature(path, "ints", np.dtype(np.int64), num_classes=len(field.class_names))
    if dtype.kind in "OSU":
        return Feature(path, "strings", shape=shape)
    # TensorFlow cannot decode raw uint32. Several free axes need raw bytes, so those widen.
    if dtype == np.uint32 and shape.count(None) > 1:
        dtype = np.dtype(np.int64)
    if dtype == np.uint32 or (not shape and dtype.kind in "biu"):
        return Feature(path, "ints", dtype, shape)
    return Feature(path, "zlib" if zlib and shape else "bytes", dtype, shape)
