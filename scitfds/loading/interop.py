"""Our datasets for JAX, PyTorch and Grain."""

import itertools
import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading import records
from scitfds.loading.naming import matching
from scitfds.loading.plain_decoding import decode_record
from scitfds.support import nests
from scitfds.tf.leaves import leaves_of
from scitfds.tf.stored import open_stored


def data_source(
    name: Any,
    split: str = "train",
    *,
    data_dir: str | os.PathLike[str] | None = None,
    features: Sequence[str] | None = None,
) -> "DataSource":
    """Random access to a split: `len(source)`, and `source[i]` as a dict of NumPy values.

    Grain and PyTorch's DataLoader take it, in worker processes too. It runs no TensorFlow.
    """
    return DataSource(open_stored(name, data_dir).folder, split, features)


class DataSource:
    def __init__(self, folder: str, split: str, features: Sequence[str] | None) -> None:
        self._arguments = folder, split, features
        stored = open_stored(folder)
        stored.require_tfrecord()
        if stored.is_remote:
            raise UsageError(f"{folder} is remote, and random access needs a local copy.")
        stored.warn_if_stale()
        self._records = records.select(stored, split)
        leaves = leaves_of(stored.info.features)
        paths = [path for leaf in leaves for path in leaf.output_paths]
        self._paths = paths if features is None else matching(features, paths)
        self._leaves = [leaf for leaf in leaves if set(self._paths) & set(leaf.output_paths)]

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """PyTorch's DataLoader fetches a whole batch through this."""
        size = len(self)
        for index in indices:
            if not -size <= operator.index(index) < size:
                raise IndexError(f"index {index} is out of range for {size} examples")
        rows = np.array(indices, np.int64) % size
        read = self._records.read(rows, lambda nbytes: np.empty(nbytes, np.uint8))
        decoded = (decode_record(self._leaves, record) for record in read.as_bytes())
        return [nests.nest({path: values[path] for path in self._paths}) for values in decoded]

    def __reduce__(self) -> tuple[Any, ...]:
        return DataSource, self._arguments

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it holds no address.
        return f"DataSource{self._arguments!r}"


def as_numpy(dataset: Any) -> "NumpyBatches":
    """The batches of `scitfds.load` as writable NumPy arrays that share its memory.

    A ragged feature becomes a list of arrays.
    """
    return NumpyBatches(dataset)


class NumpyBatches:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __iter__(self) -> Iterator[Any]:
        import tensorflow as tf

        for batch in self._dataset:
            yield tf.nest.map_structure(_as_array, batch)


class _Writable:
    """PyTorch warns about read-only arrays. Nothing else sees a batch, so writing is safe."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def _as_array(value: Any) -> Any:
    import tensorflow as tf

    if isinstance(value, tf.RaggedTensor):
        return _as_rows(value)
    if value.dtype == tf.string or not value.shape.num_elements():
        return value.numpy()
    # The buffer protocol knows no bfloat16.
    bits = tf.bitcast(value, tf.uint16) if value.dtype == tf.bfloat16 else value
    shared = np.asarray(_Writable(np.asarray(memoryview(bits))))
    return shared.view(value.dtype.as_numpy_dtype)


def _as_rows(ragged: Any) -> list[Any]:
    rows = _as_array(ragged.flat_values)
    for splits in reversed(ragged.nested_row_splits):
        bounds = splits.numpy().tolist()
        rows = [_stacked(rows[start:stop]) for start, stop in itertools.pairwise(bounds)]
    return rows


def _stacked(rows: Any) -> Any:
    shapes = {getattr(row, "shape", None) for row in rows} if isinstance(rows, list) else set()
    return np.stack(rows) if len(shapes) == 1 and None not in shapes else rows
