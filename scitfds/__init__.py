"""Exact, fast TensorFlow Datasets from scientific HDF5 files.

Importing this package is cheap: TensorFlow loads when something needs it.
"""

import importlib
from typing import TYPE_CHECKING, Any

import wrapt

from scitfds.errors import ScitfdsError, ScitfdsWarning

__version__ = "0.1.0"

if TYPE_CHECKING:
    from scitfds import hdf5, transforms
    from scitfds.building.builder import PartsBuilder, Plan
    from scitfds.building.converted import convert
    from scitfds.catalog.notebook import preview
    from scitfds.formats.parts import Part
    from scitfds.loading.interop import as_numpy, data_source
    from scitfds.loading.windows import Windows
    from scitfds.tf.api import load
    from scitfds.tf.constant import null_dataset
    from scitfds.tf.foreign import load_records

_HOMES = {
    "Part": "formats.parts",
    "PartsBuilder": "building.builder",
    "Plan": "building.builder",
    "Windows": "loading.windows",
    "as_numpy": "loading.interop",
    "convert": "building.converted",
    "data_source": "loading.interop",
    "load": "tf.api",
    "load_records": "tf.foreign",
    "null_dataset": "tf.constant",
    "preview": "catalog.notebook",
}

__all__ = [
    "Part",
    "PartsBuilder",
    "Plan",
    "ScitfdsError",
    "ScitfdsWarning",
    "Windows",
    "as_numpy",
    "convert",
    "data_source",
    "hdf5",
    "load",
    "load_records",
    "null_dataset",
    "preview",
    "transforms",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"scitfds.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"scitfds.{name}")
    raise AttributeError(f"module 'scitfds' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


wrapt.register_post_import_hook("scitfds.tf.registry:join_tfds", "tensorflow_datasets")
