"""The two scalings that CosmoFlow trains with."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from scitfds.errors import UsageError
from scitfds.tf.transforms.base import LARGE_EXAMPLE_BYTES, Context, Lookup, Transform

if TYPE_CHECKING:
    from scitfds.tf.leaves import Leaf


def _is_small_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


def _has_table(leaf: "Leaf") -> bool:
    return leaf.storage in ("bytes", "zlib") and bool(leaf.count) and _is_small_integer(leaf.dtype)


def _every_value(dtype: np.dtype) -> np.ndarray:
    """All values of a small integer type, in the order of their bits."""
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def _real_values(batch: dict[str, Any], context: Context) -> Any:
    values = batch[context.name]
    if not (values.dtype.is_integer or values.dtype.is_floating or values.dtype.is_bool):
        raise UsageError(
            f"'{context.name}' is {values.dtype.name}. Scale a numeric feature. "
            "In load_records, a spec or a layout makes raw bytes numeric."
        )
    return values


@dataclasses.dataclass(frozen=True)
class Log1p(Transform):
    """log(x + 1)."""

    def lookup(self, leaf: "Leaf", dtype: np.dtype) -> Lookup | None:
        if not _has_table(leaf):
            return None
        table = _log_table(leaf.dtype, dtype)
        return Lookup(dtype, lambda _: table)

    def apply(self, batch: dict[str, Any], context: Context) -> dict[str, Any]:
        import tensorflow as tf

        def log1p(values: Any) -> Any:
            stored = np.dtype(values.dtype.as_numpy_dtype)
            if _is_small_integer(stored):  # the fused table, so that both engines agree
                table = _log_table(stored, np.dtype(context.dtype.as_numpy_dtype))
                return tf.gather(
                    table, tf.bitwise.bitwise_and(tf.cast(values, tf.int32), len(table) - 1)
                )
            working = tf.float64 if values.dtype.size == 8 else tf.float32
            return tf.cast(tf.math.log1p(tf.cast(values, working)), context.dtype)

        return {context.name: tf.ragged.map_flat_values(log1p, _real_values(batch, context))}


def _log_table(stored: np.dtype, dtype: np.dtype) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.log1p(_every_value(stored).astype(np.float64)).astype(np.float32).astype(dtype)


@dataclasses.dataclass(frozen=True)
class MeanNormalize(Transform):
    """Divides each example by its own mean. One whose mean is zero stays as it is."""

    def lookup(self, leaf: "Leaf", dtype: np.dtype) -> Lookup | None:
        if not _has_table(leaf) or leaf.nbytes < LARGE_EXAMPLE_BYTES:
            return None
        values = _every_value(leaf.dtype).astype(np.float32)

        def table(mean: Any) -> np.ndarray:
            with np.errstate(over="ignore"):  # for values that this example does not have
                return (values / np.float32(mean() or 1)).astype(dtype, copy=False)

        return Lookup(dtype, table)

    def apply(self, batch: dict[str, Any], context: Context) -> dict[str, Any]:
        import tensorflow as tf

        values = _real_values(batch, context)
        axes = list(range(1, values.shape.rank))
        wide = tf.cast(values, tf.float64)
        mean = tf.reduce_sum(wide, axes) / tf.reduce_sum(tf.ones_like(wide), axes)
        mean = tf.reshape(tf.where(mean == 0, tf.ones_like(mean), mean), [-1] + [1] * len(axes))
        working = tf.float64 if values.dtype.size == 8 else tf.float32
        scaled = tf.cast(values, working) / tf.cast(mean, working)
        return {context.name: tf.cast(scaled, context.dtype)}
