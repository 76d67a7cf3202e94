"""`scitfds.as_numpy`."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from scitfds.errors import UsageError
from scitfds.loading.finishing.choosing import Nest
from scitfds.support.types import Listed
from scitfds.tf.loaded import Loaded
from scitfds.tf.transforms.base import Batched


def as_numpy(dataset: tf.data.Dataset) -> "NumpyBatches":
    """A dataset's batches as writable NumPy arrays. A ragged feature becomes a list of arrays.

    Those that come straight from `scitfds.load` are not copied. Any others are, since a stage such
    as `cache` may still hold them.
    """
    if not isinstance(dataset, Iterable) or isinstance(dataset, str | bytes | Mapping):
        raise UsageError(f"dataset must be a tf.data.Dataset. Got {dataset!r}.")
    return NumpyBatches(dataset)


class NumpyBatches:
    def __init__(self, dataset: tf.data.Dataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __iter__(self) -> Iterator["Nest[Listed]"]:
        convert = functools.partial(_as_array, share=isinstance(self._dataset, Loaded))
        for batch in self._dataset:
            yield tf.nest.map_structure(convert, batch)


class _Writable:
    """PyTorch warns about read-only arrays. Nothing else sees a batch, so writing is safe."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def _as_array(value: Batched, share: bool) -> Listed:
    if isinstance(value, tf.RaggedTensor):
        return _as_rows(value, share)
    if not share or value.dtype == tf.string or not value.shape.num_elements():
        return value.numpy()
    # The buffer protocol knows no bfloat16.
    bits = tf.bitcast(value, tf.uint16) if value.dtype == tf.bfloat16 else value
    shared = np.asarray(_Writable(np.asarray(memoryview(bits))))
    return shared.view(value.dtype.as_numpy_dtype)


def _as_rows(ragged: tf.RaggedTensor, share: bool) -> Listed:
    rows = _as_array(ragged.flat_values, share)
    for splits in reversed(ragged.nested_row_splits):
        bounds = splits.numpy().tolist()
        rows = [_stacked(rows[start:stop]) for start, stop in itertools.pairwise(bounds)]
    return rows


def _stacked(rows: Listed) -> Listed:
    shapes = {getattr(row, "shape", None) for row in rows} if isinstance(rows, list) else set()
    return np.array(rows) if len(shapes) == 1 and None not in shapes else rows
