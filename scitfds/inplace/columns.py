"""A table's columns as the features and values that converting them would give."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.parts import ColumnValues, Field
from scitfds.loading.sources.text import as_text
from scitfds.planning.read.images import pixels_of
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.nests import KeyPath
from scitfds.support.ragged import Values
from scitfds.support.types import Shape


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


def values_of(column: ColumnValues, feature: Feature, shape: Shape) -> Values:
    """`shape` is that of what was taken of each example. Nothing else refers to the result."""
    values: Values
    if feature.encoding == "image":  # a region of one comes decoded
        files, channels = cast(Sequence[bytes | np.ndarray], column), feature.shape[-1]
        column = [pixels_of(one, channels, feature.dtype) for one in files]
    if None in shape:
        values = ragged.from_lists(cast(Sequence[np.ndarray], column), shape, feature.dtype)
    else:
        rows = np.require(column, feature.dtype, ["C", "W", "A", "E"])
        values = rows.reshape(len(column), *cast(tuple[int, ...], shape))
    return as_text(ragged.mapped(_encoded, values)) if feature.dtype.hasobject else values


def check_classes(values: Values, feature: Feature, path: Path) -> None:
    labels = ragged.flat(values)
    if len(odd := labels[(labels < -1) | (labels >= feature.num_classes)]):
        cause = f"its '{feature.name}' has {odd[0]}, which is none of {feature.num_classes} classes"
        raise SourceError(path, cause, "Mend the file, or leave that out with features=[...].")


def _encoded(strings: np.ndarray) -> np.ndarray:
    each = (
        one.encode("utf-8", "surrogateescape") if isinstance(one, str) else bytes(one)
        for one in strings.flat
    )
    return np.fromiter(each, object, strings.size).reshape(strings.shape)
