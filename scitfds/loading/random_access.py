"""What `scitfds.data_source` returns."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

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
from scitfds.loading.splits.mixture import Folders, Mixture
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
        self._with_class = functools.partial(with_class, folders.paths[0])
        every = stored.features if features is None else features_named(features, stored.features)
        stored.check_alike([feature.name for feature in every], every=features is None)
        self._records, self._size = stored.records, len(stored)
        self._features = chosen = [feature for feature in every if not feature.is_static]
        static = [feature for feature in every if feature.is_static]
        self._static = stored.scanner(static) if static else None
        self._decoder = Decoder(self._records, chosen) if all(map(is_one_span, chosen)) else None
        is_single = not static and all(map(decodes_singly, chosen))
        self._single = SingleDecoder(chosen) if is_single else None
        self._paths = [feature.path for feature in (*chosen, *static)]
        self._names = [*map(nests.joined, self._paths)]
        self._is_flat = all(len(path) == 1 for path in self._paths)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int) -> Tree[Value]:
        rows = np.array([self._row(index)], np.int64)
        if self._single and (values := self._single.decode(self._records.read(rows))):
            return self._nested(values)
        return self._examples(rows, None)[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Tree[Value]]:
        """PyTorch's DataLoader fetches a whole batch through this."""
        return self._examples(np.array([*map(self._row, indices)], np.int64), self._decoder)

    def _examples(self, rows: np.ndarray, decoder: BatchSource | None) -> list[Tree[Value]]:
        columns: list[Iterable[Value]] = []
        if self._features:
            columns += (
                _columns(decoder, rows) if decoder else zip(*self._plainly(rows), strict=True)
            )
        columns += _columns(self._static, rows) if self._static else []
        return [*map(self._nested, zip(*columns, strict=True))]

    def _row(self, index: int) -> int:
        if not -self._size <= (number := operator.index(index)) < self._size:
            raise IndexError(f"index {index} is out of range for {self._size} examples")
        return number % self._size

    def _nested(self, values: Sequence[Value]) -> Tree[Value]:
        if self._is_flat:
            return dict(zip(self._names, values, strict=True))
        return nests.nest(dict(zip(self._paths, values, strict=True)))

    def _plainly(self, rows: np.ndarray) -> Iterator[Iterable[Value]]:
        for row, record in zip(rows.tolist(), self._records.read(rows).as_bytes(), strict=True):
            try:
                yield decode_record(self._features, record, self._with_class).values()
            except ValueError as error:
                raise self._records.refusal(row, str(error)) from error

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return reopened, (DataSource, *self._arguments)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it holds no address.
        folders, split, features, *_ = self._arguments
        first, *rest = (str(path) if isinstance(path, Path) else path for path in folders.paths)
        return f"DataSource{(first, split, features, *rest)!r}"


def _columns(source: BatchSource, rows: np.ndarray) -> list[Listed]:
    return [ragged.as_lists(with_strings(values)) for values in source.read(rows).values()]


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
