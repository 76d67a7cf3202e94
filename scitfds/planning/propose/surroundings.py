"""What the rest of a file says of its features: coordinates, subgroups, default fill values."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from scitfds.formats.attributes import as_json, attribute_as_json, text
from scitfds.formats.contents import Array, Contents
from scitfds.planning.propose.metadata import (
    Metadata,
    Section,
    ShortArrays,
    is_called_a_list,
    other_attributes,
)
from scitfds.planning.read.arrays import ArrayFeature
from scitfds.storage.meaning import coordinates
from scitfds.storage.meaning.description import ROOT, gives_meaning
from scitfds.support.nests import KeyPath, joined

Features = Mapping[Array, Sequence[ArrayFeature]]
_ODIM_DESCRIPTION = "what"


class Surroundings:
    """Of one file."""

    def __init__(self, contents: Contents, short_arrays: ShortArrays) -> None:
        self._short_arrays = short_arrays
        self._contents, self._summaries = contents, dict[Array, tuple[Section, bool]]()
        self._subgroups: dict[KeyPath, Section] = collections.defaultdict(dict)
        for path, some in other_attributes(contents).items():
            # A group at the top is as likely to hold the parameters of a run.
            if len(path) > 1 or path == (_ODIM_DESCRIPTION,):
                said = {k: attribute_as_json(v) for k, v in some.items() if gives_meaning(k)}
                self._subgroups[path[:-1]] |= {f"{path[-1]}@{k}": v for k, v in said.items()}

    def subgroups_of(self, array: Array) -> Section:
        """The attributes that give meaning, of groups beside it that hold no arrays."""
        return self._subgroups.get(array.path[:-1], {})

    def describe(self, features: Features, rest: Iterable[Array]) -> Metadata:
        """`rest` has the arrays that are no features."""
        found: Metadata = collections.defaultdict(dict)
        for array, some in features.items():
            for name in (joined(feature.name) for feature in some):
                if said := self.subgroups_of(array):
                    found["subgroups"][name] = said
                if array.path in self._contents.default_fills:
                    found["default_fills"][name] = as_json(self._contents.default_fills[array.path])
        vectors = [a for a in rest if a.ndim and a.size and len(a.elements) == 1]
        vectors = [a for a in vectors if not a.elements[0].sequence and a.whole is None]
        owned = set[Array]()
        for array, some in features.items() if vectors else ():
            for feature in some:
                if along := [*self._coordinates(array, feature, vectors)]:
                    found["coordinates"][joined(feature.name)] = self._summaries_of(along)
                    owned.update(along)
        lists = (a for a in vectors if a.is_text and is_called_a_list(a.name[-1]))
        if unowned := [array for array in lists if array not in owned]:
            found["coordinates"][ROOT] = self._summaries_of(unowned)
        return {**found}

    def _coordinates(
        self, array: Array, feature: ArrayFeature, vectors: Sequence[Array]
    ) -> Iterator[Array]:
        named = text(self._contents.attribute(array.path, "coordinates")).split()
        sparse = np.ravel(self._contents.attribute(array.path[:-1], "shape"))  # type: ignore[arg-type]
        lengths = {*feature.shape, *(sparse[1:].tolist() if sparse.dtype.kind in "iu" else ())}
        for vector in vectors:
            name = vector.name[-1]
            is_marked = name in named or (vector.is_coordinate and name in array.dims)
            fits = coordinates.fits(vector.shape, vector.is_numbers, lengths)
            if is_marked or (fits and self._summary(vector)[1]):
                yield vector

    def _summaries_of(self, vectors: Iterable[Array]) -> Section:
        return {joined(vector.name): self._summary(vector)[0] for vector in vectors}

    def _summary(self, vector: Array) -> tuple[Section, bool]:
        """With whether it looks like a coordinate."""
        if vector not in self._summaries:
            if (values := self._short_arrays.numbers(vector)) is None:
                with self._contents.open() as reader:
                    (values,) = reader.read(vector)
            values = np.ravel(values)
            values = np.array(as_json(values), object) if vector.is_text else values
            said = self._contents.attributes.get(vector.path, {})
            self._summaries[vector] = (
                coordinates.summary(values, {k: attribute_as_json(v) for k, v in said.items()}),
                coordinates.looks_like_one(vector.name[-1], values),
            )
        return self._summaries[vector]
