"""Every use of a TFDS name that is not public API. Each function has a test of its own.

TFDS is imported on use, because importing it calls back into this module.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

from scitfds.support.types import PathLike

if TYPE_CHECKING:
    import tensorflow as tf
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.registered import DatasetBuilderProvider
    from tensorflow_datasets.core.utils.shard_utils import FileInstruction

    Builder: TypeAlias = tfds.core.DatasetBuilder
    Config: TypeAlias = tfds.download.DownloadConfig
    Manager: TypeAlias = tfds.download.DownloadManager


def _core(module: str) -> ModuleType:
    return importlib.import_module(f"tensorflow_datasets.core.{module}")


def add_provider(provider: DatasetBuilderProvider) -> None:
    # First in line: the stock providers import every builder of TFDS's catalog to say no.
    _core("registered").add_dataset_builder_provider(provider, index=0)


def skip_registration() -> contextlib.AbstractContextManager[None]:
    return _core("registered").skip_registration()


def wrap_reading_from_files(wrapper: Callable[..., tf.data.Dataset]) -> None:
    """Routes datasets opened without their class through `wrapper(builder, stock, **options)`."""
    cls = _core("read_only_builder").ReadOnlyBuilder
    stock = cls._as_dataset

    def as_dataset(self: Builder, split: str, **options: object) -> tf.data.Dataset:
        options = {"decoders": None, "read_config": None, **options}
        return wrapper(self, stock.__get__(self), split=split, **options)

    cls._as_dataset = as_dataset


def spare_from_deletion(command: ModuleType, is_spared: Callable[[type[Builder]], bool]) -> None:
    """`tfds build --overwrite`, whose module is `command`, deletes a dataset before its build."""
    stock = command._make_builder

    def make_builder(cls: type[Builder], overwrite: bool, **options: object) -> Builder:
        # The build itself is still told to overwrite.
        return stock(cls, overwrite=overwrite and not is_spared(cls), **options)

    command._make_builder = make_builder  # type: ignore[attr-defined]


def data_dirs(given: str | None) -> list[str]:
    """The folders in which TFDS looks for datasets."""
    return list(map(os.path.expanduser, _core("utils.file_utils").list_data_dirs(given)))


def example_proto() -> type[tf.train.Example]:
    """The class of `tf.train.Example`, without importing TensorFlow."""
    return importlib.import_module("tensorflow_datasets.proto").tf_example_pb2.Example


def constructor_arguments(builder: Builder) -> dict[str, object]:
    return dict(builder._original_state)


def download_manager(builder: Builder, download_dir: PathLike | None, config: Config) -> Manager:
    return _LazyDownloadManager(builder, download_dir, config)


class _LazyDownloadManager:
    """TFDS's manager creates folders and parses checksums, which a local build does not need."""

    def __init__(self, builder: Builder, download_dir: PathLike | None, config: Config) -> None:
        self._make = functools.cache(lambda: builder._make_download_manager(download_dir, config))
        self.download_dir = Path(download_dir or builder.data_dir_root / "downloads").expanduser()
        self._manual_dir = Path(config.manual_dir or self.download_dir / "manual").expanduser()

    @property
    def downloaded_size(self) -> int:
        return self._make().downloaded_size if self._make.cache_info().currsize else 0

    def __getattr__(self, name: str) -> object:
        return getattr(self._make(), name)


def manual_dir(dl_manager: Manager) -> Path:
    """The public property raises when the folder is empty or the builder has no instructions."""
    return Path(dl_manager._manual_dir).absolute()


def fetching_with(
    url: str, fetch: Callable[..., contextlib.AbstractContextManager[object]]
) -> contextlib.AbstractContextManager[None]:
    """TFDS gets this one URL from `fetch(verify=)`, which gives a response and its pieces."""
    downloader = _core("download.downloader")
    stock = downloader._open_url

    def open_url(wanted: str, **options: object) -> object:
        return fetch(**options) if wanted == url else stock(wanted, **options)

    return replaced(downloader, "_open_url", open_url)


def set_checksums_path(builder_class: type[Builder], path: Path) -> None:
    """TFDS looks beside the builder's code, and ignores `add_checksums_dir`."""
    builder_class._checksums_path = path


def checksums_path(builder: Builder) -> Path:
    return Path(builder._checksums_path)


def save_default_config(builder: Builder) -> None:
    if builder.BUILDER_CONFIGS:
        name, folder = builder.get_default_builder_config().name, builder.data_path.parent.parent
        _core("dataset_builder")._save_default_config_name(folder, default_config_name=name)


def set_version(builder: Builder, version: tfds.core.Version) -> None:
    """Points the builder at a version beside its present one."""
    builder._version = version
    builder._data_dir = os.path.join(os.path.dirname(builder._data_dir), str(version))


def set_features(info: tfds.core.DatasetInfo, features: tfds.features.FeaturesDict) -> None:
    info._features = features


def set_metadata(info: tfds.core.DatasetInfo, metadata: tfds.core.Metadata) -> None:
    info._metadata = metadata


def set_supervised_keys(info: tfds.core.DatasetInfo, keys: tuple[object, ...]) -> None:
    info.as_proto.supervised_keys.CopyFrom(_core("dataset_info")._supervised_keys_to_proto(keys))


def has_class_names(label: tfds.features.ClassLabel) -> bool:
    """`ClassLabel.names` makes up "0", "1", ... where there are none."""
    return bool(label._int2str)


def names_file_stem(path: Sequence[str]) -> str:
    """What TFDS calls the class names file of the feature at `path`."""
    convert = _core("features.feature").convert_feature_name_to_filename
    return functools.reduce(lambda up, name: convert(name, up), path[1:], convert(path[0], None))


def key_hasher(split: str) -> Callable[[str | int], int]:
    """The 128-bit hash by which TFDS orders a split."""
    return _core("hashing").Hasher(split).hash_key


def with_honoured_shard_size(config: Config) -> Config:
    """A copy in which `max_shard_size` counts. TFDS takes the setting, then uses its default."""
    from tensorflow_datasets.core.utils import shard_utils

    class ShardConfig(shard_utils.ShardConfig):
        def get_number_shards(self, total_size: int, num_examples: int, *args: bool) -> int:
            stock = super().get_number_shards(total_size, num_examples, *args)
            if self.num_shards or self.max_shard_size == shard_utils.DEFAULT_MAX_SHARD_SIZE:
                return stock
            average = total_size / num_examples + self.overhead
            return max(stock, math.ceil(num_examples / max(1, self.max_shard_size // average)))

    copy = dataclasses.replace(config)
    honoured = ShardConfig(**dataclasses.asdict(config.get_shard_config()))
    copy.get_shard_config = lambda: honoured
    return copy


def shard_ends(config: Config, num_examples: int, num_bytes: int) -> list[int]:
    count = config.get_shard_config().get_number_shards(num_bytes, num_examples)
    return _core("utils.shard_utils").get_shard_boundaries(num_examples, count)


def filename_template(builder: Builder, split: str) -> tfds.core.ShardedFileTemplate:
    return builder._get_filename_template(split)


def write_records(builder: Builder, path: Path, records: Iterable[tuple[int, bytes]]) -> None:
    builder._example_writer().write(os.fspath(path), records)


def generate_splits(builder: Builder, folder: Path, config: Config) -> list[tfds.core.SplitInfo]:
    """Runs TFDS's own generation into `folder`, for a builder that downloads nothing."""
    with replaced(builder, "_data_dir", os.fspath(folder)):
        return builder._generate_splits(None, config)


def progress_bars(shown: bool) -> contextlib.AbstractContextManager[None]:
    """The public switch for TFDS's own bars cannot be put back as it was."""
    tqdm_utils = _core("utils.tqdm_utils")
    return replaced(tqdm_utils, "_active", shown and tqdm_utils._active)


def as_proto(features: tfds.features.FeaturesDict, example: object) -> tf.train.Example:
    """What `serialize_example` serializes, in no fixed order."""
    return features._example_serializer.get_tf_example(features.encode_example(example))


def no_read_buffer() -> int:
    """An `override_buffer_size` that turns the buffer off. TFDS takes a plain 0 for "unset"."""

    class Zero(int):
        def __bool__(self) -> bool:
            return True

    return Zero()


def read_records(
    instructions: Sequence[FileInstruction], read_config: tfds.ReadConfig, **options: bool
) -> tf.data.Dataset:
    """The serialized records of some file instructions, in the order `tfds.load` gives them."""
    tfrecord = _core("file_adapters").FileFormat.TFRECORD
    return _core("reader")._read_files(instructions, read_config, file_format=tfrecord, **options)


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Sets an instance attribute for a while."""
    absent = object()
    before = vars(owner).get(name, absent)
    setattr(owner, name, value)
    try:
        yield
    finally:
        delattr(owner, name) if before is absent else setattr(owner, name, before)
