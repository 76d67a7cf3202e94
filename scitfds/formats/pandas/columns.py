"""One column of a pandas store: where its values lie, and how to decode them."""

import contextlib
import dataclasses
import functools
import os
import threading
from typing import TypeVar

import h5py
import numpy as np

from scitfds.formats import blocks
from scitfds.formats.exact import cast_exactly
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5.files import read_attribute
from scitfds.formats.pandas import pickles
from scitfds.formats.pandas.pickles import PickleError
from scitfds.formats.parts import Field
from scitfds.support.types import NOT_A_TIME, Json

# A pickled block is one piece, so it is the one thing here that is read whole.
MAX_PICKLED_BYTES = 512 << 20
_UNIX_ORDINAL = 719_163
_objects_lock = threading.Lock()
T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class FrameColumn:
    """A column of the array `key`: its compound `member` if any, then `place` on the last axis.

    Attributes:
        coding: "plain", "text" (fixed-length strings), "pickle" or "ordinal" (dates).
        levels: Where the stored values are codes: the column that they point into.
        by_column: The array has a row for each column, as very old stores do.
    """

    key: str
    field: Field
    member: str | None = None
    place: int | None = None
    coding: str = "plain"
    encoding: str = "utf-8"
    missing_text: str | None = None
    levels: "FrameColumn | None" = None
    by_column: bool = False
    units: str | None = None
    attributes: dict[str, Json] = dataclasses.field(default_factory=dict)
    problem: str | None = None  # why it cannot be a feature


def attribute(node: h5py.HLObject, name: str, default: object = None) -> object:
    """An attribute as PyTables means it: it pickles what is not a number or a string."""
    if name not in node.attrs:
        return default
    value = read_attribute(node, name)
    if isinstance(value, h5py.Empty):
        return ""
    if not isinstance(value, bytes):
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    is_ascii = node.attrs.get_id(name).get_type().get_cset() == h5py.h5t.CSET_ASCII
    if is_ascii and value.endswith(b"."):
        with contextlib.suppress(PickleError):  # an ordinary string that ends in a full stop
            return pickles.loads(bytes(value))
    return value.decode("utf-8", "surrogateescape")


def typed_attribute(node: h5py.HLObject, name: str, kind: type[T], default: T | None = None) -> T:
    value = attribute(node, name)
    if not isinstance(value := default if value is None else value, kind):
        raise ValueError(f"its attribute '{name}' is no {kind.__name__}")
    return value


class Reader:
    """Decodes rows `start` to `stop` of columns, reading each array once."""

    def __init__(self, file: h5py.File, start: int, stop: int) -> None:
        self._file, self._rows = file, slice(start, stop)
        self._arrays: dict[str, np.ndarray] = {}

    def __call__(self, column: FrameColumn) -> np.ndarray:
        values = self.stored(column)
        if column.levels is not None:
            return self._look_up(values, column.levels, column.field.dtype)
        if column.coding == "text":
            return _decode(values, column.encoding, column.missing_text)
        if column.coding == "pickle":
            blank = "" if column.field.dtype.hasobject else np.nan
            values = np.array([blank if pickles.is_missing(v) else v for v in values], object)
        if column.coding == "ordinal":
            return values.astype(np.int64) - _UNIX_ORDINAL
        return values.astype(column.field.dtype)

    def stored(self, column: FrameColumn) -> np.ndarray:
        if column.key not in self._arrays:
            self._arrays[column.key] = self._read(column)
        values = self._arrays[column.key]
        values = values if column.member is None else values[column.member]
        return values if values.ndim == 1 else values[:, column.place or 0]

    def _read(self, column: FrameColumn) -> np.ndarray:
        dataset = self._file[column.key]
        if column.coding == "pickle":
            return (objects(dataset).T if column.by_column else objects(dataset))[self._rows]
        if column.by_column:
            return hdf5_blocks.read(dataset, slice(None), self._rows).T
        return hdf5_blocks.read(dataset, self._rows)

    def _look_up(self, codes: np.ndarray, levels: FrameColumn, dtype: np.dtype) -> np.ndarray:
        present = codes >= 0
        values = np.empty(len(codes), dtype)
        if not present.all():
            values[~present] = {"O": "", "i": NOT_A_TIME}.get(dtype.kind, np.nan)
        used, places = np.unique(codes[present].astype(np.int64), return_inverse=True)
        # There may be as many levels as rows, so they are read a stretch at a time.
        step = blocks.MAX_BLOCK_ROWS
        found = [
            Reader(self._file, int(some[0]), int(some[-1]) + 1)(levels)[some - some[0]]
            for some in np.split(used, np.flatnonzero(np.diff(used // step)) + 1)
            if some.size
        ]
        if found:
            known = np.concatenate(found)
            values[present] = (known if dtype.hasobject else cast_exactly(known, dtype))[places]
        return values


def _decode(values: np.ndarray, encoding: str, missing: str | None) -> np.ndarray:
    def decode(raw: bytes) -> str | bytes:
        try:
            text = raw.decode(encoding)
        except UnicodeError:
            return raw
        return "" if text == missing else text

    return np.array(list(map(decode, values.tolist())), object)


def objects(dataset: h5py.Dataset) -> np.ndarray:
    """The items of a pickled block. Those of the last frames are kept: every part needs them."""
    stat = os.stat(dataset.file.filename)
    with _objects_lock:
        kept = _kept(stat.st_dev, stat.st_ino, stat.st_ctime_ns, dataset.parent.name)
        if dataset.name not in kept:
            data = hdf5_blocks.read(dataset, slice(0, 1))[0]
            if data.nbytes > MAX_PICKLED_BYTES:
                raise PickleError(f"its pickle is over {MAX_PICKLED_BYTES >> 20} MiB")
            kept[dataset.name] = pickles.object_array(data.tobytes())
        return kept[dataset.name]


@functools.lru_cache(maxsize=2)
def _kept(*frame: object) -> dict[str, np.ndarray]:
    return {}
