"""`scitfds.data_source`."""

import importlib
import operator
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from scitfds.loading.finishing.request import matching
from scitfds.loading.options import DEFAULT_MEMORY_BUDGET
from scitfds.loading.pickling import builds_of, reopened
from scitfds.loading.sources import plain_decoding
from scitfds.loading.splits.mixture import Folders, Mixture, Names
from scitfds.storage.locating import StorageOptions
from scitfds.storage.schema import Feature
from scitfds.storage.slices import SplitSpec
from scitfds.storage.tfrecord import examples
from scitfds.support import nests
from scitfds.support.nests import KeyPath, Tree
from scitfds.support.types import Listed, PathLike

Value = Listed | np.generic | bytes | None


def data_source(
    name: Names,
    split: SplitSpec = "train",
    *,
    data_dir: PathLike | None = None,
    features: Sequence[str] | None = None,
    storage_options: StorageOptions = None,
    cache_dir: PathLike | None = None,
    cache_size: int | None = None,
) -> "DataSource":
    """Random access to a split: `len(source)`, and `source[i]` as a dict of NumPy values.

    Grain and PyTorch's DataLoader take it, in worker processes too. It needs no TensorFlow.
    """
    folders = Folders.of(name, data_dir, storage_options, cache_dir, cache_size)
    return DataSource(folders, split, features)


class DataSource:
    def __init__(
        self,
        folders: Folders,
        split: SplitSpec,
        features: Sequence[str] | None,
        builds: Sequence[str] = (),
    ) -> None:
        """`builds` are those of the source that this is a copy of."""
        stored = Mixture.open(folders, split, DEFAULT_MEMORY_BUDGET)
        self._arguments = folders, split, features, builds_of(stored.datasets, builds)
        self._folder = folders.paths[0]
        self._records, self._features = stored.records, stored.features
        if features is not None:
            by_path = {feature.path: feature for feature in stored.features}
            self._features = [by_path[path] for path in matching(features, list(by_path))]
        stored.check_alike([feature.name for feature in self._features], every=features is None)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Tree[Value]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Tree[Value]]:
        """PyTorch's DataLoader fetches a whole batch through this."""
        size = len(self)
        decoded: list[Tree[Value]] = []
        for index in indices:
            if not -size <= operator.index(index) < size:
                raise IndexError(f"index {index} is out of range for {size} examples")
        rows = np.array(indices, np.int64) % size
        for row, record in zip(rows.tolist(), self._records.read(rows).as_bytes(), strict=True):
            try:
                values = decode_record(self._folder, self._features, record)
            except ValueError as error:
                raise self._records.refusal(row, str(error)) from error
            decoded.append(nests.nest(values))
        return decoded

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return reopened, (DataSource, *self._arguments)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it holds no address.
        folders, split, features, _ = self._arguments
        first, *rest = (str(path) if isinstance(path, Path) else path for path in folders.paths)
        return f"DataSource{(first, split, features, *rest)!r}"


def decode_record(
    folder: PathLike, features: Sequence[Feature], record: bytes
) -> dict[KeyPath, Value]:
    """A scalar is a NumPy scalar or `bytes`, and an absent optional feature None."""
    lists = examples.parse(record)
    values: dict[KeyPath, Value] = {}
    for feature in features:
        if feature.encoding is None:  # the user's own class, which only TFDS can run
            decode = importlib.import_module("scitfds.tf.stored").decode_with_its_class
            values[feature.path] = decode(folder, feature.path, record)
        else:
            value = plain_decoding.decode(feature, lists)
            values[feature.path] = value[()] if isinstance(value, np.ndarray) else value
    return values
