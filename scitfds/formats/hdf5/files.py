"""Opening HDF5 files."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc, Zstandard, LZ4 and others with HDF5)
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attribute, Attributes, text
from scitfds.formats.hdf5 import bitfields
from scitfds.support.types import PathLike

SYNTHETIC_ATTRIBUTE = "synthetic"
REPLACE_IT = "Copy or download the file again, or move it out of the source folder."
RAISE_THE_LIMIT = "Raise the limit, as with `ulimit -n 8192`, and run the command again."


@contextlib.contextmanager
def open_file(path: PathLike) -> Iterator[h5py.File]:
    """Opens a file for reading without locking it, which many cluster file systems forbid."""
    try:
        file = _open(os.fspath(path))
    except OSError as error:
        raise _explain(Path(path), error) from error
    with file:
        yield file


def _open(path: str) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking" not in str(error):
            raise
        # This process has the file open already, and HDF5 wants the same flags again.
        return h5py.File(path, "r")


def _explain(path: Path, error: OSError) -> SourceError:
    if not path.exists():
        return SourceError(path, "no such file", "Check the path, and any link in it.")
    if not os.access(path, os.R_OK):
        return SourceError(path, "permission denied", "Make the file readable.")
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return SourceError(path, "too many files are open", RAISE_THE_LIMIT)
    if "truncated" in str(error):
        return SourceError(path, "the HDF5 file is truncated", REPLACE_IT)
    if "signature not found" in str(error) or path.is_dir():
        return SourceError(path, "not an HDF5 file", REPLACE_IT)
    if "already open for write" in str(error):
        remedy = "Wait for the writer to finish or, if it crashed, run `h5clear -s` on the file."
        return SourceError(path, "the file is marked as open for writing", remedy)
    return SourceError(path, f"HDF5 cannot open it ({error})", REPLACE_IT)


def is_synthetic(file: h5py.File) -> bool:
    mark = SYNTHETIC_ATTRIBUTE in file.attrs and read_attribute(file, SYNTHETIC_ATTRIBUTE)
    return isinstance(mark, bool | np.bool_ | np.integer) and bool(mark)


def read_attribute(node: h5py.HLObject, name: str) -> Attribute | h5py.Empty:
    try:
        return node.attrs[name]
    except (OSError, TypeError):
        attribute = node.attrs.get_id(name)
        if not bitfields.occur_in(stored := attribute.get_type()):
            raise
        return bitfields.read(stored, attribute.dtype, attribute.shape, attribute.read)[()]


def attributes_of(node: h5py.HLObject) -> Attributes:
    """None for those that are empty, or that h5py cannot read."""
    found: Attributes = {}
    for name in node.attrs if h5py.h5a.get_num_attrs(node.id) else ():
        try:
            value = read_attribute(node, name)
        except (OSError, TypeError, ValueError, KeyError):
            value = None
        found[text(name)] = None if isinstance(value, h5py.Empty) else value
    return found
