"""How the elements of an array become features that stock TFDS can store."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from scitfds.formats.contents import TEXT, Array, Element
from scitfds.formats.parts import Field, Values
from scitfds.planning.names import common_group
from scitfds.support.nests import KeyPath
from scitfds.support.types import Shape

_COUNTS = np.dtype(np.int64)


@dataclasses.dataclass(frozen=True)
class Feature:
    """One element of an array, in one example."""

    name: KeyPath
    element: Element
    shape: Shape  # not counting the inside of a variable-length sequence
    class_names: tuple[str, ...] | None = None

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

    def fields(self) -> list[tuple[KeyPath, Field]]:
        dtype = self.element.dtype
        if self._sizes is None:
            return [
                (self.name, Field(dtype, self.element.sequence or self.shape, self.class_names))
            ]
        name, shape = self._sizes
        values = (*self.name, "values"), Field(dtype, (None,))
        return [values, ((*self.name, name), Field(_COUNTS, shape))]

    def columns(self, values: np.ndarray | Sequence[np.ndarray]) -> dict[KeyPath, Values]:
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
        return np.concatenate(pieces), shapes.reshape(value.shape + (rank,) * (rank > 1))


def _only(sequences: np.ndarray) -> np.ndarray:
    first = sequences.flat[0] if sequences.dtype == object and sequences.size == 1 else None
    return first if isinstance(first, np.ndarray) else sequences


def shared_group(arrays: Iterable[Array]) -> KeyPath:
    """What the features' names have in common, and so leave out."""
    return common_group((*a.name, *element.path) for a in arrays for element in a.elements)


def features_of(
    array: Array, shape: Shape, group: KeyPath, blocks: Callable[[], Iterable[list[np.ndarray]]]
) -> list[Feature]:
    """`shape` is the array's within one example. `blocks` reads all its values, if need be."""
    features = []
    for place, element in enumerate(array.elements):
        # TFDS cannot parse a fixed axis of length zero, but a free one may be empty.
        own = tuple(length or None for length in (*shape, *element.shape))
        # A scalar enum becomes a class label, unless a value (a fill value, say) has no name.
        classes = element.class_names if not own and element.sequence is None else ()
        if classes and not all(
            np.all((b[place] >= 0) & (b[place] < len(classes))) for b in blocks()
        ):
            classes = ()
        name = (*array.name, *element.path)[len(group) :]
        features.append(Feature(name, element, own, classes or None))
    return features
