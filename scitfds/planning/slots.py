"""How an element of an array becomes features that stock TFDS can store."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np

from scitfds.formats.parts import Field
from scitfds.planning.arrays import Array
from scitfds.planning.elements import TEXT, Element, Shape
from scitfds.planning.names import common_group
from scitfds.support import nests

_COUNTS = np.dtype(np.int64)


@dataclasses.dataclass(frozen=True)
class Slot:
    """One element in one example.

    Attributes:
        outer: Its shape there, not counting the inside of a variable-length sequence.
    """

    name: nests.KeyPath
    element: Element
    outer: Shape
    class_names: tuple[str, ...] | None = None

    @property
    def _is_one_sequence(self) -> bool:
        return self.element.inner is not None and set(self.outer) <= {1}

    @property
    def _sizes_name(self) -> str | None:
        """Where no tensor can hold it, its values are flattened, and this feature undoes that."""
        inner = self.element.inner
        if inner is not None and not self._is_one_sequence:
            return "lengths" if len(inner) == 1 else "shapes"
        return "shape" if self.element.dtype == TEXT and self.outer.count(None) > 1 else None

    def fields(self) -> dict[nests.KeyPath, Field]:
        dtype, inner, sizes = self.element.dtype, self.element.inner or (), self._sizes_name
        if sizes is None:
            return {self.name: Field(dtype, inner or self.outer, self.class_names)}
        shapes = {
            "lengths": self.outer,
            "shapes": (*self.outer, len(inner)),
            "shape": (len(self.outer),),
        }
        return {
            (*self.name, "values"): Field(dtype, (None,)),
            (*self.name, sizes): Field(_COUNTS, shapes[sizes]),
        }

    def columns(self, values: Any) -> dict[nests.KeyPath, Any]:
        """`values` has one entry for each example."""
        sizes = self._sizes_name
        if sizes is None:
            return {self.name: [*map(_only, values)] if self._is_one_sequence else values}
        flat, counts = zip(*map(self._flattened, values), strict=True)
        return {(*self.name, "values"): flat, (*self.name, sizes): counts}

    def _flattened(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.element.inner is None:
            return value.reshape(-1), np.array(value.shape, _COUNTS)
        rank = len(self.element.inner)
        pieces = [np.empty(0, self.element.dtype), *(item.reshape(-1) for item in value.flat)]
        shapes = np.array([item.shape for item in value.flat], _COUNTS)
        return np.concatenate(pieces), shapes.reshape(value.shape + (rank,) * (rank > 1))


def _only(sequences: np.ndarray) -> np.ndarray:
    holds_arrays = sequences.dtype == object and sequences.size == 1
    return (
        sequences.flat[0]
        if holds_arrays and isinstance(sequences.flat[0], np.ndarray)
        else sequences
    )


def shared_group(arrays: Sequence[Array]) -> nests.KeyPath:
    """What the features' names have in common, and so leave out."""
    return common_group((*a.name, *element.path) for a in arrays for element in a.elements)


def slots_of(array: Array, shape: Shape, group: nests.KeyPath) -> tuple[Slot, ...]:
    """`shape` is the array's shape within one example."""
    # TFDS cannot parse a fixed axis of length zero, but a free one may be empty.
    return tuple(
        Slot((*array.name, *e.path)[len(group) :], e, tuple(n or None for n in (*shape, *e.shape)))
        for e in array.elements
    )


def enum_names(element: Element) -> tuple[str, ...] | None:
    """An enum's names, if they stand for 0, 1, 2 and so on."""
    counted = [value for _, value in element.enum] == list(range(len(element.enum)))
    return tuple(name for name, _ in element.enum) if element.enum and counted else None


def wants_class_names(slot: Slot) -> bool:
    return not slot.outer and slot.element.inner is None and enum_names(slot.element) is not None


def with_class_names(slot: Slot, blocks: Iterator[np.ndarray]) -> Slot:
    """A scalar enum becomes a class label, unless a value (a fill value, say) has no name."""
    if wants_class_names(slot) and all(
        np.all((block >= 0) & (block < len(slot.element.enum))) for block in blocks
    ):
        return dataclasses.replace(slot, class_names=enum_names(slot.element))
    return slot


def all_fields(slots: Sequence[Slot]) -> list[tuple[nests.KeyPath, Field]]:
    return [item for slot in slots for item in slot.fields().items()]


def unseen_bytes(file: h5py.File, arrays: Sequence[Array]) -> int:
    """At most this much is in variable-length values, which HDF5 never compresses."""
    holders = {file[array.key].file for array in arrays if array.varies}
    return sum(holder.id.get_filesize() for holder in holders)
