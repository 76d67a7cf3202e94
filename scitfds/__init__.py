"""Exact, fast TensorFlow Datasets and training batches from scientific files.

Importing this package is cheap: each name in `__init__.pyi` loads when it is first used.
"""

import sys

if sys.platform == "win32":
    raise ImportError(
        "scitfds does not run on Windows, which lacks the file locks and reads that it needs. "
        "Install it inside WSL, the Windows Subsystem for Linux."
    )

import lazy_loader
import wrapt

import scitfds.errors  # so that it needs no import of its own
import scitfds.support.garbage

__version__ = "0.2.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = scitfds.support.garbage.without_collections()(_load)
__all__ = [name for name in __all__ if name not in ("open", "torch")]  # which `*` would hide

wrapt.register_post_import_hook("scitfds.tf.registry:join_tfds", "tensorflow_datasets")
wrapt.register_post_import_hook(
    "scitfds.tf.registry:join_tfds_build", "tensorflow_datasets.scripts.cli.build"
)
wrapt.register_post_import_hook(
    "scitfds.tf.tensor_calls:join_transforms", "scitfds.transforms.base"
)
