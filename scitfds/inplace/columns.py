"""A table's columns as the values that converting them would give."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.parts import ColumnValues
from scitfds.formats.runs import Runs
from scitfds.loading.sources.text import as_text
from scitfds.planning.read.images import pixels_of
from scitfds.storage.schema import Feature
from scitfds.support import ragged
from scitfds.support.ragged import Values
from scitfds.support.types import Shape


def values_of(column: ColumnValues, feature: Feature, shape: Shape) -> Values:
    """`shape` is that of what was taken of each example. Nothing else refers to the result."""
    values: Values
    if feature.encoding == "image":  # a region of one comes decoded
        files, channels = cast(Sequence[bytes | np.ndarray], column), feature.shape[-1]
        column = [pixels_of(one, channels, feature.dtype) for one in files]
    if None in shape and ragged.folded_axes(shape) == 1 and isinstance(column, Runs):
        flat = np.array(column.values, feature.dtype, order="C")
        values = ragged.Ragged(flat, column.edges.copy())
    elif None in shape:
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
