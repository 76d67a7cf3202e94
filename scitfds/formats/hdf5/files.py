"""Opening HDF5 files."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc, Zstandard, LZ4 and others with HDF5)
import numpy as np
from h5py._objects import phil

from scitfds.errors import SourceError, reading
from scitfds.formats.attributes import Attribute, Attributes, text
from scitfds.formats.contents import REPLACE_IT
from scitfds.formats.hdf5 import bitfields
from scitfds.support.types import PathLike

SYNTHETIC_ATTRIBUTE = "synthetic"
RAISE_THE_LIMIT = "Raise the limit, as with `ulimit -n 8192`, and run the command again."
# What h5py makes of HDF5's errors.
FAILURES = (OSError, RuntimeError, KeyError, ValueError)
_UNKNOWN_VERSION = re.compile(r"bad (superblock version|version (number for .* message|# of enc))")
_UPGRADE = (
    "TensorFlow's requirements hold h5py below 3.15, and HDF5 2 comes with 3.16: run `pip install "
    "-U h5py` in spite of them, or write the file again without libver='latest'."
)

# A child that is forked while another thread is in h5py would wait for its lock for ever.
os.register_at_fork(before=phil.acquire, after_in_parent=phil.release, after_in_child=phil.release)


def h5py_lock() -> contextlib.AbstractContextManager[object]:
    """h5py refuses to open a file that `open_file` has open. Under this lock, it waits."""
    return phil


@contextlib.contextmanager
def open_file(path: PathLike) -> Iterator[h5py.File]:
    """Opens a file for reading without locking it, which many cluster file systems forbid."""
    try:
        file = _open(os.fspath(path))
    except OSError as error:
        raise _explain(Path(path), error) from error
    with reading(path), file:
        try:
            yield file
        except FAILURES as error:
            if _UNKNOWN_VERSION.search(str(error)):
                raise unreadable(file, "the file", error) from error
            raise


def unreadable(file: h5py.File, what: str, error: Exception) -> SourceError:
    """Tells damage to `what` from a failing disk, and from a format that is newer than ours."""
    if isinstance(error, OSError) and error.errno:
        cause = f"{what} cannot be read ({os.strerror(error.errno)})"
        return SourceError(file.filename, cause, "Check the file and the disk that it is on.")
    # From superblock 2 on, headers have checksums, which damage would have failed first.
    has_checksums = file.id.get_create_plist().get_version()[0] >= 2
    damaged = SourceError(file.filename, f"{what} is damaged ({error})", REPLACE_IT)
    return _too_new(file.filename, error, has_checksums) or damaged


def _too_new(path: PathLike, error: Exception, is_sure: bool) -> SourceError | None:
    if not _UNKNOWN_VERSION.search(str(error)):
        return None
    ours = f"h5py {h5py.__version__} has HDF5 {h5py.version.hdf5_version}"
    is_behind = h5py.version.hdf5_version_tuple < (2,)
    cause = f"was written in the format of {'HDF5 2' if is_behind else 'a newer HDF5'}, but {ours}"
    remedy = _UPGRADE if is_behind else "Run `pip install -U h5py`."
    if is_sure:
        return SourceError(path, f"it {cause} ({error})", remedy)
    return SourceError(path, f"it is damaged, or {cause} ({error})", f"{REPLACE_IT} {remedy}")


def get(group: h5py.Group, key: str) -> h5py.HLObject | None:
    """Unlike `group.get`, this does not take what it cannot read for absent."""
    try:
        return group[key]
    except KeyError as error:
        if _UNKNOWN_VERSION.search(str(error)) or "checksum" in str(error):
            raise unreadable(group.file, f"'{key}'", error) from error
        return None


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
    unopened = SourceError(path, f"HDF5 cannot open it ({error})", REPLACE_IT)
    return _too_new(path, error, is_sure=False) or unopened


def is_synthetic(file: h5py.File) -> bool:
    return SYNTHETIC_ATTRIBUTE in file.attrs and is_set(read_attribute(file, SYNTHETIC_ATTRIBUTE))


def is_set(mark: Attribute) -> bool:
    return isinstance(mark, bool | np.bool_ | np.integer) and bool(mark)


def read_attribute(node: h5py.HLObject, name: str | bytes) -> Attribute | h5py.Empty:
    try:
        attribute = h5py.h5a.open(node.id, name.encode() if isinstance(name, str) else name)
        types, shape = _number_types(attribute.get_type().encode()), attribute.shape
        if not types or shape is None:
            return node.attrs[name]
        attribute.read(values := np.zeros(shape, types[0]), types[1])
        return values if shape else values[()]
    except (OSError, TypeError):
        attribute = node.attrs.get_id(name)
        if not bitfields.occur_in(stored := attribute.get_type()):
            raise
        return bitfields.read(stored, attribute.dtype, attribute.shape, attribute.read)[()]


@functools.lru_cache(maxsize=256)
def _number_types(encoded: bytes) -> tuple[np.dtype, h5py.h5t.TypeID] | None:
    """For NumPy and HDF5. h5py works them out for each attribute, which is most of its cost."""
    stored = h5py.h5t.decode(encoded)
    if stored.get_class() not in (h5py.h5t.INTEGER, h5py.h5t.FLOAT, h5py.h5t.ENUM):
        return None
    return stored.dtype, h5py.h5t.py_create(stored.dtype)


def attributes_of(node: h5py.HLObject) -> Attributes:
    """None for those that are empty, or that h5py cannot read."""
    found: Attributes = {}
    try:
        if not (count := h5py.h5a.get_num_attrs(node.id)):
            return found
        names: list[str | bytes] = list(node.attrs) if count > 1 else []
        if count == 1:  # h5py would first ask for their order
            h5py.h5a.iterate(node.id, names.append)
    except RuntimeError as error:
        raise unreadable(node.file, f"'{node.name}'", error) from error
    for name in names:
        try:
            value = read_attribute(node, name)
        except (OSError, TypeError, ValueError, KeyError):
            value = None
        found[text(name)] = None if isinstance(value, h5py.Empty) else value
    return found
