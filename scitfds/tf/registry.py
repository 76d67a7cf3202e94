"""The packaged datasets by name, and what `import scitfds` changes in TFDS."""

from __future__ import annotations

import atexit
import gc
import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import xxhash

import scitfds
from scitfds.errors import SourceError, UsageError
from scitfds.storage import locating
from scitfds.tf import tfds_private

if TYPE_CHECKING:
    import tensorflow as tf
    from tensorflow_datasets.core import DatasetBuilder

FOLDER_BY_NAME = {
    "booster_timeseries": "booster",
    "cosmo_universe": "cosmo",
    "image_archive": "image_archive",
    "modelnet40": "modelnet40",
    "s3dis": "s3dis",
    "shapenet_part": "shapenet_part",
}
NAME_BY_FOLDER = {folder: name for name, folder in FOLDER_BY_NAME.items()}
FILE_PACKAGE_PREFIX = "_scitfds_"


def packaged_name(name: str) -> str:
    """The dataset that a name, or the name of its folder, stands for."""
    for known, folder in FOLDER_BY_NAME.items():
        if name.rstrip("/") in (known, folder, f"datasets/{folder}"):
            return known
    raise UsageError(
        f"There is no packaged dataset '{name}'. Choose from {', '.join(FOLDER_BY_NAME)}, "
        "or use `scitfds convert` for your own files."
    )


def packaged_builder(name: str) -> type[DatasetBuilder]:
    folder = FOLDER_BY_NAME[packaged_name(name)]
    return importlib.import_module(f"scitfds.datasets.{folder}.{folder}_dataset_builder").Builder


def sample_writer(name: str) -> Callable[..., None]:
    folder = FOLDER_BY_NAME[packaged_name(name)]
    return importlib.import_module(f"scitfds.datasets.{folder}.sample").write_sample


def builder_file(name: str) -> Path | None:
    """The Python file that `name` points at, by the rule of `tfds build`."""
    path = Path(name).expanduser().resolve()
    candidates = (path / f"{path.name}_dataset_builder.py", path / f"{path.name}.py", path)
    return next((file for file in candidates if file.suffix == ".py" and file.is_file()), None)


def builders_in_file(path: Path) -> list[type[DatasetBuilder]]:
    import tensorflow_datasets as tfds

    # The folder becomes a package, so that the file can import its neighbours.
    # TFDS stores the module's name with the dataset, so it does not spell the path.
    package = FILE_PACKAGE_PREFIX + xxhash.xxh3_64_hexdigest(bytes(path.parent))
    if package not in sys.modules:
        spec = importlib.machinery.ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(path.parent)]
        sys.modules[package] = importlib.util.module_from_spec(spec)
    with tfds_private.skip_registration():
        module = importlib.import_module(f"{package}.{path.stem}")
    return [
        value
        for value in vars(module).values()
        if inspect.isclass(value)
        and issubclass(value, tfds.core.DatasetBuilder)
        and value.__module__ == module.__name__
        and not inspect.isabstract(value)
    ]


def find_builder(name: str) -> type[DatasetBuilder]:
    """The class for a packaged dataset's name, or for a path to a builder's folder or file."""
    path = None if name in FOLDER_BY_NAME else builder_file(name)
    if path is None:
        return packaged_builder(name)
    found = builders_in_file(path)
    if len(found) != 1:
        raise SourceError(path, f"it defines {len(found)} builders", "Keep exactly one in it.")
    return found[0]


class _Provider:
    def has_dataset(self, name: str) -> bool:
        return name in FOLDER_BY_NAME

    def get_builder_cls(self, name: str) -> type[DatasetBuilder]:
        return packaged_builder(name)


def _read_tuned(
    builder: DatasetBuilder, stock: Callable[..., tf.data.Dataset], **options: object
) -> tf.data.Dataset:
    from scitfds.tf.tuned import as_dataset

    return as_dataset(builder, stock, **options)  # type: ignore[arg-type]


def join_tfds(_: ModuleType) -> None:
    """Runs once, as soon as both scitfds and TFDS are imported."""
    tfds_private.add_provider(_Provider())
    tfds_private.wrap_reading_from_files(_read_tuned)
    locating.default_data_dirs = lambda: tfds_private.data_dirs(None)


def join_tfds_build(command: ModuleType) -> None:
    """Our builders replace a dataset themselves, once the new one is whole."""
    tfds_private.spare_from_deletion(command, lambda cls: issubclass(cls, scitfds.PartsBuilder))
    atexit.register(gc.freeze)  # as our own commands do
