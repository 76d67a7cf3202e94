"""The elements of arrays as features, and their values as columns."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from scitfds.formats.contents import TEXT, Array, Element
from scitfds.formats.direct.boxes import Boxes
from scitfds.formats.direct.layouts import Layout
from scitfds.formats.parts import ColumnValues, Field
from scitfds.planning.names import common_group
from scitfds.planning.read.columns import (
    Regions,
    as_rows,
    cut,
    within,
)
from scitfds.planning.read.readers import KeptReader
from scitfds.support.nests import KeyPath
from scitfds.support.types import Region, Shape

_COUNTS = np.dtype(np.int64)


@dataclasses.dataclass(frozen=True)
class ArrayFeature:
    """One element of an array in one example, in a form that stock TFDS can store."""

    name: KeyPath
    element: Element
    shape: Shape  # not counting the inside of a variable-length sequence
    class_names: tuple[str, ...] | None = None
    axes: tuple[str, ...] = ()  # the name of each, or "", where the file names any

    @property
    def _is_one_sequence(self) -> bool:
        return self.element.sequence is not None and set(self.shape) <= {1}

    @property
    def _sizes(self) -> tuple[str, Shape] | None:
        """Where no tensor can hold it, its values are flattened, and this field undoes that."""
        sequence, shape = self.element.sequence, self.shape
        if sequence is not None and not self._is_one_sequence:
            return ("lengths", shape) if len(sequence) == 1 else ("shapes", (*shape, len(sequence)))
        is_jagged_text = self.element.dtype == TEXT and shape.count(None) > 1
        return ("shape", (len(shape),)) if is_jagged_text else None

    def is_boxed(self, axes: Iterable[int] = ()) -> bool:
        """Whether its values are a box of its array's, and `axes` are among the array's own."""
        count = len(self.shape) - len(self.element.shape)
        return self.element.sequence is None and not self._sizes and all(n < count for n in axes)

    def fields(self) -> list[tuple[KeyPath, Field]]:
        dtype, sequence = self.element.dtype, self.element.sequence
        if self._sizes is None:
            return [(self.name, Field(dtype, sequence or self.shape, self.class_names))]
        name, shape = self._sizes
        values = (*self.name, "values"), Field(dtype, (None,))
        return [values, ((*self.name, name), Field(_COUNTS, shape))]

    @functools.cached_property
    def names(self) -> list[KeyPath]:
        return [name for name, _ in self.fields()]

    def columns(self, values: np.ndarray | Sequence[np.ndarray]) -> dict[KeyPath, ColumnValues]:
        """`values` has one entry for each example."""
        if self._sizes is None:
            return {self.name: [*map(_only, values)] if self._is_one_sequence else values}
        flat, counts = zip(*map(self._flattened, values), strict=True)
        return {(*self.name, "values"): flat, (*self.name, self._sizes[0]): counts}

    def _flattened(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.element.sequence is None:
            return value.reshape(-1), np.array(value.shape, _COUNTS)
        rank = len(self.element.sequence)
        pieces = [np.empty(0, self.element.dtype), *(item.reshape(-1) for item in value.flat)]
        shapes = np.array([item.shape for item in value.flat], _COUNTS)
        shape = (*value.shape, rank) if rank > 1 else value.shape
        return np.concatenate(pieces), shapes.reshape(shape)


def _only(sequences: np.ndarray) -> np.ndarray:
    first = sequences.flat[0] if sequences.dtype == object and sequences.size == 1 else None
    return first if isinstance(first, np.ndarray) else sequences


def shared_group(arrays: Iterable[Array]) -> KeyPath:
    """What the features' names have in common, and so leave out."""
    return common_group((*a.name, *element.path) for a in arrays for element in a.elements)


def features_of(
    array: Array, shape: Shape, group: KeyPath, values: Iterable[list[np.ndarray]], cut: int | None
) -> list[ArrayFeature]:
    """One example has `shape`, and lacks the axis `cut`. `values` are read only for an enum."""
    # A scalar enum becomes a class label, unless a value (a fill value, say) has no name.
    scalars = [e for e in array.elements if not (shape or e.shape) and e.sequence is None]
    classes = {element: element.class_names for element in scalars if element.class_names}
    for block in values if classes else ():
        for element, some in zip(array.elements, block, strict=True):
            if element in classes and np.any((some < 0) | (some >= len(classes[element]))):
                del classes[element]
        if not classes:
            break
    features, dims = [], [dim for axis, dim in enumerate(array.dims) if axis != cut]
    for element in array.elements:
        # TFDS cannot parse a fixed axis of length zero, but a free one may be empty.
        own = tuple(length or None for length in (*shape, *element.shape))
        name = (*array.name, *element.path)[len(group) :]
        axes = (*dims, *[""] * len(element.shape)) if array.dims else ()
        features.append(ArrayFeature(name, element, own, classes.get(element), axes))
    return features


def has_field(features: Iterable[ArrayFeature], name: KeyPath) -> bool:
    return any(name in feature.names for feature in features)


def take_features(
    features: Sequence[ArrayFeature],
    names: Sequence[KeyPath],
    regions: Regions,
    examples: Boxes,
    lacking: int | None,
    read: Callable[[tuple[Element, ...], Boxes], list[np.ndarray]],
) -> dict[KeyPath, ColumnValues]:
    """Those of `names` that one array has. An example is a box of it, without the axis `lacking`.

    The elements that are cut alike are read together, and only within their region.
    """
    axes = [axis for axis in range(examples.counts.shape[1]) if axis != lacking]
    alike: dict[int, tuple[Region | None, list[ArrayFeature]]] = {}
    for feature in (one for one in features if any(name in names for name in one.names)):
        region = regions.get(feature.name)
        region = region if region and feature.is_boxed(region.axes) else None
        alike.setdefault(id(region), (region, []))[1].append(feature)
    found: dict[KeyPath, ColumnValues] = {}
    for region, some in alike.values():
        boxes = within(examples, axes, region) if region else examples
        for feature, flat in zip(some, read(tuple(f.element for f in some), boxes), strict=True):
            for name, column in feature.columns(as_rows(flat, boxes.counts[:, axes])).items():
                found[name] = column if region else cut(column, regions.get(name))
    return found


def with_element_axes(
    features: Sequence[ArrayFeature], name: KeyPath, examples: Boxes, lacking: int | None
) -> np.ndarray | None:
    """The shape of each example of the feature `name`, if that follows from its box."""
    feature = next((one for one in features if one.name == name and one.is_boxed()), None)
    if feature is None:
        return None
    own = examples.counts if lacking is None else np.delete(examples.counts, lacking, 1)
    inner = np.array(feature.element.shape, np.int64)
    return np.hstack([own, np.broadcast_to(inner, (len(own), len(inner)))])


def is_as_stored(features: Sequence[ArrayFeature], name: KeyPath, layout: Layout) -> bool:
    """Whether the feature `name` is all of each stored value, but for its byte order."""
    return layout.dtype.kind in "biufc" and features[0].name == name


def boxes_of(
    reader: KeptReader, array: Array, elements: tuple[Element, ...], boxes: Boxes
) -> list[np.ndarray]:
    is_whole = len(elements) == len(array.elements)
    return reader.boxes(array if is_whole else dataclasses.replace(array, elements=elements), boxes)
