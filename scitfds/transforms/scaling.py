"""The two scalings that CosmoFlow trains with."""

import dataclasses
import functools

import numpy as np

from scitfds.errors import UsageError
from scitfds.storage.schema import Feature
from scitfds.support.types import Listed
from scitfds.transforms import lists
from scitfds.transforms.base import LARGE_EXAMPLE_BYTES, Columns, Context, Lookup, Transform


def is_small_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


def has_table(feature: Feature) -> bool:
    is_raw = feature.encoding in ("bytes", "zlib") and not (feature.sequence or feature.optional)
    return is_raw and feature.nbytes > 0 and is_small_integer(feature.dtype)


def every_value(dtype: np.dtype) -> np.ndarray:
    """All values of a small integer type, in the order of their bits."""
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def working_type(name: str, stored: np.dtype) -> np.dtype:
    """The float type in which to scale a feature. Refuses one that is not real numbers."""
    if stored.kind in "OSUc":
        raise UsageError(
            f"'{name}' is {stored.name if stored.kind == 'c' else 'string'}. Scale a numeric "
            "feature. In load_records, a spec or a layout makes raw bytes numeric."
        )
    return np.dtype(np.float64 if stored.itemsize == 8 else np.float32)


@functools.cache
def log_table(stored: np.dtype, dtype: np.dtype) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.log1p(every_value(stored).astype(np.float64)).astype(np.float32).astype(dtype)


@dataclasses.dataclass(frozen=True)
class Log1p(Transform):
    """log(x + 1)."""

    fingerprint, changes_values = "Log1p", True

    def lookup(self, feature: Feature, dtype: np.dtype) -> Lookup | None:
        if not has_table(feature):
            return None
        return Lookup(dtype, lambda _: log_table(feature.dtype, dtype))

    def after(self, first: Lookup, feature: Feature, dtype: np.dtype) -> Lookup | None:
        if first.needs_mean or first.affine or first.for_mean is None:
            return None
        with np.errstate(all="ignore"):
            table = np.log1p(first.for_mean(0)).astype(dtype, copy=False)
        return Lookup(dtype, lambda _: table)

    def apply(self, batch: Columns, context: Context) -> Columns:
        def log1p(values: np.ndarray) -> np.ndarray:
            if is_small_integer(values.dtype):  # the fused table, so that both ways agree
                return log_table(values.dtype, context.dtype)[values]
            wide = values.astype(working_type(context.name, values.dtype), copy=False)
            return np.log1p(wide).astype(context.dtype, copy=False)

        return {context.name: lists.mapped(log1p, batch[context.name])}


@dataclasses.dataclass(frozen=True)
class MeanNormalize(Transform):
    """Divides each example by the mean of its finite values, unless that is zero."""

    fingerprint, changes_values = "MeanNormalize", True

    def lookup(self, feature: Feature, dtype: np.dtype) -> Lookup | None:
        if not has_table(feature) or feature.nbytes < LARGE_EXAMPLE_BYTES:
            return None
        values = every_value(feature.dtype).astype(np.float32)

        def table(mean: float) -> np.ndarray:
            with np.errstate(over="ignore"):  # for values that this example does not have
                return (values / np.float32(mean or 1)).astype(dtype, copy=False)

        return Lookup(dtype, table, needs_mean=True)

    def apply(self, batch: Columns, context: Context) -> Columns:
        def divided(values: np.ndarray, means: np.ndarray) -> np.ndarray:
            working = working_type(context.name, values.dtype)
            divisors = np.where(means == 0, 1, means).astype(working)
            return (values.astype(working, copy=False) / divisors).astype(context.dtype, copy=False)

        def one(example: Listed) -> Listed:
            parts = [part[np.isfinite(part)] for part in lists.arrays_in(example)]
            total = sum(part.sum(dtype=np.float64) for part in parts)
            mean = np.array(total / max(1, sum(part.size for part in parts)))
            return lists.mapped(lambda part: divided(part, mean), example)

        values = batch[context.name]
        for array in lists.arrays_in(values):
            working_type(context.name, array.dtype)
        if isinstance(values, list):
            return {context.name: list(map(one, values))}
        axes = tuple(range(1, values.ndim))
        with np.errstate(invalid="ignore"):
            means = values.mean(axes, np.float64, keepdims=True)
        if not np.isfinite(means).all():
            known = np.isfinite(values)
            totals = values.sum(axes, np.float64, keepdims=True, where=known)
            means = totals / np.maximum(known.sum(axes, keepdims=True), 1)
        return {context.name: divided(values, means)}
