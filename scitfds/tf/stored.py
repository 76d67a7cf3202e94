"""A built dataset together with TFDS's own description of it."""

import functools
import operator
import tempfile
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import cast

import numpy as np
import tensorflow_datasets as tfds

from scitfds.errors import DatasetError
from scitfds.storage.dataset import DatasetName, StoredDataset, folder_of, names_file
from scitfds.storage.locating import DESCRIPTIONS
from scitfds.storage.manifest import REBUILD
from scitfds.storage.proving import check_shards
from scitfds.storage.remote import RemotePath
from scitfds.storage.slices import SplitSpec
from scitfds.storage.tfrecord import examples
from scitfds.support import nests
from scitfds.support.types import Listed, PathLike
from scitfds.tf.leaves import leaves_of


class Stored(StoredDataset):
    def __init__(self, folder: PathLike) -> None:
        super().__init__(folder)
        if isinstance(self.location, RemotePath):
            described = self._download()
        else:
            described = self.folder
            self.check_class_names()
        try:
            self.info: tfds.core.DatasetInfo = tfds.builder_from_directory(described).info
        except Exception as error:  # TFDS passes on whatever its JSON and proto parsers raise
            cause = f"TFDS cannot open the dataset ({' '.join(str(error).split())[:200]})"
            raise DatasetError(self.folder, cause, REBUILD) from error

    def connectors_in(self, split: SplitSpec) -> tfds.features.FeatureConnector:
        """TFDS's features as `features_in` has them."""
        if not self.absent:
            return self.info.features
        lacked, found = self.lacked_by(split), {}
        for leaf in (leaf for leaf in leaves_of(self.info.features) if leaf.name not in lacked):
            found[leaf.path] = leaf.feature
            if leaf.name in self.absent and None not in (shape := self.absent[leaf.name].shape):
                encoding = leaf.storage if leaf.storage in ("bytes", "zlib") else "none"
                dtype = np.str_ if leaf.dtype.hasobject else leaf.dtype.type
                found[leaf.path] = tfds.features.Tensor(shape=shape, dtype=dtype, encoding=encoding)
        return tfds.features.FeaturesDict(nests.nest(found))

    def check_shards(self, paths: Iterable[str]) -> None:
        """Before TensorFlow reads them."""
        check_shards(self, paths)

    def _download(self) -> str:
        """TFDS reads no web server, and buckets in a way of its own."""
        self._copy = tempfile.TemporaryDirectory(prefix="scitfds-")
        labels = (names_file(feature) for feature in self.features if feature.num_classes)
        for name in (*DESCRIPTIONS, *labels):
            if (content := self.described(name)) is not None:
                Path(self._copy.name, name).write_bytes(content)
        return self._copy.name


def open_stored(name: DatasetName, data_dir: PathLike | None = None) -> Stored:
    return Stored(folder_of(name, data_dir))


_recently_opened = functools.lru_cache(8)(Stored)


def decode_with_its_class(folder: PathLike, path: nests.KeyPath, record: bytes) -> Listed:
    leaves = leaves_of(_recently_opened(cast(Hashable, folder)).info.features)
    (leaf,) = (leaf for leaf in leaves if path[: len(leaf.path)] == leaf.path)
    # TFDS's NumPy parser trips over nested sequences that it was not asked for.
    own = examples.only(record, leaf.name) if leaf.path else record
    return functools.reduce(operator.getitem, path, leaf.alone.deserialize_example_np(own))
