"""What `scitfds.data_source` returns."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from scitfds.loading.finishing.choosing import features_named
from scitfds.loading.options import DEFAULT_MEMORY_BUDGET
from scitfds.loading.pickling import builds_of, reopened
from scitfds.loading.sources import plain_decoding
from scitfds.loading.sources.base import BatchSource
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.placement import is_one_span
from scitfds.loading.sources.single import SingleDecoder, decodes_singly
from scitfds.loading.sources.text import with_strings
from scitfds.loading.splits.examples import InPlace
from scitfds.loading.splits.mixture import Folders, Mixture
from scitfds.loading.splits.shards import Shards
from scitfds.loading.supply import KEPT_SHARE, Access, for_access
from scitfds.storage.records import Selection
from scitfds.storage.remote import Location
from scitfds.storage.schema import Feature
from scitfds.storage.slices import SplitSpec
from scitfds.storage.tfrecord import examples
from scitfds.support import nests, ragged
from scitfds.support.nests import KeyPath, Tree
from scitfds.support.types import Listed, PathLike

Value = Listed | np.generic | bytes | None
# Decodes the feature at a path of a record with the user's own class, which only TFDS can run.
WithClass = Callable[[KeyPath, bytes], Listed]


class DataSource:
    def __init__(
        self,
        folders: Folders,
        split: SplitSpec,
        features: Sequence[str] | None,
        with_class: Callable[[PathLike, KeyPath, bytes], Listed],
        builds: Sequence[str] = (),
    ) -> None:
        """`with_class` takes a folder first. `builds` are those of the source that this copies."""
        stored = Mixture.open(folders, split, DEFAULT_MEMORY_BUDGET)
        self._arguments = folders, split, features, with_class, builds_of(stored.datasets, builds)
        every = stored.features if features is None else features_named(features, stored.features)
        stored.check_alike([feature.name for feature in every], every=features is None)
        examples, self._size = stored.examples, len(stored)
        static = [feature for feature in every if feature.is_static]
        self._sources = [(examples.scanner(static), static)] if static else []
        chosen = [feature for feature in every if not feature.is_static]
        self._records: _Records | None = None
        if isinstance(examples, Shards) and chosen:
            own_class = functools.partial(with_class, cast(PathLike, folders.paths[0]))
            self._records = _Records(examples.records, chosen, own_class)
        elif chosen:
            room = int(KEPT_SHARE * DEFAULT_MEMORY_BUDGET)
            self._sources.insert(0, (for_access(examples, chosen, room, Access()), chosen))
        self._paths = [feature.path for feature in (*chosen, *static)]
        self._names = [*map(nests.joined, self._paths)]
        self._is_flat = all(len(path) == 1 for path in self._paths)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int) -> Tree[Value]:
        rows = np.array([self._row(index)], np.int64)
        values = self._records.one(rows) if self._records else []
        for source in self._sources:
            values += (column[0] for column in _columns(*source, rows))
        return self._nested(values)

    def __getitems__(self, indices: Sequence[int]) -> list[Tree[Value]]:
        """PyTorch's DataLoader fetches a whole batch through this."""
        rows = np.array([*map(self._row, indices)], np.int64)
        columns = self._records.columns(rows) if self._records else []
        columns += (column for source in self._sources for column in _columns(*source, rows))
        return [*map(self._nested, zip(*columns, strict=True))]

    def _row(self, index: int) -> int:
        if not -self._size <= (number := operator.index(index)) < self._size:
            raise IndexError(f"index {index} is out of range for {self._size} examples")
        return number % self._size

    def _nested(self, values: Sequence[Value]) -> Tree[Value]:
        if self._is_flat:
            return dict(zip(self._names, values, strict=True))
        return nests.nest(dict(zip(self._paths, values, strict=True)))

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return reopened, (DataSource, *self._arguments)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it holds no address.
        folders, split, features, *_ = self._arguments
        first, *rest = map(_shown, folders.paths)
        return f"DataSource{(first, split, features, *rest)!r}"


def _shown(path: Location | InPlace) -> object:
    return (
        str(path) if isinstance(path, Path) else path.hashes if isinstance(path, InPlace) else path
    )


class _Records:
    """Features that lie in records."""

    def __init__(
        self, records: Selection, features: Sequence[Feature], with_class: WithClass
    ) -> None:
        self._records, self._features, self._with_class = records, features, with_class
        self._decoder = Decoder(records, features) if all(map(is_one_span, features)) else None
        self._single = SingleDecoder(features) if all(map(decodes_singly, features)) else None

    def one(self, row: np.ndarray) -> list[Value]:
        values = self._single and self._single.decode(self._records.read(row))
        return cast(list[Value], values) or [*next(self._plainly(row))]

    def columns(self, rows: np.ndarray) -> list[Iterable[Value]]:
        if self._decoder:
            return [*_columns(self._decoder, self._features, rows)]
        return [*zip(*self._plainly(rows), strict=True)]

    def _plainly(self, rows: np.ndarray) -> Iterator[Iterable[Value]]:
        for row, record in zip(rows.tolist(), self._records.read(rows).as_bytes(), strict=True):
            try:
                yield decode_record(self._features, record, self._with_class).values()
            except ValueError as error:
                raise self._records.refusal(row, str(error)) from error


def _columns(source: BatchSource, features: Sequence[Feature], rows: np.ndarray) -> list[Listed]:
    read = source.read(rows)
    return [ragged.as_lists(with_strings(read[feature.name])) for feature in features]


def decode_record(
    features: Sequence[Feature], record: bytes, with_class: WithClass | None = None
) -> dict[KeyPath, Value]:
    """A scalar is a NumPy scalar or `bytes`, and an absent optional feature None."""
    lists = examples.parse(record)
    values: dict[KeyPath, Value] = {}
    for feature in features:
        if feature.encoding is None and with_class:
            values[feature.path] = with_class(feature.path, record)
        else:
            value = plain_decoding.decode(feature, lists)
            values[feature.path] = value[()] if isinstance(value, np.ndarray) else value
    return values
