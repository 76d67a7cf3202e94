"""`scitfds.data_source`. It imports TFDS only to read a feature of the user's own class."""

from collections.abc import Sequence

from scitfds.loading.random_access import DataSource
from scitfds.loading.splits.mixture import Folders, Names
from scitfds.storage.locating import StorageOptions
from scitfds.storage.slices import SplitSpec
from scitfds.support.nests import KeyPath
from scitfds.support.types import Listed, PathLike


def data_source(
    name: Names,
    split: SplitSpec = "train",
    *,
    data_dir: PathLike | None = None,
    features: Sequence[str] | None = None,
    storage_options: StorageOptions = None,
    cache_dir: PathLike | None = None,
    cache_size: int | None = None,
) -> DataSource:
    """Random access to a split: `len(source)`, and `source[i]` as a dict of NumPy values.

    Grain and PyTorch's DataLoader take it, in worker processes too. It needs no TensorFlow.
    """
    folders = Folders.of(name, data_dir, storage_options, cache_dir, cache_size)
    return DataSource(folders, split, features, _with_class)


def _with_class(folder: PathLike, path: KeyPath, record: bytes) -> Listed:
    from scitfds.tf.stored import decode_with_its_class

    return decode_with_its_class(folder, path, record)
